"""Where the operands of a matrix product lie, and copies of those that its kernels can't read."""

from collections.abc import Mapping
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from clarray import _ops as ops
from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder
from clarray._codegen.product_tiles import Extents
from clarray._dtypes import FLOAT16, UINT8, DType, computed_as, real_part
from clarray._layout import Layout, Shape, dense
from clarray._rounding import ceil_div, ceil_power

RUN_BYTES = 16
"""The widest access. Of an operand's offset only the remainder by this matters."""

_COPIES_PER_ITEM = 4


class Matrices(NamedTuple):
    """One operand, counted in elements. Its lines are rows on the left, and else columns."""

    buffer: int
    offset: int
    steps: Shape
    """The strides of the batch's axes."""
    lines: int
    line_stride: int
    term_stride: int

    @property
    def terms_adjoin(self) -> bool:
        return self.term_stride == 1

    @property
    def pitch(self) -> int:
        return self.line_stride if self.terms_adjoin else self.term_stride

    def is_aligned_to(self, run: int) -> bool:
        return gcd(self.offset, self.pitch, *self.steps) % run == 0


class Product(NamedTuple):
    dtype: DType
    batch: Shape
    terms: int
    a: Matrices
    b: Matrices

    @property
    def extents(self) -> Extents:
        return Extents(prod(self.batch), self.a.lines, self.terms, self.b.lines)

    @property
    def size(self) -> int:
        return prod(self.batch) * self.a.lines * self.b.lines

    @property
    def run(self) -> int:
        """The elements in the widest access."""
        return RUN_BYTES // self.dtype.itemsize


def simplified(left: Layout, right: Layout) -> Product:
    """The product with the fewest batch axes, and any vector on the left."""
    dtype, size, terms = left.dtype, left.dtype.itemsize, left.shape[-1]
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    of_a, of_b = (
        [stride // size for stride in x.broadcast_to((*batch, *x.shape[-2:])).strides]
        for x in (left, right)
    )
    axes = [(1, 0, 0)]
    for extent, a_step, b_step in zip(batch, of_a, of_b):
        if axes[-1][0] == 1 or axes[-1][1:] == (extent * a_step, extent * b_step):
            axes[-1] = (axes[-1][0] * extent, a_step, b_step)
        elif extent > 1:
            axes.append((extent, a_step, b_step))
    batch, a_steps, b_steps = zip(*axes)
    a = Matrices(0, left.offset // size, a_steps, left.shape[-2], of_a[-2], of_a[-1])
    b = Matrices(1, right.offset // size, b_steps, right.shape[-1], of_b[-1], of_b[-2])
    if b.lines == 1:  # A column of results lies in memory as a row does.
        a, b = b, a
    are_stacked = a.lines == 1 or a.steps[-1] == a.lines * a.line_stride
    if batch[-1] > 1 and are_stacked and b.steps[-1] == 0:
        # Matrices that all meet the same one are one tall matrix.
        a = a._replace(lines=a.lines * batch[-1], line_stride=a.steps[-1] // a.lines)
        batch = (*batch[:-1], 1)
    return Product(dtype, batch, terms, *((b, a) if b.lines == 1 else (a, b)))


def readable(builder: Builder, product: Product, x: Matrices, run: int = 1) -> Matrices:
    """The operand, or else a copy, whose terms or lines adjoin in aligned runs of this length."""
    if (x.terms_adjoin or x.line_stride == 1 or x.lines == 1) and x.is_aligned_to(run):
        return x
    return _packed(builder, product, x, abs(x.term_stride) <= abs(x.line_stride))


def in_real_numbers(builder: Builder, product: Product) -> Product:
    """The real product that writes the same bytes as a complex one.

    The real and the imaginary part of a term on the left meet a row on the right, and i times it.
    """
    dtype, batch, terms, a, b = product
    if not a.terms_adjoin:
        a = _packed(builder, product, a, terms_adjoin=True)
    b = _packed(builder, product, b, terms_adjoin=False, adds_turned_rows=True)
    a_steps, b_steps = (tuple(2 * step for step in x.steps) for x in (a, b))
    a = Matrices(a.buffer, 2 * a.offset, a_steps, a.lines, 2 * a.line_stride, 1)
    b = Matrices(b.buffer, 0, b_steps, 2 * b.lines, 1, 2 * b.term_stride)
    return Product(real_part(dtype), batch, 2 * terms, a, b)


def _packed(
    builder: Builder,
    product: Product,
    x: Matrices,
    terms_adjoin: bool,
    adds_turned_rows: bool = False,
) -> Matrices:
    axes = [(x.lines, x.line_stride), (product.terms, x.term_stride)]
    (outer, outer_stride), (inner, inner_stride) = axes if terms_adjoin else axes[::-1]
    batch = tuple(extent if step else 1 for extent, step in zip(product.batch, x.steps))
    matrix = (outer * (1 + adds_turned_rows), ceil_div(inner, product.run) * product.run)
    places, rows, pitch = dense(UINT8, (*batch, *matrix)), prod(batch) * outer, matrix[1]
    buffer = builder.scratch(places.size * product.dtype.itemsize)
    lanes = min(ceil_power(inner // _COPIES_PER_ITEM), builder.target.group_size, 32)
    launch(
        builder,
        "matmul_pack",
        product._replace(batch=batch),
        {"a": x},
        buffer,
        {"rows": rows, "outer": outer, "inner": inner, "pitch": pitch}
        | {"outer_stride": outer_stride, "inner_stride": inner_stride},
        rows * ceil_div(inner, _COPIES_PER_ITEM * lanes) * lanes,
        LANES=lanes,
        COPIES=_COPIES_PER_ITEM,
        ADDS_TURNED_ROWS=adds_turned_rows,
    )
    steps = places.broadcast_to((*product.batch, *matrix)).strides[:-2]
    return Matrices(buffer, 0, steps, x.lines, *((pitch, 1) if terms_adjoin else (1, pitch)))


def launch(
    builder: Builder,
    files: str,
    product: Product,
    operands: Mapping[str, Matrices],
    out: int,
    numbers: Mapping[str, int],
    items: int,
    group: int = 0,
    summed_as: DType | None = None,
    /,
    **names: int | str,
) -> None:
    """`Builder.launch`, with all that matmul_common.cl needs."""
    axes = [axis for axis, extent in enumerate(product.batch) if extent > 1] or [0]
    common = {f"extent{n}": product.batch[axis] for n, axis in enumerate(axes)}
    for name, x in operands.items():
        common |= {f"{name}_step{n}": x.steps[axis] for n, axis in enumerate(axes)}
        common[f"{name}_pitch"] = x.pitch
    wide = computed_as(product.dtype)
    names["BATCH_OFFSET(x, batch)"] = _batch_offset(len(axes))
    builder.launch(
        f"matmul_common {files}",
        wide if summed_as is None else summed_as,
        {name: x.buffer for name, x in operands.items()} | {"out": out},
        common | dict(numbers),
        items,
        group,
        add=ops.ADD,
        multiply=ops.MULTIPLY,
        IS_FLOAT=wide.kind == "f",
        ELEMENT="Item" if summed_as is None else scalar_type(wide),
        READS_HALF=product.dtype == FLOAT16,
        **names,
    )


def _batch_offset(axes: int) -> str:
    terms, number = [], "batch"
    for axis in reversed(range(axes)):
        index = f"{number} % (uint)args.extent{axis}" if axis else number
        terms.append(f"{index} * args.x##_step{axis}")
        number += f" / (uint)args.extent{axis}"
    return f"({' + '.join(terms)})"
