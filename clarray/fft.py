"""`numpy.fft`. The transforms are NumPy's; shifts and frequencies are made on the device."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._routines.creation import DeviceLike, arange
from clarray._routines.operands import on_host, on_one_device
from clarray._routines.registry import counterpart, names_of
from clarray._routines.submodules import implements_in_submodule, on_the_host

__all__ = names_of(np.fft)

fft = on_the_host(np.fft.fft)
fft2 = on_the_host(np.fft.fft2)
fftn = on_the_host(np.fft.fftn)
hfft = on_the_host(np.fft.hfft)
ifft = on_the_host(np.fft.ifft)
ifft2 = on_the_host(np.fft.ifft2)
ifftn = on_the_host(np.fft.ifftn)
ihfft = on_the_host(np.fft.ihfft)
irfft = on_the_host(np.fft.irfft)
irfft2 = on_the_host(np.fft.irfft2)
irfftn = on_the_host(np.fft.irfftn)
rfft = on_the_host(np.fft.rfft)
rfft2 = on_the_host(np.fft.rfft2)
rfftn = on_the_host(np.fft.rfftn)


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
