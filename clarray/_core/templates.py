"""The steps that a routine has just recorded, in a form that serves other arrays like its own."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from clarray._core.handle import Handle, new_handle
from clarray._core.shell import Shell
from clarray._engine.step import IOTA, SCALAR, Instruction, Step
from clarray._engine.tape import Tape, View, tape_of
from clarray._layout import Form, formed
from clarray._runtime.storage import Storage

# Of the data that a routine made from its options, such as a mask. A template keeps it.
_MAX_CONSTANT_BYTES = 1 << 18

_Rebuild: TypeAlias = Callable[[list[Any], Sequence[Shell]], Any]
"""Makes a routine's result from a template's table and the arrays that it was given."""


class NoTemplate(Exception):
    """The steps, or the result, are of a kind that a template can't hold."""


class _Recorded(NamedTuple):
    step: Step
    form: Form | None
    """Of the tensor to make for the output, unless that is in the table already."""
    nbytes: int
    pick: Callable[[list[Any]], tuple[Any, ...]]
    """Takes the sources, and last the output, from the table."""
    distances: tuple[int, ...]
    """For each of those, how far from its tensor it starts, unless all are 0."""


class Template:
    """It works on a table: the operands' tensors, then its constants, then each new tensor."""

    def __init__(
        self,
        tape: Tape,
        instructions: Sequence[Instruction],
        scalars: Sequence[Any],
        arrays: Sequence[Shell],
        result: Any,
    ) -> None:
        self._device = tape.device
        self._constants: list[Any] = [None, *scalars]
        self._steps: list[_Recorded] = []
        self.bytes_kept = 0
        places = self._places(tape, instructions, arrays)
        first_new = len(arrays) + len(self._constants)
        scalar_positions = iter(range(len(arrays) + 1, first_new))
        new: dict[Storage, int] = {}
        for step, out, inputs, starts in instructions:
            form, storage = None, tape.storages[out]
            if any(slot != SCALAR and slot not in places for slot in inputs):
                raise NoTemplate  # It reads what nothing has written.
            if out not in places:
                new[storage] = first_new + len(new)
                form, places[out] = _root_form(storage, step), (new[storage], 0)
            found = [
                (next(scalar_positions), 0) if slot == SCALAR else places[slot]
                for slot in (*inputs, out)
            ]
            positions, own_starts = zip(*found)
            distances = tuple(map(int.__sub__, starts or (0,) * len(found), own_starts))
            distances = distances if any(distances) else ()
            self._steps.append(
                _Recorded(step, form, storage.nbytes, itemgetter(*positions), distances)
            )
        self._rebuild = _rebuilder(result, arrays, new)

    def _places(
        self, tape: Tape, instructions: Sequence[Instruction], arrays: Sequence[Shell]
    ) -> dict[int, tuple[int, int]]:
        """For each slot that the steps don't make, its tensor's position and start."""
        places = {IOTA: (len(arrays), 0)}
        for position, array in enumerate(arrays):
            storage: Any = array.handle.storage
            if storage in tape.storages:
                places.setdefault(storage.slot, (position, array.handle.start))
        written = {out for _, out, _, _ in instructions}
        read = {slot for _, _, inputs, _ in instructions for slot in inputs if slot >= 0}
        for slot in sorted((read | written) - places.keys()):
            storage = tape.storages[slot]
            has_contents = storage.block is not None or storage.staged is not None
            if has_contents == (slot in written):
                raise NoTemplate
            if has_contents:
                places[slot] = len(arrays) + len(self._constants), 0
                self._constants.append(_kept(storage))
                self.bytes_kept += storage.nbytes
        return places

    def replay(self, table: list[Any], arrays: Sequence[Shell]) -> Any:
        """Record the steps, and return the result. The table starts as the arrays' tensors."""
        device = self._device
        tape = device.tape or tape_of(device)
        table += self._constants
        for step, form, nbytes, pick, distances in self._steps:
            if form is not None:
                table.append(new_handle(device, form, nbytes))
            *sources, out = map(_moved, pick(table), distances) if distances else pick(table)
            tape.record(step, out, sources, form is not None)
        return self._rebuild(table, arrays)


def _moved(source: Any, distance: int) -> Any:
    return View(source.storage, source.start + distance) if distance else source


def _root_form(storage: Storage, step: Step) -> Form:
    """Any form will do for a tensor that nothing holds."""
    root: Any = storage.owner()
    if root is None:
        return formed(step.out)[0]
    if root.start or not root.writeable:
        raise NoTemplate
    form: Form = root.form
    return form


def _kept(storage: Storage) -> Handle:
    """A tensor that keeps a constant from being overwritten or freed."""
    root: Any = storage.owner()
    if storage.nbytes > _MAX_CONSTANT_BYTES or storage.is_stale or (root and root.start):
        raise NoTemplate
    if root is None:
        root = Handle(storage.device, None, storage)
        storage.owner = weakref.ref(root)
    kept: Handle = root
    return kept


def _rebuilder(result: Any, arrays: Sequence[Shell], new: dict[Any, int]) -> _Rebuild:
    """Each of the `new` storages, which are given with their positions, serves one result."""
    kind = type(result)
    if result is None:
        return lambda table, given: None
    if kind in (tuple, list):
        parts = [_rebuilder(each, arrays, new) for each in result]
        return lambda table, given: kind([part(table, given) for part in parts])
    for number, array in enumerate(arrays):
        if result is array:
            return lambda table, given: given[number]
    if not isinstance(result, Shell) or result.handle.storage not in new:
        raise NoTemplate
    if result.is_quantized:
        quantized: Any = result
        codes = _rebuilder(result._wrap(result.handle, result.base), arrays, new)
        dtype = quantized.dtype
        return lambda table, given: kind.over(codes(table, given), dtype)
    handle, is_scalar, wrap = result.handle, result.is_scalar, kind._wrap
    position = new.pop(handle.storage)
    if handle.parent is None and result.base is None:
        return lambda table, given: wrap(table[position], None, is_scalar)
    where, has_base = (handle.form, handle.start, handle.writeable), result.base is not None

    def view(table: list[Any], given: Sequence[Shell]) -> Any:
        root = table[position]
        return wrap(root.formed_view(*where), wrap(root) if has_base else None, is_scalar)

    return view
