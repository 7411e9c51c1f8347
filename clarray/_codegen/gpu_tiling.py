"""How the GPU schedule shares out a nest. The limits here were measured on an H100."""

from collections import Counter
from dataclasses import replace
from math import prod

from clarray._codegen.nest import MAX_RECORD, Access, Nest
from clarray._codegen.packing import VECTOR_BYTES, pack
from clarray._codegen.tiling import Options, Tiling, arrange, reused, transposes
from clarray._codegen.transforms import blocked
from clarray._rounding import ceil_div, ceil_power, floor_power
from clarray._target import Choice, Target

WARP = 32
SECTOR_BYTES = 32
# Work-items that keep one compute unit busy.
_ITEMS_PER_UNIT = 2048
# A work-item's share of a row, enough to pay for combining; less if it makes several passes.
_BYTES_PER_ITEM = 128
_REMEMBERED_STEPS = 4
_REMEMBERED_BYTES = 256
# Remembering unrolls the passes. At this cost, in additions, they build in a quarter of a second.
_UNROLLED_COST = 1400
# If a step stores more than this, neighbouring work-items' vectors lie too far apart.
_STORED_BYTES = 24
_LARGEST_GROUP_ON_NVIDIA = 1024
# The most elements that one work-item sums, and the fewest that are worth a part.
_LONGEST_RUN = 1 << 12
_SHORTEST_RUN = 32
# Values in a loop body, over all its copies. Longer bodies run out of registers and build slowly.
_BODY_SIZE = 448
_COMBINE_COST = 4
# So few elements come from the cache, where a scattered read costs less than one more launch.
_CACHED_ELEMENTS = 1 << 21
_PEELED_STEPS = 8
_WORD_BYTES = 4
_LONG_ROW = 1 << 10


def needs_split(rows: int, length: int, is_columnwise: bool, target: Target) -> bool:
    team = 1 if is_columnwise else target.group_size
    is_idle = rows * team * 4 < target.compute_units * _ITEMS_PER_UNIT
    return length > team * (_SHORTEST_RUN * 2 if is_idle else _LONGEST_RUN)


def options(nest: Nest, target: Target) -> Options:
    common = {
        "group": [size for size in (128, 512, 64) if size <= 2 * target.group_size],
        "width": [n for n in (8, 2, 16, 4, 1) if n * len(nest.values) <= 2 * _BODY_SIZE],
        "block": [n for n in (2, 4, 1) if n * len(nest.values) <= _BODY_SIZE],
    }
    if nest.inner:
        return {**common, "steps": (8, 2, 16, 1), "waves": (1, 4, 8, 2)}
    return {**common, "steps": (2, 4, 8), "team": (16, 4, 32, 8)}


def tile(nest: Nest, target: Target, choice: Choice) -> tuple[Nest, Tiling]:
    nest = _in_blocks(nest, choice)
    tiling = arrange(nest, WARP, _COMBINE_COST)
    tiling = replace(tiling, group=choice.get("group", target.group_size))
    if nest.inner:
        return nest, _tile_reduction(nest, tiling, target, choice)
    if transposes(nest, tiling):
        return nest, _tile_transpose(nest, tiling, choice)
    return nest, _staging(nest, tiling, target) or _tile_map(nest, tiling, choice)


def room_for(fields: int) -> int:
    """The items that a staged record takes. An odd number spreads a warp over all the banks."""
    return fields | 1


