"""A stack of small matrices is shared among the cores, and gets the bits that one core gives."""

import numpy as np
import pytest
from helpers import assert_same

import clarray
from clarray._core import host_stacks, threads
from clarray._routines import submodules

la = np.linalg


@pytest.fixture
def shares(monkeypatch):
    """How many stretches each shared call had, on a machine of three cores."""
    seen, in_threads = [], threads.in_threads

    def counted(job, pieces, cores):
        seen.append(len(pieces))
        in_threads(job, pieces, cores)

    monkeypatch.setattr(threads, "in_threads", counted)
    monkeypatch.setattr(submodules, "HOST_THREADS", 3)
    return seen


def noise(*shape, dtype="f8"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def assert_identical(result, expected):
    if isinstance(expected, tuple):
        assert type(result) is type(expected)
        for pair in zip(result, expected, strict=True):
            assert_identical(*pair)
    else:
        assert_same(result, expected)


CALLS = {
    "cond": lambda a: la.cond(a, "fro"),
    "eig": la.eig,
    "eigh": lambda a: la.eigh(a, UPLO="U"),
    "eigvals": la.eigvals,
    "eigvalsh": la.eigvalsh,
    "matrix_rank": lambda a: la.matrix_rank(a, 0.5),
    "pinv": lambda a: la.pinv(a[..., :2], rtol=None),
    "qr": la.qr,
    "raw qr": lambda a: la.qr(a[..., :2, :], "raw"),
    "svd": lambda a: la.svd(a[..., 1:], False),
    "svdvals": la.svdvals,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("batch", "dtype"), [((5600,), "f8"), ((2, 700, 4), "f4")])
def test_factorisations(device, shares, name, batch, dtype):
    call, stack = CALLS[name], noise(*batch, 3, 3, dtype=dtype)
    assert_identical(call(clarray.asarray(stack)), call(stack))
    assert shares == [2 if name in ("cond", "eigvalsh", "matrix_rank", "qr", "raw qr") else 3]


def test_one_complex_eigenvalue_makes_all_complex(shares):
    stack = np.triu(noise(9000, 2, 2))
    assert_identical(la.eig(clarray.asarray(stack)), la.eig(stack))
    stack[-1] = [[0, 1], [-1, 0]]
    assert_identical(la.eig(clarray.asarray(stack)), la.eig(stack))
    assert shares == [3, 3]


def test_an_error_on_another_core_is_raised(shares):
    stack = noise(9000, 2, 2)
    stack[-1, 0, 0] = np.nan
    with pytest.raises(la.LinAlgError, match="must not contain infs or NaNs"):
        la.eigvals(clarray.asarray(stack))
    assert shares == [3]


def test_what_cannot_be_shared_is_one_call(shares):
    stack, large, tolerances = noise(9000, 2, 2), noise(40, 30, 30), abs(noise(9000))
    given = clarray.asarray(stack)
    assert_identical(la.matrix_rank(given, tolerances), la.matrix_rank(stack, tolerances))
    assert_identical(la.pinv(given, list(tolerances)), la.pinv(stack, tolerances))
    assert_identical(la.svdvals(clarray.asarray(large)), la.svdvals(large))
    assert_identical(la.eigvalsh(a=given), la.eigvalsh(stack))
    assert shares == []


@pytest.mark.parametrize(
    ("left", "right", "stretches"),
    [
        ((700, 32, 32), (700, 32, 32), [2]),
        ((2, 1, 90, 19), (310, 19, 31), [3]),
        ((40, 40), (700, 40, 40), [3]),
        ((9000, 9, 9), (9000, 9, 9), []),
        ((5000, 20, 20), (20,), []),
        ((20,), (2, 100, 20, 500), []),
        ((60, 100, 100), (100, 100), []),
    ],
)
def test_products(shares, left, right, stretches):
    a, b = noise(*left), noise(*right)
    out = np.full_like(a @ b, np.nan)
    host_stacks.matmul(3, a, b, out)
    np.testing.assert_array_equal(out, a @ b)
    assert shares == stretches


def test_a_cpu_device_shares_its_products(shares):
    a = noise(700, 32, 32)
    x = clarray.asarray(a)
    if not x.device.shares_memory or x.device.target.compute_units < 2:
        pytest.skip("needs a CPU device of several cores")
    assert_identical(x @ x.mT, a @ a.mT)
    assert len(shares) == 1
