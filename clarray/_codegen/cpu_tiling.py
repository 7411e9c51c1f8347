"""How the CPU schedule shares out a nest."""

from dataclasses import replace
from math import prod

from clarray import _ops as ops
from clarray._codegen.index import Var, Wrap
from clarray._codegen.nest import Kind, Nest, Value
from clarray._codegen.tiling import Options, Tiling, arrange, reused, transposes
from clarray._codegen.writer import MAX_LITERAL_STRIDE
from clarray._rounding import ceil_div
from clarray._target import Choice, Target

# Elements in a tile of a map or a split reduction: enough to hide the tile's set-up.
_TILE = 1 << 13
# For rows up to this long, even finding which part of its row a tile is takes too long.
_THIN_ROW = 128
# A transposed operand's cache lines must last until the next rows have used them.
_TRANSPOSED_TILE = 128
# Longer rows are reduced in parts, to share them among cores and to keep sums accurate.
_LONGEST_ROW = 1 << 16
# Lanes that run down columns leave the rest of each row for the next tile to find in the cache.
_COLUMN_BAND = 64
_LONGEST_COLUMN = 256
# Rows this long or more are separate streams to the prefetcher, which follows only so many, and
# only one in a page. So a large array's band has that many rows, far apart: 2 to 3 times as fast.
_FAR_BYTES = 64
_PREFETCHED_ROWS = 16
_UNCACHED_ELEMENTS = 1 << 20
_UNCACHED_NARROW_ELEMENTS = 1 << 24
# Cores take work-items as they come free, which evens out a slow one.
_ITEMS_PER_CORE = 16
# Cycles to combine the lanes of a reduction.
_COMBINE_COST = 20
# Private memory is on the stack of a driver's thread, which may be small.
_REMEMBERED_BYTES = 1 << 16
# On real numbers these give the same bits at any vector width, as exp, say, need not.
_EXACT = {op for row in ops.UFUNCS.values() for op in row if op.cost <= ops.CHEAP}
_EXACT |= {ops.CAST, ops.WHERE, ops.TO_HALF_BITS, ops.FROM_HALF_BITS}


def needs_split(rows: int, length: int, is_columnwise: bool, target: Target) -> bool:
    return length > (_LONGEST_COLUMN if is_columnwise else _LONGEST_ROW)


def options(nest: Nest, target: Target) -> Options:
    widths = [n for n in (8, 4) if n < target.lanes and _is_exact(nest)]
    return {"width": widths, "items": (64, 4, 1), "tile": (4, 2, 16), "stream": (0,)}


def tile(nest: Nest, target: Target, choice: Choice) -> tuple[Nest, Tiling]:
    return nest, _tiling(nest, target, choice)


def _tiling(nest: Nest, target: Target, choice: Choice) -> Tiling:
    width, scale = choice.get("width", target.lanes), choice.get("tile", 1)
    tiling = replace(
        arrange(nest, width, _COMBINE_COST),
        width=width,
        items=target.compute_units * choice.get("items", _ITEMS_PER_CORE),
        may_stream=bool(choice.get("stream", True)),
    )
    if not nest.inner:
        if transposes(nest, tiling):
            across = tiling.outer[-1]
            is_wide = min(across.extent, tiling.column.extent) >= width
            if is_wide and any(runs_across(v, tiling.column, across) for v in nest.values):
                tiling = replace(tiling, across=across)
            chunk = width if tiling.across else max(_TRANSPOSED_TILE // len(nest.stores), 1)
            return tiling.parted(chunk * scale, width, part_is_fastest=False)
        is_thin = tiling.outer and tiling.column.extent <= _THIN_ROW
        return tiling if is_thin else tiling.parted(_TILE * scale, width)
    if not nest.is_splittable:
        return _remembering(nest, tiling)
    if tiling.lane == tiling.column:
        return tiling.parted(_TILE * scale, width) if tiling.length > _LONGEST_ROW else tiling
    return _in_bands(nest, tiling, scale)


def _in_bands(nest: Nest, tiling: Tiling, scale: int) -> Tiling:
    """Cut a reduction whose lanes run down columns into bands of rows."""
    streams = [
        access
        for access in nest.accesses()
        if nest.is_inner(access.at) and tiling.lane in access.at.variables
    ]
    band, longest = _COLUMN_BAND if streams else _TILE, _LONGEST_COLUMN
    size = tiling.length * prod(var.extent for var in tiling.outer)
    # Short bands leave many partial results, which must not outweigh narrow items.
    partial = max(nest.values[number].dtype.itemsize for number in nest.reductions)
    narrowest = min(4, partial) if size >= _UNCACHED_NARROW_ELEMENTS else 4
    if size >= _UNCACHED_ELEMENTS and any(
        dtype.itemsize >= narrowest
        and abs(at.stride_along(tiling.column)) * dtype.itemsize >= _FAR_BYTES
        for _, at, dtype, *_ in streams
    ):
        band, longest = _PREFETCHED_ROWS, 2 * _PREFETCHED_ROWS
        tiling = replace(tiling, is_interleaved=tiling.length > max(band * scale, longest))
    if tiling.length > max(band * scale, longest):
        return tiling.parted(band * scale, 1, part_is_fastest=False)
    return tiling


def _remembering(nest: Nest, tiling: Tiling) -> Tiling:
    """Compute a short row's costly values once. Cheap ones come as fast from the cache."""
    values = reused(nest, least_cost=ops.SLOW)
    if not values or tiling.rows:
        return tiling
    room = _REMEMBERED_BYTES // sum(tiling.width * nest.values[n].dtype.itemsize for n in values)
    steps = ceil_div(tiling.column.extent, tiling.width if tiling.lane == tiling.column else 1)
    return replace(tiling, remembered=values, steps=room) if steps <= room else tiling


def _is_exact(nest: Nest) -> bool:
    applied = {value.op for value in nest.values if value.kind is Kind.APPLY}
    return applied <= _EXACT and all(value.dtype.kind != "c" for value in nest.values)


def runs_across(value: Value, lane: Var, across: Var) -> bool:
    """Whether it is a load that jumps from lane to lane, but is contiguous along `across`."""
    at = value.at
    return (
        value.kind is Kind.LOAD
        and not value.args
        and at.coefficient(across) == 1
        and abs(at.coefficient(lane)) > MAX_LITERAL_STRIDE
        and not any(isinstance(atom, Wrap) for atom, _ in at.terms)
    )
