"""The host tier: letting NumPy work on tensors, and taking over the arrays that it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from clarray._core.handle import BORROWED, Handle, host_handle, new_handle
from clarray._core.mirror import REFUSALS, Mirror, guard
from clarray._dtypes import DType, NDArray, checked
from clarray._engine.tape import Tape, tape_of
from clarray._layout import Form, Layout, Shape, address, dense, formed, layout_of, order_like
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.shadow import PAGE
from clarray._runtime.storage import UNUSED, copy_on_host

# Small steps on a pending result, or on a GPU's memory, are recorded: a row's statistics then stay
# in the kernel that uses them, and nothing waits. After this many in a row the program has plainly
# moved on to small work.
_MAX_SMALL_STEPS = 32
_MAX_SNAPSHOTS = 16


def upload(device: Device, array: NDArray, dtype: Any = None, order: str = "K") -> Handle:
    """A tensor with a copy of a host array."""
    dtype = checked(array.dtype if dtype is None else dtype)
    if array.size < device.min_kernel_size:
        return Handle(device, np.array(array, dtype, order=order))  # type: ignore[call-overload]
    layout = dense(dtype, array.shape, order_like(layout_of(array), order))
    handle = Handle.unwritten(device, layout)
    assert handle.storage is not None
    if device.shares_memory:
        copy_on_host(layout.over(handle.storage.memory()), array, "to the device")
        counters.bytes_to_device += layout.nbytes
    else:
        device.queue.pool.check_size(layout.nbytes)
        in_order = np.ascontiguousarray(array.transpose(layout.order), dtype)
        handle.storage.upload(0, in_order.reshape(-1).view(np.uint8))
    return handle


def adopt(device: Device, result: Any) -> Handle:
    """A tensor for an array or scalar that NumPy has just made, and nothing else refers to."""
    array = np.asarray(result)
    if array.size < device.min_kernel_size and array.dtype.isnative and array.flags.writeable:
        checked(array.dtype)
        return host_handle(device, array)
    return upload(device, array)


def snapshot(handle: Handle) -> Handle:
    """A host operand as it is now, laid out as `Layout.packed`, for a kernel to read later."""
    array, root = handle.host, handle.parent or handle
    assert array is not None
    if root.snapshots is BORROWED or array.size >= handle.device.min_kernel_size:
        return _packed_copy(handle.device, array)
    key, contents = (address(array), array.shape, array.strides, array.dtype), array.tobytes()
    known = root.snapshots and root.snapshots.get(key)
    if known and known[0] == contents:
        return known[1]
    if root.snapshots is None or len(root.snapshots) >= _MAX_SNAPSHOTS:
        root.snapshots = {}
    copy = _packed_copy(handle.device, array)
    root.snapshots[key] = contents, copy
    return copy


def _packed_copy(device: Device, array: NDArray) -> Handle:
    form, order, stored = _packing(array.dtype, array.shape, array.strides)
    in_order = array[stored].transpose(order)
    if in_order.size >= max(device.min_kernel_size, 1 << 15):
        copy = upload(device, in_order, order="C")
        copy.form = form
    else:
        copy = new_handle(device, form, in_order.nbytes)
        copy.storage.staged = in_order.flatten().view(np.uint8)  # type: ignore[union-attr]
    return copy


@lru_cache(maxsize=1024)
def _packing(dtype: DType, shape: Shape, strides: Shape) -> tuple[Form, Shape, Any]:
    """A packed copy's form, its axes from the outermost, and the index that undoes broadcasting."""
    layout = Layout(dtype, shape, strides)
    stored = (*(slice(None if stride else 1) for stride in strides), ...)
    return formed(layout.packed())[0], layout.order, stored


def prefers_host(device: Device, size: int, inputs: Iterable[Any], out: Handle | None) -> bool:
    """Whether work on `size` elements should run in NumPy now, rather than be recorded."""
    if size == 0 or (out is not None and out.host is not None):
        return True
    if size >= device.min_kernel_size:
        return False
    tape, is_pending, distant_bytes = tape_of(device), False, 0
    storages = []
    for handle in (*inputs, out):
        if type(handle) is not Handle or (storage := handle.storage) is None:
            continue
        if storage.is_protected:
            return False
        storages.append(storage)
        is_pending |= storage.is_stale or (handle is out and storage.slot != UNUSED)
        if not (storage.is_on_host or storage.is_blank):
            if not storage.can_be_near:
                return False
            start, stop = handle.layout.span  # All of it moves, which may be far more than is used.
            shadow = storage.shadow
            distant_bytes += shadow.absent_bytes(start, stop) if shadow else stop - start
    if is_pending or distant_bytes:
        tape.small_steps += 1
        # Fetching may cost as much as the kernels for the small steps so far have.
        if tape.small_steps <= _MAX_SMALL_STEPS or distant_bytes > tape.small_steps * 4 * PAGE:
            return False
        tape.flush("small operations went on in NumPy")
    for storage in storages:
        tape.bring_near(storage)
    return True


def follows_pending_work(tape: Tape, operand: Any) -> bool:
    """The most common case in which `prefers_host` would have a small step recorded."""
    storage = operand.storage
    if (storage.is_stale or not storage.is_on_host) and tape.small_steps < _MAX_SMALL_STEPS:
        tape.small_steps += 1
        return True
    return False


def run(
    device: Device,
    function: Callable[..., Any],
    operands: Sequence[Any],
    out: Handle | None = None,
    **options: Any,
) -> tuple[Handle, ...]:
    """Do an operation in NumPy, and return its results or `out`."""
    if out is not None and out.size:
        tape_of(device).refuse_in_trace("An operator can write only to ClArrays, through kernels.")
    counters.host_ops += 1
    is_on_host = all(x.host is not None for x in operands if type(x) is Handle)
    if is_on_host and out is None and device.min_kernel_size:  # So it is open, and in no trace.
        arrays = [x.host if type(x) is Handle else x for x in operands]
        return _adopted(device, function(*arrays, **options))
    with guard(device):
        mirror = Mirror([x for x in operands if type(x) is Handle], [out] if out else [], True)
        arrays = [mirror.array(x) if type(x) is Handle else x for x in operands]
        if out is not None:
            try:
                function(*arrays, out=mirror.array(out), **options)
            except REFUSALS:
                mirror.restore_blanks()
                raise
            mirror.write_back()
            return (out,)
        results = function(*arrays, **options)
    return _adopted(device, results)


def _adopted(device: Device, results: Any) -> tuple[Handle, ...]:
    if type(results) is tuple:
        return tuple([adopt(device, each) for each in results])
    return (adopt(device, results),)
