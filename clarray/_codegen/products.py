"""The launches that multiply matrices."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from clarray import _ops as ops
from clarray._codegen import product_tiles
from clarray._codegen.dialect import scalar_type
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.product_tiles import Extents, Tile
from clarray._codegen.tiling import ceil_div
from clarray._dtypes import FLOAT16, FLOAT32, FLOAT64, DType, computed_as
from clarray._layout import Layout, Shape, dense
from clarray._target import Target

RUN_BYTES = 16
"""The widest access. Of an operand's offset only the remainder by this matters."""

_WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}
# Kernels count a span's terms in an int.
_LONGEST_SPAN = 1 << 30
# A matrix times a vector keeps memory busy with this many groups to a compute unit.
_GROUPS_PER_UNIT = 8
# A work-item gets through this many reads in the time that a second launch would take.
_READS_PER_LAUNCH = 64
# With no more terms than this, writing the result is all the work.
_FEW_TERMS = 4
# A group is wasted on fewer multiplications than this.
_LEAST_WORK = 1024


class _Operand(NamedTuple):
    """A batch of matrices, counted in elements. Lines are rows on the left, else columns."""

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

    @property
    def is_readable(self) -> bool:
        return self.terms_adjoin or self.line_stride == 1 or self.lines == 1

    def is_aligned_to(self, run: int) -> bool:
        return gcd(self.offset, self.pitch, *self.steps) % run == 0


class _Product(NamedTuple):
    dtype: DType
    batch: Shape
    terms: int
    a: _Operand
    b: _Operand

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


def pays(left: Layout, right: Layout, target: Target) -> bool:
    """Whether `matmul` beats multiplying and summing in a loop nest, which fuses with others."""
    _, rows, terms, columns = _simplified(left, right).extents
    return (
        rows * columns > 1
        and terms > _FEW_TERMS
        and rows * terms * columns >= _LEAST_WORK
        and bool(product_tiles.candidates(left.dtype, target))
    )


@lru_cache(maxsize=256)
def matmul(left: Layout, right: Layout, target: Target, tile: Tile | None = None) -> Procedure:
    """Stacks of matrices, of one dtype and not empty, multiplied into a result in C order.

    `tile` is one of `product_tiles.candidates`, to be used instead of the one that the shapes
    suggest. A product with a vector has no tiles.
    """
    builder, product = Builder(target, 2), _simplified(left, right)
    if product.a.lines == 1:
        matrix = _packed(builder, product, product.b, 1)
        _multiply_by_vector(builder, product._replace(a=matrix, b=product.a), product.dtype)
    else:
        tile = tile or product_tiles.best_tile(product.extents, product.dtype, target)
        # A lone half is too short for an asynchronous copy.
        run = product.run if product.dtype == FLOAT16 and tile.on_tensor_cores else 1
        a, b = (_packed(builder, product, x, run) for x in (product.a, product.b))
        _multiply_in_tiles(builder, product._replace(a=a, b=b), tile)
    return builder.finish("matmul")


