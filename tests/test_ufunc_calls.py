"""Calling ufuncs: keywords, methods, operands and errors."""

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting, only_kernels
from parity import cases, check

import clarray


@cases("""
    xp.add(a, 1, out=b) is b, np.add(a, 1, b) is b, xp.add(a, 1, out=(b,)) is b
    xp.add(a, 1, None), xp.add(a, 1, out=None), xp.add(a, 1, out=(None,)), xp.add(v, 1, out=b)
    xp.add(s, 1, out=z), xp.add(1, 2, out=a), xp.add(a, b, out=d), np.add(h, 1, out=a)
    xp.add(a, b, out=h), np.negative(a, h)
    xp.add(a[:-1], 1, out=a[1:]), xp.negative(a[::-1], out=a)
    xp.divmod(a, 2, out=(b, None)), np.divmod(a, 2, b, d), xp.divmod(a, 2, b), xp.modf(d)
    xp.add(a, b, out=i)  # raises
    xp.add(a, b, out=v)  # raises
    xp.add(s, s, out=s)  # raises
    xp.add(a, b, out=[0])  # raises
    xp.add(a, b, out=(a, b))  # raises
    xp.add(a, b, a, out=a)  # raises
    xp.divmod(a, 2, out=b)  # raises
    xp.add(a)  # raises
    xp.add(a, b, axis=0)  # raises
    xp.add(a, 1, out=b, where=m), np.add(a, 1, out=h, where=m), np.add(h, 1, out=h, where=m)
    xp.add(a, 1, out=b, where=False), xp.add(a, 1, out=b, where=m[0].tolist())
    xp.add(v, 1, out=b, where=h > 0), xp.logical_not(m, out=m, where=m)
    xp.add(a, 1, out=None, where=m)[m], xp.power(i, i, out=i.copy(), where=i >= 0)
    xp.add(a, 1, out=b, where=i)  # raises
    xp.add(v, 1, out=v, where=m)  # raises
    xp.add(u, u, dtype="f4"), xp.add(a, b, dtype=float), xp.less(a, b, dtype=bool)
    xp.add(a, b, dtype="i4", casting="unsafe"), xp.add(a, 0.5, out=i, casting="unsafe")
    xp.add(i, i, signature="dd->d"), np.add(i, i, signature=(None, None, "f8"))
    xp.add(a, b, dtype=np.dtypes.Float64DType), xp.sum(i, dtype=np.dtypes.Float64DType)
    xp.add(a, b, dtype=int)  # raises
    xp.add(a, d, casting="no")  # raises
    xp.add(a, b, casting="sometimes")  # raises
    [xp.add(a.T, b.T, order=order).strides for order in "CFAK"], (a.T + 1).strides
    xp.add(a, b, order="Z")  # raises
""")
def test_keywords(device, case):
    check(case)


@cases("""
    a + h, h + a, h < a, a * h[0].tolist(), (1,) - a, np.float32(2) * a, a + np.array(1.0)
    h += a; h *= s; h[0] -= v; h
    x = a + h; h[...] = 0; x
    a += h; h[...] = 0; a
    a + h.astype(">f4"), a + h[::-1], a + np.broadcast_to(h[0], a.shape)
    xp.add(1, 2), xp.sqrt(4.0), xp.add([1], [2]), xp.negative(h), xp.add(True, np.int8(1))
    xp.add(2**63, 1.0), xp.less(1, 2), xp.less(1, 2, out=m), xp.negative(2**63)
    u + 1, u + 1.5, a + 1j, a * 1e10, m + 1, m + True, u + np.int64(1), u + j, a + np.float64(1)
    u < 300, u == -1, i > 2**70, u / 300, s + 1.0, j + 1.0, s + j
    u + 300  # raises
    u + -1  # raises
    i ** -1  # raises
    a + t  # raises
    xp.isnan(None)  # raises
    e + 1, e + e, e[:, :1] + k
    (a + np.ma.masked_less(h, 0)).mask, (np.ma.masked_less(h, 0) + a).filled(9)  # host
""")
def test_operands(device, case):
    check(case)


