"""Differences, integrals, interpolation and sliding products."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clarray._core import algorithms
from clarray._core.array import ClArray
from clarray._core.shell import FasterInNumPy, NoKernel
from clarray._core.ufunc_calls import ABSENT
from clarray._dtypes import FLOAT64, computed_as
from clarray._routines import ufuncs
from clarray._routines.arithmetic import where
from clarray._routines.assembly import atleast_1d, stack
from clarray._routines.creation import empty_like, zeros_like
from clarray._routines.manipulation import broadcast_to, concatenate, moveaxis
from clarray._routines.operands import (
    along,
    as_array,
    as_arrays,
    is_traced,
    lacks_precision,
    leave_to_numpy_if_small,
    on_one_device,
)
from clarray._routines.registry import implements, in_numpy_if_small
from clarray._routines.strides import sliding_window_view

__all__ = [
    "convolve",
    "correlate",
    "cross",
    "diff",
    "ediff1d",
    "gradient",
    "interp",
    "polyval",
    "trapezoid",
    "unwrap",
]

# NumPy's BLAS is so quick that this many terms of a convolution count as one element of work.
_PRODUCTS_PER_ELEMENT = 256

# Differences and integrals


@implements(np.diff)
@in_numpy_if_small
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = ABSENT, append: Any = ABSENT) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return a if isinstance(a, ClArray) else as_array(a)
    if not np.ndim(a):
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, np.ndim(a))
    parts = as_arrays(*(x for x in (prepend, a, append) if x is not ABSENT))
    result = parts[0]
    if len(parts) > 1:
        layer = [1 if each == axis else extent for each, extent in enumerate(np.shape(a))]
        result = concatenate([x if x.ndim else broadcast_to(x, layer) for x in parts], axis)
    difference = ufuncs.not_equal if result.dtype == bool else ufuncs.subtract
    for _ in range(n):
        result = difference(result[along(axis, 1)], result[along(axis, stop=-1)])
    return result


@implements(np.ediff1d)
@in_numpy_if_small
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = as_array(ary).reshape(-1)
    steps = flat[1:] - flat[:-1]
    parts = as_arrays(*(x for x in (to_begin, steps, to_end) if x is not None))
    return steps if len(parts) == 1 else concatenate(parts, None, dtype=flat.dtype)


@implements(np.gradient)
@in_numpy_if_small
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    source = as_array(f)
    axes = range(source.ndim) if axis is None else normalize_axis_tuple(axis, source.ndim)
    if len(varargs) <= 1 and not any(map(np.ndim, varargs)):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    if edge_order < 1:
        raise NoKernel
    source = _inexact(source)
    slopes = []
    for each, given in zip(axes, varargs):
        if source.shape[each] <= edge_order:
            raise ValueError("a gradient needs at least edge_order + 1 elements along its axis")
        slopes.append(empty_like(source))
        values, out = moveaxis(source, each, -1), moveaxis(slopes[-1], each, -1)
        _differentiate(values, _spacing(given, values), edge_order, out)
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _inexact(values: ClArray) -> ClArray:
    return values.astype(FLOAT64) if values.dtype.kind in "iu" else values


def _spacing(given: Any, values: ClArray) -> Any:
    """The gaps between points on the last axis: one number if they are all the same."""
    if not np.ndim(given):
        return given
    if np.shape(given) != values.shape[-1:]:
        raise ValueError("distances must be scalars, or 1-d and as long as their axis")
    gaps = diff(_inexact(as_array(given, values.device)))
    return gaps[0] if not is_traced(gaps) and (gaps == gaps[0]).all() else gaps


def _differentiate(f: ClArray, gaps: Any, edge_order: int, out: ClArray) -> None:
    """Along the last axis, by the slope of the parabola through each three points."""

    def weighted(start: int, *weights: Any) -> Any:
        first, second, third = (w * f[..., start + n, None] for n, w in enumerate(weights))
        return first + second + third

    is_even = not np.ndim(gaps)
    if is_even:
        out[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * gaps)
    else:
        g, h = gaps[:-1], gaps[1:]
        out[..., 1:-1] = (
            -h / (g * (g + h)) * f[..., :-2]
            + (h - g) / (g * h) * f[..., 1:-1]
            + g / (h * (g + h)) * f[..., 2:]
        )
    if edge_order == 1:
        out[..., :1] = (f[..., 1:2] - f[..., :1]) / (gaps if is_even else gaps[0])
        out[..., -1:] = (f[..., -1:] - f[..., -2:-1]) / (gaps if is_even else gaps[-1])
    elif is_even:
        out[..., :1] = weighted(0, -1.5 / gaps, 2.0 / gaps, -0.5 / gaps)
        out[..., -1:] = weighted(-3, 0.5 / gaps, -2.0 / gaps, 1.5 / gaps)
    else:
        out[..., :1] = weighted(0, *_edge_weights(gaps[0], gaps[1]))
        out[..., -1:] = weighted(-3, *(-w for w in _edge_weights(gaps[-1], gaps[-2])[::-1]))


def _edge_weights(near: Any, far: Any) -> tuple[Any, Any, Any]:
    both = near + far
    return -(2.0 * near + far) / (near * both), both / (near * far), -near / (far * both)


@implements(np.trapezoid)
@in_numpy_if_small
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights, *points = as_arrays(y) if x is None else as_arrays(y, x)
    axis_of_x, axis = axis, normalize_axis_index(axis, heights.ndim)
    if points and points[0].ndim == 1:
        dx = diff(points[0])[(..., *[None] * (heights.ndim - 1 - axis))]
    elif points:
        dx = diff(points[0], axis=axis_of_x)
    areas = (heights[along(axis, 1)] + heights[along(axis, stop=-1)]) * dx / 2.0
    return areas.sum(axis_of_x)


@implements(np.unwrap)
@in_numpy_if_small
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> ClArray:
    phases = as_array(p)
    steps = diff(phases, axis=axis)
    dtype, half = np.result_type(steps, period), period / 2
    if dtype.kind != "f":
        raise NoKernel
    least = (steps + half) % period - half
    least = where((least == -half) & (steps > 0), half, least)  # Half a turn keeps its direction.
    corrections = where(abs(steps) < (half if discont is None else discont), 0, least - steps)
    result = phases.astype(dtype)
    result[along(axis % phases.ndim, 1)] += np.cumsum(corrections, axis)
    return result


# Evaluating functions


@implements(np.interp)
@in_numpy_if_small
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """Complex values and a period run in NumPy."""
    arrays = on_one_device(x, xp, fp)
    if period is not None or any(each.dtype.kind == "c" for each in arrays):
        raise NoKernel
    at, knots, heights = (each.astype(FLOAT64, copy=False) for each in arrays)
    if knots.ndim != 1 or knots.shape != heights.shape:
        raise ValueError("xp and fp must be 1-d and of the same length")
    if knots.size < 2:
        raise NoKernel
    if lacks_precision(at):
        raise FasterInNumPy
    y = ClArray._wrap(algorithms.interpolated(knots.handle, heights.handle, at.handle))
    y = y if left is None else where(at < knots[0], float(left), y)
    y = y if right is None else where(at > knots[-1], float(right), y)
    return y if y.ndim else y[()]


@implements(np.polyval)
@in_numpy_if_small
def polyval(p: Any, x: Any) -> Any:
    coefficients, at = as_arrays(p, x)
    if coefficients.ndim == 1 and not is_traced(coefficients):
        # As scalars they are a kernel's arguments, and need no buffers.
        coefficients = coefficients.to_numpy()
    if coefficients.ndim and len(coefficients) > max(at.size, 64):
        raise NoKernel
    value = zeros_like(at)
    for coefficient in coefficients:
        value = value * at + coefficient
    return value


# Products


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> ClArray:
    first, second = atleast_1d(*on_one_device(a, v))
    _check_signals(first, second, mode)
    longer, shorter = (second, first) if second.size > first.size else (first, second)
    return _slide(longer, shorter[::-1].copy(), mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> ClArray:
    first, second = on_one_device(a, v)
    _check_signals(first, second, mode)
    if second.size > first.size:
        return _slide(second.conj(), first, mode)[::-1].copy()
    return _slide(first, second.conj(), mode)


def _check_signals(first: ClArray, second: ClArray, mode: Any) -> None:
    if first.ndim != 1 or second.ndim != 1:
        raise ValueError("both arrays must be 1-d")
    if mode not in ("full", "same", "valid"):
        raise NoKernel
    work = max(first.size, second.size, first.size * second.size // _PRODUCTS_PER_ELEMENT)
    leave_to_numpy_if_small(work, first, second)


def _slide(signal: ClArray, weights: ClArray, mode: str) -> ClArray:
    """The dot product of the weights with each window of a signal that is at least as long."""
    width, dtype = weights.size, np.result_type(signal, weights)
    signal, weights = (each.astype(computed_as(dtype), copy=False) for each in (signal, weights))
    if lacks_precision(signal):
        raise FasterInNumPy
    overhang = {"full": 2 * (width - 1), "same": width - 1, "valid": 0}[mode]
    count = signal.size - width + 1 + overhang
    if count < width:  # Too few windows to fill the device, unless each one's sum is shared out.
        sums: ClArray = (sliding_window_view(signal, width) * weights).sum(1, signal.dtype)
    else:
        before = overhang - overhang // 2
        sums = ClArray._wrap(algorithms.correlated(signal.handle, weights.handle, before, count))
    return sums.astype(dtype, copy=False)


@implements(np.cross)
@in_numpy_if_small
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> ClArray:
    if axis is not None:
        axisa = axisb = axisc = axis
    left, right = as_arrays(a, b)
    if not (left.ndim and right.ndim):
        raise ValueError("at least one array has zero dimension")
    left, right = moveaxis(left, axisa, -1), moveaxis(right, axisb, -1)
    if (left.shape[-1], right.shape[-1]) != (3, 3):
        raise NoKernel
    pairs = (1, 2), (2, 0), (0, 1)
    parts = [left[..., i] * right[..., j] - left[..., j] * right[..., i] for i, j in pairs]
    return moveaxis(stack(parts, -1), -1, axisc)
