"""ClArray."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Collection
from types import GenericAlias
from typing import Any, Self

import numpy as np

from clarray._core import elementwise, fallback, host, views
from clarray._core.attributes import Flags, Flat
from clarray._core.conversions import Conversions
from clarray._core.functions import warn_if_imaginary_is_lost
from clarray._core.handle import Handle
from clarray._core.indexing import Indexing
from clarray._core.memory import Memory
from clarray._core.numbers import example_of
from clarray._core.operators import KNOWN_TYPES, Operators
from clarray._core.shell import ROUTINES
from clarray._core.shortcuts import with_shortcuts
from clarray._core.ufunc_calls import checked_order
from clarray._dtypes import DType, NDArray, checked
from clarray._layout import Shape, common_order, order_like
from clarray._quantization import QuantizedDType
from clarray._runtime.device import Device
from clarray._runtime.selection import as_device


def _routine(function: Callable[..., Any], is_reduction: bool = False) -> Callable[..., Any]:
    """The method that is NumPy's function of the same name."""
    name = function.__name__

    def method(*args: Any, **kwargs: Any) -> Any:
        return ROUTINES[function](*args, **kwargs)

    # On a small array NumPy's method is quicker than its function.
    chosen = with_shortcuts(method, getattr(np.ndarray, name)) if is_reduction else method
    chosen.__name__, chosen.__doc__ = name, f"As `numpy.{name}`."
    return chosen


def _through_numpy(name: str) -> Callable[..., Any]:
    """A method that has no kernel."""

    def on_host(array: NDArray, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, name)(*args, **kwargs)

    def method(self: ClArray, *args: Any, **kwargs: Any) -> Any:
        return fallback.run(ClArray, f"ndarray.{name}", on_host, (self, *args), kwargs)

    method.__name__, method.__doc__ = name, f"As `numpy.ndarray.{name}`."
    return method


