"""Short cuts past the layers of a routine, for the calls that programs make most.

On small arrays NumPy does the whole routine at once. On a large one the steps that the routine
recorded the first time are recorded again.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from clarray._core import host
from clarray._core.handle import Handle, host_handle, new_handle
from clarray._core.shell import SCALAR_TYPES, Shell
from clarray._dtypes import SUPPORTED, NDArray
from clarray._engine.step import IOTA, SCALAR, Step
from clarray._engine.tape import Tape, tape_of
from clarray._layout import Form, formed
from clarray._runtime.counters import counters

# Equal values of these types mean the same, which 0.0 and -0.0 don't.
_KEY_TYPES = frozenset({int, bool, str, type, type(None), *map(type, SUPPORTED)})
_OPTION_TYPES = _KEY_TYPES | SCALAR_TYPES
_new, _ndarray, _generic = object.__new__, np.ndarray, np.generic


def with_shortcuts(
    routine: Callable[..., Any],
    in_numpy: Callable[..., Any] | None,
    is_repeatable: bool = False,
    may_write: bool = False,
) -> Callable[..., Any]:
    """For a routine that makes one new array from the arrays or sequence of them that come first.

    It `is_repeatable` if its steps depend only on its arrays' forms and its options.
    """

    def choosing(*args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else None
        if isinstance(first, Shell):
            handle = first.handle
            if handle.form is not None and handle.form.size >= handle.device.min_kernel_size:
                if is_repeatable and not (first.is_quantized or first.is_scalar):
                    return _repeated(routine, args, kwargs)
                return routine(*args, **kwargs)
            array = first._small()
            array = _read_only(array) if may_write and array is not None else array
        elif type(first) in (list, tuple) and first and isinstance(first[0], Shell):
            first, array = first[0], _all_small(first)  # type: ignore[assignment]
        else:
            array = None
        if array is None or in_numpy is None:
            return routine(*args, **kwargs)
        result = _in_numpy(in_numpy, first, array, args[1:], kwargs)  # type: ignore[arg-type]
        return routine(*args, **kwargs) if result is None else result

    return choosing


def _in_numpy(
    function: Callable[..., Any], first: Shell, array: Any, rest: Any, kwargs: dict[str, Any]
) -> Shell | None:
    """None if the call is not plainly small, or does more than make a new array."""
    device = first.handle.device
    if kwargs:
        for name, value in kwargs.items():
            if type(value) not in _OPTION_TYPES and name != "axis":
                return None
    if rest:
        given, rest, size = rest, [], array.size if type(array) is _ndarray else 0
        for value in given:
            if type(value) not in _OPTION_TYPES:
                if type(value) is not type(first) or value.handle.device is not device:
                    return None
                if (value := value._small()) is None:
                    return None
                if value.shape != first.handle.shape[-value.ndim :]:
                    size *= value.size  # The result may be as large as this.
                    if size >= device.min_kernel_size:
                        return None
                value = _read_only(value) if rest else value  # It may be an `out`.
            rest.append(value)
    try:
        result = function(array, *rest, **kwargs)
    except (TypeError, ValueError):  # The routine knows whose fault that is.
        return None
    is_scalar = type(result) is not _ndarray
    if is_scalar:
        if not isinstance(result, _generic):
            return None
        result = np.asarray(result)
    elif result.base is not None or result is array:
        return None
    if result.dtype not in SUPPORTED:
        return None
    counters.host_ops += 1
    wrapped = _new(type(first))
    handle = (
        host_handle(device, result)
        if result.size < device.min_kernel_size
        else host.adopt(device, result)
    )
    wrapped.handle, wrapped.base, wrapped.is_scalar = handle, None, is_scalar
    return wrapped


def _all_small(values: Any) -> list[NDArray] | None:
    kind, device, arrays = type(values[0]), values[0].handle.device, []
    for value in values:
        if type(value) is not kind or value.handle.device is not device:
            return None
        if (array := value._small()) is None:
            return None
        arrays.append(array)
    return arrays if len(arrays) * array.size < device.min_kernel_size else None


def _read_only(array: NDArray) -> NDArray:
    """A function that would write to it fails, and is left to the routine."""
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]
    return view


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


def _repeated(routine: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    array, options = args[0], args[1:]
    handle = array.handle
    device, made = handle.device, [handle]
    if options and type(options[0]) is type(array):  # A second array, as `dot` takes.
        other = options[0].handle
        if other.form is not handle.form or other.device is not device:
            return routine(*args, **kwargs)
        made.append(other)
        options = (Form, other is handle, *options[1:])
    if (options and not _KEY_TYPES.issuperset(map(type, options))) or (
        kwargs and not _KEY_TYPES.issuperset(map(type, kwargs.values()))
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
        host_work = counters.host_ops + counters.fallbacks
        result = call()
        # If they ran, or two operands can't be told apart, another call may do better.
        is_clear = len({each.storage for each in operands}) == len(set(operands))
        if instructions is tape.instructions and is_clear:
            template.is_tried = True
            is_recorded = host_work == counters.host_ops + counters.fallbacks
            if is_recorded and isinstance(result, Shell) and result.base is None:
                template.is_scalar = result.is_scalar
                template.steps = _steps_to(result.handle, operands, tape, first, scalars)
    return result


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
