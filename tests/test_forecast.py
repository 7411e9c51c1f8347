"""A GPU starts on a repeated program before it is all recorded. No result may show that."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from helpers import assert_same, sample
from isolation import new_device

import clarray

SHAPE = (40, 50)


@pytest.fixture(autouse=True)
def gpu():
    with contextlib.closing(new_device(as_gpu=True)) as device, device:
        yield device


def program(x, factor=3, last=np.add):
    centred = (x * 2 + 1) - x.sum(axis=0)
    return last(centred * factor, np.roll(centred, 1, 1)) + centred.max()


def launches():
    return clarray.stats().kernels_launched


def run(seed, function=program, **options):
    """Checks the result, and returns the kernels that began before the flush and after it."""
    host = sample(SHAPE, "i4", seed)
    x, start = clarray.asarray(host), launches()
    result = function(x, **options)
    early = launches() - start
    assert_same(result, function(host, **options))
    assert_same(x, host)
    return early, launches() - start - early


def train(function=program):
    for seed in range(3):
        counts = run(seed, function)
    assert counts[0] > 0


def test_a_third_run_starts_early_on_its_own_input_and_launches_no_more():
    first, second, *later = (run(seed) for seed in range(5))
    assert first == second == (0, first[1])
    assert later == [(first[1], 0)] * 3


@pytest.mark.parametrize("change", [{"factor": 4}, {"last": np.subtract}])
def test_a_program_that_ends_otherwise_gets_its_own_results(change):
    train()
    early, late = run(7, **change)
    assert early > 0
    assert late > 0


def test_a_value_that_is_newly_kept_is_computed():
    kept = []
    train()
    run(7, last=lambda a, b: kept.append(a) or a + b)
    assert_same(*kept)


def test_an_input_that_is_written_meanwhile_is_read_as_it_was():
    train()
    host = sample(SHAPE, "i4")
    x = clarray.asarray(host)
    result = program(x)
    x.copy_in(host * 0)
    assert_same(result, program(host))


def test_wrong_forecasts_become_rare():
    wasted = 0
    for turn in range(60):
        early, late = run(turn, factor=4 if turn % 4 == 3 else 3)
        wasted += early > 0 < late
    assert 0 < wasted <= 2


def test_an_update_in_place_waits_for_the_flush():
    def update(x, step):
        x[1:] += step
        return (x * 2 + 1) * 3 - 4

    host = sample(SHAPE, "i4")
    x = clarray.asarray(host)
    for step in (1, 1, 1, 1, 5):
        assert_same(update(x, step), update(host, step))
    assert_same(x, host)


def test_a_dying_input_is_not_overwritten_early():
    host = sample(SHAPE, "i4")
    x = clarray.asarray(host)
    for last in (4, 4, 4, 4, 5):
        x, host = ((each * 2 + 1) * 3 - last for each in (x, host))
        assert_same(x, host)


def test_an_index_is_checked_before_anything_is_written_by_it():
    def scatter(index):
        target = clarray.zeros(100, "i4") + index[:100].astype("i4")
        target[index] = 1
        return (target * 2 + 1) * 3 - 4

    for _ in range(4):
        scatter(clarray.asarray(np.arange(200) % 100)).to_numpy()
    with pytest.raises(IndexError):
        scatter(clarray.asarray(np.arange(200) * 10**9))


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failure_in_an_early_start_loses_nothing(gpu, error):
    train()
    host = sample(SHAPE, "i4")
    x = clarray.asarray(host)
    with (
        mock.patch.object(gpu.queue, "launch", side_effect=error) as launch,
        contextlib.suppress(KeyboardInterrupt),
    ):
        doubled = x * 2
    assert launch.called
    assert error is KeyboardInterrupt or doubled[0, 0] == 2 * host[0, 0]
    assert_same(program(x), program(host))


def test_nothing_starts_early_when_memory_is_short(gpu):
    train()
    gpu.memory_limit = gpu.queue.pool.bytes_allocated * 2
    assert run(7)[0] == 0


def test_dropped_work_gives_its_memory_back(gpu):
    train()
    in_use = clarray.stats().bytes_in_use
    run(7, factor=4)
    assert clarray.stats().bytes_in_use == in_use


def test_an_early_start_gives_way_to_an_array_that_needs_its_memory(gpu):
    megabyte = 1 << 20
    gpu.memory_limit = 13 * megabyte
    x = clarray.asarray(np.ones(2 * megabyte, "u1"))
    for _ in range(3):
        (((x * 2 + 1) * 3 - 4) * 5).to_numpy()
    start = launches()
    x * 2
    assert launches() > start
    assert clarray.asarray(np.ones(10 * megabyte, "u1"))[-1] == 1
