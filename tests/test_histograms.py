"""Histograms and digitize."""

import numpy as np
import pytest
from compositions import check_composition, check_on_device
from helpers import assert_same, counting
from parity import cases

import clarray


@cases("""
    xp.histogram(a), np.histogram(d, 7, (-0.5, 0.7)), xp.histogram(i, 4), xp.histogram(u, 3, (1, 5))
    xp.histogram(a, [-3, 0, 0, 1, 4]), xp.histogram(i, np.arange(-2, 4))
    xp.histogram(a, xp.sort(k))
    xp.histogram(a, 5, weights=b), xp.histogram(d, [-1, 0, 0.25], weights=i), xp.histogram(z, 1)
    xp.histogram(a, density=True), xp.histogram(d, [-1, 0, 0.25], None, True, abs(d))
    xp.histogram(e)
    xp.histogram(a * 0), xp.histogram(a.astype("f2"), j), xp.histogram(a, 3, (a.min(), s))
    a[0, :3] = np.nan, np.inf, -np.inf; xp.histogram(a, 4, (0, 4))
    a[0, :3] = np.nan, np.inf, -np.inf; xp.histogram(a, [-np.inf, 0, np.inf])
    xp.histogram(u, [-1, 3, 300]), xp.histogram(i + np.int64(2**60), [2**60 - 1, 2**60, 2**60 + 1])
    xp.histogram_bin_edges(a), np.histogram_bin_edges(i, 3, (0, 1))
    xp.histogram_bin_edges(a, [1, 2])
    xp.histogram2d(a[0], d[0]), np.histogram2d(v, i[0], (2, 3), [(0, 4), (-1, 1)], weights=u[0])
    xp.histogram2d(v, a[0], [-4, 0, 1, 4], density=True), xp.histogram2d(v, v, [3, [0, 1, 5]])
    xp.histogramdd(a, 2), np.histogramdd(v)
    xp.histogramdd([v, a[0], i[0]], (1, 2, 3), density=True)
    xp.histogramdd(a[:, :2], range=[None, (0, 2)], weights=d[:, 0])
    xp.histogramdd([1, 2, 2], [[0, 2]])
    xp.digitize(a, [-1, 0, 0, 2]), np.digitize(i, [2, 0, -1.5]), xp.digitize(s, xp.sort(v))
    xp.digitize(a, [-1, 0, 2], True), xp.digitize(a, [2, 0, 0], True), xp.digitize(a, [1, 1])
    xp.histogram(a, 0)  # raises
    xp.histogram(a, 2.5)  # raises
    xp.histogram(a, [2, 1])  # raises
    xp.histogram(a, 3, (1, 0))  # raises
    xp.histogram(a * np.nan)  # raises
    xp.histogram(a, weights=v)  # raises
    xp.histogram2d(v, v[1:])  # raises
    xp.histogramdd(a, (2, 2))  # raises
    xp.digitize(a, [0, 2, 1])  # raises
    xp.digitize(c, [0, 1])  # raises
""")
def test_composition(case):
    check_composition(case)


@cases("""
    xp.histogram(d, "auto")
    xp.histogram(a, weights=c)
""")
def test_left_to_numpy(case):
    check_composition(case, falls_back=True)


@cases("""
    np.histogram(a, 5, weights=b)
    np.histogram2d(a[0], a[1], [3, [-2, 0, 3]]), np.digitize(a, [-1, 2])
""")
def test_on_device(device, case):
    check_on_device(device, case)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_values_beside_each_edge(kernel_device, dtype):
    for bins, bounds in (64, (0, 2)), (37, (-0.1, 0.7)), (100, (1 / 3, 9.9)):
        edges = np.histogram_bin_edges(np.empty(0, dtype), bins, bounds)
        values = np.concatenate([np.nextafter(edges, -99), edges, np.nextafter(edges, 99)])
        with counting() as work:
            counts, _ = np.histogram(clarray.asarray(values), bins, bounds)
        assert work.kernels_launched > 0 and work.fallbacks == 0
        assert_same(counts, np.histogram(values, bins, bounds)[0])
