"""Comparing with NumPy, and counting the work that it took."""

import contextlib
import dataclasses
import gc
from types import SimpleNamespace

import numpy as np

import clarray

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905


@contextlib.contextmanager
def counting():
    """Gives how much each of `clarray.stats()` grew in the block, recorded work included."""
    clarray.synchronize()
    before, grown = dataclasses.asdict(clarray.stats()), SimpleNamespace()
    gc.disable()  # Freeing an earlier test's garbage would change the counts of bytes.
    try:
        yield grown
        clarray.synchronize()
    finally:
        gc.enable()
    for name, value in dataclasses.asdict(clarray.stats()).items():
        setattr(grown, name, value - before[name])


@contextlib.contextmanager
def only_kernels():
    """Fails unless kernels did all the block's work, since NumPy is also the oracle."""
    with counting() as work:
        yield work
    assert work.kernels_launched > 0
    assert (work.host_ops, work.fallbacks) == (0, 0)


def empty_the_pool(device):
    """So that all that a test allocates shows in the counts."""
    device.queue.pool.empty()


def assert_same(got, want, rtol=0.0, atol=0.0):
    """`got` is a ClArray with the shape, dtype and values of `want`: exactly, by default."""
    assert isinstance(got, clarray.ClArray)
    got, want = got.to_numpy(), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if rtol or atol:
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(got, want)


def sample(shape, dtype, seed=0):
    """Small whole numbers, which every dtype holds and sums exactly in any order."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    low, high = {"b": (0, 2), "u": (0, 8)}.get(dtype.kind, (-4, 5))
    values = rng.integers(low, high, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(low, high, shape)
    return np.asarray(values).astype(dtype)
