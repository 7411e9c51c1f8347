"""`x[key]` and `x[key] = value`. Loops do these most, so basic keys have short cuts."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from clarray._core import elementwise, small_keys, views
from clarray._core.functions import warn_if_imaginary_is_lost
from clarray._core.handle import Handle, host_handle
from clarray._core.numbers import converted
from clarray._core.shell import ROUTINES, SCALAR_TYPES, Shell, handle_of
from clarray._core.views import PLAIN_INDICES
from clarray._dtypes import DType, is_supported
from clarray._layout import ORIGIN, address
from clarray._runtime.counters import counters

_new, _ndarray = object.__new__, np.ndarray


class Indexing(Shell):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Self:
        kind, handle = type(key), self.handle
        if kind not in PLAIN_INDICES and not (
            kind is tuple and PLAIN_INDICES.issuperset(map(type, key))
        ):
            is_array = kind is type(self) and not key.is_scalar
            if is_array or (items := views.basic_index(key)) is None:
                if (few := small_keys.read(self, key)) is not None:
                    return self._wrap(few)
                picked: Self = ROUTINES[operator.getitem](self, key)
                return picked
            key = items
        array, form = _new(type(self)), handle.form
        if kind is int and form is not None and form.row and 0 <= key < form.shape[0]:
            start = handle.start + key * form.strides[0]
            view = handle.formed_view(form.row, start, handle.writeable)
        else:
            part = (handle.host if form is None else form.stand_in)[key]  # type: ignore[index]
            if type(part) is not _ndarray:
                array.handle, array.base, array.is_scalar = _element(handle, key, part), None, True
                return array
            view = handle.host_view(part) if form is None else handle.view_like(part)
            if self.is_scalar:
                return self._wrap(elementwise.copy(view))
        array.handle, array.is_scalar = view, False
        array.base = self if self.base is None else self.base
        return array

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.is_scalar:
            # SciPy and Dask mask a 0-d result, as the Array API standard lets them.
            if not (type(key) is type(self) and key.handle.dtype == bool and not key.handle.shape):
                raise TypeError("a scalar does not support item assignment")
            masked = self[...]
            masked[key] = value
            self.handle = masked.handle
            return
        kind = type(key)
        is_array = kind is type(self) and not key.is_scalar
        items = (key,) if kind in PLAIN_INDICES else None if is_array else views.basic_index(key)
        if items is None:
            if not small_keys.write(self, key, value):
                ROUTINES[operator.setitem](self, key, value)
            return
        handle = self.handle
        if handle.writeable:
            if type(value) in SCALAR_TYPES:
                if _assign_at_once(handle, items, value):
                    return
            elif type(value) is type(self) and _assign_array_at_once(handle, items, value):
                return
        target, is_element = (handle, False) if key is ... else views.indexed(handle, items)
        if type(value) is type(self) and not is_element and value.handle.dtype.kind != "c":
            elementwise.assign(target, value.handle)
            return
        if value.__class__ in SCALAR_TYPES:  # Unlike `type`, this knows a traced number.
            elementwise.assign(target, converted(value, partial(as_assigned, dtype=handle.dtype)))
            return
        is_host_array = isinstance(value, _ndarray) and is_supported(value.dtype)
        if not (is_host_array or isinstance(value, Shell)):
            value = as_assigned(value, handle.dtype)
        source = handle_of(value if isinstance(value, Shell) else np.asarray(value), handle.device)
        if is_element and source.shape:
            raise ValueError("setting an array element with a sequence")
        warn_if_imaginary_is_lost(source.dtype, target.dtype)
        elementwise.assign(target, source)

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __len__(self) -> int:
        shape = self.handle.shape
        if not shape:
            raise TypeError("len() of unsized object")
        return shape[0]

    def __iter__(self) -> Iterator[Self]:
        if not self.handle.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        matches: Any = self == value
        return bool(matches.any())


def as_assigned(value: Any, dtype: DType) -> Any:
    """A number, or nested lists of them, converted with NumPy's errors for those that don't fit."""
    array = np.empty(() if type(value) in SCALAR_TYPES else np.shape(value), dtype)
    array[...] = value
    return array[()]


def _element(handle: Handle, key: Any, found: Any) -> Handle:
    """A copy of the element at this index. For a small array, it is what was `found` there."""
    device = handle.device
    if handle.host is None:
        whole = handle.at_hand()
        found = None if whole is None else whole[key]
    if found is None or not (device.min_kernel_size or device.is_closed):
        view, _ = views.indexed(handle, key if type(key) is tuple else (key,))
        if not device.min_kernel_size or (element := view.at_hand()) is None:
            return elementwise.copy(view)
        found = element[()]
    counters.host_ops += 1
    return host_handle(device, np.asarray(found))


def _assign_array_at_once(handle: Handle, items: tuple[Any, ...], value: Shell) -> bool:
    source = value.handle
    is_related = (source.parent or source) is (handle.parent or handle)
    if is_related and _is_view_at(source, handle, items):
        return True  # What `x[key] += y` does last.
    array = value._small()
    if array is None or source.device is not handle.device:
        return False
    if value.is_scalar:
        return _assign_at_once(handle, items, array[()])
    # Plain assignment misreads a source that overlaps its target with another stride.
    may_overlap = is_related or (source.storage is not None and source.storage.exposures)
    return _assign_at_once(handle, items, array.copy() if may_overlap else array)


def _assign_at_once(handle: Any, items: tuple[Any, ...], value: Any) -> bool:
    """Assign in NumPy, if the work is small and the target is at hand."""
    device, storage = handle.device, handle.storage
    if storage is None:
        if not device.min_kernel_size:
            return False
        handle.host[items] = value
    elif storage.near is None:
        return False
    else:
        part = handle.form.stand_in[items]
        if part.size >= device.min_kernel_size:
            return False
        with device.lock:
            if storage.shadow is not None:  # Only the pages that are written need be there.
                handle, is_element = views.indexed(handle, items)
                items = () if is_element else (...,)
            if (target := handle.at_hand(True)) is None:
                return False
            target[items] = value
    counters.host_ops += 1
    return True


def _is_view_at(view: Any, handle: Any, items: tuple[Any, ...]) -> bool:
    """Whether a tensor with the same root is the very one that a basic index selects."""
    form = handle.form
    part = (handle.host if form is None else form.stand_in)[items]
    if type(part) is not _ndarray:
        return False
    if form is None:
        own, dtype, is_there = view.host, part.dtype, address(part) == address(view.host)
    else:
        own, dtype = view.form, form.dtype
        is_there = handle.start + address(part) - ORIGIN == view.start + own.skew
    return (
        is_there and part.shape == own.shape and (part.strides, dtype) == (own.strides, own.dtype)
    )
