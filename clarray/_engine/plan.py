"""From a tape's structure to the kernels that run it, and the life of each buffer."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from clarray._codegen.arguments import Kernel
from clarray._codegen.generate import generate
from clarray._codegen.nest import Nest
from clarray._engine.fusion import fuse
from clarray._engine.graph import Graph, Slot
from clarray._engine.group import Group
from clarray._engine.lowering import lower
from clarray._engine.step import Instruction
from clarray._target import Target

_PLANS_KEPT = 512


class Launch(NamedTuple):
    kernel: Kernel
    writes: tuple[int, ...]
    takeovers: dict[int, int]
    """New buffers that use the memory of one which this kernel is the last to read."""
    releases: tuple[int, ...]
    """Buffers that nothing needs afterwards."""


class Plan(NamedTuple):
    launches: tuple[Launch, ...]
    buffer_sizes: tuple[int, ...]
    """The first buffers are those that the slots' storages had before the tape."""
    results: tuple[tuple[int, int], ...]
    """Each slot that is written and alive, and the buffer that it ends with."""


@lru_cache(_PLANS_KEPT)
def plan(
    instructions: tuple[Instruction, ...], slots: tuple[tuple[int, bool, bool], ...], target: Target
) -> Plan:
    about = [Slot(*slot) for slot in slots]
    graph = Graph(instructions, about)
    sizes = [buffer.nbytes for buffer in graph.buffers]
    work: list[tuple[Kernel, Group, Nest | None]] = []
    for group in fuse(graph, target):
        nest = lower(group)
        kernels = list(generate(nest, target, sizes))
        work += [(kernel, group, nest if len(kernels) == 1 else None) for kernel in kernels]

    alive = [(n, graph.latest[n]) for n, slot in enumerate(about) if slot.is_alive]
    kept = {version.buffer.number for _, version in alive}
    kept.update(n for n, slot in enumerate(about) if slot.is_exposed)
    last_use = {buffer: n for n, (kernel, *_) in enumerate(work) for buffer in kernel.buffers}
    launches = []
    for n, (kernel, group, whole_nest) in enumerate(work):
        ending = tuple(b for b in kernel.buffers if last_use[b] == n and b not in kept)
        outputs = {node.buffer.number for node in group.outputs}
        writes = tuple(b for b in kernel.buffers if b in outputs or b >= len(graph.buffers))
        fresh = [node.buffer.number for node in group.outputs if node.is_whole]
        takeovers = _takeovers(whole_nest, fresh, ending, sizes) if whole_nest else {}
        launches.append(Launch(kernel, writes, takeovers, ending))
    results = tuple((n, version.buffer.number) for n, version in alive if version.time >= 0)
    return Plan(tuple(launches), tuple(sizes), results)


def _takeovers(
    nest: Nest, fresh: list[int], ending: tuple[int, ...], sizes: list[int]
) -> dict[int, int]:
    """A result may overwrite a dying input of which each step reads just what it then writes."""
    touched: dict[int, set[object]] = {}
    for access in nest.accesses():
        touched.setdefault(access.buffer, set()).add((access.at, access.dtype.itemsize))
    written = {store.buffer for store in nest.stores}
    dying = [buffer for buffer in ending if buffer not in written]
    takeovers = {}
    for buffer in fresh:
        for donor in dying:
            if sizes[donor] == sizes[buffer] and touched[donor] <= touched[buffer]:
                takeovers[buffer] = donor
                dying.remove(donor)
                break
    return takeovers
