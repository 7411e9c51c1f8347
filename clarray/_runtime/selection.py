"""Listing the devices, and choosing the one that new arrays go to."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from clarray._runtime import drivers, process
from clarray._runtime.device import Device, entered
from clarray._runtime.errors import NoDeviceError
from clarray._runtime.settings import Settings

if TYPE_CHECKING:
    import pyopencl as cl


def devices() -> list[Device]:
    """Every OpenCL device, best first."""
    with process.discovery_lock:
        listed = _discover()
        listed[:] = [Device(x.cl_device, x.settings) if x.is_closed else x for x in listed]
        return list(listed)


def default_device() -> Device:
    """The device that new arrays go to."""
    blocks = entered.get()
    if blocks:
        return blocks[-1]
    device = _chosen()
    if device.is_closed:
        _chosen.cache_clear()
        return _chosen()
    return device


def device_of_context(context: cl.Context, member: cl.Device | None = None) -> Device:
    """The device whose arrays live in this pyopencl context, opened if there is none yet."""
    with process.discovery_lock:
        for device in list(process.opened):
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
    process.claim_drivers()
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
