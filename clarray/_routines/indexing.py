"""Advanced indexing: from a key with arrays in it to the selection that it stands for."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from clarray import _ops as ops
from clarray._core import algorithms, elementwise, host, views
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._core.indexing import as_assigned
from clarray._core.numbers import TracedNumber, converted
from clarray._core.shell import ONLY_READING, SCALAR_TYPES, FasterInNumPy, NoKernel, is_small_work
from clarray._dtypes import INT64, DType
from clarray._routines.checks import checked_indices
from clarray._routines.creation import asarray, full
from clarray._routines.gathering import Selection
from clarray._routines.operands import (
    as_array,
    is_in_numpys_reach,
    kernel_operands,
    lacks_precision,
    prefer_numpy_on_cpu,
)
from clarray._routines.registry import implements

__all__: list[str] = []

ONLY_READING.add(operator.getitem)


@implements(operator.getitem)
def read(array: ClArray, key: Any) -> ClArray:
    is_looking_up = type(key) is ClArray and key.size >= array.device.min_kernel_size > 0
    if is_looking_up and array.handle.host is not None and array.size and not array.is_scalar:
        return read(ClArray._wrap(host.snapshot(array.handle)), key)  # It can have a template.
    items = _index_arrays(array, key)
    if len(items) == 1 and _is_mask(items[0]) and items[0].shape == array.shape:
        source, mask = kernel_operands(array, items[0])
        return ClArray._wrap(algorithms.compacted(mask.handle, source.handle))
    *leading, last = items
    if _is_along_one_axis(array, leading, last):  # The most common kind needs no view made first.
        axis = len(leading)
        selection = Selection(array, checked_indices({axis: last}, array.shape), axis)
    else:
        selection = _select(array, items)
    if selection.is_for_numpy():
        raise FasterInNumPy
    result = selection.read()
    return result[...].copy() if result.is_scalar and any(x is ... for x in items) else result


@implements(operator.setitem)
def write(array: Any, key: Any, value: Any) -> None:
    if not array.flags.writeable:
        raise ValueError("assignment destination is read-only")
    items = _index_arrays(array, key)
    array.handle.join_trace()
    if array.handle.host is not None:
        with _copy_on_device(array, *items, value) as copy:
            return write(copy, key, value)
    mask = items[0] if len(items) == 1 and _is_mask(items[0]) else None
    if mask is not None and mask.shape == array.shape and value.__class__ in SCALAR_TYPES:
        number = converted(value, partial(_as_value, dtype=array.dtype))
        elementwise.assign(array.handle, elementwise.where(mask.handle, number, array.handle))
        return
    if not isinstance(value, ClArray):
        given = converted(value, partial(_as_value, dtype=array.dtype))
        if type(given) is TracedNumber:
            value = full((), given, device=array.device)
        else:
            value = asarray(given, device=array.device)
    if mask is not None and mask.shape == array.shape[: mask.ndim] and not value.ndim:
        np.copyto(array, value, "unsafe", mask[(..., *(None,) * (array.ndim - mask.ndim))])
        return
    if mask is not None and mask.shape == array.shape and value.ndim > 1:
        raise TypeError(f"a mask takes values of 0 or 1 dimensions, not {value.ndim}")
    if mask is None or mask.shape != array.shape or not (array.flags.c_contiguous and value.size):
        prefer_numpy_on_cpu(array)
        _check_target(array, value)
        _select(array, items).write(value)
    elif value.size == 1:
        np.copyto(array, value[0], "unsafe", mask)
    else:
        _check_target(array, value)
        algorithms.spread(array.handle, mask.handle, value.astype(array.dtype, copy=False).handle)


@implements(np.ufunc.at)
def update(ufunc: np.ufunc, array: Any, key: Any, *operands: Any) -> None:
    if not isinstance(array, ClArray) or array.is_scalar or not array.flags.writeable:
        raise NoKernel
    array.handle.join_trace()
    others = *(key if type(key) is tuple else (key,)), *operands
    if is_small_work([array, *others]):
        raise FasterInNumPy
    if array.handle.host is not None:
        with _copy_on_device(array, *others) as copy:
            return update(ufunc, copy, key, *operands)
    prefer_numpy_on_cpu(array)
    _check_target(array)
    is_subtracting = ufunc is np.subtract and array.dtype.kind != "b"
    ufunc = np.add if is_subtracting else ufunc
    is_reorderable = ufunc in ops.UFUNCS and ops.UFUNCS[ufunc][0].identity is not None
    if not is_reorderable or len(operands) != 1 or views.basic_index(key) is not None:
        raise NoKernel
    values = as_array(_narrowed(operands[0], array.dtype), array.device)
    elementwise.device_of([array.handle, values.handle])
    if not _folds_all_at_once(ufunc, array.dtype, values.dtype):
        raise NoKernel
    values = values.astype(array.dtype, copy=False)
    selection = _select(array, _index_arrays(array, key))
    selection.fold(ufunc, -values if is_subtracting else values)


@contextmanager
def _copy_on_device(array: Any, *operands: Any) -> Iterator[ClArray]:
    """Stands in for a small array while it is written, if that saves fetching large operands."""
    on_device = [x for x in operands if isinstance(x, ClArray)]
    is_plain = array.size and array.handle.layout.is_injective
    if not is_plain or is_small_work([array, *on_device]) or is_in_numpys_reach(array, *on_device):
        raise FasterInNumPy
    copy = ClArray._wrap(Handle(array.device, np.array(array.handle.host, order="C")))
    copy.handle.move_to_device()
    yield copy
    array[...] = copy


def _as_value(value: Any, dtype: DType) -> Any:
    """With an advanced index, NumPy casts its own scalars as it does arrays, with no check."""
    return value.astype(dtype) if isinstance(value, np.number) else as_assigned(value, dtype)


def _narrowed(value: Any, dtype: DType) -> Any:
    """A Python number as this dtype, if that holds it. `ufunc.at` takes any other as it is."""
    if type(value) not in elementwise.WEAK_TYPES or np.result_type(dtype, value) != dtype:
        return value
    with np.errstate(all="ignore"), suppress(OverflowError):
        narrow = dtype.type(value)
        if np.isfinite(narrow):
            return narrow
    return value


def _folds_all_at_once(ufunc: np.ufunc, target: DType, given: DType) -> bool:
    """Whether working in the target's dtype is like NumPy's rounding to it after every item."""
    if target == np.float16 or ufunc.resolve_dtypes((target, target, None))[2] != target:
        return False
    if np.can_cast(given, target):
        return True
    # Integers wrap alike at any width, but uint64 with a signed type is worked out in floats.
    kinds = {target.kind, np.result_type(target, given).kind}
    return ufunc in (np.add, np.multiply) and (len(kinds) == 1 or kinds == {"i", "u"})


def _check_target(array: ClArray, *values: ClArray) -> None:
    """Leave to NumPy what the scatter kernel can't write, or not in a known order."""
    if not array.size or lacks_precision(array):
        raise FasterInNumPy
    elementwise.device_of([each.handle for each in (array, *values)])
    if not (array.handle.layout.is_aligned and array.handle.layout.is_injective):
        raise NoKernel


