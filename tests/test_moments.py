"""Weighted means, covariance and correlation."""

import pytest
from compositions import check_composition, check_on_device
from parity import cases

import clarray


@cases("""
    xp.average(d), np.average(i, 0, returned=True), xp.average(a, returned=True), xp.average([1, 2])
    xp.average(d, None, u + 1, True), xp.average(i, 0, u[:, 0] + 1, True, keepdims=True)
    xp.average(t, (2, 0), xp.ones((n, 2)) + [0, 1]), xp.average(c, 1, np.arange(n) + 1.0)
    xp.cov(d), np.cov(a, b, bias=True), xp.cov(v)
    xp.cov(v, i[0], ddof=2), xp.cov(c), xp.cov(i, None, False)
    xp.cov(v, a[0], rowvar=False), xp.cov(a, b, rowvar=False), xp.cov(a, dtype="f4").dtype
    xp.cov(a[:1], rowvar=False, ddof=0), xp.cov(a[:, :1], v[None, :1].T * xp.ones(6), rowvar=False)
    xp.cov(d, fweights=u[0] + 1), xp.cov(d, aweights=abs(v) + 1)
    xp.cov(c, None, 1, 0, 2, u[0] + 1, u[1] + 1)
    xp.corrcoef(d), np.corrcoef(v, a[0]), xp.corrcoef(v)
    xp.corrcoef(c), xp.corrcoef(a, rowvar=False)
    xp.average(a, weights=v)  # raises
    xp.average(a, 0, v)  # raises
    xp.average(a, 1, v * 0)  # raises
    xp.cov(t)  # raises
    xp.cov(a, ddof=0.5)  # raises
    xp.cov(a, fweights=abs(v) + 0.5)  # raises
    xp.cov(a, aweights=-abs(v))  # raises
    xp.cov(a, v[1:])  # raises
""")
def test_composition(case):
    check_composition(case, rtol=1e-12)  # Products may be added in another order.


@cases("""
    np.average(d, 0, abs(d) + 1)
    np.corrcoef(d)
""")
def test_on_device(device, case):
    check_on_device(device, case, rtol=1e-12)


def test_too_few_observations_warn(device):
    with pytest.warns(RuntimeWarning, match="freedom"):
        clarray.cov(clarray.ones(1))
