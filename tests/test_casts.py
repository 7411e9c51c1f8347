"""Every cast's kernel against NumPy, bit for bit."""

import numpy as np
import pytest
from helpers import DTYPES, only_kernels

import clarray

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)


def whole_numbers():
    """Powers of two, and the numbers around them where each float dtype's rounding ties."""
    sizes = {0, 3, 100, 65504, 65519, 65520}
    for bits in range(65):
        ties = [2**bits + odd * (2**bits >> kept) for kept in (11, 24, 53) for odd in (0, 1, 3)]
        sizes.update(tie + step for tie in ties for step in (-1, 0, 1))
    return sorted(sizes | {-size for size in sizes})


def with_neighbours(values):
    return np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])


def float_values(dtype):
    if dtype == np.float16:
        return HALVES
    sizes = [0.3, 0.5, 0.9, 1.5, 2.5, 127.9, 255.9, 2**31 - 0.5, 2**32 - 0.5, np.inf, np.nan]
    for info in map(np.finfo, ["f2", "f4", "f8"]):
        least = float(info.smallest_subnormal)
        sizes += [least / 2, least, least * 1.5, float(info.tiny), float(info.max)]
    sizes += [2.0**128 - 2.0**103]  # Where float32 overflows.
    # Just beside a tie between float16s, rounding first to float32 would give the wrong one.
    halves = HALVES[:0x7C00].astype(float)
    ties = (halves[1:] + halves[:-1]) / 2
    rng = np.random.default_rng(0)
    random = np.ldexp(rng.random(3000), rng.integers(-160, 130, 3000))
    sizes = np.concatenate([sizes, ties, random, np.array(whole_numbers(), float)]).astype(dtype)
    return with_neighbours(np.concatenate([sizes, -sizes]))


def values_of(dtype):
    if dtype.kind == "b":
        return np.arange(37) % 3 == 0
    if dtype.kind == "f":
        return float_values(dtype)
    if dtype.kind == "c":
        parts = float_values(np.finfo(dtype).dtype)
        zeros = np.zeros_like(parts)
        pairs = [(parts, parts[::-1]), (parts, zeros), (-zeros, parts)]
        return np.concatenate([np.stack(pair, axis=-1) for pair in pairs]).view(dtype)[:, 0]
    info = np.iinfo(dtype)
    edges = np.array([n for n in whole_numbers() if info.min <= n <= info.max], dtype)
    return np.append(edges, np.random.default_rng(0).integers(info.min, info.max, 1000, dtype))


def is_defined(values, dtype):
    """C, and so NumPy, leaves open the cast of a float that is outside the integer's range."""
    if values.dtype.kind not in "fc" or dtype.kind not in "iu":
        return np.ones(values.shape, bool)
    whole, info = np.trunc(values.real.astype(float)), np.iinfo(dtype)
    return (whole >= float(info.min)) & (whole < float(info.max + 1))


def assert_same_bits(got, want, values, is_checked=True):
    """All NaNs count as one."""
    got = got.to_numpy()
    assert got.dtype == want.dtype
    for mine, theirs in [(got.real, want.real), (got.imag, want.imag)]:
        same = (mine == theirs) & (np.signbit(mine) == np.signbit(theirs))
        wrong = ~(same | (np.isnan(mine) & np.isnan(theirs))) & is_checked
        assert not wrong.any(), f"{values[wrong]} as {got.dtype}: {got[wrong]}, not {want[wrong]}"


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_match_numpy(kernel_device, source):
    values = values_of(source)
    x = clarray.asarray(values)
    with only_kernels():
        results = [x.astype(dtype) for dtype in DTYPES]
    for dtype, got in zip(DTYPES, results):
        assert_same_bits(got, values.astype(dtype), values, is_defined(values, dtype))


@pytest.mark.parametrize("source", ["int64", "float64"])
def test_a_fused_cast_still_rounds_or_wraps(kernel_device, source):
    values = values_of(np.dtype(source))
    x = clarray.asarray(values)
    with only_kernels() as work:
        results = [x.astype(dtype).astype(np.float64) for dtype in DTYPES]
    assert work.kernels_launched == 1
    for dtype, got in zip(DTYPES, results):
        want = values.astype(dtype).astype(np.float64)
        assert_same_bits(got, want, values, is_defined(values, dtype))


def test_any_nonzero_byte_is_true(kernel_device):
    values = np.arange(256, dtype=np.uint8)
    flags = clarray.asarray(values).view(bool)
    with only_kernels():
        numbers = flags.astype(np.int32)
    assert_same_bits(numbers, (values != 0).astype(np.int32), values)
