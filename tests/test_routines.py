"""The functions that clarray implements itself."""

import inspect

import numpy as np
import pytest
from helpers import counting
from parity import cases, check

import clarray
from clarray._core.shell import ROUTINES


@cases("""
    xp.where(m, a, b), np.where(m, a, 0), xp.where(m, 1, 2.5), xp.where(a, u, i), xp.where(m)
    xp.where(True, s, 1), xp.where([True], h, v), xp.where(0, 1, 2), np.where(h > 0, a, h)
    xp.where(m, a)  # raises
    xp.where(m, a, t)  # raises
    xp.clip(a, -1, 2), np.clip(a, None, 1), xp.clip(a, v, None), a.clip(0), a.clip(max=b), a.clip()
    xp.clip(i, 0.5, 2), xp.clip(u, -5, 300), xp.clip(a, min=1), xp.clip(a, 2, 1), xp.clip(5, 0, s)
    xp.clip(a, 0, 1, out=a), xp.clip(a, 0, np.nan), xp.clip(a, 0, 1, out=b, where=m)
    xp.clip(a, 0, 1, dtype="f8"), xp.clip(u, np.int8(1), [3]), xp.clip(d, 0, 1, i, casting="unsafe")
    xp.clip(a, 0)  # raises
    xp.clip(a, 0, 1, min=0)  # raises
    xp.clip(i, 0.5, 2, out=i)  # raises
    xp.round(d), np.round(d, 1), xp.around(d * 9, -1), d.round(j), xp.round(z), xp.round(2.5)
    xp.round(i * 7, -1), xp.round(i) + 0, xp.round(c / 4, 1), xp.round(d, 1, out=d), xp.round(m)
    xp.round(a, 1.0)  # raises
    xp.roll(a, 1), np.roll(a, -7, 1), xp.roll(t, (1, 2), (0, 2)), xp.roll(a, (1, 2), 0)
    xp.roll(a, j, 0), xp.roll(e, 1, 0), xp.roll(z, 1), xp.roll([1, 2, 3], 1), xp.roll(a, 0)
    xp.roll(a, 1, 2)  # raises
    xp.roll(a, (1, 2, 3), (0, 1))  # raises
    xp.dot(v, v), np.dot(i[0], v), a.dot(v), xp.dot(a, 2), xp.dot(s, s), xp.dot(m[0], m[1])
    xp.dot(c[0], c[1]), xp.dot(e[:, 0], e[:, 0]), xp.dot([1, 2], [3, 4]), xp.dot(u[0], u[1])
    xp.dot(v, k[:3])  # raises
    xp.copyto(a, b), np.copyto(d, v), xp.copyto(u, 3), xp.copyto(b, 0, where=m), np.copyto(h, a)
    xp.copyto(i, a, "unsafe"), xp.copyto(a, h, where=m[0]), xp.copyto(v, b[:1]), xp.copyto(m, True)
    xp.copyto(i, a)  # raises
    xp.copyto(i, 1.5)  # raises
    xp.copyto(v, a)  # raises
    xp.copyto(a, b, where=i)  # raises
    xp.copyto(s, 1)  # raises
    xp.astype(a, int), np.astype(a, "f4", copy=False), xp.astype(s, int)
""")
def test_elementwise(device, case):
    check(case)


@cases("""
    np.reshape(a, -1), xp.reshape(a, (n, 6), order="F"), xp.reshape([1, 2], (2, 1)), np.ravel(a)
    np.transpose(t), xp.permute_dims(t, (1, 0, 2)), np.matrix_transpose(t), np.swapaxes(t, 0, 1)
    np.moveaxis(t, 0, -1), xp.moveaxis(t, [0, 1], [2, 0]), np.squeeze(a[:1], 0), np.squeeze(a)
    np.expand_dims(a, (0, -1)), np.diagonal(t, 1, 1, 2), np.flip(t), xp.flip(t, (0, -1))
    np.broadcast_to(v, (2, n)), xp.broadcast_to(1, 3), [x + 0 for x in np.broadcast_arrays(a, v, 1)]
    np.real(c), np.imag(c), np.real(s), np.imag(a)
    np.reshape(s, ()), np.transpose(s), np.squeeze(s), np.flip(z), np.expand_dims(s, 0)
    np.transpose(t, (0, 0, 1))  # raises
    np.swapaxes(a, 0, 2)  # raises
    np.squeeze(a, 0)  # raises
    np.expand_dims(a, 3)  # raises
    np.flip(a, 2)  # raises
    np.broadcast_to(a, (n,))  # raises
    np.diagonal(v)  # raises
    np.shape(a), np.ndim(s), np.size(a), xp.size(a, 1), xp.shape([[1]]), xp.isscalar(s)
    np.result_type(a, i, 1), np.can_cast(i, "f8"), np.iscomplexobj(c), np.isrealobj(c)
    np.shares_memory(a[::2], a[1::2]), np.may_share_memory(a[::2], a[1::2]), xp.shares_memory(a, h)
    np.shares_memory(a, a.T), np.shares_memory(a, b), np.shares_memory(s, s)
""")
def test_shapes(device, case):
    check(case)


