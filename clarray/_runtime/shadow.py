"""A host copy of the pages of a device's block that a run of small operations has touched.

A Python loop over the rows or elements of a large array then works at NumPy's speed, where a kernel
for each step would cost ten times as much.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from clarray._rounding import ceil_div
from clarray._runtime import transfers
from clarray._runtime.counters import counters
from clarray._runtime.pool import Block

if TYPE_CHECKING:
    from clarray._runtime.device import Device

# Moving this much takes about as long as starting a transfer.
PAGE = 1 << 16
_MAX_READ_AHEAD = 64
_ABSENT, _CLEAN, _DIRTY = b"\0", b"\1", b"\2"


class Shadow:
    """Callers hold the device's lock, except to ask what it `has` for reading."""

    def __init__(self, device: Device, block: Block, nbytes: int) -> None:
        self._device, self._block = device, block
        self.memory = np.empty(nbytes, np.uint8)  # Untouched pages take no memory.
        self._pages = bytearray(ceil_div(nbytes, PAGE))

    def has(self, start: int, stop: int, for_writing: bool) -> bool:
        """Whether these bytes are here. If so, and `for_writing`, they will be written back."""
        first, last = start // PAGE, ceil_div(stop, PAGE)
        if self._pages.find(_ABSENT, first, last) >= 0:
            return False
        if for_writing:
            self._pages[first:last] = _DIRTY * (last - first)
        return True

    def absent_bytes(self, start: int, stop: int) -> int:
        return self._pages.count(_ABSENT, start // PAGE, ceil_div(stop, PAGE)) * PAGE

    def fetch(self, start: int, stop: int) -> None:
        """Bring these bytes, and as many again as are here just before them."""
        first, last = start // PAGE, ceil_div(stop, PAGE)
        gap = self._pages.find(_ABSENT, first, last)
        if gap >= 0:
            behind = gap - 1 - self._pages.rfind(_ABSENT, 0, gap)
            for begin, end in self._runs(_ABSENT, gap, last + min(behind, _MAX_READ_AHEAD)):
                part = self.memory[begin * PAGE : end * PAGE]
                transfers.download(self._device, self._block, begin * PAGE, part)
                self._pages[begin:end] = _CLEAN * (end - begin)
                counters.bytes_to_host += part.size

    def write_back(self) -> None:
        """Queue the copies of what has changed. Nothing may write to the shadow afterwards."""
        for begin, end in self._runs(_DIRTY, 0, len(self._pages)):
            part = self.memory[begin * PAGE : end * PAGE]
            transfers.start_upload(self._device, self._block, begin * PAGE, part)
            counters.bytes_to_device += part.size

    def _runs(self, state: bytes, first: int, last: int) -> list[tuple[int, int]]:
        return [run.span() for run in re.compile(state + b"+").finditer(self._pages, first, last)]
