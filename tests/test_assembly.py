"""Joining, splitting, repeating and padding."""

import numpy as np
import pytest
from compositions import check_kernels, check_on_device, check_without_fallback, in_one_mode
from conftest import device_with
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


@cases("""
    xp.array([a, b]), xp.asarray((a.T, b.T), "i2"), xp.array([[a, i], [u, m]], ndmin=5)
    xp.array([v, v], order="F").strides, xp.array([a.T, b.T]).strides, xp.array([[v], [v]])
    xp.r_[0, a[0], 1.5, [2], h[0], s], xp.r_[True, m[0]], xp.r_[a, u], xp.r_[u[0], 3], xp.r_[a]
    xp.c_[a.T, v, h[0]], xp.c_[t, t], xp.c_[a.ravel()], xp.c_[u, u], xp.c_[a[:1], 2]
    xp.concatenate([a[:, 1:], u[:, :1]], 1, out=d), xp.stack([a, b], out=xp.ones((2, 6, n)))
    xp.concatenate([a[:5], d[:1]], out=b[::-1]), xp.take(a, k, 0, out=a[:4])
    a.flat[:: n + 1] = 7; b.flat[k] = 2.5; i.flat[1:7] = d.ravel()[:6]; u.flat[-1] = True; 0
    a.flat[::-2], a.flat[k[:, None] - 3], a.flat[-1], a[1:].flat[2:]
    xp.packbits(m), xp.packbits(i, 0), xp.packbits(u, -1, bitorder="little"), xp.packbits(m.T, 1)
    xp.unpackbits(u * 37), xp.unpackbits(u * 37, 0, 13, "little"), xp.unpackbits(u.T, 1, -3)
    w = xp.tile(u, 5).T; r = xp.packbits(w[1:], 0), xp.unpackbits(w, 0); r, [x.strides for x in r]
    xp.array([a.astype("i2"), u.astype("u2"), a]), (a + 1)[::2, ::2].T.tobytes("A")
    xp.unpackbits(u, 1, 8 * n + 5), xp.unpackbits(u, 0, 0), xp.unpackbits(u[0, 0]) + 1
""")
def test_large_parts_stay_on_the_device(device, case):
    if device.min_kernel_size:
        check(case)
    else:
        check_on_device(device, case)


@cases("""
    xp.array([[a, b], [a]])  # raises
    xp.array([a, b[1:]])  # raises
    xp.array([a, {}])  # raises
    xp.concatenate([a, b], out=i)  # raises
    u.flat.__setitem__(3, 300)  # raises
    xp.packbits(u, True)  # raises
    xp.r_[u[0], 300]  # raises
    xp.r_[a, v]  # raises
    xp.concatenate([a, b], out=d)  # raises
    xp.concatenate([a[:5], b[:1]], out=i)  # raises
    xp.concatenate([a[:5], b[:1]], out=d, dtype="f8")  # raises
    xp.take(a, k, 0, out=b)  # raises
    xp.take(a, k + 5, 0, out=b[:4])  # raises
    a.flat[6 * n]  # raises
    a.flat.__setitem__(k[::-1] + 6 * n, 1)  # raises
    u.flat.__setitem__(slice(2), 300)  # raises
    xp.packbits(a)  # raises
    xp.packbits(m, 2)  # raises
    xp.packbits(m, bitorder="middle")  # raises
    xp.unpackbits(m)  # raises
    xp.unpackbits(u, 0, -49)  # raises
""")
def test_bad_parts(device, case):
    check(case)


def test_out_decides_the_device(kernel_device):
    other = device_with(min_kernel_size=2)
    given, out = np.arange(4.0), clarray.ones(8, device=other)
    assert_same(clarray.concatenate([given, given], out=out), [*given, *given])
    assert_same(clarray.take(given, [1] * 8, out=out), np.ones(8))


def test_an_array_of_large_arrays_moves_nothing(kernel_device):
    x = clarray.asarray(sample((5, 9), "f4"))
    with only_kernels() as work:
        both = clarray.array([x, x + 1])
    assert (work.bytes_to_host, work.bytes_to_device) == (0, 0)
    assert_same(both, [x.to_numpy(), x.to_numpy() + 1])


@in_one_mode
@cases("""
    xp.pad(v, 2, "maximum"), xp.pad(v, 2, "reflect", reflect_type="odd"), xp.insert(v, k, 9)
    xp.stack([a[1], a[2]], out=a[3:5]), xp.trim_zeros([0, 1, 0]), xp.repeat(v, True)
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
