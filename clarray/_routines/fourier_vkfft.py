"""Fourier transforms on a device with memory of its own, by VkFFT.

Each is a complex transform, in place, of a private copy that is also cast, cropped and padded.
VkFFT's real transforms are not used: they pack two lines into one, so that a NaN or a large value
in one line spoils its neighbour.
"""

from functools import lru_cache, partial
from math import pi
from typing import Any

import numpy as np

from clarray._core import primitives
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._core.shell import FasterInNumPy
from clarray._dtypes import FLOAT64, DType, real_part
from clarray._layout import dense, order_like
from clarray._routines.creation import arange
from clarray._routines.operands import along
from clarray._runtime import vkfft
from clarray._runtime.device import Device

Lengths = dict[int, int]
"""The length of the transform along each axis. A real transform's halved axis comes last."""

# For longer lines they are worked out in the kernel, rather than sent to it at each call.
_MAX_KEPT_TWIDDLES = 1 << 13


def transform(kind: str, source: Any, lengths: Lengths, is_inverse: bool, scale: float) -> Any:
    """The unscaled transform times `scale`. What is beyond VkFFT is left to NumPy."""
    is_double = real_part(np.result_type(source.dtype, 1j)) == FLOAT64
    if vkfft.backend() is None or (is_double and not source.device.target.has_float64):
        raise FasterInNumPy
    try:
        return _TRANSFORMS[kind](source, lengths, is_inverse, scale)
    except vkfft.Refusal:
        raise FasterInNumPy from None


def _complex(source: Any, lengths: Lengths, is_inverse: bool, scale: float) -> Any:
    work = _private_copy(source, lengths)
    _transform_in_place(work.handle, lengths, is_inverse)
    return work if scale == 1 else work * scale


def _from_real(source: Any, lengths: Lengths, is_inverse: bool, scale: float) -> Any:
    *others, (axis, n) = lengths.items()
    if n % 2 == 0 and order_like(source.handle.layout, "K")[-1] == axis:
        half = _half_spectrum_by_pairs(source.swapaxes(axis, -1), n, scale).swapaxes(axis, -1)
        half = half.conj() if is_inverse else half
    else:
        half = _complex(source, {axis: n}, is_inverse, 1)[along(axis, 0, n // 2 + 1)] * scale
    return _complex(half, dict(others), is_inverse, 1) if others else half


def _half_spectrum_by_pairs(source: Any, n: int, scale: float) -> Any:
    """Along the last axis, from a transform of half the length, of neighbours taken as complex."""
    dtype, axis, m = np.result_type(source.dtype, 1j), source.ndim - 1, n // 2
    pairs = _private_copy(source, {axis: n}, real_part(dtype)).view(dtype)
    _transform_in_place(pairs.handle, {axis: m}, is_inverse=False)
    spectrum: Any = ClArray._wrap(primitives.cycled(pairs.handle, m + 1))
    mirrored = spectrum[..., ::-1].conj()
    real = real_part(dtype)
    if m < _MAX_KEPT_TWIDDLES:
        twiddles = _kept_twiddles(m, real, scale)
    else:
        twiddles = _twiddles(arange(m + 1, device=source.device), real, scale)
    return (spectrum + mirrored) * (scale / 2) - (spectrum - mirrored) * twiddles


def _twiddles(k: Any, real: DType, scale: float) -> Any:
    """For k from 0 to m, `1j * exp(-1j * pi * k / m) * scale / 2`."""
    m = len(k) - 1
    # The sine is taken from the nearer end, so that the last term is as real as the first.
    sines = np.sin(np.minimum(k, m - k).astype(real) * (pi / m))
    return (sines + 1j * np.cos(k.astype(real) * (pi / m))) * (scale / 2)


@lru_cache(maxsize=16)
def _kept_twiddles(m: int, real: DType, scale: float) -> Any:
    return _twiddles(np.arange(m + 1), real, scale)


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


def _private_copy(source: Any, lengths: Lengths, dtype: Any = None, order: str = "K") -> Any:
    """A dense copy, complex by default, cropped or padded to these lengths."""
    shape = tuple(lengths.get(axis, n) for axis, n in enumerate(source.shape))
    dtype = dtype or np.result_type(source.dtype, 1j)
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
