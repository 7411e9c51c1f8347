"""Scans, compaction, counts, searches, sorts and scatter: across tiles, and on small limits."""

import numpy as np
import pytest
from conftest import device_with
from helpers import DTYPES, assert_same, counting, only_kernels, sample

import clarray
from clarray._codegen.procedures import parts
from clarray._core import host_sorts

LIMITS = {
    "cpu": (False, {}),
    "gpu": (True, {}),
    # Positions have 64 bits here, as they do from 2**31 elements on.
    "small_groups": (True, {"group_size": 4, "compute_units": 1}),
}


def _limited(name, monkeypatch):
    as_gpu, limits = LIMITS[name]
    device = device_with(min_kernel_size=0, as_gpu=as_gpu, strict=False)
    monkeypatch.setattr(device, "target", device.target._replace(**limits))
    if limits:
        monkeypatch.setattr(parts, "NARROW_LIMIT", 0)
    with device, np.errstate(all="ignore"):
        yield device
        clarray.synchronize()


@pytest.fixture(params=LIMITS)
def any_limits(request, monkeypatch):
    yield from _limited(request.param, monkeypatch)


@pytest.fixture(params=["gpu", "small_groups"])
def gpu_limits(request, monkeypatch):
    yield from _limited(request.param, monkeypatch)


