"""How a composed routine takes its arguments, or hands the call to NumPy."""

from typing import Any

import numpy as np

from clarray._core import host
from clarray._core.array import ClArray
from clarray._core.elementwise import WEAK_TYPES
from clarray._core.shell import FasterInNumPy, NoKernel, device_among
from clarray._dtypes import is_supported
from clarray._routines.creation import asarray
from clarray._runtime.device import Device, default_device

_PLAIN_TYPES = (np.ndarray, list, tuple, range, bool, *WEAK_TYPES)


def as_array(value: Any, device: Device | None = None) -> ClArray:
    """A ClArray for plain numbers. Masked arrays, strings and the like are left to NumPy."""
    if isinstance(value, ClArray):
        return asarray(value)
    if type(value) not in _PLAIN_TYPES and not isinstance(value, np.generic):
        raise NoKernel
    data = np.asarray(value)
    if not is_supported(data.dtype):
        raise NoKernel
    return asarray(data, device=device)


def as_arrays(*values: Any) -> list[Any]:
    """As `as_array`, with host data going to the device that the others are on."""
    device = device_among(values)
    return [as_array(x, device) for x in values]


def as_operands(*values: Any) -> list[Any]:
    """As `as_arrays`, but Python's numbers stay, to take the dtype of the arrays that they meet."""
    device = device_among(values)
    return [x if type(x) in WEAK_TYPES else as_array(x, device) for x in values]


def leave_to_numpy_if_small(size: Any, *values: Any) -> None:
    """For work whose size is not that of its inputs, so that `in_numpy_if_small` would misjudge."""
    handles = [x.handle for x in values if isinstance(x, ClArray)]
    if host.prefers_host(device_among(values) or default_device(), size, handles, None):
        raise FasterInNumPy


def along(axis: int, start: Any = None, stop: Any = None, step: Any = None) -> tuple[slice, ...]:
    """The index that slices one axis, which is counted from the front."""
    return (*[slice(None)] * axis, slice(start, stop, step))
