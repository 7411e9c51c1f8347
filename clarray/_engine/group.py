"""A kernel in the making: its loop variables, and the nodes that it computes and stores."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

from clarray._codegen.index import Index, Var, Wrap, linear, of, strided
from clarray._engine.nodes import Contents, Node
from clarray._engine.step import SHORT_AXIS, Step
from clarray._layout import Layout, Shape

# Short axes are unrolled as long as that makes no more than this many copies.
MAX_UNROLL = 16

Frame: TypeAlias = tuple[Shape, Shape]
"""The extents above 1 of an array, and their order in memory."""


class Task(NamedTuple):
    """Computing a node's elements at `offset`."""

    node: Node
    offset: Index
    operands: list[list[Index]]
    """The offsets of its inputs: one list, or one for each item of an unrolled reduction."""


def reduced_axes(step: Step) -> list[int]:
    """The axes that a step reduces, less those of extent 1, outermost in memory first."""
    return [a for a in step.inputs[0].order if a in (step.reduced or ()) and step.shape[a] > 1]


def loop_extents(step: Step) -> Shape:
    """The extents that a step reduces in a loop; none for a map or an unrolled reduction."""
    if step.reduced is None:
        return ()
    extents = tuple(step.shape[axis] for axis in reduced_axes(step))
    length = prod(extents)
    return () if length == 1 or length <= SHORT_AXIS < step.out.size else extents


def frame_of(layout: Layout) -> Frame:
    axes = [axis for axis, extent in enumerate(layout.shape) if extent > 1]
    order = tuple(axes.index(axis) for axis in layout.order if axis in axes)
    return tuple(layout.shape[axis] for axis in axes), order


def offset_in(layout: Layout, variables: Iterable[Var]) -> Index:
    """The offset of the element whose coordinates, on axes longer than 1, are `variables`."""
    strides = [stride for extent, stride in zip(layout.shape, layout.strides) if extent > 1]
    return strided(layout.offset, variables, strides)


