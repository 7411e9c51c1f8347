"""Reductions and scans that skip NaN. The masking fuses into the kernel that reads it."""

from functools import partial
from typing import Any

import numpy as np

from clarray._core.shell import NoKernel
from clarray._core.ufunc_calls import ABSENT
from clarray._dtypes import real_part
from clarray._routines.checks import refuse_if_any
from clarray._routines.operands import delivered, on_one_device
from clarray._routines.quantiles import median_of, quantiles_of
from clarray._routines.registry import implements, in_numpy_if_small

__all__ = [
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
]


@implements(np.nansum)
@in_numpy_if_small
def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return np.sum(_nan_as(0, a), axis, dtype, out, keepdims, initial, where)


@implements(np.nanprod)
@in_numpy_if_small
def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return np.prod(_nan_as(1, a), axis, dtype, out, keepdims, initial, where)


@implements(np.nancumsum)
@in_numpy_if_small
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(_nan_as(0, a), axis, dtype, out)


@implements(np.nancumprod)
@in_numpy_if_small
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(_nan_as(1, a), axis, dtype, out)


@implements(np.nanmin)
@in_numpy_if_small
def nanmin(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return _extreme(np.fmin, a, axis, out, keepdims, initial, where)


@implements(np.nanmax)
@in_numpy_if_small
def nanmax(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return _extreme(np.fmax, a, axis, out, keepdims, initial, where)


@implements(np.nanargmin)
@in_numpy_if_small
def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _position_of(np.argmin, np.inf, a, axis, out, keepdims)


@implements(np.nanargmax)
@in_numpy_if_small
def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _position_of(np.argmax, -np.inf, a, axis, out, keepdims)


@implements(np.nanmean)
@in_numpy_if_small
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    source, counted = _counted(a, dtype, out, where)
    return np.mean(source, axis, dtype, out, keepdims, where=counted)


@implements(np.nanvar)
@in_numpy_if_small
def nanvar(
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
    source, counted = _counted(a, dtype, out, where)
    options = {"where": counted, "mean": mean, "correction": correction}
    spread = np.var(source, axis, dtype, None, ddof, keepdims, **options)
    if source.dtype.kind in "fc":
        spread = spread.astype(dtype or real_part(source.dtype), copy=False)
        if lost := ddof if correction is ABSENT else correction:
            # With no degrees of freedom `var` gives infinity.
            spread = np.where(np.sum(counted, axis, keepdims=keepdims) > lost, spread, np.nan)
    return delivered(spread if spread.ndim else spread[()], out)


@implements(np.nanstd)
@in_numpy_if_small
def nanstd(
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
    options = {"where": where, "mean": mean, "correction": correction}
    spread = nanvar(a, axis, dtype, out, ddof, keepdims, **options)
    if spread.ndim or out is not None:
        return np.sqrt(spread, out=spread)
    return np.sqrt(spread).astype(spread.dtype, copy=False)


@implements(np.nanmedian)
@in_numpy_if_small
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False
) -> Any:
    return delivered(median_of(a, axis, keepdims, skips_nan=True), out)


@implements(np.nanquantile)
@in_numpy_if_small
def nanquantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: Any = False,
    *,
    weights: Any = None,
) -> Any:
    return delivered(quantiles_of(np.nanquantile, a, q, axis, method, keepdims, weights), out)


@implements(np.nanpercentile)
@in_numpy_if_small
def nanpercentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: Any = False,
    *,
    weights: Any = None,
) -> Any:
    return delivered(quantiles_of(np.nanpercentile, a, q, axis, method, keepdims, weights), out)


def _nan_as(neutral: float, a: Any) -> Any:
    (source,) = on_one_device(a)
    return np.where(np.isnan(source), neutral, source) if source.dtype.kind in "fc" else source


def _extreme(
    ufunc: np.ufunc, a: Any, axis: Any, out: Any, keepdims: Any, initial: Any, where: Any
) -> Any:
    (source,) = on_one_device(a)
    start = {} if initial is ABSENT else {"initial": initial}
    return ufunc.reduce(source, axis, out=out, keepdims=keepdims, where=where, **start)


def _position_of(find: Any, worst: float, a: Any, axis: Any, out: Any, keepdims: Any) -> Any:
    (source,) = on_one_device(a)
    search = partial(find, axis=axis, out=out, keepdims=keepdims)
    # Unless it would write `out`, it is recorded before the check, to share its pass over the data.
    found = search(_nan_as(worst, source)) if out is None else None
    if source.dtype.kind in "fc":
        refuse_if_any(np.isnan(source).all(axis), ValueError, "All-NaN slice encountered")
    return found if out is None else search(_nan_as(worst, source))


def _counted(a: Any, dtype: Any, out: Any, where: Any) -> tuple[Any, Any]:
    """The array, and the mask of the elements that go into its statistics."""
    (source,) = on_one_device(a)
    if source.dtype.kind not in "fc":
        return source, where
    for name, wanted in ("dtype", dtype), ("out", getattr(out, "dtype", None)):
        if wanted is not None and np.dtype(wanted).kind not in "fc":
            raise TypeError(f"If a is inexact, then {name} must be inexact")
    numbers = ~np.isnan(source)
    if where is True:
        return source, numbers
    mask, _ = on_one_device(where, source)
    if mask.dtype.kind != "b":
        raise NoKernel
    return source, numbers & mask
