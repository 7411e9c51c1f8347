"""Reductions through every loop form of both schedules."""

import itertools

import numpy as np
import pytest
from conftest import device_with
from helpers import DTYPES, assert_same, counting, only_kernels, sample

import clarray

EXACT = ["sum", "min", "max", "any", "all"]
# Short and long rows and columns, odd tails, and lengths that are reduced in parts, twice over.
SHAPES = [(5,), (1000,), (200_003,), (3, 70_001), (70_001, 3), (9000, 50), (37, 12), (6, 301, 35)]


def all_axes(ndim):
    return [axes for n in range(1, ndim + 1) for axes in itertools.combinations(range(ndim), n)]


def check(data, names, axis, view=lambda a: a):
    x = view(clarray.asarray(data))
    with only_kernels():
        results = [getattr(x, name)(axis) for name in names]
    for name, result in zip(names, results):
        assert_same(result, getattr(view(data), name)(axis))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_choice_of_axes(kernel_device, shape):
    data = np.random.default_rng(0).integers(-(2**20), 2**20, shape, "i4")
    for axes in all_axes(len(shape)):
        positions = ["argmax"] if len(axes) == 1 else []
        check(data, ["sum", "min", *positions], axes[0] if positions else axes)


@pytest.mark.parametrize(
    "view",
    [lambda a: a.T, lambda a: a[::-1, 1:-1:2, ::-1], lambda a: a[:, :, 3:].transpose(1, 0, 2)],
    ids=["transposed", "strided", "gapped"],
)
@pytest.mark.parametrize("axis", [None, 1])
def test_views(kernel_device, view, axis):
    check(sample((40, 60, 70), "i2"), ["sum", "argmin"], axis, view)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(kernel_device, dtype):
    data = sample((20, 45), dtype)
    check(data, [*EXACT, "argmax", "argmin"], 1)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "c16"])
def test_products(kernel_device, dtype):
    check(np.where(sample((20, 21), "?"), 1, 2).astype(dtype), ["prod"], 1)


@pytest.mark.parametrize("length", [5, 1031, 150_000])
def test_nan_wins_and_the_first_position_is_given(kernel_device, length):
    data = sample((12, length), "f4")
    data[0, [length // 3, length - 2]] = data[1, -1] = data[2, 0] = np.nan
    data[3], data[4] = -np.inf, np.inf
    check(data, ["max", "min", "argmax", "argmin"], 1)


@pytest.mark.parametrize("name", ["fmax", "fmin", "bitwise_and", "bitwise_xor", "logical_xor"])
def test_other_ufuncs_reduce(kernel_device, name):
    data = sample((20, 45), "f4" if name.startswith("f") else "i2")
    if name.startswith("f"):
        data[0, 3] = data[1] = np.nan
    with only_kernels():
        result = getattr(np, name).reduce(clarray.asarray(data), axis=1)
    assert_same(result, getattr(np, name).reduce(data, axis=1))


@pytest.mark.parametrize(
    ("shape", "axis"), [((5_000_000,), 0), ((60, 60_000), 1), ((300_000, 20), 0)], ids=str
)
def test_long_float32_sums_are_about_as_accurate_as_pairwise_sums(kernel_device, shape, axis):
    step = np.float32(0.3)  # Equal items are the worst case: their rounding errors add up.
    with only_kernels():
        total = clarray.asarray(np.full(shape, step)).sum(axis)
    np.testing.assert_allclose(total.to_numpy(), shape[axis] * float(step), rtol=2e-6)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("axis", [0, 1])
def test_mean_var_and_std(kernel_device, dtype, axis):
    data = sample((300, 40), dtype)
    x = clarray.asarray(data)
    with only_kernels():
        results = {"mean": x.mean(axis), "var": x.var(axis), "std": x.std(axis)}
    for name, result in results.items():
        # NumPy adds down columns one by one, so the reference is computed along rows.
        rows = np.ascontiguousarray(np.moveaxis(data, axis, 1), np.result_type(dtype, "f8"))
        want = getattr(rows, name)(1)
        want = want.astype(getattr(data, name)(axis).dtype)
        assert_same(result, want, rtol=8 * np.finfo(want.dtype).eps)


def test_sums_have_the_same_bits_on_every_run(kernel_device):
    x = clarray.asarray(np.random.default_rng(0).standard_normal(1_000_003, "f4"))
    with only_kernels():
        totals = {x.sum().item() for _ in range(10)}
    assert len(totals) == 1


def test_indices_past_32_bits(kernel_device):
    """The long range is never stored: only its last elements are computed."""
    with only_kernels():
        total = clarray.arange(2**32 + 50, dtype="u1")[-40:].sum()
    assert total == (np.arange(2**32 + 10, 2**32 + 50) % 256).sum()


def test_a_stored_mask_is_asked_without_a_kernel_on_a_cpu():
    device = device_with(min_kernel_size=None, as_gpu=False, strict=False)
    mask = clarray.asarray(np.arange(100_000).reshape(4, -1) == 77_777, device=device)
    with counting() as work:
        answers = mask.any(), mask.T.all(), mask[:2].any()
    assert work.kernels_launched == 0 or not device.shares_memory
    for got, want in zip(answers, (True, False, False)):
        assert_same(got, want)
        assert got.is_scalar
    mask[...] = True
    assert mask.all()


@pytest.mark.parametrize("ufunc", [np.logaddexp, np.logaddexp2])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_of_logarithms(kernel_device, ufunc, dtype):
    values = (sample((37, 301), dtype) * 200 + sample((37, 301), dtype, 1)) / 3
    values[1], values[2, 5], values[3, 7], values[4, ::2] = -np.inf, np.inf, np.nan, -np.inf
    x, exact, rtol = clarray.asarray(values), values.astype("g"), 20 * np.finfo(dtype).eps
    calls = [lambda a, axis=axis: ufunc.reduce(a, axis) for axis in (0, 1)]
    calls += [lambda a: ufunc.reduce(a[5:], None, where=a[5:] < 0, initial=1)]
    if not kernel_device.shares_memory:
        calls += [lambda a, axis=axis: ufunc.accumulate(a, axis) for axis in (0, 1)]
    for call in calls:
        with only_kernels():
            result = call(x)
        assert_same(result, call(exact).astype(dtype), rtol, rtol)
