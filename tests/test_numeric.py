"""Comparing with a tolerance, choosing, testing values, and window functions."""

import numpy as np
from compositions import check_kernels, check_without_fallback, in_one_mode
from parity import cases, check


@in_one_mode
@cases("""
    np.isclose(a, b, 0.3), xp.isclose(i, 1, atol=1), xp.isclose(2, u, atol=v), xp.isclose(s, 1.5)
    x, y = a / b, b / b * a / b; xp.isclose(x, y), xp.isclose(x, y, equal_nan=True)
    xp.isclose(a / b, np.inf), xp.isclose(c, c + 1e-7), xp.isclose(1, 1.0)
    np.allclose(a, a + 1e-9), xp.allclose(a, b), xp.allclose(e, e)
    np.array_equal(a, +a), xp.array_equal(a, h), xp.array_equal(a, v), xp.array_equal(s, 1.5)
    xp.array_equal(a / a, a / a), xp.array_equal(a / a, a / a, equal_nan=True)
    np.array_equiv(v, [v, v]), xp.array_equiv(a, v), xp.array_equiv(a, t)
    np.nan_to_num(a / b), xp.nan_to_num(a / b, nan=1, posinf=2, neginf=3), xp.nan_to_num(i)
    a /= b; xp.nan_to_num(a, copy=False), xp.nan_to_num(s / 0)
    c.real /= b; c.imag /= a; xp.nan_to_num(c)
    np.select([a > 1, m], [a, v], -1), xp.select([m], [1], 0.5), xp.select([s > 0], [s])
    np.choose(m, [a, 0]), xp.choose(u % 6, a), xp.choose(j, [1, 2, s]), xp.choose(0, [s, v])
    [xp.choose(i, [a, b, v], mode=mode) for mode in ("wrap", "clip")]
    np.isposinf(a / b), np.isneginf(a / b, out=m), xp.isposinf(i), xp.isneginf(-np.inf)
    np.isreal(c), np.iscomplex(c), xp.isreal(a), xp.iscomplex(s)
    np.real_if_close(c), xp.real_if_close(a), xp.real_if_close(c, 1e9), xp.real_if_close(c, 0.5)
    np.ptp(a), xp.ptp(u, 0, keepdims=True), xp.ptp(a, 0, v), xp.ptp(a, 0, a[0])
    xp.bartlett(n), xp.bartlett(7), xp.bartlett(1), xp.hanning(0), xp.blackman(-1)
""")
def test_exact(device, case):
    check_kernels(case)


@cases("""
    np.isclose(a, b), np.nan_to_num(a / b), np.select([m], [a]), np.allclose(a, h)
""")
def test_exact_in_every_mode(device, case):
    check_kernels(case)


@in_one_mode
@cases("""
    np.sinc(d), xp.sinc(i), xp.sinc(0), np.angle(c.astype("c16")), xp.angle(d, deg=True)
    xp.hanning(n), xp.hamming(7), xp.blackman(9)
""")
def test_inexact(device, case):
    check_kernels(case, rtol=8 * np.finfo(float).eps)  # OpenCL allows 4 to 6 ulp, and NumPy 1.


@in_one_mode
def test_fix_rounds_towards_zero(device):
    check_kernels("getattr(xp, 'trunc' if xp is np else 'fix')(d * 3)")  # NumPy's is deprecated.


@cases("""
    xp.isclose(a, t)  # raises
    xp.select([m], [a, b])  # raises
    xp.select([i], [a])  # raises
    xp.choose(a, [1, 2])  # raises
    xp.isposinf(c)  # raises
    xp.ptp(e, 0)  # raises
""")
def test_errors(device, case):
    check_without_fallback(case)


@in_one_mode
@cases("""
    xp.choose(i, [a, b])  # raises
    xp.choose(m, [a, 0], b), xp.array_equal(v, [[1], [2, 3]]), xp.array_equal(v, "text")
    xp.isreal(1.0), xp.nan_to_num(a, nan=s), xp.ptp(a, 0, d[0])
""")
def test_bad_values_and_what_runs_in_numpy(device, case):
    check(case)
