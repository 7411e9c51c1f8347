"""A scalar C expression as a template of the dialect, where that is sure to mean the same.

That holds for floating-point arithmetic and built-ins, which on a CPU are several times as fast on
vectors. Comparisons, casts and integers follow other rules in vectors, so they are refused here.
"""

import ast
import re
from collections.abc import Mapping
from typing import NamedTuple

from clarray._codegen import c_text
from clarray._codegen.dialect import scalar_type
from clarray._dtypes import FLOAT32, FLOAT64, DType

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.UAdd: "+", ast.USub: "-"}
_BUILTINS = re.compile(
    r"a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p)?|r?sqrt|cbrt|pow|hypot|erfc?"
    r"|f(abs|max|min|mod|ma)|floor|ceil|rint|round|trunc|copysign"
)
# These have twins in builtin.cl, which are instantiated for the first operand's dtype.
_REPAIRED = ("sin", "cos", "tan", "pow", "fmod")
_DECIMAL = r"(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][+-]?\d+)?"
_CONSTANTS = {
    re.compile(rf"{_DECIMAL}[fF]|M_(PI|E|LN2|LN10|SQRT2)_F"): FLOAT32,
    re.compile(rf"{_DECIMAL}|M_(PI|E|LN2|LN10|SQRT2)"): FLOAT64,
    re.compile(r"\d+"): None,
}


class _NotPlainError(Exception):
    pass


class _Term(NamedTuple):
    text: str
    dtype: DType | None
    """None for an integer."""
    is_vector: bool
    """A constant stays the scalar C that it was, until it meets an operand."""

    def vector(self, dtype: DType) -> str:
        name = scalar_type(dtype)
        if not self.is_vector:
            return f"({name}_v)(({name}){self.text})"
        return self.text if self.dtype == dtype else f"to_{name}({self.text})"


def template(
    expression: str,
    parameters: Mapping[str, DType],
    generic: DType,
    result: DType,
    has_float64: bool,
) -> str | None:
    """For an expression that is known to build as scalar C. None if it is not that plain."""
    translation = _Translation(parameters, generic)
    try:
        term = translation.of(expression)
    except (_NotPlainError, SyntaxError, RecursionError):
        return None
    needs_float64 = any(each.dtype is FLOAT64 for each in translation.leaves.values())
    return (
        term.vector(result) if result.kind == "f" and (has_float64 or not needs_float64) else None
    )


class _Translation:
    """This part of C is also Python, once each operand and constant is replaced by a name."""

    def __init__(self, parameters: Mapping[str, DType], generic: DType) -> None:
        self._parameters, self._generic = parameters, generic
        self.leaves: dict[str, _Term] = {}

    def of(self, expression: str) -> _Term:
        words, pending = [], c_text.tokens(expression)
        while pending:
            word = pending.pop(0)
            if word == "(" and pending[:2] == ["T", ")"] and "T" not in self._parameters:
                constant, pending = self._leaf("".join(pending[2:3])), pending[3:]
                if constant.is_vector or self._generic.kind != "f":
                    raise _NotPlainError
                text = f"({scalar_type(self._generic)}){constant.text}"
                word = self._named(_Term(text, self._generic, False))
            elif word in self._parameters or not (word in "+-*/()," or _BUILTINS.fullmatch(word)):
                word = self._named(self._leaf(word))
            words.append(word)
        return self._term(ast.parse(" ".join(words), mode="eval").body)

    def _named(self, term: _Term) -> str:
        name = f"leaf{len(self.leaves)}"
        self.leaves[name] = term
        return name

    def _leaf(self, word: str) -> _Term:
        if word in self._parameters and self._parameters[word].kind == "f":
            return _Term(f"{{{list(self._parameters).index(word)}}}", self._parameters[word], True)
        for pattern, dtype in _CONSTANTS.items():
            if pattern.fullmatch(word):
                return _Term(word, dtype, False)
        raise _NotPlainError

    def _term(self, node: ast.expr) -> _Term:
        match node:
            case ast.Name(name) if name in self.leaves:
                return self.leaves[name]
            case ast.UnaryOp(sign, operand):
                term = self._term(operand)
                return term._replace(text=f"({_OPERATORS[type(sign)]}{term.text})")
            case ast.BinOp(left, operator, right):
                terms = [self._term(left), self._term(right)]
                return _joined("", f" {_OPERATORS[type(operator)]} ", terms)
            case ast.Call(ast.Name(name), args):
                return self._call(name, [self._term(arg) for arg in args])
        raise _NotPlainError

    def _call(self, name: str, args: list[_Term]) -> _Term:
        dtypes = {arg.dtype for arg in args if arg.dtype is not None}
        if len(dtypes) != 1:  # Leave the choice among overloads to the compiler.
            raise _NotPlainError
        if name in _REPAIRED and any(arg.is_vector for arg in args):
            if dtypes != {next(iter(self._parameters.values()))}:
                raise _NotPlainError
            name = f"builtin_{name}"
        return _joined(name, ", ", args)


def _joined(function: str, separator: str, terms: list[_Term]) -> _Term:
    """The terms in brackets, in the widest of their types."""
    floats = [term.dtype for term in terms if term.dtype is not None]
    dtype = max(floats, key=lambda each: each.itemsize, default=None)
    is_vector = any(term.is_vector for term in terms)
    texts = [term.vector(dtype) if is_vector and dtype is not None else term.text for term in terms]
    return _Term(f"{function}({separator.join(texts)})", dtype, is_vector)
