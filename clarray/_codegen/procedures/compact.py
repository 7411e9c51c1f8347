"""Reading and writing by a mask: count the true elements in each part, then move its share."""

from functools import lru_cache

from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._dtypes import INT64, UINT8, DType
from clarray._rounding import ceil_div
from clarray._target import Target

_PARTS_PER_UNIT = 16


def part_count(length: int, target: Target) -> int:
    return ceil_div(length, _span(length, target))


@lru_cache(maxsize=256)
def count_true(length: int, target: Target) -> Procedure:
    """Takes a mask, and gives an int64 for each part."""
    builder = Builder(target, 1)
    _launch(builder, "mask_count", UINT8, {"mask": 0, "counts": builder.out}, length)
    return builder.finish("count_true")


@lru_cache(maxsize=256)
def compact(dtype: DType | None, length: int, target: Target) -> Procedure:
    """Takes a mask, its counts and values of `dtype`. With no values it gives positions."""
    builder = Builder(target, 2 if dtype is None else 3)
    buffers = {"mask": 0, "counts": 1, "wide": 2, "narrow": builder.out}
    item = INT64 if dtype is None else parts.bits_type(dtype)
    _launch(builder, "compact", item, buffers, length, POSITIONS=dtype is None, SPREADS=False)
    return builder.finish("compact")


@lru_cache(maxsize=256)
def spread(dtype: DType, length: int, target: Target) -> Procedure:
    """Takes a mask, its counts and a value for each true element, and updates those places."""
    builder = Builder(target, 3)
    buffers = {"mask": 0, "counts": 1, "wide": builder.out, "narrow": 2}
    _launch(builder, "compact", parts.bits_type(dtype), buffers, length, SPREADS=True)
    return builder.finish("spread")


def _span(length: int, target: Target) -> int:
    return parts.span_of(
        length, _PARTS_PER_UNIT * target.compute_units, 16 * parts.group_of(target)
    )


def _launch(
    builder: Builder, file: str, dtype: DType, buffers: dict[str, int], length: int, **names: int
) -> None:
    target, group = builder.target, parts.group_of(builder.target)
    builder.launch(
        f"tally group mask {file}",
        dtype,
        buffers,
        {"length": length, "span": _span(length, target)},
        part_count(length, target) * group,
        group,
        Position=scalar_type(parts.position_type(length)),
        **parts.group_names(target, group),
        **names,
    )
