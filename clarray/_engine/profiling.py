"""`clarray.profile`: where the time went, by the user's own lines."""

from __future__ import annotations

import html
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clarray._engine.control import finish
from clarray._runtime import timeline
from clarray._runtime.counters import counters
from clarray._runtime.timeline import Event

Table = list[list[str]]
"""A heading, then rows."""

_NUMERIC_COLUMNS = ("ms", "calls", "MB", "GB/s", "flushes")


class Profile:
    """What happened in a `with clarray.profile()` block. Print it, or show it in a notebook."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.seconds = 0.0
        """The block's wall time."""
        self.host_ops = 0
        """Operations that ran in NumPy by design. Those on small arrays are not events."""
        self._start = time.perf_counter()

    def __repr__(self) -> str:
        return "\n\n".join([self._summary(), *map(_as_text, self._tables())])

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._summary())}</p>" + "".join(map(_as_html, self._tables()))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events in the Trace Event format, for Perfetto or chrome://tracing."""
        events = [self._trace_event(event) for event in self.events]
        Path(path).write_text(json.dumps({"traceEvents": events}), "utf-8")

    def _trace_event(self, event: Event) -> dict[str, Any]:
        return {
            "name": event.name,
            "cat": event.kind,
            "pid": os.getpid(),
            "tid": event.thread,
            "ts": (event.start - self._start) * 1e6,
            **({"ph": "i"} if event.kind == "flush" else {"ph": "X", "dur": event.seconds * 1e6}),
            "args": {"bytes": event.nbytes, "lines": list(map(str, event.lines))},
        }

    def _own_seconds(self) -> Iterator[tuple[Event, float]]:
        """Each event's time, less that of the events within it, such as a fallback's copies."""
        ended: defaultdict[int, list[Event]] = defaultdict(list)
        for event in self.events:
            earlier, seconds = ended[event.thread], event.seconds
            while (
                event.kind in ("fallback", "host") and earlier and earlier[-1].start >= event.start
            ):
                seconds -= earlier.pop().seconds
            earlier.append(event)
            yield event, max(seconds, 0.0)

    def _summary(self) -> str:
        totals: defaultdict[str, float] = defaultdict(float)
        for event, seconds in self._own_seconds():
            totals[event.kind] += seconds
        totals.pop("flush", None)
        rest = max(self.seconds - sum(totals.values()), 0.0)
        totals[f"Python, the driver and {self.host_ops:,} host operations"] = rest
        parts = sorted(totals.items(), key=lambda part: -part[1])
        listed = "; ".join(f"{name} {seconds * 1e3:.3f}" for name, seconds in parts)
        return f"{self.seconds * 1e3:.3f} ms in all: {listed}"

    def _tables(self) -> list[Table]:
        groups: defaultdict[tuple[str, str, str], list[tuple[float, int]]] = defaultdict(list)
        for event, seconds in self._own_seconds():
            line = event.lines[-1]
            place = f"{Path(line.file).name}:{line.number}  {line.text}"
            groups[event.kind, event.name, place].append((seconds, event.nbytes))
        work: Table = [["ms", "calls", "MB", "GB/s", "kind", "what", "line"]]
        flushes: Table = [["flushes", "because", "line"]]
        for (kind, name, place), each in groups.items():
            seconds, nbytes = map(sum, zip(*each))
            if kind == "flush":
                flushes.append([str(len(each)), name, place])
                continue
            moved = (
                [f"{nbytes / 1e6:.2f}", f"{nbytes / seconds / 1e9:.1f}"]
                if nbytes and seconds
                else ["", ""]
            )
            work.append([f"{seconds * 1e3:.3f}", str(len(each)), *moved, kind, name, place])
        tables = [table for table in (work, flushes) if len(table) > 1]
        return [[head, *sorted(rows, key=lambda row: -float(row[0]))] for head, *rows in tables]


@contextmanager
def profile() -> Iterator[Profile]:
    """Time every kernel, copy, build and fallback in the block, and note why each flush came.

    Work recorded earlier runs first, and the block's own at its end. Meanwhile each kernel and copy
    is waited for, so the host and the device don't overlap as they otherwise would.
    """
    finish("a profile began")
    result, host_ops = Profile(), counters.host_ops
    timeline.listeners.append(result.events)
    try:
        yield result
        finish("the profile ended")
    finally:
        timeline.listeners[:] = [each for each in timeline.listeners if each is not result.events]
        result.seconds = time.perf_counter() - result._start
        result.host_ops = counters.host_ops - host_ops


def _as_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table)]
    pads = [str.rjust if name in _NUMERIC_COLUMNS else str.ljust for name in table[0]]
    rows = ("  ".join(pad(*cell) for pad, *cell in zip(pads, row, widths)) for row in table)  # type: ignore[arg-type]
    return "\n".join(row.rstrip() for row in rows)


def _as_html(table: Table) -> str:
    sides = ["right" if name in _NUMERIC_COLUMNS else "left" for name in table[0]]
    rows = []
    for tag, row in zip(["th"] + ["td"] * len(table), table):
        cells = (
            f'<{tag} style="text-align:{side}">{html.escape(text)}</{tag}>'
            for side, text in zip(sides, row)
        )
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table>{''.join(rows)}</table>"
