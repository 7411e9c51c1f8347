"""`clarray.special`, against SciPy."""

import pickle
import sys

import numpy as np
import pytest
import scipy.special
from helpers import assert_same, counting, only_kernels

import clarray
from clarray import special

UNARY = ["erf", "erfc", "gamma", "gammaln", "expit", "logit", "ndtr"]
EDGES = [0.0, -0.0, 0.25, 0.5, 1, 1.5, 2, 2.5, 12, -1, -2, -12, -300, -200.5, -201.5, 172, 1e30]
EDGES += [-1e30, 1e-30, -1e-30, np.inf, -np.inf, np.nan]


def arguments(dtype):
    rng = np.random.default_rng(0)
    near = [centre + rng.uniform(-1e-3, 1e-3, 50) for centre in (0, 0.5, 1, 2, -3)]
    spread = [rng.uniform(-reach, reach, 400) for reach in (1, 5, 30, 170, 1e5)]
    # The edges are mixed in, since some drivers let one lane spoil another.
    return rng.permutation(np.concatenate([EDGES, *near, *spread])).astype(dtype)


def allowed_error(name, x, want):
    """16 ulps, times what the function's own conditioning makes of one rounding."""
    info, size = np.finfo(x.dtype), np.abs(want.astype(float))
    if name in ("erfc", "ndtr"):
        size = size * (1 + np.minimum(np.abs(x), 40) ** 2 / 8)
    if name == "gamma":
        size = size * (1 + np.minimum(np.abs(x), 200) / 100)
    if name == "gammaln":  # It has zeros at no particular float, and `math` is loose at 1 and 2.
        size = np.maximum(size, 1)
    return 16 * info.eps * size + info.tiny


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_are_scipys(device, dtype):
    x = arguments(dtype)
    with counting() as work:
        on_device = clarray.asarray(x)
        results = {name: getattr(special, name)(on_device) for name in UNARY}
    assert work.fallbacks == 0
    assert work.host_ops == (len(UNARY) if device.min_kernel_size else 0)
    for name, result in results.items():
        got, want = result.to_numpy(), getattr(scipy.special, name)(x.astype("f8")).astype(dtype)
        if name == "gamma":  # Older SciPy gives infinity at the poles.
            want[(x < 0) & (x == np.floor(x))] = np.nan
        assert got.dtype == dtype
        is_finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~is_finite], want[~is_finite], name)
        is_wrong = is_finite & ~(np.abs(got - want) <= allowed_error(name, x, want))
        assert not is_wrong.any(), (name, x[is_wrong], got[is_wrong], want[is_wrong])


def test_gamma_of_whole_numbers_is_exact(device):
    n = np.arange(1.0, 23)
    assert_same(special.gamma(n), np.cumprod(np.maximum(n - 1, 1)))


def test_gamma_keeps_its_sign_and_its_range(device):
    x = np.array([-200.5, -201.5, -1000.5, -1001.5, 171.62])
    got = special.gamma(x).to_numpy()
    assert np.signbit(got).tolist() == [True, False, True, False, False]
    np.testing.assert_allclose(got, scipy.special.gamma(x), rtol=1e-14)


