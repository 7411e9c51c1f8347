"""Python's operators, in terms of ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from operator import eq, ne
from typing import Any

import numpy as np

from clarray import _ops as ops
from clarray._core import fallback, ufunc_calls
from clarray._core.numbers import TracedNumber, converted, pinned
from clarray._core.quick_ufuncs import apply, apply_in_place
from clarray._core.shell import ROUTINES, SCALAR_TYPES, Shell, borrow
from clarray._dtypes import SUPPORTED

KNOWN_TYPES = (Shell, np.ndarray, TracedNumber)
"""Any other type that takes part in NumPy's dispatch is left to handle the call itself."""

_Binary = Callable[[Any, Any], Any]
_new, _ndarray = object.__new__, np.ndarray
_SINGLE_RESULT = frozenset(ufunc for ufunc in ops.UFUNCS if ufunc.nout == 1)


def _defers_to(other: Any) -> bool:
    """NumPy's rule for leaving an operator to the other operand."""
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    return bool(getattr(other, "__array_priority__", 0) > 0)


def _is_repetition(ufunc: np.ufunc, array: Shell, other: Any) -> bool:
    """Whether this is like `[0] * n`, which NumPy's scalars leave to the sequence."""
    return (
        ufunc is np.multiply and array.is_scalar and isinstance(other, list | tuple | str | bytes)
    )


def _binary(ufunc: np.ufunc, is_forward: bool = True) -> _Binary:
    def operator(self: Shell, other: Any) -> Any:
        if type(other) is type(self):
            other = other.handle
        elif type(other) is _ndarray and other.dtype in SUPPORTED:
            other = borrow(other, self.handle.device)
        elif type(other) not in SCALAR_TYPES:
            if _defers_to(other) or _is_repetition(ufunc, self, other):
                return NotImplemented
            return ufunc(self, other) if is_forward else ufunc(other, self)
        # As `_wrap_result`, a call to which would be a tenth of the time on small arrays.
        result = _new(type(self))
        handle = result.handle = apply(ufunc, self.handle, other, is_forward)
        result.base, result.is_scalar = None, not (handle.form or handle.host).shape  # type: ignore[union-attr]
        return result

    return operator


def _in_place(ufunc: np.ufunc) -> _Binary:
    def operator(self: Shell, other: Any) -> Any:
        if self.is_scalar:
            return NotImplemented  # Python then rebinds the name, as for any number.
        if type(other) is type(self):
            apply_in_place(ufunc, self.handle, other.handle)
        elif type(other) in SCALAR_TYPES:
            apply_in_place(ufunc, self.handle, other)
        elif type(other) is _ndarray and other.dtype in SUPPORTED:
            apply_in_place(ufunc, self.handle, borrow(other, self.handle.device))
        else:
            return ufunc(self, other, out=(self,))
        return self

    return operator


def _arithmetic(ufunc: np.ufunc) -> tuple[_Binary, _Binary, _Binary]:
    return _binary(ufunc), _binary(ufunc, False), _in_place(ufunc)


def _equality(ufunc: np.ufunc, on_host: _Binary) -> _Binary:
    compare = _binary(ufunc)

    def operator(self: Shell, other: Any) -> Any:
        if other is None or isinstance(other, str | bytes):  # No number equals these.
            answers: Any = np.full_like(self, ufunc is np.not_equal, bool)
            return self._wrap_result(answers.handle)
        try:
            return compare(self, other)
        except TypeError:  # Anything may be asked whether it is equal, whatever its dtype.
            return fallback.run(type(self), ufunc.__name__, on_host, (self, other), {})

    return operator


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    def operator(self: Shell) -> Any:
        return self._wrap_result(apply(ufunc, self.handle, None))

    return operator


def apply_plainly(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    """The short cut for a ufunc of ordinary arrays and numbers. None for any other call."""
    first, other, is_first = inputs[0], inputs[1] if len(inputs) > 1 else None, True
    if type(first) in SCALAR_TYPES or type(first) is _ndarray:
        first, other, is_first = other, first, False
    if not isinstance(first, Shell) or first.is_quantized or ufunc not in _SINGLE_RESULT:
        return None
    if type(other) is type(first):
        other = other.handle
    elif type(other) is _ndarray and other.dtype in SUPPORTED:
        other = borrow(other, first.handle.device)
    elif type(other) not in SCALAR_TYPES and len(inputs) > 1:
        return None
    return first._wrap_result(apply(ufunc, first.handle, other, is_first))


def _special_power(array: Shell, exponent: Any) -> np.ufunc | None:
    """The ufunc that NumPy's `**` uses instead of `power`, with other dtypes or special values."""
    if type(exponent) is int and exponent == 2 and not array.is_scalar:
        return np.square
    if type(exponent) is TracedNumber and pinned(converted(exponent, (2, -1, 0.5).__contains__)):
        return _special_power(array, pinned(exponent))
    if type(exponent) not in (int, float) or array.is_scalar:
        return None
    if array.handle.dtype.kind not in "fc":
        return None
    if type(exponent) is int:
        return np.reciprocal if exponent == -1 else None
    return np.sqrt if exponent == 0.5 else None


_power, _power_in_place = _binary(np.power), _in_place(np.power)


class Operators(Shell):
    __slots__ = ()

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __rpow__ = _binary(np.power, False)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _equality(np.equal, eq), _equality(np.not_equal, ne)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __pow__(self, other: Any) -> Any:
        if (ufunc := _special_power(self, other)) is not None:
            return self._wrap_result(apply(ufunc, self.handle, None))
        return _power(self, other)

    def __ipow__(self, other: Any) -> Any:
        if (ufunc := _special_power(self, other)) is not None:
            apply_in_place(ufunc, self.handle, None)
            return self
        return _power_in_place(self, other)

    def __divmod__(self: Any, other: Any) -> Any:
        return NotImplemented if _defers_to(other) else np.divmod(self, other)

    def __rdivmod__(self: Any, other: Any) -> Any:
        return np.divmod(other, self)

    def __matmul__(self: Any, other: Any) -> Any:
        if type(other) is type(self):
            return ROUTINES[np.matmul](self, other)
        return NotImplemented if _defers_to(other) else np.matmul(self, other)

    def __rmatmul__(self: Any, other: Any) -> Any:
        return np.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> Any:
        product = np.matmul(self, other)
        if product.shape != self.handle.shape:
            raise ValueError(f"the product has shape {product.shape}, so it can't be put in place")
        np.copyto(self, product)
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if (
            not keywords
            and method == "__call__"
            and (result := apply_plainly(ufunc, inputs)) is not None
        ):
            return result
        for operand in (*inputs, *keywords.get("out", ())):
            if hasattr(operand, "__array_ufunc__") and not isinstance(operand, KNOWN_TYPES):
                return NotImplemented  # A pandas or xarray object wraps the result itself.
        for name in ("array", "indices"):  # NumPy passes these twice if they were given by name.
            keywords.pop(name, None)
        return ufunc_calls.dispatch(type(self), ufunc, method, inputs, keywords)
