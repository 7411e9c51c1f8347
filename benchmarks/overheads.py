"""Python's cost per operation: views, small arrays, recording, and loops over a large array."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.cases import function_of
from benchmarks.figures import Figure, Setup, duration
from benchmarks.libraries import TITLES, Library, Reference, library

MOST_MICROSECONDS_OVER = 1.5
MOST_MICROSECONDS_TO_RECORD = 3
SMALL_SHAPE, LARGE_SHAPE = (8, 8), (1000, 1000)
# Few enough that recording them does not fill the tape.
CALLS = 20
BATCHES = 500
STEPS = 200

VIEWS = [
    "a[1]",
    "a[1:-1]",
    "a[:, ::2]",
    "a[..., None]",
    "a.T",
    "a.reshape(-1)",
    "xp.swapaxes(a, 0, 1)",
]
RECORDED = [
    *("a + b", "a * 2.0", "a < b", "a += b", "a[...] = b", "xp.sin(a)", "xp.maximum(a, b)"),
    *("xp.where(c, a, b)", "a.astype('f8')", "a.copy()", "a.sum()", "a.max(axis=1)", "a.mean()"),
]
ON_SMALL = [
    *RECORDED,
    *("a @ b", "a[2, 3]", "a[2, 3] = 1", "a[c]", "xp.concatenate([a, b])", "xp.zeros(8)"),
    *("xp.sort(a)", "xp.cumsum(a)", "xp.clip(a, 0, 1)", "xp.linalg.norm(a)"),
]
# A loop's body, and the number of operations in it, indexing included.
LOOPS = {
    "a[i] = b[i]": 2,
    "a[i] += b[i]": 4,
    "a[i] = a[i - 1] * 0.5 + b[i]": 5,
    "a[i, 0] = b[i].sum()": 3,
    "a[:, i] = b[:, i] * 2": 3,
    "a[i : i + 4, :4] *= 0.5": 3,
    "a[i, i] = 1": 1,
    "a[i, 0] = a[i - 1, 0] + b[i, 1]": 4,
    "float(a[i, i])": 2,
    "a[[i, 0], 0] = b[[0, i], 1]": 2,
}
GROUPS = {
    "view of a small array": VIEWS,
    "view of a large array": VIEWS,
    "small array": ON_SMALL,
    "recording": RECORDED,
    "loop": LOOPS,
}


def names(setup: Setup) -> list[str]:
    return [f"{group}: {code}" for group, codes in GROUPS.items() for code in codes]


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    group, _, code = name.partition(": ")
    if group == "loop":
        yield _loop(name, code, setup)
        return
    shape = SMALL_SHAPE if "small" in group else LARGE_SHAPE
    took = _call_seconds(library("clarray"), code, shape)
    if group == "recording":
        most = MOST_MICROSECONDS_TO_RECORD
        yield Figure("Recording an operation on a large array", code, took * 1e6, "us", None, most)
    else:
        yield _over_numpy(name, took, _call_seconds(library("numpy"), code, shape))


def _over_numpy(name: str, took: float, numpy_took: float, fault: str = "") -> Figure:
    over, detail = (took - numpy_took) * 1e6, f"{duration(took)}, NumPy {duration(numpy_took)}"
    table = "Time over NumPy's, per operation"
    return Figure(table, name, over, "us", None, MOST_MICROSECONDS_OVER, detail, fault)


def _arrays(owner: Library, shape: tuple[int, int]) -> list[object]:
    a, b = np.random.default_rng(0).random((2, *shape), "f4")
    return owner.upload([a, b, a < b])


def _call_seconds(owner: Library, code: str, shape: tuple[int, int]) -> float:
    """The time until the call returns, in the quickest batch: no wait for the device is in it."""
    batch, arrays = (
        function_of("a, b, c", f"for _ in range({CALLS}): {code}"),
        _arrays(owner, shape),
    )
    times = []
    for _ in range(BATCHES):
        start = time.perf_counter()
        batch(owner.xp, *arrays)
        times.append(time.perf_counter() - start)
        owner.wait(arrays)
    return min(times) / CALLS


def _loop(name: str, code: str, setup: Setup) -> Figure:
    loop = function_of("a, b, c", f"for i in range(1, {STEPS + 1}): {code}\n    return a")
    ours, peer = library("clarray"), library(setup.peer)
    our_arrays, peer_arrays = _arrays(ours, LARGE_SHAPE), _arrays(peer, LARGE_SHAPE)
    fault = Reference(peer, loop, peer_arrays).fault(ours.samples(loop(ours.xp, *our_arrays)))
    operations = STEPS * LOOPS[code]
    took = ours.seconds(lambda: loop(ours.xp, *our_arrays)) / operations
    peer_took = peer.seconds(lambda: loop(peer.xp, *peer_arrays)) / operations
    if not setup.is_gpu:
        return _over_numpy(name, took, peer_took, fault)
    detail = f"{duration(took)} an operation, {TITLES[peer.name]} {duration(peer_took)}"
    return Figure("Loops over a large array", code, peer_took / took, "x", 1, None, detail, fault)