class ClArray(Operators, Indexing, Conversions, Memory):
    """A NumPy-compatible array on an OpenCL device. Make one with `clarray.asarray`."""

    __slots__ = ()
    __module__ = "clarray"
    __hash__ = Conversions.__hash__  # Defining `==` has removed it from Operators.
    __class_getitem__: Any = classmethod(GenericAlias)

    def __new__(cls, shape: Any, dtype: Any = float, *, order: str = "C") -> Self:
        array: Self = ROUTINES[np.empty](shape, dtype, order)
        return array

    def _view(self, handle: Handle) -> Self:
        """Wrap a sub-tensor of this array, or of a copy that had to be made of it."""
        if handle.parent is not (self.handle.parent or self.handle):
            return self._wrap(handle, self._wrap(handle.root))
        if self.is_scalar:  # A scalar never changes, so nothing may write through to it.
            return self._wrap(elementwise.copy(handle), is_scalar=not handle.shape)
        return self._wrap(handle, self if self.base is None else self.base)

    def _viewed(self, make_view: Callable[[NDArray], NDArray]) -> Self:
        return self._view(self.handle.viewed(make_view))

    # Attributes

    @property
    def shape(self) -> Shape:
        handle = self.handle
        return (handle.form or handle.host).shape  # type: ignore[union-attr]

    @shape.setter
    def shape(self, shape: Any) -> None:
        if self.is_scalar:
            raise AttributeError("the shape of a scalar cannot be set")
        try:
            self.handle = views.reshaped(self.handle, shape, copy=False)
        except ValueError:
            views.reshaped(self.handle, shape)  # Raises again unless only the strides are at fault.
            raise AttributeError("this shape needs a copy: use reshape()") from None
        if self.base is None:
            self.handle.become_root()

    @property
    def dtype(self) -> DType:
        handle = self.handle
        return (handle.form or handle.host).dtype  # type: ignore[union-attr]

    @property
    def strides(self) -> Shape:
        return self.handle.strides

    @property
    def ndim(self) -> int:
        return len(self.handle.shape)

    @property
    def size(self) -> int:
        return self.handle.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> Device:
        return self.handle.device

    @property
    def flags(self) -> Flags:
        return Flags(self)

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        Flat(self)[:] = value

    @property
    def T(self) -> Self:
        handle, form = self.handle, self.handle.form
        if form is None or self.is_quantized:
            return self._viewed(np.ndarray.transpose)
        return self._view(handle.formed_view(form.transposed, handle.start, handle.writeable))

    @property
    def mT(self) -> Self:
        return self._viewed(lambda a: a.mT)

    @property
    def real(self) -> Self:
        handle = self.handle
        is_complex = (handle.form or handle.host).dtype.kind == "c"  # type: ignore[union-attr]
        return self._view(views.complex_part(handle, False)) if is_complex else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Self:
        if self.dtype.kind == "c":
            return self._view(views.complex_part(self.handle, True))
        zeros: Self = ROUTINES[np.zeros_like](self)
        zeros.is_scalar, zeros.handle.writeable = self.is_scalar, False
        return zeros

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    def setflags(self, write: bool | None = None, align: Any = None, uic: Any = None) -> None:
        if uic or (align is not None and bool(align) != self.flags.aligned):
            raise ValueError("only the WRITEABLE flag can be changed")
        if write is not None:
            self.flags.writeable = write

    # Views

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Self:
        if not shape:
            raise TypeError("reshape() needs a shape")
        wanted = shape[0] if len(shape) == 1 else shape
        order = order if order == "C" else checked_order(order, "C", "CFA")
        return self._view(views.reshaped(self.handle, wanted, order, copy))

    def ravel(self, order: str = "C") -> Self:
        in_order = self._in_order(order)
        return in_order.reshape(-1, copy=None if in_order.flags.c_contiguous else True)

    def flatten(self, order: str = "C") -> Self:
        return self._wrap(views.reshaped(self._in_order(order).handle, -1, copy=True))

    def _in_order(self, order: str) -> Self:
        """A view whose C order is this array's `order`."""
        order = checked_order(order, "C")
        if order == "C":
            return self
        layout = self.handle.layout
        if order == "K":  # Unlike a copy, this leaves a broadcast axis where it is.
            return self.transpose(common_order([layout.broadcast_to(self.shape)], self.ndim))
        return self.transpose(order_like(layout, order))

    def transpose(self, *axes: Any) -> Self:
        return self._viewed(lambda a: a.transpose(*axes))

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        return self._viewed(lambda a: a.swapaxes(axis1, axis2))

    def squeeze(self, axis: Any = None) -> Self:
        return self._viewed(lambda a: a.view().squeeze(axis))

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        return self._viewed(lambda a: a.diagonal(offset, axis1, axis2))

    def view(self, dtype: Any = None, type: Any = None) -> Self:
        if inspect.isclass(dtype) and issubclass(dtype, ClArray | np.ndarray):
            dtype, type = None, dtype
        if type not in (None, ClArray):
            raise TypeError(f"a view of a ClArray is a ClArray, not {type}: use to_numpy()")
        if isinstance(dtype, QuantizedDType):
            over_codes: Self = ROUTINES[QuantizedDType](self[...], dtype)
            return over_codes
        new = self.dtype if dtype is None else np.dtype(dtype)
        if checked(new) != new:
            raise TypeError(f"clarray holds only native byte order, so can't view data as {new}")
        return self._view(views.reinterpreted(self.handle, new))

    # Copies

    def copy(self, order: str = "C") -> Self:
        order = order if order == "C" else checked_order(order, "C")
        return self._wrap(elementwise.copy(self.handle, None, order), None, self.is_scalar)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Self:
        if isinstance(dtype, QuantizedDType):
            if casting != "unsafe":
                raise TypeError(f"quantizing loses information, which casting={casting!r} forbids")
            quantized: Self = ROUTINES[np.full_like](self, self, dtype, order)
            return quantized
        dtype, order = checked(dtype), order if order == "K" else checked_order(order)
        if casting == "same_value":  # It depends on the data.
            checked_cast: Self = _through_numpy("astype")(self, dtype, order, casting)
            return checked_cast
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"cannot cast from {self.dtype} to {dtype} under the rule {casting!r}")
        if not copy and dtype == self.dtype:
            flags = self.flags
            if order == "K" or (flags.forc if order == "A" else flags[order]):
                return self
        if self.handle.dtype.kind == "c" and self._small() is None:  # Otherwise NumPy warns.
            warn_if_imaginary_is_lost(self.dtype, dtype)
        return self._wrap(elementwise.copy(self.handle, dtype, order), None, self.is_scalar)

    def fill(self, value: Any) -> None:
        if np.ndim(example_of(value)):
            raise ValueError("fill() takes a scalar, not a sequence")
        self[...] = value

    def to_device(self, device: Device | str, /, *, stream: None = None) -> Self:
        """This array if it is on that device already, and otherwise a copy there."""
        target = as_device(device)
        if target is self.device:
            return self
        return self._wrap(host.adopt(target, self.to_numpy()), is_scalar=self.is_scalar)

    def __copy__(self) -> Self:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy("K")

    def __reduce__(self) -> tuple[Any, ...]:
        # Only public names go into a pickle, so that every later version can read it.
        if self.is_scalar:
            return operator.getitem, (self[...], ())
        return ROUTINES[np.asarray], (self.to_numpy(),)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """As `numpy.ndarray.resize`, except that views keep the old contents."""
        if self.base is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        if self.is_scalar or not shape:
            return
        order = "F" if self.flags.fnc else "C"
        resized = ROUTINES[np.zeros](
            shape[0] if len(shape) == 1 else shape, self.dtype, order, device=self.device
        )
        kept = slice(min(self.size, resized.size))
        resized.ravel(order)[kept] = self.ravel(order)[kept]
        self.handle = resized.handle

    # NumPy's protocols

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            if dtype is not None and dtype != self.dtype:
                raise ValueError(f"cannot see {self.dtype} data as {dtype} without a copy")
            return self._shared()
        array = self.to_numpy()
        if dtype is not None and dtype != array.dtype:
            return array.astype(dtype)  # NumPy copies too, so nobody expects writes to go through.
        array.flags.writeable = bool(copy)  # A write meant for this array must fail, not vanish.
        return array

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if len(types) > 1 and not all(issubclass(each, KNOWN_TYPES) for each in types):
            return NotImplemented
        if args and args[0] is self and function in ROUTINES:
            return ROUTINES[function](*args, **kwargs)
        with self.device:  # For `like=`.
            if function in ROUTINES:
                return ROUTINES[function](*args, **kwargs)
            return run_in_numpy(function, args, kwargs)

    # Computation

    all = _routine(np.all, is_reduction=True)
    any = _routine(np.any, is_reduction=True)
    argmax = _routine(np.argmax, is_reduction=True)
    argmin = _routine(np.argmin, is_reduction=True)
    dot = _routine(np.dot)
    max = _routine(np.max, is_reduction=True)
    mean = _routine(np.mean, is_reduction=True)
    min = _routine(np.min, is_reduction=True)
    prod = _routine(np.prod, is_reduction=True)
    round = _routine(np.round)
    std = _routine(np.std, is_reduction=True)
    sum = _routine(np.sum, is_reduction=True)
    var = _routine(np.var, is_reduction=True)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Any:
        return ROUTINES[np.clip](self, min, max, out, **kwargs)

    def choose(self, *choices: Any, **kwargs: Any) -> Any:
        return ROUTINES[np.choose](self, choices[0] if len(choices) == 1 else choices, **kwargs)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        return ROUTINES[np.compress](condition, self, axis, out)

    def partition(self, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self[...] = ROUTINES[np.partition](self, kth, operator.index(axis), *args, **kwargs)

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self[...] = ROUTINES[np.sort](self, operator.index(axis), *args, **kwargs)

    def conjugate(self, out: Any = None, /) -> Any:
        return self if self.dtype.kind != "c" and out is None else np.conjugate(self, out)

    conj = conjugate

    argpartition = _routine(np.argpartition)
    argsort = _routine(np.argsort)
    byteswap = _through_numpy("byteswap")
    cumprod = _routine(np.cumprod)
    cumsum = _routine(np.cumsum)
    getfield = _through_numpy("getfield")
    nonzero = _routine(np.nonzero)
    put = _routine(np.put)
    repeat = _routine(np.repeat)
    searchsorted = _routine(np.searchsorted)
    setfield = _through_numpy("setfield")
    take = _routine(np.take)
    trace = _routine(np.trace)


def run_in_numpy(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    is_by_choice: bool = False,
) -> Any:
    """The fallback for one of NumPy's functions."""
    # Past the dispatcher, which would come straight back for an array inside a deque, say.
    undispatched = getattr(function, "_implementation", function)
    return fallback.run(ClArray, function.__name__, undispatched, args, kwargs, is_by_choice)
