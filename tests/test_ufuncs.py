"""Every elementwise ufunc's kernel against NumPy, on every dtype's edge values.

Builds dominate the run time, so each test records many ufuncs, which fuse, before it reads any.
"""

import numpy as np
import pytest
from helpers import DTYPES, assert_same, only_kernels

import clarray
from clarray import _ops

UFUNCS = sorted(_ops.UFUNCS, key=lambda ufunc: ufunc.__name__)
IS_BEFORE_NUMPY_2_5 = np.lib.NumpyVersion(np.__version__) < "2.5.0"
POWERS = (np.power, np.float_power)
FLOATS = [dtype for dtype in DTYPES if dtype.kind == "f"]

# The most error, in ulps, that the OpenCL C specification allows a full-precision built-in.
# A real function that is not listed must equal NumPy's bit for bit.
REAL_ULPS = {
    np.cbrt: 2,
    np.log1p: 2,
    **dict.fromkeys([np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10], 3),
    **dict.fromkeys([np.sin, np.cos, np.arcsin, np.arccos, np.hypot], 4),
    **dict.fromkeys([np.sinh, np.cosh, np.arcsinh, np.arccosh], 4),
    **dict.fromkeys([np.tan, np.arctan, np.tanh, np.arctanh], 5),
    np.arctan2: 6,
    np.power: 16,
    np.float_power: 16,
    # Not built-ins: exp's 3, log1p's 2 and a rounding, in ulps of a sum or its larger term.
    np.logaddexp: 6,
    np.logaddexp2: 6,
}
# For a complex function, in ulps of the result's larger part.
COMPLEX_ULPS = 8
INEXACT_FOR_COMPLEX = {
    *REAL_ULPS,
    *(np.absolute, np.sign, np.sqrt, np.multiply, np.square, np.divide, np.reciprocal),
}


# Inputs


def integer_values(dtype):
    info = np.iinfo(dtype)
    if dtype.itemsize == 1:
        return np.arange(info.min, info.max + 1).astype(dtype)
    sizes = [0, 1, 2, 3, 5, 6, 7, 12, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 255, 256, 360]
    sizes += [2**bits + step for bits in (15, 24, 31, 32, 53, 63) for step in (-1, 0, 1)]
    edges = {*sizes, *(-size for size in sizes), info.min, info.min + 1, info.max - 1, info.max}
    rng = np.random.default_rng(0)
    random = rng.integers(info.min, info.max, 60, dtype) >> rng.integers(0, info.bits, 60, dtype)
    return np.append(np.array(sorted(n for n in edges if info.min <= n <= info.max), dtype), random)


