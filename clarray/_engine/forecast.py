"""Starts a GPU on a repeated program while Python is still recording it.

A tape that has been flushed alike several times, and now begins again, will most likely end alike.
So once its inputs are known, the kernels that change nothing but new memory are queued. The flush
takes their results if the tape did end alike. If not, they are dropped, and only time is lost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, TypeAlias

from clarray._engine import execute
from clarray._engine.execute import HeadStart
from clarray._engine.plan import Launch, Plan
from clarray._engine.step import Instruction, Slots
from clarray._runtime.queue import Queue
from clarray._runtime.storage import Storage

# With fewer steps still to be recorded, the kernels would start no sooner than this takes.
_FEWEST_STEPS_AHEAD = 3
# A longer tape was cut from a loop, so the device is busy with the one before.
_MOST_STEPS = 255
_MAX_FORECASTS = 64

Planned: TypeAlias = tuple[Plan, dict[int, int]]
"""From `shifted_plan`, which gives the same object for the same tape."""


@dataclass(slots=True)
class _Forecast:
    """For the tapes that begin with one instruction."""

    planned: Planned
    scalars: bytes
    repeats: int = 0
    repeats_needed: int = 1
    """It doubles after each wrong forecast, so that they cost little in all."""
    opening: list[Instruction] | None = None
    """Once it is trusted: the instructions up to the one that brings the last input."""
    inputs: Sequence[tuple[int, int]] = ()
    """The slots that have contents, and their sizes."""
    launches: Sequence[tuple[Launch, bytes]] = ()
    """Those that can start early, with their last arguments."""
    new_bytes: int = 0


class Forecaster:
    """Callers hold the device's lock."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._forecasts: dict[Instruction, _Forecast] = {}
        self.is_active = False
        """Whether it may have a forecast to act on."""
        self.started: tuple[_Forecast, HeadStart] | None = None
        """What has been queued for the present tape."""
        queue.pool.drop_spare_work = self.drop

    def drop(self) -> None:
        self.started = None

    def look(self, instructions: list[Instruction], storages: list[Storage]) -> int | None:
        """Queue kernels if it is time. Returns the tape's length at which to look again."""
        forecast = self._forecasts.get(instructions[0])
        if forecast is None or forecast.opening is None or self.started:
            return None
        if len(instructions) < len(forecast.opening):
            return len(forecast.opening)
        pool = self._queue.pool
        # Earlier results may yet be dropped before the flush, so this can take more memory.
        has_room = pool.bytes_allocated + forecast.new_bytes <= pool.limit // 2
        if has_room and instructions == forecast.opening and _has_inputs(forecast, storages):
            plan, shifts = forecast.planned
            try:
                begun = execute.begin(plan, forecast.launches, self._queue, storages, shifts)
                self.started = forecast, begun
            except Exception:  # If it matters, the flush will meet it too.
                _distrust(forecast)
        return None

    def review(
        self,
        instructions: list[Instruction],
        fields: tuple[Any, ...],
        planned: Planned,
        scalars: list[Any],
    ) -> HeadStart | None:
        """Learn from a tape that is about to run, and give what has been queued of it."""
        started, self.started = self.started, None
        if not (started or _FEWEST_STEPS_AHEAD < len(instructions) <= _MOST_STEPS):
            return None
        forecast, values = self._forecasts.get(instructions[0]), b"".join(scalars)
        if forecast is None:
            if len(self._forecasts) >= _MAX_FORECASTS:
                self._forecasts, self.is_active = {}, False
            self._forecasts[instructions[0]] = _Forecast(planned, values)
        elif forecast.planned is not planned or forecast.scalars != values:
            if started:
                _distrust(forecast)
            forecast.planned, forecast.scalars = planned, values
            forecast.repeats, forecast.opening = 0, None
        elif started:
            return started[1]
        else:
            forecast.repeats += 1
            if forecast.repeats == forecast.repeats_needed:
                self.is_active |= _prepare(forecast, instructions, Slots(*fields), scalars)
        return None


def _prepare(
    forecast: _Forecast, instructions: list[Instruction], slots: Slots, scalars: list[Any]
) -> bool:
    """Find what can start early, and when. False if that would gain nothing."""
    plan, shifts = forecast.planned

    def is_harmless(launch: Launch) -> bool:
        changed = (*launch.writes, *launch.takeovers.values())
        changes_a_storage = any(buffer < plan.slots for buffer in changed)
        reads_a_blank = any(n < plan.slots and n not in slots.filled for n in launch.acquires)
        return launch.suits_any_data and not (changes_a_storage or reads_a_blank)

    launches = list(takewhile(is_harmless, plan.launches))
    used = [buffer for launch in launches for buffer in launch.acquires]
    unseen = {buffer for buffer in used if buffer < plan.slots}
    forecast.new_bytes = sum(plan.buffer_sizes[buffer] for buffer in used if buffer >= plan.slots)
    forecast.inputs = [(slot, slots.sizes[slot]) for slot in unseen]
    for length, (_, out, inputs, _) in enumerate(instructions[:-_FEWEST_STEPS_AHEAD], 1):
        unseen.difference_update((out, *inputs))
        if launches and not unseen:
            forecast.opening = instructions[:length]
            forecast.launches = [(each, execute.pack(each, scalars, shifts)) for each in launches]
            return True
    return False


def _has_inputs(forecast: _Forecast, storages: list[Storage]) -> bool:
    for slot, nbytes in forecast.inputs:
        storage = storages[slot]
        if storage.nbytes != nbytes or (storage.block is None and storage.staged is None):
            return False
        if storage.exposures or storage.is_protected or storage.failure:
            return False
    return True


def _distrust(forecast: _Forecast) -> None:
    forecast.repeats, forecast.opening = 0, None
    forecast.repeats_needed *= 2
