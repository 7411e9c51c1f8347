"""Inverses, determinants and solutions for stacks of small matrices."""

import numpy as np
import pytest
from conftest import device_with
from helpers import assert_same, counting, only_kernels

import clarray

la = np.linalg


def stack_of(order, dtype="f8", batch=(70,), columns=None, seed=0):
    """Well conditioned, though each needs pivoting."""
    rng, shape = np.random.default_rng(seed), (*batch, order, columns or order)
    values = rng.uniform(-1, 1, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-1, 1, shape)
    if columns is None:
        values += (order + 2) * np.eye(order)[rng.random((*batch, order)).argsort()]
    return (values * 9).astype(dtype)


def check(function, *operands):
    expected = function(*operands)
    given = [clarray.asarray(each) for each in operands]
    with only_kernels():
        result = function(*given)
    assert isinstance(result, tuple) == isinstance(expected, tuple)
    for own, right in zip(*(x if isinstance(x, tuple) else (x,) for x in (result, expected))):
        own, unit = own.to_numpy(), np.finfo(right.dtype).eps
        assert (own.dtype, own.shape, own.flags.c_contiguous) == (right.dtype, right.shape, True)
        tolerance = 2 * unit if unit > 1e-10 else 500 * unit  # NumPy too rounds from double.
        scale = abs(right[np.isfinite(right)]).max()
        np.testing.assert_allclose(own, right, tolerance, tolerance * scale)


def positive(matrices):
    """Only the lower triangle makes it so."""
    return np.tril(matrices @ matrices.conj().mT) + np.triu(matrices, 1)


def check_all(order, dtype, batch):
    a, b = stack_of(order, dtype, batch), stack_of(order, dtype, batch, columns=2)
    for function in (la.inv, la.det, la.slogdet):
        check(function, a)
    check(la.solve, a, b)
    check(la.cholesky, positive(a))


@pytest.mark.parametrize(
    ("order", "dtype"),
    [(1, "f8"), (2, "f4"), (3, "f8"), (3, "i4"), (3, "c8"), (4, "c16"), (5, "f4"), (8, "f8")],
)
def test_small_orders(kernel_device, order, dtype):
    check_all(order, dtype, (7, 10))


@pytest.mark.parametrize(("order", "dtype"), [(9, "f4"), (11, "c16"), (33, "f8")])
def test_a_gpu_takes_larger_orders(gpu_kernels, order, dtype):
    check_all(order, dtype, (23,))
    check(la.solve, stack_of(order, dtype, ()), stack_of(order, dtype, (), columns=601))
    a = positive(stack_of(order, dtype, (23,)))
    a[-1, :, -1] = a[-1, -1] = 0
    for function in (la.inv, la.cholesky):
        with pytest.raises(la.LinAlgError):
            function(clarray.asarray(a))


@pytest.mark.parametrize(
    ("batch", "sides"),
    [
        ((70,), (3,)),
        ((), (3, 1001)),
        ((), (50, 3, 2)),
        ((1, 1), (5, 3, 17)),
        ((4, 1), (5, 3, 1)),
        ((70,), (3, 3)),
        ((), (3,)),
    ],
)
def test_solve_broadcasts(kernel_device, batch, sides):
    b = np.random.default_rng(1).random(sides)
    check(la.solve, stack_of(3, "f4", batch), b)
    check(la.solve, stack_of(3, "f4", batch), b.astype("f4"))


def test_views_and_the_upper_factor(kernel_device):
    check(lambda a: la.inv(a[::-2, :, 1:].mT[..., :3, :]), stack_of(3, columns=5))
    check(lambda a: la.cholesky(a, upper=True), positive(stack_of(3, "c16")).mT.copy())
    check(la.det, stack_of(3, batch=()))
    assert all(each.is_scalar for each in la.slogdet(clarray.eye(3)))


