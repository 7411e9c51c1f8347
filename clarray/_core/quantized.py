"""Arrays that store codes and stand for float32 values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clarray._core import views
from clarray._core.array import ClArray
from clarray._core.shell import ROUTINES
from clarray._dtypes import FLOAT32, NDArray
from clarray._quantization import QuantizedDType

# Adding this and truncating rounds ties away from zero. Adding 0.5 would round this very number up.
_BELOW_HALF = np.nextafter(np.float32(0.5), np.float32(0))


def _of_values(name: str) -> Callable[..., Any]:
    def method(self: QuantizedArray, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.dequantize(), name)(*args, **kwargs)

    method.__name__ = name
    return method


def _only_of_codes(name: str) -> Callable[..., NoReturn]:
    def method(self: QuantizedArray, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(f"{name} is not defined for {self.dtype}: use .codes or .dequantize()")

    return method


class QuantizedArray(NDArrayOperatorsMixin, ClArray):  # type: ignore[misc]
    """A ClArray with a quantized dtype. Its handle, strides and memory are those of its codes."""

    __slots__ = ("_dtype",)
    __module__ = "clarray"
    is_quantized = True
    _dtype: QuantizedDType
    # What is computed from it is an ordinary array.
    _wrap, _wrap_result = ClArray._wrap, ClArray._wrap_result  # type: ignore[assignment]

    @classmethod
    def over(cls, codes: ClArray, dtype: QuantizedDType) -> QuantizedArray:
        if codes.dtype != dtype.storage:
            raise TypeError(f"the codes of {dtype.name} are {dtype.storage}, not {codes.dtype}")
        array = object.__new__(cls)
        array.handle, array.base, array.is_scalar = codes.handle, codes.base, False  # type: ignore[assignment]
        array._dtype = dtype.fitted(codes.shape)
        return array

    @property
    def dtype(self) -> QuantizedDType:  # type: ignore[override]
        return self._dtype

    @property
    def codes(self) -> ClArray:
        """The stored integers, as a view."""
        return ClArray._wrap(self.handle, self if self.base is None else self.base)

    def dequantize(self) -> ClArray:
        """The values, as a new float32 array. Like any result, it is stored only if it is kept."""
        values = self.codes.astype(FLOAT32)
        if self._dtype.zero_point:
            values -= self._dtype.zero_point
        values *= self._dtype.scale_for(self.ndim)
        return values

    def _store(self, values: Any) -> None:
        """Quantize float32 values that broadcast to this shape."""
        dtype, limits = self._dtype, np.iinfo(self._dtype.storage)
        with np.errstate(all="ignore"):
            steps = values / dtype.scale_for(self.ndim)
            if dtype.rounding == "even":
                steps = np.rint(steps)
            else:
                steps = np.trunc(steps + np.copysign(_BELOW_HALF, steps))
            steps = np.where(np.isnan(steps), 0, steps)
            if dtype.zero_point:
                steps += dtype.zero_point
            self.codes[...] = np.minimum(np.maximum(steps, limits.min), limits.max)

    def __getitem__(self, key: Any) -> Any:
        items = views.basic_index(key)
        if items is None:
            return self.dequantize()[key]
        view = self._viewed(lambda a: a[items if ... in items else (*items, ...)])
        return view if view.shape or ... in items else view.dequantize()[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        items = views.basic_index(key)
        if items is None:
            values = self.dequantize()
            values[key] = value
            self._store(values)
            return
        target = self[items if ... in items else (*items, ...)]
        if isinstance(value, QuantizedArray) and (value.dtype, value.ndim) == (
            target.dtype,
            target.ndim,
        ):
            target.codes[...] = value.codes
        else:
            device = None if isinstance(value, ClArray) else self.device
            target._store(ROUTINES[np.asarray](value, FLOAT32, device=device))

    def _viewed(self, make_view: Callable[[NDArray], NDArray]) -> Any:
        codes = self.codes._viewed(make_view)
        return self.over(codes, self._dtype.viewed(self.shape, make_view, "this view"))

    def reshape(self, *shape: Any, order: Any = "C", copy: bool | None = None) -> Any:
        codes = self.codes.reshape(*shape, order=order, copy=copy)
        if order == "A":
            order = "F" if self.flags.fnc else "C"

        def same_shape(scales: NDArray) -> NDArray:
            return scales.reshape(codes.shape, order=order, copy=False)

        return self.over(codes, self._dtype.viewed(self.shape, same_shape, "reshape"))

    @property  # type: ignore[misc]
    def shape(self) -> tuple[int, ...]:
        return self.handle.shape

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        return self.codes.view(self._dtype if dtype is None else dtype, type)

    def copy(self, order: str = "C") -> Any:
        return self.over(self.codes.copy(order), self._dtype)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        if isinstance(dtype, QuantizedDType) and dtype == self._dtype:
            codes = self.codes.astype(dtype.storage, order, copy=copy)
            return self if codes.handle is self.handle else self.over(codes, dtype)
        return self.dequantize().astype(dtype, order, casting, copy=False)

    def to_device(self, device: Any, /, *, stream: None = None) -> Any:
        codes = self.codes.to_device(device)
        return self if codes.handle is self.handle else self.over(codes, self._dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("view", self._dtype), (self.codes,)

    def __repr__(self) -> str:
        values = np.array2string(self._printable(), separator=", ", prefix="array(")
        return f"array({values}, dtype={self._dtype})"

    def _small(self) -> None:
        return None

    to_numpy = _of_values("to_numpy")
    item = _of_values("item")
    __index__ = _of_values("__index__")
    _only_element = _of_values("_only_element")
    _printable = _of_values("_printable")
    map = _only_of_codes("map")
    resize = _only_of_codes("resize")
    to_pyopencl = _only_of_codes("to_pyopencl")
    _shared = _only_of_codes("sharing memory with the host")


# ClArray.view needs this class, which needs ClArray.
ROUTINES[QuantizedDType] = QuantizedArray.over
