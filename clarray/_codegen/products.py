"""The launches that multiply matrices."""

from functools import lru_cache
from math import gcd, prod

from clarray._codegen import product_tiles, tunable
from clarray._codegen.handwritten import Builder, Procedure
from clarray._codegen.product_operands import (
    RUN_BYTES,
    Matrices,
    Product,
    in_real_numbers,
    launch,
    readable,
    simplified,
)
from clarray._codegen.product_tiles import Tile
from clarray._dtypes import FLOAT16, FLOAT32, FLOAT64, DType, computed_as
from clarray._layout import Layout
from clarray._rounding import ceil_div, ceil_power
from clarray._target import Choice, Target

_WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}
# Kernels count a span's terms in an int.
_LONGEST_SPAN = 1 << 30
# A loop nest unrolls sums this short, and is then as fast as memory.
_FEW_TERMS = 8
# In a batch, a group is wasted on fewer multiplications than this.
_LEAST_WORK = 2048
# Fewer multiplications than this take no longer than their launch, in any tile.
_SMALLEST_TUNED = 1 << 24
# A matrix times a vector keeps memory busy with this many groups to a compute unit.
_GROUPS_PER_UNIT = 8
# A work-item gets through this many reads in the time that a second launch would take.
_READS_PER_LAUNCH = 64


