"""Inverses, determinants and solutions for stacks of small matrices.

LAPACK keeps the large matrices, and the stacks in which any may be singular.
"""

from math import prod
from typing import Any

import numpy as np

from clarray._codegen.procedures.factorise import Job, Stack, factorise, has_kernel
from clarray._core import calls
from clarray._core.array import ClArray
from clarray._core.repeating import repeatable
from clarray._core.shell import FasterInNumPy
from clarray._dtypes import FLOAT16, FLOAT64, DType
from clarray._layout import dense
from clarray._routines.operands import kernel_operands

_SlogdetResult = type(np.linalg.slogdet([[1]]))


def inv(a: Any) -> Any:
    matrices, dtype = _checked(a)
    return _unless_in_doubt(*_flagged("inv", dtype, matrices))


def solve(a: Any, b: Any) -> Any:
    matrices, sides, dtype = _checked(a, b)
    is_vector = sides.ndim == 1
    sides = sides[:, None] if is_vector else sides
    pairs = zip(matrices.shape[-3::-1], sides.shape[-3::-1])
    do_stacks_match = all(1 in pair or pair[0] == pair[1] for pair in pairs)
    if sides.shape[-2:-1] != matrices.shape[-1:] or not do_stacks_match:
        raise FasterInNumPy
    solutions = _unless_in_doubt(*_flagged("solve", dtype, matrices, sides))
    return solutions[..., 0] if is_vector else solutions


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    matrices, dtype = _checked(a)
    factors = _unless_in_doubt(*_flagged("cholesky", dtype, matrices.mT if upper else matrices))
    return factors.mT.copy() if upper else factors


def slogdet(a: Any) -> Any:
    matrices, dtype = _checked(a)
    signs, logarithms = _signs_and_logarithms(dtype, matrices)
    real = np.finfo(dtype).dtype
    return _SlogdetResult(signs.astype(dtype, copy=False), logarithms.astype(real, copy=False))


def det(a: Any) -> Any:
    matrices, dtype = _checked(a)
    signs, logarithms = _signs_and_logarithms(dtype, matrices)  # A product might overflow midway.
    return (signs * np.exp(logarithms)).astype(dtype, copy=False)


def _checked(*operands: Any) -> list[Any]:
    """The operands, then the result's dtype. NumPy raises the errors."""
    arrays = kernel_operands(*operands)
    if any(each is None or each.dtype == FLOAT16 for each in arrays):
        raise FasterInNumPy
    shape = arrays[0].shape
    if len(shape) < 2 or shape[-1] != shape[-2] or not arrays[0].device.target.has_float64:
        raise FasterInNumPy
    dtypes = [each.dtype if each.dtype.kind in "fc" else FLOAT64 for each in arrays]
    return [*arrays, np.result_type(*dtypes)]


@repeatable
def _signs_and_logarithms(dtype: DType, matrices: ClArray) -> tuple[Any, Any]:
    pivots = _factorised("pivots", dtype, matrices)
    signs = np.sign(pivots) if dtype.kind == "c" else np.where(np.isnan(pivots), 1, np.sign(pivots))
    return signs.prod(-1) + 0, np.log(abs(pivots)).sum(-1)  # Adding 0 clears the sign of a zero.


@repeatable
def _flagged(job: Job, dtype: DType, *operands: ClArray) -> tuple[Any, Any]:
    """The results, and whether any is in doubt."""
    results = _factorised(job, dtype, *operands).astype(dtype, copy=False)
    return results, np.isinf(results[..., 0, 0]).any()


def _unless_in_doubt(results: Any, is_in_doubt: Any) -> Any:
    if is_in_doubt:
        raise FasterInNumPy
    return results


def _factorised(job: Job, dtype: DType, matrices: Any, *sides: Any) -> Any:
    batch = np.broadcast_shapes(*(each.shape[:-2] for each in (matrices, *sides)))
    order, columns = (sides[0] if sides else matrices).shape[-2:]
    double = np.promote_types(dtype, FLOAT64)
    stored = double if dtype.kind == "c" else dtype
    stack = Stack(stored, prod(batch), order, columns, matrices.size == order * order)
    target = matrices.device.target
    if not has_kernel(stack, target):
        raise FasterInNumPy
    if not stack.is_one_matrix:
        matrices = np.broadcast_to(matrices, (*batch, order, order))
    sides = tuple(np.broadcast_to(each, (*batch, order, columns)) for each in sides)
    inputs = [calls.in_c_order(x.astype(stored, copy=False).handle) for x in (matrices, *sides)]
    result = (double, (*batch, order)) if job == "pivots" else (stored, (*batch, order, columns))
    return ClArray._wrap(calls.call(factorise(job, stack, target), inputs, dense(*result)))
