"""Lets one plan serve a loop that walks through an array.

Offsets into a storage are planned from the first byte that the tape touches there. Kernels get
that byte at launch.
"""

from functools import lru_cache
from typing import Any

from clarray._engine.plan import Plan, plan
from clarray._engine.step import Instruction, Slots
from clarray._runtime.pool import ALIGNMENT
from clarray._target import Target


@lru_cache(maxsize=256)
def shifted_plan(
    instructions: tuple[Instruction, ...], fields: tuple[Any, ...], target: Target
) -> tuple[Plan, dict[int, int]]:
    """The plan, and for some slots how many bytes further on than planned their work lies.

    A plain tuple of the `fields` of `Slots` is quicker to make at every flush.
    """
    slots = Slots(*fields)
    shifts = _shifts(instructions, slots.sizes)
    if shifts:
        instructions = moved(instructions, {slot: -shift for slot, shift in shifts.items()})
    return plan(instructions, slots, target), shifts


def moved(
    instructions: tuple[Instruction, ...], distances: dict[int, int]
) -> tuple[Instruction, ...]:
    """With every view of these slots so many bytes further on."""
    result = []
    for step, out, inputs, starts in instructions:
        pairs = zip((*inputs, out), starts or (0,) * (len(inputs) + 1))
        starts = tuple([start + distances.get(slot, 0) for slot, start in pairs])
        result.append((step, out, inputs, starts if any(starts) else ()))
    return tuple(result)


def _shifts(instructions: tuple[Instruction, ...], sizes: tuple[int, ...]) -> dict[int, int]:
    least = list(sizes)
    for step, out, inputs, starts in instructions:
        for slot, start, reach in zip((*inputs, out), starts or (0,) * len(step.lows), step.lows):
            if slot >= 0 and start + reach < least[slot]:
                least[slot] = start + reach
        if 2 * step.out.nbytes > sizes[out]:  # The planner may give such a storage new memory.
            least[out] = 0
    return {
        slot: first - first % ALIGNMENT
        for slot, first in enumerate(least)
        if ALIGNMENT <= first < sizes[slot]
    }
