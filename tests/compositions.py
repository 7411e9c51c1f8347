"""Checks on routines that are composed of other operations."""

from unittest import mock

import pytest
from conftest import device_with
from helpers import counting
from parity import check

in_one_mode = pytest.mark.parametrize("device", ["gpu_kernels"], indirect=True)
"""A composition is the same in every mode, and each mode builds kernels of its own."""


def check_without_fallback(case, rtol=0.0):
    """The case matches NumPy. Enough for views and errors, which need no kernel."""
    with counting() as work:
        check(case, rtol)
    assert work.fallbacks == 0
    return work


def check_kernels(case, rtol=0.0):
    """The case matches NumPy, through kernels and with no fallback."""
    assert check_without_fallback(case, rtol).kernels_launched > 0


def check_on_device(device, case, rtol=0.0):
    """As `check_kernels`, but a CPU may choose NumPy."""
    (check_kernels if device.settings.as_gpu else check_without_fallback)(case, rtol)


def check_composition(case, rtol=0.0, falls_back=False):
    """Take the path for large arrays on a GPU, but with small ones, which build no kernels."""
    gpu = device_with(min_kernel_size=1 << 20, as_gpu=True, strict=False)
    with (
        mock.patch("clarray._runtime.selection._chosen", lambda: gpu),
        mock.patch("clarray._routines.registry.is_small_work", return_value=False),
        mock.patch("clarray._core.shortcuts.small_calls", **{"call.return_value": NotImplemented}),
        mock.patch("clarray._routines.contractions.leave_to_numpy_if_small"),
        counting() as work,
    ):
        check(case, rtol)
    assert case.endswith("# raises") or (work.fallbacks > 0) == falls_back