def float_edges(dtype, brief=False):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 2.7, info.max, np.inf]
    if not brief:
        sizes += [info.tiny - info.smallest_subnormal, info.smallest_subnormal * 5, info.max / 2]
        sizes += [info.eps, 1 - info.epsneg, 1 + info.eps, 0.5 - info.epsneg / 2, 1.5, 2.5]
        sizes += [1 / info.eps - 0.5, 1 / info.eps + 1, 2 / info.eps, np.pi / 2, np.pi]
        sizes += [0.1, 0.6, 0.8, 10, 21, 45, 100, 1000, np.sqrt(info.tiny), np.sqrt(info.max)]
        # Where exponentials overflow and underflow.
        sizes += [np.log(info.max) + step for step in (-0.1, 0.3, 1)]
        sizes += [2 * np.log(info.max) + 1, -np.log(info.smallest_subnormal) - 2, info.maxexp]
    sizes = np.array(sizes, dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def random_values(dtype, count, seed=0):
    """Ordinary numbers, and numbers from the dtype's whole range."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)

    def part():
        anywhere = rng.integers(info.minexp - info.nmant, info.maxexp, count)
        exponents = np.where(np.arange(count) % 3, rng.integers(-4, 6, count), anywhere)
        return np.ldexp(rng.uniform(-1, 1, count), exponents).astype(info.dtype)

    return complex_from(part(), part()) if dtype.kind == "c" else part()


def complex_from(re, im):
    return np.stack([re, im], axis=-1).view(np.result_type(re, np.complex64))[:, 0]


def all_pairs(left, right):
    return np.repeat(left, len(right)), np.tile(right, len(left))


def ordered_operands(dtype, count):
    if dtype.kind in "biu":
        values = np.array([False, True] * 9) if dtype.kind == "b" else integer_values(dtype)
        return (values,) if count == 1 else all_pairs(values, values)
    if dtype == np.float16 and count == 1:
        values = np.arange(2**16, dtype=np.uint16).view(dtype)
        return (np.append(values[~np.isnan(values)], dtype.type(np.nan)),)
    if dtype.kind == "c":
        parts = float_edges(np.finfo(dtype).dtype, brief=count == 2)
        values = complex_from(*all_pairs(parts, parts))
    else:
        values = float_edges(dtype)
    edges = (values,) if count == 1 else all_pairs(values, values)
    return tuple(np.append(x, random_values(dtype, 5000, seed)) for seed, x in enumerate(edges))


def operands_for(dtype, count):
    """Each case several times among other neighbours: one lane of a vector may spoil another."""
    operands = ordered_operands(dtype, count)
    length = len(operands[0])
    order = np.random.default_rng(0).permutation(length * max(1, 50_000 // length)) % length
    return tuple(x[order] for x in operands)


# What NumPy leaves open


def products(x, y):
    """The factors of the four real products in a complex one."""
    return [(p, q) for p in parts_of(x) for q in parts_of(y)]


def uses_cpow(x, y):
    """Where NumPy leaves a complex power to the C library, and does not multiply it out."""
    is_whole = (y.imag == 0) & (y.real == np.trunc(y.real)) & (abs(y.real) < 100)
    return ~is_whole & (x != 0)


def unspecified(ufunc, operands):
    """The inputs for which NumPy's result depends on the platform."""
    x, y, kind = operands[0], operands[-1], operands[0].dtype.kind
    if ufunc is np.reciprocal and kind in "biu":
        return x == 0  # NumPy converts an infinity to an integer.
    if ufunc in (np.multiply, np.square) and kind == "c":
        # NumPy uses FMA where it can, which changes what is left when something overflows.
        overflows = [np.isinf(p * q) & np.isfinite(p) & np.isfinite(q) for p, q in products(x, y)]
        overflows.append(np.isinf(abs(x) * abs(y)) & np.isfinite(x) & np.isfinite(y))
        return np.any(overflows, axis=0)
    if ufunc in POWERS and kind == "c":
        # C99 gives cpow no special values, and a huge exponent's rounding decides the quadrant.
        exponent, info = y * np.log(x), np.finfo(x.dtype)
        is_tame = (abs(exponent) * info.eps < 0.01) & (exponent.real < np.log(info.max) - 1)
        return uses_cpow(x, y) & ~is_tame
    return np.zeros(x.shape, bool)


def unspecified_signs(ufunc, operands):
    """The inputs for which the sign of a zero or an infinity in the result is left open."""
    x, y = operands[0], operands[-1]
    if ufunc is np.nextafter and IS_BEFORE_NUMPY_2_5 and ufunc(x[:0], y[:0]).dtype == np.float16:
        return x == y  # These versions give x. Later ones give y, as C does.
    if x.dtype.kind != "c":
        # Which zero is the greater differs between NumPy's scalar and SIMD loops.
        return (x == 0) & (y == 0) & (ufunc in (np.maximum, np.minimum, np.fmax, np.fmin))
    if ufunc in (np.multiply, np.square):  # With FMA, a product that underflows keeps its sign.
        tiny = np.finfo(x.dtype).tiny
        return np.any([(abs(p * q) < tiny) & (p != 0) & (q != 0) for p, q in products(x, y)], 0)
    if ufunc in POWERS:
        return uses_cpow(x, y)
    # C99's Annex G leaves signs open that would come from a NaN or from an infinite angle.
    if ufunc in (np.exp, np.exp2, np.sinh, np.cosh, np.tanh):
        return np.isnan(x) | np.isinf(x.imag)
    if ufunc in (np.sin, np.cos, np.tan):
        return np.isnan(x) | np.isinf(x.real)
    return np.isnan(x) & (ufunc in REAL_ULPS or ufunc is np.sqrt)


# Comparing


def parts_of(array):
    return [array.real, array.imag] if array.dtype.kind == "c" else [array]


def widened(array):
    wider = {"e": "d", "f": "d", "d": "g", "F": "D", "D": "G"}
    return array.astype(wider[array.dtype.char])


def ulp(size, dtype):
    info = np.finfo(dtype)
    exponent = np.frexp(np.clip(size, info.tiny, info.max))[1]
    return np.ldexp(size.dtype.type(info.eps), exponent - 1)


def differs(got, want, any_sign=False):
    """Where two real arrays' bits differ, counting all NaNs as one."""
    same = (got == want) & (np.signbit(got) == np.signbit(want))
    same |= any_sign & (abs(got) == abs(want)) & ((want == 0) | np.isinf(want))
    return ~(same | (np.isnan(got) & np.isnan(want)))


def strays(got, want, exact, tolerance, any_sign):
    """Where a real array is too far from `exact`, or lacks the special values of `want`."""
    is_special = ~np.isfinite(want) | ~np.isfinite(got) | ((want == 0) & (got == 0))
    is_far = ~(abs(got - exact) <= tolerance)
    return differs(got, want, any_sign) & (is_special | is_far)


def real_errors(ufunc, operands, got, want):
    any_sign = unspecified_signs(ufunc, operands)
    if ufunc not in REAL_ULPS or want.dtype.kind != "f":
        return differs(got, want, any_sign)
    # NumPy's own SIMD functions are off by up to 4 ulps, so the reference is a wider dtype's.
    wide = [widened(x.astype(want.dtype)) for x in operands]
    exact = ufunc(*wide)
    size, ulps = abs(exact), REAL_ULPS[ufunc]
    if ufunc in (np.logaddexp, np.logaddexp2):
        # Like NumPy's, the kernel rounds the operands' difference, and its sum may cancel.
        x, y = (x.astype(np.promote_types(want.dtype, "f4")) for x in wide)
        larger, term = np.maximum(*wide), ufunc(0, widened(-abs(x - y)))
        exact = np.where(np.isfinite(larger), larger + term, exact)
        size = np.max([abs(exact), abs(larger), term], axis=0)
    if want.dtype == np.float16:  # Computed in float32, which has 13 more bits, then rounded.
        ulps = 0.5 + ulps / 2**13
    return strays(got, exact.astype(want.dtype), exact, ulps * ulp(size, want.dtype), any_sign)


def accurate_log1p(z):
    """NumPy's complex log1p adds 1 first, which loses small numbers; the kernel's does not."""
    wide = widened(z)
    result, (x, y) = np.log1p(wide), parts_of(wide)
    result.real = np.where(abs(wide) < 0.5, np.log1p(x * (x + 2) + y * y) / 2, result.real)
    return result.astype(z.dtype)


def complex_errors(ufunc, operands, got, want):
    if ufunc not in INEXACT_FOR_COMPLEX:
        return np.any([differs(*pair) for pair in zip(parts_of(got), parts_of(want))], axis=0)
    if ufunc is np.log1p:
        want = accurate_log1p(*operands)
    sizes = [np.where(np.isfinite(part), abs(part), 0) for part in parts_of(want)]
    size = widened(np.max(sizes, axis=0))
    tolerance = COMPLEX_ULPS * ulp(size, want.dtype)
    if ufunc in POWERS:
        # Both sides compute exp(y * log(x)), which magnifies the exponent's rounding error.
        x, y = map(widened, operands)
        tolerance *= np.fmax(1, abs(y * np.log(x)))
    any_sign = unspecified_signs(ufunc, operands)
    errors = [
        strays(mine, theirs, theirs, tolerance, any_sign)
        for mine, theirs in zip(parts_of(got), parts_of(want))
    ]
    return np.any(errors, axis=0)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def faults(ufunc, operands, results):
    """Describes each way in which a ufunc's results are not NumPy's."""
    for got, want in zip(as_tuple(results), as_tuple(ufunc(*operands)), strict=True):
        got = got.to_numpy()
        if got.dtype != want.dtype:
            yield f"{ufunc.__name__} gives {got.dtype}, not {want.dtype}"
            continue
        errors = complex_errors if operands[0].dtype.kind == "c" else real_errors
        wrong = np.flatnonzero(errors(ufunc, operands, got, want) & ~unspecified(ufunc, operands))
        for at in wrong[:: len(wrong) // 6 + 1]:
            call = f"{ufunc.__name__}({', '.join(str(x[at]) for x in operands)})"
            yield f"{call} is {got[at]!s}, not {want[at]!s} (one of {len(wrong)})"


def check(ufuncs, operands):
    arrays = [clarray.asarray(x) for x in operands]
    with only_kernels():
        results = [ufunc(*arrays) for ufunc in ufuncs]
    found = [fault for pair in zip(ufuncs, results) for fault in faults(pair[0], operands, pair[1])]
    if found:
        pytest.fail("\n".join(found), pytrace=False)


def has_loop(ufunc, dtype):
    try:
        ufunc(*[np.empty(0, dtype)] * ufunc.nin)
    except TypeError:
        return False
    return True


# Tests


def test_every_elementwise_ufunc_has_kernels():
    ufuncs = {x for x in vars(np).values() if isinstance(x, np.ufunc) and x.signature is None}
    assert {ufunc for ufunc in ufuncs if any(has_loop(ufunc, d) for d in DTYPES)} == set(UFUNCS)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_dtype_without_a_loop_is_a_type_error(device, dtype):
    x = clarray.asarray(np.ones(3, dtype))
    for ufunc in UFUNCS:
        if not has_loop(ufunc, dtype):
            with pytest.raises(TypeError):
                ufunc(*[x] * ufunc.nin)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("count", [1, 2], ids=["unary", "binary"])
def test_ufuncs_match_numpy(kernel_device, count, dtype):
    ufuncs = [ufunc for ufunc in UFUNCS if ufunc.nin == count and has_loop(ufunc, dtype)]
    if dtype.kind == "i" and count == 2:
        ufuncs.remove(np.power)  # It refuses negative exponents, and has a test of its own.
    check(ufuncs, operands_for(dtype, count))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("count", [1, 2], ids=["unary", "binary"])
def test_vectors_of_ordinary_values(kernel_device, count, dtype):
    """Some functions have a faster path for a vector that holds no edge value."""
    operands = np.random.default_rng(0).uniform(-20, 20, (count, 5003)).round(1).astype(dtype)
    check([u for u in UFUNCS if u.nin == count and has_loop(u, dtype)], tuple(operands))


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind == "i"], ids=str)
def test_signed_integer_powers_wrap(kernel_device, dtype):
    values = integer_values(dtype)
    bases, exponents = all_pairs(values, values[values >= 0])
    x, y = clarray.asarray(bases), clarray.asarray(exponents)
    with only_kernels():
        power = x**y
    assert_same(power, bases**exponents)
    with pytest.raises(ValueError, match="negative integer powers"):
        y**x


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind in "iu"], ids=str)
def test_quotients_are_exact_beside_multiples_of_the_divisor(kernel_device, dtype):
    """A CPU divides in floats. Each row has one magnitude, so that whole vectors take one path."""
    rng, bits = np.random.default_rng(0), np.iinfo(dtype).max.bit_length()
    tops = np.array([2**n - 1 for n in range(2, bits + 1)], dtype)[:, None]
    numbers = rng.integers(tops // 2, tops, (len(tops), 2048), dtype, endpoint=True)
    divisors = np.maximum(numbers[:, ::-1] >> rng.integers(0, bits, 2048, dtype), 1)
    signs = rng.choice([1, -1 if dtype.kind == "i" else 1], (2, 2048)).astype(dtype)
    multiples = numbers // divisors * divisors
    a = np.stack([multiples - 1, multiples, multiples + 1]) * signs[0]
    b = np.broadcast_to(divisors * signs[1], a.shape)
    check([np.floor_divide, np.remainder, np.fmod], (a.ravel(), b.ravel()))


@pytest.mark.parametrize("dtypes", [("i8", "u8"), ("u8", "i8"), ("i1", "u8")], ids="-".join)
def test_signed_and_unsigned_integers_compare_exactly(kernel_device, dtypes):
    comparisons = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]
    check(comparisons, all_pairs(*(integer_values(np.dtype(code)) for code in dtypes)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ldexp(kernel_device, dtype):
    values = np.append(float_edges(dtype), random_values(dtype, 30))
    for exponent_dtype in map(np.dtype, ["i4", "i8"]):
        exponents = np.append(integer_values(exponent_dtype), np.arange(-2200, 2200, dtype="i4"))
        check([np.ldexp], all_pairs(values, exponents))


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("c8"), np.dtype("c16")], ids=str)
def test_scalar_exponents(kernel_device, dtype):
    """Like NumPy's `**`, these take the exact operation that each exponent stands for."""
    (values,) = operands_for(dtype, 1)
    meanings = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal, 1: np.positive}
    if dtype.kind == "c":
        del meanings[1]  # NumPy has no short cut for it.
    x = clarray.asarray(values)
    with only_kernels():
        powers = {exponent: x**exponent for exponent in meanings}
    found = [f for n, ufunc in meanings.items() for f in faults(ufunc, (values,), powers[n])]
    assert not found, "\n".join(found)


