"""Differences, integrals, interpolation and sliding products."""

from compositions import check_kernels, check_without_fallback, in_one_mode
from parity import cases, check


@in_one_mode
@cases("""
    np.diff(a), xp.diff(u, 2, 0), xp.diff(m), xp.diff(a, 0), xp.diff(v, 9)
    xp.diff(a, axis=0, prepend=s, append=b[:2]), xp.diff(v, prepend=0)
    np.ediff1d(a), xp.ediff1d(v, [7, 8], s)
    np.gradient(a), xp.gradient(u, 0.5, axis=0), xp.gradient(v, 2, edge_order=2)
    x = [0, 1, 3, 4, 8, 9]; xp.gradient(d, x, 2), xp.gradient(d, x, axis=0, edge_order=2)
    xp.gradient(v, xp.arange(n) * 3)
    np.trapezoid(a), xp.trapezoid(a, b[:, 0], axis=0), xp.trapezoid(a, b), xp.trapezoid(u[0], dx=2)
    np.unwrap(a * 2), xp.unwrap(d * 4, axis=0, period=4), xp.unwrap(a * 2, 5.0)
    np.interp(d, [-0.5, 0, 0.75], [3, 1, 4]), xp.interp(d, [-0.5, 0, 0.75], q[0], -7, s)
    xp.interp([np.nan, 0, 0.5, 1, 1.5, 2.5, 3], [0, 1, 2, 3], [np.inf, np.inf, 1, -np.inf])
    xp.interp(z, [0, 2, 2, 4], k), xp.interp([1, 2, 3], [0, 2, 2, 4], k)
    np.polyval([2, 0, 1], a), xp.polyval(v, s), xp.polyval(a, v), xp.polyval(v[:0], i)
    [np.convolve(a.ravel(), v, mode) for mode in ("full", "same", "valid")], xp.convolve(v, s)
    [np.correlate(v, a.ravel(), mode) for mode in ("full", "same", "valid")]
    xp.convolve(v, a.ravel(), "same"), xp.correlate(c[0], c.ravel()), xp.correlate(m[0], m[1])
    xp.convolve(a.ravel(), np.float32([np.inf, 1, 2, np.nan]), "same"), xp.convolve(v, [np.inf, 1])
    np.cross(a[:3], b[3:], axis=0), xp.cross(t, [1, 2, 3], axisa=1), xp.cross(q[0], q[1])
""")
def test_values(device, case):
    check_kernels(case)


@cases("""
    np.diff(a), np.gradient(a, axis=1), np.convolve(a.ravel(), v[:3], "same")
""")
def test_values_in_every_mode(device, case):
    check_kernels(case)


@cases("""
    xp.diff(z)  # raises
    xp.diff(a, -1)  # raises
    xp.diff(a, axis=2)  # raises
    xp.ediff1d(i, to_end=0.5)  # raises
    xp.gradient(a, 1, 2, 3)  # raises
    xp.gradient(a, v, axis=0)  # raises
    xp.gradient(a[:2], edge_order=2)  # raises
    xp.gradient(a, edge_order=3)  # raises
    xp.gradient(m)  # raises
    xp.trapezoid(a, v, axis=0)  # raises
    xp.interp(a, v, v[1:])  # raises
    xp.polyval(z, a)  # raises
    xp.convolve(a, v)  # raises
    xp.correlate(v, v[:0])  # raises
    xp.cross(z, q)  # raises
""")
def test_errors(device, case):
    check_without_fallback(case)


@in_one_mode
@cases("""
    xp.interp(d, [0, 1], [1j, 2]), xp.interp(d, [0, 1], [3, 2], period=2), xp.interp(d, [0], [5])
    xp.unwrap(i, period=4), xp.polyval(np.poly1d([1, 2]), s)
    xp.convolve(v, v, "other")  # raises
    xp.cross(a, b, axis=0)  # raises
""")
def test_the_rest_runs_in_numpy(device, case):
    check(case)
