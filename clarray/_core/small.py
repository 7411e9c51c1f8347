"""The short cut for a function of small arrays: one call to NumPy, with little around it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._core.handle import Handle
from clarray._core.shell import SCALAR_TYPES, Shell
from clarray._dtypes import SUPPORTED
from clarray._runtime.counters import counters

_OPTION_TYPES = SCALAR_TYPES | {str, type, type(None), *map(type, SUPPORTED)}


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result, or None if the call is not plainly small or does more than make a new array."""
    first = args[0] if args else None
    if not isinstance(first, Shell) or (array := first._small()) is None:
        return None
    array = array.view()  # Read-only, so that a function that would write takes the general path.
    array.setflags(False)  # type: ignore[call-arg]
    device, arrays = first.handle.device, [array]
    if kwargs:
        for name, value in kwargs.items():
            if type(value) not in _OPTION_TYPES and name != "axis":
                return None
    for value in args[1:]:
        if type(value) is type(first) and value.handle.device is device:
            if (value := value._small()) is None:
                return None
            value = value.view()
            value.setflags(False)  # type: ignore[call-arg]
        elif type(value) not in _OPTION_TYPES:
            return None
        arrays.append(value)
    try:
        result = function(*arrays, **kwargs)
    except (TypeError, ValueError):  # The general path knows whose fault that is.
        return None
    is_scalar = isinstance(result, np.generic)
    if is_scalar:
        result = np.asarray(result)
    elif type(result) is not np.ndarray or result.base is not None or not result.flags.writeable:
        return None
    if result.dtype not in SUPPORTED or result.size >= device.min_kernel_size:
        return None
    counters.host_ops += 1
    return first._wrap(Handle(device, result), None, is_scalar)
