"""NumPy's PCG64 stream of uniform floats, computed on the device.

The state s advances to `a*s + c`, modulo 2**128. With d as its next increase and
`G(n) = 1 + a + ... + a**(n-1)`, it is `s + G(n)*d` after n steps, and d has become `a**n * d`. So
the draws are laid out in rows: the host finds each row's s and d, and an element then costs one
multiplication by its column's G. The few that fill no row are drawn by NumPy.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from clarray._core.array import ClArray
from clarray._dtypes import FLOAT32, UINT64, DType
from clarray._routines.creation import asarray, empty
from clarray._routines.random_bits import multiply_high, unit_floats

ROW = 2048
"""The steps in a row. Its table of G, 32 KB, stays in a core's first cache."""

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_MODULUS = 1 << 128


@dataclass(frozen=True)
class _Wide:
    """An array of 128-bit unsigned integers."""

    high: Any
    low: Any

    @classmethod
    def of(cls, number: int) -> _Wide:
        return cls(*(np.array([half], UINT64) for half in divmod(number % _MODULUS, 1 << 64)))

    def __add__(self, other: _Wide) -> _Wide:
        low = self.low + other.low
        return _Wide(self.high + other.high + (low < self.low), low)

    def __mul__(self, other: _Wide) -> _Wide:
        crossed = self.high * other.low + self.low * other.high
        return _Wide(multiply_high(self.low, other.low) + crossed, self.low * other.low)

    def __getitem__(self, key: Any) -> _Wide:
        return _Wide(self.high[key], self.low[key])


def uniform(
    source: np.random.PCG64, shape: tuple[int, ...], dtype: DType, low: float, width: float
) -> ClArray:
    """`low + width * Generator(source).random(shape, dtype)`, for more than two rows of draws."""
    result = empty(shape, dtype)
    flat = result.reshape(-1)
    per_row = ROW * (2 if dtype == FLOAT32 else 1)  # A step gives two float32, the low half first.
    # NumPy's draws take the source's lock, so they are made on a copy while we hold it.
    copy = np.random.PCG64(0)
    on_host = np.random.Generator(copy)
    with source.lock:
        copy.state = source.state
        head = on_host.random(copy.state["has_uint32"] if dtype == FLOAT32 else 0, dtype)
        rows = (flat.size - head.size - 1) // per_row
        before = copy.state
        copy.advance(rows * ROW)
        copy.state = {**before, "state": copy.state["state"]}  # `advance` drops a spare half.
        tail = on_host.random(flat.size - head.size - rows * per_row, dtype)
        source.state = copy.state

    def place(draws: Any, start: int) -> None:
        scaled = draws if (low, width) == (0, 1) else low + width * draws
        flat[start : start + draws.size].reshape(draws.shape)[...] = scaled

    place(_floats(_outputs(**before["state"], rows=rows), dtype), head.size)
    place(tail, flat.size - tail.size)
    if head.size:
        place(head, 0)
    return result


def _floats(outputs: Any, dtype: DType) -> Any:
    if dtype == FLOAT32:
        outputs = outputs[..., None] << np.array([32, 0], UINT64)
    return unit_floats(outputs, dtype)


def _outputs(state: int, inc: int, rows: int) -> Any:
    """The next outputs from this state, 64 bits each, in rows."""
    increase = (_MULTIPLIER - 1) * state + inc
    moved = _sums(ROW, 1 << rows.bit_length())[:rows, None] * _Wide.of(increase)
    starts = _Wide.of(state) + moved
    increases = _Wide.of(increase) + _Wide.of(_MULTIPLIER - 1) * moved
    on_device = _Wide(asarray(increases.high), asarray(increases.low))
    states = on_device * _sums(1, 2 * ROW)[1 : ROW + 1] + starts
    folded, distance = states.high ^ states.low, states.high >> 58
    return folded >> distance | folded << (-distance & 63)


@cache
def _sums(stride: int, count: int) -> _Wide:
    """G(0), G(stride), G(2*stride) and so on. The count is a power of two."""
    if count == 1:
        return _Wide.of(0)
    first, steps = _sums(stride, count // 2), stride * count // 2
    # G(n) is (a**n - 1) / (a - 1), and the larger modulus keeps that division exact.
    power = pow(_MULTIPLIER, steps, _MODULUS * (_MULTIPLIER - 1))
    second = _Wide.of((power - 1) // (_MULTIPLIER - 1)) + _Wide.of(power) * first
    return _Wide(np.append(first.high, second.high), np.append(first.low, second.low))
