"""Changing shape and position. All but `roll` and `concatenate` make views where NumPy does."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clarray._core import elementwise, host, primitives
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._core.shell import NoKernel, device_among, handle_of
from clarray._dtypes import checked
from clarray._layout import broadcast_shapes, common_order, dense
from clarray._routines.creation import asarray
from clarray._routines.registry import implements

__all__ = [
    "broadcast_arrays",
    "broadcast_to",
    "concatenate",
    "diagonal",
    "expand_dims",
    "flip",
    "imag",
    "matrix_transpose",
    "moveaxis",
    "ravel",
    "real",
    "reshape",
    "roll",
    "squeeze",
    "swapaxes",
    "transpose",
]


@implements(np.reshape, takes_quantized=True)
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> ClArray:
    return _keeping_scalars(a).reshape(shape, order=order, copy=copy)


@implements(np.ravel, takes_quantized=True)
def ravel(a: Any, order: str = "C") -> ClArray:
    return asarray(a).ravel(order)


@implements(np.transpose, takes_quantized=True)
def transpose(a: Any, axes: Any = None) -> ClArray:
    return _keeping_scalars(a).transpose(axes)


@implements(np.matrix_transpose, takes_quantized=True)
def matrix_transpose(x: Any, /) -> ClArray:
    return asarray(x).mT


@implements(np.swapaxes, takes_quantized=True)
def swapaxes(a: Any, axis1: int, axis2: int) -> ClArray:
    return asarray(a).swapaxes(axis1, axis2)


@implements(np.moveaxis, takes_quantized=True)
def moveaxis(a: Any, source: Any, destination: Any) -> ClArray:
    return asarray(a)._viewed(lambda each: np.moveaxis(each, source, destination))


@implements(np.squeeze, takes_quantized=True)
def squeeze(a: Any, axis: Any = None) -> ClArray:
    return _keeping_scalars(a).squeeze(axis)


@implements(np.expand_dims, takes_quantized=True)
def expand_dims(a: Any, axis: Any) -> ClArray:
    return asarray(a)._viewed(lambda each: np.expand_dims(each, axis))


@implements(np.diagonal, takes_quantized=True)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ClArray:
    return asarray(a).diagonal(offset, axis1, axis2)


@implements(np.flip, takes_quantized=True)
def flip(m: Any, axis: Any = None) -> ClArray:
    source = asarray(m)
    axes = range(source.ndim) if axis is None else normalize_axis_tuple(axis, source.ndim)
    return source[tuple(slice(None, None, -1 if n in axes else 1) for n in range(source.ndim))]


@implements(np.broadcast_to, takes_quantized=True)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> ClArray:
    return asarray(array)._viewed(lambda each: np.broadcast_to(each, shape))


@implements(np.broadcast_arrays, takes_quantized=True)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[ClArray, ...]:
    device = device_among(args)
    arrays = [asarray(x, device=None if isinstance(x, ClArray) else device) for x in args]
    shape = broadcast_shapes(*(each.shape for each in arrays))
    return tuple(each if each.shape == shape else broadcast_to(each, shape) for each in arrays)


@implements(np.real, takes_quantized=True)
def real(val: Any) -> ClArray:
    return _keeping_scalars(val).real


@implements(np.imag, takes_quantized=True)
def imag(val: Any) -> ClArray:
    return _keeping_scalars(val).imag


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> ClArray:
    source = asarray(a)
    if axis is None:
        return roll(source.ravel(), shift, 0).reshape(source.shape)
    if type(shift) is int and type(axis) is int:
        pairs = [(shift, *normalize_axis_tuple(axis, source.ndim))]
    else:
        paired = np.broadcast(shift, normalize_axis_tuple(axis, source.ndim, allow_duplicate=True))
        if paired.ndim > 1:
            raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
        pairs = list(paired)
    shifts = [0] * source.ndim
    for distance, along in pairs:
        shifts[along] += int(distance)
    return ClArray._wrap(primitives.roll(source.handle, tuple(shifts)))


@implements(np.concatenate)
def concatenate(
    arrays: Any,
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> ClArray:
    """Each part is written into its sub-tensor of the result, by its producer if it is pending."""
    if not isinstance(arrays, list | tuple) or not arrays:
        raise NoKernel
    if not all(
        isinstance(x, ClArray) or (type(x) is np.ndarray and x.dtype.kind in "biufc")
        for x in arrays
    ):
        raise NoKernel
    device = elementwise.device_of([x.handle for x in (*arrays, out) if isinstance(x, ClArray)])
    parts = [handle_of(x.ravel() if axis is None else x, device) for x in arrays]
    along = 0 if axis is None else axis
    if out is not None:
        if dtype is not None or not _can_fill_in_turn(out, parts):
            raise NoKernel
        dtype = out.dtype
    elif host.prefers_host(device, max(part.size for part in parts), parts, None):

        def join(*each: Any) -> Any:
            return np.concatenate(each, along, dtype=dtype, casting=casting)

        return ClArray._wrap(host.run(device, join, parts)[0])
    first = parts[0].shape
    if not first:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    along = normalize_axis_index(along, len(first))
    before, after = first[:along], first[along + 1 :]
    kind = checked(np.result_type(*(part.dtype for part in parts)) if dtype is None else dtype)
    for part in parts:
        if len(part.shape) != len(first) or part.shape != (*before, part.shape[along], *after):
            raise ValueError(f"shapes {first} and {part.shape} differ outside axis {along}")
    shape = (*before, sum(part.shape[along] for part in parts), *after)
    if out is not None and out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    for part in parts:
        if not np.can_cast(part.dtype, kind, casting):
            raise TypeError(f"cannot cast from {part.dtype} to {kind} under the rule {casting!r}")
    order = common_order([part.layout.broadcast_to(part.shape) for part in parts], len(shape))
    layout = dense(kind, shape, order)
    result: ClArray = ClArray._wrap(primitives.empty(device, layout)) if out is None else out
    start = 0
    for part in parts:
        stop = start + part.shape[along]
        if part.size:
            elementwise.assign(result[(slice(None),) * along + (slice(start, stop),)].handle, part)
        start = stop
    return result


def _can_fill_in_turn(out: Any, parts: list[Handle]) -> bool:
    """Whether it is a large array, and writing one part into it can change no other."""
    if type(out) is not ClArray or (target := out.handle).storage is None:
        return False
    is_small = max(part.size for part in parts) < target.device.min_kernel_size
    return not (is_small or any(x.storage is target.storage or x.aliases(target) for x in parts))


def _keeping_scalars(value: Any) -> ClArray:
    if isinstance(value, ClArray):
        return value
    return asarray(value)[()] if np.isscalar(value) else asarray(value)
