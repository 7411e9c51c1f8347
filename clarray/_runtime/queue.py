"""An open device: its in-order command queue, with the memory and programs that go with it."""

from __future__ import annotations

import atexit
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clarray._dtypes import NDArray
from clarray._runtime.counters import counters
from clarray._runtime.pool import ALIGNMENT, Block, Pool, aligned_bytes, buffer_over
from clarray._runtime.programs import Programs

if TYPE_CHECKING:
    import pyopencl as cl

# A program that never reads a result must not queue work, and its host data, without end.
_MAX_COMMANDS_IN_FLIGHT = 1024
_PROBE = "__kernel void probe(__global uchar *bytes) { bytes[0] += 1; }"


class Queue:
    """Callers hold the device's lock, except to `wait`."""

    def __init__(
        self, device: cl.Device, may_share_memory: bool, context: cl.Context | None = None
    ) -> None:
        import pyopencl as cl

        self._cl = cl
        self.context = context or cl.Context([device])
        self.commands = cl.CommandQueue(self.context, device)
        self._in_flight: dict[cl.Event, None] = {}
        self._process = os.getpid()
        self.programs = Programs(self.context, device)
        memory = aligned_bytes(4096, ALIGNMENT)
        self.shares_memory = may_share_memory and self.shares(
            buffer_over(self.context, memory), memory
        )
        self.pool = Pool(self.context, device, self.shares_memory, self.wait)
        atexit.register(self._drain_at_exit)

    def shares(self, buffer: cl.Buffer, memory: NDArray) -> bool:
        """Whether kernels and the host see each other's writes. Drivers may work on a copy."""
        probe = self.programs.load(_PROBE)
        probe.set_arg(0, buffer)
        for number in (11, 22):
            memory[0] = number
            self._cl.enqueue_nd_range_kernel(self.commands, probe, (1,), (1,)).wait()
            if memory[0] != number + 1:
                return False
        return True

    def launch(
        self, kernel: cl.Kernel, arguments: Sequence[cl.Buffer | bytes], items: int, group: int
    ) -> None:
        for position, argument in enumerate(arguments):
            kernel.set_arg(position, argument)
        self.track(self._cl.enqueue_nd_range_kernel(self.commands, kernel, (items,), (group,)))
        counters.kernels_launched += 1

    def write(self, block: Block, start: int, data: NDArray | bytes) -> cl.Event:
        """Queue a copy of contiguous `data`, which must not change until the event is complete."""
        event = self._cl.enqueue_copy(
            self.commands, block.buffer, data, dst_offset=start, is_blocking=False
        )
        self.track(event)
        return event

    def read(self, block: Block, start: int, into: NDArray) -> cl.Event:
        """Queue a copy into contiguous host memory."""
        event = self._cl.enqueue_copy(
            self.commands, into, block.buffer, src_offset=start, is_blocking=False
        )
        self.track(event)
        return event

    def submit(self) -> None:
        """Make the driver start on what is queued."""
        self.commands.flush()

    def wait(self) -> None:
        """Return when all that clarray queued before the call is complete."""
        if self._in_flight:
            events = list(self._in_flight)
            self.commands.finish()
            for event in events:  # Other threads may have retired some, and queued more.
                self._in_flight.pop(event, None)

    def track(self, event: cl.Event) -> None:
        """Note a queued command. A transfer's event also keeps its host memory alive."""
        self._in_flight[event] = None
        if len(self._in_flight) > _MAX_COMMANDS_IN_FLIGHT:
            self.wait()

    def _drain_at_exit(self) -> None:
        # Kernels must stop before the interpreter frees their memory. A forked child has
        # none of the driver's threads and would wait for ever.
        if os.getpid() == self._process:
            self.wait()
