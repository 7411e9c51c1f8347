"""`numpy.linalg`. Most factorisations run in NumPy's LAPACK, and the rest on the device."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core.shell import FasterInNumPy
from clarray._dtypes import FLOAT64
from clarray._routines import factorisations
from clarray._routines.creation import eye
from clarray._routines.operands import miniature, on_host, on_one_device
from clarray._routines.registry import counterpart, in_numpy_if_small, names_of
from clarray._routines.submodules import for_stacks, implements_in_submodule, on_the_host

__all__ = names_of(np.linalg)

cholesky = for_stacks(np.linalg.cholesky, factorisations.cholesky)
det = for_stacks(np.linalg.det, factorisations.det)
inv = for_stacks(np.linalg.inv, factorisations.inv)
slogdet = for_stacks(np.linalg.slogdet, factorisations.slogdet)
solve = for_stacks(np.linalg.solve, factorisations.solve)

# More threads than these would mostly queue for OpenBLAS's lock on its scratch memory.
cond = on_the_host(np.linalg.cond, threads=2)
eig = on_the_host(np.linalg.eig, threads=4)
eigh = on_the_host(np.linalg.eigh, threads=4)
eigvals = on_the_host(np.linalg.eigvals, threads=4)
eigvalsh = on_the_host(np.linalg.eigvalsh, threads=2)
lstsq = on_the_host(np.linalg.lstsq)
matrix_rank = on_the_host(np.linalg.matrix_rank, threads=2)
pinv = on_the_host(np.linalg.pinv, threads=4)
qr = on_the_host(np.linalg.qr, threads=2)
svd = on_the_host(np.linalg.svd, threads=4)
svdvals = on_the_host(np.linalg.svdvals, threads=4)
tensorinv = on_the_host(np.linalg.tensorinv)
tensorsolve = on_the_host(np.linalg.tensorsolve)


@implements_in_submodule(np.linalg.norm)
@in_numpy_if_small
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    (source,) = on_one_device(x)
    ord, axis = on_host((ord, axis))
    np.linalg.norm(miniature(source), ord, axis)  # Checks that the order suits the axes.
    axes = normalize_axis_tuple(range(source.ndim) if axis is None else axis, source.ndim)
    if ord in (None, "fro", "f"):
        return _vector_norm(source, 2, axes, keepdims)
    if len(axes) == 1:
        return _vector_norm(source, ord, axes, keepdims)
    if ord in (2, -2, "nuc"):  # These need the singular values.
        raise FasterInNumPy
    summed = axes[:1] if abs(ord) == 1 else axes[1:]
    sums = _vector_norm(source, 1, summed, keepdims=True)
    return (sums.max if ord > 0 else sums.min)(axes, keepdims=keepdims)


@implements_in_submodule(np.linalg.vector_norm)
@in_numpy_if_small
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    (source,) = on_one_device(x)
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    axes = normalize_axis_tuple(range(source.ndim) if axis is None else axis, source.ndim)
    return _vector_norm(source, 2 if ord is None else on_host(ord), axes, keepdims)


@implements_in_submodule(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements_in_submodule(np.linalg.matrix_power)
@in_numpy_if_small
def matrix_power(a: Any, n: Any) -> Any:
    (base,) = on_one_device(a)
    if base.ndim < 2 or base.shape[-1] != base.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    n = operator.index(n)
    if n == 0:
        return np.broadcast_to(eye(base.shape[-1], dtype=base.dtype, like=base), base.shape).copy()
    power = base = inv(base) if n < 0 else base
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power


@implements_in_submodule(np.linalg.multi_dot)
@in_numpy_if_small
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    chain = on_one_device(*arrays)
    np.linalg.multi_dot([miniature(each) for each in chain])  # Checks their number and ranks.
    if len(chain) == 2:
        return np.dot(chain[0], chain[1], out)
    # A vector is a row if it comes first, and a column if last.
    sides = [1 if chain[0].ndim == 1 else len(chain[0]), *map(len, chain[1:])]
    sides.append(1 if chain[-1].ndim == 1 else chain[-1].shape[1])

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The fewest multiplications for this part of the chain, and where to split it."""
        ends = sides[start] * sides[stop]
        costs = [
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + ends * sides[cut], cut)
            for cut in range(start + 1, stop)
        ]
        return min(costs, default=(0, start))

    def product(start: int, stop: int, out: Any = None) -> Any:
        if stop - start == 1:
            return chain[start]
        _, cut = cheapest(start, stop)
        return np.dot(product(start, cut), product(cut, stop), out)

    return product(0, len(chain), out)


@implements_in_submodule(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Any:
    left, right = on_one_device(x1, x2)
    if (left.ndim, right.ndim) != (1, 1):
        raise ValueError(f"outer takes vectors, not shapes {left.shape} and {right.shape}")
    return np.outer(left, right)


@implements_in_submodule(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    left, right = on_one_device(x1, x2)
    if (left.shape[axis], right.shape[axis]) != (3, 3):
        raise ValueError(f"cross takes vectors of 3, not shapes {left.shape} and {right.shape}")
    return np.cross(left, right, axis=axis)


@implements_in_submodule(np.linalg.tensordot)
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    left, right = on_one_device(x1, x2)
    return np.tensordot(left, right, axes)


@implements_in_submodule(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    return np.matmul(*on_one_device(x1, x2))


@implements_in_submodule(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return np.vecdot(*on_one_device(x1, x2), axis=axis)  # type: ignore[call-overload]


@implements_in_submodule(np.linalg.trace)
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return diagonal(x, offset=offset).sum(-1, dtype)


@implements_in_submodule(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return on_one_device(x)[0].diagonal(offset, -2, -1)


@implements_in_submodule(np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return on_one_device(x)[0].mT


def _vector_norm(source: Any, ord: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    values = source if source.dtype.kind in "fc" else source.astype(FLOAT64)
    if ord == 2:
        parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
        squares = functools.reduce(np.add, map(np.square, parts))
        return np.sqrt(squares.sum(axes, keepdims=keepdims))
    sizes = abs(values)
    if abs(ord) == np.inf:
        return (sizes.max if ord > 0 else sizes.min)(axes, keepdims=keepdims)
    if ord == 0:
        return (values != 0).sum(axes, keepdims=keepdims).astype(sizes.dtype)
    if ord == 1:
        return sizes.sum(axes, keepdims=keepdims)
    return (sizes ** float(ord)).sum(axes, keepdims=keepdims) ** (1 / float(ord))


def __getattr__(name: str) -> Any:
    return counterpart(np.linalg, name)


def __dir__() -> list[str]:
    return __all__
