"""The least and greatest of some integers, for the checks that the host has to wait for."""

from functools import lru_cache

from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._dtypes import DType
from clarray._rounding import ceil_div
from clarray._target import Target

_PARTS_PER_UNIT = 8


@lru_cache(maxsize=256)
def extremes(dtype: DType, length: int, target: Target) -> tuple[Procedure, int]:
    """Gives a pair of int64 for each part. The number of parts comes with it."""
    builder, group = Builder(target, 1), parts.group_of(target)
    span = parts.span_of(length, _PARTS_PER_UNIT * target.compute_units, 16 * group)
    span = min(span, parts.MAX_SPAN)
    count = ceil_div(length, span)
    builder.launch(
        "interval group extremes",
        dtype,
        {"values": 0, "extremes": builder.out},
        {"length": length, "span": span},
        count * group,
        group,
        **parts.lane_names(dtype, 16),
        **parts.group_names(target, group),
    )
    return builder.finish("extremes"), count
