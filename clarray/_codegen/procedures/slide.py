"""Correlating a signal with weights."""

from functools import lru_cache
from typing import NamedTuple

from clarray import _ops as ops
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._dtypes import DType
from clarray._rounding import ceil_div
from clarray._target import Target

# The bytes of sums that a work-item keeps in registers.
_GPU_BYTES, _CPU_BYTES = 32, 256


class Windows(NamedTuple):
    """A `number` of windows of `width`, from so many elements `before` a signal of `length`."""

    length: int
    width: int
    before: int
    number: int


@lru_cache(maxsize=256)
def slide(dtype: DType, windows: Windows, target: Target) -> Procedure:
    """Takes the signal and the weights, and gives their dot product for each window."""
    builder, group = Builder(target, 2), parts.group_of(target)
    lanes = 1 if target.is_gpu or dtype.kind in "bc" else target.lanes
    sums = max((_GPU_BYTES if target.is_gpu else _CPU_BYTES) // (max(dtype.itemsize, 4) * lanes), 1)
    if dtype.kind == "i":  # Only unsigned vectors are sure to wrap around.
        dtype = parts.bits_type(dtype)
    builder.launch(
        "slide",
        dtype,
        {"signal": 0, "weights": 1, "results": builder.out},
        windows._asdict(),
        ceil_div(windows.number, sums * lanes * group) * group,
        group,
        SUMS=sums,
        plus=ops.ADD,
        times=ops.MULTIPLY,
        **parts.lane_names(dtype, lanes),
    )
    return builder.finish("slide", suits_any_data=True)
