"""From a tape's structure to the kernels that run it, and the life of each buffer."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

from clarray._codegen.arguments import Kernel
from clarray._codegen.generate import generate
from clarray._codegen.nest import Nest
from clarray._engine.fusion import fuse
from clarray._engine.graph import Graph
from clarray._engine.group import Group
from clarray._engine.lowering import lower
from clarray._engine.nodes import Node
from clarray._engine.step import HostFunction, Instruction, LibraryFunction, Slots
from clarray._layout import Layout
from clarray._runtime.timeline import timed
from clarray._target import Target

_PLANS_KEPT = 512
_NAMED_STEPS = 5


class FunctionCall(NamedTuple):
    function: HostFunction | LibraryFunction
    buffers: tuple[int, ...]
    layouts: tuple[Layout, ...]


class About(NamedTuple):
    """What a profile tells of a launch."""

    name: str
    origins: list[int]
    """The numbers of the instructions that it works for, in order."""
    nbytes: int
    """Read and written, were each cached after its first use."""


@dataclass(eq=False)
class Launch:
    task: Kernel | FunctionCall
    writes: tuple[int, ...]
    starts: tuple[int, ...]
    """For each of the task's buffers, the byte that it takes to be the first."""
    about: About = field(default=About("kernel", [], 0))
    takeovers: dict[int, int] = field(default_factory=dict)
    """New buffers that use the memory of one which this kernel is the last to read."""
    suits_any_data: bool = False
    """Whether it is safe on inputs that nothing has checked. A scatter or a user's code is not."""
    acquires: list[int] = field(default_factory=list)
    """Buffers that nothing has used before, in order."""
    releases: list[int] = field(default_factory=list)
    """Buffers that nothing needs afterwards."""

    @cached_property
    def packed_starts(self) -> bytes:
        return struct.pack(f"{len(self.starts)}q", *self.starts)


class Plan(NamedTuple):
    launches: tuple[Launch, ...]
    buffer_sizes: tuple[int, ...]
    slots: int
    """So many buffers, the first, are those that the slots' storages had before the tape."""
    results: tuple[tuple[int, int], ...]
    """Each slot that is written and alive, and the buffer that it ends with."""


@lru_cache(_PLANS_KEPT)
def plan(instructions: tuple[Instruction, ...], slots: Slots, target: Target) -> Plan:
    with timed("plan", "fusing and writing kernels"):
        return _plan(Graph(instructions, slots), slots, target)


def _plan(graph: Graph, slots: Slots, target: Target) -> Plan:
    sizes = [buffer.nbytes for buffer in graph.buffers]
    alive = {slot: graph.latest[slot] for slot in slots.alive}.items()
    kept = {version.buffer.number for _, version in alive}.union(slots.exposed)
    groups = fuse(graph, target)
    stages = [group.call or lower(group) for group in groups]
    last_stage = {buffer: stage for stage in stages for buffer in _buffers_of(stage)}

    launches: list[Launch] = []
    for group, stage in zip(groups, stages):
        if isinstance(stage, Node):
            launches += _call_launches(stage, sizes)
        else:
            dying = [b for b in _buffers_of(stage) if last_stage[b] is stage and b not in kept]
            launches += _nest_launches(group, stage, dying, sizes, target)
    first_users = {b: each for each in launches[::-1] for b in each.task.buffers}
    for buffer in sorted(first_users):
        first_users[buffer].acquires.append(buffer)
    for buffer, launch in {b: each for each in launches for b in each.task.buffers}.items():
        if buffer not in kept:
            launch.releases.append(buffer)
    results = tuple((n, version.buffer.number) for n, version in alive if version.time >= 0)
    return Plan(tuple(launches), tuple(sizes), len(slots.sizes), results)


def _buffers_of(stage: Node | Nest) -> list[int]:
    if isinstance(stage, Nest):
        return list(dict.fromkeys(access.buffer for access in stage.accesses()))
    return [source.buffer.number for source, _ in stage.array_inputs()] + [stage.buffer.number]


