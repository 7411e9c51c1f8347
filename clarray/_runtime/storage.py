"""The bytes behind an array and its views."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from clarray._dtypes import DType, NDArray
from clarray._layout import address, bytes_at
from clarray._runtime import transfers
from clarray._runtime.counters import counters
from clarray._runtime.errors import ProtectedMemoryError
from clarray._runtime.pool import Block
from clarray._runtime.shadow import Shadow
from clarray._runtime.timeline import timed

if TYPE_CHECKING:
    from clarray._runtime.device import Device

UNUSED = -1
"""The `slot` of a storage that is not on the tape."""
HOST = "host"
"""The address space of host memory."""
Place: TypeAlias = tuple[Hashable, int]
"""An address space (the host's, a buffer's or a file's) and a position in it."""

serials = itertools.count(1)
"""Numbers storages as they are made."""


class Fence(NamedTuple):
    """Hands memory over from its other user to clarray, and back once the queue is idle."""

    begin: Callable[[], object]
    end: Callable[[], object] = lambda: None


def nobody() -> None:
    """The owner of a storage that only recorded work refers to."""


class Pin:
    """While it lives, the host may be writing to a storage, which must keep its block."""


class Findings:
    """What the host has waited to learn of a whole storage, and need not wait for again."""

    extremes: tuple[DType, int, int] | None = None
    """The least and the greatest of its items, as that dtype."""
    true_counts: tuple[Any, int] | None = None
    """As a mask: a tensor with the number of true elements in each part, and their total."""


class Storage:
    """Gets memory only when something must be written. Its methods know nothing of the tape."""

    # One is made for every operation, so all that can be is a default.
    block: Block | None = None
    staged: NDArray | None = None
    """Contents that go to the device with the first kernel that reads them."""
    owner: Callable[[], object] = staticmethod(nobody)
    """A weak reference to the handle that all its views keep alive."""
    slot = UNUSED
    """Its number on the tape, while recorded work reads or writes it."""
    is_stale = False
    """Whether recorded work writes it."""
    failure: BaseException | None = None
    """Why the work that should have written it did not run."""
    near: NDArray | None = None
    """Its bytes, while the host may use them with no more ado: the memory itself, or a shadow's."""
    near_root: tuple[NDArray, object, NDArray] | None = None
    """`near`, and its owner's form and ndarray over it, which a loop would make at every step."""
    shadow: Shadow | None = None
    pin: Callable[[], Pin | None] = staticmethod(nobody)
    findings: Findings | None = None
    """Forgotten as soon as anything may have changed its bytes."""
    exposures = 0
    """How many ways there are to see it from outside. If any, its block stays, and is current."""
    places: tuple[Place, ...] = ()
    """Once exposed: where it starts in each space that it is known in, to tell what it aliases."""
    place_in_file: Callable[[], Place | None] | None = None
    """For a mapping, whose file may be mapped at other addresses too. It may be slow at first."""
    fences: tuple[Fence, ...] = ()
    is_imported = False
    is_protected = False
    is_read_only = False

    def __init__(self, device: Device, nbytes: int) -> None:
        self.device = device
        self.nbytes = nbytes
        self.serial = next(serials)

    @classmethod
    def imported(
        cls, device: Device, block: Block, nbytes: int, is_writable: bool, *fences: Fence
    ) -> Storage:
        storage = cls(device, nbytes)
        storage.block, storage.fences, storage.is_read_only = block, fences, not is_writable
        storage.expose()
        storage.is_imported = True
        return storage

    def expose(self) -> Block:
        block = self.allocated()
        if not self.is_imported:
            self.places = ((block.buffer.int_ptr, 0),)
            if block.memory is not None:
                self.places += ((HOST, address(block.memory)),)
        block.is_lent = self.device.has_outside_memory = True
        self.exposures += 1
        return block

    def pinned(self) -> Pin:
        with self.device.lock:
            pin = self.pin() or Pin()
            self.pin = weakref.ref(pin)
        return pin

    def conceal(self) -> None:
        self.exposures -= 1

    def aliases(self, other: Storage) -> bool:
        """Whether two different storages are exposed over some of the same memory."""
        return self.distance_to(other) is not None

    def distance_to(self, other: Storage) -> int | None:
        """If the two alias, how many bytes after this one's start the other starts."""
        if self is other or not (self.exposures and other.exposures):
            return None
        pairs = list(itertools.product(self.places, other.places))
        if self.place_in_file and other.place_in_file:
            first, second = self.place_in_file(), other.place_in_file()
            pairs += [(first, second)] if first and second else []
        for (space, start), (other_space, other_start) in pairs:
            if space == other_space and -other.nbytes < other_start - start < self.nbytes:
                return other_start - start
        return None

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been written to it, or is about to be."""
        has_contents = self.block is not None or self.staged is not None or self.is_stale
        return not has_contents and self.failure is None

    @property
    def is_on_host(self) -> bool:
        """Whether the host can work on its bytes where they are."""
        if self.block is None:
            return self.device.shares_memory
        return self.block.memory is not None

    def allocated(self) -> Block:
        """The block, which the caller may write."""
        self.findings = None
        if self.failure is not None:
            kind = MemoryError if isinstance(self.failure, MemoryError) else RuntimeError
            cause = f"{type(self.failure).__name__}: {self.failure}"
            raise kind(f"this array could not be computed. {cause}") from self.failure
        if self.near is not None:
            self.recall()
        if self.block is None:
            with self.device.lock:
                if self.block is None:
                    queue = self.device.queue
                    block = queue.pool.allocate(self.nbytes)
                    if self.staged is not None and self.nbytes:
                        if block.memory is not None and queue.is_idle:  # A tenth of the time.
                            copy_on_host(block.memory[: self.nbytes], self.staged, "to the device")
                        else:
                            queue.write(block, 0, self.staged)
                        counters.bytes_to_device += self.nbytes
                    self.block, self.staged = block, None
        return self.block

    @property
    def can_be_near(self) -> bool:
        return not (self.is_protected or self.fences) and (self.is_on_host or not self.exposures)

    def bring_near(self) -> None:
        """Set `near`, if it has contents. The caller holds the lock, and no work on it waits."""
        if self.near is None and self.can_be_near and not self.is_blank:
            if self.is_on_host:
                self.near = self.memory()
            else:
                self.shadow = Shadow(self.device, self.allocated(), self.nbytes)
                self.near = self.shadow.memory

    def recall(self) -> None:
        """End the host's use of `near`."""
        if self.near is not None:
            with self.device.lock:
                if self.shadow is not None:
                    self.shadow.write_back()
                self.near = None  # First, since the host reads both without the lock.
                self.shadow = self.near_root = None

    def known(self) -> Findings:
        """Its findings. What is added lasts only if no write could go unnoticed."""
        is_private = self.block and not self.block.is_lent and self.near is None and not self.pin()
        if self.is_stale or not is_private:
            return Findings()
        self.findings = self.findings or Findings()
        return self.findings

    def needs_protection(self, read: Iterable[Storage]) -> bool:
        """Whether writing what comes from these would make it protected, as only a blank may."""
        if self.is_protected or not any(storage.is_protected for storage in read):
            return False
        if not self.is_blank:
            raise ProtectedMemoryError("protected data can't go into an unprotected array")
        return True

    def check_host_access(self) -> None:
        if self.is_protected:
            raise ProtectedMemoryError("the host may not read or write a protected array")

    def memory(self) -> NDArray:
        """The bytes themselves, if `is_on_host`, once no kernel is using them."""
        self.check_host_access()
        block = self.allocated()
        assert block.memory is not None
        for fence in self.fences:
            fence.begin()
        self.device.queue.wait()
        return bytes_at(address(block.memory), self.nbytes, block, block.memory.flags.writeable)

    def download(self, start: int, stop: int, into: NDArray | None = None) -> NDArray:
        """A copy of a range of bytes."""
        self.check_host_access()
        block = self.allocated()
        data = np.empty(stop - start, np.uint8) if into is None else into
        if self.is_on_host:
            copy_on_host(data, self.memory()[start:stop], "to the host")
        elif data.size:
            with fenced([self]) if self.fences else contextlib.nullcontext():
                transfers.download(self.device, block, start, data)
        counters.bytes_to_host += data.size
        return data

    def upload(self, start: int, data: NDArray) -> None:
        """Overwrite a range with contiguous bytes."""
        self.check_host_access()
        block = self.allocated()
        if self.is_on_host:
            copy_on_host(self.memory()[start : start + data.size], data, "to the device")
        elif data.size:
            with fenced([self]):
                transfers.upload(self.device, block, start, data)
        counters.bytes_to_device += data.size


def copy_on_host(target: NDArray, source: NDArray, direction: str) -> NDArray:
    """A transfer for a device that works in host memory."""
    with timed("copy", direction, target.nbytes):
        target[...] = source
    return target


@contextlib.contextmanager
def fenced(storages: Iterable[Storage]) -> Iterator[None]:
    """Brackets queued work on these storages, and waits for it."""
    with contextlib.ExitStack() as stack:
        devices = set()
        for storage in storages:
            devices.add(storage.device)
            for fence in storage.fences:
                fence.begin()
                stack.callback(fence.end)
        for device in devices:
            stack.callback(device.queue.wait)
        yield
