"""The tiles in which a matrix product can be made, and which of them suits a shape."""

from functools import cache
from typing import NamedTuple

from clarray._codegen.gpu_tiling import WARP
from clarray._dtypes import FLOAT16, FLOAT32, FLOAT64, DType, computed_as, real_part
from clarray._rounding import ceil_div
from clarray._target import Target


class Tile(NamedTuple):
    """The block of the result that one group computes. All but `stages` are powers of two."""

    rows: int
    columns: int
    depth: int
    """The terms to a stage in local memory."""
    part_rows: int
    """A part is what one work-item computes, or on tensor cores one warp."""
    part_columns: int
    stages: int = 2
    """More than two take asynchronous copies."""
    on_tensor_cores: bool = False

    @property
    def group(self) -> int:
        parts = self.rows // self.part_rows * (self.columns // self.part_columns)
        return parts * (WARP if self.on_tensor_cores else 1)


class Extents(NamedTuple):
    batches: int
    rows: int
    terms: int
    columns: int

    def count_of(self, tile: Tile) -> int:
        return self.batches * ceil_div(self.rows, tile.rows) * ceil_div(self.columns, tile.columns)


_LARGE = (Tile(64, 128, 8, 8, 8), Tile(128, 128, 8, 8, 8), Tile(64, 64, 8, 8, 8))
_SMALL = (
    Tile(64, 64, 8, 4, 4),
    Tile(32, 32, 8, 4, 2),
    Tile(16, 64, 16, 4, 4),
    Tile(64, 16, 16, 4, 4),
    Tile(16, 16, 16, 2, 2),
)
_FOR_ASYNCHRONOUS_WORDS = (
    Tile(64, 128, 16, 8, 8, 3),
    Tile(64, 64, 16, 8, 8, 3),
    Tile(32, 32, 16, 4, 4, 3),
    Tile(16, 64, 16, 4, 4, 3),
    Tile(64, 16, 16, 4, 4, 3),
    Tile(16, 16, 16, 2, 2, 4),
)
_ON_TENSOR_CORES = {
    FLOAT16: (
        Tile(128, 128, 32, 64, 64, 3, True),
        Tile(128, 64, 32, 64, 32, 4, True),
        Tile(64, 64, 64, 32, 32, 3, True),
        Tile(32, 32, 32, 16, 16, 4, True),
        Tile(16, 64, 64, 16, 16, 3, True),
        Tile(64, 16, 64, 16, 16, 3, True),
        Tile(16, 16, 32, 16, 16, 3, True),
    ),
    # These multiply and sum in float64, at 56 TFLOP/s on an H100 where fma reaches 48.
    FLOAT32: (
        Tile(128, 64, 16, 64, 32, 4, True),
        Tile(64, 64, 16, 32, 32, 4, True),
        Tile(32, 32, 32, 16, 16, 3, True),
        Tile(16, 64, 32, 16, 16, 3, True),
        Tile(64, 16, 32, 16, 16, 3, True),
        Tile(16, 16, 16, 16, 16, 3, True),
    ),
    FLOAT64: (
        Tile(64, 64, 16, 32, 32, 3, True),
        Tile(32, 32, 16, 16, 16, 3, True),
        Tile(16, 64, 16, 16, 16, 3, True),
        Tile(64, 16, 16, 16, 16, 3, True),
        Tile(16, 16, 16, 16, 16, 3, True),
    ),
}

# The model of a compute unit, in its clock cycles. It is fitted to an H100's times for 27 shapes,
# where its picks are on average 6% slower than the best.
_PRODUCTS_PER_CYCLE = 128
_HALF_PRODUCTS_PER_CYCLE = 512
_STAGED_BYTES_PER_CYCLE = 64
_LOCAL_BYTES_PER_CYCLE = 256
_SCRATCH_BYTES_PER_CYCLE = 16
_CYCLES_PER_STAGE = 200
_CYCLES_PER_STORE = 16
_CYCLES_PER_LAUNCH = 16_000
_BYTES_OF_SUMS = 1 << 17
_MOST_GROUPS = 16
# How many groups to a compute unit a long sum may be split for.
_GROUPS_PER_UNIT = (1, 2, 3, 6)


def copies_asynchronously(dtype: DType, target: Target) -> bool:
    """Whether elements can go straight to local memory, which takes four bytes or more at once."""
    return target.capability >= 80 and dtype.itemsize >= 4


