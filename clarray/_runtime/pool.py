"""A device's memory, kept for reuse: writing to a fresh buffer is up to ten times slower."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from clarray._dtypes import NDArray
from clarray._layout import address

if TYPE_CHECKING:
    import pyopencl as cl

# Enough for any vector type; CPU drivers may copy host memory that is less aligned.
ALIGNMENT = 128
# The share of a device's memory that may lie idle in its pool.
_IDLE_SHARE = 1 / 8


class Allocation(NamedTuple):
    buffer: cl.Buffer
    memory: NDArray | None
    """The buffer's bytes, where the device works in host memory."""


class Block:
    """An allocation in use. If it is on loan, it returns to its shelf when nothing refers to it."""

    __slots__ = ("_allocation", "buffer", "is_lent", "memory", "shelf")

    def __init__(self, allocation: Allocation, shelf: list[Allocation] | None = None) -> None:
        self.buffer, self.memory = self._allocation = allocation
        self.shelf = shelf
        self.is_lent = False
        """Whether a user may still hold an ndarray over it, so that no other array may take it."""

    def __del__(self) -> None:
        # One atomic step, since this can run in any thread at any moment. Kernels may still be
        # using the buffer, but the queue is in order and the host waits for it.
        if self.shelf is not None:
            self.shelf.append(self._allocation)


class Pool:
    """Hands out blocks. Callers hold the device's lock."""

    def __init__(
        self,
        context: cl.Context,
        device: cl.Device,
        in_host_memory: bool,
        finish: Callable[[], None],
    ) -> None:
        self._context = context
        self._in_host_memory = in_host_memory
        self._finish = finish
        self._shelves: defaultdict[int, list[Allocation]] = defaultdict(list)
        self._device = device
        self.largest_block: int = self._device.max_mem_alloc_size
        self.capacity: int = self._device.global_mem_size
        self.bytes_allocated = 0

    @property
    def bytes_idle(self) -> int:
        return sum(size * len(shelf) for size, shelf in list(self._shelves.items()))

    def check_size(self, nbytes: int) -> None:
        # NVIDIA's driver grants a larger buffer and then dies on using it.
        if nbytes > self.largest_block:
            raise self.refusal(nbytes)

    def refusal(self, nbytes: int) -> MemoryError:
        return MemoryError(
            f"cannot allocate {nbytes:,} bytes on {self._device.name.strip()}: "
            f"its limit for one array is {self.largest_block:,} bytes"
        )

    def allocate(self, nbytes: int) -> Block:
        self.check_size(nbytes)
        size = min(_size_class(nbytes), self.largest_block)
        shelf = self._shelves[size]
        return Block(shelf.pop() if shelf else self._allocate_fresh(size), shelf)

    def disown(self, block: Block) -> None:
        """Let the driver free this block's buffer when its last user, perhaps outside, drops it."""
        if block.shelf is not None:
            block.shelf = None
            self.bytes_allocated -= block.buffer.size

    def empty(self) -> None:
        """Give the idle allocations back to the driver."""
        leaving = [shelf.pop() for shelf in self._shelves.values() for _ in range(len(shelf))]
        self._finish()  # Host memory must outlive the kernels that use it.
        self.bytes_allocated -= sum(allocation.buffer.size for allocation in leaving)

    def _allocate_fresh(self, size: int) -> Allocation:
        import pyopencl as cl

        is_full = self.bytes_allocated + size > self.capacity
        if is_full or self.bytes_idle > self.capacity * _IDLE_SHARE:
            self.empty()
        if self.bytes_allocated + size > self.capacity:
            raise MemoryError(
                f"cannot allocate {size:,} bytes on {self._device.name.strip()}: "
                f"{self.bytes_allocated:,} of its {self.capacity:,} bytes are in use"
            )
        if self._in_host_memory:
            # NumPy's memory has huge pages, where a driver's own has none.
            memory = aligned_bytes(size, ALIGNMENT)
            allocation = Allocation(buffer_over(self._context, memory), memory)
        else:
            allocation = Allocation(cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size), None)
        self.bytes_allocated += size
        return allocation


def aligned_bytes(size: int, alignment: int) -> NDArray:
    padded = np.empty(size + alignment, np.uint8)
    return padded[-address(padded) % alignment :][:size]


def buffer_over(context: cl.Context, memory: NDArray) -> cl.Buffer:
    import pyopencl as cl

    return cl.Buffer(
        context, access_flags(memory.flags.writeable) | cl.mem_flags.USE_HOST_PTR, hostbuf=memory
    )


def access_flags(is_writable: bool) -> int:
    import pyopencl as cl

    return int(cl.mem_flags.READ_WRITE if is_writable else cl.mem_flags.READ_ONLY)


def _size_class(nbytes: int) -> int:
    """Round up by at most a sixteenth, so that arrays of nearly one size share a shelf."""
    step = max(ALIGNMENT, 1 << max(nbytes.bit_length() - 5, 0))
    return max(-(-nbytes // step), 1) * step
