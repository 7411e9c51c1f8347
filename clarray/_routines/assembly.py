"""Joining, splitting, repeating and turning."""

import math
import operator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clarray._core.array import ClArray
from clarray._core.nested import leaves
from clarray._core.shell import FasterInNumPy, NoKernel, device_among, is_small_work
from clarray._layout import checked_shape
from clarray._rounding import ceil_div
from clarray._routines.creation import arange, array, ones, zeros
from clarray._routines.manipulation import broadcast_to, concatenate, expand_dims, flip, moveaxis
from clarray._routines.operands import (
    along,
    as_array,
    as_arrays,
    leave_to_numpy_if_small,
    prefer_numpy_on_cpu,
)
from clarray._routines.registry import implements, in_numpy_if_small
from clarray._runtime.device import Device

__all__ = [
    "append",
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block",
    "column_stack",
    "delete",
    "dsplit",
    "dstack",
    "fliplr",
    "flipud",
    "hsplit",
    "hstack",
    "insert",
    "repeat",
    "resize",
    "rollaxis",
    "rot90",
    "split",
    "stack",
    "tile",
    "trim_zeros",
    "unstack",
    "vsplit",
    "vstack",
]

# An array may stand for the sequence of its rows, but each row costs a kernel launch.
_MAX_ROWS_AS_PARTS = 256

# Adding axes


@implements(np.atleast_1d, takes_quantized=True)
def atleast_1d(*arys: Any) -> Any:
    return _one_or_all([_with_rank(x, 1) for x in as_arrays(*arys)])


@implements(np.atleast_2d, takes_quantized=True)
def atleast_2d(*arys: Any) -> Any:
    return _one_or_all([_with_rank(x, 2) for x in as_arrays(*arys)])


@implements(np.atleast_3d, takes_quantized=True)
def atleast_3d(*arys: Any) -> Any:
    return _one_or_all([_with_depth(x) for x in as_arrays(*arys)])


def _with_rank(source: ClArray, ndim: int) -> ClArray:
    return source if source.ndim >= ndim else source[(None,) * (ndim - source.ndim)]


def _with_depth(source: ClArray) -> ClArray:
    return source if source.ndim >= 3 else _with_rank(source, 2)[..., None]


