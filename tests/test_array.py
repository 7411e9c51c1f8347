"""ClArray's attributes, operators and conversions."""

import pickle

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting
from parity import cases, check

import clarray

SIZES = [3, 1 << 15]


@cases("""
    a.shape, a.dtype, a.ndim, a.size, a.itemsize, a.nbytes, a.strides, len(a), a[::-2, 1:].strides
    a.T, t.mT, a.real, a.imag, c.real, c.imag, s.real, s.imag, s.T, z.T, a.imag.flags.writeable
    c.real = a; c.imag = 2; c
    a.imag = 1; a  # raises
    v.mT  # raises
    len(z)  # raises
    a.base, a[1:].base is a, a[1:][1:].T.base is a, a.copy().base, a.flatten().base, (a + 1).base
    a.reshape(-1).base is a, np.split(a, 2)[0].base is a, c.real.base is c, a[0, 0].base
    [str(x.flags) for x in (a.copy(), a.T, a[::2], a[:1], a[:, :1], e.T, a.diagonal())]
    f = a.T.flags; f["C"], f["F_CONTIGUOUS"], f.forc, f.fnc, f.behaved, f.carray, f["CA"], f["B"]
    a.flags["nonsense"]  # raises
    a.flags.writeable = False; a[0] = 1; a  # raises
    a.setflags(write=False); a += 1; a  # raises
    a.setflags(False); a[0, 0] = 1; a  # raises
    a.setflags(False); a.sort()  # raises
    a.setflags(False); a.setflags(True); a[0] = 1; a
    x = a.flatten(); x.setflags(False); x[1:].setflags(True)  # raises
    xp.broadcast_to(v, (2, n)).fill(1)  # raises
    a.flat[5], a.T.flat[1:4], a.flat[k], len(a.flat), a.flat.base is a, a.T.flat.copy()
    f = q.T.flat; next(f), next(f), f.index, f.coords, list(f)
    a.T.flat[::3] = 7; b.flat = [1, 2, 3]; a.flat == 7
    a[1], a[-1, 2], a[1:, ::-2], a[None, ..., 0], a[()], a[2, 1, ...], a[j], a[:j], a[np.int8(1)]
    z[()], z[...], z[None], s[()], s[...], s[None]
    a[6]  # raises
    a[0, 0, 0]  # raises
    a[1.0]  # raises
    a[s]  # raises
    a[::0]  # raises
    a[0] = 1; a[1, 1] = s; a[2:4] = v; a[4] = h[:1]; a[5, :2] = [8, s]; i[0] = 2.7; a
    a[0] = np.array([1], object); i[0, 0] = s; u[1] = j; a[1, 1] += 1; a
    a[0] = [1, 2, 3]; a  # raises
    a[0, 0] = [1, 2]; a  # raises
    u[0] = 300; u  # raises
    i[0, 0] = np.nan; i  # raises
    a[0] = 1j; a  # raises
    operator.delitem(a, 0)  # raises
    list(q), list(reversed(k)), 3 in a, 99 in a, None in a
    iter(z)  # raises
    a.reshape(n, 6), a.reshape((-1, 2), order="F"), a.T.reshape(-1), a.reshape(-1, copy=True)
    s.reshape(1), s.reshape(()), z.reshape(()), e.reshape(3, 0), a.reshape(j, -1)
    a.reshape(7, -1)  # raises
    a.T.reshape(-1, copy=False)  # raises
    a.ravel(), a.T.ravel(), a.T.ravel("K"), a.T.ravel("A"), a[::-1].ravel("K"), v[::2].ravel()
    xp.broadcast_to(v, (6, n)).ravel("K"), t.T[::-1].flatten("K"), a.T.reshape(-1, order="a")
    a.flatten(), a.flatten("F"), s.ravel(), s.flatten(), e.flatten()
    t.transpose(1, 0, 2), t.transpose((2, 0, 1)), t.swapaxes(0, -1), a[:1].squeeze(), a.diagonal(1)
    a.view("i4"), a.view("u1"), c.view("f4"), a.view(), a.view(xp.ndarray), s.view("i4")
    a.view("i4", xp.ndarray), a.view(type=xp.ndarray)
    a.T.view("u1")  # raises
    a.astype("i2"), a.astype("f4", copy=False), s.astype(int), z.astype(int)
    a.T.astype(int).strides, a.T.astype("f4", "A", copy=False), a.astype("f4", "F", copy=False)
    a.astype(int, casting="safe")  # raises
    a.copy(), a.T.copy().strides, s.copy(), copy.copy(a.T).strides, copy.deepcopy([a, s, z])
    [pickle.loads(pickle.dumps(x)) for x in (a, a.T, a[::2], s, z, e, m)]
    a.fill(3); i.fill(s); a
    a.fill([1, 2])  # raises
    a.conj(), c.conj(), s.conjugate()
""")
def test_attributes_and_methods(device, case):
    check(case)


