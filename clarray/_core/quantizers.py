"""The arithmetic between float32 values and their codes, each way as one operation to record."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from clarray._core.functions import Formula
from clarray._dtypes import FLOAT32, DType, NDArray
from clarray._ops import SLOW, Op

# Adding this and truncating rounds ties away from zero. Adding 0.5 would round this very number up.
_BELOW_HALF = np.nextafter(np.float32(0.5), np.float32(0))


@lru_cache(maxsize=256)
def zero_and_limits(storage: DType, zero_point: int) -> tuple[np.float32, ...]:
    """The last three operands of a quantizer."""
    limits = np.iinfo(storage)
    return tuple(map(np.float32, (zero_point, limits.min, limits.max)))


def _quantizer(rounded: str, round_on_host: Callable[[NDArray], NDArray]) -> Formula:
    """From values, scales, a zero point and limits to whole numbers. NaN gets the zero point."""
    steps = rounded.replace("STEPS", "({0} / {1})")
    op = Op(
        "quantize",
        {"f": f"fmin(fmax((isnan({{0}}) ? K(0) : {steps}) + {{2}}, {{3}}), {{4}})"},
        2 * SLOW,
    )
    return Formula(op, partial(_quantize_on_host, round_on_host), (FLOAT32,), nin=5)


def _quantize_on_host(
    rounded: Callable[[NDArray], NDArray],
    values: NDArray,
    scales: NDArray,
    zero_point: NDArray,
    least: NDArray,
    greatest: NDArray,
) -> NDArray:
    steps = np.where(np.isnan(values), 0, rounded(values / scales))
    codes: NDArray = np.minimum(np.maximum(steps + zero_point, least), greatest)
    return codes


QUANTIZE = {
    "even": _quantizer("rint(STEPS)", np.rint),
    "away": _quantizer(
        f"trunc(STEPS + copysign(K({float(_BELOW_HALF)}), {{0}}))",
        lambda steps: np.trunc(steps + np.copysign(_BELOW_HALF, steps)),
    ),
}
"""By how ties are rounded."""

DEQUANTIZE = Formula(
    Op("dequantize", {"f": "({0} - {2}) * {1}"}, cost=2),
    lambda codes, scales, zero_point: (codes - zero_point) * scales,
    (FLOAT32,),
    nin=3,
)
