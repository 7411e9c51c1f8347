"""Making arrays."""

import operator
import sys
from collections.abc import Callable
from functools import reduce
from math import ceil, prod
from typing import Any

import numpy as np

from clarray._core import elementwise, host, primitives
from clarray._core.array import ClArray
from clarray._core.handle import Handle, host_handle
from clarray._core.numbers import converted, example_of
from clarray._core.quantized import QuantizedArray
from clarray._core.repeating import repeatable
from clarray._core.shell import SCALAR_TYPES, NoKernel
from clarray._core.ufunc_calls import checked_order
from clarray._dtypes import FLOAT32, DType, checked, computed_as
from clarray._layout import Shape, checked_shape, dense, layout_of, named_order, order_like
from clarray._quantization import QuantizedDType
from clarray._routines import ufuncs
from clarray._routines.registry import implements
from clarray._routines.sharing import import_
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.process import inherited_device
from clarray._runtime.selection import as_device, default_device

__all__ = [
    "arange",
    "array",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "copy",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "identity",
    "linspace",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]

DeviceLike = Device | str | None
_INT = frozenset({int})


@implements(np.array, takes_quantized=True)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int | None = None,
    device: DeviceLike = None,
    like: Any = None,
) -> ClArray:
    order = checked_order(order)
    if ndmax is not None:
        raise NoKernel
    if isinstance(object, ClArray):
        source = object[...] if object.is_scalar else object
        moved = source if device is None else source.to_device(device)
        result = moved.astype(dtype or moved.dtype, order, copy=bool(copy) and moved is object)
        if copy is False and result is not object:
            raise ValueError("a copy is needed to change the dtype, order or device")
    elif copy is False:
        result = import_(object, device=_device(device, like))
        result = array(result, dtype, copy=False, order=order)
    elif isinstance(dtype, QuantizedDType):
        result = array(object, FLOAT32, order=order, device=device, like=like).astype(dtype)
    elif (stacked := _stacked(object, dtype)) is not None:
        place = _device(device, stacked if like is None else like)
        result = asarray(stacked, order="F" if order == "F" else "C", device=place)
    else:
        data = object if isinstance(object, np.ndarray) else np.asarray(object, dtype)
        place = _device(device, _first_leaf(object) if like is None else like)
        result = ClArray._wrap(host.upload(place, np.asarray(data), dtype, order))
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray, takes_quantized=True)
def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: Any = None,
) -> ClArray:
    """A ClArray with a copy of host data, or an import if `copy=False`. A ClArray stays as is."""
    is_unchanged = dtype is None and order is None and device is None and not copy
    if is_unchanged and type(a) is ClArray and not a.is_scalar:
        return a
    if is_unchanged and type(a) is np.ndarray and (closed := inherited_device()):
        # A pool's worker that failed to unpickle its task would leave the pool waiting for ever.
        # This array raises when it is used.
        return ClArray._wrap(Handle(closed, a))
    return array(a, dtype, copy=copy, order=order, device=device, like=like)


@implements(np.ascontiguousarray, takes_quantized=True)
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> ClArray:
    return array(a, dtype, copy=None, order="C", ndmin=1, like=like)


@implements(np.asfortranarray, takes_quantized=True)
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> ClArray:
    return array(a, dtype, copy=None, order="F", ndmin=1, like=like)


@implements(np.copy, takes_quantized=True)
def copy(a: Any, order: str = "K", subok: bool = False) -> ClArray:
    return array(a, order=order)


@implements(np.empty, takes_quantized=True)
def empty(
    shape: Any, dtype: Any = None, order: str = "C", *, device: DeviceLike = None, like: Any = None
) -> ClArray:
    extents = checked_shape(shape)
    axes = named_order(checked_order(order, "C", "CF"), len(extents))
    return _unwritten(_device(device, like), dtype, extents, axes)


@implements(np.full)
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> ClArray:
    if dtype is None:
        dtype = (
            fill_value if isinstance(fill_value, ClArray) else np.asarray(example_of(fill_value))
        ).dtype
    like = fill_value if like is None and isinstance(fill_value, ClArray) else like
    return _constant(_device(device, like), shape, fill_value, dtype, order)