@cases("""
    a + b, a - 1, 2 * a, a / 4, -a, +a, abs(a), a**2, a // 2, a % 3, divmod(a, 2), divmod(9, i)
    i & 3, 1 | i, i ^ i, ~i, u << 1, 64 >> u, ~m, 2**u, m**2
    a < b, a <= 0, 0 < a, a >= v, a == b, a != 1
    a == None, a != "x", z != None, a == object(), a == Fraction(1), k != [None] * 4
    NumPy 2.3+: s == "x"
    a == k[:3]  # raises
    a < None  # raises
    a + "x"  # raises
    a & 1  # raises
    -m  # raises
    pow(i, 2, 3)  # raises
    x = a; x += 1; x *= b; x -= v; x /= 2; x **= 2; x is a
    i += 1.5; i  # raises
    v += a; v  # raises
    q @ q, q[0] @ q[1], [1, 2, 3] @ q, np.eye(3) @ q
    x = q; x @= q; x is q
    q @= q[0]; q  # raises
    q @ 2  # raises
    x = s; x += 1; x, s
    x = z; x += 1; x is z, z + 1, -z
    x = a[0, 0]; a[0, 0] = 99; x
    x = a[0, 0, ...]; x += 1; x[...] = 7; x
    x = s.reshape(1); x[0] = 7; s
    s[...] = 1; s  # raises
    [0] * j, j * (1,), "ab" * j, [1, 2] + j, k[:2] * [1, 2]
    [0] * s  # raises
""")
def test_operators(device, case):
    check(case)


@cases("""
    bool(s), bool(a[:1, :1]), int(s), float(z), complex(c[0, 0]), operator.index(j), range(9)[j]
    bool(a)  # raises
    float(a)  # raises
    operator.index(s)  # raises
    NumPy 2.3+: operator.index(m[0, 0])  # raises
    hash(s), hash(j), {2: "found"}[j]
    hash(z)  # raises
    round(s), round(s, 1), round(j), math.floor(s), math.sqrt(j), s.is_integer()
    j.bit_count(), s.as_integer_ratio(), j.is_integer(), j.numerator, j.denominator
    hasattr(a, "is_integer"), hasattr(s, "numerator")
    round(a)  # raises
    s.item(), a.item(5), a.item(-1), a.T.item(1), a.item(1, 2), a.item((1, 2)), z.item(0)
    a.item()  # raises
    a.item(6 * n)  # raises
    a.item(1.0)  # raises
    t.item(0, 0)  # raises
    q.tolist(), s.tolist(), a.T.tobytes(), a.tobytes("F")
    [(repr(x), str(x)) for x in (a, i, m, c, e, z, s, j, a.T[::-1])]
    f"{s:.2f} {j:03d} {z:.1f} {k} {s}", "%d %.1f" % (j, s)
    f"{a:.2f}"  # raises
    np.asarray(a), np.array(s), np.asarray(a, "f8"), np.array([s, j]), np.float64(s)  # host
    h[k], h[j], h[m], h[:j]  # host
""")
def test_conversions(device, case):
    check(case)


