"""`numpy.random`, whose functions here take and return ClArrays. They run in NumPy.

Its classes are NumPy's own, so a Generator gives ndarrays.
"""

from typing import Any

import numpy.random

from clarray._routines.registry import counterpart, names_of

__all__ = names_of(numpy.random)


def __getattr__(name: str) -> Any:
    return counterpart(numpy.random, name)


def __dir__() -> list[str]:
    return __all__
