"""Devices, and which one new arrays go to."""

from __future__ import annotations

import atexit
import ctypes
import gc
import operator
import os
import threading
import weakref
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

from clarray._runtime import descriptors, drivers, host_memory, tuning_file
from clarray._runtime.errors import DeviceClosedError, NoDeviceError
from clarray._runtime.queue import Queue
from clarray._runtime.settings import Settings
from clarray._runtime.storage import Storage
from clarray._target import Target

if TYPE_CHECKING:
    import pyopencl as cl

# Below this many elements NumPy finishes a few operations before a kernel is launched and awaited.
DEFAULT_MIN_KERNEL_SIZE = 1 << 15
# Kernels size their local memory by the group: at most the usual 32 KiB for 256 work-items.
_LOCAL_BYTES_PER_ITEM = 128

_entered: ContextVar[tuple[Device, ...]] = ContextVar("entered_devices", default=())
_discovery = threading.RLock()
_existing: weakref.WeakSet[Device] = weakref.WeakSet()
_has_claimed_drivers = False
_is_forked = False
"""Whether this process inherited drivers that were already started."""
opened: list[Device] = []
"""The devices that have a queue."""


class Device:
    """An OpenCL device. In `with device:` it is the default for new arrays."""

    def __init__(
        self, cl_device: cl.Device, settings: Settings, context: cl.Context | None = None
    ) -> None:
        _claim_drivers()
        self.cl_device = cl_device
        self.extensions = frozenset(cl_device.extensions.split())
        self.name: str = cl_device.name.strip()
        self.platform: str = cl_device.platform.name.strip()
        self.kind = drivers.kind_of(cl_device)
        self.settings = settings
        size = settings.min_kernel_size
        self.min_kernel_size = DEFAULT_MIN_KERNEL_SIZE if size is None else size
        self.target = _target_of(cl_device, self.kind == "gpu" or settings.as_gpu)
        self.target = self.target._replace(tuning=tuning_file.load(self))
        self.lock = threading.RLock()
        self.tape: Any = None
        """The engine's record of work not yet run."""
        self.has_outside_memory = False
        """Whether it has ever had a storage that is exposed or protected."""
        self.is_closed = False
        self._context = context
        self._queue: Queue | None = None
        _existing.add(self)

    @property
    def queue(self) -> Queue:
        queue = self._queue
        if queue is None:
            with self.lock:
                if self._queue is None:
                    self._queue = self._open()
                    opened.append(self)
                return self._queue
        return queue

    def check_open(self) -> None:
        if self.is_closed:
            _claim_drivers()
            raise DeviceClosedError(f"{self} was closed, and its arrays with it")

    def _open(self) -> Queue:
        _claim_drivers()
        self.check_open()
        queue = Queue(self.cl_device, not self.target.is_gpu, self._context)
        queue.pool.set_limit(self.settings.memory_limit)
        return queue

    @property
    def memory_limit(self) -> int:
        """The most bytes that arrays and the pool may hold. Set None for all of its memory."""
        return self.queue.pool.limit

    @memory_limit.setter
    def memory_limit(self, nbytes: int | None) -> None:
        if nbytes is not None and (nbytes := operator.index(nbytes)) < 0:
            raise ValueError(f"memory_limit must be a number of bytes or None, not {nbytes}")
        with self.lock:
            self.queue.pool.set_limit(nbytes)

    def empty_pool(self) -> None:
        """Give back the memory that no array holds."""
        with self.lock:
            if self._queue is not None:
                self._queue.pool.empty()

    def close(self) -> None:
        """Finish its work and release all that it holds. Its arrays then raise DeviceClosedError.

        A new Device for the same hardware takes its place in `devices()`, and as the default.
        """
        with self.lock:
            if self.is_closed:
                return
            if self.tape is not None:
                self.tape.flush()  # Imported memory outlives the device, and is owed its writes.
            if self._queue is not None:
                self._queue.wait()
            queue = self._retire()
            self._empty_storages()
            if queue is not None:
                queue.close()
        del queue
        gc.collect()  # A queue's parts refer to each other, and to the driver's context.

    def _retire(self) -> Queue | None:
        """Make every later use ask for the queue, and be refused."""
        queue, self._queue, self._context, self.tape = self._queue, None, None, None
        self.is_closed, self.min_kernel_size = True, 0
        if self in opened:
            opened.remove(self)
        return queue

    def _empty_storages(self) -> None:
        """An ndarray over a block refers to it, so such memory stays for as long as it is seen."""
        # Searching once here spares every operation the upkeep of a list.
        for each in gc.get_objects():
            if type(each) is Storage and getattr(each, "device", None) is self:
                each.block = each.staged = each.near = each.shadow = None
                each.fences = ()

    @property
    def shares_memory(self) -> bool:
        """Whether arrays on this device lie in host memory."""
        return self.queue.shares_memory

    @property
    def import_sources(self) -> tuple[str, ...]:
        """The kinds of memory that `clarray.import_` can share with this device."""
        return host_memory.sources(self) + descriptors.sources(self) + ("cl_mem",)

    def matches(self, wanted: str) -> bool:
        """Whether `wanted` is this device's kind, or part of its name or its platform's."""
        wanted = wanted.lower()
        if wanted in ("cpu", "gpu"):
            return wanted == self.kind
        alias = "pocl" if self.platform == drivers.POCL else ""
        return any(wanted in text.lower() for text in (self.name, self.platform, alias))

    def __enter__(self) -> Device:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __repr__(self) -> str:
        return f"<clarray.Device {self}>"

    def __str__(self) -> str:
        return f"{self.name} ({self.platform})"