@cache
def candidates(dtype: DType, target: Target) -> tuple[Tile, ...]:
    """The tiles that this device can run, each right for any shape. There may be none."""
    tiles: tuple[Tile, ...] = _SMALL
    if dtype.itemsize <= 4:
        tiles = _FOR_ASYNCHRONOUS_WORDS if copies_asynchronously(dtype, target) else _LARGE + _SMALL
    real = real_part(dtype)
    if target.capability >= 80 and (real != FLOAT32 or target.has_fast_doubles):
        rivals = () if dtype in (FLOAT16, FLOAT64) else tiles
        tiles = _ON_TENSOR_CORES.get(real, ()) + rivals
    return tuple(
        tile
        for tile in tiles
        if tile.group <= target.group_size and _local_bytes(tile, dtype) <= target.local_bytes
    )


def _local_bytes(tile: Tile, dtype: DType) -> int:
    if tile.on_tensor_cores:
        return tile.stages * tile.depth * (tile.rows + tile.columns) * real_part(dtype).itemsize
    return tile.stages * tile.depth * (tile.rows + 4 + tile.columns + 4) * dtype.itemsize


def ranking(extents: Extents, dtype: DType, target: Target) -> list[int]:
    """The positions of the candidates, from the one that should be fastest."""

    def cycles(tile: Tile) -> float:
        own, element, preparing = extents, dtype, 0.0
        if dtype.kind == "c" and tile.on_tensor_cores:  # The right operand is first doubled.
            batches, rows, terms, columns = extents
            own, element = Extents(batches, rows, 2 * terms, 2 * columns), real_part(dtype)
            preparing = _cycles_for_scratch(3 * batches * terms * columns * dtype.itemsize, target)
        span = best_span(own, tile, element, target)
        return preparing + _cycles(own, tile, span, element, target)

    estimates = list(map(cycles, candidates(dtype, target)))
    return sorted(range(len(estimates)), key=estimates.__getitem__)


def best_span(extents: Extents, tile: Tile, dtype: DType, target: Target) -> int:
    """How many terms one group takes. Where tiles are few, several groups share each sum."""
    shares = (
        groups * target.compute_units // extents.count_of(tile) for groups in _GROUPS_PER_UNIT
    )
    spans = {ceil_div(extents.terms, max(n, 1) * tile.depth) * tile.depth for n in (1, *shares)}
    return min(sorted(spans), key=lambda span: _cycles(extents, tile, span, dtype, target))


def _cycles(extents: Extents, tile: Tile, span: int, dtype: DType, target: Target) -> float:
    spans, area, size = ceil_div(extents.terms, span), tile.rows * tile.columns, dtype.itemsize
    per_term = (tile.rows + tile.columns) * size / _STAGED_BYTES_PER_CYCLE
    if tile.on_tensor_cores:
        per_term += area / (_HALF_PRODUCTS_PER_CYCLE if dtype == FLOAT16 else _PRODUCTS_PER_CYCLE)
        sum_bytes = 4 if dtype == FLOAT16 else 8
    else:
        real_products = (4 if dtype.kind == "c" else 1) * ceil_div(real_part(dtype).itemsize, 4)
        factors = area // tile.part_rows + area // tile.part_columns
        per_term += area * real_products / _PRODUCTS_PER_CYCLE
        per_term += factors * size / _LOCAL_BYTES_PER_CYCLE
        sum_bytes = max(size, 4)
    # A unit's groups take turns to compute, but as many as its registers hold wait together.
    groups = ceil_div(extents.count_of(tile) * spans, target.compute_units)
    rounds = ceil_div(groups, min(_BYTES_OF_SUMS // (area * sum_bytes), _MOST_GROUPS))
    waiting = span / tile.depth * _CYCLES_PER_STAGE + area / tile.group * _CYCLES_PER_STORE
    cycles = groups * span * per_term + rounds * waiting
    if spans > 1:
        partial_sums = spans * extents.batches * extents.rows * extents.columns
        cycles += _cycles_for_scratch(partial_sums * computed_as(dtype).itemsize, target)
    return cycles


def _cycles_for_scratch(nbytes: int, target: Target) -> float:
    return _CYCLES_PER_LAUNCH + nbytes / target.compute_units / _SCRATCH_BYTES_PER_CYCLE
