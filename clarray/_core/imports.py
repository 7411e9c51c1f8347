"""Tensors over memory that already exists."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from clarray._core.handle import Handle
from clarray._dtypes import SUPPORTED, UINT8, DType, NDArray
from clarray._layout import Layout, Shape, address, dense, layout_of
from clarray._runtime import descriptors, host_memory, interop
from clarray._runtime.device import Device
from clarray._runtime.errors import MemoryImportError
from clarray._runtime.pool import Block
from clarray._runtime.selection import default_device
from clarray._runtime.storage import Storage

_SOURCES = ("host", "shared_empty", "cl_mem", *descriptors.KINDS)


class Request(NamedTuple):
    """How to see the memory. What is None is taken from the memory itself."""

    dtype: DType | None = None
    shape: Shape | None = None
    strides: Shape | None = None
    offset: int = 0
    size: int | None = None
    """How many of a descriptor's bytes to import."""
    queue: Any = None


class _Region(NamedTuple):
    storage: Storage
    layout: Layout
    """How the memory describes itself. Raw memory is a run of bytes."""


def import_(memory: Any, source: str | None, device: Device | None, request: Request) -> Handle:
    region = _open(memory, source, device, request)
    layout, is_writable = _layout_in(region.layout, request), not region.storage.is_read_only
    handle = Handle(region.storage.device, None, writeable=is_writable).following_views()
    handle.rebind(region.storage, {handle: layout})
    return handle


def bind(handle: Handle, memory: Any, source: str | None, request: Request) -> None:
    """Put a blank or imported tensor, with its sub-tensors, over other memory."""
    if handle.parent is not None:
        raise MemoryImportError("a view has no memory of its own: import into its base")
    storage, old = handle.storage, handle.layout
    if storage is None or not (storage.is_blank or storage.is_imported):
        raise MemoryImportError(
            "this array has contents, which an import would discard: "
            "use copy_in(), or import into an array from empty()"
        )
    request = request._replace(dtype=old.dtype, shape=old.shape)
    region = _open(memory, source, handle.device, request)
    if (region.layout.dtype, region.layout.shape) != (old.dtype, old.shape):
        first = request.offset - old._replace(offset=0).span[0]  # Strides may be negative.
        request = request._replace(strides=old.strides, offset=first)
    new, views = _layout_in(region.layout, request), handle.live_views()
    if views and new.broadcast_to(new.shape).strides != old.broadcast_to(old.shape).strides:
        raise MemoryImportError(
            f"the memory has strides {new.strides}, but this array's views rely on {old.strides}: "
            "import first, then take the views"
        )
    layouts = {handle: new}
    for view in views:
        layouts[view] = view.layout._replace(offset=view.offset - old.offset + new.offset)
    for each in layouts:
        # One that was read-only for a reason other than its memory stays so.
        may_write = each.writeable or (storage.is_read_only and each.layout.is_injective)
        each.writeable = may_write and not region.storage.is_read_only
    handle.rebind(region.storage, layouts)


def _open(memory: Any, source: str | None, device: Device | None, request: Request) -> _Region:
    if source is not None and source not in _SOURCES:
        raise ValueError(f"source must be one of {', '.join(_SOURCES)}, not {source!r}")
    if request.size is not None and source not in descriptors.KINDS:
        raise ValueError("size is only for a file descriptor: give a shape instead")
    if source == "cl_mem" or (source is None and interop.is_opencl_memory(memory)):
        storage, layout = interop.import_buffer(memory, device, request.queue)
        return _Region(storage, layout or _bytes(storage.nbytes))
    if request.queue is not None:
        raise ValueError("queue is only for an OpenCL buffer: to choose a context, give device")
    device = device or default_device()
    if source in descriptors.KINDS:
        return _open_descriptor(memory, source, device, request)
    if isinstance(memory, int) or hasattr(memory, "fileno"):
        kinds = ", ".join(("cl_mem", *descriptors.KINDS))
        raise MemoryImportError(f"say what {memory!r} is, with source= one of {kinds}")
    return _open_host(memory, device)


