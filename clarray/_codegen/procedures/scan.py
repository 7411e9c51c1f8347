"""Running sums and their relatives, along one axis of a dense array."""

from functools import lru_cache
from typing import NamedTuple

from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures.parts import group_names, span_of
from clarray._dtypes import DType
from clarray._ops import Op
from clarray._rounding import ceil_div
from clarray._target import Target

# Local memory that a work-item has for its share of a tile, in bytes.
_SHARE, _PTX_SHARE = 28, 60
_PARTS_PER_UNIT = 24
_BLOCK = 16
# With this many lines to a compute unit of a GPU, each line is left to one work-item.
_LINES_PER_UNIT = 512
# Fewer lines side by side than this don't fill a cache line, so they go in the shortest chunks.
_FEW_LINES = 8
_CPU_CHUNK = 1 << 14
# A run with heads is summed one item at a time, so it must be short to be accurate.
_HEADED_CHUNK = 256


class Scan(NamedTuple):
    """A running `op` along the middle axis of (outer, length, inner), in `dtype`."""

    op: Op
    source: DType
    """The values' own dtype: the same, or an integer one."""
    dtype: DType
    outer: int
    length: int
    inner: int
    is_serial: bool = False
    """Whether a line's items must be taken one by one, however slow that is."""

    @property
    def names(self) -> dict[str, Op | str]:
        source = "Item" if self.source == self.dtype else scalar_type(self.source)
        return {"combine": self.op, "Source": source}


@lru_cache(maxsize=256)
def scan(work: Scan, has_heads: bool, target: Target) -> Procedure:
    """Takes the values, and if `has_heads` a mask of where on the axis a run starts over."""
    builder = Builder(target, 1 + has_heads)
    add_scan(builder, work, 0, 1 if has_heads else None, builder.out)
    return builder.finish("scan", suits_any_data=True)


def add_scan(builder: Builder, work: Scan, values: int, heads: int | None, results: int) -> None:
    is_tiled = work.inner == 1 and builder.target.is_gpu and not work.is_serial
    (_add_rows if is_tiled else _add_lines)(builder, work, values, heads, results)


def _add_rows(builder: Builder, work: Scan, values: int, heads: int | None, results: int) -> None:
    target, size, length = builder.target, work.outer * work.length, work.length
    share = _PTX_SHARE if target.has_ptx else _SHARE
    items = share // max(work.dtype.itemsize, 4)
    span = span_of(size, _PARTS_PER_UNIT * target.compute_units, items * target.group_size)
    has_carries = length > 4 * span
    if not has_carries:
        span = max(span // length, 1) * length
    parts = ceil_div(size, span)
    # A total is an item and an int, padded to the item's alignment.
    totals = builder.scratch(parts * (work.dtype.itemsize + 8)) if has_carries else results
    for is_totals in (True, False)[not has_carries :]:
        builder.launch(
            "run group scan_rows",
            work.dtype,
            {"values": values, "heads": heads or values, "results": results, "totals": totals},
            {"size": size, "length": length, "span": span},
            parts * target.group_size,
            0,
            ITEMS=items,
            HEADED=heads is not None,
            TOTALS=is_totals,
            CARRIES=has_carries and not is_totals,
            **work.names,
            **group_names(target),
        )


def _add_lines(builder: Builder, work: Scan, values: int, heads: int | None, results: int) -> None:
    lines, chunk = work.outer * work.inner, _chunk(work, builder.target)
    chunk = chunk if heads is None else min(chunk, _HEADED_CHUNK)
    chunks = ceil_div(work.length, chunk)
    block = _BLOCK if work.dtype.itemsize <= 8 else _BLOCK // 2
    has_long_items = not builder.target.is_gpu and work.inner == 1 and work.length >= 1024

    def launch(is_totals: bool, **buffers: int) -> None:
        builder.launch(
            "scan_lines",
            work.dtype,
            {"values": values, "heads": heads or values, **buffers},
            {"lines": lines, "length": work.length, "inner": work.inner}
            | {"chunk": chunk, "chunks": chunks},
            lines * chunks,
            1 if has_long_items else 0,
            BLOCK=1 if work.is_serial else block,
            IS_INNERMOST=work.inner == 1,
            HEADED=heads is not None,
            TOTALS=is_totals,
            **work.names,
        )

    carries = values
    if chunks > 1:
        totals, carries = (builder.scratch(lines * chunks * work.dtype.itemsize) for _ in range(2))
        chunk_heads = None if heads is None else builder.scratch(chunks)
        launch(True, results=totals, carries=values, chunk_heads=chunk_heads or totals)
        over_chunks = work._replace(source=work.dtype, length=chunks)
        add_scan(builder, over_chunks, totals, chunk_heads, carries)
    launch(False, results=results, carries=carries)


def _chunk(work: Scan, target: Target) -> int:
    """How much of a line one work-item takes. A line in one chunk is read only once."""
    lines = work.outer * work.inner
    if work.is_serial:
        return work.length
    if target.is_gpu:
        chunks = ceil_div(_LINES_PER_UNIT * target.compute_units, lines)
        is_whole = lines * 2 > _LINES_PER_UNIT * target.compute_units
        if work.inner < _FEW_LINES:
            return _BLOCK
        return span_of(work.length, 1 if is_whole else 2 * chunks, _BLOCK)
    if work.inner > 1:  # The next work-item reads the same cache lines, which must still be there.
        return _BLOCK * (16 if work.inner < _FEW_LINES else 1)
    return work.length if lines >= 2 * target.compute_units else _CPU_CHUNK
