"""Memory that comes as a file descriptor: a dma-buf, another API's export, or a mappable file."""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import stat
import struct
import sys
import weakref
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from clarray._runtime import extensions, host_memory
from clarray._runtime.pool import Allocation, Block, access_flags
from clarray._runtime.storage import Fence, MemoryImportError, Storage

if TYPE_CHECKING:
    from clarray._runtime.device import Device

KINDS = ("fd", "dma_buf", "dma_buf_protected", "opaque_fd")

# From linux/dma-buf.h.
_SYNC_IOCTL = 0x40086200
_SYNC_READ, _SYNC_WRITE, _SYNC_END = 1, 2, 4


def sources(device: Device) -> tuple[str, ...]:
    if sys.platform == "win32":
        return ()
    offered, can_map = device.extensions, "host" in host_memory.sources(device)
    has_arm = "cl_arm_import_memory_dma_buf" in offered
    accepted = (
        can_map,
        can_map or has_arm or "cl_khr_external_memory_dma_buf" in offered,
        has_arm and "cl_arm_import_memory_protected" in offered,
        "cl_khr_external_memory_opaque_fd" in offered,
    )
    return tuple(kind for kind, is_accepted in zip(KINDS, accepted) if is_accepted)


def size_of(descriptor: int, kind: str) -> int | None:
    """The bytes behind a descriptor; None for an opaque one, which doesn't tell."""
    try:
        status = os.fstat(descriptor)
    except (OSError, OverflowError) as error:
        raise MemoryImportError(f"descriptor {descriptor} is not open: {error}") from None
    if kind == "opaque_fd":
        return None
    if stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode) or not status.st_size:
        raise MemoryImportError(f"descriptor {descriptor} holds no memory: read it, then asarray()")
    return status.st_size


def import_descriptor(
    device: Device, descriptor: int, kind: str, nbytes: int
) -> tuple[Storage, bool]:
    """A storage over the first `nbytes`, and whether it is writable. The caller keeps its fd."""
    import fcntl

    status = os.fstat(descriptor)
    is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR
    own = _Descriptor(descriptor, is_writable)
    try:
        if kind.startswith("dma_buf") and "cl_arm_import_memory_dma_buf" in device.extensions:
            allocation, fences = _through_arm(device, own, nbytes, kind == "dma_buf_protected")
        elif kind == "opaque_fd" or f"cl_khr_external_memory_{kind}" in device.extensions:
            allocation, fences = _through_khronos(device, own, nbytes, kind)
        else:
            allocation, fences = _through_mmap(device, own, nbytes)
    except (OSError, extensions.DriverError) as error:
        raise MemoryImportError(
            f"descriptor {descriptor} can't be imported as {kind}: {error}"
        ) from error
    place = ((status.st_dev, status.st_ino), 0)
    storage = Storage.imported(device, Block(allocation), nbytes, place, *fences)
    storage.is_protected = kind == "dma_buf_protected"
    return storage, is_writable


class _Descriptor:
    """A duplicate, so that the user may close theirs."""

    def __init__(self, original: int, is_writable: bool) -> None:
        self.number, self.is_writable = os.dup(original), is_writable
        self.closer = weakref.finalize(self, os.close, self.number)

    def sync(self, is_end: bool = False) -> None:
        """Tell a dma-buf's exporter that access by the CPU starts or ends."""
        import fcntl

        flags = _SYNC_READ | _SYNC_WRITE * self.is_writable | _SYNC_END * is_end
        fcntl.ioctl(self.number, _SYNC_IOCTL, struct.pack("Q", flags))


def _through_arm(
    device: Device, own: _Descriptor, nbytes: int, is_protected: bool
) -> tuple[Allocation, list[Fence]]:
    properties = [extensions.ARM_TYPE, extensions.ARM_DMA_BUF]
    properties += [extensions.ARM_PROTECTED, True] * is_protected
    number, flags = ctypes.c_int(own.number), access_flags(own.is_writable)
    buffer = extensions.import_arm(device, flags, properties, ctypes.addressof(number), nbytes)
    # The driver only borrows the descriptor, so a fence that does nothing keeps it open.
    return Allocation(buffer, None), [Fence(lambda: own)]


def _through_khronos(
    device: Device, own: _Descriptor, nbytes: int, kind: str
) -> tuple[Allocation, list[Fence]]:
    code = extensions.KHR_OPAQUE_FD if kind == "opaque_fd" else extensions.KHR_DMA_BUF
    buffer = extensions.import_khr(device, access_flags(own.is_writable), code, own.number, nbytes)
    own.closer.detach()
    acquire, release = (
        partial(extensions.hand_over, device, v, buffer) for v in ("Acquire", "Release")
    )
    return Allocation(buffer, None), [Fence(acquire, release)]


def _through_mmap(device: Device, own: _Descriptor, nbytes: int) -> tuple[Allocation, list[Fence]]:
    access = mmap.ACCESS_WRITE if own.is_writable else mmap.ACCESS_READ
    mapping = mmap.mmap(own.number, nbytes, access=access)
    allocation = host_memory.wrap(device, np.frombuffer(mapping, np.uint8), mapping)
    assert allocation is not None
    try:
        own.sync()
    except OSError as error:
        if error.errno not in (errno.ENOTTY, errno.EINVAL, errno.ENOSYS):
            raise
        return allocation, []  # Not a dma-buf: ordinary memory, which is always coherent.
    own.sync(is_end=True)
    # Hiding the memory sends every host access through the queue, and so through the fence.
    return Allocation(allocation.buffer, None), [Fence(own.sync, partial(own.sync, is_end=True))]
