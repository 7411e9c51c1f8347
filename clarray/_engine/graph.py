"""Turns a tape, where storages change, into a graph of values that don't.

Each write makes a new version of its storage. One that replaces the whole storage starts a new
buffer, so earlier readers are undisturbed. Any other is made in place, and must wait for them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from clarray import _ops as ops
from clarray._dtypes import BOOL
from clarray._engine.nodes import Buffer, Contents, Inputs, Node, Scalar
from clarray._engine.pasting import pasted
from clarray._engine.step import IOTA, SCALAR, Instruction, Slots, Step
from clarray._layout import Layout, dense, gaps, may_overlap

# Reads far back are surely behind a kernel boundary, and keeping them all is quadratic.
_REMEMBERED_READS = 64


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
            inputs: Inputs = []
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

    def _define(self, step: Step, inputs: Inputs) -> Node:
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

    def _all_reads(self, step: Step, inputs: Inputs) -> frozenset[tuple[Contents, Layout]]:
        found: set[tuple[Contents, Layout]] = set()
        for source, layout in zip(inputs, step.reads):
            if isinstance(source, Contents):
                found.add((source, layout))
                found.update(self._reads.get(source, ()))
        return frozenset(sorted(found, key=lambda read: -read[0].time)[:_REMEMBERED_READS])

    def _is_stencil(self, step: Step, inputs: Inputs, buffer: Buffer) -> bool:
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

    def _paste(self, step: Step, inputs: Inputs, prior: Contents, is_blank: bool) -> Node | None:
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
        if has_prior:
            iotas = len(whole.inputs) - len(inputs) - 1
            inputs = [*inputs, prior, *[None] * iotas]
        return self._define(whole, inputs)

    def _update(
        self,
        step: Step,
        inputs: Inputs,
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
        inputs: Inputs,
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


def _fills(step: Step, nbytes: int) -> bool:
    """Outputs never overlap themselves, so size alone tells."""
    return step.out.nbytes == nbytes and not step.is_update


def _makes_bools(node: Node) -> bool:
    """Whether each byte that it writes is 0 or 1. A callee may only be moving bytes."""
    return node.step.out.dtype == BOOL and node.step.callee is None


def _copy_step(source: Layout, out: Layout) -> Step:
    return Step(ops.COPY, out.shape, (source,), (out.dtype,), out.dtype, out)
