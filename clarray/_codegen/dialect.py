"""Turns width- and type-generic OpenCL C into plain OpenCL C 1.2.

The templates in `_ops.py` and the functions in this folder's .cl files use these words:

    T, C          the vector type of the dtype, or of its real part; the complex type made of two T
    MASK, U       the signed and the unsigned integer vector as wide as T; conditions are MASKs
    int_v, ...    a vector of a fixed type
    K(x)          the number x as a T; x may be a name that `_number` knows
    to_X, as_X    convert, or reinterpret, to any of these types
    LANES, BITS   the vector width, and the bits in one lane of T
    IS_POCL, HAS_FLOAT64      for `#if`: whether the driver is PoCL, and the device has double
    WIDEST        the vector type of the device's widest float
    ANY(m)        whether the condition holds in any lane
    vload_half, vstore_half   the built-ins of the right width

A library function's name begins with its topic, such as `complex_`. It is instantiated for the
dtype of its caller, and only if it is used. `?:`, `&&`, `||` and `!` work on vectors lane by lane.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from clarray import _ops as ops
from clarray._dtypes import BOOL, FLOAT32, UINT64, DType, real_part
from clarray._ops import Op

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_CONSTANTS = {"PI": math.pi, "LN2": math.log(2), "LN10": math.log(10)}
_IS_POCL = "defined(POCL_DEVICE_ADDRESS_BITS)"
_WORD = re.compile(r"\bK\(([^()]*)\)|\b[A-Za-z_]\w*")


def scalar_type(dtype: DType) -> str:
    """The C type of one real number."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return ("" if dtype.kind == "i" else "u") + _INTEGERS[dtype.itemsize]


@dataclass(frozen=True, eq=False, repr=False)
class ScalarOp(Op):
    """An operation that is a function in plain scalar C, and so is called for each lane."""

    function: str = ""
    definition: str = ""
    operands: tuple[DType, ...] = ()


class Dialect:
    """Writes the expressions of one kernel and collects the definitions that they need."""

    def __init__(self, width: int, has_float64: bool = False) -> None:
        self.width, self._has_float64 = width, has_float64
        self.suffix = str(width) if width > 1 else ""
        self.definitions: dict[str, str] = {}

    def type(self, dtype: DType) -> str:
        if dtype.kind != "c":
            return scalar_type(dtype) + self.suffix
        real = real_part(dtype)
        name = f"complex_{scalar_type(real)}"
        self.definitions[name] = f"typedef struct {{ {self.type(real)} re, im; }} {name};"
        return name

    def constant(self, dtype: DType, number: Any) -> str:
        if dtype.kind == "c":
            parts = [self.constant(real_part(dtype), part) for part in (number.real, number.imag)]
            return self.apply(ops.COMPLEX, dtype, parts, real_part(dtype))
        return f"({self.type(dtype)})(({scalar_type(dtype)}){_literal(dtype, number)})"

    def apply(self, op: Op, result: DType, args: Sequence[str], operand: DType) -> str:
        """The expression for `op` on named values, whose template is chosen by dtype `operand`."""
        if isinstance(op, ScalarOp):
            return self._call(op, result, args)
        if op is ops.CAST:
            return self._expand(_cast_template(operand, result), operand).format(*args)
        if op is ops.FROM_HALF_BITS:
            return self._expand(op.template(operand), FLOAT32).format(*args)
        template = op.template(operand)
        if result == BOOL and op is not ops.WHERE:
            template = _truth(template)
        return self._expand(template, operand).format(*args)

    def _call(self, op: ScalarOp, result: DType, args: Sequence[str]) -> str:
        self.definitions[op.function] = op.definition
        if not self.suffix:
            return f"{op.function}({', '.join(args)})"
        name = f"lanes_of_{op.function}"
        self.definitions["skip"] = "enum { skip = 0 };"  # For scopes where the schedule has none.
        self.definitions[name] = self._lane_by_lane(name, op, result)
        return f"{name}(skip, {', '.join(args)})"

    def _lane_by_lane(self, name: str, op: ScalarOp, result: DType) -> str:
        """A function of vectors that calls `op` for each lane.

        The first `skip` lanes of a last vector repeat the vector before, and may have been
        overwritten by its results. Code that loops or indexes on them gets the last lane instead.
        """
        args = {f"a{n}": dtype for n, dtype in enumerate(op.operands)}
        numbers, last = ", ".join(map(str, range(self.width))), f"{self.width - 1:x}" * self.width
        repairs = (
            self._expand(f"{a} = (MASK)({numbers}) < (MASK)(skip) ? {a}.s{last} : {a};", dtype)
            for a, dtype in args.items()
        )
        lanes = (", ".join(f"{a}.s{lane:x}" for a in args) for lane in range(self.width))
        calls = ", ".join(f"({scalar_type(result)}){op.function}({each})" for each in lanes)
        parameters = ", ".join(f"{self.type(dtype)} {a}" for a, dtype in args.items())
        return (
            f"static inline {self.type(result)} {name}(char skip, {parameters}) {{\n"
            f"    if (skip) {{ {' '.join(repairs)} }}\n"
            f"    return ({self.type(result)})({calls});\n}}"
        )

    def _expand(self, text: str, dtype: DType) -> str:
        real = real_part(dtype)
        size = real.itemsize
        # C promotes narrow scalars to signed int, whose overflow is undefined.
        unsigned = "u" + _INTEGERS[size if self.suffix else max(size, 4)]
        generic = {"T": scalar_type(real), "MASK": _INTEGERS[size], "U": unsigned}
        generic["WIDEST"] = "double" if self._has_float64 else "float"
        facts = {"LANES": self.suffix or "1", "BITS": str(size * 8), "IS_POCL": _IS_POCL}
        facts["HAS_FLOAT64"] = str(int(self._has_float64))

        def replace(match: re.Match[str]) -> str:
            word = match[0]
            if match[1] is not None:
                return self.constant(real, _number(match[1], real))
            if word in generic:
                return generic[word] + self.suffix
            if word in facts:
                return facts[word]
            if word == "C":
                return self.type(np.result_type(real, np.complex64))
            if word == "ANY":
                return "any" if self.suffix else ""
            if word in ("vload_half", "vstore_half"):
                return word + self.suffix
            if word.endswith("_v"):
                return word.removesuffix("_v") + self.suffix
            if word.startswith(("to_", "as_")):
                verb = "convert_" if word.startswith("to_") else "as_"
                return verb + generic.get(word[3:], word[3:]) + self.suffix
            return self._instantiate(word, real) if word in _library() else word

        return _WORD.sub(replace, text)

    def _instantiate(self, function: str, dtype: DType) -> str:
        name = f"{function}_{scalar_type(dtype)}"
        if name not in self.definitions:
            text = _library()[function].replace(function + "(", name + "(", 1)
            # Expanding defines its callees, so they come before it.
            self.definitions[name] = "static inline " + self._expand(text, dtype)
        return name


