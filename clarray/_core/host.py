"""The host tier: letting NumPy work on tensors, and taking over the arrays that it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clarray._core.handle import Handle
from clarray._dtypes import NDArray, checked
from clarray._engine.tape import tape_of
from clarray._layout import Layout, address, dense, layout_of, order_like
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.storage import UNUSED, Storage

# Small steps that follow a pending result are recorded, so that a row's statistics stay in the
# kernel that uses them. After this many in a row the program has plainly moved on to small work.
_MAX_SMALL_STEPS = 32

REFUSALS = (IndexError, OverflowError, TypeError, ValueError)
"""What NumPy raises instead of writing."""


def upload(device: Device, array: NDArray, dtype: Any = None, order: str = "K") -> Handle:
    """A tensor with a copy of a host array."""
    dtype = checked(array.dtype if dtype is None else dtype)
    if array.size < device.min_kernel_size:
        return Handle(device, np.array(array, dtype, order=order))  # type: ignore[call-overload]
    layout = dense(dtype, array.shape, order_like(layout_of(array), order))
    handle = Handle.unwritten(device, layout, layout.nbytes)
    assert handle.storage is not None
    if device.shares_memory:
        layout.over(handle.storage.memory())[...] = array
        counters.bytes_to_device += layout.nbytes
    else:
        device.queue.pool.check_size(layout.nbytes)
        in_order = np.ascontiguousarray(array.transpose(layout.order), dtype)
        handle.storage.upload(0, in_order.reshape(-1).view(np.uint8))
    return handle


def adopt(device: Device, result: Any) -> Handle:
    """A tensor for an array or scalar that NumPy has just made, and nothing else refers to."""
    array = np.asarray(result)
    if array.size < device.min_kernel_size and array.dtype.isnative and array.flags.writeable:
        checked(array.dtype)
        return Handle(device, array)
    return upload(device, array)


def snapshot(device: Device, array: NDArray) -> Storage:
    """A host operand as it is now, laid out as `Layout.packed`, for a kernel to read later."""
    stored = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    in_order = stored.transpose(layout_of(array).order)
    if stored.size >= max(device.min_kernel_size, 1 << 15):
        storage = upload(device, in_order, order="C").storage
        assert storage is not None
    else:
        storage = Storage(device, stored.nbytes)
        storage.staged = in_order.flatten().view(np.uint8)
    return storage


def prefers_host(device: Device, size: int, inputs: Iterable[Any], out: Handle | None) -> bool:
    """Whether work on `size` elements should run in NumPy now, rather than be recorded."""
    if size == 0 or (out is not None and out.host is not None):
        return True
    tape = tape_of(device)
    if size >= device.min_kernel_size:
        tape.small_steps = 0
        return False
    storages = [x.storage for x in (*inputs, out) if type(x) is Handle and x.storage is not None]
    for storage in storages:
        # Fetching from a GPU moves a view's whole span, which may be far more than its elements.
        is_far = storage.nbytes > device.min_kernel_size * 16 and not storage.is_on_host
        if is_far or storage.is_protected:
            return False
    is_read_later = out is not None and out.storage is not None and out.storage.slot != UNUSED
    if is_read_later or any(storage.is_stale for storage in storages):
        tape.small_steps += 1
        return tape.small_steps > _MAX_SMALL_STEPS
    return True


def run(
    device: Device,
    function: Callable[..., Any],
    operands: Sequence[Any],
    out: Handle | None = None,
    **options: Any,
) -> tuple[Handle, ...]:
    """Do an operation in NumPy, and return its results or `out`."""
    counters.host_ops += 1
    mirror = Mirror([x for x in operands if type(x) is Handle], [out] if out else [])
    arrays = [mirror.array(x) if type(x) is Handle else x for x in operands]
    if out is not None:
        try:
            function(*arrays, out=mirror.array(out), **options)
        except REFUSALS:
            mirror.restore_blanks()
            raise
        mirror.write_back()
        return (out,)
    results = function(*arrays, **options)
    return tuple(adopt(device, x) for x in (results if type(results) is tuple else (results,)))


@dataclass
class _Window:
    """A range of a storage's bytes on the host."""

    handle: Handle
    start: int
    stop: int
    is_writable: bool
    memory: NDArray | None = None
    original: NDArray | None = None
    """Set where `memory` is a copy that may need writing back."""

    def is_base_of(self, array: NDArray) -> bool:
        return self.memory is not None and array.base is self.memory.base


