"""Comparing with a tolerance, choosing, testing values, and window functions."""

import math
from typing import Any

import numpy as np

from clarray._core.array import ClArray
from clarray._core.elementwise import WEAK_TYPES
from clarray._core.shell import NoKernel
from clarray._core.ufunc_calls import ABSENT
from clarray._routines import statistics, ufuncs
from clarray._routines.arithmetic import clip, where
from clarray._routines.checks import refuse_if_any
from clarray._routines.creation import arange
from clarray._routines.operands import as_array, as_arrays, as_operands, leave_to_numpy_if_small
from clarray._routines.registry import implements, in_numpy_if_small

__all__ = [
    "allclose",
    "angle",
    "array_equal",
    "array_equiv",
    "bartlett",
    "blackman",
    "choose",
    "fix",
    "hamming",
    "hanning",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "nan_to_num",
    "ptp",
    "real_if_close",
    "select",
    "sinc",
]

# `choose` reads every choice at every element, which for more than this is wasteful.
_MAX_CHOICES = 64

# Comparing


@implements(np.isclose)
@in_numpy_if_small
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    x, y, rtol, atol = as_operands(a, b, rtol, atol)
    # In floats, since the least integer has no absolute value.
    y = y.astype(np.result_type(y, 1.0), copy=False) if isinstance(y, ClArray) else y * 1.0
    is_near = ufuncs.less_equal(abs(x - y), atol + rtol * abs(y))
    is_close = (is_near & np.isfinite(y)) | (x == y)
    return is_close | (np.isnan(x) & np.isnan(y)) if equal_nan else is_close


@implements(np.allclose)
@in_numpy_if_small
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@implements(np.array_equal)
@in_numpy_if_small
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    x, y = _comparable(a1, a2)
    if x.shape != y.shape:
        return False
    is_same = (x == y) | (ufuncs.isnan(x) & ufuncs.isnan(y)) if equal_nan else x == y
    return bool(is_same.all())


@implements(np.array_equiv)
@in_numpy_if_small
def array_equiv(a1: Any, a2: Any) -> bool:
    x, y = _comparable(a1, a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1]))
    return fits and bool((x == y).all())


def _comparable(*values: Any) -> list[ClArray]:
    try:
        return as_arrays(*values)
    except ValueError:  # A ragged list, which NumPy finds unequal to anything.
        raise NoKernel from None


# Choosing


@implements(np.select)
@in_numpy_if_small
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    count = len(condlist)
    if count != len(choicelist) or not count:
        raise ValueError("there must be as many choices as conditions, and at least one")
    operands = as_operands(*condlist, *choicelist, default)
    conditions, choices = operands[:count], _in_common_dtype(operands[count:])
    if not all(isinstance(x, ClArray) and x.dtype == bool for x in conditions):
        raise TypeError("conditions must be boolean arrays")
    result = choices.pop()
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        result = where(condition, choice, result)
    return result


@implements(np.choose)
@in_numpy_if_small
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    count = len(choices)
    if out is not None or not 0 < count < _MAX_CHOICES or mode not in ("raise", "wrap", "clip"):
        raise NoKernel
    picks, *options = as_operands(a, *choices)
    picks, options = as_array(picks), _in_common_dtype(options)
    if not np.can_cast(picks.dtype, np.intp):
        raise TypeError(f"cannot choose by indices of dtype {picks.dtype}")
    picks = picks.astype(np.intp, copy=False)
    if mode != "raise":
        picks = picks % count if mode == "wrap" else clip(picks, 0, count - 1)
    else:
        refuse_if_any((picks < 0) | (picks >= count), ValueError, "invalid entry in choice array")
    result = options[0]
    for number, option in enumerate(options):
        result = where(picks == number, option, result)
    return result[()] if not result.ndim else result