@cases("""
    a.sum(), np.sum(a, 0), xp.sum(t, (0, -1), keepdims=True), u.sum(), m.sum(), u.sum(dtype="u1")
    a.sum(0, out=v), a.sum(0, out=h[0]) is None, a.sum(where=m), a.sum(initial=5), a.sum(j - 1)
    xp.sum([a, b]), xp.sum(3), z.sum(), s.sum(0), e.sum(), e.prod(0), a.sum(()), i.prod(0)
    a.sum(2)  # raises
    a.sum((0, 0))  # raises
    a.sum([0])  # raises
    a.sum(1.0)  # raises
    a.sum(1, out=b)  # raises
    a.sum(where=i)  # raises
    a.sum(where=t > 0)  # raises
    a.sum(initial=[1, 2])  # raises
    a.max(), np.amin(a, 1), a.max(0, v), a.min(initial=-9), a.max(0, where=m, initial=0), e.max(1)
    e.max()  # raises
    a.max(dtype="f8")  # raises
    a.argmax(), np.argmin(a, 0), a.T.argmax(), a.argmax(keepdims=True), z.argmax(), z.argmin(0)
    a.argmax(0, out=xp.zeros(n, np.intp)), xp.argmax([1, 3, 2]), np.argmax(a, -1, keepdims=True)
    a.argmax((0, 1))  # raises
    a.argmax(2)  # raises
    a.argmax(0, out=v)  # raises
    a.argmax(0, out=[0])  # raises
    e.argmin()  # raises
    m.any(), np.all(a, 0), m.all(where=m), m.any(1, keepdims=True), e.all(), a.any(0, out=v)
""")
def test_reductions(device, case):
    check(case)


@cases("""
    d.mean(), np.mean(i, 0), m.mean(), d.mean(1, keepdims=True), xp.mean([1, 2]), e.mean(), z.mean()
    d.mean(0, where=m), a.mean(dtype="f8"), a.mean(0, out=v), i.mean(dtype=int), c.mean(0)
    a.astype("f2").mean(), xp.mean(h, where=m, dtype="f8")
    d.var(), np.std(d, 0), i.var(0, ddof=1), xp.std(d, correction=1), z.std(), z.var(ddof=1)
    d.var(0, where=m), d.std(0, out=d[0].copy()), c.astype("c16").var(), d.std(ddof=0.5)
    xp.var(d, 0, mean=d.mean(0, keepdims=True)), d.std(1, keepdims=True)
    d.mean(2)  # raises
    d.mean(0, out=b)  # raises
    xp.var(d, ddof=1, correction=1)  # raises
""")
def test_statistics(device, case):
    check(case, rtol=1e-12)  # Sums of squares may be added in another order.


def test_empty_statistics_warn(device):
    with pytest.warns(RuntimeWarning, match="empty"):
        clarray.zeros(0).mean()
    with pytest.warns(RuntimeWarning, match="freedom"):
        clarray.zeros(1).var(ddof=1)


def test_views_and_questions_cost_nothing(kernel_device):
    x = clarray.ones((2, 3))
    with counting() as work:
        np.flip(np.moveaxis(np.expand_dims(x, 0), 0, 1)).squeeze()
        np.shape(x), np.result_type(x), np.iscomplexobj(x), np.shares_memory(x, x.T)
    assert (work.kernels_launched, work.bytes_to_host, work.fallbacks) == (0, 0, 0)


NUMPY_FUNCTIONS = [
    function
    for function in ROUTINES
    if getattr(function, "__module__", "").startswith("numpy")
    and not isinstance(function, np.ufunc)
]


# NumPy had these before 2.4. A call with one of them runs in NumPy.
REMOVED_PARAMETERS = {
    "corrcoef": ("bias", "ddof"),
    "percentile": ("interpolation",),
    "quantile": ("interpolation",),
    "reshape": ("newshape",),
}


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.4.0", reason="NumPy removed them")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@cases("""
    np.percentile(a, 30, interpolation="lower"), xp.nanquantile(a, 0.3, interpolation="higher")
    np.reshape(a, newshape=(-1, 2)), np.corrcoef(q, None, True, 1), xp.corrcoef(q, ddof=0)
""")
def test_parameters_of_an_older_numpy(device, case):
    check(case)


def test_a_parameter_that_numpy_lacks_too_is_a_type_error(device):
    with counting() as work, pytest.raises(TypeError, match="interpolator"):
        clarray.quantile(clarray.ones(100_000), 0.5, interpolator="lower")
    assert work.fallbacks == 0


@pytest.mark.parametrize("function", NUMPY_FUNCTIONS, ids=lambda function: function.__name__)
def test_signature_takes_what_numpy_takes(function):
    ours = inspect.signature(ROUTINES[function]).parameters
    try:
        theirs = inspect.signature(function).parameters
    except ValueError:
        pytest.skip("this NumPy gives no signature")
    for position, (name, parameter) in enumerate(theirs.items()):
        if name in REMOVED_PARAMETERS.get(function.__name__.removeprefix("nan"), ()):
            continue
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert list(ours).index(name) == position
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            assert ours[name].kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.kind)
