"""Every test that takes the `device` fixture runs in three modes, each a device of its own."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import clarray
from clarray._engine.forecast import Forecaster
from clarray._runtime.process import existing, opened

MODES = {
    "defaults": {"min_kernel_size": None, "as_gpu": False},
    "kernels": {"min_kernel_size": 0, "as_gpu": False},
    "gpu_kernels": {"min_kernel_size": 0, "as_gpu": True},
}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_default = clarray.default_device()
_devices = {}


def device_with(**changes):
    """The default device under other settings."""
    key = tuple(sorted(changes.items()))
    if key not in _devices:
        changed = dataclasses.replace(_default.settings, **changes)
        _devices[key] = clarray.Device(_default.cl_device, changed)
    return _devices[key]


@pytest.fixture(autouse=True)
def _closing_own_devices():
    """Each open device has a context, of which a GPU can hold only so many."""
    known = set(existing)
    yield
    for made in set(opened) - known - set(_devices.values()) - set(clarray.devices()):
        made.close()


def _entered(mode):
    device = device_with(**MODES[mode], strict=False)
    if device.tape is not None:  # A wrong forecast from another test would add to kernel counts.
        device.tape._forecaster = Forecaster(device.queue)
    # `with device:` would hold only in this thread.
    with (
        mock.patch("clarray._runtime.selection._chosen", lambda: device),
        np.errstate(all="ignore"),
    ):
        yield device
    clarray.synchronize()


@pytest.fixture(params=MODES)
def device(request):
    yield from _entered(request.param)


@pytest.fixture(params=["kernels", "gpu_kernels"])
def kernel_device(request):
    """For tests that prove what kernels do."""
    yield from _entered(request.param)


@pytest.fixture
def gpu_kernels():
    """For the kernels that only a device with memory of its own uses."""
    yield from _entered("gpu_kernels")
