"""Triangles, diagonals, grids, and views with any strides."""

import numpy as np
import pytest
from compositions import check_kernels, check_without_fallback, in_one_mode
from helpers import assert_same, only_kernels, sample
from parity import cases, check

import clarray
from clarray.lib.stride_tricks import as_strided, sliding_window_view


@in_one_mode
@cases("""
    xp.tri(6, n), xp.tri(6, n, -1, bool), xp.tri(0), np.tril(a), np.triu(t, 1), xp.tril(v, -9)
    xp.tril_indices(6, 1, n), xp.triu_indices(n), np.tril_indices_from(a), np.triu_indices_from(a)
    np.diag(v), xp.diag(v, -2), np.diagflat(a, 1), xp.diag_indices(n, 3), np.diag_indices_from(q)
    np.trace(a), xp.trace(t, 1, 1, 2), xp.trace(u), xp.trace(a, 99), xp.trace(a, out=z)
    np.fill_diagonal(a, 7), xp.fill_diagonal(b.T, [1, 2, 3]), xp.fill_diagonal(t[:, :2, :2], v)
    np.vander(v), xp.vander(v, 3, True), xp.vander(i[0], 1), xp.vander(v, 0), xp.vander(v, 20)
    np.meshgrid(v, k), xp.meshgrid(v, k, s, indexing="ij"), xp.meshgrid(v, a, sparse=True)
    xp.indices((6, n)), xp.indices((6, n), "f4", sparse=True), xp.indices(()), xp.indices((0, 2))
    xp.fromfunction(lambda y, x, by: y * by + x, (6, n), dtype=int, by=10)
    np.unravel_index(u, (2, 4)), xp.unravel_index(u, (3, 3), "F"), xp.unravel_index(j, 5)
    np.ravel_multi_index((u, 1), (8, 2)), xp.ravel_multi_index((j, j), (3, 4), order="F")
    [xp.ravel_multi_index((i, u), (3, 2), mode) for mode in ("wrap", "clip")]
    xp.mgrid[:6, 1:n], xp.mgrid[-1:1:5j, 0:1:0.3], xp.mgrid[2:9:3], xp.mgrid[0:1:4j], xp.mgrid[:n,]
    xp.ogrid[:6, 3:0:-1], xp.ogrid[:1:1j, :j], xp.mgrid[:0, :2], xp.ogrid[:s, :s]
""")
def test_patterns(device, case):
    check_kernels(case)


@cases("""
    np.triu(a, 1), xp.mgrid[:6, :n], np.meshgrid(v, k), np.fill_diagonal(b, 0)
""")
def test_patterns_in_every_mode(device, case):
    check_kernels(case)


@in_one_mode
@cases("""
    xp.logspace(0, 3, n), xp.logspace(1, -1, 7, False, 2), xp.logspace(0, 1, 2, dtype="f4")
    xp.geomspace(2, 50, 7), xp.geomspace(-1, -9, n, False), xp.geomspace(s, 6, 1)
""")
def test_geometric_ranges(device, case):
    check_kernels(case, rtol=16 * np.finfo(float).eps)  # OpenCL's bound for pow.


def test_a_geometric_range_has_exact_ends(kernel_device):
    assert clarray.geomspace(0.3, 7.7).to_numpy()[[0, -1]].tolist() == [0.3, 7.7]


@cases("""
    np.diag(a, 1), xp.diag(a, -2), np.meshgrid(v, v, copy=False, sparse=True)[1]
    f = np.lib.stride_tricks.sliding_window_view; f(a, (2, 3)), f(t, 2, 1, writeable=True)
    np.lib.stride_tricks.sliding_window_view(a, 7, 0)  # raises
    xp.tril(z)  # raises
    xp.triu_indices_from(t)  # raises
    xp.diag(t)  # raises
    xp.diag_indices_from(a)  # raises
    xp.trace(v)  # raises
    xp.fill_diagonal(v, 0)  # raises
    xp.fill_diagonal(t, 0)  # raises
    xp.fill_diagonal(xp.broadcast_to(a, a.shape), 0)  # raises
    xp.vander(a)  # raises
    xp.meshgrid(v, indexing="yx")  # raises
    xp.indices((2, -1))  # raises
    xp.geomspace(0, 1)  # raises
    xp.logspace(0, 1, -1)  # raises
    xp.unravel_index(a, (2, 2))  # raises
    xp.ravel_multi_index((u,), (8, 8))  # raises
""")
def test_views_and_errors(device, case):
    check_without_fallback(case)


@in_one_mode
@cases("""
    xp.unravel_index(u, (2, 2))  # raises
    xp.ravel_multi_index((i, u), (8, 8))  # raises
    xp.fill_diagonal(a, 7, wrap=True), xp.fill_diagonal(h, s), xp.logspace([0, 1], 2, 3)
    xp.geomspace(1j, 8j, 4), xp.ravel_multi_index((i, u), (3, 2), ("wrap", "clip"))
""")
def test_bad_values_and_what_runs_in_numpy(device, case):
    check(case)


@pytest.mark.parametrize("length", [12, 100_000])
def test_as_strided_reaches_all_of_the_memory_and_no_more(device, length):
    data = sample(length, "f4")
    x = clarray.asarray(data)
    assert_same(as_strided(x[1:2], (length - 1,), (4,)), data[1:])
    assert_same(as_strided(x[-1:], (length,), (-4,)), data[::-1])
    assert_same(as_strided(x, (2, 3)), data[:6].reshape(2, 3))
    for source, shape, strides in [
        (x[1:], (length,), (4,)),
        (x, (2,), (-4,)),
        (x, (2,), (4 * length - 3,)),
        (x, (3,), (1 << 62,)),
        (x, (2, 2), (4,)),
        (x[:0], (1,), (4,)),
    ]:
        with pytest.raises(ValueError, match="strides"):
            as_strided(source, shape, strides)


def test_as_strided_writes_through_unless_forbidden(device):
    x = clarray.zeros(6, "f4")
    as_strided(x, (3,), (8,))[...] = 1
    assert_same(x, np.float32([1, 0] * 3))
    with pytest.raises(ValueError, match="read-only"):
        as_strided(x, writeable=False)[0] = 2


def test_as_strided_refuses_per_channel_scales(device):
    x = clarray.zeros((2, 4), clarray.qsymm8_per_channel([0.1, 0.2], 0))
    with pytest.raises(ValueError, match="per-channel"):
        as_strided(x, (2,), (5,))


@pytest.mark.parametrize("device", ["defaults"], indirect=True)
def test_windows_over_a_small_array_are_not_copied_out(device):
    data = sample(4000, "f4")
    x = clarray.asarray(data)
    with only_kernels() as work:
        sums = sliding_window_view(x, 2000).sum(1)
    assert work.bytes_to_device <= data.nbytes
    assert_same(sums, np.convolve(data, np.ones(2000, "f4"), "valid"))


def test_a_moving_maximum_is_one_kernel(kernel_device):
    data = sample(200, "f4")
    x = clarray.asarray(data)
    with only_kernels() as work:
        peaks = sliding_window_view(x, 3).max(1)
    assert work.kernels_launched == 1
    assert_same(peaks, np.max([data[:-2], data[1:-1], data[2:]], 0))


def test_the_rest_of_lib_is_numpys():
    assert clarray.lib.NumpyVersion is np.lib.NumpyVersion
