"""From a tape's structure to the kernels that run it, and the life of each buffer."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from clarray._codegen.arguments import Kernel
from clarray._codegen.generate import generate
from clarray._codegen.nest import Nest
from clarray._engine.fusion import fuse
from clarray._engine.graph import Graph, Slot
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
    alive = [(n, graph.latest[n]) for n, slot in enumerate(about) if slot.is_alive]
    kept = {version.buffer.number for _, version in alive}
    kept.update(n for n, slot in enumerate(about) if slot.is_exposed)
    groups = fuse(graph, target)
    nests = [lower(group) for group in groups]
    last_use = {access.buffer: n for n, nest in enumerate(nests) for access in nest.accesses()}

    launches: list[Launch] = []
    for n, (group, nest) in enumerate(zip(groups, nests)):
        read = dict.fromkeys(access.buffer for access in nest.accesses() if not access.is_store)
        outputs = [node.buffer.number for node in group.outputs]
        dying = [b for b in read if last_use[b] == n and b not in kept and b not in outputs]
        fresh = [node.buffer.number for node in group.outputs if node.is_whole]
        takeovers = _takeovers(nest, fresh, dying, sizes)
        nest.overwritten = frozenset((*takeovers, *read))
        kernels = list(generate(nest, target, sizes))
        for position, kernel in enumerate(kernels):
            later = {buffer for each in kernels[position + 1 :] for buffer in each.buffers}
            # Scratch buffers are the group's own, so they are not in `last_use`.
            writes = tuple(b for b in kernel.buffers if b in outputs or b not in last_use)
            ending = (b for b in kernel.buffers if last_use.get(b, n) == n and b not in later)
            releases = tuple(buffer for buffer in ending if buffer not in kept)
            launches.append(
                Launch(kernel, writes, takeovers if len(kernels) == 1 else {}, releases)
            )
    results = tuple((n, version.buffer.number) for n, version in alive if version.time >= 0)
    return Plan(tuple(launches), tuple(sizes), results)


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
