"""Where the elements of an array lie in its storage: strides, views and overlap."""

from __future__ import annotations

import ctypes
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import zip_longest
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clarray._dtypes import DType, NDArray, real_part

Shape: TypeAlias = tuple[int, ...]

# The address at which stand-in arrays pretend their storage begins. Nothing is read there,
# and a view may reach far to either side.
ORIGIN = sys.maxsize // 2 + 1
# Deciding overlap exactly is NP-hard; past this much search NumPy answers "maybe".
_OVERLAP_EFFORT = 1000
# In NumPy's ABI the data pointer follows the object's header. Asking for it takes 8 times as long.
_DATA_POINTERS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_size_t))
_WORD = ctypes.sizeof(ctypes.c_size_t)


class Layout(NamedTuple):
    """A view of a storage. Strides and offset count bytes, as NumPy's do."""

    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def span(self) -> tuple[int, int]:
        """The first byte touched and the byte after the last."""
        if 0 in self.shape:
            return 0, 0
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides)]
        return (
            self.offset + sum(reach for reach in reaches if reach < 0),
            self.offset + sum(reach for reach in reaches if reach > 0) + self.dtype.itemsize,
        )

    @property
    def order(self) -> Shape:
        """The axes from outermost to innermost in memory."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis])))

    @property
    def is_aligned(self) -> bool:
        """Whether kernels can address it, which they do in whole numbers."""
        unit = real_part(self.dtype).itemsize
        return all(step % unit == 0 for step in (self.offset, *self.strides))

    @property
    def is_injective(self) -> bool:
        """Whether every element surely has bytes of its own."""
        reach = self.dtype.itemsize
        for axis in reversed(self.order):
            if self.shape[axis] > 1:
                if abs(self.strides[axis]) < reach:
                    return False
                reach += (self.shape[axis] - 1) * abs(self.strides[axis])
        return True

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill their span exactly, in whatever order."""
        start, stop = self.span
        return stop - start == self.nbytes and self.is_injective

    def is_contiguous(self, order: str) -> bool:
        """NumPy's contiguity flag for order "C" or "F"."""
        packed = dense(self.dtype, self.shape, named_order(order, len(self.shape)))
        axes = zip(self.shape, self.strides, packed.strides)
        return 0 in self.shape or all(extent == 1 or own == due for extent, own, due in axes)

    def moved(self, distance: int) -> Layout:
        return Layout(self.dtype, self.shape, self.strides, self.offset + distance)

    def broadcast_to(self, shape: Shape) -> Layout:
        """Stretch to a shape that is known to be compatible."""
        own = [0 if extent == 1 else stride for extent, stride in zip(self.shape, self.strides)]
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(own)) + tuple(own))

    def packed(self) -> Layout:
        """The layout of a copy with no gaps that keeps axis order and broadcasting."""
        stored = tuple(
            min(extent, 1) if stride == 0 else extent
            for extent, stride in zip(self.shape, self.strides)
        )
        return dense(self.dtype, stored, self.order).broadcast_to(self.shape)

    def viewed(self, make_view: Callable[[NDArray], NDArray]) -> Layout:
        """The layout of the view that a NumPy function makes, with NumPy's errors."""
        view = make_view(stand_in(self))
        return Layout(self.dtype, view.shape, view.strides, address(view) - ORIGIN)

    def over(self, memory: NDArray, start: int = 0) -> NDArray:
        """This view of `memory`, which holds the storage's bytes from `start` on."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, memory, self.offset - start, self.strides)


class Form:
    """A layout apart from where it starts. There is one for each, so caches hash its identity."""

    def __init__(self, dtype: DType, shape: Shape, strides: Shape, skew: int) -> None:
        self.dtype, self.shape, self.strides = dtype, shape, strides
        self.size = prod(shape)
        self.unit = real_part(dtype).itemsize
        self.skew = skew
        """How far past a multiple of `unit` it starts, which is 0 for any that kernels can read."""

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.dtype, self.shape, self.strides, self.skew)

    @cached_property
    def span(self) -> tuple[int, int]:
        return self.layout.span

    @cached_property
    def stand_in(self) -> NDArray:
        return stand_in(self.layout)

    @cached_property
    def row(self) -> Form | None:
        """Of `x[i]`, if that is a view with the same skew for every i."""
        if len(self.shape) < 2 or self.strides[0] % self.unit or not self.size:
            return None
        return form_of(self.dtype, self.shape[1:], self.strides[1:], self.skew)

    @cached_property
    def transposed(self) -> Form:
        return form_of(self.dtype, self.shape[::-1], self.strides[::-1], self.skew)

    @cached_property
    def real(self) -> Form:
        return form_of(real_part(self.dtype), self.shape, self.strides, self.skew)


form_of = lru_cache(maxsize=1 << 14)(Form)


def formed(layout: Layout) -> tuple[Form, int]:
    """A layout's form, and how far that is moved."""
    dtype, shape, strides, offset = layout
    skew = offset and offset % real_part(dtype).itemsize
    return form_of(dtype, shape, strides, skew), offset - skew


