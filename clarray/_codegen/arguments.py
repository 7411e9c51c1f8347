"""The numbers that a kernel takes at launch, so that one build serves any sizes and scalars."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from clarray._codegen.dialect import scalar_type
from clarray._dtypes import DType, real_part


class Kernel(NamedTuple):
    """Source text, and how to launch it for the sizes that it was generated for."""

    source: str
    buffers: tuple[int, ...]
    sizes: bytes
    """The start of its last argument, a struct. There follow a long for each buffer, the byte
    that counts as its first, and then the `scalars` and the `padding`."""
    scalars: tuple[int, ...]
    padding: bytes
    struct_in_buffer: bool
    """Whether the struct is too large to pass by value."""
    items: int
    group: int


class Arguments:
    """One struct holds them all, since Python pays for each argument that it sets."""

    def __init__(self, index_dtype: DType) -> None:
        self._index_dtype = index_dtype
        self._sizes: dict[Hashable, tuple[str, int]] = {}
        self._scalars: dict[int, tuple[str, DType]] = {}

    def size(self, role: str, value: int, key: Hashable = None) -> str:
        """The expression for an integer. Equal roles and keys share one member."""
        name, _ = self._sizes.setdefault((role, key), (f"{role}{len(self._sizes)}", value))
        return f"args.{name}"

    def scalar(self, number: int, dtype: DType) -> list[str]:
        """The expressions for the real parts of one of the tape's scalars."""
        name, _ = self._scalars.setdefault(number, (f"scalar{len(self._scalars)}", dtype))
        return [f"args.{member}" for member in _members(name, dtype)]

    def layout(self, buffers: Collection[str]) -> tuple[str, bytes, tuple[int, ...], bytes, int]:
        """The struct's definition, its packed sizes, scalars' order, padding and length."""
        sizes = list(self._sizes.values())
        if len(sizes) * self._index_dtype.itemsize % 8 or not sizes:
            sizes.append(("unused", 0))
        packed = np.array([value for _, value in sizes]).astype(self._index_dtype).tobytes()
        lines = [f"{scalar_type(self._index_dtype)} {', '.join(name for name, _ in sizes)};"]
        lines.append(f"long {', '.join(f'{name}_base' for name in buffers)};")
        # Widest first, so that every member is aligned with no gap before it.
        order = sorted(self._scalars, key=lambda n: -real_part(self._scalars[n][1]).itemsize)
        length = len(packed) + 8 * len(buffers)
        for name, dtype in map(self._scalars.__getitem__, order):
            lines.append(f"{scalar_type(real_part(dtype))} {', '.join(_members(name, dtype))};")
            length += dtype.itemsize
        padding = bytes(-length % 8)
        if padding:
            lines.append(f"uchar padding[{len(padding)}];")
        definition = "typedef struct {\n    " + "\n    ".join(lines) + "\n} Args;"
        return definition, packed, tuple(order), padding, length + len(padding)


def _members(name: str, dtype: DType) -> list[str]:
    return [f"{name}_re", f"{name}_im"] if dtype.kind == "c" else [name]
