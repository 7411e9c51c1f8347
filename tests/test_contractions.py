"""dot, einsum and their relatives."""

import numpy as np
import pytest
from compositions import check_composition, check_on_device
from helpers import DTYPES, assert_same, only_kernels, sample
from parity import cases

import clarray


@cases("""
    xp.dot(a, b.T), np.dot(t, v), a.T.dot(i), xp.dot(t, t.mT)
    xp.dot(v, t.mT), xp.dot(2, a), xp.dot(z, z)
    xp.dot(m, m.T), xp.dot(u, u[0]), xp.dot(e.T, e)
    xp.dot(a[:, :1], h[:1]), xp.dot(t.T, q[:2]).strides
    xp.dot(a.T, a[:, 0], v), xp.dot(v, v, out=z), xp.dot(a, a.T[:, :1]), xp.dot(a, 2.0, out=d)
    xp.vdot(c, c), np.vdot(a, b.T), xp.vdot(a.T, c.T), xp.vdot(s, 2), xp.vdot(m, m)
    xp.inner(v, v), np.inner(a, t), xp.inner(c, v), xp.inner(a, s)
    xp.outer(v, k), np.outer(a, [1, 2]), xp.outer(s, s), xp.outer(a[:, 0], v, out=b)
    xp.kron(q, a), np.kron(k, t), xp.kron(a.T, v), xp.kron(s, a), xp.kron(s, s), xp.kron(m, m)
    xp.tensordot(a, b), np.tensordot(a, b.T, 1), xp.tensordot(v, k, 0), xp.tensordot(t, q, (1, 0))
    xp.tensordot(t, t.T, ([0, -1], [2, 0])), xp.tensordot(z, z, 0), xp.tensordot(a, i, [[0], [0]])
    xp.dot(a, b)  # raises
    xp.dot(a[:, :1], b)  # raises
    xp.dot(a.T, d[:, 0], v)  # raises
    xp.dot(a, v, v)  # raises
    xp.vdot(a, v)  # raises
    xp.inner(a, a.T)  # raises
    xp.tensordot(a, b, 1)  # raises
    xp.tensordot(a, b, ([0, 1], [0]))  # raises
    xp.tensordot(v, v, 2)  # raises
""")
def test_products(case):
    check_composition(case)


@cases("""
    xp.einsum("ij,kj", a, b), np.einsum("ij,ij->i", a, i)
    xp.einsum("i, j -> ji", v, k), xp.einsum("i,i", v, v)
    xp.einsum("ij", a), xp.einsum("ba", a), xp.einsum("aB", a)
    xp.einsum("ii->i", q), xp.einsum("ii", q)
    xp.einsum("ij->", u), xp.einsum("ijk->kj", t), xp.einsum("ij->j", m)
    xp.einsum("", z), xp.einsum(",i", 2, v)
    xp.einsum("...j,...j", t, v), xp.einsum("i...,i...->...", t, t)
    xp.einsum("b...j,...j->b...", t, a[:3])
    xp.einsum("bij,bkj->kbi", t, t), xp.einsum("...ij,...kj", t, a[None])
    xp.einsum("ij,ij->j", a[:1], b)
    xp.einsum("ij,kj,kl,l", a, b, d, v), xp.einsum("i,i,i->i", v, v, v)
    xp.einsum("ii,ij,k->k", q, q, k)
    xp.einsum(a, [0, 1], b, [2, 1]), xp.einsum(t, [..., 30, 1], [1, ...]), xp.einsum(q, [5, 5], [])
    xp.einsum("ij,ij->j", a, b, out=v), xp.einsum("ij->ij", a, out=d)
    xp.einsum("ij,j", u, u[0] * 40, dtype="i8")
    xp.einsum("ij,j", d, v, dtype="i4", casting="unsafe")
    xp.einsum("ij,kj", a, h, order="F").strides
    xp.einsum("ij,kj,kl", a, b, a, optimize=True), xp.einsum("ij,jk", e.T, e)
    xp.einsum("ij,kj->", m, m)
    xp.einsum("ii->i", q)[:] = 7; q
    xp.einsum("ij,jk", a, b)  # raises
    xp.einsum("ii", a)  # raises
    xp.einsum("i", a)  # raises
    xp.einsum("ij->k", a)  # raises
    xp.einsum("ij,j", a)  # raises
    xp.einsum("ij->j", d, out=v)  # raises
    xp.einsum("ij->i", a, out=v)  # raises
    xp.einsum("ij", a, colour=1)  # raises
""")
def test_einsum(case):
    check_composition(case)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    operands = f"x = (c if {dtype.kind == 'c'} else u).astype('{dtype}'); "
    check_composition(operands + "xp.dot(x, x.T), xp.inner(x, x[0]), xp.einsum('ij,ij->j', x, x)")


@cases("""
    np.dot(a, b.T), np.einsum("bij,bkj->bik", t, t)
    np.kron(a[:2], b[:2, :3]), np.vdot(c, c), np.einsum("ii,i", q, q[0])
""")
def test_on_device(device, case):
    check_on_device(device, case)


def test_rowwise_products_take_one_kernel(kernel_device):
    values = sample((20, 50), "f4")
    x = clarray.asarray(values)
    with only_kernels() as work:
        result = np.einsum("ij,ij,ij->i", x, x, x)
    assert work.kernels_launched == 1
    assert_same(result, (values**3).sum(1))
