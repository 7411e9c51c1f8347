"""The devices that this process has made, and what becomes of them when it forks or exits."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import weakref
from typing import TYPE_CHECKING

from clarray._runtime.errors import DeviceClosedError

if TYPE_CHECKING:
    from clarray._runtime.device import Device

existing: weakref.WeakSet[Device] = weakref.WeakSet()
opened: list[Device] = []
"""The devices that have a queue."""
discovery_lock = threading.RLock()
"""Held to find a device or else make it. A forked child gets a new one, so don't import it."""

_has_claimed_drivers = False
_is_forked = False
"""Whether this process inherited drivers that were already started."""


def inherited_device() -> Device | None:
    """In a process that can't use the drivers, since it was forked, one of its parent's devices."""
    return next(iter(existing), None) if _is_forked else None


def claim_drivers() -> None:
    """Comes before a first call to a driver, which a forked process may not make."""
    global _has_claimed_drivers
    _has_claimed_drivers = True
    if _is_forked:
        raise DeviceClosedError(
            "OpenCL drivers don't survive fork, and the parent process had used clarray: "
            'start processes with multiprocessing.get_context("spawn") or "forkserver"'
        )


def _before_fork() -> None:
    """A child could wait for ever for a `Transfer` that it inherits unfinished."""
    for device in list(opened):
        if device.queue.has_transfers:
            device.queue.wait()


def _after_fork() -> None:
    """The child has none of the driver's threads, nor those that held locks."""
    global discovery_lock, _is_forked
    _is_forked = _has_claimed_drivers
    discovery_lock = threading.RLock()
    for device in existing:
        device.lock = threading.RLock()
        # Releasing a queue or an event would wait for those threads, even at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(device._retire()))


@atexit.register
def _drain_at_exit() -> None:
    """Kernels must stop before the interpreter frees their memory."""
    for device in list(opened):
        device.queue.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
