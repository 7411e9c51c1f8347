"""How a routine takes its arguments, or else leaves the call to NumPy, and how it fills `out`."""

from typing import Any

import numpy as np

from clarray._core import elementwise, host, ufunc_calls
from clarray._core.array import ClArray
from clarray._core.elementwise import WEAK_TYPES
from clarray._core.nested import map_leaves
from clarray._core.shell import FasterInNumPy, NoKernel, device_among, is_small_work, output_of
from clarray._dtypes import FLOAT64, NDArray, is_supported, real_part
from clarray._engine.tape import tape_of
from clarray._routines.creation import asarray
from clarray._runtime.device import Device
from clarray._runtime.selection import default_device

_PLAIN_TYPES = (np.ndarray, list, tuple, range, bool, *WEAK_TYPES)

# Taking arguments


def as_array(value: Any, device: Device | None = None) -> ClArray:
    """A ClArray for plain numbers. Masked arrays, strings and the like are left to NumPy."""
    if isinstance(value, ClArray):
        return value if type(value) is ClArray and not value.is_scalar else asarray(value)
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


def on_one_device(*values: Any) -> list[Any]:
    """ClArrays for array-likes, and None for None. Calls with no elements are left to NumPy."""
    device = device_among(values)
    arrays = [None if x is None else as_array(x, device) for x in values]
    handles = [x.handle for x in arrays if x is not None]
    for handle in handles:
        if not handle.size:
            raise FasterInNumPy
    if len(handles) > 1:
        elementwise.device_of(handles)
    return arrays


def kernel_operands(*values: Any) -> list[Any]:
    """As `on_one_device`, for a routine that ends in one of the kernels in `algorithms`."""
    if is_small_work(values):
        raise FasterInNumPy
    arrays = on_one_device(*values)
    if any(map(lacks_precision, arrays)):
        raise FasterInNumPy
    return arrays


def on_host(parameters: Any) -> Any:
    """Small arguments that steer a routine, with any ClArrays among them fetched."""
    return map_leaves(lambda x: x._as_numpy() if isinstance(x, ClArray) else x, parameters)


def miniature(array: Any) -> NDArray:
    """One element with this rank and dtype, on which NumPy can check a call and type its result."""
    return np.ones((1,) * array.ndim, array.dtype)


def along(axis: int, start: Any = None, stop: Any = None, step: Any = None) -> tuple[slice, ...]:
    """The index that slices one axis, which is counted from the front."""
    return (*[slice(None)] * axis, slice(start, stop, step))


# Choosing NumPy


def is_in_numpys_reach(*values: Any) -> bool:
    """Whether NumPy can work on these where they lie."""
    device = device_among(values) or default_device()
    storages = [x.handle.storage for x in values if isinstance(x, ClArray)]
    return device.shares_memory and all(
        each.is_on_host and not each.is_protected for each in storages if each
    )


def is_traced(*values: Any) -> bool:
    """Whether a function of these is being compiled, so that the host can't read any ClArray."""
    device = device_among(values) or default_device()
    if not tape_of(device).is_tracing:
        return False
    with device.lock:  # It may be another thread's trace.
        return tape_of(device).is_tracing


def prefer_numpy_on_cpu(*values: Any) -> None:
    """For where NumPy's algorithm beats the composition, if it can work without a copy."""
    if is_in_numpys_reach(*values) and not is_traced(*values):
        raise FasterInNumPy


def leave_to_numpy_if_small(size: Any, *values: Any) -> None:
    """For work whose size is not that of its inputs, so that `in_numpy_if_small` would misjudge."""
    handles = [x.handle for x in values if isinstance(x, ClArray)]
    if host.prefers_host(device_among(values) or default_device(), size, handles, None):
        raise FasterInNumPy


def lacks_precision(array: ClArray) -> bool:
    """Whether it needs float64 on a device that has none."""
    return not array.device.target.has_float64 and real_part(array.dtype) == FLOAT64


# Giving results


def delivered(result: Any, out: Any) -> Any:
    """The result, or `out` with the result in it."""
    if out is None:
        return result
    ufunc_calls.deliver(result.handle, output_of(out, result.device))
    return out
