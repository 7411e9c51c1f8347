"""What ten times the data costs."""

from collections.abc import Iterator
from functools import partial

from benchmarks.cases import CASES
from benchmarks.figures import Figure, Setup, count, duration
from benchmarks.libraries import library
from benchmarks.sweep import LARGE, arguments_of

# About ten: the smaller size may fit in a cache, and a sort grows as n log n.
MOST_GROWTH = 15


def names(setup: Setup) -> list[str]:
    """The first case of each feature."""
    firsts = {case.feature: name for name, case in reversed(CASES.items())}
    return list(reversed(firsts.values())) if setup.elements >= LARGE else []


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    case, ours, times = CASES[name], library("clarray"), []
    for n in (setup.elements // 10, setup.elements):
        work = partial(case.function(), ours.xp, *arguments_of(case, ours, n))
        ours.finish(work)
        times.append(ours.seconds(work))
    table = f"Time for {count(setup.elements)} elements over that for a tenth"
    detail = " to ".join(map(duration, times))
    yield Figure(table, name, times[1] / times[0], "x", at_most=MOST_GROWTH, detail=detail)
