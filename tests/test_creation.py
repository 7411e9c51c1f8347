"""Making arrays."""

import numpy as np
import pytest
from conftest import device_with
from helpers import DTYPES, assert_same, sample
from parity import cases, check

import clarray


@cases("""
    xp.array([[1, 2], [3, 4]]), xp.array([1.5, True]), xp.array(3), xp.array([]), xp.array(1j)
    xp.array(range(4), "u1"), xp.array(["1.5"], float), xp.array([1, 2], ndmin=3)
    xp.array([a, b]), xp.array([[s, s], [1, j]]), xp.array((z, z)), xp.array([m[0, 0], m[0, 1]])
    xp.array([c[0, 0], c[0, 1]]), xp.array([s, j], "i2")
    xp.array(a), xp.array(s), xp.array(a, copy=None), xp.array(a, copy=False, ndmin=3)
    xp.array(a.T).strides, xp.array(a.T, order="C").strides, xp.array(h, order="F").strides
    xp.array(a, ndmin=3), xp.array(a.T, ndmin=3).flags.f_contiguous
    xp.array([[1, 2], [3]])  # raises
    xp.array([300], "u1")  # raises
    xp.array(a, "f8", copy=False)  # raises
    xp.array([1], copy=False)  # raises
    xp.array(a, order="Z")  # raises
    xp.asarray(a) is a, xp.asarray(a, "f4") is a, xp.asanyarray(a) is a, xp.asarray(a, "f8")
    xp.asarray(s), xp.asarray(z), xp.asarray(a, copy=True), xp.asarray(a, order="F").strides
    xp.asarray(h[::-1, ::2].copy()), xp.asarray(np.broadcast_to(h[0], (6, n)))
    xp.ascontiguousarray(a), xp.ascontiguousarray(a.T), xp.ascontiguousarray(z)
    xp.asfortranarray(a.T), xp.asfortranarray(a).strides
    xp.copy(a), np.copy(a.T).strides, xp.copy(s)
    xp.zeros((6, n)), xp.zeros(()), xp.zeros(0), xp.zeros([2, 3], int), xp.zeros(j), xp.zeros(k)
    xp.ones((6, n), bool), xp.ones(np.int8(3), "c8"), xp.ones((6, n), order="F").strides
    x = xp.empty((6, n), "i2", "F"); x.shape, x.dtype, x.strides, x.base
    x = xp.ndarray((2, 3), "f4"); x.shape, x.dtype, x.strides
    xp.zeros(-1)  # raises
    xp.zeros(2.0)  # raises
    xp.zeros(True)  # raises
    xp.zeros(2, 3)  # raises
    xp.zeros(2, order="K")  # raises
    xp.zeros((2**40, 2**40))  # raises
    xp.full((6, n), 7), xp.full(3, 2.7, int), xp.full(2, True), xp.full((6, n), v), xp.full(2, s)
    xp.full((2, 2), [1, 2]), xp.full((), 1j), xp.full(2, Fraction(1, 2), float)
    xp.full(3, [1, 2])  # raises
    xp.full(3, 300, "u1")  # raises
    xp.zeros_like(a), np.ones_like(i), xp.full_like(i, 2.7), xp.zeros_like(s), xp.ones_like([1, 2])
    np.zeros_like(a.T).strides, xp.empty_like(t.transpose(1, 2, 0)).strides
    xp.ones_like(a, "u1", shape=(2, 3, 4)), xp.zeros_like(a.T, shape=(2, 3)).strides
    xp.zeros_like(a.T, shape=(2, 3, 4), order="A").strides
    xp.eye(3), xp.eye(6, n, 1, "f4"), xp.eye(3, k=-1, order="F"), xp.eye(2, k=5), xp.identity(0)
    xp.arange(6 * n), xp.arange(2, 6 * n, dtype="f4"), xp.arange(6 * n, 0, -1), xp.arange(0)
    xp.arange(0.1, n, 0.1), xp.arange(j), xp.arange(s, 6 * n), xp.arange(stop=3), xp.arange(5, 1)
    xp.arange(6 * n, dtype="u1"), xp.arange(0.5, 9 * n, 1.5, dtype=int), xp.arange(2, dtype=bool)
    xp.arange(np.uint8(200), np.uint8(250), np.uint8(10)), xp.arange(2**62, 2**62 + 6 * n)
    xp.arange(1, 5, 0)  # raises
    xp.arange(np.nan)  # raises
    xp.arange()  # raises
    xp.linspace(0, 1, 6 * n), xp.linspace(-1, 2, 6 * n, False, True), xp.linspace(0, 1, 0)
    xp.linspace(s, 3, 6 * n), xp.linspace(-9, 9, 6 * n, dtype=int), xp.linspace(2, 2, 6 * n)
    xp.linspace(0, 1j, 5), xp.linspace([0, 1], 2, 3, axis=1), xp.linspace(v, 9, 3)
    xp.linspace(0, 1, -1)  # raises
    xp.linspace(0, 1, 2.0)  # raises
    xp.linspace(0, 1, axis=1)  # raises
    np.zeros(3, like=a), np.array([1], like=a), np.arange(3, like=a), np.tri(2, like=a)
    np.full(2, 1, like=a), np.eye(2, like=a), np.asarray([1], like=a), np.identity(2, like=a)
""")
def test_like_numpy(device, case):
    check(case)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_round_trip_in_either_byte_order(device, dtype):
    data = sample((3, 1 << 14), dtype)
    assert_same(clarray.asarray(data), data)
    assert_same(clarray.asarray(data.astype(dtype.newbyteorder())), data)


@pytest.mark.parametrize("dtype", ["O", "U3", "M8[s]", "i4,i4"])
@pytest.mark.parametrize(
    "make",
    [
        lambda dtype: clarray.asarray(np.zeros(2, dtype)),
        lambda dtype: clarray.zeros(2, dtype),
        lambda dtype: clarray.zeros(2).astype(dtype),
        lambda dtype: clarray.zeros(2) + np.zeros(2, dtype),
    ],
)
def test_other_dtypes_are_refused_by_name(device, make, dtype):
    with pytest.raises(TypeError) as raised:
        make(dtype)
    assert str(np.dtype(dtype)) in str(raised.value)


@pytest.mark.parametrize("size", [3, 1 << 15])
def test_host_data_is_copied(device, size):
    data = np.zeros(size)
    x = clarray.asarray(data)
    data += 1
    assert_same(x, np.zeros(size))


def test_new_arrays_go_to_the_device_asked_for(device):
    other = device_with(min_kernel_size=7)
    x = clarray.ones(9, device=other)
    made = [
        x,
        clarray.asarray([1], device=other),
        clarray.asarray(clarray.ones(2), device=other),
        clarray.arange(9, device=other),
        clarray.linspace([0, 1], 2, device=other),
        clarray.eye(3, device=other),
        clarray.zeros_like(x),
        clarray.full(3, x[0]),
        clarray.array([x, x]),
        clarray.tri(2, like=x),
        np.zeros(3, like=x),
        np.tri(2, like=x),
        *clarray.broadcast_arrays(1, x),
    ]
    assert [each.device for each in made] == [other] * len(made)
    assert clarray.zeros(1).device is device
