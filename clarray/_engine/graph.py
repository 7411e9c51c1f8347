"""Turns a tape, where storages change, into a graph of values that don't.

Each write makes a new version of its storage. One that replaces the whole storage starts a new
buffer, so earlier readers are undisturbed. Any other is made in place, and must wait for them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from clarray import _ops as ops
from clarray._codegen.index import Index, clamped, linear, wrapped
from clarray._dtypes import BOOL
from clarray._engine.pasting import pasted
from clarray._engine.step import IOTA, SCALAR, Instruction, Step
from clarray._layout import Layout, dense, gaps, may_overlap


class Slots(NamedTuple):
    """What the planner knows of a tape's storages."""

    sizes: tuple[int, ...]
    filled: tuple[int, ...]
    """Those that have contents to begin with."""
    alive: tuple[int, ...]
    """Those whose contents are wanted afterwards."""
    exposed: tuple[int, ...] = ()
    """Those that must keep their memory."""


@dataclass(eq=False)
class Buffer:
    number: int
    nbytes: int
    writers: list[Node] = field(default_factory=list)
    """Those that write it in place, in program order."""


class Scalar(NamedTuple):
    number: int


class Axis(NamedTuple):
    extent: int
    stride: int
    input_strides: tuple[int, ...]
    cycle: tuple[int, int] | None
    window: tuple[int, int] | None


@dataclass(eq=False)
class Contents:
    """A version of a storage. A plain one is what the storage held before the tape."""

    buffer: Buffer
    time: int
    must_store: bool = False