def _one_or_all(arrays: list[ClArray]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


# Joining


@implements(np.stack)
def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> ClArray:
    parts = _parts(arrays)
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    layers = [expand_dims(part, axis) for part in parts]
    return concatenate(layers, axis, out, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> ClArray:
    parts = [_with_rank(part, 1) for part in _parts(tup)]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> ClArray:
    return concatenate([_with_rank(part, 2) for part in _parts(tup)], dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> ClArray:
    return concatenate([_with_depth(part) for part in _parts(tup)], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> ClArray:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in _parts(tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> ClArray:
    return concatenate(as_arrays(arr, values), axis)


@implements(np.block)
@in_numpy_if_small
def block(arrays: Any) -> ClArray:
    depth, blocks = _list_depth(arrays), leaves(arrays)
    if not depth:
        return as_array(arrays).copy()
    return _joined(arrays, depth, max(depth, *map(np.ndim, blocks)), device_among(blocks))


def _parts(arrays: Any) -> list[ClArray]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError("arrays to stack must be passed as a sequence, such as a list or a tuple")
    if is_small_work(leaves(arrays)):
        raise FasterInNumPy
    if not isinstance(arrays, list | tuple) and len(arrays) > _MAX_ROWS_AS_PARTS:
        raise NoKernel
    if not len(arrays):
        raise ValueError("need at least one array to stack")
    return as_arrays(*arrays)


def _list_depth(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("only lists can arrange blocks, not tuples")
    if not isinstance(blocks, list):
        return 0
    depths = set(map(_list_depth, blocks))
    if len(depths) != 1:
        raise ValueError("lists of blocks must be equally deep, and not empty")
    return depths.pop() + 1


def _joined(blocks: Any, depth: int, ndim: int, device: Device | None) -> ClArray:
    if not depth:
        return _with_rank(as_array(blocks, device), ndim)
    return concatenate([_joined(each, depth - 1, ndim, device) for each in blocks], -depth)


# Splitting, into views


@implements(np.unstack, takes_quantized=True)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[ClArray, ...]:
    source = as_array(x)
    if not source.ndim:
        raise ValueError("input array must be at least 1-d")
    return tuple(moveaxis(source, axis, 0))


@implements(np.array_split, takes_quantized=True)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[ClArray]:
    source = as_array(ary)
    length = source.shape[axis]
    if np.ndim(indices_or_sections):
        cuts = [0, *np.asarray(indices_or_sections).tolist(), length]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("the number of sections must be larger than 0")
        least, longer = divmod(length, sections)
        cuts = [0, *accumulate(least + (n < longer) for n in range(sections))]
    return [source[along(axis % source.ndim, start, stop)] for start, stop in pairwise(cuts)]


@implements(np.split, takes_quantized=True)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[ClArray]:
    source = as_array(ary)
    if not np.ndim(indices_or_sections) and source.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(source, indices_or_sections, axis)


@implements(np.hsplit, takes_quantized=True)
def hsplit(ary: Any, indices_or_sections: Any) -> list[ClArray]:
    source = _of_least_rank(ary, 1)
    return split(source, indices_or_sections, min(source.ndim - 1, 1))


@implements(np.vsplit, takes_quantized=True)
def vsplit(ary: Any, indices_or_sections: Any) -> list[ClArray]:
    return split(_of_least_rank(ary, 2), indices_or_sections, 0)


@implements(np.dsplit, takes_quantized=True)
def dsplit(ary: Any, indices_or_sections: Any) -> list[ClArray]:
    return split(_of_least_rank(ary, 3), indices_or_sections, 2)


def _of_least_rank(value: Any, ndim: int) -> ClArray:
    source = as_array(value)
    if source.ndim < ndim:
        raise ValueError(f"the array must have {ndim} or more dimensions, not {source.ndim}")
    return source


# Repeating


@implements(np.tile)
def tile(A: Any, reps: Any) -> ClArray:
    source, counts = as_array(A), checked_shape(reps)
    leave_to_numpy_if_small(source.size * math.prod(counts), source)
    source = _with_rank(source, len(counts))
    counts = (1,) * (source.ndim - len(counts)) + counts
    spread = source[(*(None, slice(None)) * source.ndim, ...)]
    copies = broadcast_to(spread, [n for pair in zip(counts, source.shape) for n in pair])
    return copies.copy().reshape(tuple(map(operator.mul, counts, source.shape)))


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    source = as_array(a)
    if axis is None or not source.ndim:
        source = source.reshape(-1)
    axis = normalize_axis_index(axis or 0, source.ndim)
    if np.shape(repeats) not in ((), (1,)):
        return _repeated_unevenly(source, as_array(repeats, source.device), axis)
    count = np.asarray(repeats).item()
    if type(count) is not int:
        raise NoKernel
    leave_to_numpy_if_small(source.size * count, source)
    before, length, after = source.shape[:axis], source.shape[axis], source.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(source, axis + 1), (*before, length, count, *after))
    return copies.copy().reshape(*before, length * count, *after)


def _repeated_unevenly(source: ClArray, counts: ClArray, axis: int) -> Any:
    prefer_numpy_on_cpu(source)  # One pass there, against a search for every element here.
    leave_to_numpy_if_small(source.size, source, counts)
    if not np.can_cast(counts.dtype, np.intp):
        raise NoKernel
    if counts.shape != (source.shape[axis],):
        raise ValueError(f"{counts.shape} repeats don't match an axis of {source.shape[axis]}")
    if counts.min() < 0:
        raise ValueError("repeats may not contain negative values")
    ends: Any = np.cumsum(counts, dtype=np.intp)
    positions = arange(int(ends[-1]), device=source.device)
    return np.take(source, np.searchsorted(ends, positions, "right"), axis, mode="clip")


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> ClArray:
    source, shape = as_array(a), checked_shape(new_shape)
    size = math.prod(shape)
    if not (size and source.size):
        return zeros(shape, source.dtype, device=source.device)
    return tile(source.reshape(-1)[:size], ceil_div(size, source.size))[:size].reshape(shape)


# Removing and inserting


@implements(np.delete)
@in_numpy_if_small
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    source, axis = _with_axis(arr, axis)
    length = source.shape[axis]
    if isinstance(obj, int | np.integer) and not isinstance(obj, bool):
        position = _position(obj, length, length - 1)
        obj = slice(position, position + 1)
    if isinstance(obj, slice):
        start, stop, step = obj.indices(length)
        if step == 1:
            kept = source[along(axis, stop=start)], source[along(axis, max(start, stop))]
            return concatenate(kept, axis)
    else:
        obj = as_array(obj, source.device)
        if obj.dtype == bool and obj.shape != (length,):
            raise ValueError(f"a mask of shape {obj.shape} doesn't match an axis of {length}")
        if not obj.size:
            return source.copy("A")
    prefer_numpy_on_cpu(source)
    is_kept = ones(length, bool, device=source.device)
    is_kept[obj] = False
    return np.compress(is_kept, source, axis)


@implements(np.insert)
@in_numpy_if_small
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> ClArray:
    """Inserting at one position has kernels; at several, it runs in NumPy."""
    if not isinstance(obj, int | np.integer) or isinstance(obj, bool):
        raise NoKernel
    source, axis = _with_axis(arr, axis)
    length = source.shape[axis]
    position = _position(obj, length, length)
    added = array(values, source.dtype, copy=None, ndmin=source.ndim, device=source.device)
    if added.ndim > source.ndim:
        raise NoKernel
    shape = (*source.shape[:axis], len(added), *source.shape[axis + 1 :])
    added = broadcast_to(moveaxis(added, 0, axis), shape)
    before, after = source[along(axis, stop=position)], source[along(axis, position)]
    return concatenate((before, added, after), axis)


@implements(np.trim_zeros)
@in_numpy_if_small
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> ClArray:
    if not isinstance(filt, ClArray) or not filt.ndim or not filt.size:
        raise NoKernel  # A list gives a list.
    trim = trim.lower()
    if trim not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim must be made of 'f' and 'b', not {trim!r}")
    axes = range(filt.ndim)
    box = [slice(None)] * filt.ndim
    for each in axes if axis is None else normalize_axis_tuple(axis, filt.ndim):
        is_used = filt.any(tuple(other for other in axes if other != each))
        first, last = is_used.argmax(), len(is_used) - is_used[::-1].argmax()
        kept = slice(int(first) if "f" in trim else None, int(last) if "b" in trim else None)
        box[each] = kept if is_used[int(first)] else slice(0)
    return filt[tuple(box)]


def _with_axis(value: Any, axis: int | None) -> tuple[ClArray, int]:
    source = as_array(value)
    if axis is None:
        return source.reshape(-1), 0
    return source, normalize_axis_index(axis, source.ndim)


def _position(index: Any, length: int, last: int) -> int:
    if not -length <= index <= last:
        raise IndexError(f"index {index} is out of bounds for an axis of size {length}")
    return int(index) + length if index < 0 else int(index)


# Turning, into views


@implements(np.fliplr, takes_quantized=True)
def fliplr(m: Any) -> ClArray:
    return flip(_of_least_rank(m, 2), 1)


@implements(np.flipud, takes_quantized=True)
def flipud(m: Any) -> ClArray:
    return flip(_of_least_rank(m, 1), 0)


@implements(np.rot90, takes_quantized=True)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> ClArray:
    return as_array(m)._viewed(lambda each: np.rot90(each, k, axes))


@implements(np.rollaxis, takes_quantized=True)
def rollaxis(a: Any, axis: int, start: int = 0) -> ClArray:
    return as_array(a)._viewed(lambda each: np.rollaxis(each, axis, start))
