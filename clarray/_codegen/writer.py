"""Writes a nest as a kernel. Subclasses supply the loop skeleton and the memory accesses."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from clarray import _ops as ops
from clarray._codegen.arguments import Arguments, Kernel
from clarray._codegen.dialect import Dialect, scalar_type
from clarray._codegen.index import Index, Var, Wrap, of
from clarray._codegen.nest import MAX_RECORD, Kind, Nest, Pass, Store, Value, combine
from clarray._codegen.tiling import Options, Tiling
from clarray._dtypes import INT32, INT64, DType, real_part
from clarray._ops import Op
from clarray._target import Choice, Target

Names: TypeAlias = list[str]
"""A value's C variables: one, or one for each element that a GPU work-item takes at a step."""

# A float sum moves its running part to a total this often, to stay as accurate as a pairwise sum.
_SUM_BLOCK = 32
# Strides up to this are written into the source, where the compiler can use them.
MAX_LITERAL_STRIDE = 4
# 32-bit indices are much faster. This leaves them room to run past the end of a loop.
INT_LIMIT = 1 << 30
_POINTER_BYTES = 8
NO_BUFFER = -1
"""For the `address` of an index that is only a number."""


class Record(NamedTuple):
    """Stores to consecutive items, such as the parts of a complex number."""

    buffer: int
    at: Index
    dtype: DType
    values: list[int]


