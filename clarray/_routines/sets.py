"""Set routines: sort, then compare neighbours."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.shell import NoKernel
from clarray._routines.creation import empty_like, full, ones
from clarray._routines.gathering import picked, place
from clarray._routines.operands import miniature, on_one_device, prefer_numpy_on_cpu
from clarray._routines.registry import implements, in_numpy_if_small

__all__ = [
    "intersect1d",
    "isin",
    "setdiff1d",
    "setxor1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]

# Comparing with each of this many values is one fused pass, and quicker than a sort and a search.
_MAX_COMPARED = 32
# Rows are ordered by one sort for each column.
_MAX_COLUMNS = 64

# NumPy doesn't export its named tuples.
_All, _Counts, _Inverse = (
    type(function([0])) for function in (np.unique_all, np.unique_counts, np.unique_inverse)
)


@implements(np.unique)
@in_numpy_if_small
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """As `numpy.unique`. On a GPU the values come sorted even if they need not."""
    (source,) = _to_sort(ar)
    axis = None if axis is None else normalize_axis_index(axis, source.ndim)
    if axis is None or source.ndim == 1:
        items = source.reshape(-1)
        order = np.argsort(items, stable=True) if return_index or return_inverse else None
        items = np.sort(items) if order is None else picked(items, order)
    else:
        items = np.moveaxis(source, axis, 0)
        if items[0].size > _MAX_COLUMNS:
            raise NoKernel
        order = np.lexsort(items.reshape(len(items), -1).T[::-1])
        items = picked(items, order)
    is_first = _starts_a_run(items, equal_nan and items.ndim == 1)
    if items.ndim == 1 and not (return_index or return_inverse or return_counts):
        return items[is_first]
    starts = np.flatnonzero(is_first)
    firsts = picked(items, starts)
    results = [np.moveaxis(firsts, 0, axis) if axis else firsts]
    if return_index:
        results.append(picked(order, starts))
    if return_inverse:
        inverse = empty_like(order)
        place(inverse, order, np.cumsum(is_first) - 1)
        results.append(inverse.reshape(source.shape) if axis is None else inverse)
    if return_counts:
        stops = np.concatenate([starts[1:], full(1, len(items), np.intp, like=starts)])
        results.append(stops - starts)
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.unique_all)
def unique_all(x: Any) -> Any:
    return _All(*unique(x, True, True, True, equal_nan=False))


@implements(np.unique_counts)
def unique_counts(x: Any) -> Any:
    return _Counts(*unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def unique_inverse(x: Any) -> Any:
    return _Inverse(*unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_values)
def unique_values(x: Any) -> Any:
    return unique(x, equal_nan=False)


@implements(np.isin)
@in_numpy_if_small
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    values, members = on_one_device(element, test_elements)
    np.isin(miniature(values), miniature(members), kind=kind)  # Checks that `kind` suits them.
    members = members.reshape(-1)
    if members.size <= _MAX_COMPARED:
        found = (values[..., None] == members).any(-1)
    else:
        prefer_numpy_on_cpu(values)
        dtype = np.result_type(values.dtype, members.dtype)
        if dtype.kind == "f" and {values.dtype.kind, members.dtype.kind} == {"i", "u"}:
            raise NoKernel  # No dtype holds both exactly.
        members = np.sort(members.astype(dtype, copy=False))
        found = picked(members, np.searchsorted(members[:-1], values)) == values
    found = ~found if invert else found
    return found if found.ndim else found[...]


@implements(np.union1d)
@in_numpy_if_small
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.concatenate(_to_sort(ar1, ar2), axis=None))


@implements(np.intersect1d)
@in_numpy_if_small
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    if not return_indices:
        merged = np.sort(np.concatenate(_as_sets(assume_unique, ar1, ar2)))
        return merged[:-1][merged[:-1] == merged[1:]]
    left, right = _as_sets(True, ar1, ar2)
    if not assume_unique:
        (left, left_origins), (right, right_origins) = unique(left, True), unique(right, True)
    both = np.concatenate([left, right])
    order = np.argsort(both, stable=True)
    merged = picked(both, order)
    pairs = np.flatnonzero(merged[:-1] == merged[1:])
    in_left, in_right = order[pairs], order[pairs + 1] - left.size
    if assume_unique:
        return merged[pairs], in_left, in_right
    return merged[pairs], left_origins[in_left], right_origins[in_right]


@implements(np.setxor1d)
@in_numpy_if_small
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    merged = np.sort(np.concatenate(_as_sets(assume_unique, ar1, ar2)))
    is_first = _starts_a_run(merged, equal_nan=False)
    return merged[is_first & np.roll(is_first, -1)]


@implements(np.setdiff1d)
@in_numpy_if_small
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values, unwanted = _to_sort(ar1, ar2)
    values = values.reshape(-1) if assume_unique else unique(values)
    return values[isin(values, unwanted, invert=True)]


def _to_sort(*values: Any) -> list[Any]:
    arrays = on_one_device(*values)
    prefer_numpy_on_cpu(arrays[0])
    if any(array.dtype.kind == "c" for array in arrays):
        raise NoKernel
    return arrays


def _as_sets(are_unique: bool, *values: Any) -> list[Any]:
    return [array.reshape(-1) if are_unique else unique(array) for array in _to_sort(*values)]


def _starts_a_run(items: Any, equal_nan: bool) -> Any:
    """Whether each of the sorted items, which may be rows, differs from the one before."""
    differs = items[1:] != items[:-1]
    if equal_nan and items.dtype.kind == "f":
        differs &= ~np.isnan(items[:-1])
    is_first = ones(len(items), bool, like=items)
    is_first[1:] = differs if items.ndim == 1 else differs.any(tuple(range(1, items.ndim)))
    return is_first
