"""Arrays of more than 2**31 elements, checked against answers in closed form.

Those that visit every element need time and up to 9 GB, and run only with `CLARRAY_TEST_HUGE=1`.
"""

import os

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting, only_kernels

import clarray

EDGE = 2**31
ROWS, COLUMNS = 2**15 + 3, 2**16 + 1
SIZE = ROWS * COLUMNS
PERIOD = 251
"""A prime, so that an index which wraps at a power of two finds another value."""
PLACES = np.array([0, 1, EDGE - 1, EDGE, EDGE + 1, EDGE + COLUMNS, SIZE - 2, SIZE - 1])

slow = pytest.mark.skipif(
    os.environ.get("CLARRAY_TEST_HUGE") != "1", reason="CLARRAY_TEST_HUGE is not 1"
)


@pytest.fixture(params=[False, True], ids=["own", "gpu"])
def device(request):
    default = clarray.default_device()
    if request.param and default.target.is_gpu:
        pytest.skip("the same as the device's own schedule")
    with device_with(min_kernel_size=0, as_gpu=request.param, strict=True) as chosen:
        yield chosen
    chosen.empty_pool()


@pytest.fixture
def ramp(device):
    """Each element is its index modulo PERIOD."""
    if device.cl_device.max_mem_alloc_size < SIZE or device.memory_limit < 4 * SIZE:
        pytest.skip("the device has too little memory")
    starts, offsets = np.arange(ROWS)[:, None] * COLUMNS, np.arange(COLUMNS)
    first, second = (clarray.asarray(each % PERIOD, "u2") for each in (starts, offsets))
    with only_kernels():
        matrix = ((first + second) % PERIOD).astype("u1")
    return matrix.reshape(-1)


def ramp_sum(count):
    periods, rest = np.divmod(count, PERIOD)
    return periods * (PERIOD * (PERIOD - 1) // 2) + rest * (rest - 1) // 2


def elements(array, places=PLACES):
    """Read one by one, which takes no kernel."""
    return [int(array[place, ...]) for place in places]


@slow
def test_reducing_a_broadcast(device):
    row = (np.arange(COLUMNS) % PERIOD).astype("u1")
    column = np.zeros((ROWS, 1), "u1")
    column[-1] = 2
    x, y = clarray.asarray(row), clarray.asarray(column)
    with only_kernels():
        total, top = (x + y).sum(), (x + y).argmax()
    assert int(total) == ROWS * ramp_sum(COLUMNS) + 2 * COLUMNS
    assert int(top) == (ROWS - 1) * COLUMNS + PERIOD - 1 > EDGE


def test_indexing_a_broadcast(device):
    row = (np.arange(COLUMNS) % PERIOD).astype("u1")
    x = np.broadcast_to(clarray.asarray(row), (2**32, COLUMNS))
    columns = PLACES % COLUMNS
    with only_kernels():
        picked, corner = x[PLACES, columns], x[EDGE + 1 : EDGE + 3, -3:] + 1
    assert x.size == 2**32 * COLUMNS
    assert_same(picked, row[columns])
    assert_same(corner, np.tile(row[-3:] + 1, (2, 1)))
    with pytest.raises(IndexError, match=f"index {2**32} is out of bounds"):
        x[[2**32], [0]]


@slow
def test_maps(ramp):
    assert elements(ramp) == list(PLACES % PERIOD)
    with only_kernels():
        result = ramp[::-1] + 1
    assert elements(result, SIZE - 1 - PLACES) == list(PLACES % PERIOD + 1)
    with only_kernels():
        result[1:] += 2
        total = result.sum()
    assert int(total) == ramp_sum(SIZE) + 3 * SIZE - 2


@slow
def test_maps_with_a_broadcast_and_a_stride(ramp):
    with only_kernels():
        ramp.reshape(ROWS, COLUMNS)[...] += (clarray.arange(ROWS) % 3).astype("u1")[:, None]
        sparse = ramp[1::COLUMNS] + 1
    assert elements(ramp) == list(PLACES % PERIOD + PLACES // COLUMNS % 3)
    rows = np.arange(ROWS)
    assert_same(sparse, ((rows * COLUMNS + 1) % PERIOD + rows % 3 + 1).astype("u1"))


@slow
def test_reductions(ramp):
    matrix = ramp.reshape(ROWS, COLUMNS)
    with only_kernels():
        total, nonzero = ramp.sum(), np.count_nonzero(ramp)
        by_row, by_column = matrix.sum(1), matrix.sum(0)
    assert (int(total), int(nonzero)) == (ramp_sum(SIZE), SIZE + SIZE // -PERIOD)
    assert_same(by_row, np.diff(ramp_sum(np.arange(ROWS + 1) * COLUMNS)).astype("u8"))
    sums = ((np.arange(PERIOD)[:, None] + np.arange(ROWS) * COLUMNS) % PERIOD).sum(1)
    assert_same(by_column, np.resize(sums, COLUMNS).astype("u8"))


@slow
def test_argmax_finds_the_first_of_equals(ramp):
    with only_kernels():
        ramp[EDGE + 5] = ramp[-1] = 255
        found = ramp.argmax(), ramp.reshape(ROWS, COLUMNS).argmax(), (~ramp).argmin()
        top = ramp.max()
    assert [int(each) for each in (*found, top)] == [EDGE + 5] * 3 + [255]


@pytest.mark.parametrize("shape", [(SIZE,), (ROWS, COLUMNS)], ids=["flat", "rows"])
@slow
def test_scans(device, ramp, shape):
    with counting() as work:
        totals = np.cumsum(ramp.reshape(shape), -1, "u1")
    assert device.shares_memory or (work.kernels_launched and not work.host_ops)
    want = ramp_sum(PLACES + 1) - ramp_sum(PLACES - PLACES % shape[-1])
    assert elements(totals.reshape(-1)) == list(want % 256)


@slow
def test_indexing(device, ramp):
    with only_kernels():
        picked = ramp[PLACES], ramp[PLACES - SIZE]
        picked += (ramp.reshape(ROWS, COLUMNS)[np.divmod(PLACES, COLUMNS)],)
    for each in picked:
        assert_same(each, (PLACES % PERIOD).astype("u1"))
    with counting() as work:
        ramp[np.repeat(PLACES, 2)] = np.tile([0, 253], len(PLACES))
        np.add.at(ramp, [SIZE - 1, SIZE - 1], 1)
        marked = ramp > PERIOD
        places, values = np.flatnonzero(marked), ramp[marked]
    assert device.shares_memory or not work.host_ops
    assert_same(places, PLACES)
    assert values.tolist() == [253] * (len(PLACES) - 1) + [255]
    with pytest.raises(IndexError, match=f"index {SIZE} is out of bounds"):
        ramp[[SIZE]]
