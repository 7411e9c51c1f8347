"""Ways to let a device work in host memory. Each is tried before it is trusted."""

from __future__ import annotations

import contextlib
import mmap
import os
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from clarray._dtypes import NDArray
from clarray._layout import address, bytes_at, layout_of
from clarray._runtime import extensions
from clarray._runtime.errors import MemoryImportError
from clarray._runtime.pool import ALIGNMENT, Allocation, access_flags, aligned_bytes, buffer_over
from clarray._runtime.queue import cached_until_closed

if TYPE_CHECKING:
    import pyopencl as cl

    from clarray._runtime.device import Device
    from clarray._runtime.storage import Place

Wrapper = Callable[["Device", NDArray], "cl.Buffer"]


class SharedMemory:
    """The owner of a `shared_empty` array that a GPU's driver allocated."""

    def __init__(self, device: Device, allocation: Allocation) -> None:
        self.device, self.allocation = device, allocation


_shared: weakref.WeakValueDictionary[int, SharedMemory] = weakref.WeakValueDictionary()
_files: weakref.WeakKeyDictionary[mmap.mmap, dict[int, Place | None]] = weakref.WeakKeyDictionary()
"""For each mapping, by its address (resizing moves it): where it starts in its file."""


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
        return Allocation(
            buffer, bytes_at(address(memory), memory.size, found, array.flags.writeable)
        )
    wrapper = _wrapper(device)
    if wrapper is None:
        return None
    # Drivers copy memory that is not aligned. Rounding out stays within the array's own pages.
    unit = mmap.PAGESIZE if device.target.is_gpu else ALIGNMENT
    start, stop = extent_of(array)
    start, stop = start - start % unit, stop + -stop % unit
    memory = bytes_at(start, stop - start, (owner, array), array.flags.writeable)
    try:
        return Allocation(wrapper(device, memory), memory)
    except extensions.errors() as error:
        raise MemoryImportError(
            f"{device} refused this memory ({error}): use copy_in() or asarray()"
        ) from error


def file_locator(array: NDArray, origin: int) -> Callable[[], Place | None] | None:
    """If the array lies in a mapping, a function that tells where `origin` is in its file."""
    owner: Any = array
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return None if owner is None else partial(_place_in_file, owner, origin)


def _place_in_file(mapping: mmap.mmap, origin: int) -> Place | None:
    start, known = address(np.frombuffer(mapping, np.uint8)), _files.setdefault(mapping, {})
    if start not in known:
        known[start] = _look_up_mapping(start)
    found = known[start]
    return found and (found[0], found[1] + origin - start)


def _look_up_mapping(inside: int) -> Place | None:
    """An mmap object doesn't tell which file it maps, but Linux does."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as lines:
        for line in lines:
            addresses, permissions, position, numbers, inode = line.split(None, 5)[:5]
            start, stop = (int(number, 16) for number in addresses.split(b"-"))
            if start <= inside < stop and permissions.endswith(b"s") and int(inode):
                file_system = os.makedev(*(int(number, 16) for number in numbers.split(b":")))
                return (file_system, int(inode)), int(position, 16) + inside - start
    return None


def allocate_shared(device: Device, nbytes: int) -> NDArray | None:
    """Bytes that the device can import, if there are such."""
    pool, wanted = device.queue.pool, f"{nbytes:,} bytes of shared memory"
    pool.check_buffer_size(nbytes)
    if _wrapper(device) is not None:
        with device.lock:
            return pool.insist(partial(aligned_bytes, nbytes, mmap.PAGESIZE), wanted)
    allocator = _allocator(device)
    if allocator is None:
        return None
    size = nbytes + -nbytes % ALIGNMENT or ALIGNMENT
    with device.lock:
        owner = SharedMemory(device, pool.insist(partial(allocator, device, size), wanted))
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


@cached_until_closed
def _wrapper(device: Device) -> Wrapper | None:
    """How to make a buffer over any host memory."""
    if device.shares_memory:
        return _use_host_pointer
    candidates: list[Wrapper] = [] if device.settings.as_gpu else [_use_host_pointer]
    if "cl_arm_import_memory_host" in device.extensions:
        candidates.insert(0, _import_arm)
    memory = aligned_bytes(mmap.PAGESIZE, mmap.PAGESIZE)
    for candidate in candidates:
        with device.lock, contextlib.suppress(*extensions.errors()):
            if device.queue.shares(candidate(device, memory), memory):
                return candidate
    return None


@cached_until_closed
def _allocator(device: Device) -> Callable[[Device, int], Allocation] | None:
    """How to get host memory from the driver that kernels work in directly."""
    allocator = (
        _nvidia_allocation if "cl_nv_create_buffer" in device.extensions else pinned_allocation
    )
    with device.lock, contextlib.suppress(*extensions.errors()):
        buffer, memory = allocator(device, mmap.PAGESIZE)
        assert memory is not None
        if device.queue.shares(buffer, memory):
            return allocator
    return None
