"""Runs a trace for arrays that are known to fit it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from clarray._compiling import hoisting, rerecording
from clarray._compiling.tracing import Parameter, Result, Trace
from clarray._core import elementwise, host, primitives
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._core.numbers import TracedNumber
from clarray._core.quantized import QuantizedArray
from clarray._engine import blobs
from clarray._engine.control import fused
from clarray._engine.execute import start
from clarray._engine.graph import Slots
from clarray._engine.plan import HostCall, plan
from clarray._engine.tape import tape_of
from clarray._runtime.pool import ALIGNMENT
from clarray._runtime.storage import Storage, fenced

_UNFENCED = nullcontext()


class Replay:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.device = trace, trace.device
        self._setup, self._body, self._hoisted = hoisting.split(trace)
        self._variables = [each for each in trace.parameters if not each.is_constant]
        self._constants = [each for each in trace.parameters if each.is_constant]
        self._by_slot = {each.slot: each for each in trace.parameters}
        self._written = [each for each in self._variables if each.is_written]
        self._scalars = [scalar for entry in self._body for scalar in entry.scalars]
        self._numbers = [
            (n, x.entry) for n, x in enumerate(self._scalars) if type(x) is TracedNumber
        ]
        self._made = list({r.slot: None for r in trace.results if r.slot not in self._by_slot})
        """The slots of the results that are new arrays."""
        made_in_body = {entry.out for entry in self._body}
        self._checks = [check for check in trace.checks if check[0] in made_in_body]
        self._kept = self._made + [slot for slot, _ in self._checks]
        self._fills_results = len(self._made) == len(trace.results) and all(
            each.form.layout.nbytes == trace.sizes[each.slot] and each.form.layout.is_injective
            for each in trace.results
        )
        self._bound_constants: list[tuple[int, Any, Any]] | None = None
        self._fixed: dict[int, tuple[Handle, int]] = {}
        """The tensors that are the same in every call, as `rerecording` takes them."""
        self._plan()

    def _plan(self) -> None:
        trace, self._target = self.trace, self.device.target
        outside = (*self._by_slot, *trace.fixed, *self._hoisted)
        # What the caller owns keeps its memory, so that no call has to allocate for it.
        written = tuple(each.slot for each in self._written)
        slots = Slots(tuple(trace.sizes), (*outside, *self._kept), written)
        self.plan = plan(tuple(entry[:4] for entry in self._body), slots, self._target)
        self._buffer_of = {slot: slot for slot in self._kept} | dict(self.plan.results)
        provided = {*outside, *self._buffer_of.values()}
        self._blob_of, self.blob_sizes = blobs.assign(self.plan, provided)
        self._blocks: list[Any] | None = None

    @property
    def sources(self) -> list[str]:
        tasks = [launch.task for launch in self.plan.launches]
        return [task.source for task in tasks if not isinstance(task, HostCall)]

    def prepare(self, arrays: Sequence[Any]) -> None:
        """Build, allocate, and do the work on the constants among these arguments."""
        with self.device.lock:
            if self._target is not self.device.target:  # The tuner has been at work.
                self._plan()
            self._bound_constants = None
            self._work_on_constants(arrays)
            for source in self.sources:
                self.device.queue.programs.kernel(source)
            leased = blobs.lease(self.device, self.blob_sizes)
            self._blocks = [None] * len(self.plan.buffer_sizes)
            for buffer, rank in self._blob_of.items():
                self._blocks[buffer] = leased[rank]
            self._bound_constants = [
                (each.position, arrays[each.position], _storage_of(arrays[each.position]))
                for each in self._constants
            ]

    def _work_on_constants(self, arrays: Sequence[Any]) -> None:
        trace = self.trace
        self._fixed = {}
        fixed = {slot: (handle, 0) for slot, handle in trace.fixed.items()}
        for parameter in self._constants:
            handle = self._on_device(arrays[parameter.position])
            handle = rerecording.placed(trace, parameter, handle)
            fixed[parameter.slot] = handle, handle.start - parameter.start
        checks = [check for check in trace.checks if check not in self._checks]
        with fused():
            kept = self._hoisted.union(slot for slot, _ in checks)
            made = rerecording.record(trace, self._setup, fixed, (), kept)
        if failure := tape_of(self.device).flush("an operator was prepared"):
            raise failure
        for slot, judge in checks:
            judge(primitives.to_numpy(made[slot]))
        fixed |= {slot: (handle, 0) for slot, handle in made.items()}
        used = {slot for entry in self._body for slot in entry.inputs}
        used.update(result.slot for result in trace.results)
        self._fixed = {slot: pair for slot, pair in fixed.items() if slot in used}

    def _on_device(self, array: Any) -> Handle:
        handle: Handle = (
            array.handle if isinstance(array, ClArray) else host.upload(self.device, array)
        )
        host.join_trace(handle)
        if handle.host is not None:
            handle.root.move_to_device()
        return handle

    def made_ready(self, arrays: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
        """The arguments with every variable array on the device, and this prepared for them."""
        if not self._is_prepared(arrays):
            self.prepare(arrays)
        ready = list(arrays)
        for array in outs:
            self._on_device(array)
        for position in (each.position for each in self._variables):
            handle = self._on_device(ready[position])
            if not isinstance(ready[position], ClArray):
                ready[position] = ClArray._wrap(handle)
        return ready

    def _is_prepared(self, arrays: Sequence[Any]) -> bool:
        if self._bound_constants is None or self._target is not self.device.target:
            return False
        for position, array, storage in self._bound_constants:
            if arrays[position] is not array or (storage and array.handle.storage is not storage):
                return False
        return True

    def run_directly(
        self, arrays: Sequence[Any], numbers: Sequence[Any], outs: Sequence[Any]
    ) -> Sequence[Any] | None:
        """Launch the plan, and return the results. None, with nothing done, unless every array is
        laid out as its example, is aligned, and is apart from all that is written."""
        device, trace = self.device, self.trace
        with device.lock:
            queue, tape = device.queue, device.tape
            if tape.is_tracing or not self._is_prepared(arrays):
                return None
            storages: dict[int, Any] = {}
            shifts: dict[int, int] = {}
            try:
                for parameter in self._variables:
                    array = arrays[parameter.position]
                    if not self._bind(parameter, array, parameter.slot, storages, shifts):
                        return None
                    if array.is_scalar is not parameter.is_scalar or (
                        parameter.is_written and not array.handle.writeable
                    ):
                        return None
                if outs and not self._fills_results:
                    return None
                for result, out in zip(trace.results, outs):
                    buffer = self._buffer_of[result.slot]
                    if not self._bind(result, out, buffer, storages, shifts):
                        return None
                    if out.is_scalar or not out.handle.writeable:
                        return None
            except AttributeError:  # It is no ClArray.
                return None
            for slot, (handle, shift) in self._fixed.items():
                storages[slot] = handle.storage
                if shift:
                    if shift % ALIGNMENT:
                        return None
                    shifts[slot] = shift
            written = [storages[each.slot] for each in self._written]
            if outs:
                written += [out.handle.storage for out in outs]
            everything = list(storages.values())
            for storage in written:
                if everything.count(storage) > 1 or storage.failure:
                    return None
            exposed = None
            if device.has_outside_memory:
                if not _are_plain(everything, written, device.shares_memory):
                    return None
                exposed = [storage for storage in everything if storage.exposures]

            if self._checks and written:
                self._check_first(arrays, numbers)
            if tape.storages:
                tape.flush("an operator was called")
            blocks = self._blocks.copy()  # type: ignore[union-attr]
            for buffer, storage in storages.items():
                blocks[buffer] = storage.allocated()
            made = {}
            for slot in self._kept[len(outs) :]:
                storage = made[slot] = Storage(device, trace.sizes[slot])
                storage.block = blocks[self._buffer_of[slot]] = queue.pool.allocate(storage.nbytes)
            scalars = self._scalars
            if self._numbers:
                scalars = scalars.copy()
                for place, entry in self._numbers:
                    scalars[place] = numbers[entry]
            with fenced(exposed) if exposed else _UNFENCED:
                try:
                    for launch in self.plan.launches:
                        start(launch, queue, blocks, scalars, shifts)
                except BaseException as error:
                    for storage in written:
                        storage.failure = RuntimeError(f"an operator was stopped by {error!r}")
                    raise
                queue.submit()
        for slot, judge in () if written else self._checks:
            judge(made[slot].download(0, made[slot].nbytes))
        return outs or self._results(arrays, made)

    def _bind(
        self,
        wanted: Parameter | Result,
        array: ClArray,
        buffer: int,
        storages: dict[int, Any],
        shifts: dict[int, int],
    ) -> bool:
        handle = array.handle
        if handle.form is not wanted.form or handle.device is not self.device:
            return False
        if (array.is_quantized or wanted.dtype is not wanted.form.dtype) and (
            array.dtype is not wanted.dtype and array.dtype != wanted.dtype
        ):
            return False
        storages[buffer] = handle.storage
        if shift := handle.start - wanted.start:
            shifts[buffer] = shift
        return not shift % ALIGNMENT

    def run_on_tape(
        self, arrays: Sequence[Any], numbers: Sequence[Any], outs: Sequence[Any]
    ) -> Sequence[Any]:
        """Any arrays that `fitting` accepts. The planner then sees how they really lie."""
        trace, tape = self.trace, tape_of(self.device)
        with self.device.lock, fused():
            # In another function's trace, that decides what is constant.
            parameters = trace.parameters if tape.is_tracing else self._variables
            entries = trace.entries if tape.is_tracing else self._body
            checks = trace.checks if tape.is_tracing else self._checks
            given = (
                {s: (h, 0) for s, h in trace.fixed.items()}
                if tape.is_tracing
                else dict(self._fixed)
            )
            if checks and not tape.is_tracing:
                self._check_first(arrays, numbers)
                checks = []
            copies = []
            for parameter in parameters:
                handle = self._on_device(arrays[parameter.position])
                used = rerecording.placed(trace, parameter, handle)
                given[parameter.slot] = used, used.start - parameter.start
                if used is not handle and parameter.is_written:
                    copies.append((handle, used))
            kept = self._made + [slot for slot, _ in checks]
            owners = rerecording.record(trace, entries, given, numbers, kept)
            for handle, used in copies:
                elementwise.assign(handle, used)
            for slot, judge in checks:
                primitives.require(owners[slot], judge)
            results = self._results(arrays, {s: owners[s].storage for s in self._made})
            del owners
            if not outs:
                return results
            # A result may be a view of an argument that an earlier `out` is about to overwrite.
            values = [x.copy("K") if len(outs) > 1 else x for x in results]
            del results
            for out in outs:
                out[...] = values.pop(0)
            return outs

    def _check_first(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> None:
        """Raise any error before something is written. The planner drops all the other work."""
        trace, given = self.trace, dict(self._fixed)
        with fused():
            for parameter in self._variables:
                handle = self._on_device(arrays[parameter.position])
                handle = rerecording.placed(trace, parameter, handle, parameter.is_written)
                given[parameter.slot] = handle, handle.start - parameter.start
            slots = [slot for slot, _ in self._checks]
            owners = rerecording.record(trace, self._body, given, numbers, slots)
            given.clear()
        for slot, judge in self._checks:
            primitives.require(owners[slot], judge)

    def _results(self, arrays: Sequence[Any], made: dict[int, Any]) -> list[ClArray]:
        roots: dict[int, ClArray] = {}
        results = []
        for slot, form, first, dtype, is_scalar in self.trace.results:
            if slot in roots:
                root = roots[slot]
                handle = Handle(self.device, None, made[slot], form, first, root.handle)
                handle.writeable = form.layout.is_injective
                array = ClArray._wrap(handle, root, is_scalar)
            elif slot in made:
                handle = Handle(self.device, None, made[slot], form, first)
                made[slot].owner = weakref.ref(handle)
                handle.writeable = self._fills_results or form.layout.is_injective
                array = roots[slot] = ClArray._wrap(handle, None, is_scalar)
            else:
                parameter = self._by_slot[slot]
                source = arrays[parameter.position]
                if (form, first, dtype) == (parameter.form, parameter.start, parameter.dtype):
                    results.append(source if isinstance(source, ClArray) else self._wrapped(source))
                    continue
                source = source if isinstance(source, ClArray) else self._wrapped(source)
                layout = form.layout.moved(first + source.handle.offset - parameter.start)
                handle = source.handle.device_view(layout, layout.is_injective)
                array = ClArray._wrap(handle, source if source.base is None else source.base)
            is_quantized = dtype is not form.dtype and dtype != form.dtype
            results.append(QuantizedArray.over(array, dtype) if is_quantized else array)
        return results

    def _wrapped(self, array: Any) -> ClArray:
        return ClArray._wrap(self._on_device(array))


def _storage_of(array: Any) -> Storage | None:
    return array.handle.storage if isinstance(array, ClArray) else None


def _are_plain(storages: list[Storage], written: list[Storage], shares_memory: bool) -> bool:
    """Whether none is protected, out of the host's reach, or another's memory by a second name."""
    for storage in storages:
        if storage.is_protected or (
            storage.exposures
            and (shares_memory > storage.is_on_host or any(map(storage.aliases, written)))
        ):
            return False
    return True
