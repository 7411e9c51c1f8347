"""A device's record of work not yet run, in program order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from clarray._dtypes import NDArray
from clarray._engine.execute import HeadStart, build, execute
from clarray._engine.forecast import Forecaster, Planned
from clarray._engine.shifting import shifted_plan
from clarray._engine.step import IOTA, SCALAR, Instruction, Step
from clarray._runtime import timeline
from clarray._runtime.callers import Line, user_line
from clarray._runtime.device import Device
from clarray._runtime.storage import UNUSED, Storage, fenced

# A tape is cut somewhere between these lengths.
_SOFT_LIMIT = 256
_HARD_LIMIT = 512
_CUT_WINDOW = 4
# Memory that only the tape keeps from being freed.
_MAX_RETAINED_BYTES = 1 << 28
_BYTES_BETWEEN_CHECKS = 1 << 22
# A result so many times larger than any input must come from broadcasting.
_BROADCAST_GROWTH = 16

is_fused = ContextVar("is_fused", default=False)
"""Whether the caller has promised not to touch shared memory from the host for now."""


class TraceError(RuntimeError):
    """A function that is being compiled did something that can't be replayed."""


class View:
    """What the tape needs of an array. The rest of its layout is in the step."""

    __slots__ = ("start", "storage")
    storage: Any
    start: int

    def __init__(self, storage: Any, start: int = 0) -> None:
        self.storage, self.start = storage, start