@cache
def _library() -> dict[str, str]:
    """Every function in the .cl files, by name."""
    definition = re.compile(r"^\w+ (\w+)\(.*?^}", re.MULTILINE | re.DOTALL)
    files = [file for file in resources.files(__package__).iterdir() if file.name.endswith(".cl")]
    texts = [re.sub(r" *//.*", "", file.read_text("utf-8")) for file in files]
    return {match[1]: match[0] for text in texts for match in definition.finditer(text)}


def _number(text: str, dtype: DType) -> float:
    if text == "BITS":
        return dtype.itemsize * 8
    if text in ("MAX", "TINY", "EPS"):
        return float(getattr(np.finfo(dtype), text.lower()))
    if text in ("LARGE", "LARGE_LOG"):  # The largest whole power of e, and its exponent.
        exponent = math.floor(math.log(np.finfo(dtype).max))
        return math.exp(exponent) if text == "LARGE" else exponent
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    return float.fromhex(text) if text.startswith("0x") else float(text)


def _literal(dtype: DType, number: Any) -> str:
    if dtype.kind != "f":
        whole = int(number)
        return str(whole) if abs(whole) < 2**31 else f"{whole % 2**64:#x}ul"
    if math.isnan(number):
        return "NAN"
    if abs(number) > float(np.finfo(dtype).max):
        return "INFINITY" if number > 0 else "-INFINITY"
    return repr(float(dtype.type(number))) + ("f" if dtype == FLOAT32 else "")


def _truth(condition: str) -> str:
    """A condition, which is -1 in a vector and 1 in a scalar, as a boolean's 0 or 1."""
    return f"to_uchar({condition}) & (uchar_v)(1)"


def _cast_template(source: DType, result: DType) -> str:
    """Between real dtypes. Lowering takes complex numbers apart first."""
    if result == BOOL:
        return _truth("{0} != K(0)")
    convert = f"to_{scalar_type(result)}"
    if source.kind != "f" or result.kind == "f":
        return convert + "({0})"
    # C leaves floats outside the integer's range undefined. These give what NumPy does on x86-64.
    if result == UINT64:
        return "float_to_ulong({0})"
    fits_int32 = result.itemsize < 4 or result == np.int32
    return convert + ("(float_to_int({0}))" if fits_int32 else "(float_to_long({0}))")
