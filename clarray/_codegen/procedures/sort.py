"""Stable sorts of the rows of a dense array."""

from functools import lru_cache

import numpy as np

from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._codegen.procedures.radix import add_radix_sort
from clarray._dtypes import INT64, DType
from clarray._rounding import ceil_div
from clarray._target import Target

# Shorter rows are merged: a radix pass costs a count for every digit, however short the row.
_MIN_RADIX_LENGTH = 2048
# Items to a work-item in a merged tile, by their size in bytes.
_MERGED_ITEMS = {4: 9, 8: 5, 16: 3}
_PTX_MERGED_ITEMS = {4: 17, 8: 17, 16: 9}


@lru_cache(maxsize=256)
def sort(dtype: DType, rows: int, length: int, is_tracked: bool, target: Target) -> Procedure:
    """Gives the sorted values, or if `is_tracked` where in its row each came from."""
    builder = Builder(target, 1)
    chunk = (_PTX_MERGED_ITEMS if target.has_ptx else _MERGED_ITEMS)[max(dtype.itemsize, 4)]
    if dtype.itemsize > 8 or length <= max(chunk * target.group_size, _MIN_RADIX_LENGTH):
        _add_merges(builder, dtype, rows, length, is_tracked, chunk)
    else:
        add_radix_sort(builder, dtype, rows, length, is_tracked)
    return builder.finish("sort", suits_any_data=True)


def _add_merges(
    builder: Builder, dtype: DType, rows: int, length: int, is_tracked: bool, chunk: int
) -> None:
    group, values, origins = builder.target.group_size, 0, 0
    tile = group * chunk
    pieces, rows_per_tile = ceil_div(length, tile), max(group // ceil_div(length, chunk), 1)
    merges = (pieces - 1).bit_length()
    for done in range(merges + 1):
        is_last = done == merges
        merged = moved = builder.out
        if not is_last:
            merged = builder.scratch(rows * length * dtype.itemsize)
            moved = builder.scratch(rows * length * INT64.itemsize) if is_tracked else merged
        if done:
            file, space, place = "merge_runs", "__global", "long"
            numbers, items = {"width": tile << done - 1}, rows * ceil_div(length, chunk)
        else:
            file, space, place = "merge_tiles", "__local", "int"
            numbers = {"pieces": pieces, "rows_per_tile": rows_per_tile}
            items = ceil_div(rows, rows_per_tile) * pieces * group
        builder.launch(
            f"order merge {file}",
            parts.compared_as(dtype),
            {"values": values, "origins": origins, "sorted": merged, "sorted_origins": moved},
            {"rows": rows, "length": length, **numbers},
            items,
            0,
            SPACE=space,
            Place=place,
            CHUNK=chunk,
            TRACKED=is_tracked,
            KEEPS_VALUES=not (is_tracked and is_last),
            IS_HALF=dtype == np.float16,
            **parts.group_names(builder.target),
        )
        values, origins = merged, moved
