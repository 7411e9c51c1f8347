"""Calls on small arrays go straight to NumPy, and must still act once, and as documented."""

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting, sample

import clarray


@pytest.fixture
def gpu():
    with device_with(min_kernel_size=None, as_gpu=True, strict=False):
        yield


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.add.at(x, [0, 1], 5),
        lambda x: np.add(x, 5, out=x),
        lambda x: np.put(x, [0, 1], 5),
        lambda x: np.copyto(x, 5),
        lambda x: x.__setitem__(x == 0, 5),
    ],
)
def test_a_write_to_the_hosts_copy_of_a_large_array_reaches_the_device(gpu, write):
    x, want = clarray.zeros(100_000), np.zeros(100_000)
    for _ in range(80):
        float((x[:4] + 1)[0])
    write(x[:4]), write(want[:4])
    assert_same(x * 1, want)


def test_a_write_that_fails_part_way_is_not_made_again(gpu):
    x = clarray.asarray([2, 2, 2])
    with pytest.raises(ValueError, match="negative"):
        np.power(x, clarray.asarray([3, -1, 3]), out=x)
    assert x[0] in (2, 8)


def test_a_product_can_be_written_to_any_array(gpu):
    x, large = clarray.eye(3) * 2, clarray.ones(100_000)
    for _ in range(80):
        float(large[0] + large[1])
    for out in (np.empty((3, 3)), large[:9].reshape(3, 3)):
        assert np.dot(x, x, out=out) is out
        np.testing.assert_array_equal(out, np.eye(3) * 4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_pad_takes_its_keywords_in_any_order(gpu, value):
    options = {"constant_values": value, "pad_width": 1}
    assert_same(np.pad(clarray.eye(3), **options), np.pad(np.eye(3), **options))


def test_a_draw_with_a_scalar_parameter_is_made_once(device):
    ours, theirs = clarray.random.default_rng(0), np.random.default_rng(0)
    assert ours.normal(clarray.ones(2).mean()) == theirs.normal(1.0)
    assert ours.random() == theirs.random()


def test_argsort_is_stable_by_default(device):
    values = np.arange(1000.0) % 3
    x = clarray.asarray(values)
    for order in (np.argsort(x), x.argsort()):
        assert_same(order, np.argsort(values, stable=True))


@pytest.mark.parametrize(
    "grow",
    [
        lambda a: a[:, None] * ([1.0] * 400),
        lambda a: np.where([True], a[:, None], a),
        lambda a: np.tile(a, np.int64(400)),
        lambda a: np.repeat(a, repeats=400),
        lambda a: np.outer(a, a),
        lambda a: np.pad(a[:1, None], 200),
        lambda a: np.ones_like(a, shape=(400, 400)),
    ],
)
def test_a_large_result_of_small_arrays_is_made_on_the_device(gpu, grow):
    values = np.arange(400.0)
    with counting() as work:
        result = grow(clarray.asarray(values))
    assert work.kernels_launched > 0
    assert work.bytes_to_device < result.nbytes / 10
    assert_same(result, grow(values))


KEYS = [
    [3, -1, 3],
    np.array([[1], [2]], "u1"),
    (np.arange(3), [0, 5, 9]),
    (slice(2, 6), None, [True] + [False] * 9),
    (..., np.array([1, 2]), np.int64(4)),
    (7, ..., np.arange(10) > 6),
]


@pytest.mark.parametrize("rows", [10, 10_000])
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_a_few_elements_are_picked_and_placed_with_no_kernel(key, rows):
    want = np.arange(rows * 10.0).reshape(rows, 10)
    with device_with(min_kernel_size=None, as_gpu=False, strict=True) as device:
        x = clarray.asarray(want)
        before = x + 0
        clarray.synchronize()
        with counting() as work:
            picked = x[key]
            x[key] = picked * -2
    assert work.kernels_launched == 0 or not device.shares_memory
    assert_same(picked, want[key])
    assert_same(before, want)
    want[key] *= -2
    assert_same(x * 1, want)


def test_a_few_elements_are_placed_only_after_recorded_work_has_read_them(device):
    x = clarray.zeros(100_000)
    for step in range(80):
        doubled = x * 2
        x[[5, 6]] = step + 1
        assert doubled[[5, 7]].tolist() == [2 * step, 0]


def test_picking_batches_sends_nothing_back_to_the_device(gpu):
    values = np.arange(400_000.0).reshape(-1, 10)
    x, rng = clarray.asarray(values), np.random.default_rng(0)
    with counting() as work:
        for rows in rng.integers(0, len(values), (100, 4)):
            assert_same(x[rows] + 1, values[rows] + 1)
        total = x.sum()
    assert total == values.sum()
    assert work.bytes_to_device < values.nbytes / 100


def test_many_small_parts_are_joined_in_one_step(gpu):
    values = np.arange(100_000.0).reshape(100, -1)
    parts = list(map(clarray.asarray, values))
    with counting() as work:
        joined = np.concatenate(parts)
    assert (work.kernels_launched, work.bytes_to_device) == (0, values.nbytes)
    assert_same(joined, values.ravel())


def test_a_mask_and_an_index_of_its_shape_may_pick_many_elements(gpu):
    x = clarray.ones((300, 1, 5))
    with counting() as work:
        picked = x[np.ones((300, 1), bool), np.zeros((300, 1), int)]
    assert work.bytes_in_use >= picked.nbytes
    assert_same(picked, np.ones((300, 300)))


def test_a_boolean_index_of_an_empty_array_is_no_fallback():
    with device_with(min_kernel_size=None, as_gpu=False, strict=True):
        assert_same(clarray.zeros(0)[True], np.zeros((1, 0)))


def test_a_loop_that_places_few_elements_moves_to_the_host(gpu):
    def loop(a, b):
        for i in range(300):
            a[[i, 0], 0] = b[[0, i], 1] + a[[i - 1], [0]]
            if i == 200:
                a *= 2
        return a + b

    given = [sample((400, 400), "f4", seed) for seed in (0, 1)]
    with counting() as work:
        result = loop(*map(clarray.asarray, given))
    assert 0 < work.kernels_launched < 100
    assert_same(result, loop(*given))
