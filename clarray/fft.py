"""`numpy.fft`. The transforms are VkFFT's on a GPU, if pyvkfft is installed, else NumPy's."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._routines.creation import DeviceLike, arange
from clarray._routines.fourier import along_axes, along_axis
from clarray._routines.operands import on_host, on_one_device
from clarray._routines.registry import counterpart, names_of
from clarray._routines.submodules import implements_in_submodule

__all__ = names_of(np.fft)


@implements_in_submodule(np.fft.fft)
def fft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    return along_axis("complex", a, n, axis, norm, out, inverse=False)


@implements_in_submodule(np.fft.ifft)
def ifft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    return along_axis("complex", a, n, axis, norm, out, inverse=True)


@implements_in_submodule(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    return along_axis("from real", a, n, axis, norm, out, inverse=False)


@implements_in_submodule(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    return along_axis("to real", a, n, axis, norm, out, inverse=True)


@implements_in_submodule(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    return along_axis("to real", a, n, axis, norm, out, inverse=False)


@implements_in_submodule(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    return along_axis("from real", a, n, axis, norm, out, inverse=True)


@implements_in_submodule(np.fft.fft2)
def fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    return along_axes("complex", a, s, axes, norm, out, inverse=False)


@implements_in_submodule(np.fft.ifft2)
def ifft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    return along_axes("complex", a, s, axes, norm, out, inverse=True)


@implements_in_submodule(np.fft.rfft2)
def rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    return along_axes("from real", a, s, axes, norm, out, inverse=False)


@implements_in_submodule(np.fft.irfft2)
def irfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    return along_axes("to real", a, s, axes, norm, out, inverse=True)


@implements_in_submodule(np.fft.fftn)
def fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    return along_axes("complex", a, s, axes, norm, out, inverse=False)


@implements_in_submodule(np.fft.ifftn)
def ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    return along_axes("complex", a, s, axes, norm, out, inverse=True)


@implements_in_submodule(np.fft.rfftn)
def rfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    return along_axes("from real", a, s, axes, norm, out, inverse=False)


@implements_in_submodule(np.fft.irfftn)
def irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    return along_axes("to real", a, s, axes, norm, out, inverse=True)


@implements_in_submodule(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _rolled_by_half(x, axes, 1)


@implements_in_submodule(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _rolled_by_half(x, axes, -1)


@implements_in_submodule(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0, device: DeviceLike = None, *, dtype: Any = None) -> Any:
    n = _window_length(n)
    if n < 0:
        raise ValueError("n must not be negative")
    cycles: Any = arange(n, device=device, like=d)
    frequencies = np.where(cycles < (n + 1) // 2, cycles, cycles - n) * (1.0 / (n * d))
    return frequencies if dtype is None else frequencies.astype(dtype)


@implements_in_submodule(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0, device: DeviceLike = None, *, dtype: Any = None) -> Any:
    n = _window_length(n)
    frequencies = arange(n // 2 + 1, device=device, like=d) * (1.0 / (n * d))
    return frequencies if dtype is None else frequencies.astype(dtype)


def _rolled_by_half(x: Any, axes: Any, direction: int) -> Any:
    (source,) = on_one_device(x)
    axes = range(source.ndim) if axes is None else axes
    axes = normalize_axis_tuple(axes, source.ndim, allow_duplicate=True)
    return np.roll(source, [direction * (source.shape[axis] // 2) for axis in axes], axes)


def _window_length(n: Any) -> Any:
    n = on_host(n)
    if not isinstance(n, int | np.integer):
        raise ValueError("n should be an integer")
    return n


def __getattr__(name: str) -> Any:
    return counterpart(np.fft, name)


def __dir__() -> list[str]:
    return __all__
