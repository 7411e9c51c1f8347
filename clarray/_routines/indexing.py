"""Advanced indexing: reading, writing and updating the elements that arrays of indices pick."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from clarray import _ops as ops
from clarray._codegen.procedures.count import MAX_WEIGHTS
from clarray._codegen.procedures.scatter import MAX_CLAIMS
from clarray._core import algorithms, calls, elementwise, host, primitives, views
from clarray._core.array import ClArray
from clarray._core.indexing import as_assigned
from clarray._core.numbers import TracedNumber, converted
from clarray._core.shell import FasterInNumPy, NoKernel, is_small_work
from clarray._dtypes import INT64, DType, NDArray, real_part
from clarray._engine.tape import tape_of
from clarray._layout import Layout, Shape, broadcast_shapes
from clarray._routines.creation import asarray, full, ones
from clarray._routines.operands import (
    as_array,
    is_in_numpys_reach,
    kernel_operands,
    lacks_precision,
    prefer_numpy_on_cpu,
)
from clarray._routines.registry import implements

# Repeated indices are resolved in a table with an entry for each cell, unless there are this many
# times more cells than indices. Then it is quicker to sort the indices.
_MAX_CELLS_PER_INDEX = 16


class Cells(NamedTuple):
    """A number from 0 to below `size` for each index, equal where the elements are the same."""

    numbers: Any
    size: int
    unit: int
    """The bytes from one cell to the next."""
    start: int
    """The bytes from the element whose indices are all 0 to cell 0."""


@dataclass
class Selection:
    """The elements of `array` at some indices on some of its axes, and all along the others."""

    array: ClArray
    indices: dict[int, Any]
    """By axis: int64 arrays, in range and not negative."""
    position: int
    """Where the indices' own axes go in the result."""
    is_distinct: bool = False

    @cached_property
    def index_shape(self) -> Shape:
        shapes = [index.shape for index in self.indices.values()]
        try:
            return broadcast_shapes(*shapes)
        except ValueError:
            listed = " ".join(map(str, shapes))
            raise IndexError(f"indexing arrays of shapes {listed} can't be broadcast") from None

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

    def write(self, values: ClArray) -> None:
        """Assign, with the last of repeated indices winning."""
        layout = self.layout
        while values.ndim > len(layout.shape) and values.shape[0] == 1:
            values = values[0, ...]
        stretched = np.broadcast_to(values, layout.shape)
        if not layout.size:
            return
        cells, claimed = self._cells(), 0
        are_repeats_equal = self.is_distinct or not any(stretched.strides[self._own_axes])
        if not are_repeats_equal and self._suits_a_table(cells, MAX_CLAIMS):
            claimed = cells.size
        elif not are_repeats_equal:
            cells = cells._replace(numbers=_without_overwritten(cells.numbers))
        self._scatter(cells, values, claimed)

    def fold(self, ufunc: np.ufunc, values: ClArray) -> None:
        """Update by a reorderable ufunc, once for each index, with values of the array's dtype."""
        layout, axis = self.layout, self.position
        stretched: Any = np.broadcast_to(values, layout.shape)
        if not layout.size:
            return
        cells = self._cells()
        is_plain_sum = ufunc is np.add and layout.dtype.kind in "iuf" and self._is_one_vector()
        if is_plain_sum and self._suits_a_table(cells, MAX_WEIGHTS):
            sums = algorithms.summed(
                cells.numbers.handle, stretched.handle, cells.size, layout.dtype
            )
            flat: Any = self.array.reshape(-1)
            flat += ClArray._wrap(sums)
            return
        order, numbers, is_first = _runs(cells.numbers)
        merged = (*layout.shape[:axis], order.size, *layout.shape[self._own_axes.stop :])
        rows = picked(stretched.reshape(merged), order, axis)
        totals = algorithms.scanned(
            ops.UFUNCS[ufunc][0], rows.handle, axis, layout.dtype, is_first.handle
        )
        indices = {
            own_axis: picked(np.broadcast_to(index, self.index_shape).reshape(-1), order)
            for own_axis, index in self.indices.items()
        }
        in_order = Selection(self.array, indices, axis)
        results = ufunc(in_order.read(), ClArray._wrap(totals))
        in_order._scatter(cells._replace(numbers=_only_last(numbers, is_first)), results, 0)

    @property
    def _own_axes(self) -> slice:
        """The result's axes that come from the indices."""
        return slice(self.position, self.position + len(self.index_shape))

    def _is_one_vector(self) -> bool:
        """Whether the cells are the array's elements in C order, on a device that counts so."""
        is_whole = len(self.indices) == self.array.ndim and self.array.flags.c_contiguous
        return is_whole and self.array.device.target.is_gpu

    def _suits_a_table(self, cells: Cells, limit: int) -> bool:
        indices = prod(self.index_shape)
        return indices < limit and cells.size <= _MAX_CELLS_PER_INDEX * indices

    def _cells(self) -> Cells:
        shape, strides = self.array.shape, self.array.strides
        axes = [axis for axis in self.indices if shape[axis] > 1]
        unit = strides[axes[0]] if len(axes) == 1 else gcd(*(strides[axis] for axis in axes))
        steps = {axis: strides[axis] // unit for axis in axes}
        reaches = [(shape[axis] - 1) * step for axis, step in steps.items()]
        least = sum(reach for reach in reaches if reach < 0)
        terms = [self.indices[a] if n == 1 else self.indices[a] * n for a, n in steps.items()]
        terms += [-least] if least or not terms else []
        numbers: Any = asarray(sum(terms[1:], terms[0]), INT64, device=self.array.device)
        count = sum(map(abs, reaches)) + 1
        if numbers.shape != self.index_shape:
            numbers = np.broadcast_to(numbers, self.index_shape)
        return Cells(numbers, count, unit, least * unit)

    def _scatter(self, cells: Cells, values: ClArray, claimed: int) -> None:
        layout = self.layout
        numbers = cells.numbers[(..., *(None,) * (len(layout.shape) - self._own_axes.stop))]
        algorithms.write_scattered(
            self.array.handle,
            layout._replace(offset=layout.offset + cells.start),
            cells.unit,
            numbers.handle,
            values.astype(layout.dtype, copy=False).handle,
            claimed,
        )


def _runs(numbers: Any) -> tuple[Any, Any, Any]:
    """The flat order that sorts the numbers, them in it, and whether each is unlike the last."""
    flat = numbers.reshape(-1)
    order = np.argsort(flat, stable=True)
    ordered, is_first = picked(flat, order), ones(flat.size, bool, device=flat.device)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return order, ordered, is_first


def _only_last(ordered: Any, is_first: Any) -> Any:
    return np.where(np.roll(is_first, -1), ordered, -1)


def _without_overwritten(numbers: Any) -> Any:
    """The numbers, with -1 for each that comes again later."""
    order, ordered, is_first = _runs(numbers)
    kept = _only_last(ordered, is_first)
    result = kept.copy()
    place(result, order, kept)
    return result.reshape(numbers.shape)


def place(vector: Any, index: Any, values: Any) -> None:
    """`vector[index] = values`, for distinct int64 indices that are known to be in range."""
    if vector.handle.host is not None or is_in_numpys_reach(vector):
        vector[index] = values
    else:
        Selection(vector, {0: index}, 0, is_distinct=True).write(values)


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
    if len(items) == 1 and _is_mask(items[0]) and items[0].shape == array.shape:
        source, mask = kernel_operands(array, items[0])
        return ClArray._wrap(algorithms.compacted(mask.handle, source.handle))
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
    host.join_trace(array.handle)
    if array.handle.host is not None:
        with _copy_on_device(array, *items, value) as copy:
            return write(copy, key, value)
    if not isinstance(value, ClArray):
        given = converted(value, partial(as_assigned, dtype=array.dtype))
        if type(given) is TracedNumber:
            value = full((), given, device=array.device)
        else:
            value = asarray(given, device=array.device)
    mask = items[0] if len(items) == 1 and _is_mask(items[0]) else None
    if mask is not None and mask.shape == array.shape[: mask.ndim] and not value.ndim:
        np.copyto(array, value, "unsafe", mask[(..., *(None,) * (array.ndim - mask.ndim))])
        return
    if mask is not None and mask.shape == array.shape and value.ndim > 1:
        raise TypeError(f"a mask takes values of 0 or 1 dimensions, not {value.ndim}")
    _check_target(array, value)
    if mask is not None and mask.shape == array.shape and array.flags.c_contiguous:
        array, items = array.reshape(-1), [mask.reshape(-1)]  # One index serves for all axes.
    _select(array, items).write(value)


@implements(np.ufunc.at)
def update(ufunc: np.ufunc, array: Any, key: Any, *operands: Any) -> None:
    if not isinstance(array, ClArray) or array.is_scalar or not array.flags.writeable:
        raise NoKernel
    host.join_trace(array.handle)
    others = *(key if type(key) is tuple else (key,)), *operands
    if is_small_work([array, *others]):
        raise FasterInNumPy
    if array.handle.host is not None:
        with _copy_on_device(array, *others) as copy:
            return update(ufunc, copy, key, *operands)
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
    copy = ClArray._wrap(calls.in_c_order(array.handle))
    yield copy
    array[...] = copy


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
    prefer_numpy_on_cpu(array)
    if not array.size or lacks_precision(array):
        raise FasterInNumPy
    elementwise.device_of([each.handle for each in (array, *values)])
    if not (array.handle.layout.is_aligned and array.handle.layout.is_injective):
        raise NoKernel


def checked_index(index: Any, extent: int, axis: int) -> Any:
    """As int64 from 0 on, or an IndexError."""
    if index.dtype == np.uint64:  # As in NumPy, the largest wrap around to negative ones.
        index = index.astype(INT64)
    if not index.size:
        return index.astype(INT64, copy=False)
    # Both are recorded before either is read, so that one kernel finds them.
    least, greatest = index.min(), index.max()
    if tape_of(index.device).is_tracing and extent:
        for extreme in (least, greatest):
            check = partial(_check_range, extent, axis, index.dtype)
            primitives.require(extreme.handle, check)
        # An operator raises only once its kernels have run, so they must stay in bounds.
        index = np.clip(index.astype(INT64), -extent, extent - 1)
    else:
        least = _check_range(extent, axis, index.dtype, least.to_numpy())
        _check_range(extent, axis, index.dtype, greatest.to_numpy())
        if least >= 0:
            return index.astype(INT64, copy=False)
    return np.where(index < 0, index.astype(INT64) + extent, index)


def _check_range(extent: int, axis: int, dtype: DType, data: NDArray) -> int:
    index = int(data.view(dtype).item())
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")
    return index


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
