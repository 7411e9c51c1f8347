"""Joining, splitting, repeating and padding."""

import numpy as np
import pytest
from compositions import check_kernels, check_without_fallback, in_one_mode
from helpers import assert_same, counting, only_kernels, sample
from parity import cases, check

import clarray


@in_one_mode
@cases("""
    np.stack([a, b]), xp.stack((a, h), -1), xp.stack([s, 2]), xp.stack([a, b], dtype="f8")
    np.hstack([a, b]), xp.hstack([v, s]), np.vstack([a, v]), xp.vstack(t), xp.hstack([v, [1]])
    np.dstack([a, b]), xp.dstack([v, v]), np.column_stack([v, a.T]), xp.column_stack([s, z])
    np.block([[a, b], [b, a]]), xp.block([v, s]), xp.block([[v], [a]]), xp.block(a)
    np.append(a, b), xp.append(a, b, 0), xp.append(v, s)
    np.tile(v, 2), xp.tile(a, (2, 1, 2)), xp.tile(a, 1), xp.tile(z, ()), xp.tile(s, 2)
    np.repeat(a, 2), xp.repeat(a, [2], 0), xp.repeat(a, j, -1), xp.repeat(s, 2), xp.repeat(a, 0, 1)
    np.repeat(a, [2, 0, 1, 0, 0, 3], 0), xp.repeat(v, u[0]), xp.repeat(v, 0 * u[0])
    np.resize(v, (3, 3)), xp.resize(a, 5), xp.resize(a, a.shape), xp.resize(e, 2), xp.resize(v, 0)
    np.delete(a, -1, 0), xp.delete(a, 3), xp.delete(a, slice(1, 3), 0), xp.delete(v, slice(3, 1))
    np.delete(v, k), xp.delete(v, m[0]), xp.delete(v, slice(None, None, -2)), xp.delete(v, [])
    np.insert(v, 1, 9.5), xp.insert(a, -1, v, 0), xp.insert(a, n, b[:, 0], 1), xp.insert(v, 0, v)
    x = xp.pad(v + 9, (1, 2)); np.trim_zeros(x), xp.trim_zeros(x, "B"), xp.trim_zeros(x * 0)
    NumPy 2.2+: x = xp.pad(a, ((1, 2), (0, 1))); np.trim_zeros(x), xp.trim_zeros(x, "B", 0)
    np.pad(a, 1), xp.pad(a, (1, 2), constant_values=((1, 2), (3, 4))), xp.pad(a, 0), xp.pad(e, 1)
    xp.pad(v, (1, 2), constant_values=(7, s)), xp.pad(v, 1, "empty")[1:-1]
    [xp.pad(a, ((1, 2), (3, 0)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
    [xp.pad(v, (9, 4), mode) for mode in ("reflect", "symmetric", "wrap")]
    xp.pad(a[:2], ((1, 5), (0, 0)), "reflect"), xp.pad(a[:, :3], ((0, 0), (2, 7)), "symmetric")
    [xp.pad(v[:1], 2, mode) for mode in ("reflect", "symmetric", "wrap")]
""")
def test_copies(device, case):
    check_kernels(case)


@cases("""
    np.stack([a, b], 1), np.tile(v, (6, 1)), np.pad(a, 1, "wrap"), np.repeat(a, [1, 0] * 3, 0)
""")
def test_copies_in_every_mode(device, case):
    check_kernels(case)


@cases("""
    np.split(a, 2), xp.split(a, [1, 3, 2, 99], -1), np.array_split(a, 4), xp.array_split(a, 8)
    np.hsplit(a, 2), xp.hsplit(v, k), np.vsplit(a, j), np.dsplit(t, [1]), np.unstack(t, axis=1)
    np.atleast_1d(z, v), np.atleast_2d(v), np.atleast_3d(z, v, a, t), xp.atleast_2d(1)
    np.fliplr(t), np.flipud(v), [np.rot90(t, turns, (2, 0)) for turns in range(-1, 4)]
    np.rollaxis(t, 2), xp.rollaxis(t, 0, 3), xp.rollaxis(t, 1, -2), xp.atleast_1d(), np.tile(a, 0)
    xp.stack([])  # raises
    xp.stack([a, v])  # raises
    xp.stack([a, b], 3)  # raises
    xp.stack(x for x in (a, b))  # raises
    xp.stack([a, b], dtype=int)  # raises
    xp.vstack([a, t])  # raises
    xp.block([[a], b])  # raises
    xp.block([a, (b,)])  # raises
    xp.block([[a], []])  # raises
    xp.append(a, v, 0)  # raises
    xp.split(a, 4)  # raises
    xp.split(a, 2, 2)  # raises
    xp.array_split(a, 0)  # raises
    xp.vsplit(v, 2)  # raises
    xp.unstack(z)  # raises
    xp.tile(a, -1)  # raises
    xp.tile(a, 1.5)  # raises
    xp.repeat(a, -1)  # raises
    xp.repeat(a, [1, 2], 0)  # raises
    xp.repeat(a, 2, 2)  # raises
    xp.resize(a, -1)  # raises
    xp.delete(a, 6, 0)  # raises
    xp.delete(a, [True], 0)  # raises
    xp.insert(a, 7, 0, 0)  # raises
    xp.insert(a, 0, [1, 2, 3], 0)  # raises
    NumPy 2.2+: xp.trim_zeros(v, "x")  # raises
    xp.pad(a, -1)  # raises
    xp.pad(a, 1.0)  # raises
    xp.pad(a, (1, 2, 3))  # raises
    xp.pad(a, 1, "edge", constant_values=1)  # raises
    xp.pad(e, 1, "wrap")  # raises
    xp.fliplr(v)  # raises
    xp.rot90(a, 1, (0, 0))  # raises
""")
def test_views_and_errors(device, case):
    check_without_fallback(case)


@in_one_mode
@cases("""
    xp.pad(v, 2, "maximum"), xp.pad(v, 2, "reflect", reflect_type="odd"), xp.insert(v, k, 9)
    xp.stack([a[0], a[1]], out=b[:2]), xp.trim_zeros([0, 1, 0]), xp.repeat(v, True)
    xp.hstack([["x"], ["y"]]), xp.tile("x", 2), xp.atleast_1d(np.ma.array([1], mask=True))  # host
""")
def test_the_rest_runs_in_numpy(device, case):
    check(case)


def test_padding_keeps_fortran_order(kernel_device):
    assert clarray.pad(clarray.asarray(sample((3, 4), "f4")).T, 1).flags.f_contiguous


def test_a_tile_fuses_into_its_consumer(kernel_device):
    row, whole = sample(40, "f4"), sample((50, 40), "f4")
    x, y = clarray.asarray(row), clarray.asarray(whole)
    with only_kernels() as work:
        total = np.tile(x, (50, 1)) + y
    assert work.kernels_launched == 1
    assert_same(total, row + whole)


@pytest.mark.parametrize("device", ["defaults"], indirect=True)
def test_many_small_parts_are_joined_in_one_call(device):
    rows = sample((500, 1000), "f4")
    parts = [clarray.asarray(row) for row in rows]
    with counting() as work:
        joined = np.vstack(parts)
    assert (work.host_ops, work.kernels_launched, work.fallbacks) == (1, 0, 0)
    assert_same(joined, rows)
