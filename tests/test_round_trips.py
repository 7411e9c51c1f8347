"""Data of any dtype, shape and strides goes to the device and comes back the same."""

import numpy as np
import pytest
from helpers import DTYPES, assert_same, only_kernels, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import clarray


@st.composite
def views(draw, max_side=6):
    """A host array, and a function that takes a strided, permuted view of it."""
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=max_side))
    data = draw(hnp.arrays(st.sampled_from(DTYPES), shape))
    key = draw(hnp.basic_indices(shape, allow_newaxis=True, allow_ellipsis=False))
    key = (*key, ...) if isinstance(key, tuple) else (key, ...)
    axes = draw(st.permutations(range(data[key].ndim)))
    return data, lambda a: a[key].transpose(axes)


def assert_same_bytes(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.tobytes() == want.tobytes()


@settings(max_examples=150)
@given(views(), st.booleans())
def test_a_host_view_arrives_whole(device, case, is_swapped):
    data, view = case
    host = view(data.astype(data.dtype.newbyteorder()) if is_swapped else data)
    assert_same_bytes(clarray.asarray(host).to_numpy(), view(data))


@settings(max_examples=150)
@given(views())
def test_a_device_view_has_numpys_geometry_and_contents(device, case):
    data, view = case
    x = clarray.asarray(data)
    got, want = view(x), view(data)
    assert_same_bytes(got.to_numpy(), want)
    assert got.base is x
    assert got.handle.parent is x.handle
    assert (got.flags.c_contiguous, got.flags.f_contiguous) == (
        want.flags.c_contiguous,
        want.flags.f_contiguous,
    )
    if want.size:
        assert got.strides == want.strides
        assert got.handle.offset == want.ctypes.data - data.ctypes.data


@settings(max_examples=30)
@given(views(max_side=20))
def test_a_write_through_a_view_changes_just_its_elements(device, case):
    data, view = case
    x = clarray.asarray(data)
    new = sample(view(data).shape, data.dtype)
    view(x)[...] = new
    view(data)[...] = new
    assert_same_bytes(x.to_numpy(), data)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c16"])
def test_kernels_copy_between_any_strides(kernel_device, dtype):
    data = sample((70, 132), dtype)
    x = clarray.asarray(data)
    keys = [np.s_[:, ::-1], np.s_[1:, ::2], np.s_[::-1, 1::3], np.s_[:, ::-7]]
    with only_kernels():
        copies = [x[key].copy() for key in keys] + [x.T.copy()]
        pixels = x.reshape(70, 3, 44).transpose(0, 2, 1).copy()
    for got, want in zip(copies, [data[key] for key in keys] + [data.T]):
        assert_same(got, want)
    assert_same(pixels, data.reshape(70, 3, 44).transpose(0, 2, 1))


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_blocks_are_transposed_beside_other_operands(kernel_device, dtype):
    a, b = sample((3, 45, 70), dtype), sample((3, 70, 45), dtype, 1)
    x, y = clarray.asarray(a), clarray.asarray(b)
    with only_kernels():
        x += y.transpose(0, 2, 1) * y[0, :1].T
    assert_same(x, a + b.transpose(0, 2, 1) * b[0, :1].T)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c8"])
@pytest.mark.parametrize("fields", [2, 4, 6])
def test_records_are_transposed_and_reversed_whole(kernel_device, dtype, fields):
    data = sample((35, 40, fields), dtype)
    x = clarray.asarray(data)
    with only_kernels():
        transposed, backwards = x.transpose(1, 0, 2).copy(), clarray.empty_like(x)
        backwards[:, ::-1] = x
    assert_same(transposed, data.transpose(1, 0, 2))
    assert_same(backwards, data[:, ::-1])


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_a_result_large_enough_to_bypass_the_cache(kernel_device, dtype):
    data = np.arange(4_200_005).astype(dtype)
    with only_kernels():
        result = clarray.asarray(data)[1:] + 1
    assert_same(result, data[1:] + 1)


def test_a_misaligned_dtype_view_reads_and_writes(device):
    data = sample(4 * 40_000 + 1, "u1")
    x = clarray.asarray(data)
    words = x[1:].view("u4")
    words += 1
    data[1:].view("u4")[...] += 1
    assert_same(x, data)


def test_any_nonzero_byte_is_true(kernel_device):
    with only_kernels():
        count = clarray.asarray(np.uint8([0, 255, 2, 1] * 10)).view(bool).sum()
    assert count == 30