def test_float16_is_rounded_at_each_fused_step(kernel_device):
    def program(a, b):
        return (a + b) - a, (a * b) / b, np.sqrt(a * a + b * b), (a * 0.1 + 3) * b > a

    operands = operands_for(np.dtype(np.float16), 2)
    arrays = [clarray.asarray(x) for x in operands]
    with only_kernels() as work:
        results = program(*arrays)
    assert work.kernels_launched == 1
    for got, want in zip(results, program(*operands)):
        assert got.dtype == want.dtype
        assert not differs(got.to_numpy(), want).any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_value_has_the_same_bits_wherever_it_is_computed(kernel_device, dtype):
    ufuncs = list(REAL_ULPS)

    def compute(x):
        with only_kernels():
            results = [ufunc(*[x] * ufunc.nin) for ufunc in ufuncs]
        return np.array([result.to_numpy() for result in results])

    def assert_same_bits(got, want):
        assert [u.__name__ for u, row in zip(ufuncs, differs(got, want)) if row.any()] == []

    values = np.append(random_values(np.dtype(dtype), 4000), float_edges(dtype))
    np.random.default_rng(0).shuffle(values)
    x = clarray.asarray(values)
    whole = compute(x)
    # A built-in may choose its method by the other lanes of a vector, so change the neighbours.
    order = np.argsort(abs(values))
    assert_same_bits(compute(clarray.asarray(values[order])), whole[:, order])
    for length in range(1001, 1017, 2):  # Other values fall in the tail each time.
        assert_same_bits(compute(x[:length]), whole[:, :length])
    assert_same_bits(compute(x[1:22:3]), whole[:, 1:22:3])  # Another kernel, with no whole vector.
