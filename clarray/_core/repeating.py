"""Spares a routine its work when it is called as before, by recording its steps from a template.

That is sound if the steps follow from the options and from how the arrays lie. So a routine gets no
template if the host looked at any values, did any work or gave a warning.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from math import copysign
from operator import attrgetter
from types import EllipsisType, NoneType
from typing import Any, TypeVar

import numpy as np

from clarray._core.numbers import open_ledgers
from clarray._core.shell import SCALAR_TYPES, Shell
from clarray._core.templates import NoTemplate, Template
from clarray._dtypes import SUPPORTED
from clarray._engine.step import Step
from clarray._engine.tape import tape_of
from clarray._quantization import QuantizedDType
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._target import Target

PLAIN_TYPES = SCALAR_TYPES | {str, type, NoneType, EllipsisType, np.ufunc, *map(type, SUPPORTED)}
"""Of options that never change, and hold no array."""
_FLOAT_TYPES = frozenset({float, np.float16, np.float32, np.float64})
# A complex number is left out, since converting it may give a warning.
_EXACT_TYPES = PLAIN_TYPES - _FLOAT_TYPES - {complex, np.complex64, np.complex128} | {Device}
# Routines choose by how an array is aligned, up to this many bytes.
_ALIGNMENT = 16
# A longer sequence is data, not an option.
_LONGEST_SEQUENCE = 64
# Past either limit all are forgotten, and those still in use are soon learnt again.
_MAX_HISTORIES = 8192
_MAX_BYTES_KEPT = 1 << 23
_handle_of, _storage_of = attrgetter("handle"), attrgetter("storage")

Routine = TypeVar("Routine", bound=Callable[..., Any])


@dataclass(slots=True)
class _History:
    """Of the calls with one key. Learning takes time, so the first is not watched."""

    target: Target
    """What steps are chosen for. The tuner replaces a device's."""
    template: Template | None = None
    attempts: int = 4
    """Those left for learning, which a flush may spoil."""


_histories: dict[tuple[Any, ...], _History] = {}


def repeatable(routine: Routine) -> Routine:
    """For a function that takes arrays, or first a device, and depends on nothing else."""

    @wraps(routine)
    def repeating(*args: Any, **kwargs: Any) -> Any:
        return repeated(routine, args, kwargs)

    return repeating  # type: ignore[return-value]


def repeated(routine: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a routine, or else record what it did when its arguments were last like these."""
    key: list[Any] = [routine]
    arrays: list[Shell] = []
    if open_ledgers or not _describe(args, key, arrays):
        return routine(*args, **kwargs)
    if kwargs:
        key.append(tuple(kwargs))
        if not _describe(kwargs.values(), key, arrays):
            return routine(*args, **kwargs)
    if len(arrays) == 1:
        handles = [arrays[0].handle]
    else:
        handles = list(map(_handle_of, arrays))
        if len(set(map(_storage_of, handles))) < len(handles):
            key += _overlaps(arrays)
    device = handles[0].device if handles else args[0]
    history = _histories.get(tuple(key))
    if history is None or history.target is not device.target:
        if len(_histories) >= _MAX_HISTORIES:
            _histories.clear()
        _histories[tuple(key)] = _History(device.target)
    elif history.template is not None:
        return history.template.replay(handles, arrays)
    elif history.attempts:
        history.attempts -= 1
        return _watched(history, device, arrays, partial(routine, *args, **kwargs))
    return routine(*args, **kwargs)


def _describe(values: Iterable[Any], key: list[Any], arrays: list[Shell]) -> bool:
    """Add to the key all that steps may depend on. False if that can't be told."""
    for value in values:
        kind = type(value)
        if kind in _EXACT_TYPES:
            key += kind, value
        elif isinstance(value, Shell):
            handle = value.handle
            device, storage = handle.device, handle.storage
            if storage is None or value.is_quantized:
                return False
            if device.has_outside_memory and (storage.exposures or storage.is_protected):
                return False
            alignment, is_pending = handle.start % _ALIGNMENT, storage.is_stale
            key += handle.form, device, alignment, is_pending, handle.writeable, value.is_scalar
            # What is known of a storage holds for an array only if that is all of it.
            key.append(storage.findings and (storage.findings.extremes, storage.nbytes))
            arrays.append(value)
        elif kind in _FLOAT_TYPES:  # 0.0 equals -0.0, but does not mean the same.
            key += kind, value, copysign(1, value)
        elif kind is QuantizedDType:
            key.append(value.token)
        else:
            items = (value.start, value.stop, value.step) if kind is slice else value
            if kind not in (tuple, list, slice) or len(items) > _LONGEST_SEQUENCE:
                return False
            key += kind, len(items)
            if not _describe(items, key, arrays):
                return False
    return True


def _overlaps(arrays: list[Shell]) -> list[tuple[int, int, bool]]:
    """For each array, the first in its storage, how far on from that it is, and if it is that."""
    firsts: dict[Any, tuple[int, Shell]] = {}
    found = []
    for position, array in enumerate(arrays):
        first, other = firsts.setdefault(array.handle.storage, (position, array))
        found.append((first, array.handle.start - other.handle.start, array is other))
    return found


def _watched(
    history: _History, device: Device, arrays: list[Shell], call: Callable[[], Any]
) -> Any:
    with device.lock:
        tape = tape_of(device)
        instructions, first, scalars = tape.instructions, len(tape.instructions), len(tape.scalars)
        totals, handles = counters.totals(), [array.handle for array in arrays]
        result = call()
        recorded = instructions[first:]
        has_only_recorded = totals == counters.totals() and instructions is tape.instructions
        # Whether small steps are recorded at all depends on what came before them.
        is_large = any(_work(each[0]) >= device.min_kernel_size for each in recorded)
        if has_only_recorded and is_large and handles == [array.handle for array in arrays]:
            with suppress(NoTemplate):
                history.template = Template(tape, recorded, tape.scalars[scalars:], arrays, result)
                if history.template.bytes_kept and _bytes_kept() > _MAX_BYTES_KEPT:
                    _histories.clear()
    return result


def _bytes_kept() -> int:
    return sum(each.template.bytes_kept for each in list(_histories.values()) if each.template)


def _work(step: Step) -> int:
    return max(step.size, *(layout.size for layout in (*step.inputs, step.out)))
