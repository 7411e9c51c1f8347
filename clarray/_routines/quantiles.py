"""Order statistics, and the other routines that are a sort and little more."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clarray._core.shell import NoKernel
from clarray._core.ufunc_calls import ABSENT
from clarray._dtypes import FLOAT64, computed_as
from clarray._engine.step import SHORT_AXIS
from clarray._layout import Shape
from clarray._routines.creation import asarray
from clarray._routines.networks import ranked
from clarray._routines.operands import (
    delivered,
    miniature,
    on_host,
    on_one_device,
    prefer_numpy_on_cpu,
)
from clarray._routines.registry import implements, in_numpy_if_small

__all__ = [
    "argpartition",
    "lexsort",
    "median",
    "partition",
    "percentile",
    "quantile",
    "sort_complex",
]

_PICKING: dict[str, np.ufunc] = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
_INTERPOLATING = ("linear", "midpoint")
# Sorting rows this short on every core beats NumPy's selection: by 5 to 12 times on 2 cores.
_MAX_SORTED_ON_CPU = 1024


@implements(np.median)
@in_numpy_if_small
def median(
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: Any = False,
) -> Any:
    return delivered(median_of(a, axis, keepdims, skips_nan=False), out)


@implements(np.quantile)
@in_numpy_if_small
def quantile(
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
    return delivered(quantiles_of(np.quantile, a, q, axis, method, keepdims, weights), out)


@implements(np.percentile)
@in_numpy_if_small
def percentile(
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
    return delivered(quantiles_of(np.percentile, a, q, axis, method, keepdims, weights), out)


@implements(np.partition)
@in_numpy_if_small
def partition(
    a: Any, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None
) -> Any:
    """As `numpy.partition`. A GPU sorts, which partitions around every element."""
    return np.sort(_to_partition(a, kth, axis, kind, order), axis)


@implements(np.argpartition)
@in_numpy_if_small
def argpartition(
    a: Any, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None
) -> Any:
    """As `numpy.argpartition`. A GPU sorts, which partitions around every element."""
    return np.argsort(_to_partition(a, kth, axis, kind, order), axis)


@implements(np.lexsort)
@in_numpy_if_small
def lexsort(keys: Any, axis: int = -1) -> Any:
    columns = on_one_device(*keys) if np.iterable(keys) else []
    if not columns or not columns[0].ndim:
        raise NoKernel
    prefer_numpy_on_cpu(columns[0])
    if any(column.shape != columns[0].shape for column in columns):
        raise ValueError("all keys need to be the same shape")
    axis = normalize_axis_index(axis, columns[0].ndim)
    order = np.argsort(columns[0], axis, stable=True)
    for column in columns[1:]:
        refinement = np.argsort(np.take_along_axis(column, order, axis), axis, stable=True)
        order = np.take_along_axis(order, refinement, axis)
    return order


@implements(np.sort_complex)
@in_numpy_if_small
def sort_complex(a: Any) -> Any:
    (source,) = on_one_device(a)
    return np.sort(source).astype(np.sort_complex(miniature(source)).dtype, copy=False)


def median_of(a: Any, axis: Any, keepdims: Any, skips_nan: bool) -> Any:
    (source,) = on_one_device(a)
    axes, shape = _reduction(source, axis, keepdims)
    skips_nan = skips_nan and source.dtype.kind == "f"
    if not skips_nan and (layers := ranked(source, axes)):
        dtype = np.mean(miniature(source)).dtype
        middle: Any = layers[(len(layers) - 1) // 2 : len(layers) // 2 + 1]
        total: Any = sum(each.astype(computed_as(dtype)) for each in middle)
        return _shaped((total / len(middle)).astype(dtype, "C"), shape)
    rows = _sorted_rows(source, axes, skips_nan)
    if skips_nan:
        count = _count_numbers(rows)
        ranks = np.maximum(count - asarray([1, 0], device=rows.device), 0) // 2
        middle = np.take_along_axis(rows, ranks, -1)
        # The mean of an element and itself could overflow.
        medians = np.where(count[..., 0] % 2, middle[..., 0], middle.mean(-1))
    else:
        length = rows.shape[-1]
        middle = rows[..., (length - 1) // 2 : length // 2 + 1]
        medians = _spreading_nan(middle.mean(-1, keepdims=True), rows)
    return _shaped(medians, shape)


def quantiles_of(
    function: Callable[..., Any],
    a: Any,
    q: Any,
    axis: Any,
    method: str,
    keepdims: Any,
    weights: Any,
) -> Any:
    """The result of `numpy.quantile`, `numpy.percentile`, or the twin of one that skips NaN."""
    (source,) = on_one_device(a)
    q = on_host(q)
    dtype = function(miniature(source), q, method=method).dtype if weights is None else None
    fractions = np.ravel(q) / 100 if function in (np.percentile, np.nanpercentile) else np.ravel(q)
    is_known = method in _PICKING or method in _INTERPOLATING
    if dtype is None or not is_known or fractions.dtype.kind not in "iuf" or not fractions.size:
        raise NoKernel
    skips_nan = function in (np.nanquantile, np.nanpercentile) and source.dtype.kind == "f"
    axes, shape = _reduction(source, axis, keepdims)
    layers = [] if skips_nan or fractions.size > SHORT_AXIS else ranked(source, axes)
    rows = None if layers else _sorted_rows(source, axes, skips_nan)
    length = math.prod(source.shape[n] for n in axes)
    is_whole = fractions.dtype.kind != "f"
    fractions = fractions.astype(FLOAT64) if is_whole else fractions
    # Positions are worked out on the host, unless each row has its own.
    last = np.maximum(_count_numbers(rows) - 1, 0) if skips_nan else np.intp(length - 1)
    positions = last.astype(fractions.dtype) * fractions

    def at(ranks: Any) -> Any:
        ranks = np.minimum(ranks.astype(np.intp), last)
        if rows is None:
            return np.stack([layers[rank] for rank in ranks], -1)
        return np.take_along_axis(rows, ranks, -1) if skips_nan else np.take(rows, ranks, -1)

    if method in _PICKING or (is_whole and method == "linear"):
        values = at(_PICKING.get(method, np.floor)(positions))
    else:
        below = np.floor(positions)
        share = positions - below if method == "linear" else (np.ceil(positions) - below) / 2
        values = _interpolated(at(below), at(below + 1), share, dtype)
    values = values if skips_nan or layers else _spreading_nan(values, rows)
    return _shaped(np.moveaxis(values, -1, 0).astype(dtype, "C"), (*np.shape(q), *shape))


def _reduction(source: Any, axis: Any, keepdims: Any) -> tuple[Shape, list[int]]:
    """The reduced axes, and the result's shape."""
    axes = normalize_axis_tuple(range(source.ndim) if axis is None else axis, source.ndim)
    if keepdims is not ABSENT and keepdims:
        return axes, [1 if n in axes else extent for n, extent in enumerate(source.shape)]
    return axes, [extent for n, extent in enumerate(source.shape) if n not in axes]


