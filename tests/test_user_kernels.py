"""`clarray.kernel`: scalar C gives the same answers in every schedule, and fuses."""

import pickle

import numpy as np
import pytest
from helpers import assert_same, counting, only_kernels, sample

import clarray
from clarray._codegen import c_text, vectorising

needs_real_compiler = pytest.mark.skipif(
    clarray.default_device().kind == "simulator",
    reason="Oclgrind crashes on a function that is not defined",
)
scaled = clarray.kernel("a * b + 1", "a, b", name="scaled")
larger = clarray.kernel("a > b ? a : b", "a, b", dtypes=["i2", "i8", "f2", "f4", "f8"])


def test_it_broadcasts_and_fuses(kernel_device):
    a, b = sample((37, 1), "f4"), sample(53, "f4", 1)
    x, y = clarray.asarray(a), clarray.asarray(b)
    with only_kernels() as work:
        result = (larger(scaled(x + 1, y), 0) * 2).sum(axis=1)
    assert work.kernels_launched == 1
    assert_same(result, (np.maximum((a + 1) * b + 1, 0) * 2).sum(axis=1))


SCALAR_RULES = [
    ("(a < b) + (a == b) * 2 + !a", "f4", "f4", lambda a, b: (a < b) + (a == b) * 2 + (a == 0)),
    ("(a && b) - (a || b)", "i1", "i4", lambda a, b: (a * b != 0) * 1 - ((a != 0) | (b != 0))),
    (
        "(int)(a / 3) + (b > 0 ? 1 : 2.5)",
        "f8",
        "f8",
        lambda a, b: np.trunc(a / 3) + np.where(b > 0, 1, 2.5),
    ),
    ("(a * 100 + b * 100) / 16", "u1", "u1", lambda a, b: (a * 100.0 + b * 100.0) // 16),
    ("isnan(a / b) + signbit(a)", "f4", "i1", lambda a, b: np.isnan(a / b) * 1 + np.signbit(a)),
    ("a * 0.25f", "f4", "?", lambda a, b: a != 0),
    ("a + b", "?", "?", lambda a, b: a | b),
    ("0.1 * a + 1 / 2 - b / 3", "f4", "f4", lambda a, b: 0.1 * a.astype("f8") - b / 3),
    ("(T)0.1 * -a + fmax(b, 1e-1f) // note", "f4", "f8", lambda a, b: 0.1 * -a + np.fmax(b, 0.1)),
    ("a / 3 + b", "f2", "f2", lambda a, b: a.astype("f4") / 3 + b),
    ("--a * b", "f4", "f4", lambda a, b: (a - 1) * b),
]


@pytest.mark.parametrize(("expression", "dtype", "out_dtype", "oracle"), SCALAR_RULES)
def test_the_code_follows_scalar_rules(kernel_device, expression, dtype, out_dtype, oracle):
    a, b = sample(101, dtype), sample(101, dtype, 1)
    function = clarray.kernel(expression, "a, b", dtypes=dtype, out_dtype=out_dtype)
    x, y = clarray.asarray(a), clarray.asarray(b)
    with only_kernels():
        result = function(x, y)
    assert_same(result, oracle(a, b).astype(out_dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_built_ins(kernel_device, dtype):
    a = np.linspace(0.1, 1.5, 101, dtype=dtype)
    function = clarray.kernel("sin(a) * exp(-b) + pow(a, b) * sqrt(2.0f)", "a, b")
    x = clarray.asarray(a)
    with only_kernels():
        result = function(x, 1.5)
    want = np.sin(a) * np.exp(-a.dtype.type(1.5)) + a**1.5 * np.sqrt(np.float32(2))
    assert_same(result, want, rtol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("expression", "is_plain"),
    [("a * exp(-a) + (T)2 / 0.5", True), ("a < 1", False), ("(int)a", False), ("n * a", False)],
)
def test_only_plain_arithmetic_is_vectorised(expression, is_plain):
    single = np.dtype("f4")
    template = vectorising.template(
        expression, {"a": single, "n": np.dtype("i4")}, single, single, True
    )
    assert (template is not None) == is_plain


PREAMBLE = """
#define WRAP(K) ((K) + OFFSET) /* { */
#define OFFSET %d
typedef struct { T x, args; } Args;
enum { LANES = 2, BITS };
__constant float x = 1, to_table[] = {1, 2, 3, 4}, buffer0 = M_PI_F;
inline T fused(T U, T int_v) {
    Args MASK = {U, int_v};  // {0}
    float2 STREAM = (float2)(x, 0);
    return WRAP(MASK.x * MASK.args) + STREAM.x + to_table[BITS];
}
T step(T v1) { return v1 * LANES; }
"""


def test_names_collide_with_nothing(kernel_device):
    first, second = (
        clarray.kernel("step(fused(T, C))", "T, C", preamble=PREAMBLE % n) for n in (10, 20)
    )
    a = sample(70, "f4")
    x = clarray.asarray(a)
    with only_kernels() as work:
        result = first(x, 2) + second(clarray.roll(x, 1), x) + first(x, x, dtype="f8")
    assert work.kernels_launched == 1
    want = 2 * (a * 2 + 15) + 2 * (np.roll(a, 1) * a + 25) + 2 * (a * a + 15).astype("f8")
    assert_same(result, want)


def test_the_names_that_a_preamble_defines():
    names = {"WRAP", "OFFSET", "Args", "LANES", "BITS", "x", "to_table", "buffer0", "fused", "step"}
    assert c_text.definitions(PREAMBLE % 1) == (names, {"WRAP", "OFFSET"})


@pytest.mark.parametrize("function", [scaled, larger])
def test_small_work_is_a_kernel_too(device, function):
    oracle = np.maximum if function is larger else lambda a, b: a * b + 1
    a = sample((3, 4), "f4")
    x, into, host_into = clarray.asarray(a), clarray.zeros((2, 3, 4)), np.zeros((3, 4), "f4")
    with counting() as work:
        assert function(x, 2, out=into) is into
        assert function(x[::-1], a[0], host_into) is host_into
    assert work.kernels_launched >= 2
    assert_same(into, np.broadcast_to(oracle(a, 2), (2, 3, 4)).astype("f8"))
    np.testing.assert_array_equal(host_into, oracle(a[::-1], a[0]))
    assert_same(function(3.0, 2), np.float64(oracle(3, 2)))
    assert_same(function([1, 5], True), oracle(np.array([1, 5]), 1).astype(function([1], 1).dtype))
    assert_same(function(x[:0], 1), a[:0])
    assert function(x.T, 1).flags.f_contiguous
    function(x[:-1], x[1:], out=x[1:])
    assert_same(x[1:], oracle(a[:-1], a[1:]))


def test_code_does_not_run_where_it_is_left_out(device):
    # Were it to run on a negative index, it would read far outside the table.
    table = "__constant int table[] = {5, 6, 7, 8, 9};"
    look_up = clarray.kernel("table[i < 0 ? i << 40 : i]", "long i", out_dtype="i4", preamble=table)
    a = sample(100, "i4")
    x = clarray.asarray(a)
    look_up(x, out=x, where=x >= 0)
    assert_same(x, np.where(a >= 0, a + 5, a))
    assert_same(scaled([1.0, 2.0], 2, out=clarray.zeros(2), where=[True, False]), [3.0, 0.0])


def test_code_never_sees_its_own_results(kernel_device):
    # The last vector overlaps the one before, whose results would index far outside the table.
    table = "__constant long table[] = {1L << 40, 2L << 40, 4L << 40};"
    look_up = clarray.kernel("table[i]", "i", dtypes="i8", preamble=table)
    a = np.arange(101) % 3
    x = clarray.asarray(a)
    with only_kernels():
        look_up(x, out=x)
    assert_same(x, 1 << 40 + a)


def test_dtypes_follow_numpy(device):
    def dtype_of(function, *operands, **keywords):
        arrays = [clarray.ones(2, x) if isinstance(x, str) else x for x in operands]
        return function(*arrays, **keywords).dtype

    assert dtype_of(scaled, "f4", 0.5) == dtype_of(scaled, "u1", "f2") == "f4"
    assert dtype_of(scaled, "i4", 2) == dtype_of(scaled, "f4", np.float64(2)) == "f8"
    assert dtype_of(scaled, "f8", "f8", dtype="f4") == "f4"
    assert dtype_of(larger, "u1", 3) == "i2"
    codes = clarray.ones(2, "f4").astype(clarray.qsymm8(0.5))
    assert_same(scaled(codes, 2), np.full(2, 3, "f4"))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: scaled(x), TypeError, "takes 2 inputs"),
        (lambda x: scaled(x, 1j), TypeError, "cannot hold complex"),
        (lambda x: scaled(x, "text"), TypeError, "not support dtype <U"),
        (lambda x: scaled(x, x, dtype="i4"), TypeError, "gives float32 or float64"),
        (lambda x: scaled(x, x, out=clarray.zeros(3, "i4")), TypeError, "cannot cast float32"),
        (lambda x: scaled(x, x, where=x), TypeError, "boolean"),
        (lambda x: scaled(x, np.ma.ones(3)), TypeError, "plain arrays"),
        (lambda x: scaled(x, np.ones(4)), ValueError, "broadcast"),
        (lambda x: larger(x.astype("i2"), 1 << 20), OverflowError, "int16"),
        (lambda x: clarray.kernel("a * n", "a, int n")(x, 0.5), TypeError, "cannot cast float"),
        (lambda x: clarray.kernel("return a;", "a"), ValueError, "not one expression"),
        (lambda x: clarray.kernel("a", "a, a"), ValueError, "two parameters"),
        (lambda x: clarray.kernel("a", "float4 a"), ValueError, "float4 a"),
        (lambda x: clarray.kernel("a", "a", dtypes="c8"), TypeError, "no complex64"),
        (
            lambda x: clarray.kernel("a", "a", preamble="kernel void f() {}"),
            ValueError,
            "no kernel",
        ),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(clarray.ones(3, "f4"))


def test_a_device_without_float64_refuses_it():
    usual = clarray.default_device()
    with clarray.Device(usual.cl_device, usual.settings) as device:
        device.target = device.target._replace(has_float64=False)
        assert_same(scaled(np.ones(3), 2, dtype="f4"), np.full(3, 3, "f4"))
        with pytest.raises(TypeError, match="float64"):
            scaled(np.ones(3), 2)


def test_a_build_error_comes_at_the_call_and_quotes_the_users_line(kernel_device):
    preamble = "T twice(T a) { return a + a; }\nT broken(T a) { return twice(a) + oops; }"
    x = clarray.arange(50.0)
    pending = x + 1
    with pytest.raises(clarray.BuildError) as caught:
        clarray.kernel("twice(a) * nope", "a", preamble=preamble, name="mine")(pending, out=x)
    message = str(caught.value)
    assert message.startswith("mine does not build for T = float64")
    assert f"\n    {preamble.splitlines()[1]}\n    {' ' * 34}^" in message
    assert message.count("\n    twice(a) * nope\n               ^") == 1
    assert "preamble:2:35" in message and "user" not in message
    assert_same(pending, np.arange(50.0) + 1)
    assert_same(x, np.arange(50.0))


@pytest.mark.parametrize(
    ("expression", "preamble"),
    [
        ("(a", ""),
        ("f(a)", "float f(float a);"),
        ("f(a)", "float f(float a) { return a;"),
        ("f1(a)", "#define MAKE(n) float f##n(float a) { return a; }\nMAKE(1)"),
    ],
)
@needs_real_compiler
def test_code_that_could_not_fuse_is_refused_at_the_call(expression, preamble):
    with pytest.raises(clarray.BuildError):
        clarray.kernel(expression, "float a", preamble=preamble)(1.0)


def test_equal_kernels_share_their_builds(kernel_device):
    x = clarray.asarray(sample(40, "f4"))
    want = larger(x, 1).to_numpy()
    with only_kernels() as work:
        result = pickle.loads(pickle.dumps(larger))(x, 1)
    assert work.kernels_built == 0
    assert_same(result, want)
