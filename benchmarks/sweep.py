"""Single operations, through each way in, against the peer and the device's bandwidth."""

import operator
import statistics
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

import clarray
from benchmarks import inputs
from benchmarks.cases import CASES, Case
from benchmarks.figures import Figure, Setup, count, duration
from benchmarks.libraries import (
    SLOW_SECONDS,
    TITLES,
    Library,
    Reference,
    compiled,
    library,
    work_done,
)
from benchmarks.overheads import MOST_MICROSECONDS_OVER

# Small arrays are judged by what is added to NumPy's time, and large ones by speed.
SMALL, LARGE = 1000, 4_000_000
CALLS_WHEN_SMALL = 50
DEVICE_TIMINGS = 5
# After the peer's call, its BLAS threads keep the cores busy for about this long.
BLAS_SPIN_SECONDS = 0.05


class NoMethodError(Exception):
    pass


class Methods:
    """Stands in for `xp`, and turns `xp.f(a, ...)` into a method call or an operator."""

    add, multiply, divide = operator.add, operator.mul, operator.truediv
    floor_divide, remainder, power = operator.floordiv, operator.mod, operator.pow
    less, bitwise_and, absolute, matmul = operator.lt, operator.and_, operator.abs, operator.matmul

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name == "sort" or not hasattr(np.ndarray, name):  # The method sorts in place.
            raise NoMethodError(name)
        return lambda a, *args, **kwargs: getattr(a, name)(*args, **kwargs)


def names(setup: Setup) -> list[str]:
    return list(CASES)


def arguments_of(case: Case, owner: Library, n: int) -> list[Any]:
    arguments = [inputs.make(owner, words, n, i % 2) for i, words in enumerate(case.inputs)]
    if case.writes:  # The inputs are shared with other cases.
        arguments[0] = inputs.make(owner, case.inputs[0], n, 0, is_private=True)
    return arguments


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    case, n = CASES[name], setup.elements
    ours, peer = library("clarray"), library("numpy" if n <= SMALL else setup.peer)
    calls = CALLS_WHEN_SMALL if n <= SMALL else 1
    peer_function, peer_arguments = case.function(is_peer=True), arguments_of(case, peer, n)
    reference = Reference(peer, peer_function, peer_arguments)
    peer_work = partial(peer_function, peer.xp, *peer_arguments)
    peer_took = 0 if setup.is_rehearsal else peer.seconds(peer_work, calls)
    if not setup.is_gpu and ("dot(" in case.code or case.feature == "matmul"):
        time.sleep(BLAS_SPIN_SECONDS)

    table = f"Operations on {count(n)} elements"
    for way in setup.ways:
        arguments = arguments_of(case, ours, n)
        work = _through(way, case, arguments)
        if work is None:
            continue
        try:
            start = time.perf_counter()
            result, note = work_done(work)
            took = time.perf_counter() - start
        except NoMethodError:
            continue
        fault = reference.fault(ours.samples(result), values_too=case.feature != "random")
        nbytes = _bytes_moved(case, arguments, result)
        del result
        if setup.is_rehearsal:
            continue
        if took < SLOW_SECONDS or "fallbacks" not in note:  # A slow fallback has nothing to warm.
            took = ours.seconds(work, calls)
        title = name if way == "clarray" else f"{name} via {way}"
        detail = f"{duration(took)}, {TITLES[peer.name]} {duration(peer_took)}; {note}"
        if n <= SMALL:
            most = None if way == "compiled" else MOST_MICROSECONDS_OVER
            yield Figure(table, title, (took - peer_took) * 1e6, "us", None, most, detail, fault)
        else:
            least = _least_speed(case, setup)
            yield Figure(table, title, peer_took / took, "x", least, None, detail, fault)
        if way == setup.ways[0] and case.bandwidth and setup.is_gpu and n >= LARGE:
            yield from _bandwidths(case, n, nbytes, took, work)
        if took > SLOW_SECONDS:  # The way in makes no difference that could be seen.
            break


def _through(way: str, case: Case, arguments: list[Any]) -> Callable[[], Any] | None:
    """The case as a call through that way in, or None if it has no such form."""
    function = case.function()
    if way == "clarray":
        return partial(function, clarray, *arguments)
    if way == "compiled":
        replay = None if case.feature == "random" else compiled(function, arguments)
        return replay and partial(replay, *arguments)
    if "xp." not in case.code or "a.size" in case.code:  # Nothing for NumPy to dispatch on.
        return None
    return partial(function, np if way == "numpy" else Methods(), *arguments)


def _least_speed(case: Case, setup: Setup) -> float | None:
    if setup.elements < LARGE:
        return None
    if setup.is_gpu and case.feature in ("matmul", "sort", "fft"):
        return 0.6 if (case.code, case.inputs) == ("xp.sort(a)", ("f4",)) else None
    return 0.8


def _bytes_moved(case: Case, arguments: list[Any], result: Any) -> int:
    """The least traffic: each input read once, and the result written once."""
    read = arguments[1:] if case.code.startswith("a[...] =") else arguments
    return sum(getattr(array, "nbytes", 0) for array in (*read, result))


def _bandwidths(
    case: Case, n: int, nbytes: int, took: float, work: Callable[[], Any]
) -> Iterator[Figure]:
    """The call against a call to copy as many bytes, and its kernels against that copy itself."""
    pairs = zip((took, _kernel_seconds(work)), _copy_seconds(nbytes // 2))
    for clock, (own, copy) in zip(("wall time", "the device's clock"), pairs):
        title = f"Share of a device copy's bandwidth by {clock}, {count(n)}"
        rate = f"{nbytes / own / 1e9:.0f} GB/s"
        yield Figure(title, case.name, 100 * copy / own, "%", 100 * case.bandwidth, detail=rate)


def _kernel_seconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(DEVICE_TIMINGS):
        with clarray.profile() as profile:
            result = work()
        del result
        times.append(sum(event.seconds for event in profile.events if event.kind == "kernel"))
    return statistics.median(times)


@cache
def _copy_seconds(nbytes: int) -> tuple[float, float]:
    """The driver's own copy, by wall time and by the device's clock."""
    import pyopencl as cl

    context = clarray.default_device().queue.context
    queue = cl.CommandQueue(context)
    source, target = (cl.Buffer(context, cl.mem_flags.READ_WRITE, nbytes) for _ in range(2))
    cl.enqueue_copy(queue, target, source).wait()  # The driver gives them memory at first use.
    wall = library("numpy").seconds(lambda: cl.enqueue_copy(queue, target, source).wait())
    timing = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    events = [cl.enqueue_copy(timing, target, source) for _ in range(DEVICE_TIMINGS)]
    timing.finish()
    return wall, statistics.median(each.profile.end - each.profile.start for each in events) / 1e9
