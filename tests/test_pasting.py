"""Partial writes that become part of the kernels around them."""

import os
import random

import numpy as np
import pytest
from helpers import sample
from test_fusion import run
from test_programs import TIGHT_LIMITS, forget_plans

CASES = int(os.environ.get("CLARRAY_TEST_STEPS", "90")) // 9


def test_updates_of_a_new_array_fuse_with_its_use(kernel_device):
    def program(xp, p):
        q = 3 * p
        q[1:] -= p[:-1]
        q[:-1] -= p[1:]
        return q, (p * q).sum()

    assert run(program, sample(1001, "i4")).kernels_launched <= 2


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c16"])
def test_a_stencil_in_place_is_one_kernel_a_step(kernel_device, dtype):
    def program(xp, u):
        for _ in range(2):
            u[1:-1, 1:-1] += u[2:, 1:-1] - u[1:-1, :-2]
        return (u,)

    assert run(program, sample((19, 259), dtype)).kernels_launched <= 2


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize(("bits", "view"), [(np.uint8(7), "?"), (np.uint16(0x7C01), "f2")])
def test_a_write_through_another_dtype_keeps_the_bits_around_it(kernel_device, bits, view, is_new):
    def program(xp, x):
        x = x.copy() if is_new else x
        seen = x.view(view)
        seen[1:-1] = seen[2:] != seen[:-2]
        seen[2:-1] = 1
        return (x,)

    with np.errstate(invalid="ignore"):
        run(program, np.full(1000, bits))


def test_a_stack_along_a_short_axis_is_one_kernel(kernel_device):
    def program(xp, a, b):
        return (xp.concatenate([xp.stack([a, a + 1], -1), b], axis=1) * 2,)

    assert run(program, sample(100, "f4"), sample((100, 3), "f4")).kernels_launched == 1


@pytest.mark.parametrize("seed", range(CASES))
def test_random_boxes(kernel_device, seed, monkeypatch, request):
    for name, limit in TIGHT_LIMITS.items():
        if "fusion" not in name:
            monkeypatch.setattr(name, limit)
    forget_plans()
    request.addfinalizer(forget_plans)

    def program(xp, a):
        pick = random.Random(seed)

        def box(extents):
            starts = [pick.randint(0, n - extent) for n, extent in zip(a.shape, extents)]
            return tuple(slice(start, start + n) for start, n in zip(starts, extents))

        x = a.copy("K") if pick.random() < 0.8 else a
        kept = []
        for _ in range(pick.randint(1, 4)):
            extents = [n - pick.choice([0, 1, 2]) * (n > 2) for n in a.shape]
            value = pick.choice([a, x])[box(extents)] + pick.choice([a, x])[box(extents)]
            target = x[box(extents)]
            xp.add(target if pick.random() < 0.5 else 1, value, out=target)
            kept += pick.choice([[], [], [x.max(axis=-1)], [xp.roll(x, 1, -1) + x]])
        return x, *kept

    shape = [(70,), (21, 40), (33, 3), (12, 11, 18), (18, 20, 2)][seed % 5]
    data = sample(shape, ["i4", "u1", "f8"][seed % 3], seed)
    run(program, np.asfortranarray(data) if seed % 7 == 3 else data)
