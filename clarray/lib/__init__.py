"""`numpy.lib`. All but `stride_tricks` is NumPy's own."""

from typing import Any

import numpy.lib

from clarray._routines.registry import counterpart, names_of
from clarray.lib import stride_tricks as stride_tricks

__all__ = names_of(numpy.lib)


def __getattr__(name: str) -> Any:
    return counterpart(numpy.lib, name)


def __dir__() -> list[str]:
    return __all__
