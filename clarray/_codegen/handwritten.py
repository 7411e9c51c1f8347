"""Launches of the kernels in kernels/, which no loop nest describes.

Such a file defines its kernel as `KERNEL(name) { ... }`. There `BUFFER(name)` points at the first
element of an operand, and `args.name` is one of its numbers, as a long.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import resources

import numpy as np

from clarray._codegen.arguments import Kernel
from clarray._codegen.dialect import Dialect
from clarray._codegen.writer import preamble
from clarray._dtypes import INT64, DType
from clarray._ops import Op
from clarray._rounding import ceil_div
from clarray._target import Target


@dataclass(frozen=True, eq=False)
class Procedure:
    """Kernels that run in order. Their buffers are numbered: inputs, the output, then scratch."""

    name: str
    kernels: tuple[Kernel, ...]
    scratch: tuple[int, ...]
    """The size of each scratch buffer, in bytes. They start with arbitrary contents."""
    suits_any_data: bool = False
    """Whether it stays within its buffers even on inputs that nothing has checked."""


class Builder:
    """Collects a procedure. Its inputs are buffers 0, 1 and so on."""

    def __init__(self, target: Target, inputs: int) -> None:
        self.target = target
        self.out = inputs
        self._kernels: list[Kernel] = []
        self._scratch: list[int] = []

    def scratch(self, nbytes: int) -> int:
        """The number of a new buffer, which has memory from its first use to its last."""
        self._scratch.append(nbytes)
        return self.out + len(self._scratch)

    def launch(
        self,
        files: str,
        dtype: DType,
        buffers: Mapping[str, int],
        numbers: Mapping[str, int],
        items: int,
        group: int = 0,
        **names: Op | int | str,
    ) -> None:
        """Run the kernel in these files, with `Item` and `ZERO` of this dtype, on `items` or more.

        Each of `names` becomes a macro, or for an Op a function of two Items. `GROUP` is the number
        of work-items to a group: `group`, or for 0 the target's usual number.
        """
        group = group or self.target.group_size
        source = _source(
            files, dtype, self.target, tuple(buffers), tuple(numbers), GROUP=group, **names
        )
        sizes = np.array([*numbers.values()], INT64).tobytes()
        rounded = ceil_div(items, group) * group
        self._kernels.append(
            Kernel(source, tuple(buffers.values()), sizes, (), b"", False, rounded, group)
        )

    def finish(self, name: str, suits_any_data: bool = False) -> Procedure:
        return Procedure(name, tuple(self._kernels), tuple(self._scratch), suits_any_data)


@lru_cache(maxsize=1024)
def _source(
    files: str,
    dtype: DType,
    target: Target,
    buffers: Sequence[str],
    numbers: Sequence[str],
    **names: Op | int | str,
) -> str:
    dialect = Dialect(1)
    members = ", ".join([*numbers, *(f"{name}_base" for name in buffers)])
    parameters = "".join(f"__global uchar *{name}_buffer, " for name in buffers)
    lines = [
        f"typedef {dialect.type(dtype)} Item;",
        f"typedef struct {{ long {members}; }} Args;",
        f"#define ZERO {dialect.constant(dtype, 0)}",
        f"#define IS_COMPLEX {int(dtype.kind == 'c')}",
        "#define BUFFER(name) ((__global void *)(name##_buffer + args.name##_base))",
        "#define KERNEL(name) __attribute__((reqd_work_group_size(GROUP, 1, 1))) \\",
        f"    {target.attributes} __kernel void name({parameters}const Args args)",
    ]
    for name, meaning in names.items():
        if isinstance(meaning, Op):
            body = dialect.apply(meaning, dtype, ["a", "b"], dtype)
            lines.append(f"static inline Item {name}(Item a, Item b) {{ return {body}; }}")
        else:
            lines.append(f"#define {name} {meaning if isinstance(meaning, str) else int(meaning)}")
    folder = resources.files(__package__) / "kernels"
    texts = [(folder / f"{file}.cl").read_text("utf-8") for file in files.split()]
    return "\n".join([*preamble(target), *dialect.definitions.values(), *lines, *texts])