def pays(left: Layout, right: Layout, target: Target) -> bool:
    """Whether `matmul` beats multiplying and summing in a loop nest, which fuses with others."""
    batches, rows, terms, columns = simplified(left, right).extents
    return (
        rows * columns > 1
        and terms > (_FEW_TERMS if min(rows, columns) <= _FEW_TERMS else _FEW_TERMS // 2)
        and (batches == 1 or rows * terms * columns >= _LEAST_WORK)
        and bool(product_tiles.candidates(left.dtype, target))
    )


@lru_cache(maxsize=256)
def matmul(left: Layout, right: Layout, target: Target, tile: Tile | None = None) -> Procedure:
    """Stacks of matrices, of one dtype and not empty, multiplied into a result in C order.

    `tile` is one of `product_tiles.candidates`, to be used instead of the one that the shapes
    suggest or the tuner chose. A product with a vector has no tiles.
    """
    builder, product = Builder(target, 2), simplified(left, right)
    if product.a.lines == 1:
        matrix = readable(builder, product, product.b)
        _multiply_by_vector(builder, product._replace(a=matrix, b=product.a), product.dtype)
        return builder.finish("matmul", suits_any_data=True)
    tile = tile or _tile(left, right, product, target)
    if tile.on_tensor_cores and product.dtype.kind == "c":
        product = in_real_numbers(builder, product)
    # A lone half is too short for an asynchronous copy.
    run = product.run if tile.on_tensor_cores and product.dtype == FLOAT16 else 1
    a, b = (readable(builder, product, x, run) for x in (product.a, product.b))
    _multiply_in_tiles(builder, product._replace(a=a, b=b), tile)
    return builder.finish("matmul", suits_any_data=True)


def _tile(left: Layout, right: Layout, product: Product, target: Target) -> Tile:
    """The tuner's choice is the parameter "tile", a position among the candidates."""
    dtype, extents = product.dtype, product.extents
    tiles = product_tiles.candidates(dtype, target)
    ranking = product_tiles.ranking(extents, dtype, target)
    if prod(extents) < _SMALLEST_TUNED:
        return tiles[ranking[0]]

    def build(choice: Choice) -> tunable.Variant:
        procedure = matmul(left, right, target, tiles[choice.get("tile", ranking[0])])
        return tunable.Variant(procedure.kernels, procedure.scratch)

    spans = [x._replace(offset=0).span for x in (left, right)]
    spans.append((0, product.size * dtype.itemsize))
    job = tunable.Job(
        f"matmul on {'x'.join(map(str, extents[extents.batches == 1 :]))} {dtype}",
        tunable.fingerprint(build({})),
        tunable.size_class(*extents),
        {"tile": ranking[1:]},
        build,
        {buffer: tunable.Operand(dtype, span) for buffer, span in enumerate(spans)},
        len(spans),
        {},
    )
    return tiles[tunable.choose(job, target).get("tile", ranking[0])]


def _multiply_in_tiles(builder: Builder, product: Product, tile: Tile) -> None:
    dtype, target, extents = product.dtype, builder.target, product.extents
    span = min(product_tiles.best_span(extents, tile, dtype, target), _LONGEST_SPAN)
    spans = ceil_div(product.terms, span)
    buffer, written = _destination(builder, product, spans, dtype)
    is_async = tile.on_tensor_cores or product_tiles.copies_asynchronously(dtype, target)

    def run_of(x: Matrices) -> int:
        is_transposed = x.terms_adjoin and not tile.on_tensor_cores
        return product.run if is_async and not is_transposed and x.is_aligned_to(product.run) else 1

    adjoining_sums = 2 if tile.on_tensor_cores else min(tile.part_columns, 4)
    result_run = gcd(adjoining_sums, extents.columns, RUN_BYTES // written.itemsize)
    launch(
        builder,
        "matmul_mma matmul" if tile.on_tensor_cores else "matmul_fma matmul",
        product,
        {"a": product.a, "b": product.b},
        buffer,
        extents._asdict() | {"span": span},
        extents.count_of(tile) * spans * tile.group,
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
    builder: Builder, product: Product, result: DType, has_vector: bool = True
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
    run_bytes = run * product.dtype.itemsize
    if matrix.terms_adjoin:
        teams, reads = matrix.lines, terms // run
    else:
        teams, reads = matrix.lines // run, terms
    lanes = _lanes(batches, teams, reads, matrix.terms_adjoin, run_bytes, target)
    groups = batches * ceil_div(teams, target.group_size // lanes)
    spans = 1
    if has_vector and reads > lanes * _READS_PER_LAUNCH:
        spans = max(min(_GROUPS_PER_UNIT * target.compute_units // groups, reads // (8 * lanes)), 1)
    span = min(ceil_div(terms, spans * run) * run, _LONGEST_SPAN)
    spans = ceil_div(terms, span)
    buffer, written = _destination(builder, product, spans, result)
    launch(
        builder,
        "matvec",
        product,
        {"a": matrix, "b": vector},
        buffer,
        {"batches": batches, "lines": matrix.lines, "terms": terms, "span": span}
        | {"b_pitch": vector.term_stride},
        groups * spans * target.group_size,
        LANES=lanes,
        TERMS_ADJOIN=matrix.terms_adjoin,
        RUN=run,
        RUN_WORDS=_WORDS[run_bytes],
        HAS_VECTOR=has_vector,
        WRITES_HALF=written == FLOAT16,
    )
    _add_spans(builder, product, buffer, spans, result)


def _lanes(
    batches: int, teams: int, reads: int, terms_adjoin: bool, read_bytes: int, target: Target
) -> int:
    """The size of a team, which shares the reads of one line or of one run of lines."""
    group, units = target.group_size, target.compute_units
    fewest = group // min(ceil_power(teams), group)
    most = min(ceil_power(ceil_div(reads, 4)), group)
    enough = ceil_power(ceil_div(4 * units * group, batches * teams))
    if terms_adjoin:
        return max(min(max(enough, 32, ceil_power(reads // 32)), most), fewest)
    # Neighbouring teams read 32 bytes in a row at the least, or if the matrix is large 256 bytes.
    is_small = batches * teams * reads <= units * group * _READS_PER_LAUNCH // 4
    abreast = min((32 if is_small else 256) // read_bytes, 64)
    return max(min(enough, most, group // abreast), fewest)


def _destination(
    builder: Builder, product: Product, spans: int, result: DType
) -> tuple[int, DType]:
    """The buffer and the dtype to write. Partial sums of halves keep their precision."""
    if spans == 1:
        return builder.out, result
    wide = computed_as(result)
    return builder.scratch(spans * product.size * wide.itemsize), wide


def _add_spans(builder: Builder, product: Product, buffer: int, spans: int, result: DType) -> None:
    if spans > 1:
        partial = Matrices(buffer, 0, (0,), product.size, 1, product.size)
        sums = Product(computed_as(result), (1,), spans, partial, partial._replace(lines=1))
        _multiply_by_vector(builder, sums, result, has_vector=False)