def test_determinants_of_special_matrices(kernel_device):
    a = stack_of(4)
    a[0], a[1, 2], a[2], a[3, :, 1] = 0, a[1, 0], np.diag([1e200, -1e200, 1e-200, 1e-200]), 0
    a[4, 1, 1], a[5] = np.nan, np.diag([np.inf, 0, 1, 1])
    with only_kernels():
        x = clarray.asarray(a)
        determinants, (signs, logarithms) = la.det(x), la.slogdet(x)
    assert_same(determinants[:6], np.array([0, 0, -1, 0, np.nan, 0]), rtol=1e-12)
    assert_same(signs[:4], np.array([0.0, 0, -1, 0]))
    assert not np.signbit(determinants[[0, 1, 3]]).any()
    assert logarithms[0] == -np.inf


@pytest.mark.parametrize("call", [la.inv, lambda a: la.solve(a, np.arange(3.0))])
def test_only_matrices_that_are_not_finite_go_to_the_host(gpu_kernels, call):
    a = stack_of(3, batch=(30, 100))
    a[5, 1], a[6, 2], a[7, 3] = np.nan, np.diag([2, np.nan, 1]), np.diag([np.inf, 1, 2])
    x = clarray.asarray(a)
    with counting() as work:
        result = call(x)
    assert work.kernels_launched and work.bytes_to_host < a.nbytes / 50
    assert_same(result, call(a), 1e-12, 1e-15)


def test_a_small_pivot_makes_later_ones_doubtful(kernel_device):
    rng, refused = np.random.default_rng(0), []
    for factor in rng.integers(-99, 99, (2000, 4, 3)):
        try:
            la.cholesky(factor @ factor.T)
        except la.LinAlgError:
            refused.append(factor @ factor.T)
    assert len(refused) > 500
    for matrix in refused:
        with pytest.raises(la.LinAlgError):
            la.cholesky(clarray.asarray(matrix))


@pytest.mark.parametrize("call", [la.inv, la.cholesky, lambda a: la.solve(a, a)])
def test_lapack_judges_what_may_be_singular(device, call):
    """Whether such a pivot rounds to zero depends on the order of the operations."""
    rng, a = np.random.default_rng(0), positive(stack_of(3, batch=(4000,)))
    outcomes = set()
    for _ in range(40):
        factor = rng.integers(-9, 9, (3, 2))
        a[1234] = factor @ factor.T
        try:
            expected = call(a)
        except la.LinAlgError as error:
            outcomes.add("raised")
            with pytest.raises(la.LinAlgError, match=str(error)):
                call(clarray.asarray(a))
        else:
            outcomes.add("returned")
            assert_same(call(clarray.asarray(a))[1234], expected[1234])
    assert outcomes == {"raised", "returned"}


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda a: la.inv(a[..., :2]), la.LinAlgError),
        (lambda a: la.det(a.reshape(-1)), la.LinAlgError),
        (lambda a: la.inv(a.astype("f2")), TypeError),
        (lambda a: la.solve(a, a[:, :2]), ValueError),
        (lambda a: la.solve(a, a[:2]), ValueError),
        (lambda a: la.solve(a, 1.0), ValueError),
        (lambda a: la.solve(a, None), TypeError),
    ],
)
def test_errors_are_numpys(device, call, error):
    with pytest.raises(error):
        call(clarray.asarray(stack_of(3, batch=(4000,))))


def test_a_large_matrix_is_lapacks_and_is_not_sent_back():
    a = stack_of(200, batch=())
    x = clarray.asarray(a, device=device_with(strict=True, as_gpu=True))
    with counting() as work:
        _, logarithm = la.slogdet(x)
    assert (work.host_ops, work.kernels_launched, work.bytes_to_device) == (1, 0, 0)
    assert_same(logarithm, la.slogdet(a)[1])


def test_repeated_calls_see_new_values(device):
    for seed in range(4):
        a = stack_of(3, batch=(12000,), seed=seed)
        check(la.inv, a)
        check(la.det, a)
    a[-1] = 0
    with pytest.raises(la.LinAlgError):
        la.inv(clarray.asarray(a))
