"""Writing values to the places that an array of indices picks."""

from functools import lru_cache

import numpy as np

from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._dtypes import INT64, real_part
from clarray._layout import Layout
from clarray._target import Target

MAX_CLAIMS = (1 << 32) - 1
"""The most indices whose repeats `scatter` can resolve."""


@lru_cache(maxsize=256)
def scatter(
    places: Layout, unit: int, cells: Layout, values: Layout, claimed: int, target: Target
) -> Procedure:
    """Takes int64 cells and values, and writes each value `unit` bytes a cell past its place.

    The layouts have one shape, and `places` counts from the output's first element. Cells are
    dense before they are broadcast, and a negative one means no write. If all are below `claimed`
    the last of repeats wins. With `claimed` 0, repeats must have equal values.
    """
    builder, word = Builder(target, 2), np.dtype(f"u{real_part(places.dtype).itemsize}")
    axes = _merged_axes(places, values, cells)
    owners = 0
    if claimed:
        count = (cells.span[1] - cells.span[0]) // INT64.itemsize
        owners = parts.clear(builder, builder.scratch(4 * claimed), 4 * claimed)
        builder.launch("claim", INT64, {"cells": 0, "owners": owners}, {"count": count}, count)
    is_by_cell = bool(claimed) and len(axes) == 1 and axes[0][3] != 0
    numbers = {"count": claimed if is_by_cell else places.size}
    numbers |= {"start": places.offset // word.itemsize, "unit": unit // word.itemsize}
    for n, (extent, place, value, cell) in enumerate(axes):
        numbers |= {f"extent{n}": extent, f"cell_step{n}": cell // INT64.itemsize}
        numbers |= {f"target_step{n}": place // word.itemsize}
        numbers |= {f"value_step{n}": value // word.itemsize}
    builder.launch(
        "scatter",
        word,
        {"cells": 0, "values": 1, "owners": owners, "target": builder.out},
        numbers,
        numbers["count"],
        Position=scalar_type(parts.position_type(places.size)),
        WORDS=places.dtype.itemsize // word.itemsize,
        AXES="".join(f"AXIS({n}) " for n in range(len(axes) - 1)) + f"LAST_AXIS({len(axes) - 1})",
        CLAIMED=claimed > 0,
        BY_CELL=is_by_cell,
    )
    return builder.finish("scatter")


def _merged_axes(*layouts: Layout) -> list[tuple[int, ...]]:
    """As few axes as walk all the layouts, fastest first: each an extent, then the strides."""
    axes: list[tuple[int, ...]] = []
    for extent, *strides in reversed([*zip(layouts[0].shape, *(x.strides for x in layouts))]):
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1:]]:
            axes[-1] = (axes[-1][0] * extent, *axes[-1][1:])
        elif extent > 1:
            axes.append((extent, *strides))
    return axes or [(1, *(0 for _ in layouts))]
