"""Surrounding an array with margins."""

import math
from typing import Any

import numpy as np

from clarray._core.array import ClArray
from clarray._core.shell import NoKernel
from clarray._routines.assembly import tile
from clarray._routines.creation import empty
from clarray._routines.manipulation import concatenate, flip
from clarray._routines.operands import along, as_array, leave_to_numpy_if_small
from clarray._routines.registry import implements

__all__ = ["pad"]

# The modes that have kernels, and the keyword that each takes.
_KEYWORDS = {
    "constant": {"constant_values"},
    "edge": set(),
    "empty": set(),
    "reflect": {"reflect_type"},
    "symmetric": {"reflect_type"},
    "wrap": set(),
}


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> ClArray:
    """Ramps, statistics, odd reflections and functions run in NumPy."""
    if mode not in _KEYWORDS or kwargs.get("reflect_type", "even") != "even":
        raise NoKernel
    if unknown := set(kwargs) - _KEYWORDS[mode]:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    source = as_array(array)
    widths = _widths(pad_width, source.ndim)
    shape = [before + length + after for length, (before, after) in zip(source.shape, widths)]
    leave_to_numpy_if_small(math.prod(shape) if source.size else 0, source)
    constants = np.broadcast_to(np.asarray(kwargs.get("constant_values", 0)), (source.ndim, 2))

    result = empty(shape, source.dtype, "F" if source.flags.fnc else "C", device=source.device)
    box = [slice(before, before + length) for length, (before, _) in zip(source.shape, widths)]
    result[tuple(box)] = source
    if mode == "empty":
        return result
    # The filled box grows an axis at a time, so that corners are made from earlier margins.
    for axis, (before, after) in enumerate(widths):
        filled = result[tuple(box)]
        box[axis] = slice(None)
        grown, length = result[tuple(box)], source.shape[axis]
        for (start, stop), constant in zip(
            [(-before, 0), (length, length + after)], constants[axis]
        ):
            if start < stop:
                margin = (
                    constant if mode == "constant" else _margin(filled, axis, start, stop, mode)
                )
                grown[along(axis, before + start, before + stop)] = margin
    return result


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    """How much goes before and after, for each axis."""
    if isinstance(pad_width, dict):
        raise NoKernel
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i":
        raise TypeError("pad_width must be of integral type")
    if (widths < 0).any():
        raise ValueError("pad_width can't contain negative values")
    pairs: list[list[int]] = np.broadcast_to(widths, (ndim, 2)).tolist()
    return pairs


def _margin(source: ClArray, axis: int, start: int, stop: int, mode: str) -> Any:
    """What lies from `start` to `stop` on an axis that continues past one of its ends."""
    length, width, is_before = source.shape[axis], stop - start, start < 0
    if mode == "edge" or length == 1:
        return source[along(axis, 0, 1) if is_before else along(axis, -1)]
    skipped = int(mode == "reflect")  # It doesn't repeat the edge.
    if width <= length - skipped:
        first = source[along(axis, skipped, skipped + width)]
        last = source[along(axis, length - skipped - width, length - skipped)]
        if mode == "wrap":
            return last if is_before else first
        return flip(first if is_before else last, axis)
    # A margin wider than the array is cut from enough copies of one period.
    back = flip(source[along(axis, skipped, length - skipped)], axis)
    period = source if mode == "wrap" else concatenate((source, back), axis)
    offset = start % period.shape[axis]
    copies = math.ceil((offset + width) / period.shape[axis])
    tiled = tile(period, [copies if each == axis else 1 for each in range(source.ndim)])
    return tiled[along(axis, offset, offset + width)]
