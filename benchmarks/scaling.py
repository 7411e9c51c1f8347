"""What ten times the data costs."""

from collections.abc import Iterator
from functools import partial

from benchmarks.cases import CASES, Case
from benchmarks.figures import Figure, Setup, count, duration
from benchmarks.libraries import TITLES, library
from benchmarks.sweep import LARGE, arguments_of

# About ten: the smaller size may fit in a cache, and a sort grows as n log n.
MOST_GROWTH = 15


def names(setup: Setup) -> list[str]:
    """The first case of each feature."""
    firsts = {case.feature: name for name, case in reversed(CASES.items())}
    return list(reversed(firsts.values())) if setup.elements >= LARGE else []


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    """The peer's growth is given too, since caches affect both."""
    times, peer_times = (_times(CASES[name], each, setup) for each in ("clarray", setup.peer))
    table = f"Time for {count(setup.elements)} elements over that for a tenth"
    detail = " to ".join(map(duration, times))
    detail += f"; {TITLES[setup.peer]} {peer_times[1] / peer_times[0]:.1f} x"
    yield Figure(table, name, times[1] / times[0], "x", at_most=MOST_GROWTH, detail=detail)


def _times(case: Case, name: str, setup: Setup) -> list[float]:
    owner, function, times = library(name), case.function(name != "clarray"), []
    for n in (setup.elements // 10, setup.elements):
        work = partial(function, owner.xp, *arguments_of(case, owner, n))
        owner.finish(work)
        times.append(owner.seconds(work))
    return times
