"""The code generator's entry points."""

from functools import partial
from math import prod

from clarray._codegen.arguments import Kernel
from clarray._codegen.cpu import CpuWriter
from clarray._codegen.gpu import GpuWriter
from clarray._codegen.nest import Kind, Nest
from clarray._codegen.transforms import split
from clarray._codegen.tunable import Job, Operand, Variant, choose, fingerprint, size_class
from clarray._target import Choice, Target

# Less work than this takes no longer than its launch, however it is scheduled.
_SMALLEST_TUNED = 1 << 16
_NAMES_IN_TITLE = 4


def schedule_for(target: Target) -> type[CpuWriter] | type[GpuWriter]:
    return GpuWriter if target.is_gpu else CpuWriter


def generate(nest: Nest, target: Target, buffer_sizes: list[int]) -> tuple[Kernel, ...]:
    """The kernels that compute a nest: one, or more where a long reduction goes in parts.

    `buffer_sizes` lists the size of every buffer by number, and grows by those for the parts.
    """
    variant = _variant(nest, target, len(buffer_sizes), {})
    if _is_tunable(nest):
        job = _job(nest, target, len(buffer_sizes), variant)
        if choice := choose(job, target):
            variant = job.build(choice)
    buffer_sizes += variant.scratch
    return variant.kernels


def _variant(nest: Nest, target: Target, first_scratch: int, choice: Choice) -> Variant:
    schedule = schedule_for(target)
    nest, tiling = schedule.tile(nest, target, choice)
    if not (nest.reductions and tiling.is_parted):
        return Variant((schedule(nest, tiling, target).kernel(),), ())
    parts, total, nbytes = split(nest, tiling.part, tiling.tile_variables, first_scratch)
    kernels, scratch = _variant(total, target, first_scratch + 1, {})
    return Variant((schedule(parts, tiling, target).kernel(), *kernels), (nbytes, *scratch))


def _is_tunable(nest: Nest) -> bool:
    """Not if it gathers, or runs a user's code: either may be unsafe on made-up numbers."""
    is_large = prod(var.extent for var in nest.outer + nest.inner) >= _SMALLEST_TUNED
    gathers = any(access.is_gathered for access in nest.accesses())
    return is_large and not (gathers or nest.has_user_code)


def _job(nest: Nest, target: Target, first_scratch: int, untuned: Variant) -> Job:
    operands: dict[int, Operand] = {}
    for buffer, at, dtype, *_ in nest.accesses():
        ends = [at.bounds[0] * dtype.itemsize, (at.bounds[1] + 1) * dtype.itemsize]
        ends += operands[buffer].span if buffer in operands else ()
        operands[buffer] = Operand(dtype, (min(ends), max(ends)))
    return Job(
        _title(nest),
        fingerprint(untuned),
        size_class(*(var.extent for var in nest.outer + nest.inner)),
        schedule_for(target).options(nest, target),
        partial(_variant, nest, target, first_scratch),
        operands,
        first_scratch,
        {value.source: value.dtype for value in nest.values if value.kind is Kind.SCALAR},
    )


def _title(nest: Nest) -> str:
    """Such as `add.reduce, exp, subtract on 64x1000 float32`: the heaviest operations first."""
    steps = [value for value in nest.values if value.kind in (Kind.APPLY, Kind.REDUCE)]
    steps.sort(key=lambda value: (value.kind is not Kind.REDUCE, -value.op.cost))
    names = list(dict.fromkeys(v.op.name + ".reduce" * (v.kind is Kind.REDUCE) for v in steps))
    if len(names) > _NAMES_IN_TITLE:
        names[_NAMES_IN_TITLE - 1 :] = ["..."]
    shape = "x".join(str(var.extent) for var in nest.outer + nest.inner)
    return f"{', '.join(names) or 'copy'} on {shape} {next(nest.accesses()).dtype}"
