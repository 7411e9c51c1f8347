"""A ufunc of one or two operands and one result, by short cuts: the general path would show."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from clarray._core import elementwise, host
from clarray._core.elementwise import record_quickly
from clarray._core.handle import Handle, host_handle
from clarray._layout import Shape, broadcast_shapes
from clarray._runtime.counters import counters

_ndarray = np.ndarray


def apply(ufunc: np.ufunc, first: Handle, other: Any, is_first: bool = True) -> Handle:
    """A new tensor. `other` is a handle, a number, or None for a ufunc of one operand.

    Unless `is_first`, the other operand is the left one.
    """
    device, array = first.device, first.host
    if array is None and (first.storage.near is None or (array := first.at_hand()) is None):  # type: ignore[union-attr]
        quick = record_quickly(ufunc, first, other, is_first)
        return quick or _slowly(ufunc, first, other, is_first, None)
    second = other
    if type(other) is Handle:
        second = other.host
        is_alike = second is not None and second.shape == array.shape and other.device is device
        if not is_alike and (second := _at_hand_if_small(array, other, device)) is None:
            return _with_host_operand(ufunc, first, other, is_first, None)
    if array.size >= device.min_kernel_size:
        return _in_general(ufunc, first, other, is_first, None)
    counters.host_ops += 1
    if second is None:
        result = ufunc(array)
    else:
        result = ufunc(array, second) if is_first else ufunc(second, array)
    return host_handle(device, result if type(result) is _ndarray else np.asarray(result))


def apply_in_place(ufunc: np.ufunc, target: Handle, other: Any) -> None:
    if not target.writeable:
        _in_general(ufunc, target, other, True, target)
    elif target.host is not None:
        _update_at_once(ufunc, target, target.host, other)
    elif target.storage.near is None:  # type: ignore[union-attr]
        if not record_quickly(ufunc, target, other, True, target):
            _slowly(ufunc, target, other, True, target)
    else:
        with target.device.lock:
            _update_at_once(ufunc, target, target.at_hand(for_writing=True), other)


def _update_at_once(ufunc: np.ufunc, target: Handle, array: Any, other: Any) -> None:
    device, second = target.device, other
    if array is not None and array.size < device.min_kernel_size:
        if type(other) is Handle:
            second = _at_hand_if_small(array, other, device)
        if second is not None or other is None:
            counters.host_ops += 1
            ufunc(array, array) if other is None else ufunc(array, second, array)
            return
    _in_general(ufunc, target, other, True, target)


def _at_hand_if_small(array: Any, other: Handle, device: Any) -> Any:
    """The other operand's ndarray, if it is at hand and the result will be small."""
    second = other.host
    if other.device is not device or (second is None and (second := other.at_hand()) is None):
        return None
    limit = device.min_kernel_size
    is_small = array.size * second.size < limit or _size_of(array.shape, second.shape) < limit
    return second if is_small else None


@lru_cache(maxsize=1024)
def _size_of(shape: Shape, other: Shape) -> int:
    return prod(broadcast_shapes(shape, other))


def _slowly(ufunc: np.ufunc, first: Handle, other: Any, is_first: bool, out: Any) -> Handle:
    """For what `record_quickly` has refused, with a first operand in a storage."""
    if type(other) is Handle and other.form is None:
        return _with_host_operand(ufunc, first, other, is_first, out)
    return _in_general(ufunc, first, other, is_first, out)


def _with_host_operand(
    ufunc: np.ufunc, first: Handle, other: Handle, is_first: bool, out: Any
) -> Handle:
    """Of two tensors, one or both of which may be small ones in host memory."""
    device = first.device
    # In a trace nothing is small, and an array in host memory has first to join it.
    if other.device is not device or not 0 < device.min_kernel_size <= _size_of(
        first.shape, other.shape
    ):
        return _in_general(ufunc, first, other, is_first, out)
    if first.host is not None and not first.host.ndim:
        first, other, is_first = other, first, not is_first
    second: Any = other
    if other.host is not None:
        second = host.snapshot(other) if other.host.ndim else other.host[()]
    first = first if first.host is None else host.snapshot(first)
    quick = record_quickly(ufunc, first, second, is_first, out)
    return quick or _in_general(ufunc, first, second, is_first, out)


def _in_general(ufunc: np.ufunc, first: Handle, other: Any, is_first: bool, out: Any) -> Handle:
    operands = (first,) if other is None else (first, other) if is_first else (other, first)
    return elementwise.call(ufunc, operands, out)[0]
