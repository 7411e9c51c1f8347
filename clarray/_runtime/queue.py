"""An open device: its in-order command queue, with the memory and programs that go with it."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from ctypes import c_void_p
from functools import cached_property, partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from clarray._dtypes import NDArray
from clarray._runtime import timeline
from clarray._runtime.counters import counters
from clarray._runtime.pool import ALIGNMENT, Block, Pool, aligned_bytes, buffer_over
from clarray._runtime.programs import Programs

if TYPE_CHECKING:
    import pyopencl as cl

    from clarray._runtime.device import Device

# A program that never reads a result must not queue work, and its host data, without end.
_MAX_COMMANDS_IN_FLIGHT = 1024
_PROBE = "__kernel void probe(__global uchar *bytes) { bytes[0] += 1; }"
_as_size = struct.Struct("N").pack

Function = TypeVar("Function", bound=Callable[..., Any])


class Queue:
    """Callers hold the device's lock, except to `wait`."""

    def __init__(
        self, device: cl.Device, may_share_memory: bool, context: cl.Context | None = None
    ) -> None:
        import pyopencl as cl

        self._cl = cl
        self.context = context or cl.Context([device])
        self.commands = cl.CommandQueue(self.context, device)
        self._queued = self._complete = 0
        """Counts of commands."""
        self._transfers: dict[cl.Event, None] = {}
        """Events that keep host memory alive, and would wait if they were dropped."""
        # `set_arg` takes 8 µs to rule out every other type before it tries bytes; this takes 0.1.
        self.set_bytes = getattr(cl.Kernel, "_set_arg_buf", cl.Kernel.set_arg)
        # pyopencl asks for an event at every launch, which on an H100 adds a third to its cost.
        self._handle = c_void_p(self.commands.int_ptr)
        self._enqueue = getattr(loader(), "clEnqueueNDRangeKernel", lambda *arguments: "missing")
        self.cached: dict[Hashable, Any] = {}
        """The results of functions that are `cached_until_closed`."""
        self.on_close = ExitStack()
        self.programs = Programs(self.context, device)
        memory = aligned_bytes(4096, ALIGNMENT)
        self.shares_memory = may_share_memory and self.shares(
            buffer_over(self.context, memory), memory
        )
        self.pool = Pool(self.context, device, self.shares_memory, self.wait)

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

    def launch(self, kernel: cl.Kernel, items: int, group: int) -> float:
        """Queue a kernel whose arguments are set. In a profile, wait and return its seconds."""
        seconds = 0.0
        try:
            handles = self._handle, c_void_p(kernel.int_ptr)
            if timeline.listeners or self._enqueue(
                *handles, 1, None, _as_size(items), _as_size(group), 0, None, None
            ):
                seconds = self._launch_with_event(kernel, items, group)
        finally:
            self._queued += 1  # Even if Ctrl-C came just after the driver took it.
        counters.kernels_launched += 1
        if self._queued - self._complete > _MAX_COMMANDS_IN_FLIGHT:
            self.wait()
        return seconds

    def _launch_with_event(self, kernel: cl.Kernel, items: int, group: int) -> float:
        """Through pyopencl, which also knows what to raise if the driver refuses."""
        commands = self._timed_commands() if timeline.listeners else self.commands
        enqueue = partial(self._cl.enqueue_nd_range_kernel, commands, kernel, (items,), (group,))
        try:
            event = enqueue()
        except self._cl.MemoryError:  # A driver may give a buffer its memory only at first use.
            event = self.pool.retry(enqueue, "a kernel's arrays")
        finally:
            if commands is not self.commands:
                commands.finish()
        return 0.0 if commands is self.commands else _seconds(event)

    def _timed_commands(self) -> cl.CommandQueue:
        """A second queue, since one that keeps times is slower. The two take turns."""
        self.commands.finish()
        return self._timing_queue

    @cached_property
    def _timing_queue(self) -> cl.CommandQueue:
        timing = self._cl.command_queue_properties.PROFILING_ENABLE
        return self._cl.CommandQueue(self.context, self.commands.device, timing)

    def write(self, block: Block, start: int, data: NDArray | bytes) -> cl.Event:
        """Queue a copy of contiguous `data`, which must not change until the event is complete."""
        return self._copy("to the device", len(data), block.buffer, data, dst_offset=start)

    def copy(self, target: Block, to: int, source: Block, start: int, nbytes: int) -> None:
        """Queue a copy within the device."""
        places: Any = {"dst_offset": to, "src_offset": start, "byte_count": nbytes}
        self.track(self._cl.enqueue_copy(self.commands, target.buffer, source.buffer, **places))

    def read(self, block: Block, start: int, into: NDArray) -> cl.Event:
        """Queue a copy into contiguous host memory."""
        return self._copy("to the host", into.nbytes, into, block.buffer, src_offset=start)

    def read_now(self, block: Block, start: int, into: NDArray) -> None:
        """As `read` and then waiting, but quicker. The caller need not hold the lock."""
        self._cl.enqueue_copy(self.commands, into, block.buffer, src_offset=start, is_blocking=True)

    def _copy(self, name: str, nbytes: int, target: Any, source: Any, **offset: int) -> cl.Event:
        is_timed = bool(timeline.listeners)
        commands = self._timed_commands() if is_timed else self.commands
        copy: Any = partial(self._cl.enqueue_copy, commands, target, source, **offset)
        event: cl.Event = self.pool.insist(lambda: copy(is_blocking=is_timed), "an array to copy")
        if is_timed:
            timeline.note("copy", name, _seconds(event), nbytes)
        self.track(event)
        return event

    @property
    def is_idle(self) -> bool:
        return self._queued == self._complete

    @property
    def has_transfers(self) -> bool:
        return bool(self._transfers)

    def submit(self) -> None:
        """Make the driver start on what is queued."""
        self.commands.flush()

    def wait(self) -> None:
        """Return when all that clarray queued before the call is complete."""
        queued = self._queued
        if queued != self._complete:
            events = list(self._transfers)
            self.commands.finish()
            self._complete = queued
            for event in events:  # Other threads may have retired some, and queued more.
                self._transfers.pop(event, None)

    def track(self, event: cl.Event) -> None:
        """Note a command that was queued, other than by `launch`."""
        self._transfers[event] = None
        self._queued += 1
        if self._queued - self._complete > _MAX_COMMANDS_IN_FLIGHT:
            self.wait()

    def close(self) -> None:
        self.wait()
        self.on_close.close()
        self.cached.clear()
        self.programs.kernel.cache_clear()
        self.pool.empty()


def loader() -> ctypes.CDLL:
    """Has the functions of the OpenCL loader that pyopencl links, except on Windows."""
    import pyopencl as cl

    return ctypes.CDLL(cl._cl.__file__)


def _seconds(event: cl.Event) -> float:
    event.wait()
    return float(event.profile.end - event.profile.start) / 1e9


def cached_until_closed(function: Function) -> Function:
    """`functools.cache` for a function of a device and more, which lets go when that closes."""

    @wraps(function)
    def look_up(device: Device, *arguments: Hashable) -> Any:
        cached, key = device.queue.cached, (function, *arguments)
        if key not in cached:
            cached.setdefault(key, function(device, *arguments))
        return cached[key]

    return cast(Function, look_up)
