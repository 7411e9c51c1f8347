"""What the procedures share: how work is cut up, and the names that their kernels expect."""

import numpy as np

from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder
from clarray._dtypes import DType
from clarray._rounding import ceil_div
from clarray._target import Target

UINT32 = np.dtype(np.uint32)
# Positions below this fit 32 bits, with room for a tile of padding.
NARROW_LIMIT = 1 << 31
# The most elements that one group takes, since it counts them in an int.
MAX_SPAN = 1 << 30


def position_type(length: int) -> DType:
    """The unsigned dtype that kernels count this many elements in."""
    return UINT32 if length < NARROW_LIMIT else np.dtype(np.uint64)


def bits_type(dtype: DType) -> DType:
    """A dtype that moves these elements unchanged, on a device without half or double too."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind != "c" else dtype


def compared_as(dtype: DType) -> DType:
    """The `Item` of order.cl, which takes a float16 as its bits."""
    return bits_type(dtype) if dtype == np.float16 else dtype


def span_of(length: int, parts: int, multiple: int) -> int:
    """The length of each of at most this many parts."""
    return ceil_div(length, parts * multiple) * multiple


def group_of(target: Target) -> int:
    """The work-items that share one long part. A CPU's core does best with a part to itself."""
    return target.group_size if target.is_gpu else 1


def group_names(target: Target, group: int = 0) -> dict[str, int | str]:
    """The macros of kernels whose work-items work together."""
    has_ptx = target.has_ptx and (group or target.group_size) >= 32
    # Private arrays stay in registers only in unrolled loops. A CPU driver would just build slowly.
    return {"HAS_PTX": has_ptx, "UNROLL": '_Pragma("unroll")' if has_ptx else ""}


def lane_names(dtype: DType, lanes: int) -> dict[str, int | str]:
    """The macros of kernels that work on `Lanes`: a vector of so many Items, or just one."""
    if lanes == 1:
        names = "Item", "(*(place))", "(*(place) = (lanes))"
    else:
        vector = f"{scalar_type(dtype)}{lanes}"
        names = vector, f"vload{lanes}(0, place)", f"vstore{lanes}(lanes, 0, place)"
    return {"LANES": lanes, **dict(zip(("Lanes", "LOAD(place)", "STORE(lanes, place)"), names))}


def clear(builder: Builder, buffer: int, nbytes: int) -> int:
    """Fill a buffer with zeros, and return it."""
    words = nbytes // UINT32.itemsize
    builder.launch("clear", UINT32, {"words": buffer}, {"count": words}, words)
    return buffer
