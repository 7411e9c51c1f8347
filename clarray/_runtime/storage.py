"""The bytes behind an array and its views."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from clarray._dtypes import NDArray
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.pool import Block

UNUSED = -1


def nobody() -> None:
    """The owner of a storage that only recorded work refers to."""


class Storage:
    """Gets memory only when something must be written. Its methods know nothing of the tape."""

    __slots__ = (
        "block",
        "device",
        "failure",
        "is_exposed",
        "is_stale",
        "nbytes",
        "owner",
        "slot",
        "staged",
    )

    def __init__(self, device: Device, nbytes: int) -> None:
        self.device = device
        self.nbytes = nbytes
        self.block: Block | None = None
        self.staged: NDArray | None = None
        """Contents that go to the device with the first kernel that reads them."""
        self.owner: Callable[[], object] = nobody
        """A weak reference to the handle that all its views keep alive."""
        self.slot = UNUSED
        """Its number on the tape, while recorded work reads or writes it."""
        self.is_stale = False
        """Whether recorded work writes it."""
        self.is_exposed = False
        """Whether code outside clarray can see the block, which then must stay and be current."""
        self.failure: BaseException | None = None
        """Why the work that should have written it did not run."""

    def allocated(self) -> Block:
        if self.failure is not None:
            kind = MemoryError if isinstance(self.failure, MemoryError) else RuntimeError
            raise kind(f"this array could not be computed: {self.failure!r}") from self.failure
        if self.block is None:
            with self.device.lock:
                if self.block is None:
                    queue = self.device.queue
                    block = queue.pool.allocate(self.nbytes)
                    if self.staged is not None:
                        queue.write(block, 0, self.staged)
                        counters.bytes_to_device += self.nbytes
                    self.block, self.staged = block, None
        return self.block

    def memory(self) -> NDArray:
        """The bytes themselves, on a device that shares memory, once no kernel is using them."""
        block = self.allocated()
        self.device.queue.wait()
        return np.asarray(block)

    def download(self, start: int, stop: int) -> NDArray:
        """A copy of a range of bytes."""
        block = self.allocated()
        data = np.empty(stop - start, np.uint8)
        if self.device.shares_memory:
            data[:] = self.memory()[start:stop]
        elif stop > start:
            with self.device.lock:
                event = self.device.queue.read(block, start, data)
            event.wait()
        counters.bytes_to_host += data.size
        return data

    def upload(self, start: int, data: NDArray) -> None:
        """Overwrite a range with contiguous bytes."""
        block = self.allocated()
        if data.size:
            with self.device.lock:
                self.device.queue.write(block, start, data)
            self.device.queue.wait()
        counters.bytes_to_device += data.size
