"""Decides which nodes are stored, and in which kernels the rest are computed.

It walks the graph backwards, so it meets a node knowing every place where the node is wanted. The
node is then computed in those places, if that is legal and pays. Otherwise it is stored: by one of
those kernels, by a sibling, or by a kernel of its own. A node that nothing wants is dropped.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from clarray._codegen.generate import schedule_for
from clarray._codegen.index import Index
from clarray._dtypes import DType, real_part
from clarray._engine.graph import Graph
from clarray._engine.group import Group, frame_of, loop_extents, offset_in, reduced_axes
from clarray._engine.nodes import Contents, Node
from clarray._engine.step import SHORT_AXIS
from clarray._layout import Shape, may_overlap
from clarray._target import Target

# Storing an element and loading it again costs about as much as this many additions.
_STORE_COST = 14
# Limits on one kernel. Build time grows faster than size, and 40 pointers fit any device's
# arguments with room to spare.
_MAX_SIZE = 400
_MAX_BUFFERS = 40
# Each pass recomputes what it needs of the earlier ones.
_MAX_BROADCASTS = 4
# How many of the latest groups are searched for a sibling.
_SIBLING_SEARCH = 8
# What a gather or a call wants of its source: not known elements, but the memory.
_BYTES = np.dtype("V1")


class Demand(NamedTuple):
    group: Group
    offset: Index
    dtype: DType


class Estimate(NamedTuple):
    """What a forward look tells of a node, before anything is placed."""

    cost: int
    """Of one element, with those of its inputs that are likely to be computed in the same place."""
    row_extents: Shape
    """If it is a function of reductions, the extents that they loop over."""
    ancestry: int
    """A bit for each version that it descends from."""


def fuse(graph: Graph, target: Target) -> list[Group]:
    """The groups that compute what must be stored, in the order in which they run."""
    return _Fusion(graph, target).run()


def element_offset(node: Node, dtype: DType, offset: Index) -> Index | None:
    """The offset of the node's element that a read finds, whole or as a part of a complex one."""
    own = node.step.out.dtype
    if dtype == own:
        return offset
    if dtype == real_part(own):
        return Index(offset.constant - offset.constant % own.itemsize, offset.terms)
    return None


