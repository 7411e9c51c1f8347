"""Choosing when work runs, and reporting what has been done."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from clarray._engine.tape import Tape, is_fused
from clarray._runtime.counters import counters
from clarray._runtime.process import opened


@dataclass(frozen=True)
class Stats:
    """Totals for this process, over all devices."""

    kernels_launched: int
    kernels_built: int
    """Compiled, or loaded from the disk cache."""
    host_ops: int
    """Operations that ran in NumPy by design, such as those on small arrays."""
    fallbacks: int
    """Operations that ran in NumPy for want of a kernel."""
    bytes_to_device: int
    bytes_to_host: int
    bytes_in_use: int
    """Device memory that arrays hold."""
    bytes_pooled: int
    """Device memory that is kept for reuse."""


def stats() -> Stats:
    """A snapshot of the counters. Work that is recorded but not yet run is not in it."""
    pools = [device.queue.pool for device in opened]
    pooled = sum(pool.bytes_idle for pool in pools)
    return Stats(
        counters.kernels_launched,
        counters.kernels_built,
        counters.host_ops,
        counters.fallbacks,
        counters.bytes_to_device,
        counters.bytes_to_host,
        sum(pool.bytes_allocated for pool in pools) - pooled,
        pooled,
    )


@contextmanager
def fused() -> Iterator[None]:
    """Let operations on shared memory be deferred and fused. They are complete at the end.

    In return the caller does not touch that memory from the host inside the block.
    """
    token = is_fused.set(True)
    try:
        yield
    finally:
        is_fused.reset(token)
        failures = [
            tape.flush("fused() ended")
            for tape in _tapes()
            if tape.has_exposed_memory and not tape.is_tracing
        ]
    for failure in filter(None, failures):
        raise failure


def synchronize() -> None:
    """Run all recorded work, on every device, and wait for it. Raises if any could not run."""
    finish("synchronize() was called")


def finish(reason: str) -> None:
    devices, failure = opened.copy(), None
    for device in devices:
        failure = (device.tape and device.tape.flush(reason)) or failure
    for device in devices:
        device.queue.wait()
    if failure is not None:
        raise failure


def _tapes() -> list[Tape]:
    return [device.tape for device in list(opened) if device.tape is not None]
