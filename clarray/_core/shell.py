"""The part of ClArray that the modules beneath it must recognise and create."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from clarray._core.elementwise import WEAK_TYPES
from clarray._core.handle import BORROWED, Handle, host_handle
from clarray._core.host import prefers_host
from clarray._dtypes import SUPPORTED, NDArray, checked
from clarray._runtime.device import Device
from clarray._runtime.selection import default_device

ROUTINES: dict[Callable[..., Any], Callable[..., Any]] = {}
"""clarray's implementations of NumPy's functions, which `_routines` fills in."""
ONLY_READING: set[Callable[..., Any]] = set()
"""NumPy's functions that are known to change no argument, so that none need be sent back."""

SCALAR_TYPES = frozenset({bool, *WEAK_TYPES, *(dtype.type for dtype in SUPPORTED)})
_SIZED = (Handle, np.ndarray)


class NoKernel(Exception):
    """Raised, before anything is written, by an implementation that leaves a call to NumPy."""


class FasterInNumPy(NoKernel):
    """Leaves a call to NumPy by choice, so that it counts as a host operation."""


class Shell:
    __slots__ = ("__weakref__", "base", "handle", "is_scalar")

    handle: Handle
    """The CL tensor."""
    base: Self | None
    """The array that owns the memory, if this one is a view."""
    is_scalar: bool
    """Whether it stands for a NumPy scalar: 0-d, and never changed."""
    is_quantized = False

    @classmethod
    def _wrap(cls, handle: Handle, base: Self | None = None, is_scalar: bool = False) -> Self:
        array = object.__new__(cls)
        array.handle, array.base, array.is_scalar = handle, base, is_scalar
        return array

    @classmethod
    def _wrap_result(cls, handle: Handle) -> Self:
        """As the result of a ufunc or a reduction, which is a scalar if it is 0-d."""
        array = object.__new__(cls)
        array.handle, array.base = handle, None
        array.is_scalar = not (handle.form or handle.host).shape  # type: ignore[union-attr]
        return array

    def _small(self) -> NDArray | None:
        """An ndarray to read it from, if the host has one at hand and work on it belongs there."""
        handle = self.handle
        array = handle.host
        if array is None:
            is_small = handle.form.size < handle.device.min_kernel_size  # type: ignore[union-attr]
            return handle.at_hand() if is_small else None
        return array if array.size < handle.device.min_kernel_size else None


def operands_of(values: Sequence[Any], device: Device | None = None) -> list[Any]:
    """Handles and scalars for any array-likes. A host array is borrowed, not copied."""
    operands = []
    for x in values:
        if isinstance(x, Shell):
            x = x.handle
        elif x.__class__ not in SCALAR_TYPES:  # Unlike `type`, this knows a traced number.
            x = borrow(x, device or device_among(values))
        operands.append(x)
    return operands


def device_among(values: Iterable[Any]) -> Device | None:
    """The device of the first ClArray, if there is one."""
    return next((x.handle.device for x in values if isinstance(x, Shell)), None)


def is_small_work(values: Sequence[Any]) -> bool:
    """Whether the arrays among these are all small, and quick for the host to reach."""
    handles, size = [], len(values)
    for value in values:
        if isinstance(value, Shell):
            handles.append(value.handle)
            size = max(size, value.handle.size)
        elif isinstance(value, _SIZED):
            size = max(size, value.size)
    return prefers_host(handles[0].device if handles else default_device(), size, handles, None)


def handle_of(value: Any, device: Device | None = None) -> Handle:
    """The handle from which to read an array-like's values."""
    if not isinstance(value, Shell):
        return borrow(value, device)
    return (value.dequantize() if value.is_quantized else value).handle  # type: ignore[attr-defined]


def borrow(value: Any, device: Device | None) -> Handle:
    """A handle over host data, for the length of one call."""
    if type(value) is not np.ndarray or value.dtype not in SUPPORTED:
        if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
            raise NoKernel  # Masked arrays and matrices have rules of their own.
        value = np.asarray(value)
        value = value.astype(checked(value.dtype), copy=False)
    handle = host_handle(device or default_device(), value)
    handle.snapshots, handle.writeable = BORROWED, value.flags.writeable
    return handle


def output_of(out: Any, device: Device) -> Handle:
    """The handle to write for an `out` argument."""
    if isinstance(out, Shell) and not out.is_scalar:
        return out.handle
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__} or a scalar")
    if not out.dtype.isnative:
        raise NoKernel
    return borrow(out, device)