def _sorted_rows(source: Any, axes: Shape, skips_nan: bool) -> Any:
    """A matrix in which these axes are merged, last and sorted."""
    kept = [n for n in range(source.ndim) if n not in axes]
    length = math.prod(source.shape[n] for n in axes)
    # To skip NaN, NumPy would loop over the rows in Python.
    if source.dtype.kind == "c" or not (kept and (length <= _MAX_SORTED_ON_CPU or skips_nan)):
        prefer_numpy_on_cpu(source)
    if source.dtype.kind == "c":
        raise NoKernel
    rows = source.transpose(*kept, *axes) if source.ndim else source
    return np.sort(rows.reshape(-1, length))


def _count_numbers(rows: Any) -> Any:
    return np.sum(~np.isnan(rows), -1, keepdims=True)


def _spreading_nan(values: Any, rows: Any) -> Any:
    """NaN for each row that has one, which will have been sorted to its end."""
    return np.where(np.isnan(rows[:, -1:]), np.nan, values) if rows.dtype.kind == "f" else values


def _interpolated(low: Any, high: Any, share: Any, dtype: Any) -> Any:
    """Measured from the nearer end, so that each end is met exactly."""
    gap = high - low
    from_low, from_high = low + gap * share.astype(dtype), high - gap * (1 - share).astype(dtype)
    return np.where(share < 0.5, from_low, from_high)


def _shaped(values: Any, shape: Any) -> Any:
    return values.reshape(shape) if shape else values.reshape(())[()]


def _to_partition(a: Any, kth: Any, axis: Any, kind: str, order: Any) -> Any:
    (source,) = on_one_device(a)
    prefer_numpy_on_cpu(source)
    ranks = np.asarray(on_host(kth))
    if not source.ndim:
        raise NoKernel
    np.partition(miniature(source), np.zeros_like(ranks), axis, kind, order)  # type: ignore[call-overload]
    length = source.size if axis is None else source.shape[axis]
    if np.any((ranks < -length) | (ranks >= length)):
        raise ValueError(f"kth {kth} is out of bounds for an axis of {length}")
    return source
