"""Checking routines that are composed of other operations."""

from unittest import mock

from conftest import device_with
from helpers import counting
from parity import check


def check_composition(case, rtol=0.0, falls_back=False):
    """Take the path for large arrays on a GPU, but with small ones, which build no kernels."""
    gpu = device_with(min_kernel_size=1 << 20, as_gpu=True, strict=False)
    with (
        mock.patch("clarray._runtime.device._chosen", lambda: gpu),
        mock.patch("clarray._routines.registry.is_small_work", return_value=False),
        mock.patch("clarray._core.shortcuts._in_numpy", return_value=None),
        mock.patch("clarray._routines.contractions.leave_to_numpy_if_small"),
        counting() as work,
    ):
        check(case, rtol)
    assert case.endswith("# raises") or (work.fallbacks > 0) == falls_back


def check_on_device(device, case, rtol=0.0):
    """The case needs no fallback, and on a GPU it launches kernels."""
    with counting() as work:
        check(case, rtol)
    assert work.fallbacks == 0
    assert work.kernels_launched > 0 or not device.settings.as_gpu
