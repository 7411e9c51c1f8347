"""Memory that comes as a file descriptor. Arm's and dma-buf's calls go to test doubles."""

import contextlib
import ctypes
import dataclasses
import errno
import gc
import mmap
import os
import pickle
import struct
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
from helpers import assert_same, only_kernels

import clarray
from clarray import MemoryImportError
from clarray._runtime import extensions
from clarray._runtime.errors import ProtectedMemoryError

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux")

RAMP = np.arange(2048, dtype=np.int32)
ARM = ("cl_arm_import_memory_dma_buf", "cl_arm_import_memory_protected")
KHRONOS = ("cl_khr_external_memory_dma_buf", "cl_khr_external_memory_opaque_fd")


@pytest.fixture
def memfd():
    with open(os.memfd_create("frame", os.MFD_ALLOW_SEALING), "r+b", buffering=0) as file:
        file.write(RAMP.tobytes())
        yield file


@pytest.fixture
def mapping_device(kernel_device):
    if "fd" not in kernel_device.import_sources:
        pytest.skip("the device can't work in a mapped file")
    return kernel_device


def stored(file):
    return np.frombuffer(os.pread(file.fileno(), RAMP.nbytes, 0), np.int32)


def copies_of(file):
    """How many descriptors of this process refer to the file."""
    gc.collect()
    count = 0
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            count += os.path.sameopenfile(int(name), file.fileno())
    return count


# A real file


@pytest.mark.parametrize("source", ["fd", "dma_buf"])
def test_a_memfd_is_shared_both_ways(mapping_device, memfd, source):
    own = os.dup(memfd.fileno())
    x = clarray.import_(own, source, dtype=np.int32)
    os.close(own)
    os.pwrite(memfd.fileno(), np.int32(50).tobytes(), 0)
    with only_kernels():
        x += 1
        np.testing.assert_array_equal(stored(memfd), np.r_[51, RAMP[1:] + 1])
    del x
    assert copies_of(memfd) == 1


def test_part_of_a_file(mapping_device, memfd):
    assert_same(clarray.import_(memfd, "fd", dtype=np.int32, size=40, offset=8), RAMP[2:10])
    assert_same(clarray.empty(4, np.int32).import_(memfd, "fd", offset=4100), RAMP[1025:1029])


