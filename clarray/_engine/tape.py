"""A device's record of work not yet run, in program order."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from clarray._codegen.arguments import Kernel
from clarray._engine.execute import execute
from clarray._engine.plan import plan
from clarray._engine.step import IOTA, SCALAR, Instruction, Step
from clarray._runtime.device import Device
from clarray._runtime.storage import UNUSED, Storage, fenced

# A tape is cut somewhere between these lengths.
_SOFT_LIMIT = 256
_HARD_LIMIT = 512
_CUT_WINDOW = 4
# Memory that only the tape keeps from being freed.
_MAX_RETAINED_BYTES = 1 << 28
_BROADCAST_GROWTH = 16

is_fused = ContextVar("is_fused", default=False)
"""Whether the caller has promised not to touch shared memory from the host for now."""


class Tape:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._storages: list[Storage] = []
        self._clear()

    def _clear(self) -> None:
        for storage in self._storages:
            storage.slot, storage.is_stale = UNUSED, False
        self._instructions: list[Instruction] = []
        self._storages = []
        self._scalars: list[Any] = []
        self._least_signature: tuple[int, ...] = ()
        self._bytes_since_check = 0
        self.small_steps = 0
        """How many steps in a row were small, and recorded only because their operands were."""

    def record(self, step: Step, out: Storage, sources: Sequence[Any]) -> None:
        """Append a step. A source is a storage, a NumPy scalar, or None for an iota."""
        with self.device.lock:
            is_shared = self.device.has_outside_memory and self._admit(out, sources)
            slots = []
            for source in sources:
                if type(source) is Storage:
                    slots.append(source.slot if source.slot != UNUSED else self._enter(source))
                elif source is None:
                    slots.append(IOTA)
                else:
                    self._scalars.append(source)
                    slots.append(SCALAR)
            out.is_stale = True
            slot = out.slot if out.slot != UNUSED else self._enter(out)
            self._instructions.append((step, slot, tuple(slots)))
            if is_shared and not is_fused.get():
                self.flush()
                if out.failure is not None:
                    out.allocated()  # Raises it.
            elif len(self._instructions) >= _SOFT_LIMIT and self._is_place_to_cut():
                self._flush_unless_costly()
            elif self._bytes_since_check > _MAX_RETAINED_BYTES // 4:
                self._limit_retained_memory()

    def _admit(self, out: Storage, sources: Sequence[Any]) -> bool:
        """Apply the rules for protected and aliased memory, and say if the host sees any here."""
        read = [source for source in sources if type(source) is Storage]
        becomes_protected = out.needs_protection(read)
        exposed = [storage for storage in (out, *read) if storage.exposures]
        # The planner takes different storages to be different memory.
        if any(
            other.exposures and (storage is out or other.is_stale) and storage.aliases(other)
            for storage in exposed
            for other in self._storages
        ):
            self.flush()
        if becomes_protected:
            out.is_protected = True
        return bool(exposed)

    @property
    def has_exposed_memory(self) -> bool:
        return any(storage.exposures for storage in self._storages)

    def _enter(self, storage: Storage) -> int:
        slot = len(self._storages)
        self._storages.append(storage)
        storage.slot = slot
        if storage.block is not None or storage.staged is not None:
            self._bytes_since_check += storage.nbytes
        return slot

    def _limit_retained_memory(self) -> None:
        self._bytes_since_check = 0
        filled = (s for s in self._storages if s.block is not None or s.staged is not None)
        if sum(s.nbytes for s in filled if s.owner() is None) > _MAX_RETAINED_BYTES:
            self._flush_unless_costly()

    def _flush_unless_costly(self) -> None:
        """A huge broadcast result that is still held is most likely about to be reduced."""
        largest = max((s.nbytes for s in self._storages if not s.is_stale), default=0)
        huge = max(_BROADCAST_GROWTH * largest, _MAX_RETAINED_BYTES)
        is_costly = any(s.is_stale and s.nbytes > huge and s.owner() for s in self._storages)
        if not is_costly or len(self._instructions) >= 2 * _HARD_LIMIT:
            self.flush()

    def _is_place_to_cut(self) -> bool:
        """Cut by content, so that a loop is cut at the same place each time and reuses kernels."""
        length = len(self._instructions)
        if length == _SOFT_LIMIT:
            self._least_signature = min(map(self._signature, range(length // 2, length)))
        return length >= _HARD_LIMIT or self._signature(length) <= self._least_signature

    def _signature(self, end: int) -> tuple[int, ...]:
        return tuple(
            [step.fingerprint for step, _, _ in self._instructions[end - _CUT_WINDOW : end]]
        )

    def flush(self) -> BaseException | None:
        """Queue all recorded work, and return the first failure; the arrays it spoils raise too.

        Work on exposed memory is also waited for. If this is interrupted while it plans or
        builds, the tape stays whole.
        """
        with self.device.lock:
            if not self._instructions:
                return None
            storages, queue = self._storages, self.device.queue
            exposed = [s for s in storages if s.exposures] if self.device.has_outside_memory else []
            wanted = [s in exposed or s.owner() is not None for s in storages]
            # A result too large to store is left out, or it would fail its kernel's others.
            oversized = [
                s
                for s, is_wanted in zip(storages, wanted)
                if is_wanted and s.nbytes > queue.pool.largest_block
            ]
            slots = [
                (s.nbytes, is_wanted and s not in oversized, s in exposed)
                for s, is_wanted in zip(storages, wanted)
            ]
            has_started = False
            try:
                planned = plan(tuple(self._instructions), tuple(slots), self.device.target)
                for launch in planned.launches:
                    if isinstance(launch.task, Kernel):
                        with contextlib.suppress(Exception):  # It fails again when its turn comes.
                            queue.programs.kernel(launch.task.source)
            except Exception as error:  # It would fail again, and block all later work.
                self._abandon(error)
                raise
            try:
                with fenced(exposed) if exposed else contextlib.nullcontext():
                    has_started = True
                    failure = execute(planned, self.device, storages, self._scalars, {})
            except BaseException as error:
                if not has_started:
                    self._abandon(RuntimeError(f"shared memory was not ready: {error!r}"))
                raise
            finally:
                self._clear()
                for storage in oversized:
                    storage.failure = queue.pool.refusal(storage.nbytes)
            return oversized[0].failure if oversized else failure

    def _abandon(self, reason: BaseException) -> None:
        """Drop the recorded work. Its results raise; imports keep what their owner wrote."""
        for storage in self._storages:
            if storage.is_stale and not storage.is_imported:
                storage.failure = reason
        self._clear()


tapes: list[Tape] = []


def tape_of(device: Device) -> Tape:
    if device.tape is None:
        with device.lock:
            if device.tape is None:
                device.tape = Tape(device)
                tapes.append(device.tape)
    tape: Tape = device.tape
    return tape
