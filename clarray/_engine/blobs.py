"""Scratch memory for compiled operators, which they share.

A device runs one operator at a time, so each needs its blobs only during a call. Within a plan,
buffers whose lives don't overlap take turns in one blob.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any
from weakref import WeakValueDictionary

from clarray._engine.plan import Plan
from clarray._runtime.device import Device
from clarray._runtime.queue import cached_until_closed


class Blob:
    """Serves as a block, and grows to the largest size that any operator asks of it."""

    def __init__(self) -> None:
        self.release()

    def release(self) -> None:
        self.nbytes = 0
        self._block: Any = None
        self.buffer = self.memory = None

    def grow(self, device: Device, nbytes: int) -> None:
        if nbytes > self.nbytes or self._block is None:
            block = self._block = device.queue.pool.allocate(nbytes)
            self.buffer, self.memory, self.nbytes = block.buffer, block.memory, nbytes  # type: ignore[assignment]


def assign(plan: Plan, provided: Collection[int]) -> tuple[dict[int, int], list[int]]:
    """The blob for each buffer that is not provided, and the blobs' sizes, largest first."""
    sizes: list[int] = []
    blob_of: dict[int, int] = {}
    tenants: dict[int, int] = {}
    for launch in plan.launches:
        for buffer in launch.acquires:
            if buffer in provided:
                continue
            nbytes = plan.buffer_sizes[buffer]
            blob = blob_of.get(launch.takeovers.get(buffer, -1))
            if blob is None:
                free = [blob for blob in range(len(sizes)) if blob not in tenants]
                # The smallest that is large enough, or else the one that has to grow least.
                misfits = [(sizes[n] < nbytes, abs(sizes[n] - nbytes), n) for n in free]
                blob = min(misfits)[-1] if free else len(sizes)
            sizes[blob : blob + 1] = [max([nbytes, *sizes[blob : blob + 1]])]
            blob_of[buffer], tenants[blob] = blob, buffer
        tenants = {blob: each for blob, each in tenants.items() if each not in launch.releases}
    ranked = sorted(range(len(sizes)), key=lambda blob: -sizes[blob])
    return {b: ranked.index(blob) for b, blob in blob_of.items()}, [sizes[n] for n in ranked]


def lease(device: Device, sizes: Sequence[int]) -> list[Blob]:
    """The device's blobs, grown to these sizes. Each lasts while some operator holds it."""
    shared = _blobs_of(device)
    blobs = [shared.setdefault(rank, Blob()) for rank in range(len(sizes))]
    for blob, nbytes in zip(blobs, sizes):
        blob.grow(device, nbytes)
    return blobs


@cached_until_closed
def _blobs_of(device: Device) -> WeakValueDictionary[int, Blob]:
    blobs: WeakValueDictionary[int, Blob] = WeakValueDictionary()

    @device.queue.on_close.callback
    def release() -> None:
        for blob in blobs.values():
            blob.release()

    return blobs
