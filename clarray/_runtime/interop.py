"""Exchanging buffers with users' own pyopencl code."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from clarray._layout import Layout, address
from clarray._runtime.device import Device, device_of_context
from clarray._runtime.pool import Allocation, Block
from clarray._runtime.storage import HOST, Fence, MemoryImportError, Storage

if TYPE_CHECKING:
    import pyopencl as cl


def is_opencl_memory(memory: Any) -> bool:
    # If pyopencl, or its arrays, were never imported, then this is not one of them.
    cl, arrays = sys.modules.get("pyopencl"), sys.modules.get("pyopencl.array")
    return bool(cl and isinstance(memory, cl.MemoryObjectHolder)) or bool(
        arrays and isinstance(memory, arrays.Array)
    )


def import_buffer(
    memory: Any, device: Device | None, queue: cl.CommandQueue | None
) -> tuple[Storage, Layout | None, bool]:
    """A storage over a Buffer, Array or cl_mem; an Array's layout; and whether it is writable."""
    import pyopencl as cl
    import pyopencl.array

    layout, fences, buffer = None, [], memory
    if isinstance(memory, pyopencl.array.Array):
        layout = Layout(memory.dtype, memory.shape, memory.strides, memory.offset)
        buffer, queue = memory.base_data, queue or memory.queue
        fences.append(Fence(memory.finish))
    elif isinstance(memory, int):
        buffer = cl.Buffer.from_int_ptr(memory) if memory else None
    if not isinstance(buffer, cl.MemoryObjectHolder) or buffer.type != cl.mem_object_type.BUFFER:
        raise MemoryImportError(f"{buffer!r} is not an OpenCL buffer: copy it into one first")
    if device is None:
        device = device_of_context(buffer.context, None if queue is None else queue.device)
    elif device.queue.context != buffer.context:
        raise MemoryImportError(
            f"the buffer belongs to another OpenCL context than {device}: "
            "pass that context as the array's `device`"
        )
    if queue is not None:
        fences.append(Fence(queue.finish))
    place = _place_of(buffer)
    storage = Storage.imported(device, Block(Allocation(buffer, None)), buffer.size, place, *fences)  # type: ignore[arg-type]
    return storage, layout, not buffer.flags & cl.mem_flags.READ_ONLY


def _place_of(buffer: Any) -> tuple[Hashable, int]:
    import pyopencl as cl

    if buffer.flags & cl.mem_flags.USE_HOST_PTR:
        return HOST, address(buffer.get_host_array((1,), "u1"))
    parent = buffer.associated_memobject
    return (parent.int_ptr, buffer.offset) if parent else (buffer.int_ptr, 0)


def export_array(storage: Storage, layout: Layout, queue: cl.CommandQueue | None) -> Any:
    """A pyopencl Array over an exposed storage. clarray waits for `queue` before each use."""
    import pyopencl.array

    queue = queue or storage.device.queue.commands
    fence = Fence(queue.finish)
    if fence not in storage.fences:
        storage.fences += (fence,)
    buffer = storage.allocated().buffer
    return pyopencl.array.Array(
        queue, layout.shape, layout.dtype, strides=layout.strides, data=buffer, offset=layout.offset
    )


def check_context(device: Device, queue: cl.CommandQueue | None) -> None:
    if queue is not None and queue.context != device.queue.context:
        raise ValueError(
            "the queue belongs to another OpenCL context than the array: "
            "use x.to_device(queue), or create the array with device=queue"
        )
