"""Looking values up in a sorted table."""

from functools import lru_cache

from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.procedures import parts
from clarray._dtypes import FLOAT16, FLOAT64, DType
from clarray._rounding import ceil_div
from clarray._target import Target

# Searches in step thrash a GPU's cache in a table with more bytes than this.
_CACHED_TABLE = 8 << 20


@lru_cache(maxsize=256)
def search(dtype: DType, length: int, count: int, is_right: bool, target: Target) -> Procedure:
    """Takes a table of `length` and `count` values, and gives their places."""
    return _bisecting("search", Builder(target, 2), dtype, length, count, is_right)


@lru_cache(maxsize=256)
def interpolate(length: int, count: int, target: Target) -> Procedure:
    """Takes `length` knots, `count` values and the knots' heights, all float64."""
    return _bisecting("interpolate", Builder(target, 3), FLOAT64, length, count, True, heights=2)


def _bisecting(
    file: str,
    builder: Builder,
    dtype: DType,
    length: int,
    count: int,
    is_right: bool,
    **buffers: int,
) -> Procedure:
    target, is_cached = builder.target, length * dtype.itemsize <= _CACHED_TABLE
    batch = (2 if is_cached else 1) if target.is_gpu else 16
    position = parts.position_type(length)
    has_vectors = dtype.kind != "c" and dtype != FLOAT16 and position == parts.UINT32
    builder.launch(
        f"order bisect {file}",
        parts.compared_as(dtype),
        {"table": 0, "values": 1, "results": builder.out, **buffers},
        {"length": length, "count": count},
        ceil_div(count, batch),
        0 if target.is_gpu else min(target.group_size, 16),
        Position=scalar_type(position),
        IN_VECTORS=has_vectors and not target.is_gpu,
        BATCH=batch,
        RIGHT=is_right,
        IS_HALF=dtype == FLOAT16,
    )
    return builder.finish(file)
