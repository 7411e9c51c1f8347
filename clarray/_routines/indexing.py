"""Advanced indexing: reading, writing and updating the elements that arrays of indices pick."""

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from clarray import _ops as ops
from clarray._core import algorithms, calls, elementwise, primitives, views
from clarray._core.array import ClArray
from clarray._core.shell import FasterInNumPy, NoKernel, is_small_work
from clarray._dtypes import INT64, DType, real_part
from clarray._layout import Layout, Shape
from clarray._routines.composing import as_array
from clarray._routines.creation import arange, asarray, ones
from clarray._routines.operands import lacks_precision, needs_own_kernel, prefer_numpy_on_cpu
from clarray._routines.registry import implements


@dataclass
class Selection:
    """The elements of `array` at some indices on some of its axes, and all along the others."""

    array: ClArray
    indices: dict[int, Any]
    """By axis: int64 arrays or ints, in range and not negative."""
    position: int
    """Where the indices' own axes go in the result."""
    is_distinct: bool = False

    @property
    def index_shape(self) -> Shape:
        try:
            return np.broadcast_shapes(*map(np.shape, self.indices.values()))
        except ValueError:
            shapes = " ".join(str(np.shape(index)) for index in self.indices.values())
            raise IndexError(f"indexing arrays of shapes {shapes} can't be broadcast") from None

    @property
    def layout(self) -> Layout:
        """Of the result's elements if every index were 0."""
        own, picked = self.array.handle.layout, self.index_shape
        axes = [pair for n, pair in enumerate(zip(own.shape, own.strides)) if n not in self.indices]
        axes[self.position : self.position] = [(extent, 0) for extent in picked]
        return own._replace(shape=tuple(a[0] for a in axes), strides=tuple(a[1] for a in axes))

    def distances(self) -> Any:
        """How far the indices move each element, in real numbers, with the indices' shape."""
        unit = real_part(self.array.dtype).itemsize
        terms = [index * (self.array.strides[axis] // unit) for axis, index in self.indices.items()]
        total = asarray(sum(terms[1:], terms[0]), INT64, device=self.array.device)
        return np.broadcast_to(total, self.index_shape)

    def read(self) -> ClArray:
        if self.array.handle.host is not None:
            self.array = ClArray._wrap(calls.in_c_order(self.array.handle))
        layout = self.layout
        after = len(layout.shape) - self.position - len(self.index_shape)
        distances = self.distances()[(..., *(None,) * after)]
        return ClArray._wrap_result(primitives.gather(self.array.handle, layout, distances.handle))

    def write(self, values: ClArray, ufunc: np.ufunc | None = None) -> None:
        """Assign, with the last of repeated indices winning; or fold all of them in by `ufunc`."""
        layout, count = self.layout, prod(self.index_shape)
        while ufunc is None and values.ndim > len(layout.shape) and values.shape[0] == 1:
            values = values[0, ...]
        stretched: Any = np.broadcast_to(values, layout.shape)
        if not layout.size:
            return
        # One row for each index, and one column for each element that an index picks.
        own = range(self.position, self.position + len(self.index_shape))
        rows = np.moveaxis(stretched, own, range(len(own))).reshape(count, -1)
        distances = self.distances().reshape(-1)
        is_last: Any = True
        if not self.is_distinct:
            order = np.argsort(distances, stable=True)
            distances, rows = (picked(each, order) for each in (distances, rows))
            is_last = ones(count, bool, device=self.array.device)
            is_last[:-1] = distances[1:] != distances[:-1]
            is_last = is_last[:, None]
        places: Any = distances[:, None] + self._places_in_row(layout, own)
        if ufunc is not None:
            totals = algorithms.scan(ops.UFUNCS[ufunc][0], rows.handle, 0, distances.handle)
            start = Layout(layout.dtype, places.shape, (0, 0))
            before = ClArray._wrap(primitives.gather(self.array.handle, start, places.handle))
            rows = ufunc(before, ClArray._wrap(totals))
        # The values are copied first, since they may be a view of what they overwrite.
        places, rows = np.where(is_last, places, -1), rows.astype(layout.dtype, order="C")
        algorithms.scatter(self.array.handle, places.handle, rows.handle)

    def _places_in_row(self, layout: Layout, own: range) -> Any:
        unit, device = real_part(layout.dtype).itemsize, self.array.device
        places = asarray(layout.offset // unit, device=device)
        for axis, (extent, stride) in enumerate(zip(layout.shape, layout.strides)):
            if axis not in own:
                places = places[..., None] + arange(extent, device=device) * (stride // unit)
        return places.reshape(-1)


def picked(array: Any, index: Any, axis: int = 0) -> Any:
    """`take` for int64 indices that are known to be in range."""
    selection = Selection(array, {axis: index}, axis)
    if _is_for_numpy(selection):
        return taken(array, index, axis)
    return selection.read()


def taken(array: Any, index: Any, axis: int) -> Any:
    """The elements at these indices along one axis, in C order."""
    return array[(slice(None),) * axis + (index,)].astype(array.dtype, "C", copy=False)


@implements(operator.getitem)
def read(array: ClArray, key: Any) -> ClArray:
    items = _index_arrays(array, key)
    if any(map(_is_mask, items)):
        prefer_numpy_on_cpu(array, *items)
    selection = _select(array, items)
    if _is_for_numpy(selection):
        raise FasterInNumPy
    result = selection.read()
    return result[...].copy() if result.is_scalar and any(x is ... for x in items) else result


@implements(operator.setitem)
def write(array: Any, key: Any, value: Any) -> None:
    if not array.flags.writeable:
        raise ValueError("assignment destination is read-only")
    items = _index_arrays(array, key)
    if array.handle.host is not None:
        raise FasterInNumPy
    if not isinstance(value, ClArray):
        converted = np.empty(np.shape(value), array.dtype)
        converted[...] = value
        value = asarray(converted, device=array.device)
    mask = items[0] if len(items) == 1 and _is_mask(items[0]) else None
    if mask is not None and mask.shape == array.shape[: mask.ndim] and not value.ndim:
        np.copyto(array, value, "unsafe", mask[(..., *(None,) * (array.ndim - mask.ndim))])
        return
    if mask is not None and mask.shape == array.shape and value.ndim > 1:
        raise TypeError(f"a mask takes values of 0 or 1 dimensions, not {value.ndim}")
    _check_target(array, value)
    _select(array, items).write(value)


@implements(np.ufunc.at)
def update(ufunc: np.ufunc, array: Any, key: Any, *operands: Any) -> None:
    if not isinstance(array, ClArray) or array.is_scalar or not array.flags.writeable:
        raise NoKernel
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
    selection.write(-values if is_subtracting else values, ufunc)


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
    if array.handle.host is not None:
        raise FasterInNumPy
    needs_own_kernel(array)
    elementwise.device_of([each.handle for each in (array, *values)])
    if not (array.handle.layout.is_aligned and array.handle.layout.is_injective):
        raise NoKernel


def checked_index(index: Any, extent: int, axis: int) -> Any:
    """As int64 from 0 on, or an IndexError."""
    if index.dtype == np.uint64:  # As in NumPy, the largest wrap around to negative ones.
        index = index.astype(INT64)
    if index.size:
        # Both are recorded before either is read, so that one kernel finds them.
        least, greatest = map(int, (index.min(), index.max()))
        if least < -extent or greatest >= extent:
            bad = least if least < -extent else greatest
            raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {extent}")
        if least < 0:
            return np.where(index < 0, index.astype(INT64) + extent, index)
    return index.astype(INT64, copy=False)


def _is_for_numpy(selection: Selection) -> bool:
    array, layout = selection.array, selection.layout
    if not array.handle.layout.is_aligned or not layout.size or lacks_precision(array):
        return True
    is_small = layout.size < array.device.min_kernel_size
    return is_small and is_small_work(
        [array[(slice(1),) * array.ndim], *selection.indices.values()]
    )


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
            if item.shape != view.shape[axis : axis + width]:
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
        for axis, index in indices.items():
            if not (is_empty and index.ndim):
                indices[axis] = checked_index(index, view.shape[axis], axis)
    return selection