@dataclass(eq=False)
class Group:
    time: int
    """Groups run in this order. It is the time of the last node that the group stores."""
    variables: list[Var] = field(default_factory=list)
    inner: tuple[Var, ...] = ()
    short: set[Var] = field(default_factory=set)
    frames: dict[Frame, list[Var]] = field(default_factory=dict)
    """The variables that run over the axes of arrays with these frames."""
    tasks: list[Task] = field(default_factory=list)
    """Latest first."""
    outputs: dict[Node, Index] = field(default_factory=dict)
    operands: set[Contents] = field(default_factory=set)
    """What its tasks read and it does not compute."""
    ancestry: int = 0
    has_wide_reduction: bool = False
    has_later_pass: bool = False
    call: Node | None = None
    """Set if it is no loop nest, but this one node's callee."""

    @classmethod
    def around(cls, node: Node) -> tuple[Group, Index]:
        """A group whose domain is this node's, and the offset of the node's output in it."""
        group = cls(node.time)
        out = node.step.out
        axes = group.new_variables(extent for extent in out.shape if extent > 1)
        group.frames[frame_of(out)] = axes
        if extents := loop_extents(node.step):
            group.inner = tuple(group.new_variables(extents))
        if any(var.extent > SHORT_AXIS for var in group.variables):
            copies = 1
            for var in sorted(axes, key=lambda var: var.extent):
                copies *= var.extent
                if var.extent <= SHORT_AXIS and copies <= MAX_UNROLL:
                    group.short.add(var)
        return group, offset_in(out, axes)

    def new_variables(self, extents: Iterable[int]) -> list[Var]:
        added = [Var(len(self.variables) + n, extent) for n, extent in enumerate(extents)]
        self.variables += added
        return added

    @property
    def outer(self) -> list[Var]:
        return [var for var in self.variables if var not in self.inner]

    @property
    def size(self) -> int:
        """About how many values its kernel will have."""
        return len(self.tasks) * prod(var.extent for var in self.short)

    def looped(self, variables: Iterable[Var]) -> frozenset[Var]:
        """Those that are not unrolled."""
        return frozenset(variables).difference(self.short)

    def inner_for(self, offset: Index, extents: Shape) -> tuple[Var, ...] | None:
        """The variables for a loop of these extents that runs once for each element at `offset`.

        Empty if they would be new ones; None if the domain has no such place.
        """
        used = offset.variables
        others = [var for var in self.variables if var not in used]
        if self.inner:
            is_per_row = self.looped(others) == frozenset(self.inner)
            return self.inner if is_per_row and _extents(self.inner) == extents else None
        if not self.looped(others):
            return ()
        for candidates in (others, [var for var in others if var not in self.short]):
            is_stored_once = all(at.variables >= set(candidates) for at in self.outputs.values())
            if is_stored_once and sorted(_extents(candidates)) == sorted(extents):
                return _in_order_of(extents, candidates)
        return None

    def claim_inner(self, offset: Index, extents: Shape) -> None:
        """Settle the inner domain, which `inner_for` has allowed."""
        self.inner = self.inner_for(offset, extents) or tuple(self.new_variables(extents))
        self.short.difference_update(self.inner)

    def evaluations(self, offsets: Iterable[Index]) -> int:
        """How many elements it computes for a node that is wanted at these offsets."""
        distinct = set(offsets)
        if len(distinct) > 1:  # Unrolling may make some of them one.
            short = sorted(self.short)
            points = list(product(*(map(Index, range(var.extent)) for var in short)))
            distinct = {o.substituted(dict(zip(short, at))) for o in distinct for at in points}
        total = 0
        for offset in distinct:
            used = offset.variables
            domain = self.outer if used.isdisjoint(self.inner) else self.variables
            total += prod(var.extent for var in domain if var in used or var not in self.short)
        return total

    def covers(self, offset: Index, node: Node) -> bool:
        """Whether it visits each element of a whole node once at `offset`, and so can store it."""
        if any(isinstance(atom, Wrap) for atom, _ in offset.terms):
            return False
        if self.looped(offset.variables) not in map(self.looped, (self.variables, self.outer)):
            return False
        extents = tuple(atom.extent for atom, _ in offset.terms)
        visited = Layout(node.step.out.dtype, extents, tuple(step for _, step in offset.terms))
        return visited.size == node.step.out.size and visited.is_injective

    def add_task(self, node: Node, offset: Index, starts: list[Index]) -> Task:
        """`starts` are the inputs' offsets; for a reduction, those of the first items."""
        step = node.step
        operands = [starts]
        if step.reduced is not None:
            axes = reduced_axes(step)
            if extents := loop_extents(step):
                self.claim_inner(offset, extents)
                self._add_frame(step, starts[0], axes)
                points = [tuple(map(of, self.inner))]
            else:
                points = list(product(*(map(Index, range(step.shape[axis])) for axis in axes)))
            operands = [
                [
                    linear(0, [(start, 1), *zip(point, (layout.strides[axis] for axis in axes))])
                    for start, layout in zip(starts, step.inputs)
                ]
                for point in points
            ]
        self.tasks.append(Task(node, offset, operands))
        return self.tasks[-1]

    def _add_frame(self, step: Step, start: Index, reduced: list[int]) -> None:
        """Let maps over the array that a reduction reads join its loop."""
        layout = step.inputs[0]
        by_axis = dict(zip(reduced, self.inner))
        for axis, (extent, stride) in enumerate(zip(layout.shape, layout.strides)):
            for var in self.outer:
                if axis not in by_axis and (var.extent, start.coefficient(var)) == (extent, stride):
                    by_axis[axis] = var
        if len(by_axis) == sum(extent > 1 for extent in layout.shape):
            self.frames.setdefault(frame_of(layout), [by_axis[axis] for axis in sorted(by_axis)])


def _extents(variables: Iterable[Var]) -> Shape:
    return tuple(var.extent for var in variables)


def _in_order_of(extents: Shape, variables: list[Var]) -> tuple[Var, ...]:
    unused = list(variables)
    return tuple(unused.pop(_extents(unused).index(extent)) for extent in extents)
