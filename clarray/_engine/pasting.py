"""Turns a write to part of a storage into a step that makes all of it.

The step chooses between the new value and the old by position. Unlike a write in place it can be
fused with the steps on either side, and its stores are aligned.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import NamedTuple

from clarray import _ops as ops
from clarray._codegen.index import EDGE_SHARE
from clarray._dtypes import INT64
from clarray._engine.step import SHORT_AXIS, Step, Window
from clarray._layout import Layout, dense

# In a shorter row the edges, which go element by element, would be much of the work.
_SHORTEST_ROW = 256
_LEAST_SHARE = 3 / 4


class _Axis(NamedTuple):
    """Of the whole storage, seen as a dense array."""

    whole: int
    origin: int
    extent: int
    number: int | None
    """Among the step's axes, unless the step has only one element along it."""


def pasted(step: Step, nbytes: int, own: list[bool], has_prior: bool) -> Step | None:
    """The step for the whole storage, if there is one that pays.

    Inputs that are `own` are the very elements that it overwrites. After them it takes the storage
    as it was, if it `has_prior`, and then the iotas that tell where it is inside the window.
    """
    is_map = step.reduced is None and not (step.cycles or step.gathered or step.callee)
    axes = _box(step.out, nbytes) if is_map and type(step.op) is ops.Op else None
    if axes is None or not _pays(axes, has_prior):
        return None
    shape, extents = tuple(axis.whole for axis in axes), tuple(axis.extent for axis in axes)
    out = dense(step.out.dtype, shape)

    def rearranged(layout: Layout) -> Layout:
        strides = [0 if axis.number is None else layout.strides[axis.number] for axis in axes]
        return layout._replace(shape=extents, strides=tuple(strides))

    inputs = [out if is_own else rearranged(x) for x, is_own in zip(step.inputs, own)]
    is_inside = [not is_own for is_own in own]
    if has_prior:
        inputs.append(out)
        is_inside.append(False)
        for number, axis in enumerate(axes):
            if axis.extent < axis.whole:  # A clamped coordinate equals the plain one only inside.
                along = Layout(INT64, shape, tuple(int(n == number) for n in range(len(axes))))
                inputs += [along._replace(offset=axis.origin), along]
                is_inside += [True, False]
    window = Window(tuple(axis.origin for axis in axes), extents, tuple(is_inside))
    return replace(step, shape=shape, inputs=tuple(inputs), out=out, window=window)


def _box(view: Layout, nbytes: int) -> list[_Axis] | None:
    """The axes, outermost first, of a dense array in which the view is a box."""
    numbers: list[int | None] = [number for number in view.order if view.shape[number] > 1]
    strides = [view.strides[number] for number in numbers if number is not None]
    if not strides or min(strides) <= 0:
        return None
    if strides[-1] != view.dtype.itemsize:
        numbers, strides = [*numbers, None], [*strides, view.dtype.itemsize]
    axes, rest = [], view.offset
    for number, stride, outer in zip(numbers, strides, [nbytes, *strides]):
        origin, rest = divmod(rest, stride)
        axis = _Axis(outer // stride, origin, 1 if number is None else view.shape[number], number)
        if outer % stride or axis.origin + axis.extent > axis.whole:
            return None
        axes.append(axis)
    return None if rest else axes


def _pays(axes: list[_Axis], has_prior: bool) -> bool:
    *outer, row = axes
    if row.whole <= SHORT_AXIS and all(axis.extent == axis.whole for axis in outer):
        return bool(outer)  # The row is unrolled, so the choice is made as the kernel is written.
    if row.whole <= SHORT_AXIS and not has_prior:
        return False  # In place, the short row and the axis before it may run as one.
    margin = max(row.origin, row.whole - row.origin - row.extent)
    has_quick_rows = not margin or (
        row.whole >= _SHORTEST_ROW and margin <= row.whole // EDGE_SHARE
    )
    return has_quick_rows and prod(axis.extent / axis.whole for axis in axes) >= _LEAST_SHARE
