"""Triangles, diagonals and other matrices with a pattern."""

import operator
from itertools import accumulate
from typing import Any

import numpy as np

from clarray._core.array import ClArray
from clarray._core.shell import NoKernel
from clarray._routines import statistics
from clarray._routines.arithmetic import where
from clarray._routines.assembly import resize
from clarray._routines.creation import arange, asarray, empty, zeros
from clarray._routines.manipulation import broadcast_to
from clarray._routines.operands import as_array, leave_to_numpy_if_small, prefer_numpy_on_cpu
from clarray._routines.registry import implements, in_numpy_if_small
from clarray._routines.strides import as_strided
from clarray._runtime.device import Device

__all__ = [
    "diag",
    "diag_indices",
    "diag_indices_from",
    "diagflat",
    "fill_diagonal",
    "trace",
    "tri",
    "tril",
    "tril_indices",
    "tril_indices_from",
    "triu",
    "triu_indices",
    "triu_indices_from",
    "vander",
]

# Up to this many columns, `vander` multiplies them out, which beats a scan of such short rows.
_MAX_FUSED_POWERS = 16

# Triangles


@implements(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float, *, like: Any = None) -> Any:
    M = N if M is None else M
    leave_to_numpy_if_small(N * M, like)
    device = like.device if isinstance(like, ClArray) else None
    return _is_lower(N, M, k, device).astype(np.dtype(dtype), copy=False)


@implements(np.tril)
@in_numpy_if_small
def tril(m: Any, k: int = 0) -> Any:
    source = as_array(m)
    return where(_lower_part_of(source, k), source, source.dtype.type(0))


@implements(np.triu)
@in_numpy_if_small
def triu(m: Any, k: int = 0) -> Any:
    source = as_array(m)
    return where(_lower_part_of(source, k - 1), source.dtype.type(0), source)


@implements(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    m = n if m is None else m
    leave_to_numpy_if_small(n * m)
    return _positions(_is_lower(n, m, k))


@implements(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    m = n if m is None else m
    leave_to_numpy_if_small(n * m)
    return _positions(~_is_lower(n, m, k - 1))


@implements(np.tril_indices_from, takes_quantized=True)
def tril_indices_from(arr: Any, k: int = 0) -> Any:
    matrix = _as_matrix(arr)
    with matrix.device:
        return tril_indices(matrix.shape[0], k, matrix.shape[1])


@implements(np.triu_indices_from, takes_quantized=True)
def triu_indices_from(arr: Any, k: int = 0) -> Any:
    matrix = _as_matrix(arr)
    with matrix.device:
        return triu_indices(matrix.shape[0], k, matrix.shape[1])


def _is_lower(rows: Any, columns: Any, k: Any, device: Device | None = None) -> Any:
    """Which elements lie on or below the kth diagonal."""
    if not all(isinstance(x, int | np.integer) for x in (rows, columns, k)):
        raise NoKernel
    rows, columns, k = int(rows), int(columns), int(k)
    dtype = np.int32 if max(rows, columns) + abs(k) < 2**31 else np.int64  # Twice the lanes.
    last_columns = arange(k, rows + k, dtype=dtype, device=device)
    return arange(columns, dtype=dtype, device=device) <= last_columns[:, None]


def _positions(mask: ClArray) -> Any:
    prefer_numpy_on_cpu(mask)
    return np.nonzero(mask)


def _lower_part_of(source: ClArray, k: int) -> Any:
    if not source.ndim:
        raise TypeError("a 0-d array has no triangles")
    return _is_lower(source.shape[-2:][0], source.shape[-1], k, source.device)


def _as_matrix(value: Any) -> ClArray:
    matrix = as_array(value)
    if matrix.ndim != 2:
        raise ValueError("input array must be 2-d")
    return matrix


# Diagonals


@implements(np.diag)
def diag(v: Any, k: int = 0) -> ClArray:
    source = as_array(v)
    if source.ndim not in (1, 2):
        raise ValueError("input must be 1- or 2-d")
    return diagflat(source, k) if source.ndim == 1 else source.diagonal(k)


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> ClArray:
    source = as_array(v)
    side = source.size + abs(operator.index(k))
    leave_to_numpy_if_small(side * side, source)
    result = zeros((side, side), source.dtype, device=source.device)
    _main_diagonal(result[:, k:] if k >= 0 else result[-k:])[...] = source.reshape(-1)
    return result


@implements(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return statistics.sum(as_array(a).diagonal(offset, axis1, axis2), -1, dtype, out)


@implements(np.fill_diagonal, takes_quantized=True)
@in_numpy_if_small
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if type(a) is not ClArray or (wrap and a.ndim == 2 and a.shape[0] > a.shape[1]):
        raise NoKernel  # For a quantized array too: the fallback writes its codes.
    if a.ndim != 2:
        _check_cube(a)
    diagonal = _main_diagonal(a)
    if not np.ndim(val):
        diagonal[...] = val
    elif np.size(val):  # Too few values are repeated.
        diagonal[...] = resize(asarray(val, a.dtype, device=a.device), diagonal.shape)


@implements(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> tuple[ClArray, ...]:
    return (arange(n),) * ndim


@implements(np.diag_indices_from, takes_quantized=True)
def diag_indices_from(arr: Any) -> tuple[ClArray, ...]:
    source = as_array(arr)
    _check_cube(source)
    return (arange(len(source), device=source.device),) * source.ndim


def _main_diagonal(source: ClArray) -> ClArray:
    """Unlike `diagonal`, a view that can be written, and through any number of axes."""
    return as_strided(source, (min(source.shape),), (sum(source.strides),))


def _check_cube(source: ClArray) -> None:
    if source.ndim < 2 or len(set(source.shape)) > 1:
        raise ValueError("the array must be at least 2-d, with all dimensions of equal length")


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> ClArray:
    source = as_array(x)
    if source.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence")
    rows, columns = source.size, source.size if N is None else N
    leave_to_numpy_if_small(rows * columns, source)
    result = empty((rows, columns), np.promote_types(source.dtype, int), device=source.device)
    rising = result if increasing else result[:, ::-1]
    rising[:, 0] = 1
    if columns > _MAX_FUSED_POWERS:
        prefer_numpy_on_cpu(source)
        factors = broadcast_to(source[:, None], (rows, columns - 1))
        rising[:, 1:] = np.cumprod(factors, 1, result.dtype)
    else:
        bases = [source.astype(result.dtype)] * (columns - 1)
        for column, power in enumerate(accumulate(bases, operator.mul), 1):
            rising[:, column] = power
    return result
