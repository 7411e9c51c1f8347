"""Puts a trace's entries back on the tape, for arrays that don't suit the operator's own plan."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

from clarray._compiling.tracing import Entry, Parameter, Trace
from clarray._core import elementwise, host
from clarray._core.array import ClArray
from clarray._core.handle import Handle, new_handle
from clarray._core.numbers import TracedNumber
from clarray._dtypes import UINT8
from clarray._engine.step import IOTA, SCALAR
from clarray._engine.tape import View, tape_of
from clarray._layout import Form, form_of
from clarray._runtime.device import Device

_CALLEE_ALIGNMENT = 16

Placed: TypeAlias = tuple[Handle, int]
"""A tensor in a slot's storage, and how many bytes further on than traced the work lies there."""


def is_usable_in_place(parameter: Parameter, handle: Handle) -> bool:
    """Whether the traced steps can use this tensor where it starts. If not, they get a copy."""
    layout = handle.layout
    if not (parameter.is_for_callee and layout.is_aligned):
        return layout.is_aligned
    is_reachable = (
        handle.storage is None or handle.storage.is_on_host >= handle.device.shares_memory
    )
    return is_reachable and (layout.offset - parameter.start) % _CALLEE_ALIGNMENT == 0


def on_device(array: Any, device: Device) -> ClArray:
    """An argument in a storage: a copy of an ndarray, or else the array itself, moved if small."""
    if not isinstance(array, ClArray):
        array = ClArray._wrap(host.upload(device, array))
    else:
        array.handle.join_trace()
    if array.handle.host is not None:
        array.handle.root.move_to_device()
    return array  # type: ignore[no-any-return]


def fixed_in(trace: Trace) -> dict[int, Placed]:
    return {slot: (handle, 0) for slot, handle in trace.fixed.items()}


def place(
    trace: Trace,
    parameters: Sequence[Parameter],
    arrays: Sequence[Any],
    others: Mapping[int, Placed],
    is_rehearsal: bool = False,
) -> dict[int, Placed]:
    """Add the parameters' tensors to the others. In a rehearsal only copies are written."""
    given = dict(others)
    for parameter in parameters:
        handle = on_device(arrays[parameter.position], trace.device).handle
        if (is_rehearsal and parameter.is_written) or not is_usable_in_place(parameter, handle):
            copy = new_handle(trace.device, parameter.form, trace.sizes[parameter.slot])
            copy.start = parameter.start
            handle = elementwise.assign(copy, handle)
        given[parameter.slot] = handle, handle.start - parameter.start
    return given


def record(
    trace: Trace,
    entries: Sequence[Entry],
    given: Mapping[int, Placed],
    numbers: Sequence[Any],
    kept: Collection[int],
) -> dict[int, Handle]:
    """Record entries, and return a tensor that owns each of the slots to be kept."""
    tape = tape_of(trace.device)
    last_use = {slot: entry for entry in entries for slot in (*entry.inputs, entry.out)}
    owners: dict[int, Handle] = {}

    def owner(slot: int) -> Handle:
        if slot not in owners:
            nbytes = trace.sizes[slot]
            owners[slot] = new_handle(trace.device, _bytes(nbytes), nbytes)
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
