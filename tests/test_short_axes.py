"""Short axes: rows below a CPU's vector, which two overlapping pieces cover, and few planes."""

import numpy as np
import pytest
from helpers import assert_same, only_kernels, sample

import clarray


def update(xp, a, w):
    a[..., 1:] += w[1:]
    a[..., ::-1] *= w
    return a


def spread(xp, a, w):
    wide = xp.ones((*a.shape[:-1], 2 * len(w) + 3), a.dtype)
    wide[..., 1:-2:2] = a - w
    return wide


PROGRAMS = {
    "map": lambda xp, a, w: a * w + a[..., :1],
    "reversed": lambda xp, a, w: a[..., ::-1] - w,
    "strided": lambda xp, a, w: a + xp.asarray(sample(7 * len(w), w.dtype))[::7] * a[..., ::-1],
    "rolled": lambda xp, a, w: xp.roll(a, 1, -1) + w,
    "counted": lambda xp, a, w: a.real + xp.arange(len(w) + 1)[1:] * 3,
    "gathered": lambda xp, a, w: a[..., xp.arange(len(w) + 1)[1:] * 5 % len(w)] + w,
    "sums": lambda xp, a, w: (a * w).sum(-1, keepdims=True) + (a * w).sum(0),
    "position": lambda xp, a, w: (a.real * w.real).argmax(-1) + (a.real + w.real).argmin(),
    "in place": update,
    "every other": spread,
}


@pytest.mark.parametrize("kernel_device", ["kernels"], indirect=True)
@pytest.mark.parametrize("dtype", ["i2", "c8"])
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_short_rows(kernel_device, program, dtype):
    shapes = [(n,) for n in range(2, 16)] + [(21, n) for n in range(9, 16)]
    for shape in shapes:
        given = sample(shape, dtype), sample(shape[-1], dtype, 1)
        operands = [clarray.asarray(each) for each in given]
        with only_kernels():
            result = program(clarray, *operands)
        assert_same(result, program(np, *given))


@pytest.mark.parametrize(
    "program", [lambda a: a[:, 1:] - a[:, :-1], lambda a: a.argmax(-1), lambda a: a - a[:, :1]]
)
def test_planes_that_share_nothing_are_not_unrolled(kernel_device, program):
    for planes in (3, 4, 7):
        given = sample((planes, 1001), "i2", planes)
        x = clarray.asarray(given)
        with only_kernels() as work:
            result = program(x)
        assert planes == 3 or not work.kernels_built
        assert_same(result, program(given))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1"])
def test_sorting_short_rows_of_bytes(device, dtype):
    for length in (2, 11, 12):
        given = (sample((20_000, length), "i1") * 31).astype(dtype)
        x = clarray.asarray(given)
        assert_same(np.argsort(x), np.argsort(given, stable=True))
        assert_same(np.sort(x), np.sort(given))
