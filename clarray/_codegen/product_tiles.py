"""The tiles in which a matrix product can be made, and which of them suits a shape."""

from functools import cache
from typing import NamedTuple

from clarray._codegen.tiling import ceil_div
from clarray._dtypes import DType
from clarray._target import Target

_WARP = 32
# What OpenCL promises of any device, and what NVIDIA's have.
_LOCAL_BYTES = 32 << 10
_LOCAL_BYTES_ON_NVIDIA = 48 << 10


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
    on_tensor_cores: bool = False

    @property
    def group(self) -> int:
        parts = self.rows // self.part_rows * (self.columns // self.part_columns)
        return parts * (_WARP if self.on_tensor_cores else 1)


class Extents(NamedTuple):
    batches: int
    rows: int
    terms: int
    columns: int


_SMALL = (
    Tile(64, 64, 8, 4, 4),
    Tile(32, 32, 8, 4, 4),
    Tile(16, 64, 16, 4, 4),
    Tile(64, 16, 16, 4, 4),
    Tile(16, 16, 16, 2, 2),
)
_LARGE = (Tile(128, 128, 8, 8, 8), Tile(128, 64, 8, 8, 8), Tile(64, 128, 8, 8, 8))
_LARGE_IF_ASYNCHRONOUS = (Tile(64, 128, 16, 8, 8, 3), Tile(64, 64, 16, 8, 8, 3))
_ON_TENSOR_CORES = {
    "float16": (
        Tile(128, 128, 32, 64, 64, 3, True),
        Tile(64, 64, 64, 32, 32, 3, True),
        Tile(16, 16, 32, 16, 16, 4, True),
    ),
    "float64": (
        Tile(128, 128, 8, 64, 32, 3, True),
        Tile(64, 64, 16, 32, 32, 3, True),
        Tile(16, 16, 16, 16, 16, 4, True),
    ),
}


def copies_asynchronously(dtype: DType, target: Target) -> bool:
    """Whether elements can go straight to local memory, which takes four bytes or more at once."""
    return target.capability >= 80 and dtype.itemsize >= 4


@cache
def candidates(dtype: DType, target: Target) -> tuple[Tile, ...]:
    """The tiles that this device can run, each right for any shape. There may be none."""
    tiles: tuple[Tile, ...] = _SMALL
    if target.capability >= 80 and dtype.name in _ON_TENSOR_CORES:
        tiles = _ON_TENSOR_CORES[dtype.name]
    elif dtype.itemsize <= 4:
        tiles = (_LARGE_IF_ASYNCHRONOUS if copies_asynchronously(dtype, target) else _LARGE) + tiles
    return tuple(tile for tile in tiles if _fits(tile, dtype, target))


def _fits(tile: Tile, dtype: DType, target: Target) -> bool:
    lines = tile.rows + tile.columns + (0 if tile.on_tensor_cores else 8)
    room = _LOCAL_BYTES_ON_NVIDIA if target.capability else _LOCAL_BYTES
    return (
        tile.group <= target.group_size
        and tile.stages * tile.depth * lines * dtype.itemsize <= room
    )


def best_tile(extents: Extents, dtype: DType, target: Target) -> Tile:
    def duration(tile: Tile) -> float:
        span = best_span(extents, tile, dtype, target)
        groups = count_tiles(extents, tile) * ceil_div(extents.terms, span)
        per_term = tile.rows * tile.columns + 16 * (tile.rows + tile.columns)
        return ceil_div(groups, target.compute_units) * (span + 32) * per_term

    return min(candidates(dtype, target), key=duration)


def best_span(extents: Extents, tile: Tile, dtype: DType, target: Target) -> int:
    """How many terms one group takes. Where tiles are few, several groups share each sum."""
    spans = min(2 * target.compute_units // count_tiles(extents, tile), extents.terms // 256)
    return ceil_div(extents.terms, max(spans, 1) * tile.depth) * tile.depth


def count_tiles(extents: Extents, tile: Tile) -> int:
    down, across = ceil_div(extents.rows, tile.rows), ceil_div(extents.columns, tile.columns)
    return extents.batches * down * across