class _Fusion:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.graph = graph
        self.target = target
        self.groups: list[Group] = []
        self.stored_by: dict[Node, Group] = {}
        self.demands: defaultdict[Contents, dict[Demand, int]] = defaultdict(dict)
        """For each version, where it is wanted, and through how many broadcasts."""
        self.estimates = _estimate(graph)

    def run(self) -> list[Group]:
        for node in reversed(self.graph.nodes):
            if node.must_store or self.demands[node]:
                self._place(node)
        return self.groups[::-1]

    def _place(self, node: Node) -> None:
        if node.step.callee is not None:
            self._place_call(node)
            return
        if node.is_whole and not node.stays_apart:
            wanted = self._wanted(node)
            if wanted is not None:
                if not node.must_store and self._try_inline(node, wanted):
                    return
                if self._try_store_in_reader(node, wanted):
                    return
            if self._try_store_in_sibling(node):
                return
        group, offset = Group.around(node)
        self.groups.append(group)
        if node.is_whole:
            self._compute(node, group, {offset: 0})
        else:
            axes = group.variables
            shape = node.step.shape
            inputs = [layout._replace(shape=shape) for layout in node.step.inputs]
            self._add_task(node, group, offset, [offset_in(each, axes) for each in inputs], 0)
        self._store(node, group, offset)

    def _place_call(self, node: Node) -> None:
        group = Group(node.time, call=node)
        self.groups.append(group)
        for source, _ in node.array_inputs():
            self.demands[source][Demand(group, Index(), _BYTES)] = 0
        self._store(node, group, Index())

    def _wanted(self, node: Node) -> dict[Group, dict[Index, int]] | None:
        """The node's elements that each group wants; None if a read makes sense only as bytes."""
        wanted: defaultdict[Group, dict[Index, int]] = defaultdict(dict)
        for (group, offset, dtype), broadcasts in self.demands[node].items():
            element = element_offset(node, dtype, offset)
            if element is None:
                return None
            wanted[group][element] = max(broadcasts, wanted[group].get(element, 0))
        return wanted

    def _try_inline(self, node: Node, wanted: dict[Group, dict[Index, int]]) -> bool:
        if not all(self._can_compute(node, *place) for place in wanted.items()):
            return False
        if not self._pays(node, wanted):
            return False
        for group, offsets in wanted.items():
            self._compute(node, group, offsets)
        return True

    def _try_store_in_reader(self, node: Node, wanted: dict[Group, dict[Index, int]]) -> bool:
        if not wanted:
            return False
        group = min(wanted, key=lambda group: group.time)
        offsets = wanted[group]
        if group.time >= self._next_write(node) or not self._can_compute(node, group, offsets):
            return False
        if not self._pays(node, {group: offsets}):
            return False
        covering = [offset for offset in offsets if group.covers(offset, node)]
        if covering:
            self._compute(node, group, offsets)
            self._store(node, group, covering[0])
        return bool(covering)

    def _try_store_in_sibling(self, node: Node) -> bool:
        """Join a kernel over the same domain that reads some of the same arrays."""
        deadline = min([self._next_write(node)] + [each.group.time for each in self.demands[node]])
        for group in reversed(self.groups[-_SIBLING_SEARCH:]):
            if group.time < deadline and group.ancestry & self.estimates[node].ancestry:
                for offset in self._offsets_in(group, node):
                    if group.covers(offset, node) and self._can_compute(node, group, {offset: 0}):
                        self._compute(node, group, {offset: 0})
                        self._store(node, group, offset)
                        return True
        return False

    def _offsets_in(self, group: Group, node: Node) -> Iterator[Index]:
        step = node.step
        if (axes := group.frames.get(frame_of(step.out))) is not None:
            yield offset_in(step.out, axes)
        if loop_extents(step) and (axes := group.frames.get(frame_of(step.inputs[0]))):
            stretched = step.out.broadcast_to(step.shape)
            offset = offset_in(stretched, axes)
            if self._can_compute(node, group, {offset: 0}):
                # Any kernel can take a reduction's loop, but only then can it store the result.
                group.claim_inner(offset, loop_extents(step))
                yield offset

    # Is it legal?

    def _can_compute(self, node: Node, group: Group, offsets: dict[Index, int]) -> bool:
        buffers = len(group.operands) + len(group.outputs) + len(node.inputs)
        if group.size + len(offsets) > _MAX_SIZE or buffers > _MAX_BUFFERS:
            return False
        extents = loop_extents(node.step)
        if extents and len({group.looped(offset.variables) for offset in offsets}) > 1:
            return False
        for offset, broadcasts in offsets.items():
            starts = node.input_offsets(offset)
            if starts is None or not self._inputs_last(node, group, starts):
                return False
            if extents and not self._can_loop(node, group, offset, broadcasts):
                return False
        return True

    def _can_loop(self, node: Node, group: Group, offset: Index, broadcasts: int) -> bool:
        """A reduction that is shared among tiles is not known until its kernel has ended."""
        if group.inner_for(offset, loop_extents(node.step)) is None or broadcasts > _MAX_BROADCASTS:
            return False
        is_wide = group.has_wide_reduction or self._is_wide(node)
        return not (is_wide and (broadcasts or group.has_later_pass))

    def _inputs_last(self, node: Node, group: Group, starts: list[Index]) -> bool:
        """Whether what the node reads is still in memory when the group runs."""
        for source, layout, start in zip(node.inputs, node.step.reads, starts):
            if not isinstance(source, Contents):
                continue
            for writer in source.buffer.writers:
                if writer.time <= node.time or writer not in self.stored_by:
                    continue
                if writer.time > group.time:
                    break
                out = writer.step.out
                is_own_element = (
                    node.step.reduced is None
                    and layout is not node.step.gathered
                    and group.outputs.get(writer) == start
                    and out.dtype == layout.dtype
                )
                if not is_own_element and may_overlap(layout, out):
                    return False
        return True

    def _next_write(self, node: Node) -> int:
        """When the node's buffer is first updated in place."""
        later = (writer.time for writer in node.buffer.writers if writer in self.stored_by)
        return next(later, len(self.graph.nodes))

    def _is_wide(self, node: Node) -> bool:
        step = node.step
        long_axes = [axis for axis in step.inputs[0].order if step.shape[axis] > SHORT_AXIS]
        is_columnwise = bool(long_axes) and long_axes[-1] not in reduced_axes(step)
        length = prod(loop_extents(step))
        needs_split = schedule_for(self.target).needs_split
        return needs_split(step.out.size, length, is_columnwise, self.target)

    # Does it pay?

    def _pays(self, node: Node, wanted: dict[Group, dict[Index, int]]) -> bool:
        size = node.step.out.size
        cost, row_extents, _ = self.estimates[node]
        if loop_extents(node.step) and len(wanted) > 1:
            return False  # Two kernels might add in different orders and disagree.
        evaluations = 0
        for group, offsets in wanted.items():
            offset = next(iter(offsets))
            if row_extents and not group.inner and group.inner_for(offset, row_extents):
                # The reductions behind this node will make it a value per row.
                evaluations += size * len(offsets)
            elif size == 1 and cost <= 2 * _STORE_COST:
                evaluations += 1  # The same for every element, so computed outside the loops.
            else:
                evaluations += group.evaluations(offsets)
        if loop_extents(node.step):
            return evaluations <= size
        return (evaluations - size) * (cost - 1) <= _STORE_COST * size

    # Placing

    def _compute(self, node: Node, group: Group, offsets: dict[Index, int]) -> None:
        group.operands.discard(node)
        for offset, broadcasts in offsets.items():
            starts = node.input_offsets(offset)
            assert starts is not None
            self._add_task(node, group, offset, starts, broadcasts)
            if loop_extents(node.step):
                group.has_wide_reduction |= self._is_wide(node)
                group.has_later_pass |= broadcasts > 0

    def _add_task(
        self, node: Node, group: Group, offset: Index, starts: list[Index], broadcasts: int
    ) -> None:
        task = group.add_task(node, offset, starts)
        own = group.looped(offset.variables)
        if loop_extents(node.step):
            own = own.union(group.inner)
        for offsets in task.operands:
            for source, layout, at in zip(node.inputs, node.step.reads, offsets):
                if isinstance(source, Contents):
                    group.operands.add(source)
                    dtype = _BYTES if layout is node.step.gathered else layout.dtype
                    demands, demand = self.demands[source], Demand(group, at, dtype)
                    count = broadcasts + (not own <= at.variables)
                    demands[demand] = max(count, demands.get(demand, 0))

    def _store(self, node: Node, group: Group, offset: Index) -> None:
        group.outputs[node] = offset
        group.ancestry |= self.estimates[node].ancestry
        self.stored_by[node] = group
        if node.prior is not None:
            node.prior.must_store = True


