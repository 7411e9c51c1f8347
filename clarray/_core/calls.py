"""Recording the steps that don't fuse: kernels written by hand, and NumPy's own functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from clarray import _ops as ops
from clarray._core import elementwise, host
from clarray._core.handle import Handle
from clarray._engine.step import Callee, Step
from clarray._engine.tape import tape_of
from clarray._layout import Form, Layout, dense


def call(callee: Callee, inputs: Sequence[Handle], layout: Layout) -> Handle:
    """A new tensor with this dense layout, all of which the callee writes.

    Inputs are on the device, as `on_device` and `in_c_order` give them. A callee should come from a
    cache, since plans are found again by its identity.
    """
    result = Handle.unwritten(inputs[0].device, layout)
    _record(callee, inputs, result, False)
    return result


def update(callee: Callee, inputs: Sequence[Handle], target: Handle) -> None:
    """Let the callee change a tensor on the device, which none of the inputs overlaps."""
    _record(callee, inputs, target, True)


def on_device(handle: Handle) -> Handle:
    """The same values in a storage, a whole number of items apart."""
    host.join_trace(handle)
    steps = (handle.offset, *handle.strides)
    is_usable = handle.host is None and all(step % handle.dtype.itemsize == 0 for step in steps)
    return handle if is_usable else _dense_copy(handle)


def in_c_order(handle: Handle) -> Handle:
    """The same values in a storage, in C order, from a multiple of 16 bytes."""
    host.join_trace(handle)
    is_usable = handle.host is None and handle.offset % 16 == 0 and handle.layout.is_contiguous("C")
    return handle if is_usable else _dense_copy(handle)


def _dense_copy(handle: Handle) -> Handle:
    if handle.host is not None:  # It goes up with the next flush, so nothing waits for it.
        copy = Handle(handle.device, np.array(handle.host, order="C"))
        copy.move_to_device()
        return copy
    layout = dense(handle.dtype, handle.shape)
    return elementwise.assign(Handle.unwritten(handle.device, layout), handle)


def _record(callee: Callee, inputs: Sequence[Handle], out: Handle, is_update: bool) -> None:
    step = _step(callee, is_update, *[handle.form for handle in (*inputs, out)])
    tape_of(out.device).record(step, out, inputs)


@lru_cache(maxsize=1024)
def _step(callee: Callee, is_update: bool, *forms: Form) -> Step:
    inputs, out = tuple(form.layout for form in forms[:-1]), forms[-1].layout
    return Step(ops.CALL, out.shape, inputs, (), out.dtype, out, callee=callee, is_update=is_update)
