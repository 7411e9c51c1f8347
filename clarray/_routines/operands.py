"""What composed routines do with their arguments before the work, and with `out` after it."""

from typing import Any

import numpy as np

from clarray._core import ufunc_calls
from clarray._core.array import ClArray
from clarray._core.nested import map_leaves
from clarray._core.shell import FasterInNumPy, device_among, output_of
from clarray._dtypes import FLOAT64, NDArray, real_part
from clarray._engine.tape import tape_of
from clarray._routines.composing import as_array
from clarray._runtime.device import default_device


def on_one_device(*values: Any) -> list[Any]:
    """ClArrays for array-likes, and None for None. Calls with no elements are left to NumPy."""
    device = device_among(values)
    arrays = [None if x is None else as_array(x, device) for x in values]
    if any(x is not None and x.size == 0 for x in arrays):
        raise FasterInNumPy
    return arrays


def is_in_numpys_reach(*values: Any) -> bool:
    """Whether NumPy can work on these where they lie."""
    device = device_among(values) or default_device()
    storages = [x.handle.storage for x in values if isinstance(x, ClArray)]
    return device.shares_memory and all(
        each.is_on_host and not each.is_protected for each in storages if each
    )


def prefer_numpy_on_cpu(*values: Any) -> None:
    """For where NumPy's algorithm beats the composition, if it can work without a copy."""
    if (
        is_in_numpys_reach(*values)
        and not tape_of(device_among(values) or default_device()).is_tracing
    ):
        raise FasterInNumPy


def lacks_precision(array: ClArray) -> bool:
    """Whether it needs float64 on a device that has none."""
    return real_part(array.dtype) == FLOAT64 and not array.device.target.has_float64


def miniature(array: Any) -> NDArray:
    """One element with this rank and dtype, on which NumPy can check a call and type its result."""
    return np.ones((1,) * array.ndim, array.dtype)


def on_host(parameters: Any) -> Any:
    """Small arguments that steer a routine, with any ClArrays among them fetched."""
    return map_leaves(lambda x: x._as_numpy() if isinstance(x, ClArray) else x, parameters)


def delivered(result: Any, out: Any) -> Any:
    """The result, or `out` with the result in it."""
    if out is None:
        return result
    ufunc_calls.deliver(result.handle, output_of(out, result.device))
    return out
