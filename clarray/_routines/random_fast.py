"""A counter-based generator: a draw is a function of its position, so it fuses like any other."""

from __future__ import annotations

import math
import operator
import threading
from typing import Any

import numpy as np

from clarray._core import host, primitives
from clarray._core.array import ClArray
from clarray._core.shell import device_among
from clarray._dtypes import FLOAT32, FLOAT64, UINT64, DType
from clarray._layout import Shape, broadcast_shapes, checked_shape
from clarray._routines.random_bits import multiply_high, refuse_in_trace, threefry, unit_floats
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.selection import default_device

# One for all generators, since a lock of their own would stop them from being pickled.
_counter_lock = threading.Lock()


class FastGenerator:
    """Random numbers from Threefry-2x32-20. They are not NumPy's, but the same on every device."""

    __module__ = "clarray.random"

    def __init__(self, seed: Any = None) -> None:
        if not isinstance(seed, np.random.SeedSequence):
            seed = np.random.SeedSequence(seed.tolist() if isinstance(seed, ClArray) else seed)
        self._seeds = seed
        self._key = int(seed.generate_state(1, np.uint64)[0])
        self._counter = 0

    def random(self, size: Any = None, dtype: Any = np.float64) -> ClArray:
        """Floats in [0, 1)."""
        return self._unit_floats(_shape(size), _float_dtype(dtype), default_device())

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = np.float64
    ) -> ClArray:
        """Floats in [low, high). The bounds are rounded to the dtype, and may be arrays."""
        dtype = _float_dtype(dtype)
        low, high = _parameter(low, dtype), _parameter(high, dtype)
        shape = _shape(size, low, high)
        with np.errstate(all="ignore"):
            width, greatest = high - low, np.nextafter(high, low)
        if not np.isfinite(width).all():
            raise OverflowError(f"high - low is not a finite {dtype}")
        if (width < 0).any():
            raise ValueError("high must not be less than low")
        fractions = self._unit_floats(shape, dtype, _device_of(low, high))
        result: Any = np.minimum(low + width * fractions, greatest)  # The sum may round up to high.
        return result  # type: ignore[no-any-return]

    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> ClArray:
        """Normal floats, of mean 0 and standard deviation 1."""
        return self._normals(_shape(size), _float_dtype(dtype), default_device())

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = np.float64
    ) -> ClArray:
        """Normal floats, of mean `loc` and standard deviation `scale`, which may be arrays."""
        dtype = _float_dtype(dtype)
        loc, scale = _parameter(loc, dtype), _parameter(scale, dtype)
        shape = _shape(size, loc, scale)
        if (scale < 0).any():
            raise ValueError("scale must not be negative")
        result: ClArray = self._normals(shape, dtype, _device_of(loc, scale)) * scale + loc
        return result

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> ClArray:
        """Integers in [low, high), or [0, low). Each one's chance is fair to one part in 2**32."""
        dtype = np.dtype(dtype)
        if dtype.kind not in "biu":
            raise TypeError(f"dtype must be an integer type or bool, not {dtype}")
        low, high = map(operator.index, (0, low) if high is None else (low, high))
        count = high - low + bool(endpoint)
        if count < 1:
            raise ValueError(f"there is no integer from {low} up to {high}")
        least, greatest = (
            (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        if low < least or low + count - 1 > greatest:
            raise ValueError(f"the range from {low} to {high} is out of bounds for {dtype}")
        shape, device = _shape(size), default_device()
        values = self._below(count, shape, device) + np.uint64(low % 2**64)
        return _finished(values.astype(dtype), shape, device)

    def spawn(self, n_children: int) -> list[FastGenerator]:
        """Independent generators, one for each worker, say."""
        return list(map(FastGenerator, self._seeds.spawn(n_children)))

    def __repr__(self) -> str:
        return "FastGenerator(Threefry-2x32-20)"

    def _bits(self, shape: Shape, device: Device, words: int = 1) -> list[Any]:
        """For each element, the next `words` blocks of 64 bits.

        A few are flat ndarrays until they are `_finished`, which spares each step its dispatch.
        """
        refuse_in_trace()
        size = math.prod(shape)
        with _counter_lock:
            start, self._counter = self._counter, self._counter + size * words
        if size < device.min_kernel_size:
            blocks = threefry(np.arange(size * words, dtype=UINT64) + start % 2**64, self._key)
            return [blocks[n::words] for n in range(words)]
        positions = ClArray._wrap(primitives.iota(device, size)).reshape(shape).astype(UINT64)
        first = positions * words if words > 1 else positions
        return [threefry(first + np.uint64((start + n) % 2**64), self._key) for n in range(words)]

    def _unit_floats(self, shape: Shape, dtype: DType, device: Device) -> ClArray:
        return _finished(unit_floats(self._bits(shape, device)[0], dtype), shape, device)

    def _normals(self, shape: Shape, dtype: DType, device: Device) -> ClArray:
        """By the Box-Muller transform. The more bits the radius has, the longer are the tails."""
        if dtype == FLOAT32:
            (for_angle,) = self._bits(shape, device)
            for_radius = for_angle << 24 | 1 << 23  # The 40 bits that the angle leaves.
        else:
            for_angle, for_radius = self._bits(shape, device, words=2)
        above_zero = (for_radius | 1).astype(dtype) * 2.0**-64
        angle = (unit_floats(for_angle, dtype) - 0.5) * math.tau
        return _finished(np.sqrt(-2 * np.log(above_zero)) * np.cos(angle), shape, device)

    def _below(self, count: int, shape: Shape, device: Device) -> Any:
        """The whole part of `count` times a random fraction, of 64 bits or, if need be, of 128."""
        if count == 2**64:
            return self._bits(shape, device)[0]
        factor = np.uint64(count)
        if count <= 2**32:
            return multiply_high(self._bits(shape, device)[0], factor)
        upper, lower = self._bits(shape, device, words=2)
        carried = multiply_high(lower, factor)
        return multiply_high(upper, factor) + (upper * factor + carried < carried)


def fast_rng(seed: Any = None) -> FastGenerator:
    """A generator whose draws fuse into the kernel that uses them, instead of being stored."""
    return seed if isinstance(seed, FastGenerator) else FastGenerator(seed)


def _finished(values: Any, shape: Shape, device: Device) -> ClArray:
    if isinstance(values, ClArray):
        return values
    counters.host_ops += 1
    return ClArray._wrap_result(host.adopt(device, values.reshape(shape)))


def _float_dtype(dtype_like: Any) -> DType:
    dtype: DType = np.dtype(dtype_like)
    if dtype not in (FLOAT32, FLOAT64):
        raise TypeError(f"dtype must be float32 or float64, not {dtype}")
    return dtype


def _parameter(value: Any, dtype: DType) -> Any:
    """Numbers stay on the host, where checking them does not wait for the device."""
    array = value if isinstance(value, ClArray) else np.asarray(value)
    return array.astype(dtype, casting="same_kind", copy=False)


def _device_of(*parameters: Any) -> Device:
    return device_among(parameters) or default_device()


def _shape(size: Any, *parameters: Any) -> Shape:
    shapes = [parameter.shape for parameter in parameters]
    if size is None:
        return broadcast_shapes(*shapes)
    shape = checked_shape(size)
    if broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of shapes {shapes} do not fit size {shape}")
    return shape
