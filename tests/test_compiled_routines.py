"""Routines in a compiled function, where the host can't look at their data."""

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same
from parity import cases

import clarray
from clarray._core.nested import leaves


def inputs(seed):
    rng = np.random.default_rng(seed)
    return {
        "a": rng.random((6, 20)),
        "v": rng.random(20),
        "w": rng.random(20),
        "s": np.sort(rng.random(7)),
        "k": rng.integers(0, 3, 20),
    }


def compiled(code):
    """The operator for an expression, the expression as a function, and the names it uses."""
    names = [name for name in inputs(0) if name in compile(code, "<case>", "eval").co_names]
    function = eval(f"lambda {', '.join(names)}: ({code})", {"np": np})
    operator = clarray.compile(function, *(clarray.asarray(inputs(0)[name]) for name in names))
    return operator, function, names


def check_operator(code, **changed):
    operator, function, names = compiled(code)
    given = [{**inputs(1), **changed}[name] for name in names]
    got, want = leaves(operator(*map(clarray.asarray, given))), leaves(function(*given))
    for pair in zip(got, want, strict=True):
        assert_same(*pair, rtol=1e-12, atol=1e-12)


@cases("""
    np.interp(v, s, s * s), np.interp(v, [0.2, 0.5, 0.7], [1, 2, 0], left=3)
    np.digitize(v, s), np.digitize(v, s[::-1], right=True), np.digitize(v, [0.5, 0.2])
    np.quantile(a, 0.3), np.nanpercentile(a, [30, 90], axis=1)
    np.unwrap(v * 9), np.gradient(s * s, s), np.polyval(s, v), np.convolve(v, s, "same")
    np.choose(k, [v, w, 1]), np.unravel_index(k, (2, 2)), np.nanargmax(a, 1)
    np.average(a, 1, w), np.cov(a, aweights=w)
    np.cumprod(a, 1), np.cumprod(v)
    np.histogram(v, 5, (0, 1)), np.histogram(v, [0, 0.1, 0.7, 1], density=True, weights=w)
    np.histogram2d(v, w, 3, [(0, 1), (0, 1)])
    np.searchsorted(v, w, sorter=np.argsort(v)), np.take(v, k - 1), np.take(s, k * 9, mode="wrap")
""")
def test_operators_work_on_new_values(kernel_device, case):
    check_operator(case)


def test_a_running_product_overflows_only_where_numpys_does(kernel_device):
    rising = np.full((6, 20), 1e300)
    rising[:3, 0], rising[3:, 10:] = 0, 1e-300
    check_operator("np.cumprod(a, 1), np.cumprod(a)", a=rising)


@pytest.mark.parametrize(
    ("code", "name", "bad", "error", "message"),
    [
        ("np.choose(k, [0, 1, 2])", "k", np.full(20, 3), ValueError, "invalid entry"),
        ("np.average(a, 1, w)", "w", np.zeros(20), ZeroDivisionError, "sum to zero"),
        ("np.cov(a, aweights=w)", "w", np.full(20, -1.0), ValueError, "negative"),
        ("np.digitize(v, s)", "s", np.arange(7.0) % 3, ValueError, "monotonic"),
        ("np.nanargmin(v)", "v", np.full(20, np.nan), ValueError, "All-NaN"),
        ("np.unravel_index(k, (1, 3))", "k", np.full(20, -1), ValueError, "out of bounds"),
        ("s[k]", "k", np.full(20, -8), IndexError, "index -8 is out of bounds"),
    ],
)
def test_bad_values_raise_at_the_call(gpu_kernels, code, name, bad, error, message):
    operator, _, names = compiled(code)
    good = inputs(1)
    operator(*(clarray.asarray(good[each]) for each in names))
    with pytest.raises(error, match=message):
        operator(*(clarray.asarray({**good, name: bad}[each]) for each in names))


def test_transforms_compile_where_numpy_does_them():
    device = device_with(min_kernel_size=None, as_gpu=False, strict=False)
    if not device.shares_memory:
        pytest.skip("the device has memory of its own")
    with device:
        check_operator("np.fft.irfft2(np.fft.rfft2(a) * 2), np.fft.fft(v, 32), np.fft.hfft(a)")


@cases("""
    np.histogram(v, 5)
    np.histogram(v, s)
    np.quantile(a, s)
    np.bincount(k)
""")
def test_what_the_host_must_see_is_refused(device, case):
    with pytest.raises(clarray.TraceError):
        compiled(case)
