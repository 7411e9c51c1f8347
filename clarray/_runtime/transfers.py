"""Copies between host memory and a device that does not share it.

A GPU's copy engine reads only pinned memory. The driver moves ordinary memory through a pinned
buffer in one thread, at a fraction of the bus's speed, so large copies are staged here by several.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from clarray._dtypes import NDArray
from clarray._runtime import host_memory
from clarray._runtime.pool import Block

if TYPE_CHECKING:
    import pyopencl as cl

    from clarray._runtime.device import Device

_CHUNK = 1 << 22
_WORKERS = min(os.cpu_count() or 1, 12)


def upload(device: Device, block: Block, start: int, data: NDArray) -> None:
    def through(stage: NDArray, first: int) -> None:
        np.copyto(stage, data[first : first + stage.size])
        start_upload(device, block, start + first, stage).wait()

    if _is_worth_staging(device, data):
        _staging(device).run(data.size, through)
    else:
        start_upload(device, block, start, data).wait()


def download(device: Device, block: Block, start: int, into: NDArray) -> None:
    def through(stage: NDArray, first: int) -> None:
        start_download(device, block, start + first, stage).wait()
        np.copyto(into[first : first + stage.size], stage)

    if _is_worth_staging(device, into):
        _staging(device).run(into.size, through)
    else:
        start_download(device, block, start, into).wait()


def start_upload(device: Device, block: Block, start: int, data: NDArray) -> cl.Event:
    with device.lock:
        return device.queue.write(block, start, data)


def start_download(device: Device, block: Block, start: int, into: NDArray) -> cl.Event:
    with device.lock:
        return device.queue.read(block, start, into)


def _is_worth_staging(device: Device, data: NDArray) -> bool:
    return data.size >= 2 * _CHUNK and host_memory.find_shared(device, data) is None


class _Staging:
    """A pinned buffer for each of a few threads."""

    def __init__(self, device: Device) -> None:
        self._lock = threading.Lock()
        self._pinned = host_memory.pinned_allocation(device, _WORKERS * _CHUNK)

    def run(self, nbytes: int, move: Callable[[NDArray, int], None]) -> None:
        """Call `move(stage, first byte)` for every chunk."""
        memory, firsts = self._pinned.memory, iter(range(0, nbytes, _CHUNK))
        assert memory is not None

        def work(stage: NDArray) -> None:
            for first in firsts:
                move(stage[: nbytes - first], first)

        with self._lock, ThreadPoolExecutor(_WORKERS) as threads:
            list(threads.map(work, memory.reshape(_WORKERS, _CHUNK)))


_staging = cache(_Staging)
