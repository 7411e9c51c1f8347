"""A device: its traits, and its queue from first use until it is closed."""

from __future__ import annotations

import gc
import operator
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from clarray._runtime import descriptors, drivers, host_memory, process, tuning_file
from clarray._runtime.errors import DeviceClosedError
from clarray._runtime.queue import Queue
from clarray._runtime.settings import Settings
from clarray._runtime.storage import Storage

if TYPE_CHECKING:
    import pyopencl as cl

# Below this many elements NumPy finishes a few operations before a kernel is launched and awaited.
DEFAULT_MIN_KERNEL_SIZE = 1 << 15

entered: ContextVar[tuple[Device, ...]] = ContextVar("entered_devices", default=())
"""The devices of the `with` blocks that are open here, innermost last."""


class Device:
    """An OpenCL device. In `with device:` it is the default for new arrays."""

    def __init__(
        self, cl_device: cl.Device, settings: Settings, context: cl.Context | None = None
    ) -> None:
        process.claim_drivers()
        self.cl_device = cl_device
        self.extensions = frozenset(cl_device.extensions.split())
        self.name: str = cl_device.name.strip()
        self.platform: str = cl_device.platform.name.strip()
        self.kind = drivers.kind_of(cl_device)
        self.settings = settings
        size = settings.min_kernel_size
        self.min_kernel_size = DEFAULT_MIN_KERNEL_SIZE if size is None else size
        self.target = drivers.target_of(cl_device, self.kind == "gpu" or settings.as_gpu)
        self.target = self.target._replace(tuning=tuning_file.load(self))
        self.lock = threading.RLock()
        self.tape: Any = None
        """The engine's record of work not yet run."""
        self.has_outside_memory = False
        """Whether it has ever had a storage that is exposed or protected."""
        self.is_closed = False
        self._context = context
        self._queue: Queue | None = None
        process.existing.add(self)

    @property
    def queue(self) -> Queue:
        queue = self._queue
        if queue is None:
            with self.lock:
                if self._queue is None:
                    self._queue = self._open()
                    process.opened.append(self)
                return self._queue
        return queue

    def check_open(self) -> None:
        if self.is_closed:
            process.claim_drivers()
            raise DeviceClosedError(f"{self} was closed, and its arrays with it")

    def _open(self) -> Queue:
        process.claim_drivers()
        self.check_open()
        queue = Queue(self.cl_device, not self.target.is_gpu, self._context)
        queue.pool.set_limit(self.settings.memory_limit)
        return queue

    @property
    def memory_limit(self) -> int:
        """The most bytes that arrays and the pool may hold. Set None for all of its memory."""
        return self.queue.pool.limit

    @memory_limit.setter
    def memory_limit(self, nbytes: int | None) -> None:
        if nbytes is not None and (nbytes := operator.index(nbytes)) < 0:
            raise ValueError(f"memory_limit must be a number of bytes or None, not {nbytes}")
        with self.lock:
            self.queue.pool.set_limit(nbytes)

    def empty_pool(self) -> None:
        """Give back the memory that no array holds."""
        with self.lock:
            if self._queue is not None:
                self._queue.pool.empty()

    def close(self) -> None:
        """Finish its work and release all that it holds. Its arrays then raise DeviceClosedError.

        A new Device for the same hardware takes its place in `devices()`, and as the default.
        """
        with self.lock:
            if self.is_closed:
                return
            if self.tape is not None:
                self.tape.flush()  # Imported memory outlives the device, and is owed its writes.
            if self._queue is not None:
                self._queue.wait()
            queue = self._retire()
            self._empty_storages()
            if queue is not None:
                queue.close()
        del queue
        gc.collect()  # A queue's parts refer to each other, and to the driver's context.

    def _retire(self) -> Queue | None:
        """Make every later use ask for the queue, and be refused."""
        queue, self._queue, self._context, self.tape = self._queue, None, None, None
        self.is_closed, self.min_kernel_size = True, 0
        if self in process.opened:
            process.opened.remove(self)
        return queue

    def _empty_storages(self) -> None:
        """An ndarray over a block refers to it, so such memory stays for as long as it is seen."""
        # Searching once here spares every operation the upkeep of a list.
        for each in gc.get_objects():
            if type(each) is Storage and getattr(each, "device", None) is self:
                each.block = each.staged = each.near = each.near_root = each.shadow = None
                each.fences = ()

    @property
    def shares_memory(self) -> bool:
        """Whether arrays on this device lie in host memory."""
        return self.queue.shares_memory

    @property
    def import_sources(self) -> tuple[str, ...]:
        """The kinds of memory that `clarray.import_` can share with this device."""
        return host_memory.sources(self) + descriptors.sources(self) + ("cl_mem",)

    def matches(self, wanted: str) -> bool:
        """Whether `wanted` is this device's kind, or part of its name or its platform's."""
        wanted = wanted.lower()
        if wanted in ("cpu", "gpu"):
            return wanted == self.kind
        alias = "pocl" if self.platform == drivers.POCL else ""
        return any(wanted in text.lower() for text in (self.name, self.platform, alias))

    def __enter__(self) -> Device:
        entered.set((*entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        entered.set(entered.get()[:-1])

    def __repr__(self) -> str:
        return f"<clarray.Device {self}>"

    def __str__(self) -> str:
        return f"{self.name} ({self.platform})"
