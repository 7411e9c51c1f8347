"""Elementwise functions that are not ufuncs."""

import operator
from typing import Any

import numpy as np

from clarray._core import elementwise, ufunc_calls
from clarray._core.array import ClArray
from clarray._core.elementwise import WEAK_TYPES
from clarray._core.functions import warn_if_imaginary_is_lost
from clarray._core.numbers import example_of, pinned
from clarray._core.shell import NoKernel, handle_of, operands_of
from clarray._core.ufunc_calls import ABSENT
from clarray._routines import ufuncs
from clarray._routines.creation import asarray
from clarray._routines.registry import implements

__all__ = ["astype", "clip", "copyto", "round", "where"]


@implements(np.where)
def where(condition: Any, x: Any = ABSENT, y: Any = ABSENT, /) -> Any:
    if x is ABSENT and y is ABSENT and isinstance(condition, ClArray):
        return condition.nonzero()
    if x is ABSENT or y is ABSENT:
        raise NoKernel
    return ClArray._wrap(elementwise.where(*operands_of((condition, x, y))))


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = ABSENT,
    a_max: Any = ABSENT,
    out: Any = None,
    *,
    min: Any = ABSENT,
    max: Any = ABSENT,
    **keywords: Any,
) -> Any:
    if a_min is ABSENT and a_max is ABSENT:
        a_min, a_max = (None if bound is ABSENT else bound for bound in (min, max))
    elif a_min is ABSENT or a_max is ABSENT:
        raise TypeError("clip() needs both a_min and a_max; either may be None")
    elif min is not ABSENT or max is not ABSENT:
        raise ValueError("clip() takes min and max, or a_min and a_max, but not both")
    if "signature" in keywords:
        raise NoKernel
    source = a if isinstance(a, ClArray | np.ndarray) else np.asarray(a)
    if source.dtype.kind in "iu":  # A Python int beyond the dtype's range limits nothing.
        limits, a_min, a_max = np.iinfo(source.dtype), pinned(a_min), pinned(a_max)
        a_min = None if type(a_min) is int and a_min <= limits.min else a_min
        a_max = None if type(a_max) is int and a_max >= limits.max else a_max
    if a_max is None:
        if a_min is None:
            return ufuncs.positive(source, out=out, **keywords)
        return ufuncs.maximum(source, a_min, out=out, **keywords)
    if a_min is not None:
        given = map(example_of, (a_min, a_max))
        bounds = [x if type(x) in WEAK_TYPES else handle_of(x).dtype for x in given]
        dtype = keywords.get("dtype") or np.result_type(source.dtype, *bounds)
        casting = keywords.get("casting", "same_kind")
        source = ufuncs.maximum(source, a_min, dtype=dtype, casting=casting)
    return ufuncs.minimum(source, a_max, out=out, **keywords)


@implements(np.round, np.around)
def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    source, decimals = a if isinstance(a, ClArray) else asarray(a), operator.index(decimals)
    if source.dtype.kind in "iu" and decimals >= 0 and out is None:
        return ufuncs.positive(source)
    if source.dtype.kind != "f" or out is not None or abs(decimals) > 22:
        raise NoKernel
    if decimals == 0:
        return ufuncs.rint(source)
    scale = 10.0 ** abs(decimals)
    if decimals > 0:
        return ufuncs.rint(source * scale) / scale
    return ufuncs.rint(source / scale) * scale


@implements(np.astype, takes_quantized=True)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> ClArray:
    source = x if isinstance(x, ClArray) else asarray(x)
    return source.astype(dtype, copy=copy).to_device(device or source.device)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, ClArray) or dst.is_scalar:
        raise NoKernel
    if type(src) in WEAK_TYPES:
        converted = np.empty((), dst.dtype)
        np.copyto(converted, src, casting)
        src = converted
    source = handle_of(src, dst.device)
    if not np.can_cast(source.dtype, dst.dtype, casting):
        raise TypeError(
            f"cannot cast from {source.dtype} to {dst.dtype} under the rule {casting!r}"
        )
    warn_if_imaginary_is_lost(source.dtype, dst.dtype)
    if where is not True:
        mask = ufunc_calls.mask_of(where, dst.handle)
        source = elementwise.where(mask, elementwise.copy(source, dst.dtype), dst.handle)
    elementwise.assign(dst.handle, source)
