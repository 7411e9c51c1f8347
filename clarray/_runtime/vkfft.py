"""Fourier transforms by the optional package pyvkfft, on a device's own queue."""

from __future__ import annotations

import atexit
import importlib
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from clarray._dtypes import DType
from clarray._runtime.counters import counters
from clarray._runtime.pool import Block
from clarray._runtime.queue import Queue

Plan: TypeAlias = Any
"""A `pyvkfft.opencl.VkFFTApp`."""

_MAX_PLANS = 32
# A plan for long lines owns a buffer as large as the array, of which the pool knows nothing.
_SCRATCH_SHARE = 1 / 8
# A plan is checked on an array's first items, so many, which the others repeat.
_CHECKED_ITEMS = 1_000_003


class Refusal(Exception):
    """VkFFT can't do this transform on this device."""


class Lines(NamedTuple):
    """A dense complex array of shape (outer, length, inner), whose middle axis is transformed."""

    dtype: DType
    outer: int
    length: int
    inner: int

    @property
    def nbytes(self) -> int:
        return self.outer * self.length * self.inner * self.dtype.itemsize


# From least to most recently used. None records a refusal, which can take a build to find.
_plans: WeakKeyDictionary[Queue, dict[Lines, Plan | None]] = WeakKeyDictionary()


@cache
def backend() -> ModuleType | None:
    """pyvkfft's OpenCL module, if it is installed and was built with one."""
    try:
        module = importlib.import_module("pyvkfft.opencl")
    except (ImportError, OSError):
        return None
    atexit.register(_plans.clear)  # A plan can't free itself once its module is torn down.
    return module


def plan_for(queue: Queue, lines: Lines) -> Plan:
    """A cached plan, or a new one that has passed the check. Callers hold the device's lock."""
    if queue not in _plans:
        _plans[queue] = {}
        queue.on_close.callback(_plans[queue].clear)
    plans = _plans[queue]
    if lines in plans:
        plan = plans.pop(lines)
    elif (plan := _build(queue, lines)) is not None and not _is_sound(queue, lines, plan):
        plan = None
    plans[lines] = plan
    room = queue.pool.limit * _SCRATCH_SHARE
    while len(plans) > _MAX_PLANS or (len(plans) > 1 and _scratch_bytes(plans) > room):
        queue.wait()
        del plans[next(iter(plans))]
    if plan is None:
        raise Refusal
    return plan


def transform(
    lines: Lines, is_inverse: bool, queue: Queue, source: tuple[Block, int], out: tuple[Block, int]
) -> None:
    """Queue an unscaled transform between two places. Callers hold the device's lock."""
    # pyvkfft takes no offsets.
    read, written = (queue.pool.allocate(lines.nbytes) if at else x for x, at in (source, out))
    if source[1]:
        queue.copy(read, 0, *source, lines.nbytes)
    _run(queue, plan_for(queue, lines), is_inverse, read, written)
    if out[1]:
        queue.copy(*out, written, 0, lines.nbytes)


def _run(queue: Queue, plan: Plan, is_inverse: bool, *blocks: Block) -> None:
    import pyopencl as cl
    import pyopencl.array

    # pyvkfft takes only the buffer and the queue from an array, and a new one costs two launches.
    if (arrays := queue.cached.get(_run)) is None:
        arrays = queue.cached[_run] = [
            pyopencl.array.Array(queue.commands, 0, "u1") for _ in blocks
        ]
    try:
        for array, block in zip(arrays, blocks):
            array.base_data = block.buffer
        (plan.ifft if is_inverse else plan.fft)(*arrays)
    except RuntimeError as error:
        raise Refusal from error
    finally:
        for array in arrays:
            array.base_data = None
        queue.track(cl.enqueue_marker(queue.commands))  # VkFFT gives no event to wait for.
    counters.kernels_launched += 1


def _is_sound(queue: Queue, lines: Lines, plan: Plan) -> bool:
    """Whether a new plan's inverse undoes its forward transform, and leaves its input alone.

    On Intel's CPU runtime, some plans for lengths with a prime factor above 13 come out wrong,
    at random and with no error.
    """
    count = min(lines.nbytes // lines.dtype.itemsize, _CHECKED_ITEMS)
    noise = (np.arange(count) ** 2 % 65521 % 251).astype(lines.dtype)
    signal, spectrum = (queue.pool.allocate(lines.nbytes) for _ in range(2))
    found = np.empty_like(noise)

    def has_noise(scale: float) -> bool:
        queue.read_now(signal, 0, found)
        with np.errstate(all="ignore"):
            return bool(np.all(abs(found * scale - noise) < 0.05))

    queue.write(signal, 0, noise.view(np.uint8))
    for start in range(noise.nbytes, lines.nbytes, noise.nbytes):
        queue.copy(signal, start, signal, 0, min(noise.nbytes, lines.nbytes - start))
    try:
        _run(queue, plan, False, signal, spectrum)
        is_unchanged = has_noise(1)
        for _ in range(2):  # The second time shows whether the first changed its input.
            _run(queue, plan, True, spectrum, signal)
    except Refusal:
        return False
    return is_unchanged and has_noise(1 / lines.length)


def _scratch_bytes(plans: dict[Lines, Plan | None]) -> int:
    return sum(int(plan.tmp_buffer_nbytes) for plan in plans.values() if plan is not None)


def _build(queue: Queue, lines: Lines) -> Plan | None:
    module = backend()
    # pyvkfft builds for the first device of a context, whichever the queue is on.
    if module is None or queue.commands.device != queue.context.devices[0]:
        return None
    shape = lines[1:] if lines.inner > 1 else lines[1:3]
    try:
        # Tables of twiddle factors are more accurate than a GPU's native sine and cosine.
        plan = module.VkFFTApp(
            shape, lines.dtype, queue.commands, inplace=False, axes=[1], norm=0, useLUT=1
        )
    except RuntimeError:
        return None
    counters.kernels_built += 1
    return plan
