"""Advanced indexing by NumPy, at once, if it picks few elements of an array that is at hand."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from clarray._core import host
from clarray._core.handle import Handle, host_handle
from clarray._core.shell import SCALAR_TYPES, Shell
from clarray._dtypes import BOOL, SUPPORTED, NDArray
from clarray._runtime.counters import counters

_ndarray = np.ndarray


def read(array: Shell, key: Any) -> Handle | None:
    """None if the routine must see to it."""
    handle = array.handle
    if (items := _plain_key(array, key)) is None or (whole := _reached(handle, None)) is None:
        return None
    counters.host_ops += 1
    return host_handle(handle.device, whole[items])


def write(array: Shell, key: Any, value: Any) -> bool:
    """False, with nothing done, if the routine must see to it."""
    handle = array.handle
    if not handle.writeable or (items := _plain_key(array, key)) is None:
        return False
    if type(value) not in SCALAR_TYPES and (value := _plain(array, value)) is None:
        return False
    with handle.device.lock:
        if (whole := _reached(handle, handle)) is None:
            return False
        whole[items] = value
    counters.host_ops += 1
    return True


def _reached(handle: Handle, out: Handle | None) -> NDArray | None:
    whole = handle.at_hand(out is not None)
    if whole is not None or not host.prefers_host(handle.device, 1, [handle], out):
        return whole
    with handle.device.lock:
        if handle.storage is not None and handle.storage.shadow is not None:
            handle.storage.shadow.fetch(*handle.layout.span)
        return handle.at_hand(out is not None)


def _plain_key(array: Shell, key: Any) -> tuple[Any, ...] | None:
    """For NumPy, if it has an array that is not 0-d, and surely picks few elements."""
    items = list(key) if type(key) is tuple else [key]
    shape = array.handle.shape
    axis, kept, picks, index_shape = 0, 1, 1, None
    for position, item in enumerate(items):
        kind = type(item)
        if kind is slice:
            if axis >= len(shape):
                return None
            kept *= len(range(shape[axis])[item])
        elif item is ...:
            stop = len(shape) - _axes_taken(items[position + 1 :])
            kept, axis = kept * prod(shape[axis:stop]), stop - 1
        elif item is None:
            continue
        elif kind is not int:
            is_listed = kind is list and item and type(item[0]) in (int, bool)
            index = items[position] = _plain(array, np.array(item) if is_listed else item)
            if index is None:
                return None
            is_mask = index.dtype.kind == "b"
            if index.ndim and (is_mask or index.shape != index_shape):
                picks, index_shape = picks * index.size, (-1,) if is_mask else index.shape
            if is_mask:
                axis += index.ndim - 1
        axis += 1
    size = kept * picks * prod(shape[axis:])
    return tuple(items) if index_shape and size < array.handle.device.min_kernel_size else None


def _axes_taken(items: list[Any]) -> int:
    masks = [x for x in items if getattr(x, "dtype", None) == BOOL]
    return sum(x is not None for x in items) + sum(mask.ndim - 1 for mask in masks)


def _plain(array: Shell, value: Any) -> Any:
    """NumPy's array or scalar for an index or a value, if it is at hand."""
    if type(value) is type(array):
        found = value._small() if value.handle.device is array.handle.device else None
        return found[()] if value.is_scalar and found is not None else found
    is_plain = type(value) is _ndarray or isinstance(value, np.generic)
    return value if is_plain and value.dtype in SUPPORTED else None
