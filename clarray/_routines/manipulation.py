"""Changing shape and position. All but `roll` make views where NumPy does."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core import primitives
from clarray._core.array import ClArray
from clarray._core.shell import device_among
from clarray._routines.creation import asarray
from clarray._routines.registry import implements

__all__ = [
    "broadcast_arrays",
    "broadcast_to",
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


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> ClArray:
    return _keeping_scalars(a).reshape(shape, order=order, copy=copy)


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> ClArray:
    return asarray(a).ravel(order)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> ClArray:
    return _keeping_scalars(a).transpose(axes)


@implements(np.matrix_transpose)
def matrix_transpose(x: Any, /) -> ClArray:
    return asarray(x).mT


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> ClArray:
    return asarray(a).swapaxes(axis1, axis2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> ClArray:
    return asarray(a)._viewed(lambda each: np.moveaxis(each, source, destination))


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> ClArray:
    return _keeping_scalars(a).squeeze(axis)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> ClArray:
    return asarray(a)._viewed(lambda each: np.expand_dims(each, axis))


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ClArray:
    return asarray(a).diagonal(offset, axis1, axis2)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> ClArray:
    source = asarray(m)
    axes = range(source.ndim) if axis is None else normalize_axis_tuple(axis, source.ndim)
    return source[tuple(slice(None, None, -1 if n in axes else 1) for n in range(source.ndim))]


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> ClArray:
    return asarray(array)._viewed(lambda each: np.broadcast_to(each, shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[ClArray, ...]:
    device = device_among(args)
    arrays = [asarray(x, device=None if isinstance(x, ClArray) else device) for x in args]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    return tuple(each if each.shape == shape else broadcast_to(each, shape) for each in arrays)


@implements(np.real)
def real(val: Any) -> ClArray:
    return _keeping_scalars(val).real


@implements(np.imag)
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


def _keeping_scalars(value: Any) -> ClArray:
    if isinstance(value, ClArray):
        return value
    return asarray(value)[()] if np.isscalar(value) else asarray(value)
