"""Functions that docs/coverage.md puts on the device, and that no other test proves are there."""

from compositions import check_kernels, check_without_fallback, in_one_mode
from parity import cases


@in_one_mode
@cases("""
    xp.histogram_bin_edges(d, 4), xp.histogramdd(i[:2].T, 2)
    xp.intersect1d(i, i[0] + 2), xp.setxor1d(i, i[0] + 2), xp.sort_complex(i)
    tuple(xp.unique_all(i)), tuple(xp.unique_inverse(i)), xp.sort(xp.unique_values(i))
    xp.matvec(t, v), xp.vecmat(c[:, 0], c), xp.tensordot(t, a, (2, 1))
    xp.linalg.matmul(a, b.T), xp.linalg.multi_dot([a, b.T, a]), xp.linalg.tensordot(a, b)
    xp.linalg.cross(a[:, :3], b[:, :3]), xp.linalg.outer(v, a[0]), xp.linalg.vecdot(a, b)
    xp.linalg.trace(t), xp.linalg.vector_norm(t, ord=1, axis=(0, 2))
    xp.fft.ifftshift(t)
    a[1, 2] = np.nan; xp.nanargmax(a, 1), xp.nanmin(a, 0), xp.nansum(a), xp.nanprod(a, 1)
    a[1, 2] = np.nan; xp.nancumsum(a, 1), xp.nancumprod(a, 0)
    d[1, 2] = np.nan; xp.nanpercentile(d, 25, 1), xp.nanquantile(d, [0.5, 0.75])
""")
def test_exact_results_through_kernels(device, case):
    check_kernels(case)


@in_one_mode
def test_nanvar_through_kernels(device):
    check_kernels("d[1, 2] = np.nan; xp.nanvar(d, 1, ddof=1)", rtol=1e-14)


@in_one_mode
def test_linalgs_views(device):
    check_without_fallback("xp.linalg.diagonal(t, offset=1), xp.linalg.matrix_transpose(t)")
