"""Picking and placing elements by position or by mask."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core import algorithms
from clarray._core.array import ClArray
from clarray._core.shell import NoKernel
from clarray._dtypes import BOOL, INT64
from clarray._routines.creation import arange
from clarray._routines.gathering import picked, taken
from clarray._routines.operands import as_arrays, delivered, kernel_operands, on_one_device
from clarray._routines.registry import implements, in_numpy_if_small

__all__ = [
    "argwhere",
    "compress",
    "count_nonzero",
    "extract",
    "flatnonzero",
    "nonzero",
    "put",
    "put_along_axis",
    "putmask",
    "take",
    "take_along_axis",
]


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    (source,) = kernel_operands(a)
    return ClArray._wrap(algorithms.compacted(source.astype(BOOL, copy=False).handle))


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Any, ...]:
    (source,) = kernel_operands(a)
    if not source.ndim:
        raise NoKernel
    rest, coordinates = flatnonzero(source), []
    for extent in source.shape[:0:-1]:
        rest, coordinate = np.divmod(rest, extent)
        coordinates.append(coordinate)
    return rest, *reversed(coordinates)


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    (source,) = kernel_operands(a)
    if not source.ndim:
        raise NoKernel
    return np.stack(nonzero(source)).T


def _count_in_numpy(*args: Any, **kwargs: Any) -> Any:
    count = np.count_nonzero(*args, **kwargs)
    return np.intp(count) if type(count) is int else count  # As before NumPy 2.3.


@implements(np.count_nonzero, in_numpy=_count_in_numpy)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    (source,) = as_arrays(a)
    return source.astype(BOOL, copy=False).sum(axis, INT64, keepdims=keepdims)


@implements(np.take)
@in_numpy_if_small
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    source, index, target = on_one_device(a, indices, out if type(out) is ClArray else None)
    if index.dtype.kind not in "iu" or not source.ndim:
        raise NoKernel
    if out is not None and (target is not out or out.dtype != source.dtype):
        raise NoKernel
    if axis is None:
        source, axis = source.ravel(), 0
    axis = normalize_axis_index(axis, source.ndim)
    pick = taken if mode == "raise" else picked
    return delivered(pick(source, _by_mode(index, source.shape[axis], mode), axis), out)


@implements(np.put)
@in_numpy_if_small
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    if not isinstance(a, ClArray) or not a.size or not a.ndim:
        raise NoKernel
    _, index, values = as_arrays(a, ind, v if isinstance(v, ClArray) else np.asarray(v, a.dtype))
    if not np.can_cast(index.dtype, INT64) or index.dtype == BOOL or not values.size:
        raise NoKernel
    flat = _by_mode(index.ravel(), a.size, mode)
    values = _repeated(values, flat.size)
    if a.flags.c_contiguous:
        a.reshape(-1)[flat] = values
    else:
        in_order = a.flatten()
        in_order[flat] = values
        a[...] = in_order.reshape(a.shape)


@implements(np.putmask)
@in_numpy_if_small
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if not isinstance(a, ClArray) or not isinstance(values, ClArray | np.ndarray | int | float):
        raise NoKernel
    given = np.asarray(values, a.dtype) if isinstance(values, int | float) else values
    target, chosen, new = as_arrays(a, mask, given)
    if chosen.size != a.size or not new.size or not np.can_cast(new.dtype, a.dtype):
        raise NoKernel
    np.copyto(
        target, _repeated(new, a.size).reshape(a.shape), where=chosen.astype(BOOL).reshape(a.shape)
    )


@implements(np.take_along_axis)
@in_numpy_if_small
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    source, index = as_arrays(arr, indices)
    if axis is None:
        source, axis = source.ravel(), 0
    return source[_along_axis(source, index, axis)]


@implements(np.put_along_axis)
@in_numpy_if_small
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if not isinstance(arr, ClArray) or axis is None:
        raise NoKernel
    arr[_along_axis(arr, as_arrays(arr, indices)[1], axis)] = values


@implements(np.compress)
@in_numpy_if_small
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    chosen, source = as_arrays(condition, a)
    if chosen.ndim != 1 or out is not None:
        raise NoKernel
    if chosen.size == source.size and (axis is None or (source.ndim == 1 and axis in (0, -1))):
        return source.reshape(-1)[chosen.astype(BOOL, copy=False)]
    return take(source, flatnonzero(chosen), axis)


@implements(np.extract)
@in_numpy_if_small
def extract(condition: Any, arr: Any) -> Any:
    chosen, source = as_arrays(condition, arr)
    return compress(chosen.reshape(-1), source)


def _by_mode(index: Any, extent: int, mode: Any) -> Any:
    if mode == "raise":
        return index[...]
    if mode not in ("wrap", "clip"):
        raise NoKernel
    wide = index.astype(INT64)
    return (wide % extent if mode == "wrap" else wide.clip(0, extent - 1))[...]


def _repeated(values: Any, count: int) -> Any:
    """The values in C order, started over as often as it takes to have `count`."""
    flat = values.ravel()
    if flat.size == 1 or flat.size >= count:
        return np.broadcast_to(flat[:count], count)
    return picked(flat, arange(count, device=flat.device) % flat.size)


def _along_axis(source: ClArray, index: ClArray, axis: Any) -> tuple[Any, ...]:
    axis = normalize_axis_index(axis, source.ndim)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if index.ndim != source.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        index
        if n == axis
        else arange(extent, device=source.device)[(..., *(None,) * (source.ndim - 1 - n))]
        for n, extent in enumerate(source.shape)
    )
