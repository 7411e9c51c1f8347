"""The special loops of the schedules: peeled edges, shared loads, blocks and kept rows."""

import numpy as np
import pytest
from helpers import assert_same, only_kernels, sample

import clarray


def check(program, *hosts):
    arrays = [clarray.asarray(host) for host in hosts]
    with only_kernels():
        got = program(*arrays)
    assert_same(got, program(*(host.copy() for host in hosts)))


def add_in_place(x):
    x[1:-1, 3:-2] += x[:-2, 1:-4] * 2
    x[:, 1:] *= 3
    return x


PROGRAMS = {
    "odd length": lambda x: x.reshape(-1)[:-3] * 3,
    "shifted": lambda x: x[:, 3:] + x[:, :-3] * x[0, 1:-2],
    "in place": add_in_place,
    "stencil": lambda x: x[1:-1, 2:] + x[1:-1, :-2] + x[2:, 1:-1] - x[1:-1, 1:-1],
    "near rolls": lambda x: np.roll(x, (1, 1), (0, 1)) + np.roll(x, -2, 1) * x,
    "far roll": lambda x: np.roll(x, 100, 1) - np.roll(x, 1, 1),
    "part of a roll": lambda x: np.roll(x, 5, 1)[:, 2:-7] + np.roll(x, -3, 1)[:, 4:-5],
    "reversed": lambda x: x[:, ::-1] + x,
    "transposed": lambda x: x.T.copy(),
    "rows": lambda x: x.sum(axis=1) + x[:, 1:].max(axis=1),
    "columns": lambda x: x.sum(axis=0),
    "positions in rows": lambda x: x[:, 1:].argmax(axis=1),
    "positions in columns": lambda x: x.argmin(axis=0),
    "two passes": lambda x: x[:, 1:] - x[:, 1:].min(axis=1, keepdims=True),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    ("dtype", "shape"), [("u1", (20, 320)), ("i2", (7, 301)), ("f4", (9, 132))]
)
def test_rows_at_any_alignment(kernel_device, name, dtype, shape):
    check(PROGRAMS[name], sample(shape, dtype))


@pytest.mark.parametrize("name", ["near rolls", "far roll", "part of a roll"])
@pytest.mark.parametrize("step", [1, -1])
def test_channels_roll_with_their_pixels(kernel_device, name, step):
    check(lambda x: PROGRAMS[name](x[:, ::step, ::step]), sample((6, 131, 3), "u1"))


def transpose_in_place(x):
    x[...] = x.transpose(0, 2, 1) + x[:, :1]
    return x


RECORD_PROGRAMS = {
    "transposed": lambda x: x.transpose(0, 2, 1).copy(),
    "in place": transpose_in_place,
    "reversed": lambda x: x[:0:-1, ::-1] * x[1:, :1],
    "stacked": lambda x: np.stack([x[:, 0, 0] * n for n in range(7)], axis=1),
}


@pytest.mark.parametrize("name", RECORD_PROGRAMS)
@pytest.mark.parametrize(("dtype", "side"), [("f4", 3), ("i8", 4), ("c8", 2)])
def test_long_records(kernel_device, name, dtype, side):
    check(RECORD_PROGRAMS[name], sample((515, side, side), dtype))


def test_one_kernel_stores_long_records_and_single_items(kernel_device):
    host = sample((300, 3, 3), "i4")
    x = clarray.asarray(host)
    with only_kernels():
        wide = x.transpose(0, 2, 1).astype("i8", order="C")
        narrow, first = x[:, ::-1] + 1, x[:, 0, 0] * 2
    assert_same(wide, host.transpose(0, 2, 1).astype("i8", order="C"))
    assert_same(narrow, host[:, ::-1] + 1)
    assert_same(first, host[:, 0, 0] * 2)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_the_first_extreme_wins_even_if_it_is_the_identity(kernel_device, axis):
    x = np.full((300, 301), -np.inf, "f4")
    check(lambda x: x.argmax(axis), x)
    x[7, [299, 2, 150]] = x[[3, 290], 5] = 1
    x[9, [0, 200]] = x[[100, 299], 300] = np.nan
    check(lambda x: x.argmax(axis), x)


def test_equal_rows_have_equal_sums_wherever_they_lie(kernel_device):
    row = np.random.default_rng(0).random(1001, "f4")
    x = clarray.asarray(np.tile(row, (8, 1)))
    with only_kernels():
        sums = x.sum(axis=1)
    assert len(set(sums.to_numpy())) == 1


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(40, 70), (3, 2000), (3, 17000)])
def test_a_value_that_is_remembered_between_passes_keeps_its_bits(kernel_device, shape, axis):
    x = clarray.asarray(np.random.default_rng(0).random(shape, "f4"))
    with only_kernels():
        got = np.exp(x - x.max(axis, keepdims=True))
        got = got - got.min(axis, keepdims=True)
    apart = np.exp(x - x.max(axis, keepdims=True)).to_numpy()
    assert_same(got, apart - apart.min(axis, keepdims=True))


@pytest.mark.parametrize("columns", [16, 17, 47])
def test_an_update_in_place_by_columns_does_each_once(kernel_device, columns):
    def centre(x):
        x -= x.max(axis=0)
        return x

    check(centre, sample((20, columns), "i4"))


@pytest.mark.parametrize("shape", [(5301, 199), (7, 1501, 101)])
def test_bands_of_rows_that_lie_far_apart(kernel_device, shape):
    def by_columns(x):
        doubled = x * 2
        return np.stack([doubled.sum(-2), x.argmax(-2), x.argmin(-2)]) + doubled[..., -1, :]

    check(by_columns, sample(shape, "i4"))
    check(lambda x: x.sum(axis=tuple(range(x.ndim - 1))), sample(shape, "i8")[..., 1:, :])


@pytest.mark.parametrize("columns", [17, 47])
def test_a_long_sum_of_columns_may_take_the_memory_of_what_it_is_added_to(kernel_device, columns):
    table, start = sample((700, columns), "i8"), sample(columns, "i8", 1)
    x, total = clarray.asarray(table), clarray.asarray(start)
    with only_kernels():
        total = total + x.sum(axis=0)
    assert_same(total, start + table.sum(axis=0))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_small_whole_and_half_powers_are_within_4_ulps(kernel_device, dtype):
    rng = np.random.default_rng(0)
    bases = (rng.uniform(-1, 2, 4000) * 2.0 ** rng.integers(-31, 31, 4000)).astype(dtype)
    exponents = np.arange(-4, 4.5, 0.5, dtype)[:, None]
    with only_kernels():
        got = clarray.asarray(bases) ** clarray.asarray(exponents)
    want = (bases.astype(np.longdouble) ** exponents).astype(dtype)
    np.testing.assert_array_max_ulp(got.to_numpy(), want, 4)


def test_a_large_sum_down_columns(kernel_device):
    check(lambda x: x.sum(axis=0), sample((70, 15001), "f4"))


def test_an_operator_whose_out_is_its_argument_does_each_element_once(kernel_device):
    x = clarray.arange(1003)
    double = clarray.compile(lambda a: a * 2, x)
    with only_kernels():
        for _ in range(3):
            double(x, out=x)
    assert_same(x, np.arange(1003) * 8)