@implements(np.zeros, takes_quantized=True)
def zeros(
    shape: Any, dtype: Any = None, order: str = "C", *, device: DeviceLike = None, like: Any = None
) -> ClArray:
    small = _small(np.zeros, shape, dtype, order) if device is like is None else None
    return _constant(_device(device, like), shape, 0, dtype, order) if small is None else small


@implements(np.ones, takes_quantized=True)
def ones(
    shape: Any, dtype: Any = None, order: str = "C", *, device: DeviceLike = None, like: Any = None
) -> ClArray:
    small = _small(np.ones, shape, dtype, order) if device is like is None else None
    return _constant(_device(device, like), shape, 1, dtype, order) if small is None else small


@implements(np.empty_like, takes_quantized=True)
def empty_like(
    prototype: Any,
    /,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> ClArray:
    is_ours = isinstance(prototype, ClArray)
    model = prototype.handle.layout if is_ours else layout_of(np.asarray(prototype))
    extents = model.shape if shape is None else checked_shape(shape)
    order = checked_order(order)
    if order == "A":
        order = "F" if model.is_contiguous("F") and not model.is_contiguous("C") else "C"
    is_alike = len(extents) == len(model.shape)
    axes = order_like(model, order) if is_alike else named_order(order, len(extents))
    if dtype is None:
        dtype = prototype.dtype if is_ours else model.dtype
    return _unwritten(_device(device, prototype), dtype, extents, axes)


@implements(np.full_like, takes_quantized=True)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> ClArray:
    return _filled(empty_like(a, dtype, order, subok, shape, device=device), fill_value)


@implements(np.zeros_like, takes_quantized=True)
def zeros_like(
    a: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> ClArray:
    return full_like(a, 0, dtype, order, subok, shape, device=device)


@implements(np.ones_like, takes_quantized=True)
def ones_like(
    a: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> ClArray:
    return full_like(a, 1, dtype, order, subok, shape, device=device)


@implements(np.eye)
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = float,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> ClArray:
    result = zeros((N, N if M is None else M), dtype, order, device=device, like=like)
    diagonal = result.diagonal(min(max(k, -result.shape[0]), result.shape[1]))
    diagonal.flags.writeable = True
    diagonal[...] = 1
    return result


@implements(np.identity)
def identity(n: int, dtype: Any = None, *, like: Any = None) -> ClArray:
    return eye(n, dtype=dtype, like=like)


@implements(np.arange, takes_quantized=True)
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> ClArray:
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified")
    is_plain = start is step is dtype is device is like is None and type(stop) is int
    if is_plain and (small := _small(lambda n, *_: np.arange(n), stop, None, "C")) is not None:
        return small
    bounds = (0 if start is None else start, stop, 1 if step is None else step)
    return _range(_device(device, like), tuple(map(_host_number, bounds)), dtype)


@repeatable
def _range(place: Device, bounds: tuple[Any, ...], dtype: Any) -> ClArray:
    start, stop, step = bounds
    kind = checked(
        np.result_type(np.intp, *(np.asarray(x) for x in bounds)) if dtype is None else dtype
    )
    is_plain = kind.kind in "iuf" and not any(map(np.iscomplexobj, bounds)) and step != 0
    length = (stop - start) / step if is_plain else 0
    if not max(place.min_kernel_size, 2) < length < 2**62:  # NumPy has the edge cases and errors.
        return ClArray._wrap(host.run(place, np.arange, bounds, dtype=kind)[0])
    place.queue.pool.check_size(ceil(length) * kind.itemsize)
    # NumPy takes the step to be the difference of the first two values, in their dtype.
    firsts = np.empty(2, kind)
    firsts[0], firsts[1] = start, start + step
    wide = firsts.astype(computed_as(kind))
    counts = ClArray._wrap(primitives.iota(place, ceil(length))).astype(wide.dtype)
    values = (counts * np.diff(wide)[0] + wide[0]).astype(kind, copy=False)
    if (np.diff(wide)[0] + wide[0]).astype(kind) != firsts[1]:
        values[1] = firsts[1]
    return values  # type: ignore[no-any-return]


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    if np.ndim(start) or np.ndim(stop) or axis != 0:
        raise NoKernel
    place = _device(device, start if isinstance(start, ClArray) else stop)
    start, stop, num = _host_number(start), _host_number(stop), operator.index(num)
    if num < max(place.min_kernel_size, 2):
        on_host, spacing = np.linspace(start, stop, num, endpoint, retstep=True, dtype=dtype)
        values = asarray(on_host, device=place)
    else:
        kind: DType = checked(np.result_type(start, stop, 1.0))
        place.queue.pool.check_size(num * np.dtype(dtype or kind).itemsize)
        first, last, intervals = kind.type(start), kind.type(stop), num - bool(endpoint)
        spacing = (last - first) / intervals
        counts = ClArray._wrap(primitives.iota(place, num))
        steps = counts.astype(kind)
        # A spacing that underflows to zero must be applied in two parts.
        values = (steps * spacing if spacing else steps / intervals * (last - first)) + first
        if endpoint:
            values = ClArray._wrap(
                elementwise.where((counts == num - 1).handle, last, values.handle)
            )
        if dtype is not None:
            is_integer = np.issubdtype(dtype, np.integer)
            values = (ufuncs.floor(values) if is_integer else values).astype(dtype, copy=False)
    return (values, asarray(spacing, device=place)[()]) if retstep else values


def _small(make: Callable[..., Any], shape: Any, dtype: Any, order: str) -> ClArray | None:
    """NumPy's own array, if the shape is plainly a small one."""
    device = default_device()
    if type(shape) is tuple and _INT.issuperset(map(type, shape)):
        size = prod(shape)
    elif type(size := shape) is not int:
        return None
    if not 0 < size < device.min_kernel_size or isinstance(dtype, QuantizedDType):
        return None
    counters.host_ops += 1
    array = make(shape, None if dtype is None else checked(dtype), order)
    return ClArray._wrap(host_handle(device, array))


def to_be_filled(device: Device, shape: Shape, dtype: Any) -> ClArray:
    """As `empty`, but a small one is on the host from the start."""
    if 0 < prod(shape) < device.min_kernel_size and not isinstance(dtype, QuantizedDType):
        return ClArray._wrap(host_handle(device, np.empty(shape, checked(dtype))))
    return empty(shape, dtype, device=device)


def _unwritten(device: Device, dtype: Any, shape: Shape, order: Shape) -> ClArray:
    if isinstance(dtype, QuantizedDType):
        return QuantizedArray.over(_unwritten(device, dtype.storage, shape, order), dtype)
    layout = dense(checked(dtype), shape, order)
    if layout.nbytes > sys.maxsize:
        raise ValueError(f"an array of shape {layout.shape} is too big to address")
    return ClArray._wrap(primitives.empty(device, layout))


@repeatable
def _constant(device: Device, shape: Any, value: Any, dtype: Any, order: str) -> ClArray:
    return _filled(empty(shape, dtype, order, device=device), value)


def _filled(result: ClArray, value: Any) -> ClArray:
    result.handle.move_to_host_if_blank()
    if result.is_quantized or value.__class__ not in SCALAR_TYPES:
        result[...] = value if isinstance(value, ClArray) else np.asarray(value)
        return result

    dtype = result.dtype

    def cast(number: Any) -> Any:
        element = np.empty((), dtype)
        np.copyto(element, number, casting="unsafe")
        return element[()]

    elementwise.assign(result.handle, converted(value, cast))
    return result


def _device(device: DeviceLike, like: Any) -> Device:
    return like.device if device is None and isinstance(like, ClArray) else as_device(device)


def _stacked(value: Any, dtype: Any) -> Any:
    """None unless these are evenly nested lists of large arrays, of one shape on one device."""
    first = _first_leaf(value)
    if type(first) is not ClArray or first.size < max(first.device.min_kernel_size, 2):
        return None
    parts, outer = [value], []
    while parts[0] is not first:
        outer.append(len(parts[0]))
        if not all(type(x) in (list, tuple) and len(x) == outer[-1] for x in parts):
            return None
        parts = [part for row in parts for part in row]
    wanted = first.shape, first.device
    if not all(type(x) is ClArray and (x.shape, x.device) == wanted for x in parts):
        return None
    kind = reduce(np.promote_types, (x.dtype for x in parts)) if dtype is None else dtype
    stacked = np.stack(parts, dtype=checked(kind), casting="unsafe")
    return stacked.reshape(*outer, *first.shape) if len(outer) > 1 else stacked


def _first_leaf(value: Any) -> Any:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value


def _host_number(value: Any) -> Any:
    return value.to_numpy()[()] if isinstance(value, ClArray) else value
