"""Cold starts, each in a process of its own, and a long loop."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import clarray
from benchmarks.figures import Figure, Setup
from benchmarks.libraries import library
from benchmarks.programs import LEAST_ELEMENTS
from benchmarks.workloads import WORKLOADS

TABLE = "Starting, and going on"
# A first run is mostly building, which costs the same at any size.
MOST_ELEMENTS = 4_000_000
CORES_PER_PROCESS = 3

TIME_IMPORT = """
import time, numpy
start = time.perf_counter()
import clarray
print(time.perf_counter() - start)
"""
TIME_FIRST_RUN = """
import sys, time, numpy, clarray
from benchmarks.workloads import WORKLOADS
program, make_inputs, _ = WORKLOADS[sys.argv[1]]
inputs = [clarray.asarray(a) for a in make_inputs(numpy.random.default_rng(1), int(sys.argv[2]))]
start = time.perf_counter()
result = program(clarray, *inputs)
clarray.synchronize()
print(time.perf_counter() - start)
"""


def names(setup: Setup) -> list[str]:
    return ["import clarray", "first runs", "long loop"]


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    if name == "import clarray":
        with tempfile.TemporaryDirectory() as folder:  # For bytecode, as an installation has.
            cached = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
            took = min(_seconds_printed(TIME_IMPORT, **cached) for _ in range(4))
        yield Figure(TABLE, "import clarray, after NumPy", took * 1e3, "ms", at_most=150)
    elif name == "first runs":
        elements = min(max(setup.elements, LEAST_ELEMENTS), MOST_ELEMENTS)
        with ThreadPoolExecutor(max(min(os.cpu_count() or 1, 16) // CORES_PER_PROCESS, 1)) as pool:
            for figures in pool.map(lambda program: _first_runs(program, elements), WORKLOADS):
                yield from figures
    else:
        yield from _long_loop()


def _seconds_printed(script: str, *arguments: str, **variables: str) -> float:
    command, root = [sys.executable, "-c", script, *arguments], Path(__file__).parents[1]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=root, env=os.environ | variables
    )
    if done.returncode:
        raise RuntimeError(f"{arguments} ended with {done.returncode}: {done.stderr[-200:]}")
    return float(done.stdout)


def _first_runs(program: str, elements: int) -> list[Figure]:
    """Run a program with clarray's cache and the driver's empty, then again in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
        first = _seconds_printed(TIME_FIRST_RUN, program, str(elements), **caches)
        built = _binaries(Path(folder))
        second = _seconds_printed(TIME_FIRST_RUN, program, str(elements), **caches)
        rebuilt = len(_binaries(Path(folder)) - built)
    return [
        Figure("First run ever", program, first, "s", at_most=2, detail=f"{len(built)} built"),
        Figure("Built by a second process", program, rebuilt, at_most=0, detail=f"{second:.2f} s"),
    ]


def _binaries(cache: Path) -> set[tuple[Path, int]]:
    """The kernels in clarray's cache and PoCL's. One that is built again is a new file."""
    paths = [*cache.glob("clarray/kernels/*"), *cache.rglob("*.so")]
    return {(path, path.stat().st_ino) for path in paths}


def _long_loop() -> Iterator[Figure]:
    """What 10,000 steps need beyond what 1,000 did."""
    ours, counts = library("clarray"), []
    ours.empty_pool()
    for steps in (1000, 10_000):
        angle, speed = clarray.linspace(0, 1, 1 << 16, dtype="f4"), clarray.zeros(1 << 16, "f4")
        for _ in range(steps):
            speed = speed - 0.01 * clarray.sin(angle)
            angle += 0.01 * speed
        clarray.synchronize()
        counts.append((clarray.stats().kernels_built, ours.pool_bytes() / angle.nbytes))
    kernels, arrays = (after - before for before, after in zip(*counts))
    # The loop's last steps may be cut at another place.
    yield Figure(TABLE, "10,000 steps after 1,000: more kernels", kernels, at_most=2)
    yield Figure(TABLE, "10,000 steps after 1,000: more arrays held", arrays, at_most=2)
