"""Runs a function on arrays that have no values, and keeps what it puts on the tape."""

from __future__ import annotations

import gc
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from clarray import _ops as ops
from clarray._core import elementwise
from clarray._core.array import ClArray
from clarray._core.handle import Handle, new_handle
from clarray._core.nested import leaves, map_leaves
from clarray._core.numbers import Ledger, open_ledgers
from clarray._core.quantized import QuantizedArray
from clarray._dtypes import UINT8, checked
from clarray._engine.step import SCALAR, Step
from clarray._engine.tape import Tape, TraceError, tape_of
from clarray._layout import Form, Layout, dense, formed, layout_of, order_like
from clarray._runtime.device import Device
from clarray._runtime.storage import Storage, serials


class Entry(NamedTuple):
    """An instruction with its scalars."""

    step: Step
    out: int
    inputs: tuple[int, ...]
    starts: tuple[int, ...]
    scalars: tuple[Any, ...]


@dataclass(eq=False)
class Parameter:
    """An array that is bound at each call: an argument, or one that the function reaches itself."""

    name: str
    position: int
    """Among the arguments; those that the function reaches come after them."""
    slot: int
    form: Form
    start: int
    dtype: Any
    """As the user sees it, so perhaps quantized."""
    is_scalar: bool = False
    is_constant: bool = False
    is_written: bool = False
    is_for_callee: bool = False
    """Whether a step that is not generated, and so can't adapt to any start, uses it."""


class Result(NamedTuple):
    slot: int
    form: Form
    start: int
    dtype: Any
    is_scalar: bool
    is_writable: bool


@dataclass(eq=False)
class Trace:
    device: Device
    ledger: Ledger = field(default_factory=Ledger)
    entries: list[Entry] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    reached: list[ClArray] = field(default_factory=list)
    """The arrays that the function took from outside."""
    fixed: dict[int, Handle] = field(default_factory=dict)
    """By slot, the host data that it used, as that was."""
    results: list[Result] = field(default_factory=list)
    checks: list[tuple[int, Callable[[Any], object]]] = field(default_factory=list)
    """Slots with values that decide whether a call is an error, and what judges them."""
    returned: Any = None
    """What the function returned, with a position in `results` for each array."""


@dataclass(frozen=True)
class Returned:
    position: int


def is_array(value: Any) -> bool:
    return isinstance(value, ClArray | np.ndarray)


def trace(
    function: Callable[[list[Any]], Any],
    examples: Sequence[Any],
    names: Sequence[str],
    constants: Collection[int],
    device: Device,
) -> Trace:
    traced = Trace(device)
    with _tracing(traced) as tape:
        arguments = []
        for position, (example, name) in enumerate(zip(examples, names)):
            if not is_array(example):
                arguments.append(traced.ledger.argument(position, example))
                continue
            stand_in = _without_values(example, device)
            handle: Any = stand_in.handle
            slot = tape.enter(handle.storage)
            is_constant = position in constants
            traced.parameters.append(
                Parameter(
                    name,
                    position,
                    slot,
                    handle.form,
                    handle.start,
                    stand_in.dtype,
                    stand_in.is_scalar,
                    is_constant,
                )
            )
            arguments.append(stand_in)
        traced.returned = map_leaves(lambda x: _result(traced, tape, x), function(arguments))
        _refuse_new_state(tape, len(traced.parameters))
        _keep(traced, tape, len(examples))
    return traced


@contextmanager
def _tracing(traced: Trace) -> Iterator[Tape]:
    device, ledger = traced.device, traced.ledger
    with device.lock, device:
        tape = tape_of(device)
        tape.flush("a function is being compiled")
        usual_size, tape.first_traced = device.min_kernel_size, next(serials)
        try:
            tape.is_tracing, device.min_kernel_size = True, 0  # Small work is recorded too.
            open_ledgers.append(ledger)
            yield tape
        finally:
            for storage in tape.storages:
                if storage.is_stale and storage.serial > tape.first_traced:
                    storage.failure = TraceError("it was made while a function was being compiled")
            tape.clear()
            tape.is_tracing = ledger.is_open = False
            tape.checks, tape.first_traced, device.min_kernel_size = [], 0, usual_size
            open_ledgers[:] = [each for each in open_ledgers if each is not ledger]


def layout_for(example: Any) -> Layout:
    """How an argument lies on the device, apart from where it starts."""
    if isinstance(example, np.ndarray):  # It is uploaded.
        return dense(checked(example.dtype), example.shape, order_like(layout_of(example), "K"))
    layout: Layout = example.handle.layout._replace(offset=0)
    return layout if layout.is_aligned else dense(layout.dtype, layout.shape, layout.order)