def _call_launches(node: Node, sizes: list[int]) -> Iterator[Launch]:
    callee, buffers = node.step.callee, _buffers_of(node)
    layouts = (*node.step.inputs, node.step.out)
    assert callee is not None
    if isinstance(callee, HostFunction | LibraryFunction):
        about = About(callee.name, [node.origin], sum(layout.nbytes for layout in layouts))
        call = FunctionCall(callee, tuple(buffers), layouts)
        yield Launch(call, (buffers[-1],), (0,) * len(buffers), about)
        return
    starts = [layout.offset for layout in layouts] + [0] * len(callee.scratch)
    buffers += range(len(sizes), len(sizes) + len(callee.scratch))
    sizes += callee.scratch
    lengths = [*(layout.nbytes for layout in layouts), *callee.scratch]
    for kernel in callee.kernels:
        placed = kernel._replace(buffers=tuple(buffers[n] for n in kernel.buffers))
        writes = tuple(buffers[len(node.inputs) :])
        about = About(callee.name, [node.origin], sum(lengths[n] for n in set(kernel.buffers)))
        own_starts = tuple(starts[n] for n in kernel.buffers)
        yield Launch(placed, writes, own_starts, about, {}, callee.suits_any_data)


def _nest_launches(
    group: Group, nest: Nest, dying: list[int], sizes: list[int], target: Target
) -> Iterator[Launch]:
    read = {access.buffer for access in nest.accesses() if not access.is_store}
    outputs = [node.buffer.number for node in group.outputs]
    fresh = [node.buffer.number for node in group.outputs if node.is_whole]
    takeovers = _takeovers(nest, fresh, [b for b in dying if b not in outputs], sizes)
    nest.overwritten = frozenset((*takeovers, *read))
    kernels = list(generate(nest, target, sizes))
    nodes = [task.node for task in reversed(group.tasks)]
    names = list(dict.fromkeys(map(_name_of, nodes)))
    name = ", ".join(
        names if len(names) <= _NAMED_STEPS else [*names[: _NAMED_STEPS - 1], "...", names[-1]]
    )
    origins, traffic = sorted({node.origin for node in nodes}), _traffic(nest, sizes)
    last_reader = {buffer: kernel for kernel in kernels for buffer in kernel.buffers}
    for kernel in kernels:
        own = {
            b: donor
            for b, donor in takeovers.items()
            if b in kernel.buffers and last_reader[donor] is kernel
        }
        about = About(name, origins, sum(traffic.get(b, sizes[b]) for b in kernel.buffers))
        writes = tuple(b for b in kernel.buffers if b in outputs or b not in read)
        starts = (0,) * len(kernel.buffers)
        yield Launch(kernel, writes, starts, about, own, not nest.has_user_code)


def _name_of(node: Node) -> str:
    is_by_ufunc = node.step.reduced is not None and len(node.inputs) == 1
    return node.step.op.name + ".reduce" * is_by_ufunc


def _traffic(nest: Nest, sizes: list[int]) -> dict[int, int]:
    touched: Counter[tuple[int, bool]] = Counter()
    for access in nest.accesses():
        variables = nest.outer + nest.inner if access.is_gathered else access.at.variables
        count = prod(var.extent for var in variables)
        touched[access.buffer, access.is_store] += count * access.dtype.itemsize
    return {
        b: min(touched[b, False], sizes[b]) + min(touched[b, True], sizes[b]) for b, _ in touched
    }


def _takeovers(nest: Nest, fresh: list[int], dying: list[int], sizes: list[int]) -> dict[int, int]:
    """A result may overwrite a dying input of which each step reads just what it then writes."""
    touched: dict[int, set[object]] = {}
    for access in nest.accesses():
        touched.setdefault(access.buffer, set()).add((access.at, access.dtype.itemsize))
    takeovers: dict[int, int] = {}
    for buffer in fresh:
        for donor in dying:
            is_free = donor not in takeovers.values()
            if is_free and sizes[donor] == sizes[buffer] and touched[donor] <= touched[buffer]:
                takeovers[buffer] = donor
                break
    return takeovers
