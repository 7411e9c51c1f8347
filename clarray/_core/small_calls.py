"""Hands a whole call to NumPy, with little ado, if all its arrays are small and at hand."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from clarray._core import host
from clarray._core.handle import host_handle
from clarray._core.nested import map_leaves
from clarray._core.repeating import PLAIN_TYPES
from clarray._core.shell import Shell
from clarray._dtypes import SUPPORTED, NDArray
from clarray._runtime.counters import counters

_OPTION_TYPES = PLAIN_TYPES | {slice}
_new, _ndarray, _generic = object.__new__, np.ndarray, np.generic

_Pairs: TypeAlias = list[tuple[Any, Shell | None]]
"""Each array that NumPy gets, and the ClArray that it stands for."""
Bound: TypeAlias = Callable[[_Pairs, list[Any], dict[str, Any]], int]
"""Roughly the most elements that a result can have, given the arrays and all the arguments."""


class _NotPlain(Exception):
    """The call is not plainly small, or its result needs more than wrapping."""


def as_broadcast(pairs: _Pairs, args: list[Any], kwargs: dict[str, Any]) -> int:
    """For a function that broadcasts its arrays, or joins a sequence of them."""
    is_joining, shape, size = type(args[0]) in (list, tuple), None, 1
    for array, _ in pairs:
        if is_joining:
            size += array.size
        elif array.shape != shape:
            shape, size = array.shape, size * array.size
    return size


def as_product(pairs: _Pairs, args: list[Any], kwargs: dict[str, Any]) -> int:
    """For a function such as `outer` or `tile`, which multiplies sizes and counts."""
    size = 1
    for value in (*args, *kwargs.values()):
        kind = type(value)
        if kind is _ndarray or kind is int:
            size *= abs(value if kind is int else value.size) or 1
        elif kind is tuple or kind is list:
            size *= as_product(pairs, value, {})
    return size


def call(
    function: Callable[..., Any],
    first: Shell,
    args: Iterable[Any],
    kwargs: dict[str, Any],
    bound: Bound | None,
) -> Any:
    """The result, or else NotImplemented with nothing done. `first` is one of the arrays."""
    if first.is_quantized:
        return NotImplemented
    pairs: _Pairs = []
    try:
        given = _unwrapped(args, first, pairs)
        if kwargs:
            if "device" in kwargs:
                return NotImplemented
            if not _OPTION_TYPES.issuperset(map(type, kwargs.values())):
                kwargs = dict(zip(kwargs, _unwrapped(kwargs.values(), first, pairs)))
        is_bounded = bound is None or (bound is as_broadcast and len(pairs) == 1)
        if not is_bounded and bound(pairs, given, kwargs) >= first.handle.device.min_kernel_size:  # type: ignore[misc]
            return NotImplemented
        result = _wrapped(first, pairs, function(*given, **kwargs))
    except (_NotPlain, TypeError, ValueError):  # The caller knows whose fault an error is.
        return NotImplemented
    counters.host_ops += 1
    return result


def _unwrapped(values: Iterable[Any], first: Shell, pairs: _Pairs) -> list[Any]:
    """NumPy may write only to a small array's own ndarray. Any other refuses, so it raises."""
    found, device = [], first.handle.device
    for value in values:
        kind = type(value)
        if kind is type(first):
            handle = value.handle
            array = handle.host
            if array is None or array.size >= device.min_kernel_size or not handle.writeable:
                array = _read_only(value._small())
            if handle.device is not device:
                raise _NotPlain
            if value.is_scalar:
                array = array[()]
            pairs.append((array, value))
            value = array
        elif kind not in _OPTION_TYPES:
            limit = device.min_kernel_size
            if (kind is list or kind is tuple) and len(value) < limit:
                value = kind(_unwrapped(value, first, pairs))
            elif kind is _ndarray and value.size < limit and value.dtype in SUPPORTED:
                pairs.append((value := _read_only(value), None))
            else:
                raise _NotPlain
        found.append(value)
    return found


def _read_only(array: NDArray | None) -> NDArray:
    if array is None:
        raise _NotPlain
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]
    return view


def _wrapped(first: Shell, pairs: _Pairs, result: Any) -> Any:
    device, is_scalar = first.handle.device, type(result) is not _ndarray
    if is_scalar:
        if not isinstance(result, _generic):
            if isinstance(result, tuple | list):
                return map_leaves(partial(_wrapped, first, pairs), result)
            if result is None or type(result) is bool:
                return result
            raise _NotPlain
        result = np.asarray(result)
    else:
        for array, original in pairs:
            if result is array and original is not None:
                return original
        if result.base is not None:
            if any(np.may_share_memory(result, array) for array, _ in pairs):
                raise _NotPlain
            if not (result.flags.forc and result.flags.writeable):
                result = result.copy("K")
    if result.dtype not in SUPPORTED:
        raise _NotPlain
    wrapped = _new(type(first))
    is_small = result.size < device.min_kernel_size
    wrapped.handle = host_handle(device, result) if is_small else host.upload(device, result)
    wrapped.base, wrapped.is_scalar = None, is_scalar
    return wrapped
