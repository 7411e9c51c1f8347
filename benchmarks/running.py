"""Running cases in another process, so that a crash or a hang costs only the case at fault."""

import faulthandler
import importlib
import importlib.util
import multiprocessing
import os
import traceback
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import NamedTuple

import numpy as np

import clarray
from benchmarks import inputs
from benchmarks.figures import Figure, Setup, count
from benchmarks.libraries import library

# Each is a module with `names(setup)` and `measure(name, setup)`.
PARTS = ("programs", "sweep", "matmul", "scaling", "overheads", "memory", "startup")
# Large enough for the kernels of any larger size, and small enough for many processes at once.
REHEARSAL_ELEMENTS = 8_000_000


class Job(NamedTuple):
    part: str
    name: str
    setup: Setup

    def failure(self, fault: str) -> Figure:
        name = f"{self.part}: {self.name}, {count(self.setup.elements)}"
        return Figure("Cases that failed", name, None, fault=fault)


def part(name: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.{name}")


def describe_machine() -> dict[str, str]:
    device = clarray.default_device()
    has_cupy = device.kind == "gpu" and importlib.util.find_spec("cupy") is not None
    kind = "gpu" if device.target.is_gpu else "cpu"
    return {"device": str(device), "kind": kind, "peer": "cupy" if has_cupy else "numpy"}


def processes(number: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(number, multiprocessing.get_context("spawn"))


class Runner:
    """One process that runs jobs in turn, and is replaced if it or its device dies."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._process = processes(1)

    def describe_machine(self) -> dict[str, str]:
        return self._process.submit(describe_machine).result()

    def run(self, job: Job) -> list[Figure]:
        try:
            figures, is_healthy = self._process.submit(_run, job, self._timeout).result()
        except BrokenProcessPool:
            figures, is_healthy = [job.failure(f"crashed, or took {self._timeout:g} s")], False
        if not is_healthy:
            self.close()
            self._process = processes(1)
        return figures

    def close(self) -> None:
        self._process.shutdown(cancel_futures=True)


def rehearse(jobs: Iterable[Job], number: int, timeout: float) -> None:
    """Fill clarray's and the peer's disk caches, in several processes at once."""
    rehearsals = dict.fromkeys(_rehearsals(jobs))
    with suppress(BrokenProcessPool), processes(number) as pool:  # The run itself reports faults.
        for future in [pool.submit(_run, job, timeout) for job in rehearsals]:
            future.result()


def _rehearsals(jobs: Iterable[Job]) -> Iterator[Job]:
    for job in jobs:
        if job.part in ("programs", "sweep", "matmul") or job.name.startswith(("loop", "record")):
            elements = min(job.setup.elements, REHEARSAL_ELEMENTS)
            yield job._replace(setup=replace(job.setup, elements=elements, is_rehearsal=True))


_last_setup: Setup | None = None


def _run(job: Job, timeout: float) -> tuple[list[Figure], bool]:
    """The job's figures, and whether this process can go on."""
    global _last_setup
    faulthandler.dump_traceback_later(timeout, exit=True)
    warnings.simplefilter("ignore")  # Fallbacks are counted in each row instead.
    figures = []
    try:
        if job.setup != _last_setup:
            _last_setup = job.setup
            inputs.forget()
        for figure in part(job.part).measure(job.name, job.setup):
            figures.append(figure)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = os.path.join(*place.filename.split(os.sep)[-3:])
        figures.append(job.failure(f"{error!r:.200} at {where}:{place.lineno}"))
        return figures, _is_healthy(job.setup)
    else:
        return figures, True
    finally:
        faulthandler.cancel_dump_traceback_later()


def _is_healthy(setup: Setup) -> bool:
    """A fault in a kernel can spoil a GPU's context for good."""
    try:
        for each in map(library, ("clarray", setup.peer)):
            each.samples(each.upload([np.ones(1 << 20, "f4")])[0] + 1)
            each.empty_pool()
    except Exception:
        return False
    return True
