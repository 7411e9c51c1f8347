"""Puts a trace's entries back on the tape, for arrays that don't suit the operator's own plan."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from clarray._compiling.tracing import Entry, Parameter, Trace
from clarray._core import elementwise
from clarray._core.handle import Handle
from clarray._core.numbers import TracedNumber
from clarray._dtypes import UINT8
from clarray._engine.step import IOTA, SCALAR
from clarray._engine.tape import View, tape_of
from clarray._layout import Form, form_of

_CALLEE_ALIGNMENT = 16


def is_usable_in_place(parameter: Parameter, handle: Handle) -> bool:
    """Whether the traced steps fit this tensor. If not, they work on a copy of it."""
    layout, wanted = handle.layout, parameter.form.layout
    if layout.broadcast_to(layout.shape)[:3] != wanted.broadcast_to(wanted.shape)[:3]:
        return False
    if not parameter.is_for_callee:
        return layout.is_aligned
    is_reachable = (
        handle.storage is None or handle.storage.is_on_host >= handle.device.shares_memory
    )
    return is_reachable and (layout.offset - parameter.start) % _CALLEE_ALIGNMENT == 0


def placed(trace: Trace, parameter: Parameter, handle: Handle, must_copy: bool = False) -> Handle:
    """The tensor, or a copy of it that is laid out as the example was."""
    if not must_copy and is_usable_in_place(parameter, handle):
        return handle
    copy = Handle.of_form(trace.device, parameter.form, trace.sizes[parameter.slot])
    copy.start = parameter.start
    return elementwise.assign(copy, handle)


def record(
    trace: Trace,
    entries: Sequence[Entry],
    given: Mapping[int, tuple[Handle, int]],
    numbers: Sequence[Any],
    kept: Collection[int],
) -> dict[int, Handle]:
    """Record entries, and return a tensor that owns each of the slots to be kept.

    Slots may be `given` a tensor's storage, and how much further on than traced the work lies.
    """
    tape = tape_of(trace.device)
    last_use = {slot: entry for entry in entries for slot in (*entry.inputs, entry.out)}
    owners: dict[int, Handle] = {}

    def owner(slot: int) -> Handle:
        if slot not in owners:
            nbytes = trace.sizes[slot]
            owners[slot] = Handle.of_form(trace.device, _bytes(nbytes), nbytes)
        return owners[slot]

    def view(slot: int, start: int) -> View:
        handle, shift = given.get(slot) or (owner(slot), 0)
        return View(handle.storage, start + shift)

    for entry in entries:
        step, out, inputs, starts, scalars = entry
        values = (numbers[x.entry] if type(x) is TracedNumber else x for x in scalars)
        starts = starts or (0,) * (len(inputs) + 1)
        sources = [
            next(values) if slot == SCALAR else None if slot == IOTA else view(slot, start)
            for slot, start in zip(inputs, starts)
        ]
        tape.record(step, view(out, starts[-1]), sources)
        for slot in (*inputs, out):  # As in the function, a temporary is dropped once it is used.
            if last_use[slot] is entry and slot not in kept:
                owners.pop(slot, None)
    return {slot: owner(slot) for slot in kept}


def _bytes(count: int) -> Form:
    return form_of(UINT8, (count,), (1,), 0)
