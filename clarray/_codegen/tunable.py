"""Kernels whose parameters the tuner may choose: noting them, and finding what it chose."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from clarray._codegen.arguments import Kernel
from clarray._codegen.tiling import Options
from clarray._dtypes import DType
from clarray._target import UNTUNED, Choice, Target

_JOBS_KEPT = 256


class Operand(NamedTuple):
    dtype: DType
    span: tuple[int, int]
    """The first byte that kernels touch, and the one after the last."""


class Variant(NamedTuple):
    kernels: tuple[Kernel, ...]
    scratch: tuple[int, ...]
    """The sizes of the buffers that its kernels use among themselves."""


class Job(NamedTuple):
    """Work that can be done in several ways, all of which are safe on any data."""

    title: str
    kernel: str
    """Its name in the tuning file, from `fingerprint`."""
    size_class: str
    options: Options
    build: Callable[[Choice], Variant]
    operands: Mapping[int, Operand]
    """By buffer number."""
    first_scratch: int
    """The number of a variant's first scratch buffer."""
    scalars: Mapping[int, DType]


_jobs: OrderedDict[tuple[Target, str, str], Job] = OrderedDict()


def fingerprint(untuned: Variant) -> str:
    """It follows the source, so a choice lapses when a new release writes the kernel anew."""
    return hashlib.sha256(untuned.kernels[0].source.encode()).hexdigest()[:16]


def size_class(*extents: int) -> str:
    """Each extent, rounded down to a power of 4."""
    return "x".join(str(4 ** (max(extent.bit_length() - 1, 0) // 2)) for extent in extents)


def choose(job: Job, target: Target) -> Choice:
    """Note the job for the tuner, and return what it chose."""
    _jobs[target._replace(tuning=UNTUNED), job.kernel, job.size_class] = job
    if len(_jobs) > _JOBS_KEPT:
        _jobs.popitem(last=False)
    return chosen(job, target)


def chosen(job: Job, target: Target) -> Choice:
    """Less anything that is not on offer, so that no file can make a kernel go wrong."""
    choice = target.tuning.choices.get(job.kernel, {}).get(job.size_class, {})
    return {name: value for name, value in choice.items() if value in job.options.get(name, ())}


def jobs_for(target: Target) -> Sequence[Job]:
    """The latest that this process has generated kernels for."""
    untuned = target._replace(tuning=UNTUNED)
    return [job for key, job in _jobs.copy().items() if key[0] == untuned]
