"""Memory that comes as a file descriptor: a dma-buf, another API's export, or a mappable file."""

from __future__ import annotations

import contextlib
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
from clarray._runtime.errors import MemoryImportError
from clarray._runtime.pool import Allocation, Block, access_flags
from clarray._runtime.storage import Fence, Storage

if TYPE_CHECKING:
    from clarray._runtime.device import Device

KINDS = ("fd", "dma_buf", "dma_buf_protected", "opaque_fd")

# From linux/dma-buf.h.
_SYNC_IOCTL = 0x40086200
_SYNC_READ, _SYNC_WRITE, _SYNC_END = 1, 2, 4
# From linux/fcntl.h: F_SEAL_WRITE and F_SEAL_FUTURE_WRITE.
_WRITE_SEALS = 0x08 | 0x10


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


def size_of(descriptor: int, kind: str, wanted: int | None) -> int:
    """How many bytes to import: as many as wanted, or else all."""
    try:
        status = os.fstat(descriptor)
    except (OSError, OverflowError) as error:
        raise MemoryImportError(f"descriptor {descriptor} is not open: {error}") from None
    if wanted is not None and wanted <= 0:
        raise MemoryImportError(f"size must be positive, not {wanted}")
    if kind == "opaque_fd":
        if wanted is None:
            raise MemoryImportError("an opaque descriptor does not tell its size: give size=")
        return wanted
    held = status.st_size
    if not held and kind.startswith("dma_buf"):
        with contextlib.suppress(OSError):  # Older kernels tell a dma-buf's size only this way.
            held = os.lseek(descriptor, 0, os.SEEK_END)
    if stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode) or not held:
        raise MemoryImportError(f"descriptor {descriptor} holds no memory: read it, then asarray()")
    if wanted is not None and wanted > held:
        raise MemoryImportError(f"descriptor {descriptor} holds {held} bytes, not {wanted}")
    return wanted or held


def import_descriptor(device: Device, descriptor: int, kind: str, nbytes: int) -> Storage:
    """A storage over the first `nbytes`. The caller keeps its descriptor."""
    status = os.fstat(descriptor)
    # An opaque descriptor is only a name for the memory, so its mode says nothing.
    is_writable = kind == "opaque_fd" or _allows_writing(descriptor)
    try:
        with contextlib.ExitStack() as on_failure:
            own = _Descriptor(descriptor, is_writable)
            on_failure.callback(own.closer)  # A traceback would keep it open.
            if kind.startswith("dma_buf") and "cl_arm_import_memory_dma_buf" in device.extensions:
                allocation, fences = _through_arm(device, own, nbytes, kind == "dma_buf_protected")
            elif f"cl_khr_external_memory_{kind}" in device.extensions:
                allocation, fences = _through_khronos(device, own, nbytes, kind)
            else:
                allocation, fences = _through_mmap(device, own, nbytes)
            on_failure.pop_all()
    except (OSError, extensions.DriverError) as error:
        raise MemoryImportError(
            f"descriptor {descriptor} can't be imported as {kind}: {error}"
        ) from error
    storage = Storage.imported(device, Block(allocation), nbytes, is_writable, *fences)
    storage.place_in_file = lambda: ((status.st_dev, status.st_ino), 0)
    storage.is_protected = kind == "dma_buf_protected"
    return storage


def _allows_writing(descriptor: int) -> bool:
    import fcntl

    with contextlib.suppress(OSError, AttributeError):  # Only Linux's memory files have seals.
        if fcntl.fcntl(descriptor, fcntl.F_GET_SEALS) & _WRITE_SEALS:
            return False
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR


class _Descriptor:
    """A duplicate, so that the user may close theirs."""

    mapped: Allocation | None = None
    """Kept alive here, since a driver may only borrow the mapping."""

    def __init__(self, original: int, is_writable: bool) -> None:
        self.number, self.is_writable = os.dup(original), is_writable
        self.closer = weakref.finalize(self, os.close, self.number)

    def sync(self, is_end: bool = False) -> None:
        """Tell a dma-buf's exporter that access by the CPU starts or ends."""
        import fcntl

        flags = _SYNC_READ | _SYNC_WRITE * self.is_writable | _SYNC_END * is_end
        while True:
            # The ioctl's documentation asks for a retry on EINTR and EAGAIN.
            with contextlib.suppress(InterruptedError, BlockingIOError):
                fcntl.ioctl(self.number, _SYNC_IOCTL, struct.pack("Q", flags))
                return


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
    own.closer.detach()  # The driver owns the descriptor now.
    acquire = partial(extensions.hand_over, device, "Acquire", buffer)
    release = partial(extensions.hand_over, device, "Release", buffer)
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
    own.mapped = allocation
    # Hiding the memory sends every host access through the queue, and so through the fence.
    return Allocation(allocation.buffer, None), [Fence(own.sync, partial(own.sync, is_end=True))]
