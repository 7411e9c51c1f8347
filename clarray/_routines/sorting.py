"""Sorting and searching. Every sort of a large array is stable, whatever `kind` is asked for."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core import algorithms
from clarray._core.array import ClArray
from clarray._core.shell import FasterInNumPy, NoKernel
from clarray._dtypes import INT64
from clarray._engine.step import SHORT_AXIS
from clarray._routines.checks import refuse_if_any
from clarray._routines.creation import asarray
from clarray._routines.networks import ranked
from clarray._routines.operands import (
    as_array,
    is_in_numpys_reach,
    kernel_operands,
    lacks_precision,
)
from clarray._routines.registry import implements

__all__ = ["argsort", "searchsorted", "sort"]


@implements(np.sort)
def sort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Any:
    if descending is not None:  # NumPy before 2.5 has no such keyword to fall back on.
        turn = _reversing if descending else asarray
        return turn(sort(turn(a), axis, kind, order, stable=stable))
    (source,) = kernel_operands(a)
    if not source.ndim and axis is not None:
        raise NoKernel
    ordered = _sorted(source, axis, False, kind=kind, order=order, stable=stable)
    if axis is None or source.flags.c_contiguous:
        return ordered.astype(source.dtype, "C", copy=False)
    result = np.empty_like(source)
    result[...] = ordered
    return result


def _argsort_in_numpy(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Any:
    return np.argsort(a, axis, kind, order, stable=True if kind is stable is None else stable)


@implements(np.argsort, in_numpy=_argsort_in_numpy)
def argsort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Any:
    if descending is not None:
        return argsort(_reversing(a) if descending else a, axis, kind, order, stable=stable)
    if kind is None and stable is None:  # The standard's default, and ties agree on every device.
        return argsort(a, axis, order=order, stable=True)
    (source,) = kernel_operands(a)
    origins = _sorted(source, axis, True, kind=kind, order=order, stable=stable)
    return origins.astype(INT64, "C", copy=False)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, values = kernel_operands(a, v)
    if table.ndim != 1 or side not in ("left", "right"):
        raise NoKernel
    if sorter is not None:
        table = table[_checked_sorter(as_array(sorter, table.device), table.size)]
    dtype = np.result_type(table.dtype, values.dtype)
    table, values = (each.astype(dtype, copy=False) for each in (table, values))
    if lacks_precision(table):
        raise FasterInNumPy
    return ClArray._wrap_result(algorithms.searched(table.handle, values.handle, side == "right"))


def _checked_sorter(sorter: Any, length: int) -> Any:
    is_index = sorter.dtype.kind in "iu" and np.can_cast(sorter.dtype, INT64)
    if not is_index or sorter.shape != (length,):
        raise NoKernel  # NumPy has the errors.
    refuse_if_any((sorter < 0) | (sorter >= length), ValueError, "Sorter index out of range.")
    return sorter


def _reversing(a: Any) -> Any:
    """Values in the opposite order, with NaN still last. It is its own inverse."""
    values: Any = asarray(a)
    return ~values if values.dtype.kind in "biu" else -values


def _sorted(source: Any, axis: Any, is_tracked: bool, **options: Any) -> Any:
    np.sort(np.zeros(1), **options)  # NumPy checks the options.
    if any(options[name] for name in options.keys() - {"kind", "stable"}):
        raise NoKernel
    if axis is None or not source.ndim:
        source, axis = source.ravel(), axis or 0
    axis = normalize_axis_index(axis, source.ndim)
    is_plain = not is_tracked and source.dtype.kind in "biu"  # Equal values can't be told apart.
    if is_plain and source.shape[axis] <= SHORT_AXIS and (layers := ranked(source, [axis])):
        return np.stack(layers, axis)
    is_last = axis == source.ndim - 1
    rows: Any = source if is_last else np.moveaxis(source, axis, -1)
    ordered = algorithms.sorted_rows(rows.handle, is_tracked, is_in_numpys_reach(source))
    result: Any = ClArray._wrap(ordered)
    return result if is_last else np.moveaxis(result, -1, axis)
