"""Whatever has no kernel runs in NumPy, as if on the arrays themselves."""

import collections
import warnings

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting
from parity import cases, check

import clarray
from clarray._core import fallback


@pytest.mark.parametrize("namespace", ["np", "xp"])
@cases("""
    lib.concatenate([a, h]), lib.stack((a, b), 1), lib.vstack([a, v]), lib.block([[a, b]])
    lib.tile(v, 2), lib.repeat(k, k), lib.pad(a, 1), lib.append(v, s), lib.delete(a, k, 0)
    lib.sort(a), lib.argsort(a, stable=True), lib.searchsorted(lib.sort(v), s), lib.lexsort((k, k))
    lib.unique(i, return_counts=True), lib.unique_counts(i), lib.isin(i, k), lib.union1d(k, k)
    lib.cumsum(a, 1), lib.diff(a), lib.gradient(d), lib.trapezoid(d), lib.convolve(v, k)
    lib.median(a), lib.percentile(d, [25, 75]), lib.average(d, 1), lib.ptp(a), lib.nanmax(a)
    lib.histogram(a, 3), lib.bincount(k), lib.cov(q), lib.interp(v, [0, 1], k[:2])
    lib.nonzero(m), lib.argwhere(m), lib.count_nonzero(m, 0), lib.take(a, k), lib.select([m], [a])
    lib.allclose(a, a), lib.array_equal(a, h), lib.isclose(a, b), lib.array2string(k)
    lib.einsum("ij,kj", a, b), lib.outer(k, v), lib.kron(q, q), lib.trace(q), lib.vecdot(a, b)
    lib.linalg.solve(q, q[0]), lib.linalg.eigh(q), lib.linalg.norm(d), lib.fft.fftshift(d)
    lib.meshgrid(k, k), lib.tril(a), lib.unravel_index(k, (2, 2)), lib.packbits(m)
    lib.apply_along_axis(lib.sum, 0, q), lib.piecewise(v, [v < 0], [lambda x: -x, 1])
    lib.inner(s, s), lib.vdot(s, s), lib.outer(v[:3], v[:3]), lib.kron(z, z), lib.matmul(q, q)
    lib.linalg.inv(q * 0)  # raises
    lib.concatenate([a, t])  # raises
    lib.take(a, [6 * n])  # raises
    lib.split(a, 2), lib.atleast_3d(a), lib.rot90(a), lib.fliplr(a), lib.diag(q), lib.unstack(t)
    lib.einsum("ii->i", q), lib.atleast_1d(a) is a, lib.atleast_1d(z), lib.rollaxis(t, 2)
    lib.lib.stride_tricks.sliding_window_view(a, 2, 0), lib.real_if_close(a)
    lib.array_split(a[::-1], 4)[1][...] = 9; lib.flipud(b)[0] += 1; a, b
    lib.put(a, k, 9), lib.putmask(b, m, 9), lib.place(d, m, k), lib.fill_diagonal(q.T[::-1], 7)
    lib.cumsum(a, 0, out=b), lib.cumsum(a, 0, None, a), lib.cumsum(a, 0, out=h)
    lib.nan_to_num(a, copy=False), lib.concatenate([a[3:], a[:3]], out=b), lib.matmul(q, q, q)
    lib.add.accumulate(a), lib.add.reduceat(a, k), lib.add.at(a, k, 1), lib.negative.at(b, (k, k))
    lib.add.accumulate(a, 0, None, h), lib.add.reduceat(v, indices=k), lib.add.at(h, k, v)
""")
def test_functions(device, namespace, case):
    check(f"lib = {namespace}; {case}")


