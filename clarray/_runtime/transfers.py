"""Copies between host memory and a device that does not share it.

A GPU's copy engine reads only pinned memory. The driver moves ordinary memory through a pinned
buffer in one thread, at a fraction of the bus's speed, so large copies are staged here by several.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from clarray._dtypes import NDArray
from clarray._runtime import host_memory, timeline
from clarray._runtime.pool import Block
from clarray._runtime.queue import cached_until_closed

if TYPE_CHECKING:
    import pyopencl as cl

    from clarray._runtime.device import Device

# Up to this size a download is all latency, as when a loop tests a residual.
_FEW_BYTES = 1 << 16
_CHUNK = 1 << 22
HOST_THREADS = min(os.cpu_count() or 1, 12)
# Transfers kept in the queue, so that the bus never waits for Python.
_AHEAD = 2
_STAGES = HOST_THREADS + 2 * _AHEAD

_Finish = Callable[[], None]
"""Waits for a copy between host memory and a stage."""


def upload(device: Device, block: Block, start: int, data: NDArray) -> None:
    if _is_worth_staging(device, data):
        _staging(device).upload(block, start, data)
    else:
        start_upload(device, block, start, data).wait()


def download(device: Device, block: Block, start: int, into: NDArray) -> None:
    if into.size <= _FEW_BYTES and not timeline.listeners:
        device.queue.read_now(block, start, into)
    elif _is_worth_staging(device, into):
        _staging(device).download(block, start, into)
    else:
        start_download(device, block, start, into).wait()


def start_upload(device: Device, block: Block, start: int, data: NDArray) -> cl.Event:
    with device.lock:
        return device.queue.write(block, start, data)


def start_download(device: Device, block: Block, start: int, into: NDArray) -> cl.Event:
    with device.lock:
        return device.queue.read(block, start, into)


def _is_worth_staging(device: Device, data: NDArray) -> bool:
    if data.size < 2 * _CHUNK or host_memory.find_shared(device, data) is not None:
        return False
    return threading.main_thread().is_alive()  # After its end, executors take no more work.


class _Staging:
    """A ring of pinned buffers. Threads fill or empty them; only the caller talks to the driver."""

    def __init__(self, device: Device) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._device = device
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(HOST_THREADS, "clarray-transfer")
        device.queue.on_close.callback(self._threads.shutdown)
        self._pinned = host_memory.pinned_allocation(device, _STAGES * _CHUNK)

    def upload(self, block: Block, start: int, data: NDArray) -> None:
        with self._ring(data) as (chunks, copies, events):
            for n in range(len(chunks)):
                if n >= _AHEAD:
                    events[n - _AHEAD].wait()  # Frees its stage for a later chunk.
                for part, stage in chunks[len(copies) : n + _STAGES - _AHEAD]:
                    copies.append(self._start_copy(stage, part))
                copies[n]()
                events.append(start_upload(self._device, block, start + n * _CHUNK, chunks[n][1]))
                self._device.queue.submit()

    def download(self, block: Block, start: int, into: NDArray) -> None:
        with self._ring(into) as (chunks, copies, events):
            for n, (part, stage) in enumerate(chunks):
                for m in range(len(events), min(n + 1 + _AHEAD, len(chunks))):
                    if m >= _STAGES:
                        copies[m - _STAGES]()  # Frees its stage.
                    events.append(
                        start_download(self._device, block, start + m * _CHUNK, chunks[m][1])
                    )
                events[n].wait()
                copies.append(self._start_copy(part, stage))

    def _start_copy(self, target: NDArray, source: NDArray) -> _Finish:
        try:
            return self._threads.submit(np.copyto, target, source).result
        except RuntimeError:  # The main thread has ended since this transfer began.
            np.copyto(target, source)
            return lambda: None

    @contextmanager
    def _ring(
        self, data: NDArray
    ) -> Iterator[tuple[list[tuple[NDArray, NDArray]], list[_Finish], list[cl.Event]]]:
        """Each chunk of `data` with its stage, and lists for the work that ends with the block."""
        assert self._pinned.memory is not None
        stages = cycle(self._pinned.memory.reshape(_STAGES, _CHUNK))
        parts = [data[first : first + _CHUNK] for first in range(0, data.size, _CHUNK)]
        copies: list[_Finish] = []
        events: list[cl.Event] = []
        with self._lock:
            try:
                yield [(part, next(stages)[: part.size]) for part in parts], copies, events
            finally:
                for finish in copies:
                    finish()
                self._device.queue.wait()


@cached_until_closed
def _staging(device: Device) -> _Staging:
    return _Staging(device)
