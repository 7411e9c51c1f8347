"""Draws from one of NumPy's PCG64 generators, made on the device."""

import math
from typing import Any

import numpy as np

from clarray._codegen.procedures import pcg
from clarray._core import calls
from clarray._core.array import ClArray
from clarray._core.shell import borrow
from clarray._dtypes import FLOAT32, UINT64, DType
from clarray._layout import Shape, dense
from clarray._routines.creation import empty
from clarray._runtime.selection import default_device

MIN_DRAWS = 24_576
"""NumPy makes fewer than this sooner than a kernel could start."""

_UINT32 = np.dtype(np.uint32)
# Seeding takes longer than all the rest.
_ANY_SEEDS = np.random.SeedSequence(0)


def uniform(
    source: np.random.BitGenerator, shape: Shape, dtype: DType, low: float = 0, width: float = 1
) -> ClArray:
    """`low + width * Generator(source).random(shape, dtype)`. As uint32, the bare bits."""
    device, count, layout = default_device(), math.prod(shape), dense(dtype, shape)
    device.queue.pool.check_size(layout.nbytes)
    with source.lock:
        before: Any = source.state
        has_spare = dtype.itemsize == 4 and bool(before["has_uint32"])
        source.state = _state_after(before, dtype, count - has_spare)
    state, increment = before["state"]["state"], before["state"]["inc"]
    stream = pcg.stream(state, increment, before["uinteger"], np.array([low, width], dtype))
    procedure = pcg.uniform(dtype, count, has_spare, device.target)
    return ClArray._wrap(calls.call(procedure, [calls.in_c_order(borrow(stream, device))], layout))


def integers(
    source: np.random.BitGenerator, shape: Shape, dtype: DType, low: int, span: int
) -> ClArray:
    """`Generator(source).integers(low, low + span, shape, dtype)`, for 1 < span < 2**32.

    NumPy scales 32 bits by Lemire's method, which rejects a few. Each round here draws as many as
    are still wanted, and so never takes more from the stream than NumPy would.
    """
    result = empty(shape, dtype)
    rest: Any = result.reshape(-1)
    threshold = 2**32 % span
    while rest.size >= MIN_DRAWS:
        bits: Any = uniform(source, rest.shape, _UINT32)
        bits = bits[bits * span >= threshold] if threshold else bits
        rest[: bits.size] = (bits.astype(UINT64) * span >> 32) + low % 2**64
        rest = rest[bits.size :]
    rest[...] = np.random.Generator(source).integers(low, low + span, rest.size, dtype)
    return result


def _state_after(before: Any, dtype: DType, count: int) -> Any:
    """Once so many numbers have been made from new steps.

    It works on a copy, since NumPy's methods take the generator's lock, which the caller holds.
    """
    copy, steps = np.random.PCG64(_ANY_SEEDS), pcg.steps_for(dtype, count)
    copy.state = before
    if dtype.itemsize == 8:
        return {**before, "state": copy.advance(steps).state["state"]}  # It drops a spare half.
    # The last step is NumPy's, so that it keeps that step's upper half.
    np.random.Generator(copy.advance(steps - 1)).random(2 - count % 2, FLOAT32)
    return copy.state
