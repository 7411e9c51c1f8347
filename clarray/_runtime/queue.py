"""An open device: its in-order command queue, with the memory and programs that go with it."""

from __future__ import annotations

import atexit
import os
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clarray._dtypes import NDArray
from clarray._runtime.counters import counters
from clarray._runtime.pool import Block, Pool, host_allocation
from clarray._runtime.programs import Programs

if TYPE_CHECKING:
    import pyopencl as cl

# A program that never reads a result must not queue work, and its host data, without end.
_MAX_COMMANDS_IN_FLIGHT = 1024


class Queue:
    """Callers hold the device's lock, except to `wait`."""

    def __init__(self, device: cl.Device, may_share_memory: bool) -> None:
        import pyopencl as cl

        self._cl = cl
        self.context = cl.Context([device])
        self.commands = cl.CommandQueue(self.context)
        self._in_flight: deque[cl.Event] = deque()
        self._process = os.getpid()
        self.shares_memory = may_share_memory and self._host_sees_device_writes()
        self.pool = Pool(self.context, self.shares_memory, self.wait)
        self.programs = Programs(self.context)
        atexit.register(self._drain_at_exit)

    def launch(
        self, kernel: cl.Kernel, arguments: Sequence[cl.Buffer | bytes], items: int, group: int
    ) -> None:
        for position, argument in enumerate(arguments):
            kernel.set_arg(position, argument)
        self._track(self._cl.enqueue_nd_range_kernel(self.commands, kernel, (items,), (group,)))
        counters.kernels_launched += 1

    def write(self, block: Block, start: int, data: NDArray | bytes) -> cl.Event:
        """Queue a copy of contiguous `data`, which must not change until the event is complete."""
        event = self._cl.enqueue_copy(
            self.commands, block.buffer, data, dst_offset=start, is_blocking=False
        )
        self._track(event)
        return event

    def read(self, block: Block, start: int, into: NDArray) -> cl.Event:
        """Queue a copy into contiguous host memory."""
        return self._cl.enqueue_copy(
            self.commands, into, block.buffer, src_offset=start, is_blocking=False
        )

    def submit(self) -> None:
        """Make the driver start on what is queued."""
        self.commands.flush()

    def wait(self) -> None:
        """Return when all that was queued before the call is complete."""
        if self._in_flight:
            events = list(self._in_flight)
            self.commands.finish()
            for event in events:
                # Another thread may have retired some already, and queued new ones since.
                if self._in_flight and self._in_flight[0] is event:
                    self._in_flight.popleft()

    def _track(self, event: cl.Event) -> None:
        # Dropping the event of an unfinished transfer would block, so events are kept.
        self._in_flight.append(event)
        if len(self._in_flight) > _MAX_COMMANDS_IN_FLIGHT:
            self.wait()

    def _host_sees_device_writes(self) -> bool:
        """OpenCL lets a driver work on a copy of host memory, so try it."""
        buffer, memory = host_allocation(self.context, 4096)
        assert memory is not None
        memory[:] = 0
        self._cl.enqueue_copy(self.commands, buffer, np.ones_like(memory))
        return bool(memory.all())

    def _drain_at_exit(self) -> None:
        # Kernels must stop before the interpreter frees their memory. A forked child has
        # none of the driver's threads and would wait for ever.
        if os.getpid() == self._process:
            self.wait()
