"""A ufunc of one or two operands and one result, by short cuts: the general path would show."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from clarray._core import elementwise, host
from clarray._core.handle import Handle, host_handle, new_handle
from clarray._core.numbers import TracedNumber
from clarray._engine.step import Step
from clarray._engine.tape import tape_of
from clarray._layout import Form, Shape, broadcast_shapes
from clarray._runtime.counters import counters

_ndarray = np.ndarray


def apply(ufunc: np.ufunc, first: Handle, other: Any, is_first: bool = True) -> Handle:
    """A new tensor. `other` is a handle, a number, or None for a ufunc of one operand.

    Unless `is_first`, the other operand is the left one.
    """
    device, array = first.device, first.host
    if array is None and (first.storage.near is None or (array := first.at_hand()) is None):  # type: ignore[union-attr]
        return _recorded(ufunc, first, other, is_first, None)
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
        _recorded(ufunc, target, other, True, target)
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


def _recorded(ufunc: np.ufunc, first: Handle, other: Any, is_first: bool, out: Any) -> Handle:
    """For a first operand in a storage. `out` is None, or that operand."""
    device = first.device
    described: Any = type(other)
    if described is Handle:
        if other.form is None or other.device is not device:
            return _with_host_operand(ufunc, first, other, is_first, out)
        described = other.form
    found = _usual_step(
        ufunc, first.form, described, is_first, out is None, device.target.has_float64
    )
    if found is None or (out is not None and device.has_outside_memory and out.storage.exposures):
        return _in_general(ufunc, first, other, is_first, out)
    step, form, nbytes, number_type = found
    tape = device.tape or tape_of(device)
    if step.size < device.min_kernel_size and not host.follows_pending_work(tape, first):
        return _in_general(ufunc, first, other, is_first, out)
    if number_type is not None:
        try:
            other = number_type(other)
        except OverflowError:
            return _in_general(ufunc, first, other, is_first, out)
    result = out or new_handle(device, form, nbytes)
    operands = (first,) if other is None else (first, other) if is_first else (other, first)
    tape.record(step, result, operands, out is None)
    return result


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
    return _recorded(
        ufunc, first if first.host is None else host.snapshot(first), second, is_first, out
    )


@lru_cache(maxsize=8192)
def _usual_step(
    ufunc: np.ufunc, form: Form, other: Any, is_first: bool, is_new: bool, has_float64: bool
) -> tuple[Step, Form, int, type | None] | None:
    """The step, its result's form and bytes, and the type that a number operand takes."""
    if ufunc is np.power or other is TracedNumber:
        return None
    described = ((form, other) if is_first else (other, form))[: ufunc.nin]
    into = None if is_new else form
    recipe = elementwise.recipe_for(ufunc, described, into, elementwise.USUAL, None, has_float64)
    if not recipe.steps or not recipe.size:
        return None
    has_number = ufunc.nin == 2 and isinstance(other, type)
    return *recipe.steps[0], recipe.loop[is_first].type if has_number else None


def _in_general(ufunc: np.ufunc, first: Handle, other: Any, is_first: bool, out: Any) -> Handle:
    operands = (first,) if other is None else (first, other) if is_first else (other, first)
    return elementwise.call(ufunc, operands, out)[0]
