"""Runs a plan on the storages of a tape."""

import struct
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from clarray._codegen.arguments import Kernel
from clarray._engine.plan import FunctionCall, Launch, Plan
from clarray._engine.step import HostFunction
from clarray._runtime import timeline
from clarray._runtime.callers import Line
from clarray._runtime.counters import counters
from clarray._runtime.pool import Block
from clarray._runtime.queue import Queue
from clarray._runtime.storage import Storage

_NO_LINES: Mapping[int, Line] = MappingProxyType({})


class HeadStart(NamedTuple):
    """A plan's first launches, queued before its flush."""

    launches: int
    blocks: list[Any]
    unneeded: list[int]
    """The slots whose blocks those were the last to need."""


def build(plan: Plan, queue: Queue) -> None:
    """Build the kernels before any runs, so that Ctrl-C in this slow part loses nothing."""
    for launch in plan.launches:
        if not isinstance(launch.task, FunctionCall):
            try:
                queue.programs.kernel(launch.task.source)
            except Exception:  # It fails again when its turn comes.
                continue


def begin(
    plan: Plan,
    launches: Sequence[tuple[Launch, bytes]],
    queue: Queue,
    storages: Sequence[Storage],
    shifts: Mapping[int, int],
) -> HeadStart:
    """Queue the first launches, with their last arguments. They must change no storage."""
    blocks: list[Any] = [None] * len(plan.buffer_sizes)
    unneeded = []
    for launch, packed in launches:
        for buffer in launch.acquires:
            if buffer < plan.slots:
                blocks[buffer] = storages[buffer].block or storages[buffer].allocated()
            else:
                blocks[buffer] = _new_block(plan, launch, buffer, blocks, queue)
        start(launch, queue, blocks, packed, shifts)
        for buffer in launch.releases:
            blocks[buffer] = None
            if buffer < plan.slots:
                unneeded.append(buffer)
    queue.submit()
    return HeadStart(len(launches), blocks, unneeded)


def execute(
    plan: Plan,
    queue: Queue,
    storages: Sequence[Storage],
    scalars: Sequence[Any],
    shifts: Mapping[int, int],
    lines: Mapping[int, Line],
    head_start: HeadStart | None,
) -> BaseException | None:
    """Queue every kernel, and return the first failure. It spoils only what depends on it.

    `shifts` gives, for some buffers, how many bytes further on than planned the work lies. In a
    profile, `lines` gives the user's line for each instruction.
    """
    slots = plan.slots
    failures: dict[int, BaseException] = {}
    done, blocks, unneeded = head_start or (0, [None] * len(plan.buffer_sizes), ())
    try:
        for slot in unneeded:
            storages[slot].block = None
        for launch in plan.launches[done:]:
            try:
                for buffer in launch.acquires:  # The storages' come first, and raise nothing.
                    if buffer < slots:
                        blocks[buffer] = _block_of(storages[buffer], buffer, failures)
                    else:
                        blocks[buffer] = _new_block(plan, launch, buffer, blocks, queue)
                if failures:
                    _raise_any(failures, launch)
                start(launch, queue, blocks, pack(launch, scalars, shifts), shifts, lines)
            except Exception as error:
                # Its traceback would keep this frame, and so every block, alive.
                failures.update(dict.fromkeys(launch.writes, error.with_traceback(None)))
            for buffer in launch.releases:
                blocks[buffer] = None
                if buffer < slots:
                    storages[buffer].block = None
            done += 1
    except BaseException as interruption:
        for launch in plan.launches[done:]:
            failures.update(dict.fromkeys(launch.writes, type(interruption)()))
        raise
    finally:
        for slot, buffer in plan.results:
            storage = storages[slot]
            storage.failure, storage.staged, storage.findings = failures.get(buffer), None, None
            if buffer != slot:
                storage.block = blocks[buffer]
            storage.is_stale = False
        queue.submit()
    return next(iter(failures.values())) if failures else None