@pytest.mark.parametrize("size", SIZES)
def test_asarray_is_a_read_only_snapshot(device, size):
    x = clarray.zeros(size)
    snapshot = np.asarray(x)
    x += 1
    assert not snapshot.any()
    with pytest.raises(ValueError, match="read-only"):
        snapshot[0] = 1


@pytest.mark.parametrize("size", SIZES)
def test_copies_are_writable_and_independent(device, size):
    x = clarray.zeros(size)
    for copied in (np.array(x), x.to_numpy(), np.asarray(x, np.float32)):
        copied[0] = 1
    assert_same(x, np.zeros(size))


@pytest.mark.parametrize("size", SIZES)
def test_copy_false_shares_or_raises(device, size):
    x = clarray.zeros(size)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, np.float32, copy=False)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x[0], copy=False)
    if not device.shares_memory:
        with pytest.raises(ValueError, match="share"):
            np.asarray(x, copy=False)
        return
    shared = np.asarray(x[1:], copy=False)
    shared[0] = 5
    x += 1
    assert (x[1].item(), shared[1]) == (6, 1)
    assert clarray.shares_memory(x, shared)


def test_printing_a_large_array_fetches_little(device):
    data = np.arange(3 << 20, dtype="f4").reshape(3, 1 << 10, -1)
    x = clarray.asarray(data)[:, ::-1].T
    with counting() as work:
        assert (repr(x), str(x)) == (repr(data[:, ::-1].T), str(data[:, ::-1].T))
    assert work.bytes_to_host < 1000


def test_shape_can_be_set_where_no_copy_is_needed(device):
    x = clarray.arange(6)
    x.shape = (2, -1)
    assert_same(x, np.arange(6).reshape(2, 3))
    for array, shape in ((x.T, 6), (x[0, 0], 1)):
        with pytest.raises(AttributeError):
            array.shape = shape
    with pytest.raises(ValueError, match="reshape"):
        x.shape = 5


def test_resize_keeps_memory_order_and_pads_with_zeros(device):
    x = clarray.array([[1, 2], [3, 4]])
    y = x.copy("F")
    x.resize(2, 3)
    y.resize((3, 1))
    assert_same(x, [[1, 2, 3], [4, 0, 0]])
    assert_same(y, [[1], [3], [2]])
    with pytest.raises(ValueError, match="own"):
        x[:1].resize(9)


def test_losing_an_imaginary_part_warns(device):
    x, y = clarray.ones(3, "c8"), clarray.ones(3, "f4")
    for lose in (
        lambda: x.astype("f4"),
        lambda: y.__setitem__(..., x),
        lambda: clarray.copyto(y, x, "unsafe"),
    ):
        with pytest.warns(np.exceptions.ComplexWarning):
            lose()


def test_to_device(device):
    other, x = device_with(min_kernel_size=7), clarray.arange(9)
    assert x.to_device(device) is x
    assert x.to_device(other).device is other
    assert x[0].to_device(other).is_scalar
    assert_same(x.to_device(other), np.arange(9))


def test_operators_defer_to_types_that_opt_out(device):
    class Other:
        __array_ufunc__ = None
        __radd__ = __rmatmul__ = __rdivmod__ = __gt__ = __eq__ = lambda self, x: "other"

    x, other = clarray.ones(2), Other()
    assert [x + other, x @ other, divmod(x, other), x < other, x == other] == ["other"] * 5


@pytest.mark.parametrize("name", ["add", "matmul", "sum", "sort", "ndarray"])
def test_functions_pickle_by_name(name):
    function = getattr(clarray, name)
    assert pickle.loads(pickle.dumps(function)) is function
