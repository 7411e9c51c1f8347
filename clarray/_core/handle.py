"""The CL tensor behind a ClArray."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

import numpy as np

from clarray._core.numbers import open_ledgers
from clarray._dtypes import DType, NDArray
from clarray._engine.tape import View, tape_of
from clarray._layout import ORIGIN, Form, Layout, Shape, address, form_of, formed, layout_of
from clarray._runtime.device import Device
from clarray._runtime.storage import UNUSED, Storage, nobody, serials

if TYPE_CHECKING:
    import pyopencl as cl


_new = object.__new__
BORROWED: dict[Hashable, tuple[bytes, Handle]] = {}
"""In place of its snapshots, marks a handle that only borrows a user's ndarray."""


class Handle(View):
    """A view of a buffer: `buffer`, `offset`, `shape`, `strides` (in bytes) and `dtype`.

    A sub-tensor shares the buffer of its `parent`. A small tensor is just the ndarray `host`, with
    no storage and no form, until something asks for its buffer.
    """

    __slots__ = (
        "__weakref__",
        "_views",
        "device",
        "form",
        "host",
        "parent",
        "snapshots",
        "writeable",
    )
    storage: Storage | None
    snapshots: dict[Hashable, tuple[bytes, Handle]] | None
    """The device's copies of parts of a small tensor, with the bytes that each was made from."""

    def __init__(
        self,
        device: Device,
        host: NDArray | None,
        storage: Storage | None = None,
        form: Form | None = None,
        start: int = 0,
        parent: Handle | None = None,
        writeable: bool = True,
    ) -> None:
        self.device = device
        self.host = host
        self.storage = storage
        self.form = form
        self.start = start
        self.parent = parent
        self.writeable = writeable
        self.snapshots = None
        self._views: list[weakref.ref[Handle]] | None = None

    @staticmethod
    def unwritten(device: Device, layout: Layout) -> Handle:
        """A tensor on the device, with this dense layout, that has no memory yet."""
        return new_handle(device, formed(layout)[0], layout.nbytes)

    # A form and an ndarray both tell these.

    @property
    def shape(self) -> Shape:
        return (self.form or self.host).shape  # type: ignore[union-attr]

    @property
    def strides(self) -> Shape:
        return (self.form or self.host).strides  # type: ignore[union-attr]

    @property
    def dtype(self) -> DType:
        return (self.form or self.host).dtype  # type: ignore[union-attr]

    @property
    def size(self) -> int:
        return (self.form or self.host).size  # type: ignore[union-attr]

    @property
    def root(self) -> Handle:
        return self.parent or self

    @property
    def layout(self) -> Layout:
        if self.form is not None:
            return self.form.layout.moved(self.start) if self.start else self.form.layout
        root = self.root.host
        assert root is not None and self.host is not None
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
        if open_ledgers and storage.serial < (tape := tape_of(self.device)).first_traced:
            tape.flush("the host needs an array from outside the function")
        # Exposed memory may be on the tape under another storage.
        if storage.is_stale or (for_writing and storage.slot != UNUSED) or storage.exposures:
            tape_of(self.device).flush()
        return storage

    def at_hand(self, for_writing: bool = False) -> NDArray | None:
        """An ndarray over it, if the host may use one at once. Writers hold the device's lock."""
        form, storage = self.form, self.storage
        if form is None or storage is None:
            return self.host
        shadow, memory, start = storage.shadow, storage.near, self.start
        if memory is None or not form.size:
            return None
        if shadow and not shadow.has(start + form.span[0], start + form.span[1], for_writing):
            return None
        if self.parent is not None:
            return np.ndarray(form.shape, form.dtype, memory, start + form.skew, form.strides)
        known = storage.near_root
        if known is None or known[0] is not memory or known[1] is not form:
            array = np.ndarray(form.shape, form.dtype, memory, start + form.skew, form.strides)
            known = storage.near_root = memory, form, array
        return known[2]

    def aliases(self, other: Handle) -> bool:
        """Whether they lie in two storages that cover some of the same outside memory."""
        return bool(self.storage and other.storage and self.storage.aliases(other.storage))

    def viewed(self, make_view: Callable[[NDArray], NDArray]) -> Handle:
        """The sub-tensor that a NumPy function picks. It must look only at shape and strides."""
        if self.form is None:
            return self.host_view(make_view(self.host))  # type: ignore[arg-type]
        return self.view_like(make_view(self.form.stand_in))

    def view_like(self, part: NDArray) -> Handle:
        """The sub-tensor that `part` is of its form's stand-in."""
        own: Form = self.form  # type: ignore[assignment]
        offset = self.start + (address(part) - ORIGIN)
        skew = offset % own.unit
        form = form_of(own.dtype, part.shape, part.strides, skew)
        return self.formed_view(form, offset - skew, self.writeable and part.flags.writeable)

    def device_view(self, layout: Layout, writeable: bool = True) -> Handle:
        return self.formed_view(*formed(layout), writeable and self.writeable)

    def formed_view(self, form: Form, start: int, writeable: bool) -> Handle:
        view = _new(Handle)  # As in `new_handle`.
        view.parent = root = self.parent or self
        view.device, view.storage, view.form = self.device, self.storage, form
        view.start, view.writeable = start, writeable
        view.host = view.snapshots = view._views = None
        return view if root._views is None else root._remember(view)

    def host_view(self, array: NDArray) -> Handle:
        view = host_handle(self.device, array)
        view.parent = root = self.parent or self
        view.writeable = self.writeable and array.flags.writeable
        if root._views is None:
            root._views = []
        return root._remember(view)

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
            handle.form, handle.start = formed(layout)
            handle.storage, handle.host, handle.snapshots = storage, None, None

    def move_to_device(self) -> None:
        assert self.host is not None
        start, stop = layout_of(self.host).span
        storage = Storage(self.device, stop - start)
        storage.staged = np.zeros(stop - start, np.uint8)
        self.layout.over(storage.staged)[...] = self.host
        self.rebind(storage, {handle: handle.layout for handle in (self, *self.live_views())})

    def join_trace(self) -> None:
        """While tracing, move a small array to the device, so that the operator sees it change."""
        root = self.parent or self
        if open_ledgers and root.host is not None and root.snapshots is not BORROWED and root.size:
            with self.device.lock:  # It may be another thread's trace.
                if tape_of(self.device).is_tracing:
                    root.move_to_device()
                    root.storage.serial = 0  # type: ignore[union-attr]

    def move_to_host_if_blank(self) -> None:
        storage = self.storage
        is_small = self.size < self.device.min_kernel_size
        if is_small and storage is not None and storage.is_blank and self._views is not None:
            memory = np.empty(storage.nbytes, np.uint8)
            for handle in (self, *self.live_views()):
                handle.host = handle.layout.over(memory)
                handle.form, handle.storage, handle.start = None, None, 0

    def __repr__(self) -> str:
        return (
            f"Handle(shape={self.shape}, strides={self.strides}, offset={self.offset}, "
            f"dtype={self.dtype}, device={self.device.name!r})"
        )


def new_handle(device: Device, form: Form, nbytes: int) -> Handle:
    """A tensor with a storage of its own, and no memory yet."""
    # Every operation comes here, and a call to `__init__` would take as long again.
    handle = _new(Handle)
    handle.storage = storage = _new(Storage)
    handle.device = storage.device = device
    handle.host = handle.parent = handle.snapshots = handle._views = None
    handle.form, handle.start, handle.writeable = form, 0, True
    storage.nbytes, storage.serial, storage.owner = nbytes, next(serials), weakref.ref(handle)
    return handle


def host_handle(device: Device, array: NDArray) -> Handle:
    """`Handle(device, array)`, in half the time."""
    handle = _new(Handle)
    handle.device, handle.host, handle.start = device, array, 0
    handle.storage = handle.form = handle.parent = handle.snapshots = handle._views = None
    handle.writeable = True
    return handle
