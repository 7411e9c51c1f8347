"""Reading, writing and updating the elements that arrays of indices pick."""

from __future__ import annotations

from functools import lru_cache
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from clarray import _ops as ops
from clarray._codegen.procedures.count import MAX_WEIGHTS
from clarray._codegen.procedures.scatter import MAX_CLAIMS
from clarray._core import algorithms, calls, host, primitives
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._core.repeating import repeatable
from clarray._dtypes import INT64, real_part
from clarray._layout import Form, Layout, Shape, broadcast_shapes
from clarray._routines.creation import asarray, ones
from clarray._routines.operands import (
    is_in_numpys_reach,
    lacks_precision,
)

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


class Selection:
    """The elements of `array` at some indices on some of its axes, and all along the others."""

    def __init__(
        self, array: ClArray, indices: dict[int, Any], position: int, is_distinct: bool = False
    ) -> None:
        self.array = array
        self.indices = indices
        """By axis. When they are used they are int64 arrays, in range and not negative."""
        self.position = position
        """Where the indices' own axes go in the result."""
        self.is_distinct = is_distinct
        self.index_shape = _index_shape(*[index.shape for index in indices.values()])

    @property
    def layout(self) -> Layout:
        """Of the result's elements if every index were 0."""
        return self._layout_in(self.array.handle)

    def is_for_numpy(self) -> bool:
        """Whether reading it is small work, or work that no kernel can do."""
        array, handle = self.array, self.array.handle
        rest = [extent for axis, extent in enumerate(handle.shape) if axis not in self.indices]
        size = prod(rest) * prod(self.index_shape)
        if not size or lacks_precision(array) or not _is_aligned(handle.form):
            return True
        handles = [handle, *(index.handle for index in self.indices.values())]
        return host.prefers_host(handle.device, size, handles, None)

    def read(self) -> ClArray:
        array, indices = _in_storage(self.array), self.indices.values()
        if array.device.shares_memory and not any(index.handle.form for index in indices):
            return Selection(array, self.indices, self.position).gather()  # NumPy weights them.
        return _read(tuple(self.indices), self.position, array, *map(_in_storage, indices))

    def gather(self) -> ClArray:
        """As `read`, for an array in a storage."""
        source = self.array.handle
        layout, unit = self._layout_in(source), real_part(source.dtype).itemsize
        distances = self._weighted({axis: source.strides[axis] // unit for axis in self.indices})
        distances = distances if _is_aligned(distances.handle.form) else distances.copy()
        order = _result_order(source.form, tuple(self.indices), layout, self.position)
        moved = primitives.gather(source, layout, self._aligned(distances, layout).handle, order)
        return ClArray._wrap_result(moved)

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
        numbers = self._weighted(steps, -least)
        if numbers.shape != self.index_shape:
            numbers = np.broadcast_to(numbers, self.index_shape)
        return Cells(numbers, sum(map(abs, reaches)) + 1, unit, least * unit)

    def _layout_in(self, source: Handle) -> Layout:
        axes = tuple(self.indices)
        return _picked_layout(source.layout, axes, self.position, self.index_shape)

    def _weighted(self, steps: dict[int, int], start: int = 0) -> Any:
        """The start, plus each of these axes' index times its step."""
        terms = [self.indices[a] if n == 1 else self.indices[a] * n for a, n in steps.items()]
        if not terms:
            return asarray(start, INT64, device=self.array.device)
        total = sum(terms[1:], terms[0])
        return total + start if start else total

    def _aligned(self, numbers: Any, layout: Layout) -> Any:
        """Numbers for the indices, as a view that broadcasts to the selection's layout."""
        after = len(layout.shape) - self._own_axes.stop
        return numbers[(..., *(None,) * after)] if after else numbers

    def _scatter(self, cells: Cells, values: ClArray, claimed: int) -> None:
        layout = self.layout
        algorithms.write_scattered(
            self.array.handle,
            layout._replace(offset=layout.offset + cells.start),
            cells.unit,
            self._aligned(cells.numbers, layout).handle,
            values.astype(layout.dtype, copy=False).handle,
            claimed,
        )


@repeatable
def _read(axes: Shape, position: int, array: ClArray, *indices: ClArray) -> ClArray:
    return Selection(array, dict(zip(axes, indices)), position).gather()


def _in_storage(array: ClArray) -> ClArray:
    return array if array.handle.form else ClArray._wrap(calls.on_device(array.handle))


@lru_cache(maxsize=1024)
def _index_shape(*shapes: Shape) -> Shape:
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(f"indexing arrays of shapes {listed} can't be broadcast") from None


@lru_cache(maxsize=1024)
def _picked_layout(whole: Layout, axes: Shape, position: int, index_shape: Shape) -> Layout:
    kept = [pair for axis, pair in enumerate(zip(whole.shape, whole.strides)) if axis not in axes]
    kept[position:position] = [(extent, 0) for extent in index_shape]
    return whole._replace(shape=tuple(a[0] for a in kept), strides=tuple(a[1] for a in kept))


@lru_cache(maxsize=1024)
def _result_order(source: Form, axes: Shape, result: Layout, position: int) -> Shape | None:
    """C order, unless whole slabs are picked: they keep their order, as they do in NumPy."""
    if source.layout.order[0] not in axes:
        return None
    own = range(position, position + len(result.shape) - len(source.shape) + len(axes))
    return (*own, *(axis for axis in result.order if axis not in own))


@lru_cache(maxsize=1024)
def _is_aligned(form: Form | None) -> bool:
    return form is None or form.layout.is_aligned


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
    if selection.is_for_numpy():
        return taken(array, index, axis)
    return selection.read().astype(array.dtype, "C", copy=False)


def taken(array: Any, index: Any, axis: int) -> Any:
    """The elements at these indices along one axis, in C order."""
    return array[(slice(None),) * axis + (index,)].astype(array.dtype, "C", copy=False)