def _is_along_one_axis(array: ClArray, leading: list[Any], last: Any) -> bool:
    is_index = type(last) is ClArray and last.dtype.kind != "b" and last.size > 0
    are_whole = all(type(item) is slice and item == slice(None) for item in leading)
    return is_index and are_whole and len(leading) < array.ndim


def _is_mask(item: Any) -> bool:
    return isinstance(item, ClArray) and item.dtype.kind == "b"


def _index_arrays(array: ClArray, key: Any) -> list[Any]:
    """The key's items, with every sequence and integer as a ClArray on the array's device."""
    items = list(key) if type(key) is tuple else [key]
    if is_small_work([array, *items]) and array.size:
        raise FasterInNumPy
    for n, item in enumerate(items):
        if item is None or item is ... or isinstance(item, slice):
            continue
        given = item if isinstance(item, ClArray) else np.asarray(item)
        if given.dtype == object:  # It may have an `__index__`.
            raise NoKernel
        if not given.size and isinstance(item, list | tuple):
            given = given.astype(INT64)
        if given.dtype.kind not in "biu":
            raise IndexError("arrays used as indices must be of integer (or boolean) type")
        if given.dtype.kind == "b" and not given.ndim:
            raise NoKernel
        items[n] = as_array(given, array.device)
        elementwise.device_of([array.handle, items[n].handle])
    return items


def _select(array: ClArray, items: list[Any]) -> Selection:
    # First take the view in which every advanced index is a full slice.
    widths = [item.ndim if _is_mask(item) else 1 for item in items]
    basic: list[Any] = []
    for item, width in zip(items, widths):
        basic += [slice(None)] * width if isinstance(item, ClArray) else [item]
    view = array[tuple(basic)]
    elided = view.ndim - len(basic) + 1
    indices: dict[int, Any] = {}
    axis = 0
    for item, width in zip(items, widths):
        if _is_mask(item):
            if any(own not in (0, extent) for own, extent in zip(item.shape, view.shape[axis:])):
                raise IndexError(f"a mask of shape {item.shape} does not fit shape {array.shape}")
            indices.update(enumerate(np.nonzero(item), axis))
        elif isinstance(item, ClArray):
            indices[axis] = item
        axis += elided if item is ... else width
    places = [n for n, item in enumerate(items) if isinstance(item, ClArray)]
    are_adjacent = places[-1] - places[0] + 1 == len(places)
    is_one_mask = len(places) == 1 and _is_mask(items[places[0]])
    selection = Selection(view, indices, min(indices) if are_adjacent else 0, is_one_mask)
    if not is_one_mask:
        is_empty = 0 in selection.index_shape
        used = {axis: index for axis, index in indices.items() if not (is_empty and index.ndim)}
        indices.update(checked_indices(used, view.shape))
    return selection