def checked_shape(shape: Any) -> Shape:
    is_sequence = isinstance(shape, Iterable) and getattr(shape, "ndim", 1) > 0
    given = list(shape) if is_sequence else [shape]
    if bool in map(type, given):
        raise TypeError("a shape is made of integers, not booleans")
    extents = tuple(map(operator.index, given))
    if min(extents, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    if len(extents) > 64:
        raise ValueError(f"an array has at most 64 dimensions, not {len(extents)}")
    return extents


def broadcast_shapes(*shapes: Shape) -> Shape:
    """As NumPy's function, which takes only 32 of an array's 64 axes."""
    result = []
    for extents in zip_longest(*map(reversed, shapes), fillvalue=1):
        longer = set(extents) - {1}
        if len(longer) > 1:
            listed = " ".join(map(str, shapes))
            raise ValueError(f"operands could not be broadcast together with shapes {listed}")
        result.append(longer.pop() if longer else 1)
    return tuple(reversed(result))


def address(array: NDArray) -> int:
    return _DATA_POINTERS[id(array) // _WORD]  # type: ignore[no-any-return]


def bytes_at(start: int, count: int, owner: object, is_writable: bool = True) -> NDArray:
    """The bytes at an address, as an array that keeps their owner alive."""
    interface = {
        "version": 3,
        "typestr": "|u1",
        "shape": (count,),
        "data": (start, not is_writable),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def layout_of(array: NDArray, origin: int | None = None) -> Layout:
    """The layout of a host array in a storage that begins at the address `origin`."""
    offset = 0 if origin is None else address(array) - origin
    return Layout(array.dtype, array.shape, array.strides, offset)


@lru_cache(maxsize=4096)
def stand_in(layout: Layout, itemsize: int = 0) -> NDArray:
    """An ndarray with this geometry and no memory, on which NumPy can work out views.

    By default its items have no bytes, so that not even printing it reads anything.
    """
    interface = {
        "version": 3,
        "typestr": f"|V{itemsize}",
        "shape": layout.shape,
        "strides": layout.strides,
        "data": (ORIGIN + layout.offset, False),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def may_overlap(first: Layout, second: Layout) -> bool:
    """Whether two views of one storage may share a byte."""
    a, b = stand_in(first, first.dtype.itemsize), stand_in(second, second.dtype.itemsize)
    return bool(np.may_share_memory(a, b, _OVERLAP_EFFORT))  # type: ignore[arg-type, unused-ignore]


def dense(dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> Layout:
    """The layout of a new array whose axes lie in this order, outermost first."""
    strides = [0] * len(shape)
    step = dtype.itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= shape[axis]
    return Layout(dtype, shape, tuple(strides) if step else (0,) * len(shape))


def named_order(order: str, ndim: int) -> Shape:
    """The axis order that "C" or "F" stands for."""
    return tuple(range(ndim))[:: -1 if order == "F" else 1]


def order_like(layout: Layout, order: str) -> Shape:
    """The axis order of a copy, for any of NumPy's `order` arguments."""
    if order in "KA":
        if layout.is_contiguous("C"):
            order = "C"
        elif layout.is_contiguous("F"):
            order = "F"
    return layout.order if order == "K" else named_order(order, len(layout.shape))


def common_order(operands: Iterable[Layout], ndim: int) -> Shape:
    """NumPy's K order for a result of broadcast operands: theirs, or C order on a conflict."""
    strides = [layout.strides for layout in operands]
    inner_first: list[int] = []
    for axis in reversed(range(ndim)):
        place = len(inner_first)
        for position in reversed(range(place)):
            other = inner_first[position]
            votes = [abs(s[axis]) < abs(s[other]) for s in strides if s[axis] and s[other]]
            if not all(votes):
                break
            if votes:
                place = position
        inner_first.insert(place, axis)
    return tuple(reversed(inner_first))


def gaps(layout: Layout, nbytes: int) -> list[Layout]:
    """Views that together cover what an aligned, injective view leaves of its storage."""
    unit = real_part(layout.dtype).itemsize
    word = np.dtype(f"u{unit}")
    start, stop = layout.span
    found = [
        Layout(word, (start // unit,), (unit,), 0),
        Layout(word, ((nbytes - stop) // unit,), (unit,), stop),
    ]
    axes = [axis for axis in layout.order if layout.shape[axis] > 1]
    extents = [layout.shape[axis] for axis in axes]
    strides = [abs(layout.strides[axis]) for axis in axes]
    reach = layout.dtype.itemsize
    for level in reversed(range(len(axes))):
        shape = (*extents[:level], extents[level] - 1, (strides[level] - reach) // unit)
        found.append(Layout(word, shape, (*strides[: level + 1], unit), start + reach))
        reach += (extents[level] - 1) * strides[level]
    return [gap for gap in found if gap.size]
