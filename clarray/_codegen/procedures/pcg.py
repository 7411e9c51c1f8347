"""NumPy's PCG64 stream."""

from functools import cache, lru_cache

import numpy as np

from clarray._codegen.dialect import Dialect
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._dtypes import UINT64, DType
from clarray._rounding import ceil_div
from clarray._target import Target

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
MODULUS = 1 << 128
_WIDE_NUMBERS = ("state_low", "state_high", "increment_low", "increment_high")
STREAM = dict.fromkeys((*_WIDE_NUMBERS, "spare", "first_word", "offset", "scale"), 0)
"""The numbers that begin a kernel's arguments, for `with_stream` to fill in."""
# Numbers of steps have so many digits, which is more than any array needs.
_PLACES, _DIGIT_BITS = 8, 5
_PARTS_PER_UNIT = 8


@cache
def _leaps() -> list[list[tuple[int, int]]]:
    """The `factor` and `sum` of each Leap."""
    places, factor, total = [], MULTIPLIER, 1
    for _ in range(_PLACES):
        leaps = [(1, 0)]
        for _ in range(1 << _DIGIT_BITS):
            leaps.append(
                (leaps[-1][0] * factor % MODULUS, (leaps[-1][1] * factor + total) % MODULUS)
            )
        factor, total = leaps.pop()
        places.append(leaps)
    return places


def leaps() -> bytes:
    """The kernels' `Leaps`, with which their tables begin."""
    return b"".join(n.to_bytes(16, "little") for place in _leaps() for leap in place for n in leap)


def state_after(state: int, increment: int, steps: int) -> int:
    for place in _leaps():
        steps, digit = divmod(steps, 1 << _DIGIT_BITS)
        if digit:
            factor, total = place[digit]
            state = (state * factor + total * increment) % MODULUS
    return state


def output_of(state: int) -> int:
    bits = (state >> 64 ^ state) % 2**64
    return ((bits << 64 | bits) >> (state >> 122)) % 2**64


def with_stream(procedure: Procedure, stream: bytes) -> Procedure:
    """For one call ahead of the tape. An argument reaches a GPU sooner than a buffer would."""
    (kernel,) = procedure.kernels
    kernel = kernel._replace(sizes=stream + kernel.sizes[len(stream) :])
    return Procedure(procedure.name, (kernel,), ())


def names(target: Target, states: int = 1, stride: int = 1) -> dict[str, int | str]:
    """The macros of pcg.cl, for so many states in a vector. `STRIDE` is a Leap."""
    return {
        "PLACES": _PLACES,
        "DIGIT_BITS": _DIGIT_BITS,
        "ONE_STEP": _leap_text(1),
        "STRIDE": _leap_text(stride),
        "Words": Dialect(states).type(UINT64),
        **parts.group_names(target, parts.group_of(target)),
    }


def _leap_text(steps: int) -> str:
    numbers = state_after(1, 0, steps), state_after(0, 1, steps)
    return ", ".join(f"{n % 2**64:#x}ul, {n >> 64:#x}ul" for n in numbers)


@lru_cache(maxsize=256)
def uniform(dtype: DType, count: int, target: Target) -> Procedure:
    """Takes the `leaps`, and `with_stream` gives so many floats, or uint32."""
    builder, group = Builder(target, 1), parts.group_of(target)
    steps, at_once = ceil_div(count, 8 // dtype.itemsize), 1 if target.is_gpu else target.lanes // 2
    span = parts.span_of(steps, _PARTS_PER_UNIT * target.compute_units, 4 * group * at_once)
    span = min(span, parts.MAX_SPAN // 2)
    lanes = at_once * 8 // dtype.itemsize
    builder.launch(
        "pcg pcg_uniform",
        dtype,
        {"tables": 0, "results": builder.out},
        {**STREAM, "count": count, "span": span},
        ceil_div(steps, span) * group,
        group,
        IS_FLOAT=dtype.kind == "f",
        STEPS=at_once,
        COUNTING=", ".join(map(str, range(at_once))),
        TO_LANES=f"convert_{Dialect(lanes).type(dtype)}",
        AS_INTEGERS=f"as_{Dialect(lanes).type(np.dtype(f'i{dtype.itemsize}'))}",
        **names(target, at_once, group * at_once),
        **parts.lane_names(dtype, lanes),
    )
    return builder.finish("pcg")
