"""Numbers that are arguments of a function being compiled, and so may change between calls.

Arithmetic on them is recorded, to be done again in Python at each call. Any other use pins the
value, and an operator is traced anew when a pinned value changes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clarray._core.nested import leaves, map_leaves

open_ledgers: list[Ledger] = []
"""Those of the traces under way. While there are none, no code need look for traced numbers."""


@dataclass(slots=True)
class _Entry:
    function: Callable[..., Any] | None
    """None for an argument, whose position is then its only operand."""
    operands: tuple[int, ...]
    value: Any
    is_pinned: bool = False


class Ledger:
    """How each of a trace's numbers follows from the arguments."""

    def __init__(self) -> None:
        self.entries: list[_Entry] = []
        self.is_open = True

    def argument(self, position: int, value: Any) -> Any:
        """What the function gets for an argument that is not an array."""
        if type(value) in (int, float, complex) or isinstance(value, np.number):
            return self.add(None, (position,), value)
        if not isinstance(value, Hashable):  # It could change with nobody the wiser.
            raise TypeError(
                f"can't compile for an argument of type {type(value).__name__}: "
                "pass its parts, alone or in a tuple, list or dict"
            )
        self.entries.append(_Entry(None, (position,), value, is_pinned=True))
        return value

    def add(self, function: Any, operands: tuple[int, ...], value: Any) -> TracedNumber:
        self.entries.append(_Entry(function, operands, value))
        return TracedNumber(self, len(self.entries) - 1)

    def evaluate(self, arguments: Sequence[Any]) -> list[Any] | None:
        """Every entry's value for these arguments, or None if the trace does not hold for them."""
        values: list[Any] = []
        for entry in self.entries:
            if entry.function is None:
                value = arguments[entry.operands[0]]
            else:
                try:
                    value = entry.function(*map(values.__getitem__, entry.operands))
                except (ArithmeticError, ValueError):  # A new trace raises it where it belongs.
                    return None
            if type(value) is not type(entry.value):
                return None
            if entry.is_pinned and value is not entry.value and not _is_same(value, entry.value):
                return None
            values.append(value)
        return values


def _is_same(value: Any, other: Any) -> bool:
    if isinstance(value, float | complex | np.inexact):  # NaN is itself, and -0.0 is not 0.0.
        return repr(value) == repr(other)
    return bool(value == other)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.number | np.bool_)


def _arithmetic(function: Callable[..., Any]) -> tuple[Any, Any]:
    def forward(self: TracedNumber, other: Any) -> Any:
        return self.derived(function, self, other) if _is_number(other) else NotImplemented

    def reflected(self: TracedNumber, other: Any) -> Any:
        return self.derived(function, other, self) if _is_number(other) else NotImplemented

    return forward, reflected


def _comparison(function: Callable[..., Any]) -> Any:
    """The answer is pinned, not the number, so that a branch is traced once each way."""
    compare = _arithmetic(function)[0]
    return lambda self, other: pinned(compare(self, other))


def _unary(function: Callable[..., Any]) -> Any:
    return lambda self: self.derived(function, self)


def _conversion(function: Callable[..., Any]) -> Any:
    return lambda self, *options: pinned(self.derived(lambda x: function(x, *options), self))


class TracedNumber:
    __slots__ = ("_ledger", "entry")

    def __init__(self, ledger: Ledger, entry: int) -> None:
        self._ledger, self.entry = ledger, entry

    @property
    def example(self) -> Any:
        """Its value in this trace, of which only the type may be relied on."""
        return self._ledger.entries[self.entry].value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes it for the number that it stands for."""
        return type(self.example)

    def derived(self, function: Callable[..., Any], *operands: Any) -> Any:
        """`function` of these numbers, of which this is one."""
        ledger = self._ledger
        is_own = [type(x) is TracedNumber and x._ledger is ledger for x in operands]
        given = [x.example if own else pinned(x) for x, own in zip(operands, is_own)]
        if not ledger.is_open:
            return function(*given)

        def of_traced(*values: Any) -> Any:
            fresh = iter(values)
            return function(*[next(fresh) if own else x for x, own in zip(given, is_own)])

        entries = tuple(x.entry for x, own in zip(operands, is_own) if own)
        return ledger.add(function if all(is_own) else of_traced, entries, function(*given))

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __and__, __rand__ = _arithmetic(operator.and_)
    __or__, __ror__ = _arithmetic(operator.or_)
    __xor__, __rxor__ = _arithmetic(operator.xor)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift)
    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(abs), _unary(operator.invert)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __bool__, __index__ = _conversion(bool), _conversion(operator.index)
    __int__, __float__, __complex__ = _conversion(int), _conversion(float), _conversion(complex)
    __round__, __trunc__ = _conversion(round), _conversion(math.trunc)
    __floor__, __ceil__ = _conversion(math.floor), _conversion(math.ceil)
    __repr__, __str__, __format__ = _conversion(repr), _conversion(str), _conversion(format)

    def __hash__(self) -> int:
        return hash(pinned(self))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self.example, name)
        if name not in ("dtype", "ndim", "shape", "size"):
            pinned(self)
        return found

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(pinned(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if (
            method == "__call__"
            and not keywords
            and ufunc.nout == 1
            and all(map(_is_number, inputs))
        ):
            return self.derived(ufunc, *inputs)
        if any(hasattr(type(x), "handle") for x in leaves((inputs, keywords))):
            return NotImplemented  # The ClArray takes it as it is.
        inputs, keywords = map_leaves(pinned, (inputs, keywords))
        return getattr(ufunc, method)(*inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(hasattr(each, "handle") for each in types):
            return NotImplemented
        args, kwargs = map_leaves(pinned, (args, kwargs))
        return function(*args, **kwargs)


def pinned(value: Any) -> Any:
    """The plain value, on which the trace now depends. Anything else passes through."""
    if type(value) is not TracedNumber:
        return value
    value._ledger.entries[value.entry].is_pinned |= value._ledger.is_open
    return value.example


def example_of(value: Any) -> Any:
    return value.example if type(value) is TracedNumber else value


def converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """`convert(value)`, done again at each call if the value is traced."""
    return value.derived(convert, value) if type(value) is TracedNumber else convert(value)