@pytest.mark.parametrize("how", ["opened", "sealed"])
def test_a_read_only_descriptor(mapping_device, memfd, how):
    if how == "sealed":
        fcntl.fcntl(memfd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
    with open(f"/proc/self/fd/{memfd.fileno()}", "rb") as reader:
        x = clarray.import_(reader if how == "opened" else memfd, "fd", dtype=np.int32)
    assert_same(x + 1, RAMP + 1)
    for write in (lambda: x.fill(0), lambda: x.setflags(write=True)):
        with pytest.raises(ValueError, match="read-only"):
            write()


@pytest.mark.parametrize("is_mapped", [False, True])
def test_two_imports_of_one_file_alias(mapping_device, memfd, is_mapped):
    x = clarray.import_(memfd, "fd", dtype=np.int32)
    given = (mmap.mmap(memfd.fileno(), 0),) if is_mapped else (memfd, "fd")
    again = clarray.import_(*given, dtype=np.int32)
    assert np.shares_memory(x, again)
    with only_kernels():
        x[40:] += again[:-40]
    np.testing.assert_array_equal(stored(memfd)[40:], RAMP[40:] + RAMP[:-40])


def test_refusals_leak_nothing(device, memfd, tmp_path):
    with open(tmp_path / "closed", "wb") as closed:
        pass
    with (
        open(f"/proc/self/fd/{memfd.fileno()}", "ab") as write_only,
        open(tmp_path / "empty", "w+b") as empty,
    ):
        cases = [
            *((bad, "fd", {}) for bad in (closed, write_only, empty, -1, 1 << 20, 1 << 70, "3")),
            (memfd, None, {}),
            (memfd, "fd", {"size": RAMP.nbytes + 1}),
            (memfd, "fd", {"size": 0}),
            (memfd, "fd", {"shape": RAMP.nbytes + 1}),
            (memfd, "opaque_fd", {}),
        ]
        for memory, source, how in cases:
            assert not clarray.can_import(memory, source, **how)
            with pytest.raises(MemoryImportError):
                clarray.import_(memory, source, **how)
    assert clarray.can_import(memfd, "fd") == ("fd" in device.import_sources)
    assert copies_of(memfd) == 1


def test_a_dma_buf_is_bracketed_by_its_sync_ioctl(mapping_device, memfd, monkeypatch):
    calls, interruptions = [], [errno.EINTR, errno.EAGAIN]

    def ioctl(descriptor, request, argument):
        assert request == 0x40086200
        assert os.path.sameopenfile(descriptor, memfd.fileno())
        if interruptions:
            raise OSError(interruptions.pop(), "try again")
        calls.append((*struct.unpack("Q", argument), stored(memfd)[0]))

    def write_through_map():
        with x.map() as a:
            a[0] = 9

    monkeypatch.setattr(fcntl, "ioctl", ioctl)
    x = clarray.import_(memfd, "dma_buf", dtype=np.int32)
    calls.clear()
    with only_kernels():
        x += 1
    assert calls == [(3, 0), (7, 1)]
    for access, first in ((x.to_numpy, 1), (write_through_map, 9)):
        calls.clear()
        access()
        assert [flags for flags, _ in calls] == [3, 7] * (len(calls) // 2)
        assert calls[-1] == (7, first)
    with pytest.raises(ValueError):
        np.asarray(x, copy=False)


def test_a_failed_sync_spoils_the_results_and_not_the_import(mapping_device, memfd, monkeypatch):
    ioctl = mock.Mock()
    monkeypatch.setattr(fcntl, "ioctl", ioctl)
    x = clarray.import_(memfd, "dma_buf", dtype=np.int32)
    ioctl.side_effect = OSError(errno.EIO, "the exporter failed")
    with pytest.raises(OSError, match="exporter"), clarray.fused():
        plus = x + 1
    ioctl.side_effect = None
    with pytest.raises(RuntimeError, match="exporter"):
        plus.to_numpy()
    assert_same(x, RAMP)


# Drivers' extensions


def device_offering(offered, min_kernel_size=0, as_gpu=False):
    real = clarray.default_device()
    settings = dataclasses.replace(real.settings, min_kernel_size=min_kernel_size, as_gpu=as_gpu)
    device = clarray.Device(real.cl_device, settings)
    device.extensions = frozenset(offered)
    return device


class Driver:
    """The extensions' functions, called through their C prototypes. They make real buffers."""

    def __init__(self):
        self.calls, self.buffers, self.status = [], [], 0

    def function(self, device, name):
        return extensions.PROTOTYPES[name](getattr(self, name))

    def clImportMemoryARM(self, context, flags, properties, memory, size, status):
        listed = list(iter(iter(properties).__next__, 0))
        self.calls.append(SimpleNamespace(flags=flags, properties=listed, size=size))
        if listed[1] == 0x40B3:
            self.calls[-1].address = memory
            data = (ctypes.c_char * size).from_address(memory)
        else:
            data = self._read(c_int.from_address(memory).value, size)
        return self._buffer(context, flags, data, status)

    def clCreateBufferWithProperties(self, context, properties, flags, size, host, status):
        self.calls.append(SimpleNamespace(flags=flags, properties=properties[:6], size=size))
        data = self._read(properties[1], size)
        if not self.status:
            os.close(properties[1])  # It now belongs to the driver.
        return self._buffer(context, flags, data, status)

    def clEnqueueAcquireExternalMemObjectsKHR(self, queue, count, buffers, *events):
        self.calls.append(("acquire", buffers[:count], self.contents()[0]))
        return 0

    def clEnqueueReleaseExternalMemObjectsKHR(self, queue, count, buffers, *events):
        self.calls.append(("release", buffers[:count], self.contents()[0]))
        return 0

    def contents(self):
        buffer = self.buffers[-1]
        values = np.empty(buffer.size // 4, np.int32)
        cl.enqueue_copy(cl.CommandQueue(buffer.context), values, buffer)
        return values

    def _read(self, descriptor, size):
        return bytearray(os.pread(descriptor, size, 0))

    def _buffer(self, context, flags, data, status):
        status[0] = self.status
        if self.status:
            return None
        flags |= (
            cl.mem_flags.COPY_HOST_PTR if type(data) is bytearray else cl.mem_flags.USE_HOST_PTR
        )
        self.buffers.append(cl.Buffer(cl.Context.from_int_ptr(context), flags, hostbuf=data))
        pointer = self.buffers[-1].int_ptr
        ctypes.CDLL(cl._cl.__file__).clRetainMemObject(c_void_p(pointer))  # The caller's reference.
        return pointer


@pytest.fixture
def driver(monkeypatch):
    double = Driver()
    monkeypatch.setattr(extensions, "function", double.function)
    return double


def test_arm_imports_host_memory_in_whole_pages(driver):
    if "host" not in device_offering(()).import_sources:
        pytest.skip("the double needs a driver that shares host memory")
    device = device_offering(("cl_arm_import_memory_host",), as_gpu=True)
    memory = RAMP.copy()[3:]
    x = clarray.import_(memory, device=device)
    call = driver.calls[-1]
    assert (call.properties, call.flags) == ([0x40B2, 0x40B3], cl.mem_flags.READ_WRITE)
    assert call.address % mmap.PAGESIZE == call.size % mmap.PAGESIZE == 0
    assert 0 <= memory.ctypes.data - call.address < mmap.PAGESIZE
    assert 0 <= call.address + call.size - memory.ctypes.data - memory.nbytes < mmap.PAGESIZE
    with only_kernels():
        x += 1
    np.testing.assert_array_equal(memory, RAMP[3:] + 1)
    driver.status = -59
    with pytest.raises(MemoryImportError, match="-59"):
        clarray.import_(memory, device=device)


def test_a_driver_that_fails_the_probe_is_not_trusted(driver):
    driver.status = -59
    device = device_offering(("cl_arm_import_memory_host", "cl_arm_import_memory"), as_gpu=True)
    assert "host" not in device.import_sources
    assert driver.calls


def test_arm_imports_a_dma_buf(driver, memfd):
    x = clarray.import_(memfd, "dma_buf", dtype=np.int32, device=device_offering(ARM))
    assert driver.calls == [SimpleNamespace(flags=1, properties=[0x40B2, 0x40B4], size=RAMP.nbytes)]
    with only_kernels():
        x += 1
    np.testing.assert_array_equal(driver.contents(), RAMP + 1)
    assert copies_of(memfd) == 2  # The driver only borrows it.
    del x
    assert copies_of(memfd) == 1


@pytest.mark.parametrize(("source", "code"), [("dma_buf", 0x2067), ("opaque_fd", 0x2060)])
def test_khronos_imports_and_hands_over(driver, memfd, source, code):
    device = device_offering(KHRONOS)
    x = clarray.import_(memfd, source, dtype=np.int32, size=RAMP.nbytes, device=device)
    kind, descriptor, *rest = driver.calls.pop().properties
    assert (kind, rest) == (code, [0x2051, device.cl_device.int_ptr, 0, 0])
    assert descriptor != memfd.fileno()
    with only_kernels():
        x += 1
    assert_same(x, RAMP + 1)
    buffers = [driver.buffers[0].int_ptr]
    steps = [("acquire", 0), ("release", 1), ("acquire", 1), ("release", 1)]
    assert driver.calls == [(verb, buffers, first) for verb, first in steps]
    with open(os.dup(memfd.fileno()), "rb"):  # It may get the number that the driver closed.
        del x
        assert copies_of(memfd) == 2


@pytest.mark.parametrize("offered", [ARM, KHRONOS], ids=["arm", "khronos"])
def test_a_driver_s_refusal_leaks_nothing(driver, memfd, offered):
    driver.status = -30
    with pytest.raises(MemoryImportError, match="-30") as kept:
        clarray.import_(memfd, "dma_buf", device=device_offering(offered))
    assert kept.value.__traceback__ is not None
    assert copies_of(memfd) == 1


def test_a_missing_extension_function_is_a_driver_error(device):
    if "cl_arm_import_memory" in device.extensions:
        pytest.skip("the driver has it")
    with pytest.raises(extensions.DriverError, match="clImportMemoryARM"):
        extensions.function(device, "clImportMemoryARM")


# Protected memory


@pytest.fixture(params=[0, None], ids=["kernels", "host_tier"])
def protected(request, driver, memfd):
    with device_offering(ARM, request.param):
        yield clarray.import_(memfd, "dma_buf_protected", dtype=np.int32)


HOST_ACCESSES = [
    np.asarray,
    repr,
    pickle.dumps,
    np.i0,
    clarray.ClArray.tobytes,
    lambda x: np.sort(x).tolist(),
    lambda x: np.cumsum(x).tolist(),
    lambda x: np.asarray(x, copy=False),
    lambda x: np.from_dlpack(x, device="cpu"),
    lambda x: np.add(x, 1, out=np.empty(x.shape, x.dtype)),
    lambda x: np.add(x, 1, out=clarray.asarray(np.zeros(x.shape, x.dtype))),
    lambda x: x.tolist(),
    lambda x: x.item(0),
    lambda x: int(x[0]),
    lambda x: x.flat[:2].tolist(),
    lambda x: x[[0]].tolist(),
    lambda x: x[x > 0],
    lambda x: x.flat.__setitem__([0], 1),
    lambda x: x.map().__enter__(),
    lambda x: x.copy_out(),
    lambda x: x.copy_in(np.zeros(x.shape, x.dtype)),
    lambda x: x.to_device(device_offering(())),
    lambda x: x.to_pyopencl(),
    lambda x: x.handle.buffer,
]
DERIVED = {
    "itself": lambda p: p,
    "view": lambda p: p[5:9],
    "result": lambda p: p + 1,
    "reduction": lambda p: p.max(keepdims=True),
}


@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_protected_data_never_reaches_the_host(protected, derive):
    x = derive(protected)
    for access in HOST_ACCESSES:
        with pytest.raises(ProtectedMemoryError):
            access(x)


def test_kernels_work_on_protected_memory(protected, driver):
    assert driver.calls[0].properties == [0x40B2, 0x40B4, 0x40B5, 1]
    with only_kernels():
        protected[...] = (protected + 1) * 2
    np.testing.assert_array_equal(driver.contents(), (RAMP + 1) * 2)


def test_a_refused_write_changes_nothing(protected, memfd):
    plain, blank = clarray.asarray(RAMP), clarray.empty(RAMP.shape, RAMP.dtype)
    with pytest.raises(ProtectedMemoryError):
        plain[...] = protected
    with pytest.raises(ProtectedMemoryError):
        plain[[0]] = protected[:1]
    with pytest.raises(ProtectedMemoryError):
        blank.flat[[0]] = protected[:1]
    with pytest.raises(ValueError, match="broadcast"):
        blank[...] = protected[:5]
    assert_same(plain, RAMP)
    assert_same(blank.import_(memfd, "dma_buf"), RAMP)


def test_protected_memory_is_never_imported_as_plain(device, memfd):
    if "dma_buf_protected" in device.import_sources:
        pytest.skip("the device has protected memory")
    with pytest.raises(MemoryImportError, match="dma_buf_protected"):
        clarray.import_(memfd, "dma_buf_protected")


# Memory exported by CUDA


class AllocationProperties(ctypes.Structure):
    """CUmemAllocationProp."""

    _fields_ = (
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location", c_int),
        ("win32_metadata", c_void_p),
        ("flags", ctypes.c_ubyte * 8),
    )


@contextlib.contextmanager
def cuda_memory(library):
    """Memory on the first GPU: its `descriptor` and `size`, and CUDA's own `read` and `write`."""
    pinned = posix_descriptor = on_device = 1
    read_write, zero = 3, c_uint64(0)
    gpu, context, descriptor = c_int(), c_void_p(), c_int(-1)
    size, handle, pointer = c_size_t(), c_uint64(), c_uint64()

    def call(name, *arguments):
        status = getattr(library, name)(*arguments)
        assert status == 0, f"{name} failed with CUDA error {status}"

    def in_context(name, *arguments):
        # The OpenCL driver has a CUDA context of its own, which this thread must get back.
        call("cuCtxPushCurrent_v2", context)
        try:
            call(name, *arguments)
            call("cuCtxSynchronize")
        finally:
            call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def write(values):
        in_context("cuMemcpyHtoD_v2", pointer, c_void_p(values.ctypes.data), size)

    def read():
        values = np.empty(size.value // 4, np.int32)
        in_context("cuMemcpyDtoH_v2", c_void_p(values.ctypes.data), pointer, size)
        return values

    with contextlib.ExitStack() as undo:
        call("cuInit", 0)
        call("cuDeviceGet", byref(gpu), 0)
        call("cuDevicePrimaryCtxRetain", byref(context), gpu)
        undo.callback(call, "cuDevicePrimaryCtxRelease_v2", gpu)
        wanted = AllocationProperties(pinned, posix_descriptor, on_device, gpu.value)
        in_context("cuMemGetAllocationGranularity", byref(size), byref(wanted), 0)
        in_context("cuMemCreate", byref(handle), size, byref(wanted), zero)
        undo.callback(in_context, "cuMemRelease", handle)
        in_context("cuMemAddressReserve", byref(pointer), size, zero, zero, zero)
        undo.callback(in_context, "cuMemAddressFree", pointer, size)
        in_context("cuMemMap", pointer, size, zero, handle, zero)
        undo.callback(in_context, "cuMemUnmap", pointer, size)
        access = (c_int * 3)(on_device, gpu.value, read_write)  # CUmemAccessDesc
        in_context("cuMemSetAccess", pointer, size, access, c_size_t(1))
        in_context(
            "cuMemExportToShareableHandle", byref(descriptor), handle, posix_descriptor, zero
        )
        undo.callback(os.close, descriptor.value)  # This fails if clarray gave ours to the driver.
        yield SimpleNamespace(descriptor=descriptor.value, size=size.value, read=read, write=write)


def test_an_opaque_descriptor_from_cuda(kernel_device):
    if "opaque_fd" not in kernel_device.import_sources or "NVIDIA" not in kernel_device.platform:
        pytest.skip("needs an NVIDIA device that imports opaque descriptors")
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("needs libcuda")
    with cuda_memory(library) as memory:
        values = np.arange(memory.size // 4, dtype=np.int32)
        memory.write(values)
        x = clarray.import_(memory.descriptor, "opaque_fd", dtype=np.int32, size=memory.size)
        assert_same(x, values)
        for step in (1, 2):  # A second round would show a copy made at the import or first use.
            values = values * 3
            memory.write(values)
            with only_kernels():
                x += step
            np.testing.assert_array_equal(memory.read(), values + step)
        x.copy_in(-values)
        np.testing.assert_array_equal(memory.read(), -values)
        del x
        gc.collect()
