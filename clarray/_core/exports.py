"""Letting the host see a tensor's memory."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from clarray._core.handle import Handle
from clarray._core.mirror import Mirror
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
    """An ndarray over the tensor, or over a copy whose changes are written back at the end."""
    array = Mirror([handle]).array(handle).view()
    with ExitStack() as at_end:
        if handle.storage is not None and handle.storage.is_on_host:
            at_end.callback(handle.expose().conceal)
        elif handle.writeable and handle.storage is not None:
            # A handle of its own stays with this memory if the tensor is rebound meanwhile.
            target = Handle(
                handle.device, None, handle.storage, handle.form, handle.start, handle.root
            )
            at_end.callback(_write_changes, target, array, array.copy("K"))
        elif handle.writeable:
            at_end.callback(_write_changes_if_moved, handle, array, array.copy("K"))
        # A later write could be lost, so it must fail.
        at_end.callback(array.setflags, write=False)
        yield array


def _write_changes(target: Handle, array: NDArray, original: NDArray) -> None:
    """Only the elements that changed: others may have been written on the device meanwhile."""
    bits = np.dtype(f"u{array.itemsize}" if array.itemsize <= 8 else "V16")
    changed = array.view(bits) != original.view(bits)
    if changed.any():
        mirror = Mirror([], [target])
        np.copyto(mirror.array(target), array, where=changed)
        mirror.write_back()


def _write_changes_if_moved(target: Handle, array: NDArray, original: NDArray) -> None:
    """A small tensor leaves the host when something asks for its buffer."""
    if target.host is None:
        _write_changes(target, array, original)
