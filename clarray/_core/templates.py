"""Remembers the steps that a routine recorded, to record them again without running it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

from clarray._core.handle import Handle, new_handle
from clarray._core.shell import Shell
from clarray._dtypes import SUPPORTED
from clarray._engine.step import IOTA, SCALAR, Step
from clarray._engine.tape import Tape, tape_of
from clarray._layout import Form, formed
from clarray._runtime.counters import counters

# Equal values of these types mean the same, which 0.0 and -0.0 don't.
KEY_TYPES = frozenset({int, bool, str, type, type(None), *map(type, SUPPORTED)})
_new = object.__new__


class _Recorded(NamedTuple):
    step: Step
    form: Form
    nbytes: int
    sources: list[Any]
    """A scalar, None for an iota, or a position among the operands and then the steps' results."""


class _Template:
    steps: list[_Recorded] | None = None
    is_scalar = False
    is_tried = False


@lru_cache(maxsize=2048, typed=True)
def _template_for(*key: Any, **options: Any) -> _Template:
    return _Template()


def repeated(routine: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a routine whose first argument is a large, ordinary array."""
    array, options = args[0], args[1:]
    handle = array.handle
    device, made = handle.device, [handle]
    if options and type(options[0]) is type(array):  # A second array, as `dot` takes.
        other = options[0].handle
        if other.form is not handle.form or other.device is not device:
            return routine(*args, **kwargs)
        made.append(other)
        options = (Form, other is handle, *options[1:])  # No user's option is `Form`.
    if (options and not KEY_TYPES.issuperset(map(type, options))) or (
        kwargs and not KEY_TYPES.issuperset(map(type, kwargs.values()))
    ):
        return routine(*args, **kwargs)
    template = _template_for(routine, handle.form, device, *options, **kwargs)
    tape = device.tape or tape_of(device)
    if template.steps is None:
        if template.is_tried:
            return routine(*args, **kwargs)
        return _learning(template, tape, made, partial(routine, *args, **kwargs))
    for step, form, nbytes, sources in template.steps:
        out = new_handle(device, form, nbytes)
        tape.record(step, out, [made[x] if type(x) is int else x for x in sources], True)
        made.append(out)
    wrapped = _new(type(array))
    wrapped.handle, wrapped.base, wrapped.is_scalar = out, None, template.is_scalar
    return wrapped


def _learning(template: _Template, tape: Tape, operands: list[Any], call: Callable[[], Any]) -> Any:
    with tape.device.lock:
        instructions, first, scalars = tape.instructions, len(tape.instructions), len(tape.scalars)
        host_work = _host_work()
        result = call()
        # If they ran, or two operands can't be told apart, another call may do better.
        is_clear = len({each.storage for each in operands}) == len(set(operands))
        if instructions is tape.instructions and is_clear:
            template.is_tried = True
            is_recorded = host_work == _host_work()
            if is_recorded and isinstance(result, Shell) and result.base is None:
                template.is_scalar = result.is_scalar
                template.steps = _steps_to(result.handle, operands, tape, first, scalars)
    return result


def _host_work() -> int:
    """Grows whenever the host looks at an array's values, on which the steps may then depend."""
    return counters.host_ops + counters.fallbacks + counters.bytes_to_host


def _steps_to(
    result: Handle, operands: list[Any], tape: Tape, first: int, first_scalar: int
) -> list[_Recorded] | None:
    """The last steps, if each fills a new storage from the operands and earlier ones."""
    positions = {each.storage.slot: n for n, each in enumerate(operands)}
    start_of = {each.storage.slot: each.start for each in operands}
    scalars = iter(tape.scalars[first_scalar:])
    steps: list[_Recorded] = []
    for step, out, inputs, starts in tape.instructions[first:]:
        expected = (*(start_of.get(slot, 0) for slot in inputs), 0)
        is_new = out not in positions and step.out.nbytes == tape.storages[out].nbytes
        is_known = all(slot in positions or slot in (SCALAR, IOTA) for slot in inputs)
        if step.callee or not (is_new and is_known) or (starts or (0,) * len(expected)) != expected:
            return None
        sources = [next(scalars) if slot == SCALAR else positions.get(slot) for slot in inputs]
        positions[out] = len(operands) + len(steps)
        steps.append(_Recorded(step, formed(step.out)[0], step.out.nbytes, sources))
    if not steps or result.form is None or result.start or result.storage is not tape.storages[out]:
        return None
    return [*steps[:-1], steps[-1]._replace(form=result.form)]