def _as_ndarray(memory: Any) -> NDArray:
    if isinstance(memory, np.ma.MaskedArray):
        raise MemoryImportError("importing a masked array would drop its mask: import its .data")
    if isinstance(memory, np.ndarray):
        return np.asarray(memory)
    try:
        # The view keeps a buffer from being resized or closed under the kernels.
        return np.asarray(memoryview(getattr(memory, "buf", memory)))  # SharedMemory has `buf`.
    except (TypeError, ValueError, BufferError, NotImplementedError) as error:
        advice = "use from_dlpack()" if hasattr(memory, "__dlpack__") else "asarray() copies data"
        raise MemoryImportError(
            f"a {type(memory).__name__} has no memory to share ({error}): {advice}"
        ) from None


def _open_host(memory: Any, device: Device) -> _Region:
    array = _as_ndarray(memory)
    if not array.size:  # There is nothing to share, and no buffer may be empty.
        with device.lock:
            block = device.queue.pool.allocate(0)
        return _Region(Storage.imported(device, block, 0, array.flags.writeable), layout_of(array))
    start, stop = host_memory.extent_of(array)
    _check_size(device, stop - start)
    allocation = host_memory.wrap(device, array, memory)
    if allocation is None:
        advice = "allocate with shared_empty(), or " * ("shared_empty" in device.import_sources)
        raise MemoryImportError(
            f"{device} does not share ordinary host memory: {advice}use copy_in() or asarray()"
        )
    assert allocation.memory is not None
    origin = address(allocation.memory)
    storage = Storage.imported(device, Block(allocation), stop - origin, array.flags.writeable)
    storage.place_in_file = host_memory.file_locator(array, origin)
    return _Region(storage, layout_of(array, origin))


def _open_descriptor(memory: Any, kind: str, device: Device, request: Request) -> _Region:
    if kind not in device.import_sources:
        raise MemoryImportError(
            f"{device} can't import {kind} memory, only {', '.join(device.import_sources)}"
            + ("" if kind.endswith("protected") else ": map or read it, and use copy_in()")
        )
    try:
        descriptor = operator.index(memory.fileno() if hasattr(memory, "fileno") else memory)
    except (TypeError, ValueError, OSError) as error:
        raise MemoryImportError(f"{memory!r} is not an open file descriptor: {error}") from None
    wanted = None if request.size is None else operator.index(request.size)
    nbytes = descriptors.size_of(descriptor, kind, wanted)
    _check_size(device, nbytes)
    return _Region(descriptors.import_descriptor(device, descriptor, kind, nbytes), _bytes(nbytes))


def _check_size(device: Device, nbytes: int) -> None:
    try:
        device.queue.pool.check_buffer_size(nbytes)
    except MemoryError as error:
        raise MemoryImportError(f"{error}: import it in parts") from None


def _bytes(count: int) -> Layout:
    return Layout(UINT8, (count,), (1,))


def _layout_in(own: Layout, request: Request) -> Layout:
    """The requested view of memory that describes itself as `own`."""
    dtype = own.dtype if request.dtype is None else request.dtype
    if dtype not in SUPPORTED:
        advice = (
            "asarray() copies and converts it" if not dtype.isnative else "give a numeric dtype="
        )
        raise MemoryImportError(f"kernels can't read {dtype} data: {advice}")
    is_as_it_is = request.shape in (None, own.shape) and request.strides in (None, own.strides)
    if dtype == own.dtype and is_as_it_is and not request.offset:
        return own
    is_raw = len(own.shape) == 1 and own.dtype.itemsize == 1 and own.dtype.kind in "uS"
    if not own.is_contiguous("C") or not (is_raw or (dtype == own.dtype and len(own.shape) == 1)):
        raise MemoryImportError(
            f"the memory holds {own.dtype} in shape {own.shape}, not {dtype} in shape "
            f"{request.shape or own.shape}: import raw bytes, or convert with copy_in()"
        )
    shape = request.shape
    if shape is None:
        count, rest = divmod(own.nbytes - request.offset, dtype.itemsize)
        if rest or count < 0:
            raise MemoryImportError(
                f"{own.nbytes - request.offset} bytes are not whole {dtype} items"
            )
        shape = (count,)
    strides = dense(dtype, shape).strides if request.strides is None else request.strides
    if len(strides) != len(shape):
        raise ValueError(f"strides {strides} don't match shape {shape}")
    layout = Layout(dtype, shape, strides, request.offset)
    start, stop = layout.span
    if min(start, request.offset) < 0 or stop > own.nbytes:
        raise MemoryImportError(
            f"shape {shape} of {dtype} covers bytes {start} to {stop}, "
            f"but the memory has {own.nbytes}"
        )
    return layout._replace(offset=own.offset + request.offset)
