"""Copies between arrays anywhere, which convert only where no meaning is lost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from clarray._core import imports, packing
from clarray._core.shell import ROUTINES, Shell, borrow
from clarray._dtypes import FLOAT32, NDArray, checked
from clarray._engine.control import fused
from clarray._layout import Layout, dense, layout_of
from clarray._runtime import transfers
from clarray._runtime.counters import counters
from clarray._runtime.device import Device

if TYPE_CHECKING:
    import pyopencl as cl


class Transfer:
    """A copy that may still be under way. The host memory is kept alive until it ends."""

    def __init__(self, events: list[cl.Event], result: Any = None) -> None:
        self._events, self._result = events, result

    @property
    def done(self) -> bool:
        return all(event.command_execution_status <= 0 for event in self._events)

    def wait(self) -> Any:
        """Return when the copy is complete: for `copy_out`, with the host array."""
        for event in self._events:
            event.wait()
        return self._result


@dataclass
class Copy:
    """A copy that has been checked. Each side is a ClArray or an ndarray."""

    source: Any
    target: Any
    layouts: tuple[str, str] | None
    zero: int = 0
    """What stands for 0 in the target."""

    @classmethod
    def checked(cls, source: Any, target: Any, layouts: tuple[str, str] | None = None) -> Copy:
        if not isinstance(target, Shell | np.ndarray):
            try:
                target = np.asarray(memoryview(target))
            except TypeError:
                raise TypeError(f"a {type(target).__name__} can't receive a copy") from None
        if not target.flags.writeable:
            raise ValueError("the destination of the copy is read-only")
        source = source if isinstance(source, Shell) else _host_data(source)
        if layouts is not None:
            packing.check_match(source.shape, layouts[0], target.shape, layouts[1])
        elif source.shape != target.shape:
            raise ValueError(f"can't copy shape {source.shape} into shape {target.shape}")
        copy = cls(source, target, layouts)
        copy._check_devices()
        copy._choose_codes_or_values()
        copy.check_range()
        return copy

    @classmethod
    def casting(cls, source: Any, target: Any, layouts: tuple[str, str]) -> Copy:
        """A copy between two arrays on one device that converts as `astype` does."""
        copy = cls(source, target, layouts)
        if source.is_quantized and target.is_quantized:
            copy._choose_codes_or_values()
        return copy

    def _check_devices(self) -> None:
        sides = [x.handle for x in (self.source, self.target) if isinstance(x, Shell)]
        if len(sides) < 2 or sides[0].device is not sides[1].device:
            for side in sides:
                if side.storage is not None:
                    side.storage.check_host_access()

    def _choose_codes_or_values(self) -> None:
        """Floats mean values. A quantized array's own integer type means its codes."""
        source, target = self.source, self.target
        if _is_quantized(source) and _is_quantized(target):
            if source.dtype == target.dtype and (self.layouts is None or source.dtype.axis is None):
                self.source, self.target, self.zero = (
                    source.codes,
                    target.codes,
                    target.dtype.zero_point,
                )
            return
        for name, array, other in (("source", source, target), ("target", target, source)):
            if _is_quantized(array) and other.dtype.kind != "f":
                if checked(other.dtype) != array.dtype.storage:
                    raise TypeError(
                        f"{array.dtype.name} is copied as floats, its values, or as "
                        f"{array.dtype.storage}, its codes, but not as {other.dtype}"
                    )
                setattr(self, name, array.codes)
                self.zero = array.dtype.zero_point
        dtypes = [
            x.dtype if _is_quantized(x) else checked(x.dtype) for x in (self.source, self.target)
        ]
        if len({dtype.kind.replace("u", "i") for dtype in dtypes}) > 1:
            raise TypeError(
                f"a copy does not convert {dtypes[0]} to {dtypes[1]}: use astype() first"
            )

    def check_range(self) -> None:
        source, dtype = self.source, self.target.dtype
        if dtype.kind in "iu" and source.size and not np.can_cast(source.dtype, dtype):
            limits = np.iinfo(dtype)
            for extreme in map(int, (source.min(), source.max())):
                if not limits.min <= extreme <= limits.max:
                    raise ValueError(f"the value {extreme} does not fit in {dtype.name}")

    def run(self, blocking: bool = True) -> list[cl.Event]:
        """Make the copy, and return the events of what is not complete."""
        source, target = self.source, self.target
        if not isinstance(target, Shell):
            if isinstance(source, Shell):
                return self._download(blocking)
            np.copyto(
                target, np.copy(source) if np.may_share_memory(source, target) else source, "unsafe"
            )
            return []
        if isinstance(source, Shell) and source.handle.device is not target.handle.device:
            source = source.to_numpy()  # type: ignore[attr-defined]
        if isinstance(source, Shell):
            self._assign(source, target)
            return []
        if self.layouts is None and (span := _same_bytes(target, source)) is not None:
            return _move(target, span, blocking, is_upload=True)
        native = source.astype(checked(source.dtype), copy=False)
        device = target.handle.device
        with fused():  # At its end the host's memory has been read.
            imported = _imported(native, device)
            counters.bytes_to_device += native.nbytes if imported else 0
            self._assign(target._wrap(imported or borrow(native, device)), target)
        return []

    def _download(self, blocking: bool) -> list[cl.Event]:
        source, out = self.source, self.target
        imported = _imported(out, source.device)
        if imported is not None:
            with fused():
                self._assign(source, source._wrap(imported))
            counters.bytes_to_host += out.nbytes
            return []
        if self.layouts is not None or _same_bytes(source, out) is None:
            # Converted and ordered on the device, the bytes can go straight to their place.
            order = layout_of(out).order
            shape = [out.shape[axis] for axis in order]
            staged = ROUTINES[np.empty](shape, checked(out.dtype), device=source.device)
            source, given = staged.transpose(np.argsort(order).tolist()), source
            self._assign(given, source)
        if (span := _same_bytes(source, out)) is None:
            out[...] = source.to_numpy()
            return []
        return _move(source, span, blocking, is_upload=False)

    def _assign(self, source: Any, target: Any) -> None:
        if self.layouts is None:
            target[...] = source
            return
        values = source.dequantize() if source.is_quantized else source
        if target.is_quantized:
            plain = ROUTINES[np.empty](target.shape, FLOAT32, device=target.device)
            packing.rearrange(values, self.layouts[0], plain, self.layouts[1], 0)
            target[...] = plain
        else:
            values = values.copy() if np.may_share_memory(values, target) else values
            packing.rearrange(values, self.layouts[0], target, self.layouts[1], self.zero)


