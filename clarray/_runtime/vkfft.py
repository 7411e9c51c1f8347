"""Fourier transforms by the optional package pyvkfft, on a device's own queue."""

from __future__ import annotations

import atexit
import importlib
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from clarray._dtypes import DType
from clarray._runtime.counters import counters
from clarray._runtime.pool import Block
from clarray._runtime.queue import Queue

Plan: TypeAlias = Any
"""A `pyvkfft.opencl.VkFFTApp`."""

_MAX_PLANS = 32
# A plan for long lines owns a buffer as large as the array, of which the pool knows nothing.
_SCRATCH_SHARE = 1 / 8


class Refusal(Exception):
    """VkFFT can't do this transform on this device."""


class Lines(NamedTuple):
    """A dense complex array of shape (outer, length, inner), whose middle axis is transformed."""

    dtype: DType
    outer: int
    length: int
    inner: int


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


def plan_for(queue: Queue, lines: Lines, is_sound: Callable[[Plan], bool]) -> Plan:
    """A cached plan, or a new one that has passed the check. Callers hold the device's lock."""
    if queue not in _plans:
        _plans[queue] = {}
        queue.on_close.callback(_plans[queue].clear)
    plans = _plans[queue]
    if lines in plans:
        plan = plans.pop(lines)
    elif (plan := _build(queue, lines)) is not None and not is_sound(plan):
        plan = None
    plans[lines] = plan
    room = queue.pool.limit * _SCRATCH_SHARE
    while len(plans) > _MAX_PLANS or (len(plans) > 1 and _scratch_bytes(plans) > room):
        queue.wait()
        del plans[next(iter(plans))]
    if plan is None:
        raise Refusal
    return plan


def transform(queue: Queue, plan: Plan, block: Block, is_inverse: bool) -> None:
    """Queue an unscaled transform in place. Callers hold the device's lock."""
    import pyopencl as cl
    import pyopencl.array

    # pyvkfft takes only the buffer and the queue from it.
    array = pyopencl.array.Array(queue.commands, (1,), "u1", data=block.buffer)
    try:
        (plan.ifft if is_inverse else plan.fft)(array)
    except RuntimeError as error:
        raise Refusal from error
    finally:
        queue.track(cl.enqueue_marker(queue.commands))  # VkFFT gives no event to wait for.
    counters.kernels_launched += 1
    queue.submit()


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
        plan = module.VkFFTApp(shape, lines.dtype, queue.commands, axes=[1], norm=0, useLUT=1)
    except RuntimeError:
        return None
    counters.kernels_built += 1
    return plan
