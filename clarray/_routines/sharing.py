"""Sharing memory with the host and with other libraries, and copying in batches."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from clarray._core import host, imports
from clarray._core.array import ClArray
from clarray._core.copies import Copy, Transfer
from clarray._core.quantized import QuantizedArray
from clarray._dtypes import NDArray, checked
from clarray._layout import checked_shape, dense
from clarray._quantization import QuantizedDType
from clarray._runtime import host_memory
from clarray._runtime.errors import MemoryImportError
from clarray._runtime.selection import as_device

__all__ = ["can_import", "copy_many", "from_dlpack", "import_", "shared_empty"]


def import_(
    memory: Any,
    source: str | None = None,
    *,
    shape: Any = None,
    dtype: Any = None,
    strides: Sequence[int] | None = None,
    offset: int = 0,
    size: int | None = None,
    queue: Any = None,
    device: Any = None,
) -> ClArray:
    """An array over existing memory. It shares or raises MemoryImportError; it never copies.

    `memory` is an ndarray, any buffer, a SharedMemory, or a pyopencl Buffer or Array. For a number
    or a file, `source` says what it is: "cl_mem", "fd", "dma_buf", "dma_buf_protected" or
    "opaque_fd". `size` is how many of a descriptor's bytes to take; an opaque one needs it.
    `shape`, `dtype`, `strides` and `offset` (both in bytes) say how to see raw bytes. Each use of
    an OpenCL buffer waits for `queue`.
    """
    is_quantized = isinstance(dtype, QuantizedDType)
    request = imports.Request(
        None if dtype is None else dtype.storage if is_quantized else np.dtype(dtype),
        None if shape is None else checked_shape(shape),
        None if strides is None else tuple(map(operator.index, strides)),
        operator.index(offset),
        size,
        queue,
    )
    place = None if device is None else as_device(device)
    array = ClArray._wrap(imports.import_(memory, source, place, request))
    return QuantizedArray.over(array, dtype) if is_quantized else array


def can_import(memory: Any, source: str | None = None, **how: Any) -> bool:
    """Whether `import_` would succeed with these arguments."""
    try:
        import_(memory, source, **how)
    except Exception:  # Drivers and buffer providers raise types of their own.
        return False
    return True


def shared_empty(shape: Any, dtype: Any = float, *, device: Any = None) -> NDArray:
    """An ndarray that this device can import, and that it copies to and from at full speed."""
    place, layout = as_device(device), dense(checked(dtype), checked_shape(shape))
    memory = host_memory.allocate_shared(place, layout.nbytes)
    if memory is None:
        raise MemoryImportError(
            f"{place} can't work in any host memory: use copy_in() and copy_out()"
        )
    return layout.over(memory)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> ClArray:
    """An array from any DLPack producer. It shares the memory if the device can, unless `copy`."""
    if isinstance(x, ClArray):
        moved = x.to_device(device or x.device)
        if copy is False and moved is not x:
            raise BufferError("moving an array to another device needs a copy")
        return moved.copy("K") if copy and moved is x else moved[...]
    place = as_device(device)
    is_on_host = x.__dlpack_device__()[0] == 1
    array = np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu", copy=copy)
    if not copy:
        try:
            return import_(array, device=place)
        except MemoryImportError as error:
            if copy is False:
                raise BufferError(str(error)) from error
    return ClArray._wrap(host.upload(place, array))


def copy_many(pairs: Iterable[tuple[Any, Any]], blocking: bool = True) -> Transfer | None:
    """Copy each (source, destination) pair in order, by the rules of `copy_in`.

    Either side may be on the host or on any device. All pairs are checked before any is written;
    only an integer's range is checked again, in case an earlier pair has changed it.
    """
    copies = [Copy.checked(source, target) for source, target in pairs]
    events: list[Any] = []
    in_use: list[NDArray] = []
    for copy in copies:
        on_host = [side for side in (copy.source, copy.target) if isinstance(side, np.ndarray)]
        if any(np.may_share_memory(side, other) for side in on_host for other in in_use):
            Transfer(events).wait()
            in_use.clear()
        copy.check_range()  # An earlier pair may have changed the source.
        started = copy.run(blocking)
        events += started
        in_use += on_host if started else []
    return None if blocking else Transfer(events)
