"""The arithmetic on uint64 behind `fast_rng`, alike on ndarrays and on ClArrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clarray import _ops as ops
from clarray._core import elementwise
from clarray._core.array import ClArray
from clarray._core.functions import Formula
from clarray._core.numbers import open_ledgers
from clarray._core.shell import operands_of
from clarray._dtypes import FLOAT32, UINT64, DType, NDArray
from clarray._engine.tape import tape_of
from clarray._runtime.selection import default_device

_LOW_HALF = 0xFFFFFFFF
_THREEFRY_PARITY = 0x1BD11BDA
_THREEFRY_ROTATIONS = ((17, 29, 16, 24), (13, 15, 26, 6))
"""For the even stages and the odd ones."""
# Up to so many counters, arithmetic on one long Python integer beats NumPy's calls.
_FEW = 256


def refuse_in_trace() -> None:
    """An operator would give the same numbers in every call."""
    if open_ledgers:
        advice = "Draw random numbers outside the function, and pass them as an argument."
        tape_of(default_device()).refuse_in_trace(advice)


def threefry(counters: Any, key: int) -> Any:
    """64 random bits for each counter, by Threefry-2x32-20."""
    return _apply(_THREEFRY, counters, np.uint64(key))


def multiply_high(a: Any, b: Any) -> Any:
    """The upper 64 bits of the 128-bit product."""
    return _apply(_MULTIPLY_HIGH, a, b)


def unit_floats(bits: Any, dtype: DType) -> Any:
    """Floats in [0, 1), made exactly from as many of the top bits as the dtype can hold."""
    digits = 24 if dtype == FLOAT32 else 53
    # CPUs convert signed integers of the float's own width the fastest.
    whole = _apply(_TOP_BITS[digits], bits).astype(f"i{dtype.itemsize}")
    return whole.astype(dtype) * 2.0**-digits


def _apply(formula: Formula, *operands: Any) -> Any:
    if not any(isinstance(x, ClArray) for x in operands):
        return formula.on_host(*operands)
    return ClArray._wrap_result(elementwise.call(formula, operands_of(operands))[0])


def _threefry_on_host(counters: NDArray, key: NDArray) -> NDArray:
    if counters.size > _FEW:
        halves = counters.astype(np.uint32), (counters >> 32).astype(np.uint32)
        x, y = _threefry_rounds(*halves, int(key), 1, lambda words: words)
        bits: NDArray = y.astype(UINT64) << 32 | x
        return bits
    # Each word has 64 bits of the integer, which leaves room for what it carries or shifts out.
    packed = int.from_bytes(counters.tobytes(), "little")
    ones = int.from_bytes((1).to_bytes(8, "little") * counters.size, "little")
    trim = (ones * _LOW_HALF).__and__
    x, y = _threefry_rounds(trim(packed), trim(packed >> 32), int(key), ones, trim)
    data = bytearray((y << 32 | x).to_bytes(counters.nbytes, "little"))
    return np.frombuffer(data, UINT64).reshape(counters.shape)


def _threefry_rounds(x: Any, y: Any, key: int, ones: int, trim: Callable[[Any], Any]) -> Any:
    """For many words at once. `ones` holds a 1 for each, and `trim` cuts each to 32 bits."""
    keys = [key & _LOW_HALF, key >> 32]
    keys.append(keys[0] ^ keys[1] ^ _THREEFRY_PARITY)
    x, y = x + keys[0] * ones, trim(y + keys[1] * ones)
    for stage in range(1, 6):
        for distance in _THREEFRY_ROTATIONS[stage % 2]:
            x += y
            y = trim((y << distance | y >> (32 - distance)) ^ x)
        x += keys[stage % 3] * ones
        y = trim(y + ((keys[(stage + 1) % 3] + stage) & _LOW_HALF) * ones)
    return trim(x), y


def _top_bits(count: int) -> Formula:
    return Formula(ops.TOP_BITS[count], lambda bits: bits >> (64 - count), (UINT64,))


def _multiply_high_on_host(a: NDArray, b: NDArray) -> NDArray:
    a_high, a_low, b_high, b_low = a >> 32, a & _LOW_HALF, b >> 32, b & _LOW_HALF
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & _LOW_HALF)
    product: NDArray = a_high * b_high + (first >> 32) + (second >> 32)
    return product


_THREEFRY = Formula(ops.THREEFRY, _threefry_on_host, (UINT64,), nin=2)
_TOP_BITS = {count: _top_bits(count) for count in ops.TOP_BITS}
_MULTIPLY_HIGH = Formula(ops.MULTIPLY_HIGH, _multiply_high_on_host, (UINT64,), nin=2)
