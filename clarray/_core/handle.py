"""The CL tensor behind a ClArray."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from clarray._dtypes import DType, NDArray
from clarray._engine.tape import tape_of
from clarray._layout import Layout, Shape, address, layout_of, stand_in
from clarray._runtime.device import Device
from clarray._runtime.storage import UNUSED, Storage, nobody

if TYPE_CHECKING:
    import pyopencl as cl


class Handle:
    """A view of a buffer: `buffer`, `offset`, `shape`, `strides` (in bytes) and `dtype`.

    A sub-tensor shares the buffer of its `parent`. A small tensor is just the ndarray `host`, with
    no storage, until something asks for its buffer.
    """

    __slots__ = (
        "__weakref__",
        "_views",
        "device",
        "device_layout",
        "host",
        "parent",
        "storage",
        "writeable",
    )

    def __init__(
        self,
        device: Device,
        host: NDArray | None,
        storage: Storage | None = None,
        layout: Layout | None = None,
        parent: Handle | None = None,
        writeable: bool = True,
    ) -> None:
        self.device = device
        self.host = host
        self.storage = storage
        self.device_layout = layout
        self.parent = parent
        self.writeable = writeable
        self._views: list[weakref.ref[Handle]] | None = None

    @classmethod
    def unwritten(cls, device: Device, layout: Layout, nbytes: int) -> Handle:
        """A tensor on the device that has no memory yet."""
        storage = Storage(device, nbytes)
        handle = cls(device, None, storage, layout)
        storage.owner = weakref.ref(handle)
        return handle

    @property
    def geometry(self) -> Layout | NDArray:
        """Whichever of the two it has; both tell shape, strides, dtype and size."""
        return self.device_layout or self.host  # type: ignore[return-value]

    @property
    def shape(self) -> Shape:
        return self.geometry.shape

    @property
    def strides(self) -> Shape:
        return self.geometry.strides

    @property
    def dtype(self) -> DType:
        return self.geometry.dtype

    @property
    def size(self) -> int:
        return self.geometry.size

    @property
    def root(self) -> Handle:
        return self.parent or self

    @property
    def layout(self) -> Layout:
        if self.host is None:
            assert self.device_layout is not None
            return self.device_layout
        root = self.root.host
        assert root is not None
        return layout_of(self.host, address(root) + layout_of(root).span[0])

    @property
    def offset(self) -> int:
        """Where the first element lies in the buffer, in bytes."""
        return self.layout.offset

    @property
    def buffer(self) -> cl.Buffer:
        """The OpenCL buffer. From now on it stays the same, and is current between operations."""
        block = self.expose().allocated()
        with self.device.lock:
            self.device.queue.pool.disown(block)
        return block.buffer

    def expose(self) -> Storage:
        """Prepare the storage to be seen from outside clarray, until its `conceal` is called."""
        with self.device.lock:
            if self.storage is not None:
                self.storage.check_host_access()  # Whoever has its buffer can read it.
            else:
                self.root.move_to_device()
            storage = self.settled(for_writing=True)
            storage.expose()
        self.device.queue.wait()
        return storage

    def settled(self, for_writing: bool = False) -> Storage:
        """The storage, with the recorded work queued that must come before a host access."""
        storage = self.storage
        assert storage is not None
        # Exposed memory may be on the tape under another storage.
        if storage.is_stale or (for_writing and storage.slot != UNUSED) or storage.exposures:
            tape_of(self.device).flush()
        return storage

    def aliases(self, other: Handle) -> bool:
        """Whether they lie in two storages that cover some of the same outside memory."""
        return bool(self.storage and other.storage and self.storage.aliases(other.storage))

    def viewed(self, make_view: Callable[[NDArray], NDArray]) -> Handle:
        """The sub-tensor that a NumPy function picks. It must look only at shape and strides."""
        if self.host is not None:
            return self.host_view(make_view(self.host))
        layout = self.layout
        view = make_view(stand_in(layout))
        return self.device_view(layout.of_stand_in(view), view.flags.writeable)

    def device_view(self, layout: Layout, writeable: bool = True) -> Handle:
        root = self.parent or self
        view = Handle(self.device, None, self.storage, layout, root, writeable and self.writeable)
        return view if root._views is None else root._remember(view)

    def host_view(self, array: NDArray) -> Handle:
        root = self.parent or self
        writeable = self.writeable and array.flags.writeable
        return root.following_views()._remember(
            Handle(self.device, array, None, None, root, writeable)
        )

    # A tensor that is blank, imported or on the host may change its memory. Its views go with it.

    @property
    def follows_views(self) -> bool:
        return self._views is not None

    def following_views(self) -> Handle:
        if self._views is None:
            self._views = []
        return self

    def _remember(self, view: Handle) -> Handle:
        known = self._views
        assert known is not None
        if len(known) >= 64 and len(known).bit_count() == 1:
            known[:] = [reference for reference in known if reference() is not None]
        known.append(weakref.ref(view))
        return view

    def live_views(self) -> list[Handle]:
        return [view for reference in self._views or () if (view := reference()) is not None]

    def become_root(self) -> None:
        """Take the place of a parent of which this is the whole, in another shape."""
        old = self.parent
        if old is not None and old._views is not None:
            views = [old, *(view for view in old.live_views() if view is not self)]
            self.parent, self._views, old._views = None, list(map(weakref.ref, views)), None
            for view in views:
                view.parent = self
            if self.storage is not None:
                self.storage.owner = weakref.ref(self)

    def rebind(self, storage: Storage, layouts: dict[Handle, Layout]) -> None:
        """Put this tensor and its views into another storage. Recorded work keeps the old one."""
        if self.storage is not None:
            self.storage.owner = nobody
        storage.owner = weakref.ref(self)
        for handle, layout in layouts.items():
            handle.device_layout, handle.storage, handle.host = layout, storage, None

    def move_to_device(self) -> None:
        assert self.host is not None
        start, stop = layout_of(self.host).span
        storage = Storage(self.device, stop - start)
        storage.staged = np.zeros(stop - start, np.uint8)
        self.layout.over(storage.staged)[...] = self.host
        self.rebind(storage, {handle: handle.layout for handle in (self, *self.live_views())})

    def move_to_host_if_blank(self) -> None:
        storage = self.storage
        is_small = self.size < self.device.min_kernel_size
        if is_small and storage is not None and storage.is_blank and self._views is not None:
            memory = np.empty(storage.nbytes, np.uint8)
            for handle in (self, *self.live_views()):
                handle.host = handle.layout.over(memory)
                handle.device_layout = handle.storage = None

    def __repr__(self) -> str:
        return (
            f"Handle(shape={self.shape}, strides={self.strides}, offset={self.offset}, "
            f"dtype={self.dtype}, device={self.device.name!r})"
        )