def _in_common_dtype(operands: list[Any]) -> list[Any]:
    dtype = np.result_type(*operands)
    return [
        np.asarray(x).astype(dtype)[()] if type(x) in WEAK_TYPES else x.astype(dtype, copy=False)
        for x in operands
    ]


@implements(np.nan_to_num)
@in_numpy_if_small
def nan_to_num(
    x: Any, copy: bool | None = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> ClArray:
    is_in_place = not copy and isinstance(x, ClArray) and not x.is_scalar
    replacements = nan, posinf, neginf
    if not (copy or is_in_place) or not all(
        type(r) in (int, float, type(None)) for r in replacements
    ):
        raise NoKernel
    result: ClArray = x if is_in_place else as_array(x).copy("K")
    if result.dtype.kind in "fc":
        largest = np.finfo(result.dtype).max
        for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
            finite = where(part == math.inf, largest if posinf is None else posinf, part)
            finite = where(part == -math.inf, -largest if neginf is None else neginf, finite)
            part[...] = where(ufuncs.isnan(part), nan, finite)
    return result if result.ndim else result[()]


# Testing values


@implements(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    return _is_infinity(x, math.inf, out)


@implements(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    return _is_infinity(x, -math.inf, out)


def _is_infinity(x: Any, infinity: float, out: Any) -> Any:
    source = as_array(x)
    if source.dtype.kind == "c":
        raise TypeError(f"an infinity of dtype {source.dtype} has no sign")
    return ufuncs.equal(source, infinity, out=out)


@implements(np.isreal)
def isreal(x: Any) -> Any:
    if not isinstance(x, ClArray | np.ndarray | np.generic | list | tuple):
        raise NoKernel  # A Python number gives a Python bool.
    return as_array(x).imag == 0


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return as_array(x).imag != 0


@implements(np.real_if_close)
@in_numpy_if_small
def real_if_close(a: Any, tol: Any = 100) -> ClArray:
    source = as_array(a)
    if source.dtype.kind != "c":
        return source
    limit = np.finfo(source.dtype).eps * tol if tol > 1 else tol
    return source.real if (abs(source.imag) < limit).all() else source


# Functions


@implements(np.sinc)
@in_numpy_if_small
def sinc(x: Any) -> Any:
    turned = math.pi * as_array(x)
    tiny = np.finfo(turned.dtype).eps if turned.dtype.kind == "f" else 1e-20
    turned = where(turned == 0, tiny, turned)
    return ufuncs.sin(turned) / turned


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    source = as_array(z)
    radians = ufuncs.arctan2(source.imag if source.dtype.kind == "c" else 0, source.real)
    return radians * (180 / math.pi) if deg else radians


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return ufuncs.trunc(as_array(x), out=out)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = ABSENT) -> Any:
    source = as_array(a)
    most = statistics.max(source, axis, keepdims=keepdims)
    if out is not None and (out.shape, out.dtype) != (most.shape, most.dtype):
        raise NoKernel
    return ufuncs.subtract(most, statistics.min(source, axis, keepdims=keepdims), out=out)


# Windows


@implements(np.hanning)
def hanning(M: Any) -> Any:
    return 0.5 + 0.5 * ufuncs.cos(math.pi * _centred(M) / (M - 1))


@implements(np.hamming)
def hamming(M: Any) -> Any:
    return 0.54 + 0.46 * ufuncs.cos(math.pi * _centred(M) / (M - 1))


@implements(np.blackman)
def blackman(M: Any) -> Any:
    phases = math.pi * _centred(M) / (M - 1)
    return 0.42 + 0.5 * ufuncs.cos(phases) + 0.08 * ufuncs.cos(2.0 * phases)


@implements(np.bartlett)
def bartlett(M: Any) -> Any:
    return 1 - abs(_centred(M)) / (M - 1)


def _centred(length: Any) -> ClArray:
    """For each point of a window, twice its distance from the middle."""
    leave_to_numpy_if_small(int(length) if length > 1 else 0)
    return arange(1 - float(length), float(length), 2.0)
