"""The values of a graph: versions of storages, and where each finds its inputs."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from clarray._codegen.index import Index, clamped, linear, wrapped
from clarray._engine.step import Step
from clarray._layout import Layout


@dataclass(eq=False)
class Buffer:
    number: int
    nbytes: int
    writers: list[Node] = field(default_factory=list)
    """Those that write it in place, in program order."""


class Scalar(NamedTuple):
    number: int


class _Axis(NamedTuple):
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


Inputs: TypeAlias = list[Contents | Scalar | None]
"""What a step reads. None stands for an iota."""


@dataclass(eq=False, kw_only=True)
class Node(Contents):
    """The version that a step makes."""

    step: Step
    inputs: Inputs
    is_whole: bool
    """Whether it alone fills a buffer of its own, so that readers may recompute it instead."""
    origin: int
    """The number of the instruction that it comes from."""
    prior: Contents | None = None
    """The version that shows through where it does not write."""
    stays_apart: bool = False
    """Whether it must be complete before its reader starts."""

    @cached_property
    def _axes(self) -> tuple[list[_Axis], list[int]]:
        """The output's axes, outermost first, rising and merged, and the inputs' first offsets."""
        step = self.step
        starts = [layout.offset for layout in step.inputs]
        axes: list[_Axis] = []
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
            axis = _Axis(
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
