"""The launches that scan, compact, scatter, count, sort and search dense arrays."""

from functools import lru_cache

import numpy as np

from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.tiling import ceil_div
from clarray._dtypes import INT64, UINT8, DType, real_part
from clarray._ops import Op
from clarray._target import Target

# Items that one work-item takes in a row. Its neighbours' reads then stay within the cache.
_SCAN_CHUNK = 16
COMPACT_CHUNK = 32
_SORT_CHUNK = 8
# With this many lines to a compute unit, a scan across lines needs no chunks.
_LINES_PER_UNIT = 1024
_LOCAL_BINS = 2048
_COUNT_GROUPS_PER_UNIT = 8


@lru_cache(maxsize=256)
def scan(
    op: Op, dtype: DType, outer: int, length: int, inner: int, is_keyed: bool, target: Target
) -> Procedure:
    builder, lines = Builder(target, 1 + is_keyed), outer * inner
    is_busy = inner > 1 and lines >= _LINES_PER_UNIT * target.compute_units
    # Long float runs go in chunks all the same, which keeps their sums accurate.
    chunk = _SCAN_CHUNK * (16 if is_busy else 1)

    def add_level(values: int, results: int, count: int, span: int) -> None:
        chunks = ceil_div(count, chunk)
        numbers = {"lines": lines, "length": count, "inner": inner, "chunk": chunk}
        numbers |= {"chunks": chunks, "span": span, "key_count": length}

        def run(results: int, carries: int, is_totals: bool) -> None:
            buffers = {"values": values, "results": results, "carries": carries, "keys": is_keyed}
            flags = {"TOTALS": is_totals, "KEYED": is_keyed}
            builder.launch("scan", dtype, buffers, numbers, lines * chunks, 0, combine=op, **flags)

        carries = values
        if chunks > 1:
            totals, carries = (builder.scratch(lines * chunks * dtype.itemsize) for _ in range(2))
            run(totals, values, True)
            add_level(totals, carries, chunks, span * chunk)
        run(results, carries, False)

    add_level(0, builder.out, length, 1)
    return builder.finish("scan")


@lru_cache(maxsize=256)
def compact(length: int, is_totals: bool, target: Target) -> Procedure:
    builder = Builder(target, 1 if is_totals else 2)
    buffers = {"mask": 0, "counts": 1, "positions": builder.out}
    numbers, items = {"length": length, "chunk": COMPACT_CHUNK}, ceil_div(length, COMPACT_CHUNK)
    builder.launch("compact", UINT8, buffers, numbers, items, TOTALS=is_totals)
    return builder.finish("compact")


@lru_cache(maxsize=256)
def scatter(dtype: DType, count: int, start: int, target: Target) -> Procedure:
    builder, word = Builder(target, 2), np.dtype(f"u{real_part(dtype).itemsize}")
    builder.launch(
        "scatter",
        word,
        {"places": 0, "values": 1, "target": builder.out},
        {"count": count, "start": start // word.itemsize},
        count,
        WORD=scalar_type(word),
        WORDS=dtype.itemsize // word.itemsize,
    )
    return builder.finish("scatter")


@lru_cache(maxsize=256)
def count(dtype: DType, length: int, bins: int, target: Target) -> Procedure:
    builder = Builder(target, 1)
    builder.launch(
        "count",
        dtype,
        {"numbers": 0, "counts": builder.out},
        {"length": length, "bins": bins},
        min(length, target.compute_units * _COUNT_GROUPS_PER_UNIT * target.group_size),
        LOCAL_BINS=_LOCAL_BINS * (bins <= _LOCAL_BINS),
    )
    return builder.finish("count")


@lru_cache(maxsize=256)
def sort(dtype: DType, rows: int, length: int, is_tracked: bool, target: Target) -> Procedure:
    builder, values, origins = Builder(target, 1), 0, 0
    width = _SORT_CHUNK // 2
    while width < length or width < _SORT_CHUNK:
        moved = builder.out if 2 * width >= length else None
        merged = (not is_tracked and moved) or builder.scratch(rows * length * dtype.itemsize)
        moved = (moved or builder.scratch(rows * length * INT64.itemsize)) if is_tracked else merged
        builder.launch(
            "order sort",
            dtype,
            {"values": values, "sorted": merged, "origins": origins, "sorted_origins": moved},
            {"rows": rows, "length": length, "width": width},
            rows * ceil_div(length, _SORT_CHUNK),
            FIRST=width < _SORT_CHUNK,
            TRACKED=is_tracked,
            CHUNK=_SORT_CHUNK,
        )
        values, origins, width = merged, moved, 2 * width
    return builder.finish("sort")


@lru_cache(maxsize=256)
def search(dtype: DType, length: int, count: int, is_right: bool, target: Target) -> Procedure:
    builder = Builder(target, 2)
    buffers = {"table": 0, "values": 1, "places": builder.out}
    numbers = {"length": length, "count": count}
    builder.launch("order search", dtype, buffers, numbers, count, RIGHT=is_right)
    return builder.finish("search")
