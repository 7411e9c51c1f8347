"""`numpy.fft`, whose functions here take and return ClArrays. They run in NumPy."""

from typing import Any

import numpy.fft

from clarray._routines.registry import counterpart


def __getattr__(name: str) -> Any:
    return counterpart(numpy.fft, name)
