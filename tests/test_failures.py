"""Whatever fails in a flush, each array afterwards either reads correctly or raises."""

import contextlib
import itertools
import sys
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
from helpers import assert_same, sample
from isolation import new_device

import clarray

DATA = sample((40, 50), "i4")


def record(xp):
    """Several kernels: some in place, one that takes over its input, and one written by hand."""
    untouched, updated, dying = (xp.asarray(DATA + n) for n in range(3))
    before = updated.T * 2
    updated[1:] += untouched[:-1]
    total = (dying * 3).sum(0)
    dying = dying + 1
    running = xp.cumsum(updated, 1)
    updated[:, 0] = total[:40]
    return [untouched, updated, dying, before, total, running, running[::-1] - total]


@pytest.fixture(scope="module", params=[False, True], ids=["cpu", "gpu"])
def own(request):
    device = new_device(as_gpu=request.param)
    yield device
    device.close()


def survives(device, fault, run=clarray.synchronize):
    """Whether the fault went off. It is armed between recording the work and running it."""
    with device:
        # Memory that is read before it is written must not happen to hold the right values.
        litter = [clarray.asarray(np.full(n, 77, "i4")) for n in (50, 100, 2000, 4000) * 4]
        del litter
        arrays = record(clarray)
        has_failed = True
        with fault, contextlib.suppress(KeyboardInterrupt, MemoryError, RuntimeError):
            run()
            has_failed = False
        wanted = record(np)
        assert_same(arrays[0], wanted[0])
        for got, want in zip(arrays, wanted):
            with contextlib.suppress(MemoryError, RuntimeError):
                assert_same(got, want)
        for got, want in zip(record(clarray), wanted):
            assert_same(got, want)
    return has_failed


def failing(owner, name, error, after):
    """Patches a method to raise at every call after some that work."""
    original, calls = getattr(owner, name), itertools.count()

    def method(*arguments):
        if next(calls) >= after:
            raise error("planted")
        return original(*arguments)

    return mock.patch.object(owner, name, method)


@pytest.mark.parametrize("is_interrupt", [False, True])
@pytest.mark.parametrize("step", ["build", "allocation", "launch"])
def test_a_failure_at_each_call(own, step, is_interrupt):
    owner, name, error = {
        "build": (own.queue.programs, "kernel", RuntimeError),
        "allocation": (own.queue.pool, "allocate", MemoryError),
        "launch": (own.queue, "launch", RuntimeError),
    }[step]
    error, after = KeyboardInterrupt if is_interrupt else error, 0
    while survives(own, failing(owner, name, error, after)):
        after += 1
    assert after > 0


@contextlib.contextmanager
def interrupted_at(number):
    """Ctrl-C at this one of the places where Python looks for signals: around calls."""
    events = itertools.count()

    def watch(frame, event, argument):
        is_ours = "clarray" in frame.f_globals["__name__"] and frame.f_code.co_name != "__del__"
        if is_ours and event in ("call", "c_return") and next(events) == number:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("as_gpu", [False, True])
def test_ctrl_c_anywhere(as_gpu):
    with contextlib.closing(new_device(as_gpu)) as device:
        survives(device, contextlib.nullcontext())
        number = 0
        while survives(device, interrupted_at(number), device.tape.flush):
            number += 1
    assert number > 10


def test_a_launch_is_awaited_if_ctrl_c_comes_just_after_it(own):
    def enqueue(*arguments, original=own.queue._enqueue):
        assert original(*arguments) == 0
        events.append(cl.enqueue_marker(own.queue.commands))
        raise KeyboardInterrupt

    events = []
    result = clarray.sin(clarray.arange(1e6, device=own))
    with (
        mock.patch.object(own.queue, "_enqueue", enqueue),
        pytest.raises(KeyboardInterrupt),
    ):
        result.to_numpy()
    own.queue.wait()
    assert events[0].command_execution_status == cl.command_execution_status.COMPLETE
