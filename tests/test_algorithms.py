"""Scans, sorts, searches and matrix products."""

import numpy as np
import pytest
from helpers import DTYPES, assert_same, counting, only_kernels, sample
from parity import cases, check

import clarray


@cases("""
    xp.cumsum(a), xp.cumsum(a, 0), u.cumsum(1), m.cumsum(), c.T.cumsum(-1)
    xp.cumsum(z), xp.cumsum(e, 1)
    xp.cumprod(i, 0), xp.cumsum(i, 1, "i1"), xp.cumsum(a, 1, out=b)
    xp.cumulative_sum(a, axis=1, include_initial=True), xp.cumulative_prod(k, include_initial=True)
    xp.cumprod(xp.arange(999, dtype="f4")), xp.cumprod(a / 2, 0)
    xp.cumulative_sum(a)  # raises
    xp.cumsum(a, 2)  # raises
    np.maximum.accumulate(a, 1), xp.logical_xor.accumulate(m)
    np.add.accumulate(t, axis=1, dtype="f8")
    np.add.accumulate(v, None), np.add.accumulate(a, (1,)), np.add.reduceat(v, [2], None)
    np.add.accumulate(a, None)  # raises
    np.add.reduceat(a, xp.arange(2, dtype="u8"))  # raises
    xp.cumsum(v, out=[1])  # raises
    xp.cumulative_sum(xp.array([2**24, 1, 1], "f4"), out=xp.zeros(4), include_initial=True)
    np.add.reduceat(a, [0, 2, 2, 5]), xp.maximum.reduceat(i, k[1:3], axis=1)
    xp.sort(a), xp.sort(a, 0), xp.sort(c, None), xp.sort(m), xp.sort(t.T, 1), xp.sort(e)
    xp.argsort(a, stable=True), a.argsort(0, kind="stable"), xp.argsort(u, None, "stable")
    a.sort(); b.T.sort(0); a
    xp.sort(a, kind="none")  # raises
    xp.sort(z)  # raises
    w = xp.sort(v); xp.searchsorted(w, a), w.searchsorted(i, "right"), xp.searchsorted(w, s)
    xp.searchsorted(v, d, sorter=xp.argsort(v))
    xp.searchsorted(v, d, sorter=xp.arange(n) - n)  # raises
    xp.searchsorted(v, d, sorter=xp.ones(n, bool))  # raises
    xp.sort(a, (0,))  # raises
    a @ b.T, a.T[:9] @ b[:, :9], a @ v, v @ a.T, v @ v, t @ a.T, i @ u.T, m @ m.T, c @ d.T, h @ a.T
    xp.matmul(a, b.T, out=xp.zeros((6, 6))), xp.vecdot(c, c), xp.vecdot(a, b, axis=0), e @ q
    xp.matmul(a, b.T, out=[1])  # raises
    a @ b  # raises
    a @ s  # raises
""")
def test_like_numpy(device, case):
    with counting() as work:
        check(case)
    assert work.fallbacks == 0 or case.endswith("# raises")


def test_out_may_add_to_a_products_batch(device):
    check("xp.matmul(a, b.T, out=xp.zeros((2, 6, 6)))")


@cases("""
    xp.sort(a.T).strides, xp.sort(t, 1).strides, xp.argsort(a.T, 0, stable=True).strides
    t.transpose(2, 0, 1).cumsum(1).strides, a.T.cumsum(0).base, t.transpose(2, 0, 1).cumsum(2)
    xp.take(a, k, 1).strides, xp.argwhere(m).flags.f_contiguous
""")
def test_results_lie_in_numpys_order(device, case):
    check(case)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sorting_is_stable_with_nan_last(gpu_kernels, dtype):
    data = sample((3, 1001), dtype)
    if dtype.kind in "fc":
        data[:, ::17], data[:, 5::31] = np.nan, -np.inf
    if dtype.kind == "c":
        data.imag[:, ::13] = np.nan
    x = clarray.asarray(data)
    with only_kernels():
        order = x.argsort(stable=True)
        places = np.searchsorted(x[0][order[0]], x[1], "right")
    assert_same(order, data.argsort(stable=True))
    assert_same(places, np.searchsorted(np.sort(data[0]), data[1], "right"))


@pytest.mark.parametrize("length", [1, 8, 9, 100_003])
def test_sorting_any_length(gpu_kernels, length):
    data = np.random.default_rng(0).standard_normal(length)
    with only_kernels():
        result = np.sort(clarray.asarray(data))
    assert_same(result, np.sort(data))


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f4", "f8", "c16"])
def test_tiled_products_of_strided_batches(gpu_kernels, dtype):
    a, b = sample((5, 150, 70), dtype), sample((140, 35), dtype, 1)
    with only_kernels():
        product = clarray.asarray(a)[:, ::-1, ::2] @ clarray.asarray(b).T
    assert_same(product, a[:, ::-1, ::2] @ b.T)


def test_a_cpu_uses_numpys_algorithms_on_the_arrays_own_memory(device):
    x = clarray.asarray(sample((300, 300), "f4"))
    with counting() as work:
        product = x @ x
    assert work.bytes_to_host == work.bytes_to_device == work.fallbacks == 0
    assert (work.host_ops, work.kernels_launched > 0) == (
        (1, False) if device.shares_memory else (0, True)
    )
    assert_same(product, sample((300, 300), "f4") @ sample((300, 300), "f4"))
