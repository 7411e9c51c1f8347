"""Sub-tensors that need more than a NumPy function applied to a stand-in."""

import operator
from collections.abc import Callable
from types import EllipsisType, NoneType
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from clarray._core import elementwise
from clarray._core.handle import Handle
from clarray._dtypes import DType, NDArray
from clarray._layout import Layout, Shape, dense, order_like
from clarray._runtime.storage import Storage

PLAIN_INDICES = frozenset({int, slice, NoneType, EllipsisType})
_ADVANCED_TYPES = (np.ndarray, list, bool, np.bool_)


def basic_index(key: Any) -> tuple[Any, ...] | None:
    """The key as a tuple, if it selects a view; None if it is an advanced index."""
    basic = []
    for item in key if type(key) is tuple else (key,):
        if type(item) not in PLAIN_INDICES and (item := _as_integer(item)) is None:
            return None
        basic.append(item)
    return tuple(basic)


def indexed(source: Handle, items: tuple[Any, ...]) -> tuple[Handle, bool]:
    """The view that a basic index selects, and whether NumPy would give a scalar instead."""
    has_ellipsis, form = ... in items, source.form
    part = (source.host if form is None else form.stand_in)[
        items if has_ellipsis else (*items, ...)
    ]  # type: ignore[index]
    view = source.host_view(part) if form is None else source.view_like(part)
    return view, not (has_ellipsis or part.ndim)


def reshaped(source: Handle, shape: Any, order: Any = "C", copy: bool | None = None) -> Handle:
    """A view where the strides allow one, and otherwise a view of a copy."""
    if order == "A":
        layout = source.layout
        order = "F" if layout.is_contiguous("F") and not layout.is_contiguous("C") else "C"
    if not copy:
        form = source.form
        try:
            if form is None:
                return source.host_view(source.host.reshape(shape, order=order, copy=False))  # type: ignore[union-attr]
            return source.view_like(form.stand_in.reshape(shape, order=order, copy=False))
        except ValueError:
            if copy is False:
                raise
    in_place = operator.methodcaller("reshape", shape, order=order, copy=False)
    Layout(source.dtype, source.shape, (0,) * len(source.shape)).viewed(in_place)  # A bad shape?
    return elementwise.copy(source, order=order).viewed(in_place)


def reinterpreted(source: Handle, dtype: DType) -> Handle:
    """The same bytes as another dtype."""
    if source.host is not None:
        return source.host_view(source.host.view(dtype))
    layout = source.layout
    old, new = layout.dtype.itemsize, dtype.itemsize
    if old == new:
        return source.device_view(layout._replace(dtype=dtype))
    if not layout.shape:
        raise ValueError("a 0-d array can only be viewed as a dtype of the same size")
    if layout.shape[-1] != 1 and layout.size and layout.strides[-1] != old:
        raise ValueError(
            "to change to a dtype of a different size, the last axis must be contiguous"
        )
    extent, rest = divmod(layout.shape[-1] * old, new)
    if rest:
        raise ValueError(f"the last axis does not hold a whole number of {dtype} items")
    shape, strides = (*layout.shape[:-1], extent), (*layout.strides[:-1], new)
    return source.device_view(Layout(dtype, shape, strides, layout.offset))


def complex_part(source: Handle, is_imaginary: bool) -> Handle:
    if source.host is not None:
        return source.host_view(source.host.imag if is_imaginary else source.host.real)
    form = source.form.real  # type: ignore[union-attr]
    return source.formed_view(form, source.start + is_imaginary * form.unit, source.writeable)


def recipe(view: Layout, whole: Layout) -> Callable[[NDArray], NDArray]:
    """How to take this view of a dense tensor from any array of that shape.

    Raises ValueError if it depends on the strides, as a reshape does.
    """
    if view.dtype != whole.dtype or not view.size:
        raise ValueError("the view has none of the tensor's elements")
    origin = _coordinates(whole, view.offset)
    # For each of the view's axes, how the coordinates change with one step along it.
    steps = np.zeros((len(view.shape), len(whole.shape)), np.intp)
    for axis, (extent, stride) in enumerate(zip(view.shape, view.strides)):
        if extent > 1:
            steps[axis] = _coordinates(whole, view.offset + stride) - origin
    reaches = steps * (np.array(view.shape, np.intp)[:, None] - 1)
    least, most = origin + reaches.clip(max=0).sum(0), origin + reaches.clip(min=0).sum(0)
    if (least < 0).any() or (most >= whole.shape).any():
        raise ValueError("the view runs from one row into the next")

    from_origin: Any = (*(slice(start, None) for start in origin), ...)

    def make_view(array: NDArray) -> NDArray:
        strides = steps @ np.array(array.strides, np.intp)
        return as_strided(array[from_origin], view.shape, strides.tolist())

    return make_view


def grow(parent: Handle, shape: Shape) -> None:
    """Give a blank tensor a larger shape. Its sub-tensors keep their coordinates."""
    if parent.parent is not None or parent.storage is None or not parent.storage.is_blank:
        raise ValueError("only an array from empty() that has no contents yet can be extended")
    old = parent.layout
    new = dense(old.dtype, shape, order_like(old, "K"))
    parent.device.queue.pool.check_size(new.nbytes)
    layouts = {view: _moved(view.layout, old, new) for view in parent.live_views()}
    parent.rebind(Storage(parent.device, new.nbytes), {parent: new, **layouts})


def _moved(view: Layout, old: Layout, new: Layout) -> Layout:
    """The sub-tensor of `new` at the coordinates that `view` has in `old`."""
    if not view.size:
        return view
    if (view.dtype, view.strides) == (old.dtype, old.strides):
        origin = _coordinates(old, view.offset)
        if (origin + view.shape <= old.shape).all():
            return view._replace(strides=new.strides, offset=int(origin @ new.strides))
    raise ValueError("an array can't be extended while it has views that aren't sub-tensors")


def _coordinates(whole: Layout, offset: int) -> NDArray:
    """The index of the element at this offset in a dense tensor."""
    found, rest = np.zeros(len(whole.shape), np.intp), offset - whole.offset
    for axis in whole.order:
        if whole.shape[axis] > 1:
            found[axis], rest = divmod(rest, whole.strides[axis])
    if rest:
        raise ValueError(f"no element begins at byte {offset}")
    return found


def _as_integer(item: Any) -> int | None:
    """NumPy treats booleans and 0-d arrays as advanced indices, but integer scalars as basic."""
    if isinstance(item, _ADVANCED_TYPES):
        return None
    is_scalar = isinstance(item, np.generic) or getattr(item, "is_scalar", False)
    if not is_scalar and hasattr(item, "shape"):
        return None
    try:
        return operator.index(item)
    except TypeError:
        return None
