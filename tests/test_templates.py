"""Routines whose steps are recorded again from what they recorded the first time."""

import numpy as np
from helpers import assert_same, sample

import clarray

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