@dataclass(eq=False, kw_only=True)
class Node(Contents):
    """The version that a step makes."""

    step: Step
    inputs: list[Contents | Scalar | None]
    """None stands for an iota."""
    is_whole: bool
    """Whether it alone fills a buffer of its own, so that readers may recompute it instead."""
    origin: int
    """The number of the instruction that it comes from."""
    prior: Contents | None = None
    """The version that shows through where it does not write."""
    stays_apart: bool = False
    """Whether it must be complete before its reader starts."""

    @cached_property
    def _axes(self) -> tuple[list[Axis], list[int]]:
        """The output's axes, outermost first, rising and merged, and the inputs' first offsets."""
        step = self.step
        starts = [layout.offset for layout in step.inputs]
        axes: list[Axis] = []
        for number in step.out.order:
            extent, stride = step.out.shape[number], step.out.strides[number]
            if extent == 1:
                continue
            strides = [layout.strides[number] for layout in step.inputs]
            if stride < 0:
                starts = [start + (extent - 1) * own for start, own in zip(starts, strides)]
                strides = [-own for own in strides]
            cycle = (
                step.cycles[number] if step.cycles and step.cycles[number] != (0, extent) else None
            )
            box = step.window and (step.window.origin[number], step.window.shape[number])
            axis = Axis(
                extent, abs(stride), tuple(strides), cycle, None if box == (0, extent) else box
            )
            run = tuple(own * extent for own in strides)
            if axes and axes[-1][2:] == (run, None, None) and axis[3:] == (None, None):
                axis = axis._replace(extent=extent * axes.pop().extent)
            axes.append(axis)
        return axes, starts

    def input_offsets(self, offset: Index) -> list[Index] | None:
        """Where a whole node's inputs lie for its elements at `offset`; None if not linearly."""
        axes, starts = self._axes
        terms, rest = list(offset.terms), offset.constant
        coordinates, nearest = [], []
        for extent, stride, _, cycle, box in axes:
            own = tuple((atom, step // stride) for atom, step in terms if step % stride == 0)
            terms = [term for term in terms if term[1] % stride]
            first, rest = divmod(rest, stride)
            coordinate = Index(first, own)
            least, greatest = coordinate.bounds
            if least < 0 or greatest >= extent:
                return None
            coordinates.append(
                wrapped(Index(first + cycle[0], own), cycle[1]) if cycle else coordinate
            )
            nearest.append(clamped(Index(first - box[0], own), box[1]) if box else coordinate)
        if terms or rest:
            return None
        window = self.step.window
        return [
            linear(
                start,
                zip(
                    nearest if window and window.is_inside[n] else coordinates,
                    (axis.input_strides[n] for axis in axes),
                ),
            )
            for n, start in enumerate(starts)
        ]

    def array_inputs(self) -> list[tuple[Contents, Layout]]:
        pairs = zip(self.inputs, self.step.inputs)
        return [(source, layout) for source, layout in pairs if isinstance(source, Contents)]


class Graph:
    def __init__(self, instructions: Sequence[Instruction], slots: Slots) -> None:
        self.nodes: list[Node] = []
        self.buffers: list[Buffer] = []
        """The first ones are those that the slots' storages had before the tape."""
        self.latest = [Contents(self._new_buffer(nbytes), -1) for nbytes in slots.sizes]
        """For each slot, its last version."""
        self._reads: dict[Contents, frozenset[tuple[Contents, Layout]]] = {}
        """What each node reads, itself or through nodes that may be fused into it."""

        fills = [_fills(step, slots.sizes[slot]) for step, slot, _, _ in instructions]
        last_fill = {slot: n for n, (_, slot, _, _) in enumerate(instructions) if fills[n]}
        self._has_updates = not all(fills) or bool(slots.exposed)
        scalars = self._origin = 0
        for number, (step, slot, input_slots, starts) in enumerate(instructions):
            step, self._origin = step.moved(starts) if starts else step, number
            inputs: list[Contents | Scalar | None] = []
            for source in input_slots:
                if source == SCALAR:
                    inputs.append(Scalar(scalars))
                    scalars += 1
                else:
                    inputs.append(None if source == IOTA else self.latest[source])
            is_exposed = slot in slots.exposed
            if step.is_update:
                node = self._write(step, inputs, self.latest[slot].buffer, self.latest[slot])
            elif not fills[number]:
                prior, is_blank = self.latest[slot], slot not in slots.filled
                whole = None if is_exposed else self._paste(step, inputs, prior, is_blank)
                node = whole or self._update(step, inputs, prior.buffer, prior, not is_exposed)
            elif is_exposed and last_fill[slot] == number:
                node = self._update(step, inputs, self.buffers[slot], None, may_move=False)
            else:
                node = self._define(step, inputs)
            self.latest[slot] = node
        for slot in slots.alive:
            self.latest[slot].must_store = True

    def _new_buffer(self, nbytes: int) -> Buffer:
        self.buffers.append(Buffer(len(self.buffers), nbytes))
        return self.buffers[-1]

    def _define(self, step: Step, inputs: list[Contents | Scalar | None]) -> Node:
        buffer = self._new_buffer(step.out.nbytes)
        node = Node(
            buffer, len(self.nodes), step=step, inputs=inputs, is_whole=True, origin=self._origin
        )
        self.nodes.append(node)
        if step.callee is not None:
            node.stays_apart = True
        elif self._has_updates:
            self._reads[node] = self._all_reads(step, inputs)
        return node

    def _all_reads(
        self, step: Step, inputs: list[Contents | Scalar | None]
    ) -> frozenset[tuple[Contents, Layout]]:
        found: set[tuple[Contents, Layout]] = set()
        for source, layout in zip(inputs, step.reads):
            if isinstance(source, Contents):
                found.add((source, layout))
                found.update(self._reads.get(source, ()))
        # Reads far back are surely behind a kernel boundary, and keeping them is quadratic.
        return frozenset(sorted(found, key=lambda read: -read[0].time)[:_REMEMBERED_READS])

    def _is_stencil(
        self, step: Step, inputs: list[Contents | Scalar | None], buffer: Buffer
    ) -> bool:
        """Whether, done in place, it would overwrite what it still has to read."""
        out = step.out
        direct = [pair for pair in zip(inputs, step.inputs) if isinstance(pair[0], Contents)]
        return any(
            isinstance(source, Contents)
            and source.buffer is buffer
            and layout != out.broadcast_to(out.shape)
            and may_overlap(layout, out)
            for source, layout in (*direct, *self._all_reads(step, inputs))
        )

    def _paste(
        self, step: Step, inputs: list[Contents | Scalar | None], prior: Contents, is_blank: bool
    ) -> Node | None:
        """A partial write as a whole one, unless it is as well done in place."""
        has_prior = not is_blank or isinstance(prior, Node)
        maker = prior if isinstance(prior, Node) and prior.is_whole else None
        if step.out.dtype == BOOL and has_prior and not (maker and _makes_bools(maker)):
            return None  # The bytes around it may hold more than 1, which a bool can't carry over.
        may_be_fused = not has_prior or (maker is not None and not maker.stays_apart)
        if not (may_be_fused or self._is_stencil(step, inputs, prior.buffer)):
            return None
        overwritten = step.out.broadcast_to(step.out.shape)
        own = [x is prior and layout == overwritten for x, layout in zip(inputs, step.inputs)]
        whole = pasted(step, prior.buffer.nbytes, own, has_prior)
        if whole is None:
            return None
        return self._define(
            whole, [*inputs, prior, *[None] * len(whole.inputs)][: len(whole.inputs)]
        )

    def _update(
        self,
        step: Step,
        inputs: list[Contents | Scalar | None],
        buffer: Buffer,
        prior: Contents | None,
        may_move: bool,
    ) -> Node:
        """A write in place. A stencil takes a detour."""
        out = step.out
        is_stencil = self._is_stencil(step, inputs, buffer)
        if is_stencil and may_move and 2 * out.nbytes > buffer.nbytes:
            # Writing a new buffer and copying the rim moves less than going through a temporary.
            old, prior, buffer = prior, None, self._new_buffer(buffer.nbytes)
            for gap in gaps(out, buffer.nbytes):
                prior = self._write(_copy_step(gap, gap), [old], buffer, prior)
        elif is_stencil:
            layout = dense(out.dtype, out.shape, out.order)
            temporary = self._define(replace(step, out=layout), inputs)
            temporary.must_store = temporary.stays_apart = True
            step, inputs = _copy_step(layout, out), [temporary]
        return self._write(step, inputs, buffer, prior)

    def _write(
        self,
        step: Step,
        inputs: list[Contents | Scalar | None],
        buffer: Buffer,
        prior: Contents | None,
    ) -> Node:
        node = Node(
            buffer,
            len(self.nodes),
            step=step,
            inputs=inputs,
            is_whole=False,
            origin=self._origin,
            prior=prior,
        )
        self.nodes.append(node)
        buffer.writers.append(node)
        return node


_REMEMBERED_READS = 64


def _fills(step: Step, nbytes: int) -> bool:
    """Outputs never overlap themselves, so size alone tells."""
    return step.out.nbytes == nbytes and not step.is_update


def _makes_bools(node: Node) -> bool:
    """Whether each byte that it writes is 0 or 1. A callee may only be moving bytes."""
    return node.step.out.dtype == BOOL and node.step.callee is None


def _copy_step(source: Layout, out: Layout) -> Step:
    return Step(ops.COPY, out.shape, (source,), (out.dtype,), out.dtype, out)
