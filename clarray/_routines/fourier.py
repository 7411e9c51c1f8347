"""The arguments of a Fourier transform, and who is to do it."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core.array import ClArray
from clarray._core.shell import FasterInNumPy, NoKernel, device_among, is_small_work
from clarray._routines import fourier_numpy, fourier_vkfft
from clarray._routines.fourier_vkfft import Lengths
from clarray._routines.operands import (
    as_array,
    delivered,
    is_in_numpys_reach,
    on_host,
    prefer_numpy_on_cpu,
)

Kind = Literal["complex", "from real", "to real"]

# For each `norm`, the power of the length that divides a forward and an inverse transform.
_POWERS = {None: (0, 1), "backward": (0, 1), "ortho": (0.5, 0.5), "forward": (1, 0)}


def along_axis(kind: Kind, a: Any, n: Any, axis: Any, norm: Any, out: Any, *, inverse: bool) -> Any:
    if n is not None and np.any(on_host(n) == -1):  # Only in `s` does it mean the whole axis.
        raise FasterInNumPy
    return along_axes(kind, a, None if n is None else [n], [axis], norm, out, inverse=inverse)


def along_axes(kind: Kind, a: Any, s: Any, axes: Any, norm: Any, out: Any, *, inverse: bool) -> Any:
    """The transform. Calls that are wrong or deprecated are left to NumPy."""
    source = _operand(a, out)
    try:
        lengths = _lengths(kind, source.shape, on_host(s), on_host(axes))
        scale = prod(lengths.values()) ** -_POWERS[norm][inverse]
    except (KeyError, TypeError, ValueError):
        raise FasterInNumPy from None
    if kind == "from real" and source.dtype.kind == "c":
        raise FasterInNumPy
    if is_in_numpys_reach(source):
        result = fourier_numpy.transform(kind, source, lengths, inverse, norm)
    else:
        result = fourier_vkfft.transform(kind, source, lengths, inverse, scale)
    if out is not None and (out.shape, out.dtype) != (result.shape, result.dtype):
        raise FasterInNumPy
    return delivered(result, out)


def _operand(a: Any, out: Any) -> Any:
    if is_small_work([a, out]):
        raise FasterInNumPy
    if not isinstance(a, ClArray):  # To record it would take a copy.
        prefer_numpy_on_cpu(out)
    if not (out is None or isinstance(out, ClArray | np.ndarray)):
        raise FasterInNumPy
    try:
        source = as_array(a, device_among([a, out]))
    except NoKernel:
        raise FasterInNumPy from None
    if not source.size:
        raise FasterInNumPy
    return source


def _lengths(kind: Kind, shape: Sequence[int], s: Any, axes: Any) -> Lengths:
    if axes is None and s is not None:
        raise ValueError("NumPy has deprecated this, and must say so")
    axes = normalize_axis_tuple(range(len(shape)) if axes is None else list(axes), len(shape))
    sizes = [-1] * len(axes) if s is None else map(operator.index, s)
    lengths = {axis: shape[axis] if n == -1 else n for axis, n in zip(axes, sizes, strict=True)}
    if axes and s is None and kind == "to real":
        lengths[axes[-1]] = 2 * (shape[axes[-1]] - 1)
    if min(lengths.values(), default=0) < 1:
        raise ValueError("there is nothing to transform")
    return lengths
