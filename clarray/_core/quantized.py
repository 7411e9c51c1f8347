"""Arrays that store codes and stand for float32 values."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clarray._core import elementwise, views
from clarray._core.array import ClArray
from clarray._core.attributes import Flat
from clarray._core.numbers import open_ledgers
from clarray._core.quantizers import DEQUANTIZE, QUANTIZE, zero_and_limits
from clarray._core.repeating import repeatable
from clarray._core.shell import ROUTINES, operands_of
from clarray._core.ufunc_calls import checked_order
from clarray._dtypes import FLOAT32, NDArray
from clarray._engine.control import fused
from clarray._engine.tape import is_fused
from clarray._quantization import QuantizedDType


def _of_values(name: str) -> Callable[..., Any]:
    def method(self: QuantizedArray, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.dequantize(), name)(*args, **kwargs)

    method.__name__ = name
    return method


def _only_of_codes(name: str) -> Callable[..., NoReturn]:
    def method(self: QuantizedArray, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(f"{name} is not defined for {self.dtype}: use .codes or .dequantize()")

    return method


class _FlatValues(Flat):
    """Flat reads the handle, which has the codes."""

    base: QuantizedArray

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    def copy(self) -> ClArray:
        return self.base.dequantize().ravel()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self.copy().to_numpy(), dtype)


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
        operands = operands_of((self.codes, self._scale(), np.float32(self._dtype.zero_point)))
        return ClArray._wrap(elementwise.call(DEQUANTIZE, operands)[0])

    def _scale(self) -> Any:
        scale, known = self._dtype.scale_for(self.ndim), self._dtype.scales_by_device
        if not scale.ndim or open_ledgers:  # To a trace, an ndarray is a constant.
            return scale
        key = self.device, self.ndim
        if key not in known:
            known[key] = ROUTINES[np.asarray](scale, device=self.device)
        return known[key]

    def _store(self, values: Any) -> None:
        """Quantize values that broadcast to this shape."""
        dtype, storage = self._dtype, self.handle.storage
        # Shared memory is written at once, which would also store every intermediate result.
        is_eager = storage is not None and storage.exposures and not is_fused.get()
        with fused() if is_eager else nullcontext():
            _quantize(self.codes, values, self._scale(), dtype.zero_point, dtype.rounding)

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
        target = self if key is ... else self[items if ... in items else (*items, ...)]
        if not target.shape and ... not in items and np.ndim(value):
            raise ValueError("setting an array element with a sequence")
        is_alike = isinstance(value, QuantizedArray) and value.dtype == target.dtype
        if is_alike and value.ndim == target.ndim:
            target.codes[...] = value.codes
        else:
            target._store(value)

    def _viewed(self, make_view: Callable[[NDArray], NDArray]) -> Any:
        codes = self.codes._viewed(make_view)
        return self.over(codes, self._dtype.viewed(self.shape, make_view, "this view"))

    def _view_like(self, view: ClArray, values: ClArray) -> ClArray:
        """The part of this array that `view` is of its dequantized `values`."""
        try:
            same: ClArray = self._viewed(views.recipe(view.handle.layout, values.handle.layout))
        except ValueError:
            view.handle.writeable = False  # A write to it would never reach the codes.
            return view
        same.handle.writeable &= view.handle.writeable
        return same

    def reshape(self, *shape: Any, order: Any = "C", copy: bool | None = None) -> Any:
        order = checked_order(order, "C", "CFA")
        if order == "A":
            order = "F" if self.flags.fnc else "C"
        return self._reshaped(self.codes.reshape(*shape, order=order, copy=copy), order, "reshape")

    def ravel(self, order: str = "C") -> Any:
        in_order = self._in_order(order)
        return in_order._reshaped(in_order.codes.ravel(), "C", "ravel")

    def flatten(self, order: str = "C") -> Any:
        in_order = self._in_order(order)
        return in_order._reshaped(in_order.codes.flatten(), "C", "flatten")

    def _reshaped(self, codes: ClArray, order: Any, operation: str) -> QuantizedArray:
        """An array over this one's reshaped codes, with its scales reshaped alike."""

        def same_shape(scales: NDArray) -> NDArray:
            return scales.reshape(codes.shape, order=order, copy=False)

        array = self.over(codes, self._dtype.viewed(self.shape, same_shape, operation))
        if codes.handle.root is not self.handle.root:
            array.base = None  # Not the bare codes that had to be copied.
        return array

    @property  # type: ignore[misc]
    def shape(self) -> tuple[int, ...]:
        return self.handle.shape

    @property
    def flat(self) -> Flat:
        return _FlatValues(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        if inspect.isclass(dtype) and issubclass(dtype, ClArray | np.ndarray):
            dtype, type = None, dtype
        type = None if type is QuantizedArray else type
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
        if isinstance(dtype, QuantizedDType) and dtype.fitted(self.shape) == self._dtype:
            codes = self.codes.astype(dtype.storage, order, copy=copy)
            return self if codes.handle is self.handle else self.over(codes, dtype)
        return self.dequantize().astype(dtype, order, casting, copy=False)

    def to_device(self, device: Any, /, *, stream: None = None) -> Any:
        codes = self.codes.to_device(device, stream=stream)
        return self if codes.handle is self.handle else self.over(codes, self._dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("view", self._dtype), (self.codes,)

    def __repr__(self) -> str:
        values = np.array2string(self._printable(), separator=", ", prefix="array(")
        return f"array({values}, dtype={self._dtype})"

    def _small(self) -> None:
        return None

    # These differ from their ufuncs: in the special cases of `**`, and in comparing with None.
    __pow__ = _of_values("__pow__")
    __eq__ = _of_values("__eq__")
    __ne__ = _of_values("__ne__")

    def __ipow__(self, other: Any) -> Any:  # type: ignore[misc]
        self[...] = self.dequantize().__ipow__(other)
        return self

    to_numpy = _of_values("to_numpy")
    item = _of_values("item")
    __index__ = _of_values("__index__")
    _only_element = _of_values("_only_element")
    _printable = _of_values("_printable")
    map = _only_of_codes("map")
    byteswap = _only_of_codes("byteswap")
    getfield = _only_of_codes("getfield")
    setfield = _only_of_codes("setfield")
    resize = _only_of_codes("resize")
    to_pyopencl = _only_of_codes("to_pyopencl")
    _shared = _only_of_codes("sharing memory with the host")


@repeatable
def _quantize(codes: ClArray, values: Any, scale: Any, zero_point: int, rounding: str) -> None:
    device = None if isinstance(values, ClArray) else codes.device
    with np.errstate(all="ignore"):
        values = ROUTINES[np.asarray](values, FLOAT32, device=device)
        operands = operands_of((values, scale, *zero_and_limits(codes.dtype, zero_point)))
        elementwise.assign(codes.handle, elementwise.call(QUANTIZE[rounding], operands)[0])


# ClArray.view needs this class, which needs ClArray.
ROUTINES[QuantizedDType] = QuantizedArray.over
