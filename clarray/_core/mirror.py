"""ndarrays over tensors, for NumPy to read and write."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from clarray._core.handle import Handle
from clarray._dtypes import NDArray
from clarray._layout import Layout, address, layout_of
from clarray._runtime.device import Device
from clarray._runtime.storage import Storage

REFUSALS = (IndexError, OverflowError, TypeError, ValueError)
"""What NumPy raises instead of writing."""


def guard(device: Device) -> AbstractContextManager[Any]:
    """Held while a mirror that `may_use_shadows` is in use, so that no other thread recalls one."""
    return nullcontext() if device.shares_memory else device.lock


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

    def __init__(
        self, read: Iterable[Handle], written: Iterable[Handle] = (), may_use_shadows: bool = False
    ) -> None:
        self._windows: dict[Storage, _Window] = {}
        self._host_handles: list[Handle] = []
        self._blanks: dict[Handle, int] = {}
        uses = dict.fromkeys(read, False) | {handle: handle.writeable for handle in written}
        for handle in uses:  # Before any blank one is given memory.
            handle.join_trace()
            if handle.storage is not None:
                handle.storage.check_host_access()
        for handle, may_write in uses.items():
            self._include(handle, may_write)
        for window in self._windows.values():
            window.handle.settled(window.is_writable)
        # Another thread may be updating another part, which could move the whole.
        self._pins = [each.pinned() for each, window in self._windows.items() if window.is_writable]
        for storage, window in self._windows.items():
            if storage.shadow is not None and may_use_shadows:
                storage.shadow.fetch(window.start, window.stop)
                storage.shadow.has(window.start, window.stop, window.is_writable)
                window.memory = storage.shadow.memory[window.start : window.stop]
            elif storage.is_on_host:
                whole = storage.memory() if storage.near is None else storage.near
                window.memory = whole[window.start : window.stop]
            else:
                window.memory = storage.download(window.start, window.stop)
                window.original = window.memory.copy() if window.is_writable else None
        exposed = [storage for storage in self._windows if storage.exposures]
        while len(exposed) > 1:
            self._unite(self._take_overlapping(exposed))

    def _take_overlapping(self, storages: list[Storage]) -> dict[Storage, int]:
        """Remove one, and those that their windows link to it. Gives where each window starts."""
        starts = {storages[-1]: 0}
        for known in (found := [storages.pop()]):
            own = self._windows[known]
            for other in list(storages):
                window, distance = self._windows[other], known.distance_to(other)
                if distance is not None and (
                    own.start - window.stop < distance < own.stop - window.start
                ):
                    starts[other] = starts[known] + distance + window.start - own.start
                    storages.remove(other)
                    found.append(other)
        return starts

    def _unite(self, starts: dict[Storage, int]) -> None:
        """NumPy tells overlap by address, so two mappings of one file must become one copy."""
        placed: list[tuple[Any, int]] = [(self._windows[x], start) for x, start in starts.items()]
        is_one_memory = len({address(window.memory) - start for window, start in placed}) == 1
        if is_one_memory or not any(window.is_writable for window, _ in placed):
            return
        first = min(starts.values())
        united = np.empty(max(start + w.memory.size for w, start in placed) - first, np.uint8)
        for window, start in placed:
            part = united[start - first :][: window.memory.size]
            part[...] = window.memory
            window.memory, window.original = part, part.copy() if window.is_writable else None

    def _include(self, handle: Handle, may_write: bool) -> None:
        if handle.storage is not None and handle.storage.is_blank and handle.root.follows_views:
            self._blanks[handle.root] = handle.storage.nbytes
            handle.root.move_to_host_if_blank()
        if handle.storage is None or handle.form is None:
            handle.device.check_open()
            self._host_handles.append(handle)
        elif handle.form.size:
            start, stop = handle.start + handle.form.span[0], handle.start + handle.form.span[1]
            if (window := self._windows.get(handle.storage)) is None:
                window = self._windows[handle.storage] = _Window(handle, start, stop, False)
            window.start, window.stop = min(window.start, start), max(window.stop, stop)
            window.is_writable |= may_write

    @property
    def bytes_fetched(self) -> int:
        windows = self._windows.items()
        return sum(
            w.stop - w.start for storage, w in windows if not (storage.is_on_host or storage.shadow)
        )

    def array(self, handle: Handle) -> NDArray:
        if handle.host is not None:
            array = handle.host if handle.writeable else handle.host.view()
        elif handle.size:
            assert handle.storage is not None and handle.form is not None
            window = self._windows[handle.storage]
            assert window.memory is not None
            array = handle.form.layout.over(window.memory, window.start - handle.start)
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
