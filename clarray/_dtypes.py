"""The dtypes that a ClArray can hold."""

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
NDArray: TypeAlias = np.ndarray[Any, Any]

BOOL: DType = np.dtype(np.bool_)
UINT8: DType = np.dtype(np.uint8)
UINT16: DType = np.dtype(np.uint16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

SUPPORTED: frozenset[DType] = frozenset(
    map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "e", "f", "d", "F", "D"])
)


def is_supported(dtype: DType) -> bool:
    """Whether a ClArray can hold values of this dtype, given in either byte order."""
    return dtype in SUPPORTED or (dtype.kind in "iufc" and dtype.newbyteorder() in SUPPORTED)


def checked(dtype_like: Any) -> DType:
    """The dtype in native byte order, or a TypeError if a ClArray can't hold it."""
    if hasattr(dtype_like, "zero_point"):
        raise TypeError(f"{dtype_like} is only a storage format: compute in floats, then astype()")
    dtype: DType = np.dtype(dtype_like)
    if dtype in SUPPORTED:
        return dtype
    if not is_supported(dtype):
        raise TypeError(
            f"clarray does not support dtype {dtype}: it holds bool, integers, "
            "float16, float32, float64, complex64 and complex128"
        )
    return dtype.newbyteorder()


def real_part(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other dtype is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def computed_as(dtype: DType) -> DType:
    """The dtype that a kernel computes in: few devices have float16 arithmetic."""
    return FLOAT32 if dtype == FLOAT16 else dtype