class Writer(ABC):
    def __init__(
        self, nest: Nest, tiling: Tiling, target: Target, width: int, index_dtype: DType
    ) -> None:
        across = [tiling.across] if tiling.across else []
        self.nest = replace(nest, inner=(*tiling.rows, tiling.column, *across))
        self.tiling = tiling
        self.target = target
        self.dialect = Dialect(width, target.has_float64)
        self.arguments = Arguments(index_dtype)
        self.index_type = scalar_type(index_dtype)
        self.names: dict[int, Names] = {}
        self.copies = tiling.width // width
        """The names that a value which varies along the column has."""
        self._remembered: set[int] = set()
        self._lines: list[str] = []
        self._depth = 1
        self._temporaries = 0
        self._buffers: dict[int, str] = {}
        self._var_names = {var: f"i{n}" for n, var in enumerate(tiling.outer + self.nest.inner)}
        self._var_names[tiling.part] = "part"

    # What a schedule supplies

    @staticmethod
    @abstractmethod
    def needs_split(rows: int, length: int, is_columnwise: bool, target: Target) -> bool:
        """Whether reducing `rows` runs of this length wants each run shared among tiles."""

    @staticmethod
    @abstractmethod
    def tile(nest: Nest, target: Target, choice: Choice) -> tuple[Nest, Tiling]:
        """The nest, perhaps rewritten, and how to share it out."""

    @staticmethod
    @abstractmethod
    def options(nest: Nest, target: Target) -> Options:
        """What the tuner may choose for `tile`. No choice changes an elementwise result."""

    @abstractmethod
    def launch_shape(self) -> tuple[int, int]:
        """The number of work-items, and of those in a group."""

    @abstractmethod
    def each_tile(self) -> AbstractContextManager[None]:
        """A scope in which the tile's variables are defined."""

    @abstractmethod
    def each_step(self, start: str, stop: str) -> Iterator[str | None]:
        """The loop along the column, whose body may be written more than once.

        For each body it yields the number of the step, or None if that has no remembered values.
        """

    @abstractmethod
    def load(self, value: Value) -> Names: ...

    @abstractmethod
    def iota(self, index: Index, dtype: DType) -> Names: ...

    @abstractmethod
    def store(self, records: list[Record]) -> None: ...

    @abstractmethod
    def accumulate(self, reduction: Value, kept: Sequence[str], items: Sequence[Names]) -> None:
        """Fold the live elements of this step into `kept`."""

    @abstractmethod
    def combine_lanes(self, reduction: Value, kept: Sequence[str]) -> None:
        """Leave the total of all lanes, or of the team, in each."""

    # The kernel

    def kernel(self) -> Kernel:
        nest = self.nest
        with self.each_tile():
            for number in self.tiling.remembered:
                c_type = self.dialect.type(nest.values[number].dtype)
                self.line(f"{c_type} {self._memory(number)}[{self.tiling.steps}][{self.copies}];")
            self._compute_outer(0)
            for number, each in enumerate(nest.passes, 1):
                self._write_pass(each)
                self._compute_outer(number)
            self._store([store for store in nest.stores if not nest.is_inner(store.at)])
        return self._assemble()

    def _compute_outer(self, passes_done: int) -> None:
        nest = self.nest
        for number, variables in enumerate(nest.variables_of):
            if nest.passes_before[number] == passes_done and variables.isdisjoint(nest.inner):
                self._compute(number)

    def _write_pass(self, this: Pass) -> None:
        values, reductions = self.nest.values, this.reductions
        kept = {n: self._start(values[n]) for n in reductions}
        totals = {
            n: self._start(values[n])
            for n in reductions
            if values[n].op is ops.ADD and values[n].dtype.kind in "fc"
        }
        spares = {n: self._start(values[n]) for n in reductions if self.takes_turns(values[n])}
        count = self.declare("uint", "0") if totals else ""
        outer_names, recalled = dict(self.names), set(self._remembered)
        for step in self._each_element():
            self._compute_step(this.wanted, step, recalled)
            for n in reductions:
                self.accumulate(values[n], kept[n], self._items_of(values[n]))
            for n, spare in spares.items():
                self._swap(values[n], kept[n], spare)
            self._store(this.stores)
            if totals:
                with self.block(f"if (++{count} % {_SUM_BLOCK} == 0)"):
                    for n, total in totals.items():
                        self.fold(values[n], total, kept[n])
                        self.line(f"{kept[n][0]} = {self.identity(values[n])};")
            self.names = dict(outer_names)
        for n in reductions:
            for other_part in filter(None, (totals.get(n), spares.get(n))):
                self.fold(values[n], kept[n], other_part)
            self.combine_lanes(values[n], kept[n])
            self.names[n] = kept[n][:1]
            for other, value in enumerate(values):
                if value.kind is Kind.POSITION and value.args == (n,):
                    found = self.state_dtypes(values[n])[1]
                    self.names[other] = [self.apply(ops.CAST, INT64, found, kept[n][1:])]

    def _items_of(self, reduction: Value) -> list[Names]:
        items = [self.names[arg] for arg in reduction.args]
        if self.state_dtypes(reduction)[1:] == [INT32]:
            items[1] = self.iota(self.nest.values[reduction.args[1]].at, INT32)
        return items

    def _each_element(self) -> Iterator[str | None]:
        tiling, size = self.tiling, self.arguments.size
        start, stop = "0", self.extent(tiling.column)
        first_row, last_row = "0", size("rows", tiling.row_count) if tiling.rows else "1"
        if tiling.is_parted:
            parts, chunk = size("parts", tiling.column_parts), size("chunk", tiling.column_chunk)
            part = "part"
            if tiling.rows:
                rows = size("row_chunk", tiling.row_chunk)
                band = self.let_index(self.quotient("part", tiling.column_parts, "parts"))
                part = self.let_index(f"part - {band} * {parts}")
                first_row = self.let_index(f"{band} * {rows}")
                last_row = self.let_index(f"min({first_row} + {rows}, {last_row})")
            if tiling.is_interleaved:
                start = part
            else:
                start = self.let_index(f"{part} * {chunk}")
                stop = self.let_index(f"{part} + 1 == {parts} ? {stop} : {start} + {chunk}")
        row_loop = f"for ({self.index_type} row = {first_row}; row < {last_row}; row++)"
        with self.block(row_loop if tiling.rows else ""):
            self.unflatten("row", {self.var(var): var.extent for var in tiling.rows})
            yield from self.each_step(start, stop)

    def _compute_step(self, wanted: list[int], step: str | None, recalled: set[int]) -> None:
        """Values that a later pass wants again wait in private arrays, a row for each step."""

        def places(number: int) -> Names:
            return [f"{self._memory(number)}[{step}][{copy}]" for copy in range(self.copies)]

        if step:
            self.names.update((number, places(number)) for number in recalled)
        for number in self.nest.needed_for(wanted, self.names):
            self._compute(number)
            if step and number in self.tiling.remembered:
                self._remembered.add(number)
                for place, name in zip(places(number), self.names[number]):
                    self.line(f"{place} = {name};")

    def _memory(self, number: int) -> str:
        return f"memory{self.tiling.remembered.index(number)}"

    def _compute(self, number: int) -> None:
        if number in self.names:
            return
        value = self.nest.values[number]
        if value.kind is Kind.LOAD:
            names = self.load(value)
        elif value.kind is Kind.IOTA:
            names = self.iota(value.at, INT64)
        elif value.kind is Kind.SCALAR:
            real = real_part(value.dtype)
            members = self.arguments.scalar(value.source, value.dtype)
            names = [self.splat(real, member) for member in members]
            if value.dtype.kind == "c":
                names = [self.apply(ops.COMPLEX, value.dtype, real, names)]
        elif value.kind is Kind.CONSTANT:
            names = [self.let(value.dtype, self.dialect.constant(value.dtype, value.source))]
        else:
            operand = self.nest.values[value.args[value.op.typed_by]].dtype
            copies = side_by_side([self.names[arg] for arg in value.args])
            names = [self.apply(value.op, value.dtype, operand, args) for args in copies]
        self.names[number] = names

    def _store(self, stores: list[Store]) -> None:
        records: list[Record] = []
        for buffer, at, value in sorted(
            stores, key=lambda store: (store.buffer, store.at.constant)
        ):
            dtype = self.nest.values[value].dtype
            if records:
                last = records[-1]
                follows = at == Index(last.at.constant + len(last.values), last.at.terms)
                has_room = len(last.values) < min(
                    abs(at.stride_along(self.tiling.lane)), MAX_RECORD
                )
                if (buffer, dtype) == (last.buffer, last.dtype) and follows and has_room:
                    last.values.append(value)
                    continue
            records.append(Record(buffer, at, dtype, [value]))
        if records:
            self.store(records)

    def _assemble(self) -> Kernel:
        items, group = self.launch_shape()
        struct, sizes, scalars, padding, length = self.arguments.layout(self._buffers.values())
        in_buffer = length + len(self._buffers) * _POINTER_BYTES > self.target.parameter_bytes
        parameters = [f"__global uchar *{name}" for name in self._buffers.values()]
        parameters.append("__global const Args *all_args" if in_buffer else "const Args args")
        lines = [
            *preamble(self.target),
            "#define WRAP(i, n) ((i) >= (n) ? (i) - (n) : (i))",
            "#define CLAMP(i, n) ((i) < 0 ? 0 : (i) >= (n) ? (n) - 1 : (i))",
            *self.dialect.definitions.values(),
            struct,
            f"__attribute__((reqd_work_group_size({group}, 1, 1))) {self.target.attributes}",
            f"__kernel void fused({', '.join(parameters)}) {{",
            *(["    const Args args = *all_args;"] if in_buffer else []),
            *(f"    {name} += args.{name}_base;" for name in self._buffers.values()),
            *self._lines,
            "}\n",
        ]
        source, buffers = "\n".join(lines), tuple(self._buffers)
        return Kernel(source, buffers, sizes, scalars, padding, in_buffer, items, group)

    # Reductions

    def identity(self, reduction: Value) -> str:
        dtype = reduction.dtype
        return self.dialect.constant(dtype, ops.identity_of(reduction.op, dtype))

    def state_dtypes(self, reduction: Value) -> list[DType]:
        """Of the value that it keeps, and perhaps its position, which is narrow if it can be."""
        last = self.nest.values[reduction.args[-1]]
        is_narrow = last.kind is Kind.IOTA and max(map(abs, last.at.bounds)) < INT_LIMIT
        return [reduction.dtype, INT32 if is_narrow else INT64][: len(reduction.args)]

    def takes_turns(self, reduction: Value) -> bool:
        """Whether steps go to two results in turn, so that each need not wait for the last."""
        return False

    def _swap(self, reduction: Value, first: Sequence[str], second: Sequence[str]) -> None:
        for dtype, one, other in zip(self.state_dtypes(reduction), first, second):
            held = self.let(dtype, one)
            self.line(f"{one} = {other}; {other} = {held};")

    def _start(self, reduction: Value) -> list[str]:
        kept = [self.let(reduction.dtype, self.identity(reduction))]
        if len(reduction.args) == 2:
            # Any real position wins a tie against the greatest. Where ties are not looked at, this
            # one lasts only if every item equals the identity, and then the first is the answer.
            dtype = self.state_dtypes(reduction)[1]
            position = 0 if self.is_in_order(reduction) else np.iinfo(dtype).max
            kept.append(self.let(dtype, self.dialect.constant(dtype, position)))
        return kept

    def is_in_order(self, reduction: Value) -> bool:
        """Whether it finds a real number's position, counted from 0 along the one inner axis."""
        last, column = self.nest.values[reduction.args[-1]], self.tiling.column
        is_counter = last.kind is Kind.IOTA and last.at == of(column)
        has_position = len(reduction.args) == 2
        return has_position and is_counter and not self.tiling.rows and reduction.dtype.kind != "c"

    def fold(
        self, reduction: Value, kept: Sequence[str], new: Sequence[str], is_later: bool = False
    ) -> None:
        """Update the variables `kept` with one more item."""
        dtypes = dict(zip([*kept, *new], self.state_dtypes(reduction) * 2))

        def apply(op: Op, dtype: DType, *args: str) -> str:
            name = self.apply(op, dtype, dtypes[args[op.typed_by]], args)
            dtypes[name] = dtype
            return name

        results = combine(
            apply, reduction.op, reduction.dtype, kept, new, is_later, dtypes[kept[-1]]
        )
        for name, result in zip(kept, results):
            self.line(f"{name} = {result};")

    # Statements

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh(self) -> str:
        self._temporaries += 1
        return f"v{self._temporaries}"

    def declare(self, c_type: str, expression: str) -> str:
        name = self.fresh()
        self.line(f"{c_type} {name} = {expression};")
        return name

    def let(self, dtype: DType, expression: str) -> str:
        return self.declare(self.dialect.type(dtype), expression)

    def let_index(self, expression: str) -> str:
        return self.declare(f"const {self.index_type}", expression)

    def splat(self, dtype: DType, scalar: str) -> str:
        return self.let(dtype, f"({self.dialect.type(dtype)})({scalar})")

    def apply(self, op: Op, result: DType, operand: DType, args: Sequence[str]) -> str:
        return self.let(result, self.dialect.apply(op, result, args, operand))

    # Addresses

    def var(self, var: Var) -> str:
        return self._var_names[var]

    def extent(self, var: Var) -> str:
        return self.arguments.size("extent", var.extent, var)

    def quotient(self, dividend: str, divisor: int, key: str) -> str:
        return f"{dividend} / {self.arguments.size('divisor', divisor, key)}"

    def unflatten(self, flat: str, extents: Mapping[str, int]) -> None:
        """Define the named coordinates, slowest first, of position `flat` in a box."""
        for position, name in reversed(list(enumerate(extents))):
            coordinate = flat
            if position:
                flat = self.let_index(self.quotient(flat, extents[name], name))
                coordinate += f" - {flat} * {self.arguments.size('divisor', extents[name], name)}"
            self.line(f"const {self.index_type} {name} = {coordinate};")

    def pointer(self, buffer: int, dtype: DType) -> str:
        name = self._buffers.setdefault(buffer, f"buffer{len(self._buffers)}")
        return f"((__global {scalar_type(dtype)} *){name})"

    def address(self, buffer: int, at: Index, moved: Mapping[Var, str] | None = None) -> str:
        """The C expression for an index, with the variables in `moved` replaced."""
        field = self.nest.field_of(buffer, at) if buffer != NO_BUFFER else 0
        start = at.constant - field
        terms = [self.arguments.size("offset", start, (buffer, at.terms, start))]
        for atom, factor in at.terms:
            if isinstance(atom, Wrap):
                extent = self.arguments.size("period", atom.extent, atom)
                turn = "CLAMP" if atom.clamps else "WRAP"
                text = f"{turn}({self.address(NO_BUFFER, atom.inner, moved)}, {extent})"
            else:
                text = moved[atom] if moved and atom in moved else self.var(atom)
            if (atom == self.tiling.lane and abs(factor) <= MAX_LITERAL_STRIDE) or factor == 1:
                terms.append(text if factor == 1 else f"{text} * {factor}")
            else:
                terms.append(f"{text} * {self.arguments.size('stride', factor, (atom, factor))}")
        return " + ".join(terms + [str(field)] * (field > 0))


def preamble(target: Target) -> list[str]:
    """The lines that begin every program."""
    return [
        "#pragma OPENCL FP_CONTRACT OFF",
        "#pragma OPENCL EXTENSION cl_khr_fp64 : enable" if target.has_float64 else "",
    ]


def side_by_side(operands: Sequence[Names]) -> list[tuple[str, ...]]:
    """The operands of each copy; one that is the same for all copies has a single name."""
    copies = max(map(len, operands))
    return list(zip(*(names * copies if len(names) == 1 else names for names in operands)))


def component(vector: str, position: int) -> str:
    return f"{vector}.s{position:x}"
