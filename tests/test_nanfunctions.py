"""The functions that skip NaN."""

from compositions import check_composition, check_on_device
from helpers import only_kernels
from parity import cases

import clarray

HOLES = "d[::2, 1] = d[:, 2] = d[1, 3] = a[0, 0] = c[0, 0] = np.nan; "


@cases("""
    xp.nansum(d), np.nanprod(d, 0), xp.nansum(i, 1, "i2", keepdims=True), xp.nansum(c), xp.nansum(e)
    xp.nansum(a, 0, out=v), xp.nanprod(d, 1, initial=2, where=m)
    xp.nansum([1, np.nan]), xp.nansum(s)
    xp.nancumsum(d), np.nancumprod(d, 0), xp.nancumsum(u, 1), xp.nancumsum(a, 1, out=b)
    xp.nanmin(d), np.nanmax(d, 0), xp.nanmin(i, 1, keepdims=True), xp.nanmax(a, 0, v), xp.nanmax(m)
    xp.nanmin(d, 0, initial=0.5, where=m), xp.nanmax(a, initial=9), xp.nanmin(z)
    xp.nanargmin(d), np.nanargmax(d, 1), xp.nanargmax(i, 0, keepdims=True), xp.nanargmin(a, 0)
    xp.nanmean(d), np.nanmean(d, 0), xp.nanmean(i, 1), xp.nanmean(a, 0, out=v), xp.nanmean(c, 0)
    xp.nanmean(d, 1, keepdims=True, where=m), xp.nanmean(a, dtype="f8"), xp.nanmean(z)
    xp.nanvar(d), np.nanstd(d, 0), xp.nanvar(d, 0, ddof=3), xp.nanstd(d, correction=1), xp.nanvar(i)
    xp.nanstd(d, 0, out=xp.zeros(n)), xp.nanvar(d, 1, where=m, ddof=1), xp.nanvar(c.astype("c16"))
    xp.nanvar(d, 1, keepdims=True, mean=xp.nanmean(d, 1, keepdims=True)), xp.nanstd(z, ddof=1)
    xp.nanmedian(d), np.nanmedian(d, 0), xp.nanmedian(d, 1, keepdims=True), xp.nanmedian(i, 0)
    xp.nanmedian(a, 0, out=v), xp.nanmedian(d * np.nan), xp.nanmedian(t, (0, 1))
    xp.nanquantile(d, 0.3), np.nanquantile(d, [0, 0.4, 1], 0)
    NumPy 2.4+: xp.nanpercentile(a, 70, 1)
    xp.nanpercentile(i, [10, 50], 1, keepdims=True), xp.nanquantile(d, [[0.5, 0.9]], 1)
    [xp.nanquantile(d, [0.2, 0.5], 0, method=x) for x in ("lower", "nearest", "midpoint")]
    xp.nanargmax(d, 0)  # raises
    xp.nanmin(e)  # raises
    xp.nanmean(d, dtype=int)  # raises
    xp.nanvar(d, 0, out=i[0])  # raises
    xp.nanvar(d, ddof=1, correction=1)  # raises
    xp.nanpercentile(d, 101)  # raises
""")
def test_composition(case):
    check_composition(HOLES + case, rtol=1e-12)  # Squares may be added in another order.


@cases("""
    np.nanmax(d, 0), np.nanmean(d, 0), np.nanstd(d, 0, ddof=1)
    np.nanmedian(d[:, :4], 0), np.nanargmin(d)
""")
def test_on_device(device, case):
    check_on_device(device, HOLES + case, rtol=1e-12)


def test_masking_fuses(kernel_device):
    x = clarray.asarray([[1.0, float("nan")], [2.0, 4.0]])
    with only_kernels() as work:
        means = clarray.nanmean(x, 1)
    assert (work.kernels_launched, means.tolist()) == (1, [1.0, 3.0])
