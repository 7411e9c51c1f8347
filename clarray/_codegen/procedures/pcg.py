"""NumPy's PCG64 stream."""

from functools import lru_cache

import numpy as np

from clarray._codegen.dialect import Dialect
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._dtypes import UINT64, DType, NDArray
from clarray._rounding import ceil_div
from clarray._target import Target

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_MASK = (1 << 128) - 1
# Jumps of up to 2**_JUMPS steps, which is more than any array holds.
_JUMPS = 40
_PARTS_PER_UNIT = 8


def steps_for(dtype: DType, count: int) -> int:
    """A step gives one number of 64 bits, or two of 32."""
    return count if dtype.itemsize == 8 else ceil_div(count, 2)


def stream(state: int, increment: int, spare: int, offset_and_scale: NDArray) -> NDArray:
    """The kernel's `Stream`, as words."""
    fields = (spare << 128 | state).to_bytes(24, "little") + _jumps(increment)
    return np.frombuffer(fields + offset_and_scale.tobytes(), UINT64)


@lru_cache(maxsize=64)
def _jumps(increment: int) -> bytes:
    jumps, factor, term = [], _MULTIPLIER, increment
    for _ in range(_JUMPS):
        jumps.append((term << 128 | factor).to_bytes(32, "little"))
        factor, term = factor * factor & _MASK, (factor + 1) * term & _MASK
    return b"".join(jumps)


@lru_cache(maxsize=256)
def uniform(dtype: DType, count: int, has_spare: bool, target: Target) -> Procedure:
    """Takes a `stream`, and gives so many floats, or uint32."""
    builder, group = Builder(target, 1), parts.group_of(target)
    steps, at_once = steps_for(dtype, count - has_spare), 1 if target.is_gpu else target.lanes // 2
    span = parts.span_of(steps, _PARTS_PER_UNIT * target.compute_units, 16 * group * at_once)
    span = min(span, parts.MAX_SPAN // 2)
    lanes = at_once * 8 // dtype.itemsize
    builder.launch(
        "pcg",
        dtype,
        {"stream": 0, "results": builder.out},
        {"count": count, "span": span, "has_spare": has_spare},
        ceil_div(steps, span) * group,
        group,
        JUMPS=_JUMPS,
        IS_FLOAT=dtype.kind == "f",
        STEPS=at_once,
        COUNTING=", ".join(map(str, range(1, at_once + 1))),
        Words=Dialect(at_once).type(UINT64),
        TO_LANES=f"convert_{Dialect(lanes).type(dtype)}",
        AS_INTEGERS=f"as_{Dialect(lanes).type(np.dtype(f'i{dtype.itemsize}'))}",
        **parts.lane_names(dtype, lanes),
    )
    return builder.finish("pcg")
