"""Runs in NumPy whatever has no kernel, as if it had run on the arrays themselves."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from clarray._core import elementwise, host
from clarray._core.dequantizing import call_on_values, has_quantized
from clarray._core.mirror import REFUSALS, Mirror, guard
from clarray._core.nested import leaves, map_leaves
from clarray._core.shell import ONLY_READING, Shell, device_among
from clarray._dtypes import NDArray, is_supported
from clarray._runtime.callers import warn
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.selection import as_device
from clarray._runtime.timeline import timed

_LARGE_TRANSFER = 1 << 24
_warned: set[str] = set()


class FallbackError(RuntimeError):
    """An operation has no kernel, and `CLARRAY_STRICT=1` forbids running it in NumPy."""


class FallbackWarning(RuntimeWarning):
    """An operation with no kernel moved a lot of data off a GPU."""


def run(
    array_type: type[Shell],
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    is_by_choice: bool = False,
) -> Any:
    """Call a function on ndarrays.

    A call that `is_by_choice`, since NumPy does it faster, counts as a host operation.
    """
    given = leaves((args, kwargs))
    if has_quantized(given):
        return call_on_values(
            lambda *a, **k: run(array_type, name, function, a, k, is_by_choice),
            args,
            kwargs,
            may_write_any=True,
        )
    device = device_among(given) if is_by_choice else None
    with (
        timed("host" if is_by_choice else "fallback", name),
        guard(device) if device else nullcontext(),
    ):
        return _Call(array_type, name, function, args, kwargs, is_by_choice).run()


class _Call:
    def __init__(
        self,
        array_type: type[Shell],
        name: str,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        is_by_choice: bool,
    ) -> None:
        self.function, self.is_by_choice = function, is_by_choice
        self.array_type, self.name, self.args = array_type, name, args
        self.kwargs = {key: value for key, value in kwargs.items() if key != "device"}
        self.wanted_device = kwargs.get("device")
        if isinstance(kwargs.get("like"), Shell):  # It gives only the device.
            self.wanted_device = self.wanted_device or self.kwargs.pop("like").handle.device
        given = leaves((args, self.kwargs))
        # Each only once: results are told from arguments by id, which a dropped copy would free.
        self.arrays = list({id(x): x for x in given if isinstance(x, Shell)}.values())
        self.borrowed = [leaf for leaf in given if isinstance(leaf, np.ndarray)]
        self.device: Device | None = None
        if self.arrays:
            self._count(elementwise.device_of([array.handle for array in self.arrays]))
        # Any array may be written, through `out`, a flag or a callback. The mirror sees which.
        may_write = function not in ONLY_READING
        mutable = [array.handle for array in self.arrays if may_write and not array.is_scalar]
        self.mirror = Mirror([array.handle for array in self.arrays], mutable, is_by_choice)
        self.returned_as: dict[int, Any] = {id(out): out for out in leaves(kwargs.get("out"))}
        """What the caller gets when NumPy returns one of its arguments."""

    def _count(self, device: Device) -> Device:
        if self.is_by_choice:
            counters.host_ops += 1
        elif device.settings.strict:
            raise FallbackError(f"{self.name} has no kernel for this call, and CLARRAY_STRICT=1")
        else:
            counters.fallbacks += 1
        self.device = device
        return device

    def run(self) -> Any:
        self._warn_if_large()
        on_host = {}
        for array in self.arrays:
            data = self.mirror.array(array.handle)
            on_host[id(array)] = data[()] if array.is_scalar else data
            self.returned_as[id(on_host[id(array)])] = array
        args, kwargs = map_leaves(lambda x: on_host.get(id(x), x), (self.args, self.kwargs))
        try:
            result = self.function(*args, **kwargs)
        except REFUSALS:
            self.mirror.restore_blanks()
            raise
        finally:
            self.mirror.write_back()
        return map_leaves(self._wrap, result)

    def _wrap(self, value: Any) -> Any:
        if id(value) in self.returned_as:
            return self.returned_as[id(value)]
        if not isinstance(value, np.ndarray | np.generic):
            return value
        view = self.mirror.view_for(value) if isinstance(value, np.ndarray) else None
        is_plain = type(value) is np.ndarray or isinstance(value, np.generic)
        if not is_plain or not is_supported(value.dtype):
            return value if view is None else value.copy()  # It must not outlive device memory.
        if view is not None and value.dtype.isnative:
            owner = next(array for array in self.arrays if array.handle.root is view.root)
            return self.array_type._wrap(view, owner if owner.base is None else owner.base)
        # A function that was given no array and returns one counts too, `fromfile` for one.
        device = self.device or self._count(as_device(self.wanted_device))
        if self.wanted_device is not None:
            device = as_device(self.wanted_device)
        handle = host.adopt(device, value) if self._is_new(value) else host.upload(device, value)  # type: ignore[arg-type]
        return self.array_type._wrap(handle, is_scalar=isinstance(value, np.generic))

    def _is_new(self, value: NDArray | np.generic) -> bool:
        return value.base is None and all(value is not array for array in self.borrowed)

    def _warn_if_large(self) -> None:
        fetched = self.mirror.bytes_fetched
        if fetched >= _LARGE_TRANSFER and self.name not in _warned:
            _warned.add(self.name)
            message = (
                f"{self.name} runs in NumPy, so {fetched:,} bytes were fetched from the device"
            )
            warn(message, FallbackWarning)
