"""Letting the host see a tensor's memory."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from clarray._core import host
from clarray._core.handle import Handle
from clarray._dtypes import NDArray


def can_share(handle: Handle) -> bool:
    """Whether the host can work on the very memory that kernels use."""
    return handle.device.shares_memory if handle.storage is None else handle.storage.is_on_host


def shared(handle: Handle) -> NDArray:
    """An ndarray over the tensor. While it lives, work on the tensor is not deferred."""
    if handle.storage is not None:
        handle.storage.check_host_access()
    if not can_share(handle):
        raise ValueError(
            f"{handle.device} does not share this array with the host: allow a copy, or use map()"
        )
    storage = handle.expose()
    memory = storage.memory()
    # Every view that NumPy derives from it keeps `memory` alive.
    weakref.finalize(memory, storage.conceal).atexit = False
    array = handle.layout.over(memory)
    array.flags.writeable = handle.writeable
    return array


@contextmanager
def mapped(handle: Handle) -> Iterator[NDArray]:
    mirror = host.Mirror([handle], [handle])
    storage = handle.storage
    is_direct = storage is not None and storage.is_on_host
    if storage is not None and is_direct:
        storage.expose()
    array = mirror.array(handle).view()
    try:
        yield array
    finally:
        array.flags.writeable = False  # A later write could be lost, so it must fail.
        mirror.write_back()
        if storage is not None and is_direct:
            storage.conceal()