def _is_quantized(array: Any) -> bool:
    return isinstance(array, Shell) and array.is_quantized


def _host_data(source: Any) -> NDArray:
    if isinstance(source, np.ma.MaskedArray):
        raise TypeError("copying a masked array would drop its mask: use its filled()")
    return np.asarray(memoryview(source) if isinstance(source, bytes) else source)


def _imported(array: NDArray, device: Device) -> Any:
    """A handle through which kernels can reach a host array for one copy, if that pays."""
    if (
        not device.shares_memory
        or not array.dtype.isnative
        or array.size < max(device.min_kernel_size, 1)
    ):
        return None
    return imports.import_(array, None, device, imports.Request())


def _same_bytes(array: Any, on_host: NDArray) -> NDArray | None:
    """The host's bytes, if one transfer between them and a device array is the whole copy."""
    storage = array.handle.storage
    if storage is None or storage.is_on_host or storage.fences or array.dtype != on_host.dtype:
        return None
    layout: Layout = array.handle.layout
    if layout.size < max(array.device.min_kernel_size, 1):
        return None
    packed = dense(layout.dtype, layout.shape, layout.order).broadcast_to(layout.shape).strides
    if any(x.broadcast_to(layout.shape).strides != packed for x in (layout, layout_of(on_host))):
        return None
    return np.asarray(on_host).transpose(layout.order).reshape(-1).view(np.uint8)


def _move(array: Any, data: NDArray, blocking: bool, is_upload: bool) -> list[cl.Event]:
    storage, start = array.handle.settled(for_writing=is_upload), array.handle.offset
    if blocking or storage.exposures:
        if is_upload:
            storage.upload(start, data)
        else:
            storage.download(start, start + data.size, data)
        return []
    begin = transfers.start_upload if is_upload else transfers.start_download
    event = begin(array.device, storage.allocated(), start, data)
    array.device.queue.submit()
    counters.bytes_to_device += data.size * is_upload
    counters.bytes_to_host += data.size * (not is_upload)
    return [event]