class Tape:
    def __init__(self, device: Device) -> None:
        self.device, self._queue = device, device.queue
        self.storages: list[Storage] = []
        self.is_tracing = False
        """Whether what is recorded is kept for an operator, and must not run."""
        self.first_traced = 0
        """In a trace, storages with lower serials are from outside the function."""
        self.checks: list[tuple[Storage, Callable[[NDArray], object]]] = []
        """In a trace, functions that must see these bytes in each call, and may raise."""
        self.small_steps = 0
        """How many operations in a row were small, yet had operands that the host lacks."""
        self._near_and_exposed: WeakSet[Storage] = WeakSet()
        self._forecaster = Forecaster(self._queue)
        self.clear()

    def clear(self) -> None:
        for storage in self.storages:
            storage.slot, storage.is_stale = UNUSED, False
        self.instructions: list[Instruction] = []
        self.storages = []
        self.scalars: list[Any] = []
        self._least_signature: tuple[int, ...] = ()
        self._bytes_since_check = 0
        self._forecaster.drop()
        self._next_check = 1 if self._forecaster.is_active else _SOFT_LIMIT
        """The length from which it may be time to start work."""
        self._filled: list[Storage] = []
        self._lines: dict[int, Line] = {}
        self._is_running = False
        """Outside a flush, this is set only if Ctrl-C kept that from tidying up."""

    def record(self, step: Step, out: View, sources: Sequence[Any], is_new: bool = False) -> None:
        """Append a step. A source is a view, a NumPy scalar, or None for an iota.

        `is_new` promises that the output's storage has only just been made.
        """
        device, written = self.device, out.storage
        with device.lock:
            is_unusual = self._is_running or device.has_outside_memory or timeline.listeners
            is_shared = is_unusual and self._prepare(written, sources)
            slots: tuple[int, ...] = ()
            is_moved = out.start
            try:
                for source in sources:
                    if isinstance(source, View):
                        slot = source.storage.slot
                        slots += (slot if slot >= 0 else self.enter(source.storage),)
                        if source.start:
                            is_moved = True
                    elif source is None:
                        slots += (IOTA,)
                    else:
                        self.scalars.append(source)
                        slots += (SCALAR,)
                if is_new:  # All that `enter` would do.
                    slot = len(self.storages)
                    self.storages.append(written)
                    written.slot = slot
                elif (slot := written.slot) == UNUSED:
                    slot = self.enter(written)
                written.is_stale = True
                self.instructions.append(
                    (step, slot, slots, _starts(out, sources) if is_moved else ())
                )
            except BaseException:  # Ctrl-C must not leave scalars that later steps would read.
                del self.scalars[sum(each[2].count(SCALAR) for each in self.instructions) :]
                raise
            if step.size >= device.min_kernel_size:
                self.small_steps = 0
            if is_shared or len(self.instructions) >= self._next_check:
                self._flush_if_due(written, bool(is_shared))

    def _prepare(self, written: Storage, sources: Sequence[Any]) -> bool:
        """Do what few steps need, and say if the host sees any of this one's memory."""
        if self._is_running:
            self._recover()
        is_shared = self.device.has_outside_memory and self._admit(written, sources)
        if timeline.listeners:
            self._lines[len(self.instructions)] = user_line()
        return is_shared

    def enter(self, storage: Storage) -> int:
        if storage.block is not None or storage.staged is not None or storage.failure:
            if storage.near is not None:
                storage.recall()
            self._filled.append(storage)
            self._bytes_since_check += storage.nbytes
            if self._bytes_since_check > _BYTES_BETWEEN_CHECKS:
                self._next_check = 0
        slot = len(self.storages)
        self.storages.append(storage)
        storage.slot = slot
        return slot

    def computes(self, storage: Storage) -> bool:
        """Whether recorded work writes it. In a trace the arguments are stale too."""
        if storage.is_stale and self.is_tracing:
            return any(out == storage.slot for _, out, _, _ in self.instructions)
        return storage.is_stale

    def bring_near(self, storage: Storage) -> None:
        """Let the host work on a storage with no further checks, until the device next uses it."""
        with self.device.lock:
            if storage.slot != UNUSED:
                return
            if not storage.exposures:
                storage.bring_near()
            # NumPy might not see that two storages overlap.
            elif not (self.has_exposed_memory or any(map(storage.aliases, self._near_and_exposed))):
                storage.bring_near()
                self._near_and_exposed.add(storage)

    def _admit(self, out: Storage, sources: Sequence[Any]) -> bool:
        """Apply the rules for protected and aliased memory, and say if the host sees any here."""
        read = [source.storage for source in sources if isinstance(source, View)]
        exposed = [each for each in (out, *read) if each.exposures or each.is_protected]
        if not exposed:
            return False
        becomes_protected = out.needs_protection(read)
        # The planner takes different storages to be different memory.
        if any(
            other.exposures and (storage is out or other.is_stale) and storage.aliases(other)
            for storage in exposed
            for other in self.storages
        ):
            self.flush("two imports overlap")
        while self._near_and_exposed:  # They may be this memory under another name.
            self._near_and_exposed.pop().recall()
        if becomes_protected:
            out.is_protected = True
        return any(storage.exposures for storage in exposed)

    @property
    def has_exposed_memory(self) -> bool:
        return any(storage.exposures for storage in self.storages)

    def _flush_if_due(self, written: Storage, is_shared: bool) -> None:
        self._next_check = _SOFT_LIMIT
        if self.is_tracing:
            return
        if self._forecaster.is_active and not timeline.listeners:
            next_look = self._forecaster.look(self.instructions, self.storages)
            self._next_check = next_look or _SOFT_LIMIT
        if is_shared and not is_fused.get():
            self.flush("the host can see the memory")
            if written.failure is not None:
                written.allocated()  # Raises it.
        elif len(self.instructions) >= _SOFT_LIMIT and self._is_place_to_cut():
            self._flush_unless_costly("many operations were waiting")
        elif self._bytes_since_check > _BYTES_BETWEEN_CHECKS:
            self._bytes_since_check = dead = 0
            for storage in self._filled:
                if storage.owner() is None:
                    dead += storage.nbytes
            if dead and dead > min(_MAX_RETAINED_BYTES, self._queue.pool.limit // 4):
                self._flush_unless_costly("much memory was waiting to be freed")

    def _flush_unless_costly(self, reason: str) -> None:
        """A huge broadcast result that is still held is most likely about to be reduced."""
        largest = max((s.nbytes for s in self.storages if not s.is_stale), default=0)
        huge = max(_BROADCAST_GROWTH * largest, _MAX_RETAINED_BYTES)
        is_costly = any(s.is_stale and s.nbytes > huge and s.owner() for s in self.storages)
        if not is_costly or len(self.instructions) >= 2 * _HARD_LIMIT:
            self.flush(reason)

    def _is_place_to_cut(self) -> bool:
        """Cut by content, so that a loop is cut at the same place each time and reuses kernels."""
        length = len(self.instructions)
        if length == _SOFT_LIMIT:
            self._least_signature = min(map(self._signature, range(length // 2, length)))
        return length >= _HARD_LIMIT or self._signature(length) <= self._least_signature

    def _signature(self, end: int) -> tuple[int, ...]:
        return tuple([each[0].fingerprint for each in self.instructions[end - _CUT_WINDOW : end]])

    def flush(self, reason: str = "the host needs an array") -> BaseException | None:
        """Queue all recorded work, and return the first failure; the arrays it spoils raise too.

        Work on exposed memory is also waited for. If this is interrupted while it plans or
        builds, the tape stays whole.
        """
        device = self.device
        with device.lock:
            if self.is_tracing:
                self.refuse_in_trace(
                    f"Values are known only when the operator runs, but here {reason}. That is so "
                    "for bool(), float() and printing, for a shape that depends on values, and "
                    "for a function that has no kernel."
                )
            if self._is_running:
                self._recover()
            if not self.instructions:
                if self.storages:
                    self.clear()
                return None
            exposed = [x for x in self.storages if x.exposures] if device.has_outside_memory else []
            try:
                slots, oversized = self._slots(exposed)
                planned = shifted_plan(tuple(self.instructions), slots, device.target)
                head_start = None
                if device.target.is_gpu:  # A CPU's cores serve Python too.
                    review = self._forecaster.review
                    head_start = review(self.instructions, slots, planned, self.scalars)
                build(planned[0], self._queue)
            except Exception as error:  # It would fail again, and block all later work.
                self._abandon(error)
                raise
            if timeline.listeners:
                timeline.note("flush", reason, 0.0)
            failure = self._run(planned, head_start, exposed)
            for storage in oversized:
                storage.failure = device.queue.pool.refusal(storage.nbytes)
            self.clear()
            return oversized[0].failure if oversized else failure

    def _slots(self, exposed: list[Storage]) -> tuple[tuple[Any, ...], list[Storage]]:
        """The fields of the planner's `Slots`, and the wanted results too large to store."""
        storages, largest = self.storages, self._queue.pool.largest_block
        sizes = tuple([storage.nbytes for storage in storages])
        wanted = [storage.slot for storage in storages if storage.owner() is not None]
        filled, unmovable, oversized = [], [], []
        for storage in self._filled:
            filled.append(storage.slot)
            if storage.pin():
                unmovable.append(storage.slot)
        for storage in exposed:
            wanted.append(storage.slot)
            unmovable.append(storage.slot)
        if max(sizes) > largest:  # They are left out, or they would fail their kernels' others.
            oversized = [storages[n] for n in wanted if sizes[n] > largest]
            wanted = [n for n in wanted if sizes[n] <= largest]
        return (sizes, tuple(filled), tuple(wanted), tuple(unmovable)), oversized

    def _run(
        self, planned: Planned, head_start: HeadStart | None, exposed: list[Storage]
    ) -> BaseException | None:
        try:
            if not exposed:
                return self._execute(planned, head_start)
            with fenced(exposed):
                return self._execute(planned, head_start)
        except BaseException as error:
            if self._is_running:
                self._recover()
            elif isinstance(error, Exception):
                self._abandon(RuntimeError(f"shared memory was not ready: {error!r}"))
            raise

    def _execute(self, planned: Planned, head_start: HeadStart | None) -> BaseException | None:
        (plan, shifts), self._is_running = planned, True
        return execute(
            plan, self._queue, self.storages, self.scalars, shifts, self._lines, head_start
        )

    def refuse_in_trace(self, reason: str) -> None:
        if self.is_tracing:
            with self.device.lock:  # It may be another thread's trace.
                if self.is_tracing:
                    raise TraceError(f"can't compile {user_line()}\n{reason}")

    def _recover(self) -> None:
        """After Ctrl-C in a flush, what was not yet given its result raises."""
        for storage in self.storages:
            if storage.is_stale:
                storage.failure = KeyboardInterrupt()
        self.clear()

    def _abandon(self, reason: BaseException) -> None:
        """Drop the recorded work. Its results raise; imports keep what their owner wrote."""
        for storage in self.storages:
            if storage.is_stale and not storage.is_imported:
                storage.failure = reason
        self.clear()


def _starts(out: View, sources: Sequence[Any]) -> tuple[int, ...]:
    return (*[source.start if isinstance(source, View) else 0 for source in sources], out.start)


def tape_of(device: Device) -> Tape:
    if device.tape is None:
        with device.lock:
            if device.tape is None:
                device.tape = Tape(device)
    tape: Tape = device.tape
    return tape
