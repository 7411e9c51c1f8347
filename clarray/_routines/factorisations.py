"""Inverses, determinants and solutions for stacks of small matrices.

LAPACK keeps the large matrices, and those that may be singular. A wrong call is left to NumPy too,
which raises its own error.
"""

from math import prod
from typing import Any

import numpy as np

from clarray._codegen.procedures.factorise import Job, Stack, factorise, has_kernel
from clarray._core import calls
from clarray._core.array import ClArray, run_in_numpy
from clarray._core.repeating import repeatable
from clarray._core.shell import FasterInNumPy
from clarray._dtypes import FLOAT16, FLOAT64, DType
from clarray._layout import dense
from clarray._routines.operands import kernel_operands

_SlogdetResult = type(np.linalg.slogdet([[1]]))


def inv(a: Any) -> Any:
    matrices, dtype = _checked(a)
    return _mended(*_flagged("inv", dtype, matrices), np.linalg.inv, matrices)


def solve(a: Any, b: Any) -> Any:
    matrices, sides, dtype = _checked(a, b)
    is_vector = sides.ndim == 1
    sides = sides[:, None] if is_vector else sides
    pairs = zip(matrices.shape[-3::-1], sides.shape[-3::-1])
    do_stacks_match = all(1 in pair or pair[0] == pair[1] for pair in pairs)
    if sides.shape[-2:-1] != matrices.shape[-1:] or not do_stacks_match:
        raise FasterInNumPy
    solutions, has_doubts = _flagged("solve", dtype, matrices, sides)
    solutions = _mended(solutions, has_doubts, np.linalg.solve, matrices, sides)
    return solutions[..., 0] if is_vector else solutions


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    matrices, dtype = _checked(a)
    factors, has_doubts = _flagged("cholesky", dtype, matrices.mT if upper else matrices)
    factors = factors.mT.copy() if upper else factors
    return _mended(factors, has_doubts, np.linalg.cholesky, matrices, upper=upper)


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
    """The operands, then the result's dtype."""
    if any(each is None for each in operands):
        raise FasterInNumPy
    arrays = kernel_operands(*operands)
    if any(each.dtype == FLOAT16 for each in arrays):
        raise FasterInNumPy
    shape = arrays[0].shape
    if len(shape) < 2 or shape[-1] != shape[-2] or not arrays[0].device.target.has_float64:
        raise FasterInNumPy
    dtypes = [each.dtype if each.dtype.kind in "fc" else FLOAT64 for each in arrays]
    return [*arrays, np.result_type(*dtypes)]


@repeatable
def _signs_and_logarithms(dtype: DType, matrices: ClArray) -> tuple[Any, Any]:
    pivots = _factorised("pivots", dtype, matrices)
    signs = np.sign(pivots) if dtype.kind == "c" else np.where(pivots < 0, -1.0, 1.0)
    logarithms, is_regular = np.log(abs(pivots)).sum(-1), pivots.all(-1)
    found = np.where(is_regular, signs.prod(-1), 0), np.where(is_regular, logarithms, -np.inf)
    return found if is_regular.ndim else (found[0][()], found[1][()])


@repeatable
def _flagged(job: Job, dtype: DType, *operands: ClArray) -> tuple[Any, Any]:
    """The results, and whether any is in doubt."""
    results = _factorised(job, dtype, *operands).astype(dtype, copy=False)
    return results, _are_in_doubt(results).any()


def _are_in_doubt(results: Any) -> Any:
    return np.isinf(results[..., 0, 0])


def _mended(results: Any, has_doubts: Any, function: Any, *operands: Any, **options: Any) -> Any:
    """With LAPACK's result, or its error, for each matrix that is in doubt."""
    if has_doubts:
        doubts = _are_in_doubt(results)
        if not doubts.ndim:
            raise FasterInNumPy
        picked = [np.broadcast_to(x, doubts.shape + x.shape[-2:])[doubts] for x in operands]
        results[doubts] = run_in_numpy(function, tuple(picked), options, is_by_choice=True)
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
