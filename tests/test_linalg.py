"""clarray.linalg."""

import pickle

import numpy as np
import pytest
from compositions import check_composition, check_on_device
from conftest import device_with
from helpers import assert_same, counting
from parity import cases

import clarray


@cases("""
    la.norm(d), la.norm(i, axis=0), la.norm(t.astype("f8"), keepdims=True)
    la.norm(z), la.norm(m), la.norm(e)
    [la.norm(d, x, 1, True) for x in (None, 0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)]
    [la.norm(d, x) for x in ("fro", 1, -1, 2, -2, "nuc", np.inf, -np.inf)], la.norm([3, 4], 1)
    [la.norm(t, x, (2, 0), y) for x in (1, -np.inf) for y in (False, True)], la.norm(v, 3).dtype
    la.norm(c.astype("c16")), la.norm(c.astype("c16"), 1, 0)
    la.norm(c, 0, 0), la.norm(a.astype("f2"))
    la.vector_norm(d), la.vector_norm(t, axis=(0, 2), ord=1, keepdims=True)
    la.vector_norm(i, ord=np.inf)
    la.matrix_norm(d), la.matrix_norm(t, ord=1, keepdims=True), la.vector_norm(s)
    [la.matrix_power(q, x) for x in (0, 1, 2, 5, 6, -2)]
    la.matrix_power(i[:4, :2].reshape(2, 2, 2), 3)
    la.multi_dot([a, b.T]), la.multi_dot([a.T, d, b.T, i])
    la.multi_dot([v, a.T, b, v]), la.multi_dot([a, h.T, d[:, 0]])
    la.multi_dot([q, q, q], out=q * 0), la.outer(v, k)
    la.tensordot(a, b.T, axes=1), la.matmul(t, v)
    la.vecdot(c, c, axis=0), la.trace(t, offset=1)
    la.trace(u, dtype="u1"), la.diagonal(t, offset=-1)
    la.matrix_transpose(t), la.cross(q, q[::-1], axis=0)
    la.norm(t, 2)  # raises
    la.norm(a, 3)  # raises
    la.norm(v, "fro")  # raises
    la.norm(a, axis=2)  # raises
    la.vector_norm(a, ord="fro")  # raises
    la.matrix_norm(v)  # raises
    la.matrix_power(a, 2)  # raises
    la.matrix_power(q, 0.5)  # raises
    la.multi_dot([a])  # raises
    la.multi_dot([a, b, a])  # raises
    la.outer(a, v)  # raises
    la.cross(a, a)  # raises
    la.trace(v)  # raises
""")
def test_composition(case):
    check_composition("la = xp.linalg; " + case, rtol=1e-12)  # Sums may take another order.


@cases("""
    np.linalg.norm(d, axis=0), np.linalg.matrix_norm(d, ord=1), np.linalg.matrix_power(q, 3)
""")
def test_on_device(device, case):
    check_on_device(device, case, rtol=1e-12)


def test_factorisations_are_not_fallbacks():
    matrix = np.array([[4.0, 1.0], [1.0, 3.0]])
    x = clarray.asarray(matrix, device=device_with(strict=True, min_kernel_size=0))
    with counting() as work:
        inverse, (_, values, _) = clarray.linalg.pinv(x), np.linalg.svd(x)
    assert (work.host_ops, work.fallbacks) == (2, 0)
    assert_same(inverse, np.linalg.pinv(matrix))
    assert_same(values, np.linalg.svd(matrix).S)


@pytest.mark.parametrize("name", ["norm", "solve"])
def test_functions_pickle(name):
    function = getattr(clarray.linalg, name)
    assert pickle.loads(pickle.dumps(function)) is function
