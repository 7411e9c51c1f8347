"""Finding the line of the user's program that clarray is working for."""

import linecache
import sys
import warnings
from typing import NamedTuple

from clarray._runtime.counters import counters

_LIBRARIES = frozenset({"clarray", "numpy", "contextlib"})


class Line(NamedTuple):
    file: str
    number: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.number}: {self.text}"


def user_line() -> Line:
    frame = sys._getframe(user_depth() - 1)
    return Line(frame.f_code.co_filename, frame.f_lineno)


def warn(message: str, category: type[Warning]) -> None:
    """At the user's line."""
    counters.unrepeatable += 1
    warnings.warn(message, category, stacklevel=user_depth())


def user_depth() -> int:
    """The `stacklevel` of the innermost line that is neither clarray's nor NumPy's."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, depth = frame.f_back, depth + 1
    return depth
