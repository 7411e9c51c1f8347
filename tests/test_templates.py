"""Routines whose steps are recorded again from what they recorded the first time."""

import weakref

import numpy as np
import pytest
from helpers import assert_same, sample
from isolation import new_device

import clarray
from clarray._core.repeating import repeatable

SIZE = 1 << 15


def test_steps_that_depend_on_an_arrays_values_are_not_repeated(device):
    values, shifts = np.arange(SIZE), np.zeros(SIZE, int)
    x = clarray.asarray(values)
    for shift in range(3):
        shifts[0] = shift
        on_device = clarray.asarray(shifts)
        clarray.synchronize()
        assert_same(np.roll(x, on_device), np.roll(values, shift))


def test_two_operands_are_told_apart_however_they_alias(device):
    values = sample(3 * SIZE, "i4")
    x, y = clarray.asarray(values), clarray.asarray(values)
    thirds = [slice(start, start + SIZE) for start in range(0, 3 * SIZE, SIZE)]
    for other in (x, y, x):
        for left in thirds:
            part = x[left]
            assert_same(np.dot(part, part), np.dot(values[left], values[left]))
            for right in thirds:
                assert_same(np.dot(part, other[right]), np.dot(values[left], values[right]))


def large(seed=0, dtype="f4", shape=(SIZE // 64, 64)):
    host = sample(shape, dtype, seed)
    return host, clarray.asarray(host)


def test_a_third_call_does_not_run_the_routine(device):
    calls = []

    @repeatable
    def routine(x, factor):
        calls.append(factor)
        return (x * factor)[1:], x.sum(axis=0)

    for seed in range(5):
        host, x = large(seed, "i4")
        part, total = routine(x, 3)
        assert_same(part, (host * 3)[1:])
        assert_same(total, host.sum(axis=0))
        assert part.base.shape == x.shape
    assert len(calls) == 2


def test_options_that_are_equal_but_mean_different_things(device):
    host, x = large(dtype="i4")
    for _ in range(3):
        for number in (0, 0.0, -0.0, False, np.float32(0), 0j):
            got, want = np.where(x > 0, x, number), np.where(host > 0, host, number)
            assert_same(got, want)
            assert_same(np.signbit(got.real), np.signbit(want.real))
        np.sum(x, axis=(1,))
        with pytest.raises(TypeError):
            np.sum(x, axis=(1.0,))


def test_a_warning_comes_at_every_call(device):
    _, x = large()
    for _ in range(4):
        with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
            x.var(ddof=SIZE)


def test_an_output_is_written_returned_and_checked_at_every_call(device):
    for seed in range(4):
        (host, x), (_, out) = large(seed), large()
        assert np.clip(x, -1, 1, out=out) is out
        assert_same(out, host.clip(-1, 1))
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        np.clip(x, -1, 1, out=out)


def test_an_output_that_overlaps_an_input_by_any_distance(device):
    host, x = large(dtype="i4", shape=2 * SIZE)
    for distance in (0, 4, 8) * 3:
        for each in (host, x):
            np.add(each[:SIZE], 1, out=each[distance : distance + SIZE])
    assert_same(x, host)


def test_an_array_on_another_device_is_still_refused(device):
    _, x = large()
    for _ in range(3):
        np.concatenate([x, x + 1])
    with pytest.raises(ValueError, match="two devices"):
        np.concatenate([x, x.to_device(new_device()) + 1])


def test_a_template_keeps_no_array_alive(device):
    for _ in range(4):
        _, x = large()
        result = np.pad(x, 1)
        storages = [weakref.ref(each.handle.storage) for each in (x, result)]
        del x, result
        clarray.synchronize()
        assert [storage() for storage in storages] == [None, None]
