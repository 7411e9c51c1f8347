"""Uniform floats from one of NumPy's PCG64 generators, drawn on the device."""

import math
from typing import Any

import numpy as np

from clarray._codegen.procedures import pcg
from clarray._core import calls
from clarray._core.array import ClArray
from clarray._core.shell import borrow
from clarray._dtypes import FLOAT32, DType
from clarray._layout import Shape, dense
from clarray._runtime.device import default_device

# Seeding takes longer than all the rest.
_ANY_SEEDS = np.random.SeedSequence(0)


def uniform(
    source: np.random.PCG64, shape: Shape, dtype: DType, low: float, width: float
) -> ClArray:
    """`low + width * Generator(source).random(shape, dtype)`."""
    device, count, layout = default_device(), math.prod(shape), dense(dtype, shape)
    device.queue.pool.check_size(layout.nbytes)
    with source.lock:
        before = source.state
        has_spare = dtype == FLOAT32 and bool(before["has_uint32"])
        source.state = _state_after(before, dtype, count - has_spare)
    state, increment = before["state"]["state"], before["state"]["inc"]
    stream = pcg.stream(state, increment, before["uinteger"], np.array([low, width], dtype))
    procedure = pcg.uniform(dtype, count, has_spare, device.target)
    return ClArray._wrap(calls.call(procedure, [calls.in_c_order(borrow(stream, device))], layout))


def _state_after(before: Any, dtype: DType, count: int) -> Any:
    """Once so many floats have been made from new steps.

    It works on a copy, since NumPy's methods take the generator's lock, which the caller holds.
    """
    copy, steps = np.random.PCG64(_ANY_SEEDS), pcg.steps_for(dtype, count)
    copy.state = before
    if dtype != FLOAT32:
        return {**before, "state": copy.advance(steps).state["state"]}  # It drops a spare half.
    # The last step is NumPy's, so that it keeps that step's upper half.
    np.random.Generator(copy.advance(steps - 1)).random(2 - count % 2, dtype)
    return copy.state
