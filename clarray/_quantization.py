"""Quantized dtypes: `value = (code - zero_point) * scale`, with a float32 scale."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import as_strided

from clarray._dtypes import DType, NDArray

__all__ = [
    "QuantizedDType",
    "qasymm8",
    "qasymm8_signed",
    "qasymm16",
    "qsymm8",
    "qsymm8_per_channel",
    "qsymm16",
]

STORAGE: dict[str, DType] = {
    "qasymm8": np.dtype(np.uint8),
    "qasymm8_signed": np.dtype(np.int8),
    "qasymm16": np.dtype(np.uint16),
    "qsymm8": np.dtype(np.int8),
    "qsymm16": np.dtype(np.int16),
    "qsymm8_per_channel": np.dtype(np.int8),
}


@dataclass(frozen=True, repr=False)
class QuantizedDType:
    """A storage format for float32 values. Make one with `qasymm8` or its siblings."""

    name: str
    scale: float | tuple[float, ...]
    """One for each channel, if there is an `axis`."""
    zero_point: int = 0
    axis: int | None = None
    rounding: str = "even"

    kind = "f"

    @property
    def storage(self) -> DType:
        """The dtype of the codes."""
        return STORAGE[self.name]

    @property
    def itemsize(self) -> int:
        return self.storage.itemsize

    @cached_property
    def _scales(self) -> NDArray:
        return np.array(self.scale, np.float32)

    @cached_property
    def scales_by_device(self) -> dict[Any, Any]:
        """Where arrays keep the channels' scales once they have sent them to a device."""
        return {}

    @cached_property
    def token(self) -> object:
        """Stands for it in a key. Hashing every channel's scale would take longer than a kernel."""
        return object()

    def scale_for(self, ndim: int) -> Any:
        """The scale as an operand that broadcasts against an array of this rank."""
        if self.axis is None:
            return self._scales[()]
        return self._scales.reshape((-1,) + (1,) * (ndim - 1 - self.axis))

    def fitted(self, shape: tuple[int, ...]) -> QuantizedDType:
        """The dtype of an array of this shape: checked against it, with its axis counted from 0."""
        if self.axis is None:
            return self
        axis = normalize_axis_index(self.axis, len(shape))
        if shape[axis] != self._scales.size:
            raise ValueError(f"{self._scales.size} scales don't fit axis {axis} of shape {shape}")
        return self if axis == self.axis else replace(self, axis=axis)

    def viewed(
        self, shape: tuple[int, ...], make_view: Callable[[NDArray], NDArray], operation: str
    ) -> QuantizedDType:
        """The dtype of a view, found by taking the same view of every element's scale."""
        if self.axis is None:
            return self
        # Unlike broadcasting, this keeps the stride of an axis with only one channel.
        strides = [self._scales.itemsize * (axis == self.axis) for axis in range(len(shape))]
        try:
            scales = make_view(as_strided(self._scales, shape, strides, writeable=False))
            moving = [axis for axis, stride in enumerate(scales.strides) if stride]
            axes = [axis for axis in moving if scales.shape[axis] != 1] or moving[:1]
        except ValueError:  # The scales would have to be copied: channels were merged.
            axes = [0, 1]
        if len(axes) > 1:
            raise ValueError(
                f"{operation} would split the channel axis of a {self.name} array, or merge it "
                "with another: use dequantize() first"
            )
        if not scales.size:
            return qsymm8(1.0, rounding=self.rounding)
        along = scales[tuple(slice(None) if axis in axes else 0 for axis in range(scales.ndim))]
        if not axes:
            return qsymm8(along, rounding=self.rounding)
        if axes[0] == self.axis and np.array_equal(along, self._scales):
            return self  # Listing many scales again would take longer than a kernel.
        return replace(self, scale=tuple(along.tolist()), axis=axes[0])

    def _arguments(self) -> tuple[Any, ...]:
        if self.axis is not None:
            return list(self._scales.tolist()), self.axis
        return (self.scale, self.zero_point) if self.name.startswith("qasymm") else (self.scale,)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(FACTORIES[self.name], rounding=self.rounding), self._arguments()

    def __repr__(self) -> str:
        scale = np.array2string(self._scales, separator=", ", threshold=6)
        rest = [*map(repr, self._arguments()[1:])]
        rest += [f"rounding={self.rounding!r}"] * (self.rounding != "even")
        return f"{self.name}({', '.join([scale, *rest])})"


def qasymm8(scale: Any, zero_point: Any, *, rounding: str = "even") -> QuantizedDType:
    """uint8 codes. Ties round to "even", as in ONNX, or "away" from zero, as in Arm NN."""
    return _checked("qasymm8", scale, zero_point, None, rounding)


def qasymm8_signed(scale: Any, zero_point: Any, *, rounding: str = "even") -> QuantizedDType:
    """int8 codes."""
    return _checked("qasymm8_signed", scale, zero_point, None, rounding)


def qasymm16(scale: Any, zero_point: Any, *, rounding: str = "even") -> QuantizedDType:
    """uint16 codes."""
    return _checked("qasymm16", scale, zero_point, None, rounding)


def qsymm8(scale: Any, *, rounding: str = "even") -> QuantizedDType:
    """int8 codes with a zero point of 0."""
    return _checked("qsymm8", scale, 0, None, rounding)


def qsymm16(scale: Any, *, rounding: str = "even") -> QuantizedDType:
    """int16 codes with a zero point of 0."""
    return _checked("qsymm16", scale, 0, None, rounding)


def qsymm8_per_channel(scales: Any, axis: int, *, rounding: str = "even") -> QuantizedDType:
    """int8 codes with a zero point of 0, and a scale for each position along `axis`."""
    return _checked("qsymm8_per_channel", scales, 0, operator.index(axis), rounding)


FACTORIES: dict[str, Callable[..., QuantizedDType]] = {
    factory.__name__: factory
    for factory in (qasymm8, qasymm8_signed, qasymm16, qsymm8, qsymm16, qsymm8_per_channel)
}
for _factory in FACTORIES.values():
    _factory.__module__ = "clarray"  # Pickles name them.


def _checked(
    name: str, scale: Any, zero_point: Any, axis: int | None, rounding: str
) -> QuantizedDType:
    given, zero, limits = np.asarray(scale), np.asarray(zero_point), np.iinfo(STORAGE[name])
    if given.dtype.kind not in "iuf" or given.ndim != (axis is not None):
        wanted = "one real number" if axis is None else "a sequence of real numbers"
        raise ValueError(f"the scale of {name} must be {wanted}, not {scale!r}")
    with np.errstate(over="ignore"):
        scales = given.astype(np.float32)
        # Devices may take a subnormal for zero, and every code must have a finite value.
        is_usable = (scales >= np.finfo(np.float32).tiny) & np.isfinite(scales * 2**limits.bits)
    if not is_usable.all():
        bad = given[~is_usable].flat[0]
        raise ValueError(f"a scale must be positive and well within float32's range, not {bad}")
    is_whole = zero.dtype.kind in "iuf" and not zero.ndim and zero == np.round(zero)
    if not is_whole or not limits.min <= zero <= limits.max:
        raise ValueError(
            f"the zero point of {name} must be an integer from {limits.min} to {limits.max}, "
            f"not {zero_point!r}"
        )
    if rounding not in ("even", "away"):
        raise ValueError(f"rounding must be 'even' or 'away', not {rounding!r}")
    listed = scales.tolist()
    return QuantizedDType(
        name, listed if axis is None else tuple(listed), int(zero), axis, rounding
    )
