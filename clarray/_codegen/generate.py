"""The code generator's entry points."""

from collections.abc import Iterator

from clarray._codegen.arguments import Kernel
from clarray._codegen.cpu import CpuWriter
from clarray._codegen.gpu import GpuWriter
from clarray._codegen.nest import Nest
from clarray._codegen.transforms import split
from clarray._target import Target


def schedule_for(target: Target) -> type[CpuWriter] | type[GpuWriter]:
    return GpuWriter if target.is_gpu else CpuWriter


def generate(nest: Nest, target: Target, buffer_sizes: list[int]) -> Iterator[Kernel]:
    """The kernels that compute a nest: one, or more where a long reduction goes in parts.

    `buffer_sizes` lists the size of every buffer by number, and grows by those for the parts.
    """
    schedule = schedule_for(target)
    tiling = schedule.tile(nest, target)
    if nest.reductions and tiling.is_parted:
        parts, total, nbytes = split(nest, tiling.part, tiling.tile_variables, len(buffer_sizes))
        buffer_sizes.append(nbytes)
        yield schedule(parts, tiling, target).kernel()
        yield from generate(total, target, buffer_sizes)
    else:
        yield schedule(nest, tiling, target).kernel()