@cases("""
    a.cumsum(), a.argsort(stable=True), a.take(k, 0), a.repeat(2), m.nonzero(), q.trace()
    k.choose([1, 2, 3]), a.compress([1, 0, 1], 0), i.byteswap(), k.cumprod(), s.repeat(2)
    a[::2].sort(), b.T.sort(0), i.put(k, 9), u.byteswap(True) is u, c.getfield("f4", 4)
    a[k], a[m], a[k, k], a[:, k], a[[0, 1], 1:], a[h > 0], a[True], a[np.array(1)], a[[]], a[[j]]
    t[k[1], :, k], a[np.ix_(k, k)], a[m[0, 0]], z[z > 0]
    a[m] = 0; b[k] = v; i[k, k] = [1, 2, 3, 4]; d[:, k] += 1; u[m] = u[m] + 1; a
    a[k + 4]  # raises
    a[v]  # raises
    a[m[:2]]  # raises
    a[[0, 6]] = 9; a  # raises
    xp.tri(3), xp.indices((2, 2)), xp.hamming(4), xp.fft.fftfreq(4), xp.concatenate([h, h])
    xp.fromfunction(lambda x, y: x + y, (2, 2)), xp.fromiter(k, int), xp.kaiser(3, 2)
    xp.r_[v, 1, 2:4], xp.c_[k, k], xp.mgrid[:2, :3], xp.ogrid[:2, :j], a[xp.s_[1:]]
    xp.vectorize(lambda x, y: x + y)(k, 1), xp.vectorize(otypes=[float])(abs)([1, -2])
    r = xp.random; r.seed(0); x = [1, 2, 3, 4]; r.shuffle(x); r.shuffle(a); x, r.rand(2)
    xp.pi, xp.newaxis, xp.float32, xp.finfo(a.dtype).bits, xp.broadcast_shapes((1,), (2,))
    xp.no_such_name  # raises
""")
def test_methods_indices_and_other_names(device, case):
    check(case)


def test_files(device, tmp_path):
    clarray.save(tmp_path / "x.npy", clarray.arange(5))
    assert_same(clarray.load(tmp_path / "x.npy"), np.arange(5))


def test_results_never_alias_host_arguments(device):
    data = np.zeros(3)
    results = clarray.atleast_1d(data), clarray.flipud(data), clarray.diff(data, 0)
    data += 1
    for result in results:
        assert_same(result, np.zeros(3))


def test_arrays_in_other_containers(device):
    x = clarray.ones(2)
    assert_same(np.concatenate(collections.deque([x, x])), np.ones(4))


def test_each_fallback_counts_once(device):
    x = clarray.arange(4)
    for use in (
        np.i0,
        clarray.poly,
        np.subtract.reduce,
        clarray.ClArray.byteswap,
        lambda x: x[::-1].flat[x],
    ):
        with counting() as work:
            use(x)
        assert work.fallbacks == 1
    with counting() as work:
        clarray.broadcast_shapes((1,), (2,))
        x.sum().item()
    assert work.fallbacks == 0


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("i0", np.i0),
        ("byteswap", lambda x: x.byteswap(inplace=True)),
        ("subtract.reduce", np.subtract.reduce),
        ("flat", lambda x: x.flat.__setitem__([0], 9)),
        ("kaiser", lambda x: clarray.kaiser(3, 2)),
    ],
)
def test_strict_mode_raises_instead(name, use):
    with device_with(strict=True):
        x = clarray.array([3, 1, 2])
        with pytest.raises(clarray.FallbackError, match=name):
            use(x)
        assert_same(x + 0, [3, 1, 2])


def test_a_large_transfer_warns_once_at_the_callers_line(device, monkeypatch):
    monkeypatch.setattr(fallback, "_warned", set())
    x = clarray.asarray(np.zeros(1 << 21))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.i0(x[:100])
        assert not caught
        np.i0(x)
        np.i0(x)
    expected = [] if device.shares_memory else [(clarray.FallbackWarning, __file__)]
    assert [(each.category, each.filename) for each in caught] == expected


@pytest.mark.parametrize("name", ["", "linalg", "fft", "random"])
def test_every_public_name_of_numpy_is_there(name):
    ours, theirs = (getattr(module, name, module) for module in (clarray, np))
    public = {each for each in theirs.__all__ if not each.startswith("_")}
    assert public <= set(dir(ours))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        assert [each for each in public if not hasattr(ours, each)] == []
