"""Factorising each of many small matrices, in double precision as NumPy does."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from clarray import _ops as ops
from clarray._codegen.handwritten import Builder, Procedure
from clarray._dtypes import FLOAT64, DType
from clarray._rounding import ceil_div
from clarray._target import Target

# Of a matrix that a work-item holds in its registers.
_MAX_PRIVATE_ORDER = 8
# A CPU's driver takes seconds to unroll a larger one.
_MAX_UNROLLED_ON_CPU = 4
# A work-item is long, so even a short stack should reach every compute unit.
_GROUP = 64
_COLUMNS_PER_ITEM = 8

Job = Literal["cholesky", "inv", "pivots", "solve"]


class Stack(NamedTuple):
    """So many matrices of one order, each with `columns` to solve for."""

    dtype: DType
    """float32, float64 or complex128."""
    number: int
    order: int
    columns: int
    is_one_matrix: bool
    """Whether all are the same one, which is stored once."""


def has_kernel(stack: Stack, target: Target) -> bool:
    """A larger matrix must fit a GPU's group, and its local memory."""
    if stack.order <= _MAX_PRIVATE_ORDER:
        return True
    return target.is_gpu and _teams_per_group(stack, target) > 0


@lru_cache(maxsize=256)
def factorise(job: Job, stack: Stack, target: Target) -> Procedure:
    """Takes the matrices, and to solve also the right-hand sides. Pivots stay double."""
    builder, order = Builder(target, 2 if job == "solve" else 1), stack.order
    dtype, team = np.promote_types(stack.dtype, FLOAT64), order if order > _MAX_PRIVATE_ORDER else 1
    shares = ceil_div(stack.columns, team if team > 1 else _COLUMNS_PER_ITEM)
    is_unrolled = order <= (_MAX_PRIVATE_ORDER if target.is_gpu else _MAX_UNROLLED_ON_CPU)
    step = 0 if stack.is_one_matrix else order * order
    builder.launch(
        "matrix matrix_cholesky" if job == "cholesky" else "matrix matrix_lu",
        dtype,
        {"matrices": 0, "results": builder.out} | ({"sides": 1} if job == "solve" else {}),
        {"count": stack.number, "matrix_step": step, "columns": stack.columns, "shares": shares},
        stack.number * shares * team,
        team * _teams_per_group(stack, target) if team > 1 else min(target.group_size, _GROUP),
        Stored="Item" if stack.dtype == dtype else "float",
        ORDER=order,
        TEAM=team,
        UNROLL='_Pragma("unroll")' if is_unrolled else "",
        GIVES_PIVOTS=job == "pivots",
        HAS_SIDES=job == "solve",
        minus=ops.SUBTRACT,
        times=ops.MULTIPLY,
        over=ops.DIVIDE,
    )
    return builder.finish(job, suits_any_data=True)


def _teams_per_group(stack: Stack, target: Target) -> int:
    """Each row has its items, one more as padding, and its number."""
    row_bytes = (stack.order + 2) * np.promote_types(stack.dtype, FLOAT64).itemsize
    return min(target.group_size, _GROUP, target.local_bytes // row_bytes) // stack.order
