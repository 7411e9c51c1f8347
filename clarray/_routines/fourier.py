"""Fourier transforms on a device with memory of its own, by VkFFT.

Each is a complex transform, in place, of a private copy that is also cast, cropped and padded.
VkFFT's real transforms are not used: they pack two lines into one, so that a NaN or a large value
in one line spoils its neighbour.
"""

import operator
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._core.shell import FasterInNumPy, NoKernel, device_among, is_small_work
from clarray._dtypes import FLOAT64, real_part
from clarray._layout import dense, order_like
from clarray._routines.creation import arange
from clarray._routines.operands import along, as_array, delivered, on_host, prefer_numpy_on_cpu
from clarray._runtime import vkfft
from clarray._runtime.device import Device

Kind = Literal["complex", "from real", "to real"]
Lengths = dict[int, int]
"""The length of the transform along each axis. A real transform's halved axis comes last."""

# For each `norm`, the power of the length that divides a forward and an inverse transform.
_POWERS = {None: (0, 1), "backward": (0, 1), "ortho": (0.5, 0.5), "forward": (1, 0)}


def along_axis(kind: Kind, a: Any, n: Any, axis: Any, norm: Any, out: Any, *, inverse: bool) -> Any:
    if n is not None and np.any(on_host(n) == -1):  # Only in `s` does it mean the whole axis.
        raise FasterInNumPy
    return along_axes(kind, a, None if n is None else [n], [axis], norm, out, inverse=inverse)


def along_axes(kind: Kind, a: Any, s: Any, axes: Any, norm: Any, out: Any, *, inverse: bool) -> Any:
    """The transform. Calls that are wrong, deprecated or beyond VkFFT are left to NumPy."""
    source = _operand(a, out)
    try:
        lengths = _lengths(kind, source.shape, on_host(s), on_host(axes))
        scale = prod(lengths.values()) ** -_POWERS[norm][inverse]
    except (KeyError, TypeError, ValueError):
        raise FasterInNumPy from None
    if kind == "from real" and source.dtype.kind == "c":
        raise FasterInNumPy
    try:
        result = _TRANSFORMS[kind](source, lengths, inverse, scale)
    except vkfft.Refusal:
        raise FasterInNumPy from None
    if out is not None and (out.shape, out.dtype) != (result.shape, result.dtype):
        raise FasterInNumPy
    return delivered(result, out)


def _operand(a: Any, out: Any) -> Any:
    if is_small_work([a, out]):
        raise FasterInNumPy
    prefer_numpy_on_cpu(a, out)
    if vkfft.backend() is None or not (out is None or isinstance(out, ClArray | np.ndarray)):
        raise FasterInNumPy
    try:
        source = as_array(a, device_among([a, out]))
    except NoKernel:
        raise FasterInNumPy from None
    is_double = real_part(np.result_type(source.dtype, 1j)) == FLOAT64
    if not source.size or (is_double and not source.device.target.has_float64):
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


def _complex(source: Any, lengths: Lengths, is_inverse: bool, scale: float) -> Any:
    work = _private_copy(source, lengths)
    _transform_in_place(work.handle, lengths, is_inverse)
    return work if scale == 1 else work * scale


def _from_real(source: Any, lengths: Lengths, is_inverse: bool, scale: float) -> Any:
    *others, (axis, n) = lengths.items()
    half = _complex(source, {axis: n}, is_inverse, 1)[along(axis, 0, n // 2 + 1)]
    return _complex(half, dict(others), is_inverse, scale)


def _to_real(source: Any, lengths: Lengths, is_inverse: bool, scale: float) -> Any:
    """Twice the real part of the half spectrum's transform, as the other half is its conjugate."""
    *others, (axis, n) = lengths.items()
    half = source[along(axis, 0, n // 2 + 1)]
    if others:
        half = _complex(half, dict(others), is_inverse, 1)
    work = _private_copy(half, {axis: n})
    for unpaired in (0,) if n % 2 else (0, n // 2):
        term = work[along(axis, unpaired, unpaired + 1)]
        term[...] = term.real * 0.5
    _transform_in_place(work.handle, {axis: n}, is_inverse)
    dtype = np.result_type(real_part(half.dtype), 1.0)
    return (work.real * (2 * scale)).astype(dtype, copy=False)


_TRANSFORMS = {"complex": _complex, "from real": _from_real, "to real": _to_real}


def _private_copy(source: Any, lengths: Lengths, order: str = "K") -> Any:
    """A dense complex copy, cropped or padded to these lengths."""
    shape = tuple(lengths.get(axis, n) for axis, n in enumerate(source.shape))
    dtype = np.result_type(source.dtype, 1j)
    layout = dense(dtype, shape, order_like(source.handle.layout, order))
    work: Any = ClArray._wrap(Handle.unwritten(source.device, layout))
    if source.handle.storage is not None:  # Once padded, it could no longer become protected.
        work.handle.storage.is_protected = source.handle.storage.is_protected
    common = tuple(slice(min(pair)) for pair in zip(shape, source.shape))
    kept = source[common]
    if kept.shape != shape:
        work[...] = 0
    work[common] = kept
    return work


def _transform_in_place(work: Handle, lengths: Lengths, is_inverse: bool) -> None:
    device = work.device
    for axis, n in lengths.items():
        if n > 1:
            inner = work.strides[axis] // work.dtype.itemsize
            lines = vkfft.Lines(work.dtype, work.size // (n * inner), n, inner)
            with device.lock:
                plan = vkfft.plan_for(device.queue, lines, partial(_is_sound, device, lines))
                _run(plan, work, is_inverse)


def _run(plan: vkfft.Plan, work: Handle, is_inverse: bool) -> None:
    """A private copy has its source's protection, and needs no fence: nobody outside sees it."""
    block = work.settled(for_writing=True).allocated()
    vkfft.transform(work.device.queue, plan, block, is_inverse)


def _is_sound(device: Device, lines: vkfft.Lines, plan: vkfft.Plan) -> bool:
    """Whether a new plan's inverse undoes its forward transform.

    On Intel's CPU runtime, some plans for lengths with a prime factor above 13 come out wrong,
    at random and with no error.
    """
    positions: Any = arange(lines.length, device=device)
    noise = (positions * positions % 65521 % 251).astype(real_part(lines.dtype))[:, None]
    probe = _private_copy(np.broadcast_to(noise, lines[1:]), {}, order="C")
    try:
        _run(plan, probe.handle, is_inverse=False)
        _run(plan, probe.handle, is_inverse=True)
    except vkfft.Refusal:
        return False
    return bool(np.all(abs(probe * (1 / lines.length) - noise) < 0.05))
