"""Reductions, and the statistics made of them."""

import math
import operator
from typing import Any

import numpy as np

from clarray import _ops as ops
from clarray._core import primitives, ufunc_calls
from clarray._core.array import ClArray
from clarray._core.handle import host_handle
from clarray._core.mirror import Mirror
from clarray._core.shell import handle_of, output_of
from clarray._core.ufunc_calls import ABSENT, axes_of
from clarray._dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, NDArray
from clarray._engine.tape import tape_of
from clarray._routines import ufuncs
from clarray._routines.operands import as_array, delivered
from clarray._routines.registry import implements
from clarray._runtime.callers import warn
from clarray._runtime.counters import counters
from clarray._runtime.storage import UNUSED

__all__ = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"]

# Dividing in these dtypes differs from dividing in double precision and rounding.
_ROUNDED_TWICE = (FLOAT16, np.dtype(np.complex64))
# From the cache, NumPy finds an extreme about as fast as kernels on two cores, with no launch.
_CACHED_BYTES = 1 << 24


@implements(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return _reduce(np.add, a, axis, dtype, out, keepdims, initial, where)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return _reduce(np.multiply, a, axis, dtype, out, keepdims, initial, where)


@implements(np.max, np.amax)
def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return _extreme(np.maximum, a, axis, out, keepdims, initial, where)


@implements(np.min, np.amin)
def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return _extreme(np.minimum, a, axis, out, keepdims, initial, where)


@implements(np.any)
def any(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return _truth(np.logical_or, a, axis, out, keepdims, where)


@implements(np.all)
def all(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return _truth(np.logical_and, a, axis, out, keepdims, where)


@implements(np.argmax)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _arg_reduce(ops.ARGMAX, a, axis, out, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _arg_reduce(ops.ARGMIN, a, axis, out, keepdims)


@implements(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    source = as_array(a)
    count = _count(source, axis, keepdims, where)
    if type(count) is int and count == 0:
        warn("Mean of empty slice", RuntimeWarning)
    is_half = dtype is None and source.dtype == FLOAT16
    dtype = FLOAT32 if is_half else _float_dtype(source, dtype)
    result = _divided(_reduce(np.add, source, axis, dtype, None, keepdims, ABSENT, where), count)
    return delivered(result.astype(FLOAT16) if is_half and out is None else result, out)


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = ABSENT,
    correction: Any = ABSENT,
) -> Any:
    if correction is not ABSENT:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = correction
    source = as_array(a)
    dtype = _float_dtype(source, dtype)
    if mean is ABSENT or mean is None:
        total = _reduce(np.add, source, axis, dtype, None, True, ABSENT, where)
        mean = _divided(total, _count(source, axis, True, where))
    deviation = source - mean
    if deviation.dtype.kind == "c":
        squares = ufuncs.square(deviation.real) + ufuncs.square(deviation.imag)
    else:
        squares = deviation * deviation
    freedom = _count(source, axis, keepdims, where) - ddof
    if isinstance(freedom, ClArray):
        freedom = ufuncs.maximum(freedom, 0)
    elif freedom <= 0:
        warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
        freedom = 0
    total = _reduce(np.add, squares, axis, dtype, None, keepdims, ABSENT, where)
    return delivered(_divided(total, freedom), out)


@implements(np.std)
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = ABSENT,
    correction: Any = ABSENT,
) -> Any:
    spread = var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    if out is not None or (spread.ndim and spread.dtype.kind != "f"):
        return ufuncs.sqrt(spread, out=spread)
    return ufuncs.sqrt(spread).astype(spread.dtype, copy=False)


def _reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: Any,
    initial: Any,
    where: Any,
) -> Any:
    keepdims = keepdims is not ABSENT and keepdims
    (result,) = ufunc_calls.reduce(ufunc, a, axis, dtype, (out,), keepdims, initial, where)
    return ClArray._wrap_result(result) if out is None else out


def _truth(ufunc: np.ufunc, a: Any, axis: Any, out: Any, keepdims: Any, where: Any) -> Any:
    is_plain = axis is out is None and keepdims is False and where is True
    is_mask = type(a) is ClArray and a.dtype == BOOL
    if is_plain and is_mask and (mask := _at_hand(a)) is not None:
        return _found(a, ufunc.reduce(mask, None))  # It stops at the first element that decides.
    return _reduce(ufunc, a, axis, BOOL, out, keepdims, ABSENT, where)


def _extreme(
    ufunc: np.ufunc, a: Any, axis: Any, out: Any, keepdims: Any, initial: Any, where: Any
) -> Any:
    is_plain = axis is out is None and keepdims is False and initial is ABSENT and where is True
    if is_plain and (values := _in_the_cache(a)) is not None:
        return _found(a, ufunc.reduce(values, None))
    return _reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _at_hand(a: Any) -> NDArray | None:
    """An ndarray over a contiguous array whose values are in host memory already."""
    if type(a) is not ClArray or (storage := a.handle.storage) is None or storage.is_stale:
        return None
    if not (a.size and a.device.min_kernel_size and storage.is_on_host) or storage.is_protected:
        return None
    tape_of(a.device).bring_near(storage)
    array = a.handle.at_hand()
    array = Mirror([a.handle]).array(a.handle) if array is None else array
    return array if array.flags.forc else None


def _in_the_cache(a: Any) -> NDArray | None:
    """As `_at_hand`, if NumPy finds an extreme as fast, and no recorded work could share a pass."""
    if type(a) is not ClArray or (storage := a.handle.storage) is None or storage.slot != UNUSED:
        return None
    suits = a.dtype.kind != "c" and a.dtype != FLOAT16 and a.nbytes <= _CACHED_BYTES
    return _at_hand(a) if suits else None


def _found(a: ClArray, value: Any) -> ClArray:
    counters.host_ops += 1
    return ClArray._wrap_result(host_handle(a.device, np.asarray(value)))


def _arg_reduce(op: ops.Op, a: Any, axis: Any, out: Any, keepdims: Any) -> Any:
    is_plain = axis is out is None and keepdims is False
    if is_plain and (values := _in_the_cache(a)) is not None and values.flags.c_contiguous:
        return _found(a, values.argmax() if op is ops.ARGMAX else values.argmin())
    source = handle_of(a)
    if axis is not None:
        axis = next(iter(axes_of(operator.index(axis), source.shape)), None)
    if out is not None and not np.can_cast(output_of(out, source.device).dtype, np.intp):
        raise TypeError(f"out must hold indices, which {out.dtype} does not")
    keepdims = keepdims is not ABSENT and bool(keepdims)
    return delivered(ClArray._wrap_result(primitives.arg_reduce(op, source, axis, keepdims)), out)


def _float_dtype(source: ClArray, dtype: Any) -> Any:
    return FLOAT64 if dtype is None and source.dtype.kind in "biu" else dtype


def _count(source: ClArray, axis: Any, keepdims: Any, where: Any) -> Any:
    """How many elements go into each result."""
    if where is True:
        return math.prod([source.shape[each] for each in axes_of(axis, source.shape)])
    mask = ClArray._wrap(ufunc_calls.mask_of(where, source.handle))
    return sum(mask, axis, np.intp, None, keepdims)


def _divided(total: ClArray, count: Any) -> ClArray:
    """NumPy divides in float64 and rounds back, which for exact counts is plain division."""
    is_exact = type(count) is int and count <= 2**24 and total.dtype not in _ROUNDED_TWICE
    if not is_exact and not isinstance(count, ClArray):
        count = np.float64(count)
    quotient: ClArray = total / count
    return quotient if quotient.dtype == total.dtype else quotient.astype(total.dtype)