def _staging(nest: Nest, tiling: Tiling, target: Target) -> Tiling | None:
    """For one row of records so long that a warp's stores would each touch many sectors."""
    stores = [access for access in nest.accesses() if access.is_store]
    counts = Counter(store.buffer for store in stores)
    records = [
        (count, store.dtype.itemsize)
        for store in stores
        if 1 < (count := counts[store.buffer]) == store.at.coefficient(tiling.column) <= MAX_RECORD
    ]
    if tiling.outer or not any(count * size > _STORED_BYTES for count, size in records):
        return None
    nbytes = room_for(max(n for n, _ in records)) * max(size for _, size in records)
    group = min(tiling.group, floor_power(target.local_bytes // nbytes))
    return replace(tiling, team=tiling.column.extent, group=group, staged_bytes=nbytes)


def _in_blocks(nest: Nest, choice: Choice) -> Nest:
    """Where small items adjoin along an outer axis, a work-item takes a word's worth of them."""
    tiling = arrange(nest, WARP, _COMBINE_COST)
    if not tiling.outer:
        return nest
    var = tiling.outer[-1]
    sizes = [
        access.dtype.itemsize
        for access in nest.accesses()
        if access.at.coefficient(var) == 1 and tiling.column in access.at.variables
    ]
    is_across = tiling.lane == var or (not nest.inner and transposes(nest, tiling))
    pays = is_across and sizes and len(nest.values) * 16 <= _BODY_SIZE  # Room for 4 by 4 copies.
    count = choice.get("block", ceil_div(_WORD_BYTES, max(sizes)) if pays else 1)
    while var.extent % count or (count > 1 and var.extent < 4 * count):
        count //= 2
    return blocked(nest, var, count) if count > 1 else nest


def _widened(nest: Nest, tiling: Tiling, choice: Choice, limit: int, spread: int = 0) -> Tiling:
    """With the elements that a work-item takes at each step: if it can be, a vector of them.

    That is no more than `limit`; and `spread`, if it is given, where they can't be packed.
    """
    column, size = tiling.column, _item_size(nest, tiling)
    most = max(min(column.extent, _BODY_SIZE // len(nest.values), limit), 1)
    if "width" in choice:
        packed = [spread := floor_power(min(choice["width"], column.extent))]
    else:
        records = [
            abs(access.at.stride_along(column)) * access.dtype.itemsize
            for access in nest.accesses()
            if access.is_store
        ]
        full = floor_power(min(VECTOR_BYTES // size, _STORED_BYTES // max(1, *records), most))
        packed = [width for width in (full, full // 2, full // 4) if width * size >= _WORD_BYTES]
        spread = floor_power(min(spread or (8 if size == 1 else 4), most))
    for width in packed if tiling.lane == column else ():
        if packing := pack(nest, column, width):
            return replace(tiling, width=width, packing=packing)
    return replace(tiling, width=spread)


def _tile_map(nest: Nest, tiling: Tiling, choice: Choice) -> Tiling:
    tiling = _widened(nest, tiling, choice, VECTOR_BYTES)
    # One step through bytes takes less time than finding where a row's edges are.
    is_peeled = tiling.packing and tiling.packing.is_peeled and _item_size(nest, tiling) == 1
    is_long = tiling.column.extent >= WARP * _PEELED_STEPS * tiling.width
    is_large = prod(var.extent for var in nest.outer) > _CACHED_ELEMENTS * _PEELED_STEPS
    each = choice.get("steps", _PEELED_STEPS if is_peeled and is_long and is_large else 1)
    steps = ceil_div(tiling.column.extent, tiling.width * each)
    return replace(tiling, team=steps if steps < 8 * WARP else steps + -steps % WARP)


def _tile_transpose(nest: Nest, tiling: Tiling, choice: Choice) -> Tiling:
    store = next(access for access in nest.accesses() if access.is_store)
    size, has_blocks = store.dtype.itemsize, len(nest.stores) > 1
    tiling = _widened(nest, tiling, choice, 8 if size == 1 and not has_blocks else 4)
    if size <= 2 and not (has_blocks or tiling.packing) and tiling.column.extent >= _LONG_ROW:
        # Longer parts leave fewer sectors to be shared between two teams.
        tiling = _widened(nest, tiling, choice, VECTOR_BYTES, spread=VECTOR_BYTES)
    steps = ceil_div(tiling.column.extent, tiling.width)
    team = min(steps, choice.get("team", _transposing_team(store, tiling, has_blocks)))
    elements = team * tiling.width * choice.get("steps", 1)
    return replace(tiling.parted(elements, tiling.width, False), team=team)


def _transposing_team(store: Access, tiling: Tiling, has_blocks: bool) -> int:
    """A team writes about one sector at a time, which leaves the warp most rows to read along."""
    across, stride = tiling.outer[-1], abs(store.at.stride_along(tiling.column))
    steps = ceil_div(tiling.column.extent, tiling.width)
    if stride > MAX_RECORD // 2 and store.at.coefficient(across) == 1:
        return 2 if across.extent % 8 else 4  # Here it is the rest of the warp that fills a sector.
    if steps <= WARP and steps % 8:
        return steps  # A short row is cut into no uneven parts.
    if store.dtype.itemsize <= 2 and not tiling.packing:
        return WARP if has_blocks else WARP // 2
    return 4 if has_blocks and stride * store.dtype.itemsize >= 8 else 8


def _tile_reduction(nest: Nest, tiling: Tiling, target: Target, choice: Choice) -> Tiling:
    rows, extent = prod(var.extent for var in tiling.outer), tiling.column.extent
    busy = target.compute_units * _ITEMS_PER_UNIT
    is_cached = rows * 16 < busy and rows * tiling.length <= _CACHED_ELEMENTS and extent >= WARP
    if is_cached or _has_dense_rows(nest, tiling):
        tiling = replace(tiling, lane=tiling.column)
    tiling = _widened(nest, tiling, choice, VECTOR_BYTES)
    is_columnwise = tiling.lane != tiling.column
    if not is_columnwise:
        if len(nest.passes) == 1 and "group" not in choice and (tiling.rows or rows * 64 >= busy):
            # A group keeps its place until its last row is done, so small ones waste less.
            tiling = replace(tiling, group=min(tiling.group, (2 if tiling.rows else 4) * WARP))
        tiling = _with_team(nest, tiling, target, choice)
    # With more waves of tiles the last, which is not full, matters less. But down columns, each
    # wave leaves as many partial results as there are work-items.
    waves = choice.get("waves", 1 if is_columnwise else 8 if tiling.rows else 2)
    run = ceil_div(tiling.length * rows, waves * busy)
    # Partial sums of bytes are eight times as wide as what they add up.
    total_size = max(nest.values[n].dtype.itemsize for n in nest.reductions)
    widening = total_size // _item_size(nest, tiling) if is_columnwise else 1
    shortest = _SHORTEST_RUN * max(widening // 2, 1)
    elements = min(max(run, shortest), _LONGEST_RUN) * tiling.team
    if nest.is_splittable and tiling.length > 2 * elements:
        return tiling.parted(elements, tiling.team * tiling.width, not is_columnwise)
    return _remembering(nest, tiling)


def _has_dense_rows(nest: Nest, tiling: Tiling) -> bool:
    """Whether all that differs from lane to lane lies closer together along the column."""
    streams = [each.at for each in nest.accesses() if nest.is_inner(each.at)]
    strides = [(at.stride_along(tiling.column), at.stride_along(tiling.lane)) for at in streams]
    strides = [(along, across) for along, across in strides if across]
    return bool(strides) and all(0 < abs(along) < abs(across) for along, across in strides)


def _with_team(nest: Nest, tiling: Tiling, target: Target, choice: Choice) -> Tiling:
    rows, extent = prod(var.extent for var in tiling.outer), tiling.column.extent
    steps, row_bytes = ceil_div(extent, tiling.width), extent * _item_size(nest, tiling)
    if rows * steps < target.compute_units * _ITEMS_PER_UNIT:
        wanted = steps
    elif len(nest.passes) > 1 or "steps" in choice:
        wanted = ceil_div(steps, choice.get("steps", _REMEMBERED_STEPS))
    else:
        wanted = ceil_div(row_bytes, _BYTES_PER_ITEM)
    # Even a short row has a work-item for each of its sectors, up to a quarter of a warp.
    least = floor_power(min((row_bytes + 24) // SECTOR_BYTES, WARP // 4, steps))
    team = ceil_power(max(wanted, least))
    if len(nest.passes) > 1 and target.has_ptx and "group" not in choice:
        # Few rows wait at each barrier, and long ones last in the cache from one pass to the next.
        tiling = replace(tiling, group=min(max(team, 4 * WARP), _LARGEST_GROUP_ON_NVIDIA))
    return replace(tiling, team=min(team, tiling.group))


def _remembering(nest: Nest, tiling: Tiling) -> Tiling:
    """Keep a short row in registers between passes. The cache is too small for all rows in hand."""
    values = reused(nest, least_cost=1)
    steps = ceil_div(tiling.column.extent, tiling.width * tiling.team)
    elements = steps * tiling.width
    cost = sum(max(value.op.cost, 1) * ceil_div(value.dtype.itemsize, 4) for value in nest.values)
    fits = (
        not tiling.rows
        and steps <= _REMEMBERED_STEPS
        and elements * sum(nest.values[n].dtype.itemsize for n in values) <= _REMEMBERED_BYTES
        and elements * cost <= _UNROLLED_COST
    )
    return replace(tiling, remembered=values, steps=steps) if values and fits else tiling


def _item_size(nest: Nest, tiling: Tiling) -> int:
    """The largest among the items that move along the column."""
    moving = (each for each in nest.accesses() if tiling.column in each.at.variables)
    return max((each.dtype.itemsize for each in moving), default=_WORD_BYTES)
