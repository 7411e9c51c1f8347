"""The operands of the routines that end in one of the kernels in `algorithms`."""

from typing import Any

from clarray._core import elementwise
from clarray._core.shell import FasterInNumPy, is_small_work
from clarray._routines.operands import lacks_precision, on_one_device


def kernel_operands(*values: Any) -> list[Any]:
    """ClArrays on one device, unless NumPy should have the call."""
    if is_small_work(values):
        raise FasterInNumPy
    arrays = on_one_device(*values)
    elementwise.device_of([x.handle for x in arrays])
    if any(map(lacks_precision, arrays)):
        raise FasterInNumPy
    return arrays
