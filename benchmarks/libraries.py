"""The libraries that are compared, and how a piece of work is timed and checked in each."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import clarray
from benchmarks import race

TITLES = {"numpy": "NumPy", "cupy": "CuPy", "jax": "jax.jit"}
SAMPLE_SIZE = 4096
MOST_RUNS = 21
# Once a case has had three warm runs and this long, more would cost more than they tell.
ENOUGH_SECONDS = 0.05
SLOW_SECONDS = 0.5

Work = Callable[[], Any]


class Sample(NamedTuple):
    shape: tuple[int, ...]
    values: np.ndarray


class Library:
    def __init__(self, name: str) -> None:
        self.name = name
        self.xp, self.wait, self._to_host, self.jit = race.library(name)

    def upload(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        return self.finish(lambda: [self.xp.asarray(array) for array in arrays])

    def finish(self, work: Work) -> Any:
        result = work()
        self.wait(result)
        return result

    def seconds(self, work: Work, calls: int = 1) -> float:
        """The median wall time of `work`, already warm, until its result is complete."""
        times: list[float] = []
        while len(times) < MOST_RUNS:
            start = time.perf_counter()
            results = [work() for _ in range(calls)]  # Held, or clarray would skip the work.
            self.wait(results)
            times.append(time.perf_counter() - start)
            del results
            if sum(times) > (ENOUGH_SECONDS if len(times) >= 3 else 2 * SLOW_SECONDS):
                break
        return statistics.median(times) / calls

    def samples(self, result: Any) -> list[Sample]:
        """An even grid of each output's elements, the last included."""
        outputs = result if isinstance(result, tuple | list) else [result]
        return [self._sample(getattr(output, "codes", output)) for output in outputs]

    def _sample(self, array: Any) -> Sample:
        shape = np.shape(array)
        if shape:
            steps = [length // int(SAMPLE_SIZE ** (1 / len(shape))) | 1 for length in shape]
            array = array[tuple(slice((n - 1) % k, None, k) for n, k in zip(shape, steps))]
        return Sample(shape, np.array(self._to_host(array)))

    def empty_pool(self) -> None:
        if self.name == "cupy":
            self.xp.get_default_memory_pool().free_all_blocks()
        elif self.name == "clarray":
            clarray.default_device().empty_pool()

    def pool_bytes(self) -> int:
        stats = clarray.stats()
        return stats.bytes_in_use + stats.bytes_pooled if self.name == "clarray" else 0

    def peak_bytes(self, work: Work) -> int:
        """The memory that `work` needs beyond its inputs, on the host or the device."""
        self.empty_pool()
        if self.name == "cupy":  # Its own pool keeps the free parts of blocks that inputs lie in.
            pool = self.xp.cuda.MemoryPool()
            with self.xp.cuda.using_allocator(pool.malloc):
                self.finish(work)
            return pool.total_bytes()
        before = self.pool_bytes()
        tracemalloc.start()
        try:
            self.finish(work)
            return max(tracemalloc.get_traced_memory()[1], self.pool_bytes() - before)
        finally:
            tracemalloc.stop()


library = cache(Library)


class Reference:
    """The peer's results for a function of these arguments, to check clarray's against."""

    def __init__(self, peer: Library, function: Callable[..., Any], arguments: list[Any]) -> None:
        self._run = lambda convert: peer.samples(function(peer.xp, *map(convert, arguments)))
        self._samples = self._run(lambda argument: argument)

    def fault(self, got: list[Sample], values_too: bool = True) -> str:
        shapes = [[sample.shape for sample in samples] for samples in (got, self._samples)]
        if shapes[0] != shapes[1]:
            return "shapes differ: {} for {}".format(*shapes)
        if not values_too or all(map(_agree, got, self._samples)):
            return ""
        # The peer may be the inexact one: NumPy adds up a float32 column one element at a time.
        return "" if all(map(_agree, got, self._run(_in_double))) else "values differ"


def _in_double(array: Any) -> Any:
    return array.astype("f8") if array.dtype.kind == "f" else array


def _agree(got: Sample, want: Sample) -> bool:
    ours, theirs = got.values.ravel(), want.values.ravel().astype(got.values.dtype)
    if np.array_equal(ours, theirs):
        return True
    return bool(race.agree(ours.view(ours.real.dtype), theirs.view(ours.real.dtype)))


def compiled(function: Callable[..., Any], arguments: list[Any]) -> Callable[..., Any] | None:
    """`function` of clarray as a compiled operator, or None if it can't be traced."""
    if not hasattr(clarray, "compile"):
        return None
    try:
        return clarray.compile(lambda *arrays: function(clarray, *arrays), *arguments)
    except clarray.TraceError:
        return None


def work_done(work: Work) -> tuple[Any, str]:
    """The result of `work` in clarray, and a note on how it ran."""
    before = clarray.stats()
    result = library("clarray").finish(work)
    after = clarray.stats()
    kinds = {"kernels_launched": "kernels", "host_ops": "host ops", "fallbacks": "fallbacks"}
    counts = {word: getattr(after, kind) - getattr(before, kind) for kind, word in kinds.items()}
    return result, ", ".join(f"{number} {word}" for word, number in counts.items() if number)
