"""Checks on routines that are composed of other operations."""

import pytest
from helpers import counting
from parity import check

in_one_mode = pytest.mark.parametrize("device", ["gpu_kernels"], indirect=True)
"""A composition is the same in every mode, and each mode builds kernels of its own."""


def check_kernels(case, rtol=0.0):
    """The case matches NumPy, through kernels and with no fallback."""
    with counting() as work:
        check(case, rtol)
    assert work.fallbacks == 0
    assert work.kernels_launched > 0


def check_without_fallback(case):
    """For views and errors, which need no kernel."""
    with counting() as work:
        check(case)
    assert work.fallbacks == 0