@cases("""
    xp.add.outer(k, v), np.multiply.outer(q, [1, 2]), xp.add.outer(2, u), xp.add.outer(s, s)
    xp.subtract.outer(h[:, 0], v, out=a), xp.add.outer(k, k, dtype="f4")
    xp.negative.outer(k, k)  # raises
    xp.add.reduce(a), np.add.reduce(a, 1), xp.add.reduce(a, None), xp.add.reduce(t, (0, 2))
    xp.add.reduce(u, axis=()), xp.add.reduce(s), xp.add.reduce([1, 2]), np.add.reduce(array=a)
    xp.add.reduce(a, 0, None, v) is v, np.maximum.reduce(a, keepdims=True, initial=2)
    xp.minimum.reduce(a, where=m, initial=0), xp.add.reduce(e), xp.maximum.reduce(e, initial=1)
    xp.logical_and.reduce(a), xp.bitwise_or.reduce(u), xp.subtract.reduce(a)
    xp.add.reduce(a, initial=None), xp.add.reduce(a, initial=s), xp.add.reduce(h, where=m)
    xp.maximum.reduce(e)  # raises
    xp.maximum.reduce(a, where=m)  # raises
    xp.add.reduce(a, 2)  # raises
    xp.add.reduce(a, 0, axis=0)  # raises
    xp.add.reduce(a, 0, None, None, False, 0, True, 1)  # raises
    xp.subtract.reduce(a, None)  # raises
    xp.bitwise_or.reduce(a)  # raises
    xp.negative.reduce(a)  # raises
    xp.add.nin, xp.add.identity, xp.divmod.nout, xp.abs.__name__, xp.add.types
""")
def test_methods(device, case):
    check(case)


def test_an_ellipsis_for_out_asks_for_an_array(device):
    for result in (clarray.add(1, 2, out=...), clarray.add.reduce([1, 2], out=...)):
        assert_same(result, 3)
        assert not result.is_scalar


def test_elements_left_out_cause_no_warning(device):
    x = clarray.arange(3.0)
    with np.errstate(all="raise"):
        assert_same(np.divide(1, x, out=clarray.zeros(3), where=x != 0), [0, 1, 0.5])


def test_keywords_need_no_help_from_numpy(kernel_device):
    x, out = clarray.arange(4.0), clarray.zeros(4)
    with only_kernels():
        np.add(x, np.ones(4), out=out, where=x > 1)
    assert_same(out, [0.0, 0, 3, 4])


def test_a_refused_call_records_nothing(kernel_device):
    x, y = clarray.ones(4), clarray.ones(3)
    with counting() as work, pytest.raises(ValueError, match="broadcast"):
        x += y
    assert work.kernels_launched == 0


@pytest.mark.parametrize(
    "combine",
    [
        lambda x, y: x + y,
        lambda x, y: x == y,
        lambda x, y: x.__iadd__(y),
        lambda x, y: x.__setitem__(..., y),
        lambda x, y: x.__setitem__(0, y[0]),
        lambda x, y: x[y],
        lambda x, y: np.negative(x, out=y),
        lambda x, y: np.negative(x, out=x, where=y > 0),
        lambda x, y: x.sum(out=y[0, ...]),
        lambda x, y: x.mean(where=y > 0),
        lambda x, y: clarray.where(True, x, y),
        lambda x, y: clarray.concatenate([x, y]),
        clarray.dot,
        clarray.copyto,
    ],
)
def test_two_devices_are_refused(device, combine):
    x, y = clarray.ones(3, int), clarray.ones(3, int, device=device_with(min_kernel_size=7))
    with pytest.raises(ValueError, match="two devices"):
        combine(x, y)