def devices() -> list[Device]:
    """Every OpenCL device, best first."""
    with _discovery:
        listed = _discover()
        listed[:] = [Device(x.cl_device, x.settings) if x.is_closed else x for x in listed]
        return list(listed)


def default_device() -> Device:
    """The device that new arrays go to."""
    entered = _entered.get()
    if entered:
        return entered[-1]
    device = _chosen()
    if device.is_closed:
        _chosen.cache_clear()
        return _chosen()
    return device


def inherited_device() -> Device | None:
    """In a process that can't use the drivers, since it was forked, one of its parent's devices."""
    return next(iter(_existing), None) if _is_forked else None


def device_of_context(context: cl.Context, member: cl.Device | None = None) -> Device:
    """The device whose arrays live in this pyopencl context, opened if there is none yet."""
    with _discovery:
        for device in list(opened):
            if device.queue.context == context and member in (None, device.cl_device):
                return device
        device = Device(member or context.devices[0], Settings.from_environment(), context)
        device.queue  # noqa: B018 (opens it, so that the next call finds it)
        return device


def as_device(device: Any) -> Device:
    """What a `device` argument means: a Device, a name, a pyopencl context or queue, or None."""
    if device is None:
        return default_device()
    if isinstance(device, str):
        return _best_match(device)
    if isinstance(device, Device):
        return device
    import pyopencl as cl

    if isinstance(device, cl.Context):
        return device_of_context(device)
    if isinstance(device, cl.CommandQueue):
        return device_of_context(device.context, device.device)
    raise TypeError(f"device must be a clarray.Device, a name or a pyopencl context: {device!r}")


@cache
def _discover() -> list[Device]:
    settings = Settings.from_environment()
    _claim_drivers()
    return [Device(found, settings) for found in drivers.find_devices()]


@cache
def _chosen() -> Device:
    return _best_match(Settings.from_environment().device)


def _best_match(wanted: str) -> Device:
    # A simulator is thousands of times slower, so it has to be asked for.
    candidates = [each for each in devices() if wanted or each.kind != "simulator"]
    if not candidates:
        raise NoDeviceError(
            "clarray found no OpenCL driver. Install your GPU's driver, or one for the CPU with:\n"
            f"    {drivers.install_advice()}"
        )
    for device in candidates:
        if device.matches(wanted):
            return device
    names = "; ".join(map(str, candidates))
    raise NoDeviceError(f"no OpenCL device matches {wanted!r}. There are: {names}")


def _target_of(device: cl.Device, is_gpu: bool) -> Target:
    # Intel's compiler would vectorise across work-items too. That slows builds, gives a function's
    # result different last bits in different kernels, and miscompiles the tiled matmul.
    has_hint = "cl_intel_vec_len_hint" in device.extensions
    most_items = min(device.max_work_group_size, device.local_mem_size // _LOCAL_BYTES_PER_ITEM)
    capability = 0
    if "NVIDIA" in device.platform.name:
        capability = 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
    return Target(
        is_gpu=is_gpu,
        compute_units=device.max_compute_units,
        lanes=8 if drivers.is_old_pocl(device) else 16,
        group_size=min(256, 1 << (most_items.bit_length() - 1)),
        local_bytes=device.local_mem_size,
        parameter_bytes=device.max_parameter_size,
        has_float64=bool(device.double_fp_config),
        has_ptx=capability >= 70,
        capability=capability,
        # By name, since the H800 and the H20 are the same chip with float64 throttled.
        has_fast_doubles=capability == 90 and any(name in device.name for name in ("H100", "H200")),
        attributes="__attribute__((intel_vec_len_hint(1)))" if has_hint else "",
    )


def _claim_drivers() -> None:
    """Comes before a first call to a driver, which a forked process may not make."""
    global _has_claimed_drivers
    _has_claimed_drivers = True
    if _is_forked:
        raise DeviceClosedError(
            "OpenCL drivers don't survive fork, and the parent process had used clarray: "
            'start processes with multiprocessing.get_context("spawn") or "forkserver"'
        )


def _before_fork() -> None:
    """A child could wait for ever for a `Transfer` that it inherits unfinished."""
    for device in list(opened):
        if device.queue.has_transfers:
            device.queue.wait()


def _after_fork() -> None:
    """The child has none of the driver's threads, nor those that held locks."""
    global _discovery, _is_forked
    _is_forked = _has_claimed_drivers
    _discovery = threading.RLock()
    for device in _existing:
        device.lock = threading.RLock()
        # Releasing a queue or an event would wait for those threads, even at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(device._retire()))


@atexit.register
def _drain_at_exit() -> None:
    """Kernels must stop before the interpreter frees their memory."""
    for device in list(opened):
        device.queue.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
