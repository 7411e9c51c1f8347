"""The Array API standard's names that NumPy's own don't cover."""

from typing import Any

import numpy as np

from clarray._core.conversions import ARRAY_API_VERSIONS
from clarray._dtypes import DType
from clarray._routines.creation import DeviceLike
from clarray._runtime.device import Device
from clarray._runtime.selection import as_device, default_device, devices

__all__ = ["__array_api_version__", "__array_namespace_info__"]

__array_api_version__ = ARRAY_API_VERSIONS[-1]


class __array_namespace_info__:
    """The standard's inspection API.

    Every device has NumPy's dtypes: one without float64 does that work on the host.
    """

    __module__ = "clarray"
    _numpys: Any = np.__array_namespace_info__()

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        # The default may be one that was opened over somebody's pyopencl context.
        return tuple(dict.fromkeys([*devices(), default_device()]))

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        _check(device)
        return dict(self._numpys.default_dtypes())

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, DType]:
        _check(device)
        return dict(self._numpys.dtypes(kind=kind))


def _check(device: DeviceLike) -> None:
    if device is not None:
        as_device(device)