def _estimate(graph: Graph) -> dict[Contents, Estimate]:
    patterns: defaultdict[Contents, set[object]] = defaultdict(set)
    for node in graph.nodes:
        for source, layout in node.array_inputs():
            patterns[source].add(
                (layout.broadcast_to(layout.shape), node.step.cycles, node.step.window)
            )
    estimates: dict[Contents, Estimate] = {}
    for node in graph.nodes:
        step = node.step
        cost, row_extents, ancestry = step.op.cost, loop_extents(step), 1 << node.buffer.number
        for source, _ in node.array_inputs():
            known = estimates.get(source) or Estimate(1, (), 1 << source.buffer.number)
            is_inlined = (
                isinstance(source, Node)
                and source.is_whole
                and not (source.must_store or source.stays_apart)
                and (len(patterns[source]) - 1) * (known.cost - 1) <= _STORE_COST
            )
            is_hoisted = isinstance(source, Node) and source.step.out.size == 1 < step.out.size
            cost += known.cost if is_inlined and not is_hoisted else 1
            ancestry |= known.ancestry
            if isinstance(source, Node) and source.step.out.size == step.out.size:
                row_extents = row_extents or known.row_extents
        if step.reduced is not None:
            cost *= prod(step.shape[axis] for axis in step.reduced)
        estimates[node] = Estimate(min(cost, 1 << 20), row_extents, ancestry)
    return estimates
