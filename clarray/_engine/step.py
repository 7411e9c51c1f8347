"""One operation as the tape holds it: what it does, and to which views, but not to whose."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import NamedTuple, TypeAlias

from clarray._codegen.handwritten import Procedure
from clarray._dtypes import DType
from clarray._layout import Layout, Shape
from clarray._ops import Op

SCALAR = -1
"""In place of a storage's slot: the operand is the tape's next scalar."""
IOTA = -2
"""In place of a storage's slot: each element of the operand is its own address."""
SHORT_AXIS = 8
"""Axes up to this long are unrolled."""


class HostFunction(NamedTuple):
    """NumPy's part in a tape, on a device that works in host memory."""

    name: str
    run: Callable[..., object]
    """Takes an ndarray over each input, and last one over the output."""


class LibraryFunction(NamedTuple):
    """Queues another library's kernels."""

    name: str
    run: Callable[..., object]
    """Takes the queue, and a block and a start in it for each input and last for the output."""


class Window(NamedTuple):
    """The box in a step's domain outside which it keeps what was there."""

    origin: Shape
    shape: Shape
    is_inside: tuple[bool, ...]
    """For each input, whether it spans only the box, so that it is read at the nearest point."""


Callee: TypeAlias = Procedure | HostFunction | LibraryFunction


@dataclass(frozen=True, eq=False)
class Step:
    """Steps come from caches, so that a tape's structure is quick to hash by their identities."""

    op: Op
    shape: Shape
    """The domain, to which every input is broadcast."""
    inputs: tuple[Layout, ...]
    operand_dtypes: tuple[DType, ...]
    """What the inputs are cast to."""
    result_dtype: DType
    """What `op` gives, before the cast to the output's dtype."""
    out: Layout
    """It has the domain's rank, with extent 1 on reduced axes."""
    reduced: tuple[int, ...] | None = None
    """The axes of a reduction."""
    cycles: tuple[tuple[int, int], ...] | None = None
    """A shift and a period for each axis: the inputs are read at (coordinate + shift) % period."""
    gathered: Layout | None = None
    """For a gather: all that it may read. The second input moves each read of the first within
    this view, in real numbers, and the third and fourth bound how far."""
    callee: Callee | None = None
    """What does a step that can't be fused. Its inputs are not broadcast."""
    is_update: bool = False
    """Whether the callee needs what the output held before."""
    window: Window | None = None
    touched: int | None = None
    """The most elements that an update writes, where that is known."""
    size: int = field(init=False)
    """How much work it is, in elements."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", prod(self.shape) if self.touched is None else self.touched)

    @property
    def reads(self) -> tuple[Layout, ...]:
        """The view that each input may touch."""
        return self.inputs if self.gathered is None else (self.gathered, *self.inputs[1:])

    def moved(self, starts: tuple[int, ...]) -> Step:
        """With each input, and last the output, so many bytes further on."""
        *inputs, out = map(Layout.moved, (*self.inputs, self.out), starts)
        gathered = self.gathered and self.gathered.moved(starts[0])
        return replace(self, inputs=tuple(inputs), out=out, gathered=gathered)

    @cached_property
    def lows(self) -> tuple[int, ...]:
        """The first byte of each input's view, and last of the output's."""
        return tuple(layout.span[0] for layout in (*self.reads, self.out))

    @cached_property
    def fingerprint(self) -> int:
        """Tells most kinds of step apart, alike in every process and for every size."""
        return zlib.crc32(f"{self.op.name}{self.operand_dtypes}{len(self.shape)}".encode())


Instruction: TypeAlias = tuple[Step, int, tuple[int, ...], tuple[int, ...]]
"""A step, the slot of the storage that it writes, the slots of its inputs, and the bytes by which
to move the step's views, unless all are 0."""


class Slots(NamedTuple):
    """What the planner knows of a tape's storages."""

    sizes: tuple[int, ...]
    filled: tuple[int, ...]
    """Those that have contents to begin with."""
    alive: tuple[int, ...]
    """Those whose contents are wanted afterwards."""
    exposed: tuple[int, ...] = ()
    """Those that must keep their memory."""
