"""Fourier transforms on a device with memory of its own, by VkFFT.

Each is a complex transform of a dense array, which is a copy if it must be cast, cropped or padded.
VkFFT's real transforms are not used: they pack two lines into one, so that a NaN or a large value
in one line spoils its neighbour.
"""

from functools import lru_cache, partial
from math import pi
from typing import Any

import numpy as np

from clarray._core import calls, primitives
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._core.shell import FasterInNumPy
from clarray._dtypes import FLOAT64, DType, real_part
from clarray._engine.step import LibraryFunction
from clarray._layout import Layout, dense, order_like
from clarray._routines.creation import arange
from clarray._routines.operands import along
from clarray._runtime import vkfft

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
    result = _transformed(_dense(source, lengths), lengths, is_inverse)
    return result if scale == 1 else result * scale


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
    pairs = _dense(source, {axis: n}, real_part(dtype)).view(dtype)
    pairs = _transformed(pairs, {axis: m}, is_inverse=False)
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
    work = _fitted_copy(half, {axis: n})
    for unpaired in (0,) if n % 2 else (0, n // 2):
        term = work[along(axis, unpaired, unpaired + 1)]
        term[...] = term.real * 0.5
    work = _transformed(work, {axis: n}, is_inverse)
    dtype = np.result_type(real_part(half.dtype), 1.0)
    return (work.real * (2 * scale)).astype(dtype, copy=False)


_TRANSFORMS = {"complex": _complex, "from real": _from_real, "to real": _to_real}


def _dense(source: Any, lengths: Lengths, dtype: Any = None) -> Any:
    """As `_fitted_copy`, but the source itself if that will do."""
    layout = _layout_for(source, lengths, dtype)
    handle, complex_size = source.handle, 2 * real_part(layout.dtype).itemsize
    is_fit = handle.form and handle.form.layout == layout and handle.start % complex_size == 0
    return source if is_fit else _fitted_copy(source, lengths, dtype)


def _fitted_copy(source: Any, lengths: Lengths, dtype: Any = None) -> Any:
    """A dense copy, complex by default, cropped or padded to these lengths."""
    layout = _layout_for(source, lengths, dtype)
    work: Any = ClArray._wrap(Handle.unwritten(source.device, layout))
    if source.handle.storage is not None:  # Once padded, it could no longer become protected.
        work.handle.storage.is_protected = source.handle.storage.is_protected
    common = tuple(slice(min(pair)) for pair in zip(layout.shape, source.shape))
    kept = source[common]
    if kept.shape != layout.shape:
        work[...] = 0
    work[common] = kept
    return work


def _layout_for(source: Any, lengths: Lengths, dtype: Any) -> Layout:
    shape = tuple(lengths.get(axis, n) for axis, n in enumerate(source.shape))
    dtype = dtype or np.result_type(source.dtype, 1j)
    return dense(dtype, shape, order_like(source.handle.layout, "K"))


def _transformed(source: Any, lengths: Lengths, is_inverse: bool) -> Any:
    """A new array with the layout of this dense one."""
    device, layout = source.device, source.handle.layout._replace(offset=0)
    result = source.handle
    for axis, n in lengths.items():
        if n > 1:
            inner = layout.strides[axis] // layout.dtype.itemsize
            lines = vkfft.Lines(layout.dtype, layout.size // (n * inner), n, inner)
            with device.lock:  # Only now can a refusal leave the call to NumPy.
                vkfft.plan_for(device.queue, lines)
            result = calls.call(_callee(lines, is_inverse), [result], layout)
    return source.copy("K") if result is source.handle else ClArray._wrap(result)


@lru_cache(maxsize=256)
def _callee(lines: vkfft.Lines, is_inverse: bool) -> LibraryFunction:
    name = "ifft" if is_inverse else "fft"
    return LibraryFunction(name, partial(vkfft.transform, lines, is_inverse))
