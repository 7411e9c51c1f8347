"""Runs one trace: its work on constants once, and the rest at each call."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from clarray._compiling import hoisting, rerecording
from clarray._compiling.direct import Direct
from clarray._compiling.rerecording import Placed
from clarray._compiling.tracing import Result, Trace
from clarray._core import elementwise, primitives
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._core.quantized import QuantizedArray
from clarray._engine.control import fused
from clarray._engine.tape import tape_of
from clarray._runtime.storage import Storage


class Replay:
    def __init__(self, trace: Trace) -> None:
        self.trace, self._device = trace, trace.device
        self._setup, self._body, self._hoisted = hoisting.split(trace)
        self._by_slot = {each.slot: each for each in trace.parameters}
        self._variables = [each for each in trace.parameters if not each.is_constant]
        self.variable_positions = [each.position for each in self._variables]
        self._writes_arguments = any(each.is_written for each in trace.parameters)
        self._made = list({x.slot: None for x in trace.results if x.slot not in self._by_slot})
        """The slots of the results that are new arrays."""
        made_in_body = {entry.out for entry in self._body}
        self._checks = [check for check in trace.checks if check[0] in made_in_body]
        self._constants: list[tuple[int, Any, Any]] | None = None
        """Once prepared: the position, the array and the storage of each."""
        self._fixed: dict[int, Placed] = {}
        """The tensors that are the same in every call."""
        self.direct = self._planned()

    def _planned(self) -> Direct:
        kept = self._made + [slot for slot, _ in self._checks]
        return Direct(self.trace, self._body, self._hoisted, kept)

    def prepare(self, arrays: Sequence[Any]) -> None:
        """Build, allocate, and do the work on the constants among these arguments."""
        trace = self.trace
        constants = [each for each in trace.parameters if each.is_constant]
        checks = [check for check in trace.checks if check not in self._checks]
        with self._device.lock:
            self._constants, self._fixed = None, {}
            with fused():
                given = rerecording.place(trace, constants, arrays, rerecording.fixed_in(trace))
                kept = self._hoisted.union(slot for slot, _ in checks)
                made = rerecording.record(trace, self._setup, given, (), kept)
            if failure := tape_of(self._device).flush("an operator was prepared"):
                raise failure
            for slot, judge in checks:
                primitives.require(made[slot], judge)
            given |= {slot: (handle, 0) for slot, handle in made.items()}
            used = {slot for entry in self._body for slot in entry.inputs}
            self._fixed = {slot: placed for slot, placed in given.items() if slot in used}
            if self.direct.target is not self._device.target:  # The tuner has been at work.
                self.direct = self._planned()
            self.direct.prepare(self._fixed)
            bound = [(each.position, arrays[each.position]) for each in constants]
            self._constants = [
                (position, array, array.handle.storage if isinstance(array, ClArray) else None)
                for position, array in bound
            ]

    def is_prepared(self, arrays: Sequence[Any]) -> bool:
        if self._constants is None or self.direct.target is not self._device.target:
            return False
        for position, array, storage in self._constants:
            if arrays[position] is not array or (storage and array.handle.storage is not storage):
                return False
        return True

    def run_directly(
        self, arrays: Sequence[Any], numbers: Sequence[Any], outs: Sequence[Any]
    ) -> Sequence[Any] | None:
        """The results, by the operator's own plan. None, with nothing done, if that can't serve."""
        device = self._device
        with device.lock:
            tape = device.tape or tape_of(device)
            if tape.is_tracing or not self.is_prepared(arrays):
                return None
            if self._checks and (outs or self._writes_arguments):
                return None
            if tape.storages:
                tape.flush("an operator was called")
            made = self.direct.run(arrays, numbers, outs)
        if made is None:
            return None
        for slot, judge in self._checks:
            judge(made[slot].download(0, made[slot].nbytes))
        return outs or self._results(arrays, made)

    def run_on_tape(
        self, arrays: Sequence[Any], numbers: Sequence[Any], outs: Sequence[Any]
    ) -> Sequence[Any]:
        """The results for any arrays that `fitting` accepts. The planner sees how they lie."""
        trace = self.trace
        with fused():
            if tape_of(self._device).is_tracing:  # The outer function decides what is constant.
                parameters, entries, checks = trace.parameters, trace.entries, trace.checks
                given = rerecording.place(trace, parameters, arrays, rerecording.fixed_in(trace))
            else:
                self._check_first(arrays, numbers)
                parameters, entries, checks = self._variables, self._body, []
                given = rerecording.place(trace, parameters, arrays, self._fixed)
            kept = self._made + [slot for slot, _ in checks]
            owners = rerecording.record(trace, entries, given, numbers, kept)
            for parameter in parameters:
                if parameter.is_written:  # Nothing happens unless the work was on a copy.
                    elementwise.assign(arrays[parameter.position].handle, given[parameter.slot][0])
            for slot, judge in checks:
                primitives.require(owners[slot], judge)
            results = self._results(arrays, {slot: owners[slot].storage for slot in self._made})
            given.clear()  # What is not held when the block ends is not stored.
            if len(outs) > 1:  # A result may be a view of what an earlier `out` overwrites.
                results = [each.copy("K") for each in results]
            for out in outs:
                out[...] = results.pop(0)
            return outs or results

    def _check_first(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> None:
        """Raise any error before something is written. The planner drops all the other work."""
        if self._checks:
            given = rerecording.place(self.trace, self._variables, arrays, self._fixed, True)
            slots = [slot for slot, _ in self._checks]
            owners = rerecording.record(self.trace, self._body, given, numbers, slots)
            given.clear()
            for slot, judge in self._checks:
                primitives.require(owners[slot], judge)

    def _results(self, arrays: Sequence[Any], made: dict[int, Any]) -> list[ClArray]:
        roots: dict[int, ClArray] = {}
        results = []
        for result in self.trace.results:
            slot, form, start, dtype, is_scalar, is_writable = result
            if slot in made:
                storage: Storage = made[slot]
                base = roots.get(slot)
                handle = Handle(self._device, None, storage, form, start, None, is_writable)
                array = ClArray._wrap(handle, base, is_scalar)
                if base is None:
                    roots[slot], storage.owner = array, weakref.ref(handle)
                else:
                    handle.parent = base.handle
            else:
                array = self._part_of_argument(result, arrays)
            is_bare = dtype is form.dtype or array.dtype == dtype
            results.append(array if is_bare else QuantizedArray.over(array, dtype))
        return results

    def _part_of_argument(self, result: Result, arrays: Sequence[Any]) -> ClArray:
        parameter = self._by_slot[result.slot]
        source = rerecording.on_device(arrays[parameter.position], self._device)
        if result[1:4] == (parameter.form, parameter.start, parameter.dtype):
            return source
        layout = result.form.layout.moved(result.start + source.handle.offset - parameter.start)
        handle = source.handle.device_view(layout, result.is_writable)
        return ClArray._wrap(handle, source if source.base is None else source.base)
