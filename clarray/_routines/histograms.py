"""Histograms. NumPy lays out the edges, from the data's extremes; the device bins and counts."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._codegen.procedures.count import MAX_WEIGHTS
from clarray._core import algorithms
from clarray._core.array import ClArray
from clarray._core.shell import FasterInNumPy, NoKernel
from clarray._dtypes import BOOL, FLOAT64, INT64, NDArray, computed_as, is_supported
from clarray._routines.checks import refuse_if_any
from clarray._routines.creation import asarray
from clarray._routines.operands import (
    is_traced,
    kernel_operands,
    miniature,
    on_host,
    on_one_device,
    prefer_numpy_on_cpu,
)
from clarray._routines.registry import implements, in_numpy_if_small

__all__ = ["bincount", "digitize", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


@implements(np.histogram_bin_edges)
@in_numpy_if_small
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    values, _ = _flat_sample(a, weights)
    return asarray(_edges(values, on_host(bins), on_host(range)), device=values.device)


@implements(np.histogram)
@in_numpy_if_small
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    values, weights = _flat_sample(a, weights)
    bounds = on_host(range)
    edges = _edges(values, on_host(bins), bounds)
    counts = _counts([values], [edges], [bounds], weights)
    if weights is not None:
        whole = counts if weights.dtype.kind == "f" else counts.astype(np.int64)  # To wrap around.
        counts = whole.astype(weights.dtype, copy=False)
    if density:
        counts = counts / np.diff(edges).astype(FLOAT64) / counts.sum()
    return counts, bins if _is_edges(bins) else asarray(edges, device=values.device)


@implements(np.histogramdd)
@in_numpy_if_small
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Any]]:
    columns, weights = _columns(sample, weights)
    rank, bins, bounds = len(columns), on_host(bins), on_host(range)
    bins = bins if np.iterable(bins) else [bins] * rank
    bounds = [None] * rank if bounds is None else bounds
    if len(bins) != rank or len(bounds) != rank:
        raise ValueError(f"bins and range must have one entry for each of {rank} dimensions")
    edges = [
        np.histogramdd(_extremes(column, each, ends)[:, None], [each], [ends])[1][0]
        for column, each, ends in zip(columns, bins, bounds)
    ]
    counts = _counts(columns, edges, bounds, weights).astype(FLOAT64)
    if density:
        total = counts.sum()
        for widths in np.meshgrid(*map(np.diff, edges), indexing="ij", sparse=True):
            counts = counts / widths
        counts = counts / total
    return counts, [asarray(each, device=counts.device) for each in edges]


@implements(np.histogram2d)
@in_numpy_if_small
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any, Any]:
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    is_shared_edges = bool(np.iterable(bins)) and len(bins) > 2
    counts, edges = histogramdd(
        [x, y], [bins, bins] if is_shared_edges else bins, range, density, weights
    )
    return counts, edges[0], edges[1]


@implements(np.digitize)
@in_numpy_if_small
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    values, edges = on_one_device(x, bins)
    side: Any = "left" if right else "right"
    if isinstance(bins, ClArray) and is_traced(bins):
        return _digitize_unseen(values, edges, side)
    known = np.asarray(on_host(bins))
    np.digitize(np.empty(0, values.dtype), known)  # NumPy checks that they are monotonic.
    if np.isnan(known).any():
        raise NoKernel
    if known[0] <= known[-1]:
        return np.searchsorted(edges, values, side)
    return len(known) - np.searchsorted(edges[::-1], values, side)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    numbers, *rest = kernel_operands(x, *([] if weights is None else [weights]))
    is_countable = numbers.ndim == 1 and np.can_cast(numbers.dtype, INT64)
    is_weighable = all(w.shape == numbers.shape and w.dtype.kind != "c" for w in rest)
    if not is_countable or not is_weighable or operator.index(minlength) < 0:
        raise NoKernel
    numbers = numbers.astype(np.uint8) if numbers.dtype == BOOL else numbers
    least, greatest = algorithms.least_and_greatest(numbers.handle)
    if least < 0:
        raise ValueError("bincount takes no negative numbers")
    return _binned(numbers, max(greatest + 1, operator.index(minlength)), *rest)


def _binned(numbers: Any, bins: int, weights: Any = None) -> Any:
    """`bincount` into so many bins. Numbers outside them are left out."""
    numbers.device.queue.pool.check_size(bins * INT64.itemsize)
    if weights is None:
        return ClArray._wrap(algorithms.counted(numbers.handle, bins))
    if numbers.size >= MAX_WEIGHTS or not numbers.device.target.has_float64:
        raise FasterInNumPy
    weights = weights.astype(computed_as(weights.dtype), copy=False)
    sums: Any = ClArray._wrap(algorithms.summed(numbers.handle, weights.handle, bins, FLOAT64))
    return sums + 0.0  # An empty bin holds 0.0, not -0.0.


def _digitize_unseen(values: Any, edges: Any, side: Any) -> Any:
    """For edges that may turn out to rise or to fall."""
    np.digitize(miniature(values), miniature(edges))  # Checks their kinds and ranks.
    is_rising = edges[0] <= edges[-1]
    rising = np.where(is_rising, edges, edges[::-1])
    message = "bins must be monotonically increasing or decreasing, and not NaN"
    refuse_if_any(~(rising[:-1] <= rising[1:]), ValueError, message)
    places = np.searchsorted(rising, values, side)
    return np.where(is_rising, places, len(edges) - places)[()]


def _is_edges(bins: Any) -> bool:
    return isinstance(bins, ClArray) and bins.ndim == 1


def _flat_sample(a: Any, weights: Any) -> tuple[Any, Any]:
    values, weights = on_one_device(a, weights)
    if weights is not None and weights.shape != values.shape:
        raise ValueError("weights should have the same shape as a.")
    if any(x is not None and x.dtype.kind not in "iuf" for x in (values, weights)):
        raise NoKernel
    return values.reshape(-1), None if weights is None else weights.reshape(-1)


def _columns(sample: Any, weights: Any) -> tuple[list[Any], Any]:
    """The coordinates, as one vector for each dimension, and the weights."""
    if isinstance(sample, list | tuple) and sample and np.ndim(sample[0]):
        *columns, weights = on_one_device(*sample, weights)
    else:
        points, weights = on_one_device(sample, weights)
        columns = list(points.T) if points.ndim == 2 else [points]
    dtype = np.result_type(*(column.dtype for column in columns))
    vectors = columns if weights is None else [*columns, weights]
    if any(each.shape != (columns[0].size,) or each.dtype.kind not in "iuf" for each in vectors):
        raise NoKernel
    return [column.astype(dtype, copy=False) for column in columns], weights


def _edges(values: Any, bins: Any, bounds: Any) -> NDArray:
    if isinstance(bins, str):  # The estimators need more of the data than its extremes.
        prefer_numpy_on_cpu(values)
        raise NoKernel
    return np.histogram_bin_edges(_extremes(values, bins, bounds), bins, bounds)


def _extremes(values: Any, bins: Any, bounds: Any) -> NDArray:
    """As little of the data as gives the same edges."""
    if bounds is not None or np.ndim(bins):
        return np.empty(0, values.dtype)
    return np.array(on_host([values.min(), values.max()]))


def _counts(columns: list[Any], edges: list[NDArray], bounds: Any, weights: Any) -> Any:
    """How many points, or what weight, is in each cell of the grid."""
    shape = [len(each) - 1 for each in edges]
    if min(shape) < 1 or any(np.isnan(each).any() for each in edges):
        raise FasterInNumPy
    # On a CPU, one search at a time is slower than `searchsorted`'s many in step.
    is_plain = len(columns) == 1 and weights is None
    if is_plain and (columns[0].device.target.is_gpu or _is_nearly_even(edges[0])):
        return _counts_between(columns[0], edges[0])
    size = math.prod(shape)
    index_type = np.int32 if size < 2**31 else np.int64
    cells: Any = None
    is_inside: Any = None
    for values, fences, ends in zip(columns, edges, bounds):
        is_within = (values >= fences[0]) & (values <= fences[-1])
        bins = _bins_by_arithmetic(values, fences, ends)
        if bins is None:
            bins = np.searchsorted(asarray(fences[1:-1], device=values.device), values, "right")
        bins = bins.astype(index_type)
        cells = bins if cells is None else cells * (len(fences) - 1) + bins
        is_inside = is_within if is_inside is None else is_inside & is_within
    # Dropping the names lets the steps above fuse away.
    cells = np.where(is_inside, cells, -1)
    del bins, is_within, is_inside
    return _binned(cells, size, weights).reshape(shape)


def _is_nearly_even(edges: NDArray) -> bool:
    with np.errstate(all="ignore"):
        distances = edges.astype(FLOAT64) - float(edges[0])
        places = distances * ((len(edges) - 1) / distances[-1])
        return bool(np.all(np.abs(places - np.arange(len(edges))) < 0.1))


def _counts_between(values: Any, edges: NDArray) -> Any:
    """How many values lie between each two edges, in one pass over them."""
    dtype = computed_as(np.result_type(values.dtype, edges.dtype))
    lacks_dtype = dtype == FLOAT64 and not values.device.target.has_float64
    if lacks_dtype or dtype.kind not in "iuf" or not is_supported(dtype) or len(edges) >= 2**31:
        raise FasterInNumPy
    values = values.astype(computed_as(values.dtype), copy=False)
    fences = asarray(edges, dtype, device=values.device)
    return ClArray._wrap(algorithms.counted(values.handle, len(edges) - 1, fences.handle))


def _bins_by_arithmetic(values: Any, edges: NDArray, bounds: Any) -> Any:
    """The bin of each value within the edges, or None unless a formula gives every edge exactly."""
    dtype = np.result_type(values.dtype, edges.dtype)
    if dtype.kind in "iu" and max(-int(edges[0]), int(edges[-1])) < 2**53:
        dtype = FLOAT64
    if dtype.kind != "f":
        return None
    candidates = [edges[[0, -1]].astype(dtype)]
    if bounds is not None:  # The edges may have been spaced in double precision, then rounded.
        candidates.append(np.array(bounds, FLOAT64))
    for first, last in candidates:
        if locate := _locator(edges.astype(dtype), first, last):
            return locate(values.astype(dtype, copy=False))
    return None


def _locator(edges: NDArray, first: Any, last: Any) -> Callable[[Any], Any] | None:
    """A function from values to bins, if these edges are evenly spaced from `first` to `last`."""
    count, wide = len(edges) - 1, computed_as(edges.dtype)

    def edge(bins: Any) -> Any:
        return (bins.astype(first.dtype) * step + first).astype(edges.dtype)

    def guess(values: Any) -> Any:
        scaled = (values.astype(wide) - wide.type(first)) * (1 / wide.type(step))
        return np.fmin(np.fmax(np.floor(scaled), 0), count - 1)

    def locate(values: Any) -> Any:
        near = guess(values)
        return np.fmin(near - (values < edge(near)) + (values >= edge(near + 1)), count - 1)

    with np.errstate(all="ignore"):
        step, numbers = (last - first) / count, np.arange(count)
        # Guesses grow with the value, so if these lag by at most one, all are within one.
        lag = numbers - guess(edges[:-1])
        is_exact = np.array_equal(edge(numbers), edges[:-1]) and np.all((lag == 0) | (lag == 1))
    return locate if is_exact and count <= 2 ** np.finfo(wide).nmant else None
