"""Devices, and which one new arrays go to."""

from __future__ import annotations

import threading
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

from clarray._runtime import descriptors, drivers, host_memory
from clarray._runtime.queue import Queue
from clarray._runtime.settings import Settings
from clarray._target import Target

if TYPE_CHECKING:
    import pyopencl as cl

# Below this many elements NumPy finishes a few operations before a kernel is launched and awaited.
DEFAULT_MIN_KERNEL_SIZE = 1 << 15

_entered: ContextVar[tuple[Device, ...]] = ContextVar("entered_devices", default=())
_discovery = threading.Lock()
opened: list[Device] = []
"""The devices that have a queue."""


class Device:
    """An OpenCL device. In `with device:` it is the default for new arrays."""

    def __init__(
        self, cl_device: cl.Device, settings: Settings, context: cl.Context | None = None
    ) -> None:
        self.cl_device = cl_device
        self.extensions = frozenset(cl_device.extensions.split())
        self.name: str = cl_device.name.strip()
        self.platform: str = cl_device.platform.name.strip()
        self.kind = drivers.kind_of(cl_device)
        self.settings = settings
        size = settings.min_kernel_size
        self.min_kernel_size = DEFAULT_MIN_KERNEL_SIZE if size is None else size
        self.target = _target_of(cl_device, self.kind == "gpu" or settings.as_gpu)
        self.lock = threading.RLock()
        self.tape: Any = None
        """The engine's record of work not yet run."""
        self.has_outside_memory = False
        """Whether it has ever had a storage that is exposed or protected."""
        self._context = context
        self._queue: Queue | None = None

    @property
    def queue(self) -> Queue:
        if self._queue is None:
            with self.lock:
                if self._queue is None:
                    self._queue = Queue(self.cl_device, not self.target.is_gpu, self._context)
                    opened.append(self)
        return self._queue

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
        return list(_discover())


def default_device() -> Device:
    """The device that new arrays go to."""
    entered = _entered.get()
    return entered[-1] if entered else _chosen()


def device_of_context(context: cl.Context, member: cl.Device | None = None) -> Device:
    """The device whose arrays live in this pyopencl context, opened if there is none yet."""
    with _discovery:
        for device in opened:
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
def _discover() -> tuple[Device, ...]:
    settings = Settings.from_environment()
    return tuple(Device(found, settings) for found in drivers.find_devices())


@cache
def _chosen() -> Device:
    return _best_match(Settings.from_environment().device)


def _best_match(wanted: str) -> Device:
    # A simulator is thousands of times slower, so it has to be asked for.
    candidates = [each for each in devices() if wanted or each.kind != "simulator"]
    if not candidates:
        raise drivers.NoDeviceError(
            "clarray found no OpenCL driver. Install your GPU's driver, or one for the CPU with:\n"
            f"    {drivers.install_advice()}"
        )
    for device in candidates:
        if device.matches(wanted):
            return device
    names = "; ".join(map(str, candidates))
    raise drivers.NoDeviceError(f"no OpenCL device matches {wanted!r}. There are: {names}")


def _target_of(device: cl.Device, is_gpu: bool) -> Target:
    # Intel's compiler would vectorise across work-items too. That slows builds, gives a function's
    # result different last bits in different kernels, and miscompiles the tiled matmul.
    has_hint = "cl_intel_vec_len_hint" in device.extensions
    return Target(
        is_gpu=is_gpu,
        compute_units=device.max_compute_units,
        lanes=8 if drivers.is_old_pocl(device) else 16,
        group_size=min(256, 1 << (device.max_work_group_size.bit_length() - 1)),
        parameter_bytes=device.max_parameter_size,
        has_float64=bool(device.double_fp_config),
        has_ptx="NVIDIA" in device.platform.name and device.compute_capability_major_nv >= 7,
        attributes="__attribute__((intel_vec_len_hint(1)))" if has_hint else "",
    )
