"""Fourier transforms on a device that works in host memory, as recorded calls of NumPy's."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from clarray._core import calls
from clarray._core.array import ClArray
from clarray._core.threads import by_stretches
from clarray._dtypes import FLOAT64, DType, NDArray, real_part
from clarray._engine.step import HostFunction
from clarray._layout import dense, order_like
from clarray._rounding import ceil_div

_Job = Callable[[NDArray, NDArray], None]

# By kind: the forward and the inverse transform.
_FUNCTIONS = {
    "complex": (np.fft.fft, np.fft.ifft),
    "from real": (np.fft.rfft, np.fft.ihfft),
    "to real": (np.fft.hfft, np.fft.irfft),
}
# Fewer elements are transformed in less time than a thread takes to start.
_MIN_SHARE = 1 << 16
# So many elements in double precision stay in the cache.
_BLOCK = 1 << 16
# NumPy transforms several lines at once, in vectors, and makes a new plan for each call.
_MIN_BLOCK_LINES = 16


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
    # Unless it has a float32 factor to scale by, NumPy works in double precision.
    is_scaled = norm == "ortho" or is_inverse != (norm == "forward")
    double = np.result_type(FLOAT64, 1.0 if kind == "from real" else 1j)
    is_widened = source.dtype != double and (real_part(dtype) == FLOAT64 or not is_scaled)
    function = _FUNCTIONS[kind][is_inverse]
    callee = _callee(function, n, axis, norm, cores, double if is_widened else None)
    return ClArray._wrap(calls.call(callee, [calls.on_device(source.handle)], layout))


@lru_cache(maxsize=256)
def _callee(
    function: Callable[..., Any], n: int, axis: int, norm: Any, cores: int, wide: DType | None
) -> HostFunction:
    job = partial(_into, partial(function, n=n, norm=norm))
    if wide is not None:
        job = partial(_by_widened_blocks, job, wide)
    return HostFunction(function.__name__, partial(_by_lines, job, axis, cores))


def _by_lines(job: _Job, axis: int, cores: int, values: NDArray, out: NDArray) -> None:
    """Each core takes a stretch of the longest other axis."""
    values, out = (np.moveaxis(each, axis, -1)[None] for each in (values, out))
    longest = int(np.argmax(out.shape[:-1]))
    values, out = (np.moveaxis(each, longest, 0) for each in (values, out))
    shares = min(cores, out.size // _MIN_SHARE)
    by_stretches(lambda stretch: job(values[stretch], out[stretch]), len(out), shares)


def _by_widened_blocks(job: _Job, wide: DType, values: NDArray, out: NDArray) -> None:
    """NumPy would make copies in double precision of the whole input and the whole result."""
    lines = prod(out.shape[1:-1])
    step = ceil_div(max(_BLOCK // out.shape[-1], _MIN_BLOCK_LINES), lines)
    wide_values = np.empty(values[:step].shape, wide)
    wide_out = np.empty(out[:step].shape, np.promote_types(out.dtype, FLOAT64))
    for start in range(0, len(out), step):
        block, used = slice(start, start + step), slice(len(out) - start)
        wide_values[used] = values[block]
        job(wide_values[used], wide_out[used])
        out[block] = wide_out[used]


def _into(function: Callable[..., NDArray], values: NDArray, out: NDArray) -> None:
    if (result := function(values, out=out)) is not out:
        out[...] = result  # NumPy's `hfft` ignores `out`.