def pack(launch: Launch, scalars: Sequence[Any], shifts: Mapping[int, int]) -> bytes:
    """A kernel's last argument."""
    kernel = launch.task
    if type(kernel) is not Kernel:
        return b""
    starts = launch.packed_starts
    if shifts:
        moved = [own + shifts.get(buffer, 0) for buffer, own in zip(kernel.buffers, launch.starts)]
        starts = struct.pack(f"{len(moved)}q", *moved)
    if not kernel.scalars:
        return kernel.sizes + starts + kernel.padding
    return b"".join(
        [kernel.sizes, starts, *map(scalars.__getitem__, kernel.scalars), kernel.padding]
    )


def start(
    launch: Launch,
    queue: Queue,
    blocks: Sequence[Block],
    packed: bytes,
    shifts: Mapping[int, int],
    lines: Mapping[int, Line] = _NO_LINES,
) -> None:
    """Queue a kernel, or call a function, all of whose buffers have blocks."""
    task = launch.task
    if type(task) is not Kernel:
        name, _, nbytes = launch.about
        is_on_host = type(task.function) is HostFunction  # type: ignore[union-attr]
        if is_on_host or timeline.listeners:
            queue.wait()
        kind, call = ("host", _call_on_host) if is_on_host else ("kernel", _call_library)
        with timeline.timed(kind, name, nbytes, _lines_of(launch, lines) if lines else ()):
            call(task, queue, blocks, shifts)  # type: ignore[arg-type]
        return
    kernel, position = queue.programs.kernel(task.source), 0
    for buffer in task.buffers:
        kernel.set_arg(position, blocks[buffer].buffer)
        position += 1
    if task.struct_in_buffer:
        holder = queue.pool.allocate(len(packed))
        queue.write(holder, 0, packed)
        kernel.set_arg(position, holder.buffer)
    else:
        queue.set_bytes(kernel, position, packed)
    seconds = queue.launch(kernel, task.items, task.group)
    if timeline.listeners:
        name, _, nbytes = launch.about
        timeline.note("kernel", name, seconds, nbytes, _lines_of(launch, lines))


def _lines_of(launch: Launch, lines: Mapping[int, Line]) -> list[Line]:
    return list(dict.fromkeys(lines[n] for n in launch.about.origins if n in lines))


def _call_library(
    call: FunctionCall, queue: Queue, blocks: Sequence[Block], shifts: Mapping[int, int]
) -> None:
    places = zip(call.buffers, call.layouts)
    call.function.run(queue, *[(blocks[b], x.offset + shifts.get(b, 0)) for b, x in places])
    if timeline.listeners:
        queue.wait()


def _call_on_host(
    call: FunctionCall, queue: Queue, blocks: Sequence[Block], shifts: Mapping[int, int]
) -> None:
    arrays = []
    for buffer, layout in zip(call.buffers, call.layouts):
        memory = blocks[buffer].memory
        assert memory is not None
        arrays.append(layout.over(memory, -shifts.get(buffer, 0)))
    counters.host_ops += 1
    with np.errstate(all="ignore"):
        call.function.run(*arrays)


def _new_block(plan: Plan, launch: Launch, buffer: int, blocks: list[Any], queue: Queue) -> Block:
    donor: Any = buffer in launch.takeovers and blocks[launch.takeovers[buffer]]
    return donor if donor and not donor.is_lent else queue.pool.allocate(plan.buffer_sizes[buffer])


def _block_of(storage: Storage, buffer: int, failures: dict[int, BaseException]) -> Block | None:
    if storage.block is not None and storage.failure is None:
        return storage.block
    try:
        return storage.allocated()
    except Exception as error:
        failures[buffer] = error.with_traceback(None)
        return None


def _raise_any(failures: dict[int, BaseException], launch: Launch) -> None:
    for buffer in launch.task.buffers:
        if buffer in failures:
            raise failures[buffer]
