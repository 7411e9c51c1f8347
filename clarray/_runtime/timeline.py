"""Notes what takes time, while a profile is listening."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from clarray._runtime.callers import Line, user_line

listeners: list[list[Event]] = []
_UNHEARD = nullcontext()


@dataclass
class Event:
    """One thing that clarray did."""

    kind: str
    """One of "kernel", "copy", "build", "plan", "fallback", "host" and "flush"."""
    name: str
    lines: Sequence[Line]
    """The user's lines that it works for. The last is the one that it is listed under."""
    nbytes: int
    start: float
    """On `time.perf_counter`'s clock."""
    seconds: float
    """By the device's clock where that has a part, and otherwise by the host's."""
    thread: int


def note(kind: str, name: str, seconds: float, nbytes: int = 0, lines: Sequence[Line] = ()) -> None:
    """Something has just ended."""
    start, thread = time.perf_counter() - seconds, threading.get_ident()
    event = Event(kind, name, lines or [user_line()], nbytes, start, seconds, thread)
    for events in list(listeners):
        events.append(event)


def timed(
    kind: str, name: str, nbytes: int = 0, lines: Sequence[Line] = ()
) -> AbstractContextManager[None]:
    """Brackets work on the host."""
    return _timed(kind, name, nbytes, lines) if listeners else _UNHEARD


@contextmanager
def _timed(kind: str, name: str, nbytes: int, lines: Sequence[Line]) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        note(kind, name, time.perf_counter() - start, nbytes, lines)
