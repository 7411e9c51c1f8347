"""A device's memory, kept for reuse: writing to a fresh buffer is up to ten times slower."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from clarray._dtypes import NDArray
from clarray._layout import address
from clarray._rounding import ceil_div

if TYPE_CHECKING:
    import pyopencl as cl

# Enough for any vector type; CPU drivers may copy host memory that is less aligned.
ALIGNMENT = 128
# With idle memory, a pool holds at most this much more than its arrays ever needed at once.
_SPARE_SHARE = 1 / 8
_SPARE_BYTES = 1 << 24
# That share grows up to this, if a size that had to make way is wanted again, as in a loop.
_LARGEST_SPARE_SHARE = 1

Result = TypeVar("Result")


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
        shelf = getattr(self, "shelf", None)  # Ctrl-C may have cut `__init__` short.
        if shelf is not None:
            shelf.append(self._allocation)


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
        self._name = device.name.strip()
        self._shelves: dict[int, list[Allocation]] = {}
        """Idle allocations by size. The size that was last in short supply comes last."""
        self._owned: dict[int, Allocation] = {}
        """By id. One that Ctrl-C keeps from its shelf must not be freed under a running kernel."""
        self._shelf_for = lru_cache(4096)(self._find_shelf)
        self._first_in_class: dict[int, int] = {}
        """Most programs use only one size of a class, so that one gets no room to spare."""
        self._most_in_use = 0
        self._made_way: set[int] = set()
        self._missed_bytes = 0
        """Of the allocations that made way, and then had to be made again."""
        self.drop_spare_work: Callable[[], None] = lambda: None
        """Lets go of the blocks that are held only in case their contents are wanted."""
        self.largest_block: int = device.max_mem_alloc_size
        self.capacity: int = device.global_mem_size
        self.limit = self.capacity
        self.bytes_allocated = 0

    @property
    def bytes_idle(self) -> int:
        return sum(size * len(shelf) for size, shelf in list(self._shelves.items()))

    def set_limit(self, nbytes: int | None) -> None:
        self.limit = self.capacity if nbytes is None else min(nbytes, self.capacity)
        self._shrink_to(self.limit)

    def check_buffer_size(self, nbytes: int) -> None:
        """Refuse what no buffer can hold, whoever owns its memory."""
        # NVIDIA's driver grants a larger buffer and then dies on using it.
        if nbytes > self.largest_block:
            raise self.refusal(nbytes)

    def check_size(self, nbytes: int) -> None:
        """Refuse what the pool could not give even if nothing else were in use."""
        if nbytes > self.largest_block or nbytes > self.limit:
            raise self.refusal(nbytes)

    def refusal(self, nbytes: int) -> MemoryError:
        if nbytes > self.largest_block:
            reason = f"its limit for one array is {self.largest_block:,} bytes"
        else:
            reason = self._usage()
        return MemoryError(f"cannot allocate {nbytes:,} bytes on {self._name}: {reason}")

    def allocate(self, nbytes: int) -> Block:
        size, shelf = self._shelf_for(nbytes)
        return Block(shelf.pop() if shelf else self._allocate_fresh(size), shelf)

    def disown(self, block: Block) -> None:
        """Let the driver free this block's buffer when its last user, perhaps outside, drops it."""
        if block.shelf is not None:
            block.shelf = None
            del self._owned[id(block._allocation)]
            self.bytes_allocated -= block.buffer.size

    def empty(self) -> None:
        """Give the idle allocations back to the driver."""
        self.drop_spare_work()
        self._shrink_to(0)
        self._most_in_use = self.bytes_allocated
        self._missed_bytes = 0
        self._made_way.clear()
        self._first_in_class.clear()
        self._shelf_for.cache_clear()

    def insist(self, attempt: Callable[[], Result], wanted: str) -> Result:
        """Do something that takes memory. If that is refused, free all that can be and retry."""
        try:
            return attempt()
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        return self.retry(attempt, wanted)

    def retry(self, attempt: Callable[[], Result], wanted: str) -> Result:
        """The second and last attempt at something that was refused for lack of memory."""
        self._reclaim()
        try:
            return attempt()
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise MemoryError(
                f"cannot allocate {wanted} on {self._name}: {self._usage()}, "
                f"and the system refused more ({error})"
            ) from None

    def _usage(self) -> str:
        bound = "its memory" if self.limit == self.capacity else "its memory_limit"
        in_use = self.bytes_allocated - self.bytes_idle
        return f"{in_use:,} bytes are in use, of {self.limit:,} in {bound}"

    def _find_shelf(self, nbytes: int) -> tuple[int, list[Allocation]]:
        self.check_buffer_size(nbytes)
        snug, roomy = _sizes_for(nbytes)
        first = self._first_in_class.setdefault(roomy, snug)
        size = min(first if snug <= first else roomy, self.largest_block)
        return size, self._shelves.setdefault(size, [])

    def _allocate_fresh(self, size: int) -> Allocation:
        self.check_size(size)
        most = max(self._most_in_use, self.bytes_allocated - self.bytes_idle + size)
        self._missed_bytes += size * (size in self._made_way)
        spare = min(most * _SPARE_SHARE + self._missed_bytes, most * _LARGEST_SPARE_SHARE)
        self._shrink_to(min(most + int(spare) + _SPARE_BYTES, self.limit) - size)
        if self.bytes_allocated + size > self.limit:
            self._reclaim()
            if self.bytes_allocated + size > self.limit:
                raise self.refusal(size)
        allocation = self.insist(lambda: self._create(size), f"{size:,} bytes")
        self._owned[id(allocation)] = allocation
        self.bytes_allocated += size
        self._most_in_use = max(self._most_in_use, self.bytes_allocated - self.bytes_idle)
        self._shelves[size] = self._shelves.pop(size)
        return allocation

    def _create(self, size: int) -> Allocation:
        import pyopencl as cl

        if self._in_host_memory:
            # NumPy's memory has huge pages, where a driver's own has none.
            memory = aligned_bytes(size, ALIGNMENT)
            return Allocation(buffer_over(self._context, memory), memory)
        return Allocation(cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size), None)

    def _shrink_to(self, nbytes: int) -> None:
        """Free idle allocations until the pool holds no more than this, or has none."""
        if self.bytes_allocated <= nbytes or not self.bytes_idle:
            return
        # Host memory must outlive its kernels, and a driver frees its own only after them.
        self._finish()
        for size, shelf in self._shelves.items():
            while shelf and self.bytes_allocated > nbytes:
                self._made_way.add(size)
                self.bytes_allocated -= size
                del self._owned[id(shelf.pop())]

    def _reclaim(self) -> None:
        gc.collect()  # Dead arrays may be caught in cycles.
        self._finish()
        self.empty()


def is_out_of_memory(error: Exception) -> bool:
    import pyopencl as cl

    if isinstance(error, cl.RuntimeError):
        return error.code in (cl.status_code.OUT_OF_RESOURCES, cl.status_code.OUT_OF_HOST_MEMORY)
    return isinstance(error, MemoryError | cl.MemoryError)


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


def _sizes_for(nbytes: int) -> list[int]:
    """The least that will do, and its class: up to a sixteenth more, which near sizes share."""
    steps = ALIGNMENT, max(ALIGNMENT, 1 << max(nbytes.bit_length() - 5, 0))
    return [max(ceil_div(nbytes, step), 1) * step for step in steps]
