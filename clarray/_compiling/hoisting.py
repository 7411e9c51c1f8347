"""Finds the part of a trace that is the same in every call."""

from clarray._compiling.tracing import Entry, Trace
from clarray._core.numbers import TracedNumber


def split(trace: Trace) -> tuple[list[Entry], list[Entry], set[int]]:
    """The entries to run once, those to run at each call, and the slots that join the two.

    What comes from no array at all, such as `zeros`, is in both: it is cheaper fused than stored.
    """
    varying = _varying_slots(trace)
    setup = [entry for entry in trace.entries if entry.out not in varying]
    from_data = {*trace.fixed, *(each.slot for each in trace.parameters if each.is_constant)}
    for entry in setup:
        if not from_data.isdisjoint(entry.inputs):
            from_data.add(entry.out)
    body = [entry for entry in trace.entries if entry.out in varying or entry.out not in from_data]
    made = {entry.out for entry in setup} & from_data
    wanted = {slot for entry in body for slot in entry.inputs}
    return setup, body, made & wanted.union(slot for slot, _ in trace.checks)


def _varying_slots(trace: Trace) -> set[int]:
    constants = {each.slot for each in trace.parameters if each.is_constant}
    varying = {each.slot for each in (*trace.parameters, *trace.results)} - constants  # type: ignore[attr-defined]
    last_write = {entry.out: time for time, entry in enumerate(trace.entries)}
    known = -1
    while known < len(varying):
        known = len(varying)
        for time, (_, out, inputs, _, scalars) in enumerate(trace.entries):
            has_number = any(type(scalar) is TracedNumber for scalar in scalars)
            if has_number or not varying.isdisjoint(inputs):
                varying.add(out)
            # It must find its inputs as they are now, not as they end.
            if out in varying:
                varying.update(slot for slot in inputs if last_write.get(slot, -1) > time)
    return varying
