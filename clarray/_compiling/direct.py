"""An operator's own plan, and the quick way to launch it.

It serves arrays that have the traced forms, start on aligned bytes, and are apart from all that is
written. That is the usual case, and it allocates nothing but the results.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from clarray._compiling.tracing import Entry, Parameter, Result, Trace
from clarray._core.handle import Handle
from clarray._core.numbers import TracedNumber
from clarray._engine import blobs, execute
from clarray._engine.plan import FunctionCall, plan
from clarray._engine.step import Slots
from clarray._layout import Form
from clarray._runtime.pool import ALIGNMENT
from clarray._runtime.storage import Storage, fenced


class _Binding(NamedTuple):
    position: int
    buffer: int
    form: Form
    start: int
    quantized: Any
    """Its dtype, if that is a quantized one."""
    is_scalar: bool
    is_written: bool


class Direct:
    def __init__(
        self, trace: Trace, body: Sequence[Entry], hoisted: Collection[int], kept: Sequence[int]
    ) -> None:
        """The slots to be `kept` get new storages: first those of results, then of checks."""
        self.device, self.target = trace.device, trace.device.target
        variables = [each for each in trace.parameters if not each.is_constant]
        outside = (*(each.slot for each in trace.parameters), *trace.fixed, *hoisted)
        # What the caller owns keeps its memory, so that no call has to allocate for it.
        written = tuple(each.slot for each in variables if each.is_written)
        slots = Slots(tuple(trace.sizes), outside, (*outside, *kept), written)
        self._plan = plan(tuple(entry[:4] for entry in body), slots, self.target)
        final = {slot: slot for slot in kept} | dict(self._plan.results)
        self._new = [(slot, final[slot], trace.sizes[slot]) for slot in kept]
        self._blob_of, self.blob_sizes = blobs.assign(self._plan, {*outside, *final.values()})

        self._arguments = [
            _binding(x, x.position, x.slot, x.is_scalar, x.is_written) for x in variables
        ]
        self._with_outs = None
        if _are_separate(trace, kept):  # Then the kernels can write each straight into its `out`.
            numbered = enumerate(trace.results, -len(trace.results))
            outs = [_binding(x, position, final[x.slot], False, True) for position, x in numbered]
            self._with_outs = self._arguments + outs
        self._scalars = [scalar for entry in body for scalar in entry.scalars]
        self._numbers = [
            (n, x.entry) for n, x in enumerate(self._scalars) if type(x) is TracedNumber
        ]
        self._blocks: list[Any] = []
        self._fixed: list[tuple[int, Any]] = []
        self._shifts: dict[int, int] = {}
        self._packed: list[bytes] = []

    @property
    def sources(self) -> list[str]:
        tasks = [launch.task for launch in self._plan.launches]
        return [task.source for task in tasks if not isinstance(task, FunctionCall)]

    def prepare(self, fixed: Mapping[int, tuple[Handle, int]]) -> None:
        """Build and allocate. `fixed` has the tensors that every call reads, with their shifts."""
        for source in self.sources:
            self.device.queue.programs.kernel(source)
        leased = blobs.lease(self.device, self.blob_sizes)
        self._blocks = [None] * len(self._plan.buffer_sizes)
        for buffer, rank in self._blob_of.items():
            self._blocks[buffer] = leased[rank]
        self._fixed = [(slot, handle.storage) for slot, (handle, _) in fixed.items()]
        self._shifts = {slot: shift for slot, (_, shift) in fixed.items() if shift}
        if not self._numbers:
            self._packed = [
                execute.pack(x, self._scalars, self._shifts) for x in self._plan.launches
            ]

    def run(
        self, arrays: Sequence[Any], numbers: Sequence[Any], outs: Sequence[Any]
    ) -> dict[int, Storage] | None:
        """Launch the plan, and return the new storages. None, with nothing run, if it can't serve.

        The caller holds the lock, and has flushed the tape.
        """
        device, bindings = self.device, self._with_outs if outs else self._arguments
        if bindings is None:
            return None
        if outs:
            arrays = (*arrays, *outs)
        blocks, shifts = self._blocks.copy(), self._shifts
        storages, written = [], []
        for position, buffer, form, start, quantized, is_scalar, is_written in bindings:
            array = arrays[position]
            handle = getattr(array, "handle", None)
            if type(handle) is not Handle or handle.form is not form or handle.device is not device:
                return None
            if array.is_scalar is not is_scalar or (
                (quantized or array.is_quantized) and not _is_same(array.dtype, quantized)
            ):
                return None
            if handle.start != start:
                shifts = shifts | {buffer: handle.start - start}
            storage: Any = handle.storage
            storages.append(storage)
            if is_written:
                if not handle.writeable or storage.failure:
                    return None
                written.append(storage)
            blocks[buffer] = storage.allocated()
        for buffer, storage in self._fixed:
            storages.append(storage)
            blocks[buffer] = storage.allocated()
        if shifts and any(shift % ALIGNMENT for shift in shifts.values()):
            return None
        for storage in written:
            if storages.count(storage) > 1:
                return None
        exposed: Sequence[Storage] = ()
        if device.has_outside_memory:
            exposed = [each for each in storages if each.exposures or each.is_protected]
            if exposed and not _are_plain(exposed, written):
                return None

        made = {}
        for slot, buffer, nbytes in self._new[len(outs) :]:
            storage = made[slot] = Storage(device, nbytes)
            storage.block = blocks[buffer] = device.queue.pool.allocate(nbytes)
        if exposed:
            with fenced(exposed):
                self._launch(blocks, numbers, shifts, written)
        else:
            self._launch(blocks, numbers, shifts, written)
        return made

    def _launch(
        self, blocks: list[Any], numbers: Sequence[Any], shifts: dict[int, int], written: list[Any]
    ) -> None:
        queue, launches, packed = self.device.queue, self._plan.launches, self._packed
        if self._numbers or shifts is not self._shifts:
            scalars = self._scalars.copy()
            for place, entry in self._numbers:
                scalars[place] = numbers[entry]
            packed = [execute.pack(launch, scalars, shifts) for launch in launches]
        try:
            for launch, struct in zip(launches, packed):
                execute.start(launch, queue, blocks, struct, shifts)
        except BaseException as error:
            for storage in written:
                storage.failure = RuntimeError(f"an operator was stopped by {error!r}")
            raise
        queue.submit()


def _binding(
    array: Parameter | Result, position: int, buffer: int, is_scalar: bool, is_written: bool
) -> _Binding:
    quantized = array.dtype if hasattr(array.dtype, "zero_point") else None
    return _Binding(position, buffer, array.form, array.start, quantized, is_scalar, is_written)


def _is_same(dtype: Any, quantized: Any) -> bool:
    """Comparing every channel's scale is slow, and seldom needed."""
    return dtype is quantized or (quantized is not None and dtype == quantized)


def _are_separate(trace: Trace, kept: Sequence[int]) -> bool:
    """Whether each result fills a new storage of its own."""
    return [each.slot for each in trace.results] == kept[: len(trace.results)] and all(
        each.form.layout.nbytes == trace.sizes[each.slot] and each.form.layout.is_injective
        for each in trace.results
    )


def _are_plain(exposed: Sequence[Storage], written: list[Storage]) -> bool:
    """Whether none is protected, out of NumPy's reach on a CPU, or written by another name."""
    return not any(
        each.is_protected
        or (each.device.shares_memory and not each.is_on_host)
        or any(map(each.aliases, written))
        for each in exposed
    )
