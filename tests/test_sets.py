"""Unique values and set operations."""

from compositions import check_composition, check_on_device
from parity import cases


@cases("""
    xp.unique(a), np.unique(i, True, True, True)
    xp.unique(m, return_counts=True), xp.unique(z, 1, 1)
    xp.unique([2, 1, 2], return_inverse=True), xp.unique(e, True), xp.unique(v, 1, 1, 1, axis=0)
    xp.unique(m, True, True, True, axis=0), xp.unique(t > 0, True, True, axis=-1)
    xp.unique(a, axis=1)
    a[::2, 1] = np.nan; xp.unique(a, True, True, True), xp.unique(a, equal_nan=False)
    a[::2, 1] = np.nan; xp.unique_all(a)
    np.unique_counts(i), np.unique_inverse(u), xp.sort(np.unique_values(i)), xp.unique_all(i).counts
    xp.isin(a, [1, 2.5]), np.isin(i, u, invert=True), xp.isin(s, a), xp.isin(h, v), xp.isin(a, [])
    xp.isin(a, xp.arange(-1, 40)), xp.isin(i, np.arange(-50, 0), kind="table"), xp.isin(c, c[0])
    a[0] = np.nan; xp.isin(a, xp.concatenate([a, b])), xp.isin(a, np.nan), xp.isin(9, np.arange(40))
    xp.union1d(a, u), np.intersect1d(i, u), xp.setdiff1d(i, u)
    xp.setxor1d(a, [1, 9]), xp.setdiff1d(a, a)
    xp.intersect1d(a, u, return_indices=True), xp.intersect1d(i, [99], return_indices=True)
    x = xp.asarray([5, 1, 3]); xp.intersect1d(x, [3, 5], True, True), xp.setdiff1d(x, [1], True)
    xp.setxor1d(xp.asarray([5, 1, 3]), [3, 0], True), xp.setxor1d(v, v), xp.union1d(e, v)
    a[0] = b[0] = np.nan; xp.union1d(a, b), xp.intersect1d(a, b)
    a[0] = b[0] = np.nan; xp.setxor1d(a, b), xp.setdiff1d(a, b)
    xp.unique(a, axis=2)  # raises
    xp.isin(a, b, kind="table")  # raises
    xp.isin(a, b, kind="hash")  # raises
""")
def test_composition(case):
    check_composition(case)


@cases("""
    xp.unique(c)
    xp.isin(i, {1, 2})
    xp.isin(i + np.int64(2**60), np.arange(2**60, 2**60 + 40, dtype="u8"), kind="table")
""")
def test_left_to_numpy(case):
    check_composition(case, falls_back=True)


@cases("""
    np.unique(a, True, True, True)
    np.isin(a, [1, 2]), np.setdiff1d(a, np.arange(40, dtype="f4"))
""")
def test_on_device(device, case):
    check_on_device(device, case)
