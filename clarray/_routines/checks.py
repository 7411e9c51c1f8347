"""Errors that depend on an array's values. In a compiled operator they rise at each call."""

from functools import partial
from typing import Any

import numpy as np

from clarray._core import algorithms, primitives
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._dtypes import INT64, UINT64, NDArray
from clarray._routines.operands import is_traced


def refuse_if_any(is_wrong: Any, kind: type[Exception], message: str) -> None:
    primitives.require(is_wrong.any().handle, partial(_raise_if_set, kind, message))


def checked_indices(indices: dict[int, ClArray], shape: tuple[int, ...]) -> dict[int, Any]:
    """For each axis, its index as int64 from 0 on; or an IndexError."""
    # As in NumPy, the largest uint64 wrap around to negative numbers.
    signed = {n: x.astype(INT64) if x.dtype == UINT64 else x for n, x in indices.items()}
    signed = {axis: _fetched_if_small(index) for axis, index in signed.items()}
    # All are checked first, since a check may flush, and would store what is made before it.
    negative = [n for n, index in signed.items() if _check_index(index, shape[n], n)]
    return {
        axis: _from_the_start(index, shape[axis]) if axis in negative else _as_int64(index)
        for axis, index in signed.items()
    }


def _fetched_if_small(index: ClArray) -> ClArray:
    """One read then serves the check and all the work on it."""
    handle = index.handle
    is_small = 0 < handle.size < handle.device.min_kernel_size
    if handle.storage is None or handle.storage.is_protected or not is_small:
        return index
    return ClArray._wrap(Handle(handle.device, primitives.to_numpy(handle)))


def _check_index(index: Any, extent: int, axis: int) -> bool:
    """Raise if it is out of range, and otherwise say whether it may count from the end."""
    if not index.size or (index.dtype.kind == "u" and extent >> 8 * index.itemsize):
        return False
    if extent and is_traced(index):
        for extreme in (index.min(), index.max()):
            primitives.require(extreme.astype(INT64).handle, partial(_check_bytes, extent, axis))
        return True
    least, greatest = algorithms.outer_bounds(index.handle)
    if least < 0 or greatest >= extent:  # The cause may lie outside this view.
        least, greatest = algorithms.least_and_greatest(index.handle)
    _check_range(extent, axis, least, greatest)
    return least < 0


def _from_the_start(index: Any, extent: int) -> Any:
    index = _as_int64(index)
    if is_traced(index):  # An operator raises once its kernels have run, so they stay in bounds.
        index = np.clip(index, -extent, extent - 1)
    return np.where(index < 0, index + extent, index)


def _as_int64(index: Any) -> Any:
    return index if index.dtype == INT64 else index.astype(INT64)


def _check_bytes(extent: int, axis: int, data: NDArray) -> None:
    _check_range(extent, axis, data.view(INT64).item())


def _check_range(extent: int, axis: int, *indices: int) -> None:
    for index in indices:
        if not -extent <= index < extent:
            raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")


def _raise_if_set(kind: type[Exception], message: str, flag: NDArray) -> None:
    if flag[0]:
        raise kind(message)