def test_gammaln_kernel_keeps_its_digits_at_one_and_two(kernel_device):
    x = np.array([1 - 2.0**-30, 1, 1 + 2.0**-30, 2 - 2.0**-30, 2, 2 + 2.0**-30])
    t = x - np.rint(x)
    slope, bend = np.rint(x) - 1 - np.euler_gamma, np.pi**2 / 12 - (np.rint(x) - 1) / 2
    assert_same(special.gammaln(x), t * slope + t * t * bend, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_xlogy_broadcasts_and_is_zero_for_zero(device, dtype):
    y = np.array([0, 0.3, 1, 7, -1, np.inf, np.nan], dtype)
    x = np.array([0, -2, 0.5, np.inf, np.nan], dtype)[:, None]
    got = special.xlogy(clarray.asarray(x), clarray.asarray(y))
    assert_same(got, scipy.special.xlogy(x, y), rtol=4 * np.finfo(dtype).eps)


def test_only_float32_stays_narrow(device):
    for dtype in ["?", "u1", "i8", "f2"]:
        assert special.erf(clarray.ones(3, dtype)).dtype == np.float64
    narrow = clarray.ones(3, "f4")
    assert special.xlogy(narrow, np.float32(2)).dtype == np.float32
    assert special.xlogy(narrow, 2.0).dtype == np.float64
    assert special.erf(clarray.ones(3), dtype="f4").dtype == np.float32


def test_scalars_lists_and_empty_arrays(device):
    assert special.expit(0).is_scalar
    assert_same(special.expit(0), 0.5)
    assert_same(special.gamma([[1, 4], [5, 2]]), [[1.0, 6], [24, 1]])
    assert_same(special.erf(clarray.empty((0, 2))), np.empty((0, 2)))
    assert special.erf(clarray.ones((2, 3)).T).flags.f_contiguous


def test_out_and_where(device):
    x, out = clarray.asarray([3.0, 4, 5]), clarray.zeros(6, "f4")
    view = out[::2]
    assert special.gamma(x, view) is view
    special.gamma(x, out=out[1::2], where=x > 3)
    assert_same(out, np.array([2, 0, 6, 6, 24, 24], "f4"))
    on_host = np.zeros(3)
    assert special.gamma(x, out=(on_host,)) is on_host
    assert on_host.tolist() == [2, 6, 24]


def test_bad_calls(device):
    x = clarray.ones(3)
    for keywords in [{"out": clarray.zeros(3, int)}, {"dtype": int}, {"colour": 1}]:
        with pytest.raises(TypeError):
            special.erf(x, **keywords)
    with pytest.raises(TypeError, match="2 inputs"):
        special.xlogy(x)
    with pytest.raises(ValueError, match="broadcast"):
        special.erf(x, out=clarray.zeros(2))


def test_they_fuse(kernel_device):
    data = np.linspace(-3, 3, 1000)
    x = clarray.asarray(data)
    with only_kernels() as work:
        y = special.xlogy(special.expit(x), special.ndtr(x)) * x
    assert work.kernels_launched == 1
    want = scipy.special.xlogy(scipy.special.expit(data), scipy.special.ndtr(data)) * data
    assert_same(y, want, rtol=1e-12)


def test_quantized_arrays_give_their_values(device):
    x = clarray.asarray([2.0, 3, 4]).astype(clarray.qsymm8(0.5))
    assert_same(special.gamma(x), np.array([1, 2, 6], "f4"))


def test_only_complex_numbers_need_scipy(device, monkeypatch):
    z = np.array([1 + 2j, 3j])
    with counting() as work:
        assert_same(special.gamma(clarray.asarray(z)), scipy.special.gamma(z))
    assert work.fallbacks == 1
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    assert_same(special.gamma([4]), [6.0])
    with pytest.raises(TypeError, match="SciPy"):
        special.gamma(z)


def test_they_pickle():
    assert pickle.loads(pickle.dumps(special.erf)) is special.erf


def test_scipys_own_ufuncs_reach_the_kernels(device):
    data = np.linspace(0.1, 3, 50)
    x, out = clarray.asarray(data), clarray.empty(50)
    with counting() as work:
        assert scipy.special.xlogy(2, scipy.special.erf(x), out=out) is out
    is_small = device.min_kernel_size > 0
    assert (work.kernels_launched, work.host_ops) == ((0, 2) if is_small else (1, 0))
    assert work.fallbacks == 0
    assert_same(out, scipy.special.xlogy(2, scipy.special.erf(data)), atol=1e-14)
    assert_same(scipy.special.erf(x * 1j), scipy.special.erf(data * 1j))
