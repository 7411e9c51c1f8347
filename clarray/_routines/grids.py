"""Coordinates: grids of them, geometric ranges, and conversions to and from flat positions."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarray._core.array import ClArray
from clarray._core.shell import NoKernel, device_among
from clarray._layout import checked_shape
from clarray._routines import ufuncs
from clarray._routines.arithmetic import clip
from clarray._routines.checks import refuse_if_any
from clarray._routines.creation import arange, empty, linspace
from clarray._routines.manipulation import broadcast_arrays
from clarray._routines.operands import as_array, as_arrays, leave_to_numpy_if_small
from clarray._routines.registry import implements, in_numpy_if_small

__all__ = [
    "fromfunction",
    "geomspace",
    "indices",
    "logspace",
    "meshgrid",
    "ravel_multi_index",
    "unravel_index",
]


def crossed(axes: Sequence[ClArray]) -> list[ClArray]:
    """Views of these vectors, each lying along an axis of its own."""
    last = len(axes) - 1
    return [x.reshape((1,) * n + (x.size,) + (1,) * (last - n)) for n, x in enumerate(axes)]


def filled_grid(axes: Sequence[ClArray], dtype: Any) -> ClArray:
    """Crossed vectors, broadcast and stacked."""
    grid = empty((len(axes), *(x.size for x in axes)), dtype, like=axes[0] if axes else None)
    for number, coordinates in enumerate(axes):
        grid[number] = coordinates
    return grid


@implements(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[ClArray, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("valid values for indexing are 'xy' and 'ij'")
    grids: Sequence[ClArray] = crossed(as_arrays(*xi))
    if indexing == "xy" and len(grids) > 1:
        grids = [grid.swapaxes(0, 1) for grid in grids]
    if not sparse:
        grids = broadcast_arrays(*grids)
    return tuple(grid.copy() if copy else grid for grid in grids)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape = checked_shape(tuple(dimensions))
    leave_to_numpy_if_small(max(shape, default=0) if sparse else math.prod(shape))
    axes = crossed([arange(length, dtype=dtype) for length in shape])
    return tuple(axes) if sparse else filled_grid(axes, dtype)


@implements(np.fromfunction)
def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """As NumPy's. The function gets ClArrays, which take no memory unless it keeps them."""
    axes = [arange(length, dtype=dtype, like=like) for length in checked_shape(tuple(shape))]
    return function(*meshgrid(*axes, indexing="ij"), **kwargs)


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if np.ndim(start) or np.ndim(stop) or np.ndim(base) or axis != 0:
        raise NoKernel
    leave_to_numpy_if_small(operator.index(num), start, stop, base)
    exponents = linspace(start, stop, num, endpoint, device=device_among((start, stop, base)))
    powers = ufuncs.power(base, exponents)
    return powers if dtype is None else powers.astype(dtype, copy=False)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    if np.ndim(start) or np.ndim(stop) or axis != 0:
        raise NoKernel
    leave_to_numpy_if_small(operator.index(num), start, stop)
    ends = np.asarray(start), np.asarray(stop)
    kind = np.result_type(*ends, 1.0, np.dtype(dtype))
    if kind.kind != "f":
        raise NoKernel
    if not all(ends):
        raise ValueError("geometric sequence cannot include zero")
    sign = np.sign(kind.type(ends[0]))
    first, last = (kind.type(end) * sign for end in ends)
    device = device_among((start, stop))
    powers = 10.0 ** linspace(np.log10(first), np.log10(last), num, endpoint, device=device)
    if endpoint:  # The ends are exact, whatever the logarithm lost.
        powers[-1] = last
    powers[0] = first
    return (powers if sign > 0 else powers * sign).astype(dtype or kind, copy=False)


@implements(np.unravel_index)
@in_numpy_if_small
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[ClArray, ...]:
    extents = checked_shape(shape)
    flat = _as_indices(as_array(indices))
    if not extents or not flat.size or math.prod(extents) >= 2**63:
        raise NoKernel
    _check_range([flat], [math.prod(extents)])
    steps = _flat_steps(extents, order)
    return tuple(flat // step % extent for step, extent in zip(steps, extents))


@implements(np.ravel_multi_index)
@in_numpy_if_small
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    extents = checked_shape(dims)
    if len(multi_index) != len(extents):
        raise ValueError(f"multi_index must be a sequence of length {len(extents)}")
    coordinates = [_as_indices(x) for x in as_arrays(*multi_index)]
    is_usual = extents and 0 < math.prod(extents) < 2**63 and all(x.size for x in coordinates)
    if not is_usual or mode not in ("raise", "wrap", "clip"):
        raise NoKernel
    if mode == "raise":
        _check_range(coordinates, extents)
    elif mode == "wrap":
        coordinates = [x % extent for x, extent in zip(coordinates, extents)]
    else:
        coordinates = [clip(x, 0, extent - 1) for x, extent in zip(coordinates, extents)]
    return sum(map(operator.mul, coordinates, _flat_steps(extents, order)))


def _as_indices(values: ClArray) -> ClArray:
    if values.dtype.kind not in "biu":
        raise TypeError("only int indices permitted")
    return values.astype(np.intp, copy=False)


def _check_range(coordinates: Sequence[ClArray], extents: Sequence[int]) -> None:
    strays = [((x < 0) | (x >= extent)).any() for x, extent in zip(coordinates, extents)]
    message = f"an index is out of bounds for size {tuple(extents)}"
    refuse_if_any(functools.reduce(operator.or_, strays), ValueError, message)


def _flat_steps(extents: Sequence[int], order: Any) -> list[int]:
    if order not in ("C", "F"):
        raise NoKernel
    axes = range(len(extents))
    return [math.prod(extents[axis + 1 :] if order == "C" else extents[:axis]) for axis in axes]
