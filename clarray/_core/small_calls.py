"""Hands a whole call to NumPy, with little ado, if all its arrays are small and at hand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from clarray._core import host
from clarray._core.handle import host_handle
from clarray._core.nested import leaves, map_leaves
from clarray._core.repeating import PLAIN_TYPES
from clarray._core.shell import Shell
from clarray._dtypes import SUPPORTED, NDArray
from clarray._runtime.counters import counters

_OPTION_TYPES = PLAIN_TYPES | {slice}
_new, _ndarray, _generic = object.__new__, np.ndarray, np.generic

_Pairs: TypeAlias = list[tuple[Any, Shell | None]]
"""Each array that NumPy gets, and the ClArray that it stands for."""
Bound: TypeAlias = Callable[[Sequence[Any]], int]
"""From NumPy's arguments, roughly the most elements that its result can have."""


class _NotPlain(Exception):
    """The call is not plainly small, or all it has made is a view or of an unsupported dtype."""


def as_broadcast(values: Sequence[Any]) -> int:
    """For a function that broadcasts its arguments, and perhaps joins the items of one."""
    shape, size = None, 1
    for value in values:
        kind = type(value)
        if kind is _ndarray:
            if value.shape != shape:
                shape, size = value.shape, size * value.size
        elif kind is list or kind is tuple:
            total = 0
            for item in value:
                total += item.size if type(item) is _ndarray else as_broadcast((item,))
            size *= total or 1
    return size


def as_product(values: Sequence[Any]) -> int:
    """For a function such as `outer` or `tile`, which multiplies sizes and counts."""
    size = 1
    for value in values:
        if type(value) is _ndarray:
            size *= value.size or 1
        elif isinstance(value, int | np.integer):
            size *= abs(int(value)) or 1
        elif type(value) in (list, tuple):
            size *= max(as_product(value), as_broadcast((value,)))
    return size


def as_padded(values: Sequence[Any]) -> int:
    """For an array and then the widths of its margins."""
    array, *options = values
    if type(array) is not _ndarray or _ndarray in map(type, options):
        raise _NotPlain
    widest = max([int(x) for x in leaves(options) if isinstance(x, int | np.integer)], default=0)
    return (max(array.shape, default=1) + 2 * widest) ** array.ndim  # type: ignore[no-any-return]


def call(
    function: Callable[..., Any],
    first: Shell,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    bound: Bound | None,
) -> Any:
    """The result, or NotImplemented if the routine must see to it. `first` is one of the arrays.

    With no `bound`, NumPy makes a result of any size. The function must refuse to write to a
    read-only array, as `ufunc.at` does not.
    """
    if first.is_quantized:
        return NotImplemented
    pairs: _Pairs = []
    try:
        values = given = _unwrapped(args, first, pairs)
        if kwargs:
            if "device" in kwargs:
                return NotImplemented
            if not _OPTION_TYPES.issuperset(map(type, kwargs.values())):
                kwargs = dict(zip(kwargs, _unwrapped(kwargs.values(), first, pairs)))
                values = [*given, *kwargs.values()]
            elif bound not in (as_broadcast, None):
                values = [*given, *kwargs.values()]
        is_alone = len(values) == 1 and args[0] is first
        if bound and not is_alone and bound(values) >= first.handle.device.min_kernel_size:
            return NotImplemented
        result = _wrapped(first, pairs, function(*given, **kwargs))
    except _NotPlain:
        return NotImplemented
    except (TypeError, ValueError):  # The routine takes more arguments, and can write to any array.
        if _may_have_changed_an_input([array for array, _ in pairs]):
            raise
        return NotImplemented
    counters.host_ops += 1
    return result


def _may_have_changed_an_input(arrays: list[Any]) -> bool:
    """Whether NumPy was free to write all of these, and one that may be an output overlaps."""
    stored = [array for array in arrays if type(array) is _ndarray]
    lasts = range(len(stored))[-3:]  # Only a mask or another output comes after an output.
    overlaps = (np.may_share_memory(stored[n], other) for n in lasts for other in stored[:n])
    return all(array.flags.writeable for array in stored) and any(overlaps)


def _unwrapped(values: Iterable[Any], first: Shell, pairs: _Pairs) -> list[Any]:
    """NumPy may write only to a small array's own ndarray, so any other is given read-only."""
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
            is_nested = isinstance(result, tuple | list)
            return map_leaves(partial(_wrapped, first, pairs), result) if is_nested else result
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