def _simplified(left: Layout, right: Layout) -> _Product:
    """The same product with the fewest batch axes, and any vector on the left."""
    dtype, size, terms = left.dtype, left.dtype.itemsize, left.shape[-1]
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    strides = [
        [stride // size for stride in x.broadcast_to((*batch, *x.shape[-2:])).strides]
        for x in (left, right)
    ]
    axes = [(1, 0, 0)]
    for extent, a_step, b_step in zip(batch, *strides):
        if axes[-1][0] == 1 or axes[-1][1:] == (extent * a_step, extent * b_step):
            axes[-1] = (axes[-1][0] * extent, a_step, b_step)
        elif extent > 1:
            axes.append((extent, a_step, b_step))
    batch, a_steps, b_steps = zip(*axes)
    a = _Operand(0, left.offset // size, a_steps, left.shape[-2], strides[0][-2], strides[0][-1])
    b = _Operand(1, right.offset // size, b_steps, right.shape[-1], strides[1][-1], strides[1][-2])
    if b.lines == 1:  # A column lies in memory as a row does.
        a, b = b, a
    are_stacked = a.lines == 1 or a.steps[-1] == a.lines * a.line_stride
    if batch[-1] > 1 and are_stacked and b.steps[-1] == 0:
        # Matrices that all meet the same one are one tall matrix.
        a = a._replace(lines=a.lines * batch[-1], line_stride=a.steps[-1] // a.lines)
        batch = (*batch[:-1], 1)
    if b.lines == 1:
        a, b = b, a
    return _Product(dtype, batch, terms, a, b)


def _packed(builder: Builder, product: _Product, x: _Operand, run: int) -> _Operand:
    """The operand, or else a copy, whose terms or lines adjoin in aligned runs of this length."""
    if x.is_readable and x.is_aligned_to(run):
        return x
    axes = [(x.lines, x.line_stride), (product.terms, x.term_stride)]
    terms_adjoin = abs(x.term_stride) <= abs(x.line_stride)
    (outer, outer_stride), (inner, inner_stride) = axes if terms_adjoin else axes[::-1]
    batch = tuple(extent if step else 1 for extent, step in zip(product.batch, x.steps))
    pitch, rows = ceil_div(inner, product.run) * product.run, prod(batch) * outer
    buffer = builder.scratch(rows * pitch * product.dtype.itemsize)
    lanes = min(_power_of_two(inner // 4), builder.target.group_size, 32)
    _launch(
        builder,
        "matmul_pack",
        product.dtype,
        batch,
        {"a": x},
        {"packed": buffer},
        {"rows": rows, "outer": outer, "inner": inner, "pitch": pitch}
        | {"outer_stride": outer_stride, "inner_stride": inner_stride},
        rows * ceil_div(inner, 4 * lanes) * lanes,
        LANES=lanes,
    )
    packed = dense(np.dtype("u1"), (*batch, outer, pitch))
    steps = packed.broadcast_to((*product.batch, outer, pitch)).strides[:-2]
    return _Operand(buffer, 0, steps, x.lines, *((pitch, 1) if terms_adjoin else (1, pitch)))


def _multiply_in_tiles(builder: Builder, product: _Product, tile: Tile) -> None:
    dtype, target, extents = product.dtype, builder.target, product.extents
    span = min(product_tiles.best_span(extents, tile, dtype, target), _LONGEST_SPAN)
    spans = ceil_div(product.terms, span)
    buffer, written = _destination(builder, product, spans, dtype)
    is_async = tile.on_tensor_cores or product_tiles.copies_asynchronously(dtype, target)

    def run_of(x: _Operand) -> int:
        is_transposed = x.terms_adjoin and not tile.on_tensor_cores
        return product.run if is_async and not is_transposed and x.is_aligned_to(product.run) else 1

    adjoining_sums = 2 if tile.on_tensor_cores else min(tile.part_columns, 4)
    result_run = gcd(adjoining_sums, extents.columns, RUN_BYTES // written.itemsize)
    _launch(
        builder,
        "matmul_mma matmul" if tile.on_tensor_cores else "matmul_fma matmul",
        dtype,
        product.batch,
        {"a": product.a, "b": product.b},
        {"product": buffer},
        extents._asdict() | {"span": span},
        product_tiles.count_tiles(extents, tile) * spans * tile.group,
        tile.group,
        FLOAT64 if tile.on_tensor_cores and dtype == FLOAT32 else None,
        **{name.upper(): value for name, value in tile._asdict().items()},
        A_TERMS_ADJOIN=product.a.terms_adjoin,
        B_TERMS_ADJOIN=product.b.terms_adjoin,
        A_RUN=run_of(product.a),
        B_RUN=run_of(product.b),
        RESULT_RUN=result_run,
        RESULT_WORDS=_WORDS[result_run * written.itemsize],
        WRITES_HALF=written == FLOAT16,
        IS_ASYNC=is_async,
        CAPABILITY=target.capability,
    )
    _add_spans(builder, product, buffer, spans, dtype)


def _multiply_by_vector(
    builder: Builder, product: _Product, result: DType, has_vector: bool = True
) -> None:
    """`product.a` is the matrix, and `product.b` has one line."""
    target, terms, matrix, vector = builder.target, product.terms, product.a, product.b
    run, batches = min(product.run, 4), prod(product.batch)
    if matrix.terms_adjoin:
        has_runs = terms % run == 0 and vector.terms_adjoin and vector.is_aligned_to(run)
    else:
        has_runs = matrix.lines % run == 0
    if not (has_runs and matrix.is_aligned_to(run)):
        run = 1
    lines, reads = (
        (matrix.lines, terms // run) if matrix.terms_adjoin else (matrix.lines // run, terms)
    )
    lanes = _lanes(batches, lines, reads, matrix.terms_adjoin, run * product.dtype.itemsize, target)
    groups = batches * ceil_div(lines, target.group_size // lanes)
    spans = 1
    if has_vector and reads > lanes * _READS_PER_LAUNCH:
        spans = max(min(_GROUPS_PER_UNIT * target.compute_units // groups, reads // (8 * lanes)), 1)
    span = min(ceil_div(terms, spans * run) * run, _LONGEST_SPAN)
    spans = ceil_div(terms, span)
    buffer, written = _destination(builder, product, spans, result)
    _launch(
        builder,
        "matvec",
        product.dtype,
        product.batch,
        {"a": matrix, "b": vector},
        {"product": buffer},
        {"batches": batches, "lines": matrix.lines, "terms": terms, "span": span}
        | {"b_pitch": vector.term_stride},
        groups * spans * target.group_size,
        LANES=lanes,
        TERMS_ADJOIN=matrix.terms_adjoin,
        RUN=run,
        RUN_WORDS=_WORDS[run * product.dtype.itemsize],
        HAS_VECTOR=has_vector,
        WRITES_HALF=written == FLOAT16,
    )
    _add_spans(builder, product, buffer, spans, result)


def _lanes(
    batches: int, lines: int, reads: int, terms_adjoin: bool, read_bytes: int, target: Target
) -> int:
    """How many work-items share the reads of one line, or of one run of lines."""
    group = target.group_size
    enough = _power_of_two(ceil_div(target.compute_units * group * 4, batches * lines))
    fewest = group // min(_power_of_two(lines), group)
    most = min(_power_of_two(ceil_div(reads, 4)), group)
    if terms_adjoin:
        return max(min(max(enough, 32), most), fewest)
    # Neighbours read a whole sector of 32 bytes at the least, or if the matrix is large 256 bytes.
    is_small = batches * lines * reads <= target.compute_units * group * _READS_PER_LAUNCH // 4
    abreast = min((32 if is_small else 256) // read_bytes, 64)
    return max(min(enough, most, group // abreast), fewest)


def _destination(
    builder: Builder, product: _Product, spans: int, result: DType
) -> tuple[int, DType]:
    """The buffer and the dtype to write. Partial sums keep their precision."""
    if spans == 1:
        return builder.out, result
    wide = computed_as(result)
    return builder.scratch(spans * product.size * wide.itemsize), wide


def _add_spans(builder: Builder, product: _Product, buffer: int, spans: int, result: DType) -> None:
    if spans > 1:
        partial = _Operand(buffer, 0, (0,), product.size, 1, product.size)
        sums = _Product(computed_as(result), (1,), spans, partial, partial._replace(lines=1))
        _multiply_by_vector(builder, sums, result, has_vector=False)


def _launch(
    builder: Builder,
    files: str,
    dtype: DType,
    batch: Shape,
    operands: Mapping[str, _Operand],
    outputs: Mapping[str, int],
    numbers: Mapping[str, int],
    items: int,
    group: int = 0,
    summed_as: DType | None = None,
    **names: int | str,
) -> None:
    """Add what matmul_common.cl needs."""
    axes = [axis for axis, extent in enumerate(batch) if extent > 1] or [0]
    common = {f"extent{n}": batch[axis] for n, axis in enumerate(axes)}
    for name, x in operands.items():
        common |= {f"{name}_step{n}": x.steps[axis] for n, axis in enumerate(axes)}
        common[f"{name}_pitch"] = x.pitch
    wide = computed_as(dtype)
    builder.launch(
        f"matmul_common {files}",
        summed_as or wide,
        {name: x.buffer for name, x in operands.items()} | dict(outputs),
        common | dict(numbers),
        items,
        group,
        add=ops.ADD,
        multiply=ops.UFUNCS[np.multiply][0],
        IS_FLOAT=wide.kind == "f",
        ELEMENT=scalar_type(wide) if summed_as else "Item",
        READS_HALF=dtype == FLOAT16,
        **{"BATCH_OFFSET(x, batch)": _batch_offset(len(axes))},
        **names,
    )


def _batch_offset(axes: int) -> str:
    terms, number = [], "batch"
    for axis in reversed(range(axes)):
        index = f"{number} % (uint)args.extent{axis}" if axis else number
        terms.append(f"{index} * args.x##_step{axis}")
        number += f" / (uint)args.extent{axis}"
    return f"({' + '.join(terms)})"


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
