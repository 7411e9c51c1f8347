"""The table of elementwise operations: one row each, with its OpenCL C by dtype kind.

A template's key lists NumPy's kind codes (b, i, u, f, c; e is float16 where it differs from
float32). `{0}`, `{1}` are the operands. Templates work at any vector width, in the dialect that
`_codegen/dialect.py` describes. One with a boolean result gives a condition.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from clarray._dtypes import DType

# Costs relative to an addition. They only decide whether to recompute a value or to store it.
FREE, CHEAP, SLOW, COSTLY = 0, 1, 5, 20


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    templates: dict[str, str]
    cost: int = CHEAP
    identity: Any = None
    """What a reduction starts from, clamped to the dtype's range; None if it can't be reordered."""
    typed_by: int = 0
    """The operand whose dtype picks the template."""

    def template(self, dtype: DType) -> str:
        return next(text for kinds, text in self.templates.items() if dtype.kind in kinds)

    def __repr__(self) -> str:
        return self.name


UFUNCS: dict[np.ufunc, tuple[Op, ...]] = {}
"""For each NumPy ufunc that has kernels, the operation that gives each of its outputs."""


def _row(ufunc: np.ufunc, cost: int = CHEAP, identity: Any = None, **templates: str) -> Op:
    op = Op(ufunc.__name__, templates, cost, identity)
    UFUNCS[ufunc] = (op,)
    return op


def _function(ufunc: np.ufunc, name: str) -> Op:
    """A built-in of one argument, whose complex twin is in complex.cl."""
    return _row(ufunc, COSTLY, f=f"{name}({{0}})", c=f"complex_{name}({{0}})")


def _wrapping(operator: str) -> str:
    """Signed overflow is undefined in C, so integers add and multiply as unsigned."""
    return f"to_T(to_U({{0}}) {operator} to_U({{1}}))"


def _ordering(ufunc: np.ufunc, operator: str, for_complex: str) -> Op:
    return _row(ufunc, biuf=f"{{0}} {operator} {{1}}", c=for_complex)


def _logical(ufunc: np.ufunc, operator: str, identity: bool) -> Op:
    real = f"({{0}} != K(0)) {operator} ({{1}} != K(0))"
    for_complex = f"complex_nonzero({{0}}) {operator} complex_nonzero({{1}})"
    return _row(ufunc, CHEAP, identity, biuf=real, c=for_complex)


def _extreme(ufunc: np.ufunc, identity: float, builtin: str, for_float: str) -> Op:
    call = f"complex_{ufunc.__name__}({{0}}, {{1}})"
    return _row(ufunc, CHEAP, identity, biu=builtin + "({0}, {1})", f=for_float, c=call)


# Arithmetic
ADD = _row(
    np.add, CHEAP, 0, b="{0} | {1}", iu=_wrapping("+"), f="{0} + {1}", c="complex_add({0}, {1})"
)
SUBTRACT = _row(np.subtract, iu=_wrapping("-"), f="{0} - {1}", c="complex_subtract({0}, {1})")
MULTIPLY = _row(
    np.multiply,
    identity=1,
    b="{0} & {1}",
    iu=_wrapping("*"),
    f="{0} * {1}",
    c="complex_multiply({0}, {1})",
)
DIVIDE = _row(np.divide, SLOW, f="{0} / {1}", c="complex_divide({0}, {1})")
_floor_divide = _row(
    np.floor_divide,
    COSTLY,
    i="signed_floor_divide({0}, {1})",
    u="unsigned_divide({0}, {1})",
    f="float_floor_divide({0}, {1})",
)
_remainder = _row(
    np.remainder,
    COSTLY,
    i="signed_remainder({0}, {1})",
    u="unsigned_remainder({0}, {1})",
    f="float_remainder({0}, {1})",
)
UFUNCS[np.divmod] = (_floor_divide, _remainder)
_row(
    np.fmod,
    COSTLY,
    i="signed_fmod({0}, {1})",
    u="unsigned_remainder({0}, {1})",
    f="builtin_fmod({0}, {1})",
)
_power = _row(
    np.power,
    COSTLY,
    iu="integer_power({0}, {1})",
    f="builtin_pow({0}, {1})",
    c="complex_power({0}, {1})",
)
UFUNCS[np.float_power] = (_power,)
_row(np.negative, iu="to_T(-to_U({0}))", f="-{0}", c="complex_make(-{0}.re, -{0}.im)")
_row(np.positive, FREE, iufc="{0}")
_row(np.conjugate, iuf="{0}", c="complex_make({0}.re, -{0}.im)")
_row(np.absolute, bu="{0}", i="signed_absolute({0})", f="fabs({0})", c="hypot({0}.re, {0}.im)")
_row(np.fabs, f="fabs({0})")
_row(np.square, iu="to_T(to_U({0}) * to_U({0}))", f="{0} * {0}", c="complex_multiply({0}, {0})")
_row(
    np.reciprocal,
    SLOW,
    i="{0} == K(1) || {0} == K(-1) ? {0} : K(0)",
    u="{0} == K(1) ? {0} : K(0)",
    f="K(1) / {0}",
    c="complex_reciprocal({0})",
)
_row(
    np.sign,
    i="clamp({0}, K(-1), K(1))",
    u="min({0}, K(1))",
    f="{0} > K(0) ? K(1) : {0} < K(0) ? K(-1) : {0} == K(0) ? K(0) : {0}",
    c="complex_sign({0})",
)
_row(np.heaviside, f="{0} > K(0) ? K(1) : {0} < K(0) ? K(0) : {0} == K(0) ? {1} : {0}")
_row(np.gcd, COSTLY, iu="integer_gcd({0}, {1})")
_row(np.lcm, COSTLY, iu="integer_lcm({0}, {1})")

# Roots, exponentials and logarithms
_row(np.sqrt, SLOW, f="sqrt({0})", c="complex_sqrt({0})")
_row(np.cbrt, COSTLY, f="cbrt({0})")
_row(np.hypot, COSTLY, f="hypot({0}, {1})")
_function(np.exp, "exp")
_function(np.exp2, "exp2")
_function(np.expm1, "expm1")
_function(np.log, "log")
_function(np.log2, "log2")
_function(np.log10, "log10")
_function(np.log1p, "log1p")
_row(np.logaddexp, COSTLY, -np.inf, f="float_logaddexp({0}, {1})")
_row(np.logaddexp2, COSTLY, -np.inf, f="float_logaddexp2({0}, {1})")

# Trigonometry
_row(np.sin, COSTLY, f="builtin_sin({0})", c="complex_sin({0})")
_row(np.cos, COSTLY, f="builtin_cos({0})", c="complex_cos({0})")
_row(np.tan, COSTLY, f="builtin_tan({0})", c="complex_tan({0})")
_function(np.arcsin, "asin")
_function(np.arccos, "acos")
_function(np.arctan, "atan")
_function(np.sinh, "sinh")
_function(np.cosh, "cosh")
_function(np.tanh, "tanh")
_function(np.arcsinh, "asinh")
_function(np.arccosh, "acosh")
_function(np.arctanh, "atanh")
_row(np.arctan2, COSTLY, f="atan2({0}, {1})")
UFUNCS[np.deg2rad] = (_row(np.radians, f="{0} * (K(PI) / K(180))"),)
UFUNCS[np.rad2deg] = (_row(np.degrees, f="{0} * (K(180) / K(PI))"),)

# Rounding and the parts of a float
_row(np.floor, biu="{0}", f="floor({0})")
_row(np.ceil, biu="{0}", f="ceil({0})")
_trunc = _row(np.trunc, biu="{0}", f="trunc({0})")
_row(np.rint, f="rint({0})", c="complex_make(rint({0}.re), rint({0}.im))")
_row(np.copysign, f="copysign({0}, {1})")
_row(np.signbit, f="as_MASK({0}) < (MASK)(0)")
_row(np.nextafter, SLOW, f="nextafter({0}, {1})", e="half_nextafter({0}, {1})")
_row(np.spacing, SLOW, f="float_spacing({0})", e="half_spacing({0})")
_row(np.ldexp, SLOW, f="float_ldexp({0}, to_long({1}))")
UFUNCS[np.modf] = (Op("fraction", {"f": "float_fraction({0})"}), _trunc)
UFUNCS[np.frexp] = (
    Op("mantissa", {"f": "float_mantissa({0})"}, SLOW),
    Op("exponent", {"f": "float_exponent({0})"}, SLOW),
)
ISNAN = _row(np.isnan, biu="{0} != {0}", f="isnan({0})", c="complex_isnan({0})")
_row(np.isinf, biu="{0} != {0}", f="isinf({0})", c="isinf({0}.re) || isinf({0}.im)")
_row(np.isfinite, biu="{0} == {0}", f="isfinite({0})", c="isfinite({0}.re) && isfinite({0}.im)")

# Comparisons
EQUAL = _ordering(np.equal, "==", "{0}.re == {1}.re && {0}.im == {1}.im")
NOT_EQUAL = _ordering(np.not_equal, "!=", "{0}.re != {1}.re || {0}.im != {1}.im")
LESS = _ordering(np.less, "<", "complex_less({0}, {1})")
LESS_EQUAL = _ordering(np.less_equal, "<=", "complex_less_equal({0}, {1})")
GREATER = _ordering(np.greater, ">", "complex_less({1}, {0})")
GREATER_EQUAL = _ordering(np.greater_equal, ">=", "complex_less_equal({1}, {0})")
_extreme(np.maximum, -np.inf, "max", "{0} > {1} || isnan({0}) ? {0} : {1}")
_extreme(np.minimum, np.inf, "min", "{0} < {1} || isnan({0}) ? {0} : {1}")
_extreme(np.fmax, np.nan, "max", "{0} >= {1} || isnan({1}) ? {0} : {1}")
_extreme(np.fmin, np.nan, "min", "{0} <= {1} || isnan({1}) ? {0} : {1}")

# Logic and bits
_logical(np.logical_and, "&&", True)
_logical(np.logical_or, "||", False)
_logical(np.logical_xor, "!=", False)
_row(np.logical_not, biuf="{0} == K(0)", c="!complex_nonzero({0})")
AND = _row(np.bitwise_and, identity=-1, biu="{0} & {1}")
OR = _row(np.bitwise_or, identity=0, biu="{0} | {1}")
_row(np.bitwise_xor, identity=0, biu="{0} ^ {1}")
INVERT = _row(np.invert, b="{0} ^ K(1)", iu="~{0}")
_row(np.left_shift, iu="integer_left_shift({0}, {1})")
_row(np.right_shift, i="signed_right_shift({0}, {1})", u="unsigned_right_shift({0}, {1})")
_row(np.bitwise_count, iu="to_uchar(popcount(integer_magnitude({0})))")

# Operations that are not ufuncs
COPY = Op("copy", {"biufc": "{0}"}, FREE)
WHERE = Op(
    "where",
    {
        "biuf": "to_MASK({0}) != (MASK)(0) ? {1} : {2}",
        "c": "complex_select(to_MASK({0}) != (MASK)(0), {1}, {2})",
    },
    typed_by=1,
)
CALL = Op("call", {}, COSTLY)
ARGMAX = Op("argmax", {}, SLOW, -np.inf)
ARGMIN = Op("argmin", {}, SLOW, np.inf)

# SciPy's special functions, of real numbers
ERF = Op("erf", {"f": "erf({0})"}, COSTLY)
ERFC = Op("erfc", {"f": "erfc({0})"}, COSTLY)
GAMMA = Op("gamma", {"f": "special_gamma({0})"}, COSTLY)
GAMMALN = Op("gammaln", {"f": "special_gammaln({0})"}, COSTLY)
EXPIT = Op("expit", {"f": "K(1) / (K(1) + exp(-{0}))"}, COSTLY)
LOGIT = Op("logit", {"f": "special_logit({0})"}, COSTLY)
NDTR = Op("ndtr", {"f": "K(0.5) * erfc({0} * K(-0.7071067811865476))"}, COSTLY)
XLOGY = Op("xlogy", {"f": "{0} == K(0) && !isnan({1}) ? K(0) : {0} * log({1})"}, COSTLY)

# Random bits, from uint64
THREEFRY = Op("threefry", {"u": "random_threefry({0}, {1})"}, COSTLY)
# As many bits as a float holds. RIGHT_SHIFT would take its count as an argument, and check it.
TOP_BITS = {n: Op(f"top_{n}_bits", {"u": f"{{0}} >> {64 - n}"}) for n in (24, 53)}
MULTIPLY_HIGH = Op("multiply_high", {"u": "mul_hi({0}, {1})"}, SLOW)

# Operations that only kernels use
CAST = Op("cast", {})
REAL = Op("real", {"c": "{0}.re"}, FREE)
IMAG = Op("imag", {"c": "{0}.im"}, FREE)
COMPLEX = Op("complex", {"f": "complex_make({0}, {1})"}, FREE)
TO_HALF_BITS = Op("to_half_bits", {"f": "half_encode({0})"})
FROM_HALF_BITS = Op("from_half_bits", {"u": "half_decode({0})"})

COMPARISONS = frozenset({EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL})


@cache
def for_half(op: Op) -> Op:
    """The operation for float16 operands, which kernels hold as float32."""
    return replace(op, templates={"f": op.templates["e"]}) if "e" in op.templates else op


def identity_of(op: Op, dtype: DType) -> Any:
    """The value of this dtype that leaves any other unchanged under `op`."""
    value = op.identity
    if np.isfinite(value):
        return np.array(value).astype(dtype)[()]
    if dtype.kind in "fc":
        return dtype.type(complex(value, value) if dtype.kind == "c" else value)
    seeks_least = op.name.endswith(("min", "minimum"))
    if dtype.kind == "b":
        return np.bool_(seeks_least)
    return dtype.type(np.iinfo(dtype).max if seeks_least else np.iinfo(dtype).min)
