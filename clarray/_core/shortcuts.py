"""Short cuts past the layers of a routine, for the calls that programs make most.

On small arrays NumPy does the whole routine at once. On a large one the steps that the routine
recorded the first time are recorded again, from a template.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._core import host
from clarray._core.handle import host_handle
from clarray._core.shell import SCALAR_TYPES, Shell
from clarray._core.templates import KEY_TYPES, repeated
from clarray._dtypes import SUPPORTED, NDArray
from clarray._runtime.counters import counters

_OPTION_TYPES = KEY_TYPES | SCALAR_TYPES
_new, _ndarray, _generic = object.__new__, np.ndarray, np.generic


def with_shortcuts(
    routine: Callable[..., Any],
    in_numpy: Callable[..., Any] | None,
    is_repeatable: bool = False,
    may_write: bool = False,
) -> Callable[..., Any]:
    """For a routine that makes one new array from the arrays or sequence of them that come first.

    It `is_repeatable` if its steps depend only on its arrays' forms and its options.
    """

    def choosing(*args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else None
        if isinstance(first, Shell):
            handle = first.handle
            if handle.form is not None and handle.form.size >= handle.device.min_kernel_size:
                if is_repeatable and not (first.is_quantized or first.is_scalar):
                    return repeated(routine, args, kwargs)
                return routine(*args, **kwargs)
            array = first._small()
            array = _read_only(array) if may_write and array is not None else array
        elif type(first) in (list, tuple) and first and isinstance(first[0], Shell):
            first, array = first[0], _all_small(first)  # type: ignore[assignment]
        else:
            array = None
        if array is None or in_numpy is None:
            return routine(*args, **kwargs)
        result = _in_numpy(in_numpy, first, array, args[1:], kwargs)  # type: ignore[arg-type]
        return routine(*args, **kwargs) if result is None else result

    return choosing


def _in_numpy(
    function: Callable[..., Any], first: Shell, array: Any, rest: Any, kwargs: dict[str, Any]
) -> Shell | None:
    """None if the call is not plainly small, or does more than make a new array."""
    device = first.handle.device
    if kwargs:
        for name, value in kwargs.items():
            if type(value) not in _OPTION_TYPES and name != "axis":
                return None
    if rest:
        given, rest, size = rest, [], array.size if type(array) is _ndarray else 0
        for value in given:
            if type(value) not in _OPTION_TYPES:
                if type(value) is not type(first) or value.handle.device is not device:
                    return None
                if (value := value._small()) is None:
                    return None
                if value.shape != first.handle.shape[-value.ndim :]:
                    size *= value.size  # The result may be as large as this.
                    if size >= device.min_kernel_size:
                        return None
                value = _read_only(value) if rest else value  # It may be an `out`.
            rest.append(value)
    try:
        result = function(array, *rest, **kwargs)
    except (TypeError, ValueError):  # The routine knows whose fault that is.
        return None
    is_scalar = type(result) is not _ndarray
    if is_scalar:
        if not isinstance(result, _generic):
            return None
        result = np.asarray(result)
    elif result.base is not None or result is array:
        return None
    if result.dtype not in SUPPORTED:
        return None
    counters.host_ops += 1
    wrapped = _new(type(first))
    handle = (
        host_handle(device, result)
        if result.size < device.min_kernel_size
        else host.adopt(device, result)
    )
    wrapped.handle, wrapped.base, wrapped.is_scalar = handle, None, is_scalar
    return wrapped


def _all_small(values: Any) -> list[NDArray] | None:
    kind, device, arrays = type(values[0]), values[0].handle.device, []
    for value in values:
        if type(value) is not kind or value.handle.device is not device:
            return None
        if (array := value._small()) is None:
            return None
        arrays.append(array)
    return arrays if len(arrays) * array.size < device.min_kernel_size else None


def _read_only(array: NDArray) -> NDArray:
    """A function that would write to it fails, and is left to the routine."""
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]
    return view
