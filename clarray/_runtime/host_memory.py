"""Ways to let a device work in host memory. Each is tried before it is trusted."""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from clarray._dtypes import NDArray
from clarray._layout import address, bytes_at, layout_of
from clarray._runtime import extensions
from clarray._runtime.pool import ALIGNMENT, Allocation, access_flags, aligned_bytes, buffer_over

if TYPE_CHECKING:
    import pyopencl as cl

    from clarray._runtime.device import Device

Wrapper = Callable[["Device", NDArray], "cl.Buffer"]


class SharedMemory:
    """The owner of a `shared_empty` array that a GPU's driver allocated."""

    def __init__(self, device: Device, allocation: Allocation) -> None:
        self.device, self.allocation = device, allocation


_shared: weakref.WeakValueDictionary[int, SharedMemory] = weakref.WeakValueDictionary()


def sources(device: Device) -> tuple[str, ...]:
    if _wrapper(device) is not None:
        return "host", "shared_empty"
    return ("shared_empty",) if _allocator(device) is not None else ()


def extent_of(array: NDArray) -> tuple[int, int]:
    """The addresses of an array's first byte and of the one after its last."""
    start, stop = layout_of(array).span
    return address(array) + start, address(array) + stop


def wrap(device: Device, array: NDArray, owner: object) -> Allocation | None:
    """A buffer that includes the array's memory; None if the device can't share it."""
    if (found := find_shared(device, array)) is not None:
        buffer, memory = found.allocation
        assert memory is not None
        return Allocation(buffer, bytes_at(address(memory), memory.size, found))
    wrapper = _wrapper(device)
    if wrapper is None:
        return None
    # Drivers copy memory that is not aligned. Rounding out stays within the array's own pages.
    unit = mmap.PAGESIZE if device.target.is_gpu else ALIGNMENT
    start, stop = extent_of(array)
    start, stop = start - start % unit, stop + -stop % unit
    memory = bytes_at(start, stop - start, (owner, array), array.flags.writeable)
    return Allocation(wrapper(device, memory), memory)


def allocate_shared(device: Device, nbytes: int) -> NDArray | None:
    """Bytes that the device can import, if there are such."""
    device.queue.pool.check_size(nbytes)
    if _wrapper(device) is not None:
        return aligned_bytes(nbytes, mmap.PAGESIZE)
    allocator = _allocator(device)
    if allocator is None:
        return None
    owner = SharedMemory(device, allocator(device, nbytes + -nbytes % ALIGNMENT or ALIGNMENT))
    assert owner.allocation.memory is not None
    _shared[id(owner)] = owner
    return bytes_at(address(owner.allocation.memory), nbytes, owner)


def find_shared(device: Device, array: NDArray) -> SharedMemory | None:
    start, stop = extent_of(array)
    for owner in list(_shared.values()):
        assert owner.allocation.memory is not None
        first, last = extent_of(owner.allocation.memory)
        if owner.device is device and first <= start and stop <= last:
            return owner
    return None


def pinned_allocation(device: Device, nbytes: int) -> Allocation:
    import pyopencl as cl

    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
    return _mapped(device, cl.Buffer(device.queue.context, flags, nbytes), nbytes)


def _nvidia_allocation(device: Device, nbytes: int) -> Allocation:
    return _mapped(device, extensions.host_buffer_nv(device, access_flags(True), nbytes), nbytes)


def _mapped(device: Device, buffer: cl.Buffer, nbytes: int) -> Allocation:
    import pyopencl as cl

    flags = cl.map_flags.READ | cl.map_flags.WRITE
    map_buffer: Any = cl.enqueue_map_buffer  # Its stub is wrong.
    memory, _ = map_buffer(device.queue.commands, buffer, flags, 0, (nbytes,), np.uint8)
    return Allocation(buffer, memory)


def _use_host_pointer(device: Device, memory: NDArray) -> cl.Buffer:
    return buffer_over(device.queue.context, memory)


def _import_arm(device: Device, memory: NDArray) -> cl.Buffer:
    flags, kind = access_flags(memory.flags.writeable), (extensions.ARM_TYPE, extensions.ARM_HOST)
    return extensions.import_arm(device, flags, kind, address(memory), memory.size)


@cache
def _wrapper(device: Device) -> Wrapper | None:
    """How to make a buffer over any host memory."""
    if device.shares_memory:
        return _use_host_pointer
    candidates: list[Wrapper] = [] if device.settings.as_gpu else [_use_host_pointer]
    if "cl_arm_import_memory_host" in device.extensions:
        candidates.insert(0, _import_arm)
    memory = aligned_bytes(mmap.PAGESIZE, mmap.PAGESIZE)
    with device.lock:
        return next((c for c in candidates if device.queue.shares(c(device, memory), memory)), None)


@cache
def _allocator(device: Device) -> Callable[[Device, int], Allocation] | None:
    """How to get host memory from the driver that kernels work in directly."""
    allocator = (
        _nvidia_allocation if "cl_nv_create_buffer" in device.extensions else pinned_allocation
    )
    buffer, memory = allocator(device, mmap.PAGESIZE)
    assert memory is not None
    with device.lock:
        return allocator if device.queue.shares(buffer, memory) else None
