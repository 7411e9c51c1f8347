"""`numpy.linalg`, whose functions here take and return ClArrays. They run in NumPy."""

from typing import Any

import numpy.linalg

from clarray._routines.registry import counterpart, names_of

__all__ = names_of(numpy.linalg)


def __getattr__(name: str) -> Any:
    return counterpart(numpy.linalg, name)


def __dir__() -> list[str]:
    return __all__
