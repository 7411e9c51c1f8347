"""Fourier transforms on a device that works in host memory, as recorded calls of NumPy's."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from clarray._core import calls
from clarray._core.array import ClArray
from clarray._core.threads import by_stretches
from clarray._dtypes import NDArray, real_part
from clarray._engine.step import HostFunction
from clarray._layout import dense, order_like

# By kind: the forward and the inverse transform.
_FUNCTIONS = {
    "complex": (np.fft.fft, np.fft.ifft),
    "from real": (np.fft.rfft, np.fft.ihfft),
    "to real": (np.fft.hfft, np.fft.irfft),
}
# Fewer elements are transformed in less time than a thread takes to start.
_MIN_SHARE = 1 << 16


def transform(kind: str, source: Any, lengths: dict[int, int], is_inverse: bool, norm: Any) -> Any:
    """One axis at a time, in NumPy's order. A real transform's halved axis is the last given."""
    axes = list(lengths.items())
    for axis, n in axes if kind == "to real" else reversed(axes):
        own_kind = kind if axis == axes[-1][0] else "complex"
        source = _along(own_kind, source, axis, n, is_inverse, norm)
    return source


def _along(kind: str, source: Any, axis: int, n: int, is_inverse: bool, norm: Any) -> ClArray:
    shape = list(source.shape)
    shape[axis] = n // 2 + 1 if kind == "from real" else n
    is_real = kind == "to real"
    dtype = np.result_type(real_part(source.dtype), 1.0 if is_real else 1j)
    layout = dense(dtype, tuple(shape), order_like(source.handle.layout, "K"))
    cores = source.device.target.compute_units
    callee = _callee(_FUNCTIONS[kind][is_inverse], n, axis, norm, cores)
    return ClArray._wrap(calls.call(callee, [calls.on_device(source.handle)], layout))


@lru_cache(maxsize=256)
def _callee(function: Callable[..., Any], n: int, axis: int, norm: Any, cores: int) -> HostFunction:
    along_the_last = partial(function, n=n, norm=norm)
    return HostFunction(function.__name__, partial(_by_lines, along_the_last, axis, cores))


def _by_lines(
    function: Callable[..., NDArray], axis: int, cores: int, values: NDArray, out: NDArray
) -> None:
    """Each core takes a stretch of the longest other axis."""
    values, out = (np.moveaxis(each, axis, -1)[None] for each in (values, out))
    longest = int(np.argmax(out.shape[:-1]))
    values, out = (np.moveaxis(each, longest, 0) for each in (values, out))

    def run(stretch: slice) -> None:
        target = out[stretch]
        if (result := function(values[stretch], out=target)) is not target:
            target[...] = result  # NumPy's `hfft` ignores `out`.

    by_stretches(run, len(out), min(cores, out.size // _MIN_SHARE))
