"""Runs a plan on the storages of a tape."""

from collections.abc import Sequence
from typing import Any

from clarray._engine.plan import Launch, Plan
from clarray._runtime.device import Device
from clarray._runtime.pool import Block
from clarray._runtime.storage import Storage


def execute(
    plan: Plan, device: Device, storages: list[Storage], scalars: Sequence[Any]
) -> BaseException | None:
    """Queue every kernel, and return the first failure. It spoils only what depends on it."""
    blocks: list[Block | None] = [None] * len(plan.buffer_sizes)
    failures: dict[int, BaseException] = {}
    done = 0
    try:
        for launch in plan.launches:
            try:
                _start(launch, plan, device, storages, scalars, blocks, failures)
            except Exception as error:
                # Its traceback would keep this frame, and so every block, alive.
                failures.update(dict.fromkeys(launch.writes, error.with_traceback(None)))
            for buffer in launch.releases:
                blocks[buffer] = None
                if buffer < len(storages):
                    storages[buffer].block = None
            done += 1
    except BaseException as interruption:
        for launch in plan.launches[done:]:
            failures.update(dict.fromkeys(launch.writes, type(interruption)()))
        raise
    finally:
        for slot, buffer in plan.results:
            storage = storages[slot]
            storage.failure, storage.staged = failures.get(buffer), None
            if buffer != slot:
                storage.block = blocks[buffer]
        device.queue.submit()
    return next(iter(failures.values()), None)


def _start(
    launch: Launch,
    plan: Plan,
    device: Device,
    storages: list[Storage],
    scalars: Sequence[Any],
    blocks: list[Block | None],
    failures: dict[int, BaseException],
) -> None:
    queue, kernel = device.queue, launch.kernel
    for buffer in kernel.buffers:
        if buffer in failures:
            raise failures[buffer]
        if buffer < len(storages):
            blocks[buffer] = storages[buffer].allocated()
    for buffer, donor in launch.takeovers.items():
        given = blocks[donor]
        blocks[buffer] = None if given is None or given.is_lent else given
    arguments: list[Any] = []
    for buffer in kernel.buffers:
        block = blocks[buffer] = blocks[buffer] or queue.pool.allocate(plan.buffer_sizes[buffer])
        arguments.append(block.buffer)
    struct = b"".join([kernel.sizes, *[scalars[n] for n in kernel.scalars], kernel.padding])
    if kernel.struct_in_buffer:
        holder = queue.pool.allocate(len(struct))
        queue.write(holder, 0, struct)
        arguments.append(holder.buffer)
    else:
        arguments.append(struct)
    queue.launch(queue.programs.kernel(kernel.source), arguments, kernel.items, kernel.group)
