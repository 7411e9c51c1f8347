"""`numpy.linalg`, whose functions here take and return ClArrays. They run in NumPy."""

from typing import Any

import numpy.linalg

from clarray._routines.registry import counterpart


def __getattr__(name: str) -> Any:
    return counterpart(numpy.linalg, name)