def awkward(shape, dtype, seed=0):
    """Any bits, NaNs with payloads among them, and many ties, zeros of both signs included."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return sample(shape, dtype, seed)
    if dtype.kind == "c":
        return awkward((*shape, 2), f"f{dtype.itemsize // 2}", seed).view(dtype)[..., 0]
    values = rng.integers(0, 256, (*shape, dtype.itemsize), "u1").view(dtype)[..., 0]
    ties = sample(shape, dtype, seed)
    if dtype.kind == "f":
        ties = np.select([ties == 4, ties == 3, ties == -3], [np.nan, -0.0, -np.inf], ties)
    return np.where(rng.random(shape) < 0.3, ties.astype(dtype), values)


def assert_same_bits(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.to_numpy().tobytes() == want.tobytes()


def check_sorts(data):
    x, order = clarray.asarray(data), data.argsort(stable=True)
    with only_kernels():
        values, origins = np.sort(x), x.argsort()
    assert_same(origins, order)
    assert_same_bits(values, np.take_along_axis(data, order, -1))


@pytest.mark.parametrize("dtype", ["?", "i2", "f2", "f4", "u8", "f8", "c8", "c16"])
def test_sorts_keep_ties_and_bits(gpu_kernels, dtype):
    for shape in (2, 12_001), (300, 3), (7, 100), (2, 2000):
        check_sorts(awkward(shape, dtype))


def test_sorts_on_small_limits(gpu_limits):
    for shape in (2, 5001), (30, 7), (3, 1000):
        check_sorts(awkward(shape, "f4"))


@pytest.mark.parametrize("varying", [0, 0xFF, 0xFF00, 0xFF0000FF, 0xFFFFFF00], ids=hex)
def test_sorts_skip_bytes_that_never_vary(gpu_kernels, varying):
    check_sorts((awkward((6000,), "u4") & varying | 0x01020304 & ~varying).view("f4"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(1, 140_001), (300, 301), (5, 1)], ids=str)
def test_host_sorts_keep_ties_and_bits(dtype, shape):
    data = awkward(shape, dtype)
    values, origins, order = np.empty_like(data), np.empty(shape, "i8"), data.argsort(stable=True)
    host_sorts.sort(3, data, values)
    host_sorts.argsort(3, data, origins)
    np.testing.assert_array_equal(origins, order)
    assert values.tobytes() == np.take_along_axis(data, order, -1).tobytes()


@pytest.mark.parametrize("shape", [(1, 9000), (9, 1000)], ids=str)
def test_host_argsort_of_keys_that_differ_only_in_their_last_bits(shape):
    close = 1e9 + np.random.default_rng(0).integers(0, 3000, shape) * 2.0**-23
    close[:, 5], close[:, 9] = np.nan, -1e300
    for data in close, np.sort(close), np.sort(close)[:, ::-1].copy():
        origins = np.empty(shape, "i8")
        host_sorts.argsort(2, data, origins)
        np.testing.assert_array_equal(origins, data.argsort(stable=True))


def test_a_cpu_sorts_in_numpy_with_no_copy(device):
    data = awkward((33_000,), "f2")
    x = clarray.asarray(data)
    with counting() as work:
        values, origins = np.sort(x), x.argsort()
    assert work.bytes_to_host == work.bytes_to_device == work.fallbacks == 0
    assert work.host_ops == 2 * device.shares_memory
    assert_same(origins, data.argsort(stable=True))
    assert_same_bits(values, np.sort(data, stable=True))


@pytest.mark.parametrize("shape", [(40_001,), (2, 9001), (3, 700, 9), (2000, 3)], ids=str)
@pytest.mark.parametrize("dtype", ["i2", "c16"])
def test_scans_along_every_axis(any_limits, shape, dtype):
    data = sample(shape, dtype)
    for axis in range(len(shape)):
        with only_kernels():
            result = clarray.asarray(data).cumsum(axis)
        assert_same(result, data.cumsum(axis))


def test_float_scans_are_accurate_and_repeatable(any_limits):
    data = np.random.default_rng(0).random(100_003, "f4")
    data[:3] = -0.0
    x = clarray.asarray(data)
    with only_kernels():
        first, second = x.cumsum(), x.cumsum()
    assert_same_bits(first, second.to_numpy())
    assert_same(first, data.cumsum(dtype="f8").astype("f4"), rtol=2e-6)
    assert np.signbit(first.to_numpy()[:3]).all()


def test_a_long_product_near_one_is_accurate(gpu_kernels):
    data = 1 + np.random.default_rng(0).uniform(-1e-6, 1e-6, 50_000).astype("f4")
    with only_kernels():
        result = clarray.asarray(data).cumprod()
    assert_same(result, data.cumprod(dtype="f8").astype("f4"), rtol=2e-7)


@pytest.mark.parametrize("shape", [(40_001,), (1500, 9)], ids=str)
def test_segments_across_tiles(gpu_limits, shape):
    data = sample(shape, "i8")
    starts = np.sort([*np.random.default_rng(0).integers(0, 500, 200), 1400, len(data) - 1])
    with only_kernels():
        result = np.add.reduceat(clarray.asarray(data), clarray.asarray(starts))
    assert_same(result, np.add.reduceat(data, starts))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f8", "c16"])
def test_masks_of_any_density(any_limits, dtype):
    data, chances = awkward((3, 13_337), dtype), np.random.default_rng(1).random((3, 13_337))
    for density in 0, 0.001, 0.5, 1:
        mask = chances < density
        x, chosen = clarray.asarray(data), clarray.asarray(mask)
        with only_kernels():
            kept, positions = x[chosen], np.flatnonzero(chosen)
        assert_same_bits(kept, data[mask])
        assert_same(positions, np.flatnonzero(mask))


def test_any_byte_but_zero_is_true(any_limits):
    data = np.random.default_rng(0).choice(np.array([0, 1, 2, 128, 255], "u1"), 70_001)
    with only_kernels():
        positions = np.flatnonzero(clarray.asarray(data).view(bool))
    assert_same(positions, np.flatnonzero(data))


def test_a_cut_and_its_histogram_store_no_positions_and_no_bin_numbers(kernel_device):
    data = np.random.default_rng(0).random(50_000, "f4")
    x = clarray.asarray(data)
    with only_kernels() as work:
        counts, _ = np.histogram(x[x > 0.5], 64, (0, 1))
    # The mask, its count, the compaction, and two for the bins.
    assert work.kernels_launched == 5
    assert_same(counts, np.histogram(data[data > 0.5], 64, (0, 1))[0])


@pytest.mark.parametrize("bins", [3, 2000, 20_000])
def test_counts_in_few_and_many_bins(any_limits, bins):
    rng = np.random.default_rng(0)
    numbers, weights = rng.integers(0, bins, 9001, "i4"), sample(9001, "f4")
    edges = np.sort(rng.integers(-9, bins, bins))
    x, w = clarray.asarray(numbers), clarray.asarray(weights)
    with only_kernels():
        counts, sums = np.bincount(x), np.bincount(x, w, bins + 1)
        (even, _), (uneven, _) = np.histogram(x, bins, (1, bins)), np.histogram(x, edges)
    assert_same(counts, np.bincount(numbers))
    assert_same_bits(sums, np.bincount(numbers, weights, bins + 1))
    assert_same(even, np.histogram(numbers, bins, (1, bins))[0])
    assert_same(uneven, np.histogram(numbers, edges)[0])


@pytest.mark.parametrize("bins", [12, 5000])
def test_each_bin_sums_at_its_own_scale(any_limits, bins):
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 12, 6000)
    scales = np.array([1e-320, 1e-200, -1, 1e200, 1e308, 0, -0.0, 1, 1, 1, 1, 1])
    weights = rng.random(6000) * scales[numbers]
    numbers[:5], weights[:5] = [7, 8, 9, 10, 10], [np.inf, -np.inf, np.nan, np.inf, -np.inf]
    with only_kernels():
        sums = np.bincount(clarray.asarray(numbers), clarray.asarray(weights), bins)
    assert_same(sums, np.bincount(numbers, weights, bins), rtol=1e-14)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", "f8", "c8"])
def test_searches(any_limits, dtype):
    values = awkward((1001,), dtype)
    for length in 1, 2, 777:
        table = np.sort(awkward((length,), dtype, 1))
        for side in "left", "right":
            with only_kernels():
                places = np.searchsorted(clarray.asarray(table), clarray.asarray(values), side)
            assert_same(places, np.searchsorted(table, values, side))


@pytest.mark.parametrize("extent", [7, 3000, 100_000], ids=["crowded", "even", "sparse"])
def test_repeated_indices(gpu_limits, extent):
    rng = np.random.default_rng(0)
    index = rng.choice(rng.integers(0, extent, 2000), 3000)
    for key, shape in ((index,), (extent,)), ((index,), (extent, 3)), ((..., index), (2, extent)):
        want = sample(shape, "i4")
        values = awkward(want[key].shape, "i4")
        x, given = clarray.asarray(want), clarray.asarray(values)
        with only_kernels():
            x[::-1][key] = given
            np.add.at(x, key, given)
            np.maximum.at(x, key, given)
        want[::-1][key] = values
        np.add.at(want, key, values)
        np.maximum.at(want, key, values)
        assert_same(x, want)


def test_adding_at_some_elements_leaves_the_bits_of_the_others(gpu_limits):
    want = np.array([[-0.0, -0.0, 1], [-0.0, np.inf, 5]], "f4")
    key, values = ([0, 0, 0, 1], [1, 2, 2, 0]), np.array([0, -3, 0.5, -0.0], "f4")
    x = clarray.asarray(want)
    with only_kernels():
        np.add.at(x, key, clarray.asarray(values))
    np.add.at(want, key, values)
    assert_same_bits(x, want)


def test_an_array_may_be_its_own_index_and_values(gpu_kernels):
    want = np.random.default_rng(0).permutation(5000)
    x = clarray.asarray(want)
    with only_kernels():
        x[x] = x[::-1]
    want[want.copy()] = want[::-1].copy()
    assert_same(x, want)


def test_a_compiled_operator_replays_them(kernel_device):
    def summary(x):
        ordered = np.sort(x)
        counts, _ = np.histogram(x, 8, (-4, 4))
        return ordered.cumsum(), x.argsort(), np.searchsorted(ordered, x), counts

    operator = clarray.compile(summary, clarray.asarray(sample(5000, "f4")))
    for seed in 1, 2:
        data = sample(5000, "f4", seed)
        ordered = np.sort(data)
        wants = ordered.cumsum(), data.argsort(stable=True), np.searchsorted(ordered, data)
        for got, want in zip(operator(clarray.asarray(data)), (*wants, summary(data)[-1])):
            assert_same(got, want)


def test_writing_a_small_array_fetches_no_large_operands():
    device = device_with(min_kernel_size=None, as_gpu=True, strict=False)
    numbers, values = np.random.default_rng(0).integers(0, 10, 50_000), sample(50_000, "f4")
    index, given = (clarray.asarray(each, device=device) for each in (numbers, values))
    totals, latest = (clarray.zeros(12, "f4", device=device) for _ in range(2))
    with counting() as work:
        np.add.at(totals[1:], index, given)
        latest[index] = given
    assert work.bytes_to_host < 1000 and work.fallbacks == 0
    want = np.zeros((2, 12), "f4")
    np.add.at(want[0, 1:], numbers, values)
    want[1, numbers] = values
    assert_same(np.stack([totals, latest]), want)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8"])
def test_one_stray_index_is_found_anywhere(any_limits, dtype):
    table = clarray.arange(8)
    for length, place in [(1, 0), (17, 16), (9001, 0), (9001, 4500), (9001, 9000)]:
        index = sample(length + 1, "u1").astype(dtype)
        index[0] = 99  # Just ahead of the view.
        assert_same(table[clarray.asarray(index)[1:]], index[1:].astype("i8"))
        for stray in (8,) if dtype == "u2" else (8, -9):
            index[1 + place] = stray
            with pytest.raises(IndexError, match=f"index {stray} "):
                table[clarray.asarray(index)[1:]]


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f4", "c16"])
def test_convolutions_across_tiles(any_limits, dtype):
    for length, width in [(5000, 1), (5000, 6), (4500, 2300)]:
        signal, weights = sample(length + 1, dtype), sample(width, dtype, 1)
        x, w = clarray.asarray(signal)[1:], clarray.asarray(weights)
        for mode in ("full", "same"):
            with only_kernels():
                got = np.convolve(x, w, mode)
            assert_same(got, np.convolve(signal[1:], weights, mode))


@pytest.mark.parametrize("is_in_order", [False, True])
def test_interpolation_and_searches(any_limits, is_in_order):
    rng = np.random.default_rng(0)
    knots, heights = np.sort(rng.integers(0, 90, 70)) / 4, rng.random(70)
    heights[[5, 6, 30]] = np.inf
    at = np.append(rng.integers(-20, 800, 3001) / 32, [np.nan, np.inf])
    at = np.sort(at) if is_in_order else at
    x = clarray.asarray(at)
    with only_kernels():
        got = np.interp(x, knots, heights)
        places = {side: np.searchsorted(knots, x, side) for side in ("left", "right")}
    assert_same(got, np.interp(at, knots, heights), rtol=1e-15)
    for side, found in places.items():
        assert_same(found, np.searchsorted(knots, at, side))