def _without_values(example: Any, device: Device) -> ClArray:
    """An array laid out like the example, that counts as yet to be computed."""
    layout = layout_for(example)
    first, stop = layout.span
    form, start = formed(layout.moved(-first))
    handle = new_handle(device, form, stop - first)
    assert handle.storage is not None
    handle.start, handle.writeable, handle.storage.is_stale = start, layout.is_injective, True
    array = ClArray._wrap(handle, is_scalar=getattr(example, "is_scalar", False))
    return QuantizedArray.over(array, example.dtype) if type(example) is QuantizedArray else array


def _result(traced: Trace, tape: Tape, value: Any) -> Any:
    if not isinstance(value, ClArray):
        if any(isinstance(each, ClArray) for each in leaves(getattr(value, "__dict__", None))):
            raise TypeError(
                f"can't compile a function that returns arrays in a {type(value).__name__}: "
                "use a tuple, a list or a dict"
            )
        return value
    handle: Any = value.handle
    elementwise.describe(handle)  # A small array from outside moves to the device.
    if handle.device is not traced.device:
        raise ValueError(f"the function returns an array on {handle.device}, not {traced.device}")
    slot = handle.storage.slot if handle.storage in tape.storages else tape.enter(handle.storage)
    traced.results.append(
        Result(slot, handle.form, handle.start, value.dtype, value.is_scalar, handle.writeable)
    )
    return Returned(len(traced.results) - 1)


def _refuse_new_state(tape: Tape, array_count: int) -> None:
    """An array that the function makes, updates and keeps would start afresh in every call."""
    updated = {out for _, out, inputs, _ in tape.instructions if out in inputs}
    made = (tape.storages[slot] for slot in updated if slot >= array_count)
    suspects = [storage for storage in made if storage.serial > tape.first_traced]
    if any(storage.owner() for storage in suspects):
        gc.collect()
        if any(storage.owner() for storage in suspects):
            raise TraceError(
                "the function keeps an array that it makes and updates: make it beforehand"
            )


def _keep(traced: Trace, tape: Tape, argument_count: int) -> None:
    scalars = iter(tape.scalars)
    for step, out, inputs, starts in tape.instructions:
        own = tuple(next(scalars) for slot in inputs if slot == SCALAR)
        traced.entries.append(Entry(step, out, inputs, starts, own))
    traced.sizes = [storage.nbytes for storage in tape.storages]
    traced.checks = [(storage.slot, judge) for storage, judge in tape.checks]
    written = {entry.out for entry in traced.entries}
    returned = {result.slot for result in traced.results}
    for slot, storage in enumerate(tape.storages):
        root: Any = storage.owner()
        if storage.serial < tape.first_traced:
            if root is None:
                raise TraceError(
                    "the function replaces an array from outside it, which an operator can't do "
                    "again: update it in place, as with `state[...] = new` or `state += step`"
                )
            position, name = argument_count + len(traced.reached), "an array from outside it"
            traced.parameters.append(
                Parameter(name, position, slot, root.form, root.start, root.dtype)
            )
            traced.reached.append(ClArray._wrap(root))
        elif storage.block is not None or storage.staged is not None:
            _fix(traced, slot, storage, slot in written or slot in returned)
    for_callee = {s for e in traced.entries if e.step.callee for s in (e.out, *e.inputs)}
    for parameter in traced.parameters:
        parameter.is_written = parameter.slot in written
        parameter.is_for_callee = parameter.slot in for_callee
        if parameter.is_written and parameter.is_constant:
            raise TraceError(
                f"{parameter.name} is declared constant, but the function writes to it"
            )


def _fix(traced: Trace, slot: int, storage: Storage, needs_copy: bool) -> None:
    """Keep host data that the function used. If it changes that, each call starts from a copy."""
    layout = Layout(UINT8, (storage.nbytes,), (1,))
    handle: Any = Handle.unwritten(traced.device, layout)
    handle.storage.block = storage.allocated()
    handle.storage.block.is_lent = True  # The first storage may live on, and must leave it alone.
    if needs_copy:
        copy = Step(ops.COPY, layout.shape, (layout,), (UINT8,), UINT8, layout)
        traced.entries.insert(0, Entry(copy, slot, (len(traced.sizes),), (), ()))
        slot = len(traced.sizes)
        traced.sizes.append(storage.nbytes)
    traced.fixed[slot] = handle
