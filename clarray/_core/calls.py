"""Recording the steps that don't fuse: kernels written by hand, and NumPy's own functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from clarray import _ops as ops
from clarray._codegen.handwritten import Procedure
from clarray._core import elementwise, host
from clarray._core.handle import Handle, new_handle
from clarray._engine import execute
from clarray._engine.plan import About, Launch
from clarray._engine.step import Callee, Step
from clarray._engine.tape import tape_of
from clarray._layout import Form, Layout, dense, formed
from clarray._runtime import timeline
from clarray._runtime.callers import user_line


def call(callee: Callee, inputs: Sequence[Handle], layout: Layout) -> Handle:
    """A new tensor with this dense layout, all of which the callee writes.

    Inputs are on the device, as `on_device` and `in_c_order` give them. A callee should come from a
    cache, since plans are found again by its identity.
    """
    result = new_handle(inputs[0].device, *_form_and_size(layout))
    _record(callee, inputs, result, False)
    return result


def call_ahead(procedure: Procedure, source: Handle, layout: Layout) -> Handle:
    """As `call`, for one kernel whose result the host is about to read.

    If the source is ready, the kernel runs before the recorded work, which can so go on fusing.
    """
    device, storage = source.device, source.storage
    assert storage is not None
    with device.lock:
        is_plain = not (storage.is_stale or storage.exposures or storage.is_protected)
        if not is_plain or tape_of(device).is_tracing:
            return call(procedure, [source], layout)
        result = new_handle(device, *_form_and_size(layout))
        (kernel,) = procedure.kernels
        about = About(procedure.name, [0], source.size * source.dtype.itemsize)
        blocks = [storage.allocated(), result.settled().allocated()]
        lines = {0: user_line()} if timeline.listeners else {}
        launch = Launch(kernel, (1,), (source.offset, 0), about)
        execute.start(launch, device.queue, blocks, execute.pack(launch, (), {}), {}, lines)
    return result


def update(
    callee: Callee, inputs: Sequence[Handle], target: Handle, touched: int | None = None
) -> None:
    """Let the callee change a tensor on the device, which none of the inputs overlaps."""
    _record(callee, inputs, target, True, touched)


def on_device(handle: Handle) -> Handle:
    """The same values in a storage, a whole number of items apart, for one step to read."""
    if handle.form is None:
        handle.join_trace()
    if handle.form is None:
        return host.snapshot(handle)
    is_usable = _has_whole_steps(handle.form) and handle.offset % handle.dtype.itemsize == 0
    return handle if is_usable else _dense_copy(handle)


def in_c_order(handle: Handle, alignment: int = 16) -> Handle:
    """As `on_device`, but in C order, from a multiple of so many bytes."""
    if handle.form is None:
        handle.join_trace()
    if handle.form is None:
        assert handle.host is not None
        if not handle.host.flags.c_contiguous:
            handle = Handle(handle.device, np.array(handle.host, order="C"))
        return host.snapshot(handle)
    is_usable = _is_in_c_order(handle.form) and handle.offset % alignment == 0
    return handle if is_usable else _dense_copy(handle)


def _dense_copy(handle: Handle) -> Handle:
    layout = dense(handle.dtype, handle.shape)
    return elementwise.assign(Handle.unwritten(handle.device, layout), handle)


def _record(
    callee: Callee,
    inputs: Sequence[Handle],
    out: Handle,
    is_update: bool,
    touched: int | None = None,
) -> None:
    step = _step(callee, is_update, touched, *[handle.form for handle in (*inputs, out)])
    tape_of(out.device).record(step, out, inputs)


@lru_cache(maxsize=1024)
def _step(callee: Callee, is_update: bool, touched: int | None, *forms: Form) -> Step:
    inputs, out = tuple(form.layout for form in forms[:-1]), forms[-1].layout
    return Step(
        ops.CALL,
        out.shape,
        inputs,
        (),
        out.dtype,
        out,
        callee=callee,
        is_update=is_update,
        touched=touched,
    )


@lru_cache(maxsize=1024)
def _form_and_size(layout: Layout) -> tuple[Form, int]:
    return formed(layout)[0], layout.nbytes


@lru_cache(maxsize=1024)
def _has_whole_steps(form: Form) -> bool:
    return all(stride % form.dtype.itemsize == 0 for stride in form.strides)


@lru_cache(maxsize=1024)
def _is_in_c_order(form: Form) -> bool:
    return form.layout.is_contiguous("C")
