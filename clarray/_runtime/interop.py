"""Exchanging buffers with users' own pyopencl code."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from clarray._layout import Layout, address
from clarray._runtime.device import Device
from clarray._runtime.errors import MemoryImportError
from clarray._runtime.pool import Allocation, Block
from clarray._runtime.selection import device_of_context
from clarray._runtime.storage import HOST, Fence, Storage

if TYPE_CHECKING:
    import pyopencl as cl

# A driver crashes on a bad cl_mem. This catches the likely ones: a descriptor, or a null.
_LEAST_POINTER = 1 << 16


def is_opencl_memory(memory: Any) -> bool:
    # If pyopencl, or its arrays, were never imported, then this is not one of them.
    cl, arrays = sys.modules.get("pyopencl"), sys.modules.get("pyopencl.array")
    return bool(cl and isinstance(memory, cl.MemoryObjectHolder)) or bool(
        arrays and isinstance(memory, arrays.Array)
    )


def import_buffer(
    memory: Any, device: Device | None, queue: cl.CommandQueue | None
) -> tuple[Storage, Layout | None]:
    """A storage over a Buffer, Array or cl_mem, and an Array's layout."""
    import pyopencl as cl
    import pyopencl.array

    layout, fences, buffer = None, [], memory
    if isinstance(memory, pyopencl.array.Array):
        layout = Layout(memory.dtype, memory.shape, memory.strides, memory.offset)
        buffer, queue = memory.base_data, queue or memory.queue
        fences.append(Fence(memory.finish))
        if buffer is None and memory.context is not None:  # It has no elements.
            buffer = cl.Buffer(memory.context, cl.mem_flags.READ_WRITE, 1)
    elif isinstance(memory, int) and _LEAST_POINTER <= memory <= sys.maxsize:
        buffer = cl.Buffer.from_int_ptr(memory)
    if not isinstance(buffer, cl.MemoryObjectHolder) or buffer.type != cl.mem_object_type.BUFFER:
        raise MemoryImportError(f"{buffer!r} is not an OpenCL buffer: copy it into one first")
    if buffer.flags & cl.mem_flags.WRITE_ONLY:
        raise MemoryImportError("kernels may not read a WRITE_ONLY buffer: create it READ_WRITE")
    if queue is not None:
        if not isinstance(queue, cl.CommandQueue) or queue.context != buffer.context:
            raise MemoryImportError(f"{queue!r} is not a queue of the buffer's OpenCL context")
        fences.append(Fence(queue.finish))
    if device is None:
        device = device_of_context(buffer.context, None if queue is None else queue.device)
    elif device.queue.context != buffer.context:
        raise MemoryImportError(
            f"the buffer belongs to another OpenCL context than {device}: "
            "pass that context as the array's `device`"
        )
    block = Block(Allocation(buffer, None))  # type: ignore[arg-type]
    is_writable = not buffer.flags & cl.mem_flags.READ_ONLY
    storage = Storage.imported(device, block, buffer.size, is_writable, *fences)
    if buffer.flags & cl.mem_flags.USE_HOST_PTR:
        storage.places += ((HOST, address(buffer.get_host_array((1,), "u1"))),)
    parent: Any = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    if parent is not None:
        storage.places += ((parent.int_ptr, buffer.offset),)
    return storage, layout


def export_array(storage: Storage, layout: Layout, queue: cl.CommandQueue | None) -> Any:
    """A pyopencl Array over an exposed storage. clarray waits for `queue` before each use."""
    import pyopencl.array

    queue = queue or storage.device.queue.commands
    if not any(getattr(fence.begin, "__self__", None) is queue for fence in storage.fences):
        storage.fences += (Fence(queue.finish),)
    block = storage.allocated()
    array: Any = pyopencl.array.Array(
        queue,
        layout.shape,
        layout.dtype,
        strides=layout.strides,
        data=block.buffer,
        offset=layout.offset,
    )
    array.clarray_block = block  # Not every kind of buffer keeps its host memory alive.
    return array


def check_context(device: Device, queue: cl.CommandQueue | None) -> None:
    if queue is not None and queue.context != device.queue.context:
        raise ValueError(
            "the queue belongs to another OpenCL context than the array: "
            "use x.to_device(queue), or create the array with device=queue"
        )
