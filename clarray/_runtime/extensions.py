"""OpenCL functions that pyopencl does not wrap, reached through the loader that it links."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_ssize_t, c_uint32, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any

from clarray._runtime import queue
from clarray._runtime.queue import cached_until_closed

if TYPE_CHECKING:
    import pyopencl as cl

    from clarray._runtime.device import Device

# cl_arm_import_memory
ARM_TYPE, ARM_HOST, ARM_DMA_BUF, ARM_PROTECTED = 0x40B2, 0x40B3, 0x40B4, 0x40B5
# cl_khr_external_memory
KHR_OPAQUE_FD, KHR_DMA_BUF, KHR_DEVICE_LIST = 0x2060, 0x2067, 0x2051
# cl_nv_create_buffer
_NV_LOCATION_HOST = 1

_STATUS = POINTER(c_int32)
_HAND_OVER = (c_int32, c_void_p, c_uint32, POINTER(c_void_p), c_uint32, c_void_p, c_void_p)
PROTOTYPES = {
    "clImportMemoryARM": ctypes.CFUNCTYPE(
        c_void_p, c_void_p, c_uint64, POINTER(c_ssize_t), c_void_p, c_size_t, _STATUS
    ),
    "clCreateBufferWithProperties": ctypes.CFUNCTYPE(
        c_void_p, c_void_p, POINTER(c_uint64), c_uint64, c_size_t, c_void_p, _STATUS
    ),
    "clCreateBufferNV": ctypes.CFUNCTYPE(
        c_void_p, c_void_p, c_uint64, c_uint64, c_size_t, c_void_p, _STATUS
    ),
    "clEnqueueAcquireExternalMemObjectsKHR": ctypes.CFUNCTYPE(*_HAND_OVER),
    "clEnqueueReleaseExternalMemObjectsKHR": ctypes.CFUNCTYPE(*_HAND_OVER),
}


class DriverError(RuntimeError):
    """The driver lacks one of these functions, or a call to it failed."""


def errors() -> tuple[type[Exception], ...]:
    """What a driver's refusal raises, here or in pyopencl."""
    import pyopencl as cl

    return DriverError, cl.Error


@cached_until_closed
def function(device: Device, name: str) -> Callable[..., Any]:
    loader = queue.loader()
    if not name.endswith(("ARM", "KHR", "NV")):
        if not hasattr(loader, name):
            raise DriverError(f"the OpenCL loader has no {name}")
        return PROTOTYPES[name]((name, loader))
    look_up = loader.clGetExtensionFunctionAddressForPlatform
    look_up.restype, look_up.argtypes = c_void_p, [c_void_p, c_char_p]
    pointer = look_up(device.cl_device.platform.int_ptr, name.encode())
    if not pointer:
        raise DriverError(f"the driver has no {name}")
    return PROTOTYPES[name](pointer)


def import_arm(
    device: Device, flags: int, properties: Sequence[int], pointer: int, nbytes: int
) -> cl.Buffer:
    listed = (c_ssize_t * (len(properties) + 1))(*properties, 0)
    return _create(device, "clImportMemoryARM", flags, listed, pointer, nbytes)


def import_khr(device: Device, flags: int, kind: int, descriptor: int, nbytes: int) -> cl.Buffer:
    """If this succeeds, the driver owns the descriptor."""
    listed = (c_uint64 * 6)(kind, descriptor, KHR_DEVICE_LIST, device.cl_device.int_ptr, 0, 0)
    return _create(device, "clCreateBufferWithProperties", listed, flags, nbytes, None)


def host_buffer_nv(device: Device, flags: int, nbytes: int) -> cl.Buffer:
    return _create(device, "clCreateBufferNV", flags, _NV_LOCATION_HOST, nbytes, None)


def hand_over(device: Device, verb: str, buffer: cl.Buffer) -> None:
    """Acquire or release external memory, as `verb` says, and wait for that."""
    name, commands = f"clEnqueue{verb}ExternalMemObjectsKHR", device.queue.commands
    memory = c_void_p(buffer.int_ptr)
    _check(name, function(device, name)(commands.int_ptr, 1, ctypes.byref(memory), 0, None, None))
    commands.finish()


def _create(device: Device, name: str, *arguments: Any) -> cl.Buffer:
    import pyopencl as cl

    status = c_int32()
    pointer = function(device, name)(device.queue.context.int_ptr, *arguments, ctypes.byref(status))
    _check(name, status.value)
    buffer: Any = cl.Buffer.from_int_ptr(pointer, retain=False)
    return buffer  # type: ignore[no-any-return]


def _check(name: str, status: int) -> None:
    if status:
        raise DriverError(f"{name} failed with OpenCL error {status}")