class Mirror:
    """ndarrays for a set of tensors, which overlap exactly as the tensors do."""

    def __init__(self, read: Iterable[Handle], written: Iterable[Handle] = ()) -> None:
        self._windows: dict[Storage, _Window] = {}
        self._host_handles: list[Handle] = []
        self._blanks: dict[Handle, int] = {}
        uses = [(handle, False) for handle in read] + [(x, x.writeable) for x in written]
        for handle, _ in uses:  # Before any blank one is given memory.
            if handle.storage is not None:
                handle.storage.check_host_access()
        for handle, may_write in uses:
            self._include(handle, may_write)
        for window in self._windows.values():
            window.handle.settled(window.is_writable)
        for storage, window in self._windows.items():
            if storage.is_on_host:
                window.memory = storage.memory()[window.start : window.stop]
            else:
                window.memory = storage.download(window.start, window.stop)
                window.original = window.memory.copy() if window.is_writable else None

    def _include(self, handle: Handle, may_write: bool) -> None:
        if handle.storage is not None and handle.storage.is_blank and handle.root.follows_views:
            self._blanks[handle.root] = handle.storage.nbytes
            handle.root.move_to_host_if_blank()
        if handle.storage is None:
            self._host_handles.append(handle)
        elif handle.size:
            start, stop = handle.layout.span
            window = self._windows.setdefault(handle.storage, _Window(handle, start, stop, False))
            window.start, window.stop = min(window.start, start), max(window.stop, stop)
            window.is_writable |= may_write

    @property
    def bytes_fetched(self) -> int:
        windows = self._windows.items()
        return sum(w.stop - w.start for storage, w in windows if not storage.is_on_host)

    def array(self, handle: Handle) -> NDArray:
        if handle.host is not None:
            array = handle.host if handle.writeable else handle.host.view()
        elif handle.size:
            assert handle.storage is not None
            window = self._windows[handle.storage]
            assert window.memory is not None
            array = handle.layout.over(window.memory, window.start)
        else:
            array = np.empty(handle.shape, handle.dtype)
        if not handle.writeable:
            array.flags.writeable = False
        return array

    def view_for(self, array: NDArray) -> Handle | None:
        """The sub-tensor that `array` is, if NumPy made it as a view of a mirrored array."""
        for handle in self._host_handles:
            if np.may_share_memory(array, handle.root.host):
                return handle.root.host_view(array)
        # Imports may overlap, so it has to lie wholly inside; its own base is the best guess.
        for window in sorted(self._windows.values(), key=lambda w: not w.is_base_of(array)):
            assert window.memory is not None
            layout: Layout = layout_of(array, address(window.memory) - window.start)
            start, stop = layout.span
            if array.size and window.start <= start and stop <= window.stop:
                return window.handle.root.device_view(layout, array.flags.writeable)
        return None

    def restore_blanks(self) -> None:
        """After a refused write, take back the memory that blank tensors were given for it."""
        for root, nbytes in self._blanks.items():
            layouts = {handle: handle.layout for handle in (root, *root.live_views())}
            root.rebind(Storage(root.device, nbytes), layouts)

    def write_back(self) -> None:
        for storage, window in self._windows.items():
            memory, original = window.memory, window.original
            if memory is not None and original is not None:
                changed = memory != original
                if changed.any():
                    first, last = int(changed.argmax()), changed.size - int(changed[::-1].argmax())
                    storage.upload(window.start + first, memory[first:last])
