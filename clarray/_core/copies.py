"""Copies between arrays anywhere, which convert only where no meaning is lost.

`Copy.checked` raises whatever can be refused, so that `run` never leaves a copy half made.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from clarray._core import imports, packing
from clarray._core.handle import Handle
from clarray._core.shell import ROUTINES, Shell, borrow
from clarray._dtypes import FLOAT32, NDArray, checked
from clarray._engine.control import fused
from clarray._layout import Layout, dense, layout_of
from clarray._runtime import transfers
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.errors import MemoryImportError

if TYPE_CHECKING:
    import pyopencl as cl


class Transfer:
    """A copy that may still be under way. The host memory is kept alive until it ends."""

    def __init__(self, events: list[cl.Event], result: Any = None) -> None:
        self._events, self._result = events, result

    @property
    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return all(event.command_execution_status <= 0 for event in self._events)

    def wait(self) -> Any:
        """Return when the copy is complete: for `copy_out`, with the host array."""
        for event in self._events:
            event.wait()
        return self._result


@dataclass
class Copy:
    """A copy that is ready to run. Each side is a ClArray or an ndarray."""

    source: Any
    target: Any
    layouts: tuple[str, str] | None
    """Of the source and of the target, unless the copy is element for element."""
    zero: int = 0
    """What stands for 0 in the spare lanes of a packed target."""

    @classmethod
    def checked(cls, source: Any, target: Any, layouts: tuple[str, str] | None = None) -> Copy:
        """A copy by the rules of `copy_in`."""
        source, target = _as_source(source), _as_target(target)
        if layouts is not None:
            packing.check_match(source.shape, layouts[0], target.shape, layouts[1])
        elif source.shape != target.shape:
            raise ValueError(f"can't copy shape {source.shape} into shape {target.shape}")
        _check_protection(source, target)
        copy = cls.casting(source, target, layouts)
        copy._take_integers_as_codes()
        copy._check_kinds()
        copy.check_range()
        return copy

    @classmethod
    def casting(cls, source: Any, target: Any, layouts: tuple[str, str] | None) -> Copy:
        """A copy that converts as `astype` does."""
        is_alike = _is_quantized(source) and _is_quantized(target) and source.dtype == target.dtype
        # In two layouts, the same number may stand for different channel axes.
        if is_alike and (layouts is None or source.dtype.axis is None):
            return cls(source.codes, target.codes, layouts, target.dtype.zero_point)
        return cls(source, target, layouts)

    def _take_integers_as_codes(self) -> None:
        source, target = self.source, self.target
        if _is_quantized(source) and target.dtype.kind != "f":
            self.source, self.zero = _codes(source, target), source.dtype.zero_point
        elif _is_quantized(target) and source.dtype.kind != "f":
            self.target, self.zero = _codes(target, source), target.dtype.zero_point

    def _check_kinds(self) -> None:
        given, wanted = (
            x.dtype if _is_quantized(x) else checked(x.dtype) for x in (self.source, self.target)
        )
        if given.kind != wanted.kind and {given.kind, wanted.kind} != {"i", "u"}:
            raise TypeError(f"a copy does not convert {given} to {wanted}: use astype() first")

    def check_range(self) -> None:
        """Raise unless every integer that is now in the source fits in the target."""
        source, dtype = self.source, self.target.dtype
        if dtype.kind in "iu" and source.size and not np.can_cast(source.dtype, dtype):
            limits = np.iinfo(dtype)
            for extreme in map(int, (source.min(), source.max())):
                if not limits.min <= extreme <= limits.max:
                    raise ValueError(f"the value {extreme} does not fit in {dtype.name}")

    def run(self, blocking: bool = True) -> list[cl.Event]:
        """Make the copy, and return the events of what is not complete."""
        source, target = self.source, self.target
        if isinstance(source, np.ndarray):
            if isinstance(target, np.ndarray):
                # Plain assignment misreads a source that overlaps it with another stride.
                target[...] = source.copy() if np.may_share_memory(source, target) else source
                return []
            return self._upload(source, blocking)
        if isinstance(target, np.ndarray):
            return self._download(blocking)
        if source.device is not target.device:
            return self._upload(source.to_numpy(), blocking)
        self._assign(source, target)
        return []

    def _upload(self, data: NDArray, blocking: bool) -> list[cl.Event]:
        target, device = self.target, self.target.device
        data = data.astype(checked(data.dtype), copy=False)  # In native byte order.
        if self.layouts is None and _is_one_transfer(target, data):
            return _send(target.handle, _bytes_of(data), blocking)
        imported = _imported(data, device)
        if imported is None:
            self._assign(target._wrap(borrow(data, device)), target)
        else:
            with fused():  # At its end the host's memory has been read.
                self._assign(target._wrap(imported), target)
            counters.bytes_to_device += data.nbytes
        return []

    def _download(self, blocking: bool) -> list[cl.Event]:
        source, out = self.source, self.target
        imported = _imported(out, source.device)
        if imported is not None:
            with fused():
                self._assign(source, source._wrap(imported))
            counters.bytes_to_host += out.nbytes
            return []
        is_far = source.handle.storage is not None and not source.handle.storage.is_on_host
        if self.layouts is not None or (is_far and not _is_one_transfer(source, out)):
            # Converted and ordered on the device, the bytes can go straight to their place.
            staged = ROUTINES[np.empty_like](out, checked(out.dtype), device=source.device)
            self._assign(source, staged)
            source = staged
        if _is_one_transfer(source, out):
            return _fetch(source.handle, _bytes_of(out), blocking)
        out[...] = source.to_numpy()
        return []

    def _assign(self, source: Any, target: Any) -> None:
        """Copy between two ClArrays on one device."""
        if self.layouts is None:
            target[...] = source
        elif target.is_quantized and target.dtype.axis is not None:
            # Its scales can't follow the channel axis into slices and lanes.
            values = ROUTINES[np.empty_like](target, FLOAT32)
            self._assign(source, values)
            target[...] = values
        else:
            if source.is_quantized:
                source = source.dequantize()
            elif np.may_share_memory(source, target):
                source = source.copy()  # Unpacking may take two assignments.
            packing.rearrange(source, self.layouts[0], target, self.layouts[1], self.zero)


def _is_quantized(array: Any) -> bool:
    return isinstance(array, Shell) and array.is_quantized


def _as_source(source: Any) -> Any:
    if isinstance(source, Shell):
        return source
    if isinstance(source, np.ma.MaskedArray):
        raise TypeError("copying a masked array would drop its mask: use its filled()")
    return np.asarray(memoryview(source) if isinstance(source, bytes) else source)


def _as_target(target: Any) -> Any:
    if isinstance(target, np.ma.MaskedArray):
        raise TypeError("a mask would hide part of the copy: copy into the array's .data")
    if not isinstance(target, Shell):
        try:
            target = np.asarray(target if isinstance(target, np.ndarray) else memoryview(target))
        except TypeError:
            raise TypeError(f"a {type(target).__name__} can't receive a copy") from None
    if not target.flags.writeable:
        raise ValueError("the destination of the copy is read-only")
    return target


def _check_protection(source: Any, target: Any) -> None:
    """A copy that does not stay on one device goes through the host."""
    handles = [x.handle for x in (source, target) if isinstance(x, Shell)]
    if len(handles) < 2 or handles[0].device is not handles[1].device:
        for handle in handles:
            if handle.storage is not None:
                handle.storage.check_host_access()


def _codes(quantized: Any, other: Any) -> Any:
    """The codes of one side of a copy, whose other side must have their integer type."""
    dtype = quantized.dtype
    if checked(other.dtype) != dtype.storage:
        raise TypeError(
            f"{dtype.name} is copied as floats, its values, or as {dtype.storage}, its codes, "
            f"but not as {other.dtype}"
        )
    return quantized.codes


def _imported(array: NDArray, device: Device) -> Handle | None:
    """A handle through which kernels can reach a host array for one copy, if that pays."""
    is_large = array.size >= max(device.min_kernel_size, 1)
    if not (device.shares_memory and array.dtype.isnative and is_large):
        return None
    try:
        return imports.import_(array, None, device, imports.Request())
    except MemoryImportError:  # A sparse view may span more than one buffer can.
        return None


def _is_one_transfer(array: Any, on_host: NDArray) -> bool:
    """Whether both are the same run of bytes, one of them in a device's own memory."""
    storage = array.handle.storage
    if storage is None or storage.is_on_host or storage.fences or array.dtype != on_host.dtype:
        return False
    layout: Layout = array.handle.layout
    if layout.size < max(array.device.min_kernel_size, 1):
        return False
    # Broadcasting zeroes the strides of axes of one element, which mean nothing.
    sides = layout, layout_of(on_host), dense(layout.dtype, layout.shape, layout.order)
    return len({side.broadcast_to(layout.shape).strides for side in sides}) == 1


def _bytes_of(array: NDArray) -> NDArray:
    """The memory of an array that has no gaps and no negative strides."""
    return array.ravel("K").view(np.uint8)


def _send(handle: Handle, data: NDArray, blocking: bool) -> list[cl.Event]:
    storage = handle.settled(for_writing=True)
    if blocking or storage.exposures:  # Work on exposed memory is never left pending.
        storage.upload(handle.offset, data)
        return []
    event = transfers.start_upload(handle.device, storage.allocated(), handle.offset, data)
    handle.device.queue.submit()
    counters.bytes_to_device += data.size
    return [event]


def _fetch(handle: Handle, into: NDArray, blocking: bool) -> list[cl.Event]:
    storage = handle.settled()
    if blocking or storage.exposures:
        storage.download(handle.offset, handle.offset + into.size, into)
        return []
    event = transfers.start_download(handle.device, storage.allocated(), handle.offset, into)
    handle.device.queue.submit()
    counters.bytes_to_host += into.size
    return [event]
