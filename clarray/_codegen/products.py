"""The launch that multiplies matrices."""

from functools import lru_cache

import numpy as np

from clarray import _ops as ops
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.tiling import ceil_div
from clarray._dtypes import DType
from clarray._layout import Layout
from clarray._target import Target

SIDE = 16
_DEPTH = 8


def tile_side(dtype: DType) -> int:
    """The side of the square that one group computes. Wide sums leave room for fewer."""
    return SIDE * (8 if dtype.itemsize <= 4 else 4)


@lru_cache(maxsize=256)
def matmul(left: Layout, right: Layout, target: Target) -> Procedure:
    """(batch, rows, terms) times (batch, terms, columns), of one dtype, into a dense result."""
    builder, dtype, tile = Builder(target, 2), left.dtype, tile_side(left.dtype)
    (batch, rows, terms), columns = left.shape, right.shape[2]
    a, b = ([stride // dtype.itemsize for stride in x.strides] for x in (left, right))
    numbers = {"rows": rows, "columns": columns, "terms": terms}
    numbers |= zip(("a_batch", "a_row", "a_term", "b_batch", "b_term", "b_column"), a + b)
    builder.launch(
        "matmul",
        dtype,
        {"a": 0, "b": 1, "product": builder.out},
        numbers,
        batch * ceil_div(rows, tile) * ceil_div(columns, tile) * SIDE**2,
        SIDE**2,
        add=ops.ADD,
        multiply=ops.UFUNCS[np.multiply][0],
        ADD_PRODUCT="fma" if dtype.kind == "f" else "add_product",
        SIDE=SIDE,
        MICRO=tile // SIDE,
        DEPTH=_DEPTH,
        A_TERMS_ADJOIN=abs(a[2]) <= abs(a[1]),
        B_TERMS_ADJOIN=abs(b[1]) < abs(b[2]),
    )
    return builder.finish("matmul")
