"""Order statistics and other uses of sorting."""

import numpy as np
import pytest
from compositions import check_composition, check_kernels, check_on_device
from helpers import assert_same, counting, only_kernels, sample
from parity import cases

import clarray
from clarray._routines import networks


@cases("""
    xp.median(d), np.median(i, 0), xp.median(t, (0, 2), keepdims=True)
    xp.median(t, 1), xp.median(z)
    xp.median(m, 0), xp.median(a.astype("f2"), -1), xp.median([3, 1, 2]), xp.median(a, ())
    xp.median(a, 0, out=v), xp.median(a, keepdims=True), xp.median(a + 0, 0, None, True)
    a[1, 2] = np.nan; xp.median(a), xp.median(a, 0), xp.quantile(a, [0, 0.3], 1)
    a[1] = np.inf; xp.median(a, 0), xp.quantile(a, [0.5, 0.9, 1], 0), xp.median(e, 1)
    xp.quantile(d, 0.3), np.quantile(a, [0.1, 0.77], 0), xp.quantile(t, [[0.2], [1]], (2, 0))
    xp.quantile(u, 0.4, 1, keepdims=True), xp.quantile(i, [0, 1])
    xp.quantile(a, s / 4), xp.quantile(z, 1)
    xp.quantile(a, 0.3, 0, out=v), xp.quantile(a, [0.5], keepdims=True), xp.quantile(a, d[0] ** 2)
    np.percentile(i, [25, 75], 1)
    NumPy 2.4+: xp.percentile(a, 33), xp.percentile(a.astype("f2"), 12.5, 0)
    [xp.quantile(i, [0, 0.1, 0.5, 0.7, 1], 0, method=x) for x in ("lower", "higher", "nearest")]
    xp.quantile(a, [0, 0.2, 0.5, 1], 0, method="midpoint"), xp.quantile(m, 0.5, method="lower")
    xp.lexsort((a[0], i[1])), np.lexsort(i), xp.lexsort([m, u, a], 0)
    xp.lexsort(t), xp.lexsort([h])
    xp.sort_complex(a), np.sort_complex(u[0]), xp.sort_complex([2, 1])
    xp.median(a, 2)  # raises
    xp.median(a, (0, 0))  # raises
    xp.median(a, 1, out=v)  # raises
    xp.quantile(a, 1.5)  # raises
    xp.percentile(a, [50, -1])  # raises
    xp.quantile(c, 0.5)  # raises
    xp.quantile(a, 0.5, method="best")  # raises
    xp.lexsort((a, v))  # raises
    xp.lexsort(())  # raises
    xp.partition(a, n)  # raises
    xp.partition(a, 1.0)  # raises
    xp.argpartition(a, 0, 2)  # raises
    xp.argpartition(a, 0, kind="quick")  # raises
""")
def test_composition(case):
    check_composition(case)


@cases("""
    xp.quantile(d, 0.3, method="hazen")
    xp.percentile(v, 40, method="inverted_cdf", weights=abs(v) + 1)
    xp.median(c, 0)
""")
def test_left_to_numpy(case):
    check_composition(case, falls_back=True)


@cases("""
    np.median(a, 1), np.quantile(a, [0.25, 0.6], 1)
    np.lexsort((a[0], a[1]))
""")
def test_on_device(device, case):
    check_on_device(device, case)


@pytest.mark.parametrize("axis", [-1, None])
def test_partition(device, axis):
    values = np.random.default_rng(0).permutation(60).astype("f4").reshape(3, 20)
    x = clarray.asarray(values)
    with counting() as work:
        parted, order = np.partition(x, [2, -5], axis), np.argpartition(x, [2, -5], axis)
    assert work.fallbacks == 0
    ordered = np.sort(values, axis)
    for result in parted, np.take_along_axis(x, order, axis):
        for part in np.s_[..., :2], np.s_[..., 2:3], np.s_[..., 3:-5], np.s_[..., -5:-4]:
            assert_same(np.sort(result[part]), ordered[part])


@cases("""
    np.median(a, 0), np.quantile(d, [0.25, 1], 0, keepdims=True), np.median(t, (0, 1))
    x = a.copy(); x[2, ::3] = np.nan; np.median(x, 0), np.quantile(x, 0.5, 0)
    x = a.copy(); x[2, ::3] = np.nan; np.percentile(x, [[0], [70]], 1, method="higher")
    np.quantile(i, [0, 1], 0), np.percentile(u, 30, 0, method="midpoint"), np.nanmedian(u, 0)
""")
def test_short_rows(device, case):
    check_kernels(case)


@pytest.mark.parametrize("length", range(2, 17))
def test_a_network_sorts_every_row_of_zeros_and_ones(length):
    """Then it sorts any row."""
    rows = np.arange(1 << length)[:, None] >> np.arange(length) & 1
    layers = list(rows.T)
    for low, high in networks._comparisons(length):
        layers[low], layers[high] = layers[low] & layers[high], layers[low] | layers[high]
    np.testing.assert_array_equal(np.stack(layers, 1), np.sort(rows))


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("window", [(1, 2), (3, 3), (4, 4)], ids=str)
def test_a_median_filter_is_one_kernel(kernel_device, window, dtype):
    image = sample((37, 45), dtype)
    if image.dtype.kind == "f":
        image[5, 5], image[20, 20], image[30, 30:33] = np.nan, np.inf, -np.inf
    x = clarray.asarray(image)

    def filtered(a):
        return np.median(np.lib.stride_tricks.sliding_window_view(a, window), (-1, 2))

    with only_kernels() as work:
        result = filtered(x)
    assert work.kernels_launched == 1
    assert_same(result, filtered(image))


@pytest.mark.parametrize("dtype", ["?", "u1", "i4"])
@pytest.mark.parametrize("axis", [0, 2])
def test_short_rows_of_integers_are_sorted_by_kernels(kernel_device, axis, dtype):
    values = sample((5, 101, 3), dtype)
    x = clarray.asarray(values)
    with only_kernels():
        ordered = np.sort(x, axis)
    assert_same(ordered, np.sort(values, axis))
