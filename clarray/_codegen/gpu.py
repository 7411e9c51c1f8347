"""The GPU schedule: a team of work-items to each tile, each taking a few elements at a step.

Where addresses allow, a work-item's elements are neighbours and move as vectors ("packed").
Otherwise they lie a team apart ("spread"), so that a team still touches neighbouring items.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from clarray._codegen import gpu_tiling
from clarray._codegen.dialect import scalar_type
from clarray._codegen.gpu_tiling import SECTOR_BYTES, WARP
from clarray._codegen.index import Index, Var, wraps_along
from clarray._codegen.nest import Access, Nest, Value
from clarray._codegen.packing import Packing, record_width
from clarray._codegen.tiling import Tiling
from clarray._codegen.writer import (
    INT_LIMIT,
    NO_BUFFER,
    Names,
    Record,
    Writer,
    component,
    side_by_side,
)
from clarray._dtypes import INT32, INT64, DType
from clarray._rounding import ceil_div
from clarray._target import Target


class GpuWriter(Writer):
    def __init__(self, nest: Nest, tiling: Tiling, target: Target) -> None:
        self.tiles = prod(var.extent for var in tiling.tile_variables)
        reach = [abs(bound) for index in nest.indices() for bound in index.bounds]
        reach += [abs(access.at.constant) for access in nest.accesses()]
        reach += [abs(value.at.constant) for value in nest.values]
        self.has_int_indices = max(self.tiles * tiling.team, tiling.length, *reach) < INT_LIMIT
        super().__init__(nest, tiling, target, 1, INT32 if self.has_int_indices else INT64)
        self.column = tiling.column
        self.cooperates = bool(nest.reductions) and tiling.team > 1
        # These describe the loop that is being written.
        self.positions: list[str] = []
        """The column of each of the step's elements."""
        self._guards: list[str] = []
        """For each element, the `if` that skips it past the end of the row."""
        self._packing: Packing | None = None
        self._is_edge = False
        self._vectors: dict[str, str] = {}
        self._items: dict[Access, str] = {}

    needs_split = staticmethod(gpu_tiling.needs_split)
    options = staticmethod(gpu_tiling.options)
    tile = staticmethod(gpu_tiling.tile)

    def launch_shape(self) -> tuple[int, int]:
        group = self.tiling.group
        return ceil_div(self.tiles * self.tiling.team, group) * group, group

    def quotient(self, dividend: str, divisor: int, key: str) -> str:
        """A GPU has no integer divider, so multiply by the reciprocal (Granlund and Montgomery)."""
        if not self.has_int_indices:
            return super().quotient(dividend, divisor, key)
        bits = (divisor - 1).bit_length()
        magic = self.arguments.size("magic", (2**32 * (2**bits - divisor)) // divisor + 1, key)
        shift = self.arguments.size("shift", bits, key)
        return f"(mul_hi((uint){dividend}, (uint){magic}) + {dividend}) >> {shift}"

    @contextmanager
    def each_tile(self) -> Iterator[None]:
        tiling, index = self.tiling, self.index_type
        if self.cooperates:
            states = (self.state_dtypes(self.nest.values[n]) for n in self.nest.reductions)
            words = max(sum(map(_words_in, dtypes)) for dtypes in states)
            self.line(f"__local uint exchange[{words}][{tiling.group}];")
        if tiling.staged_bytes:
            self.line(f"__local ulong stage[{ceil_div(tiling.group * tiling.staged_bytes, 8)}];")
        self.line(f"const {index} item = get_global_id(0);")
        items = self.arguments.size("items", self.tiles * tiling.team)
        self.line(f"const bool is_active = item < {items};")
        if not (self.cooperates or tiling.staged_bytes):  # Even the idle must reach a barrier.
            self.line("if (!is_active) return;")
        extents = {self.var(var): var.extent for var in tiling.tile_variables}
        if tiling.team == 1 and self.nest.reductions:
            self.line(f"const {index} member = 0, team = 1;")
        else:
            self.line(f"const {index} team = {self.arguments.size('team', tiling.team)};")
            extents["member"] = tiling.team
        flat = (
            self.let_index(f"is_active ? item : {items} - team + (item & (team - 1))")
            if self.cooperates
            else "item"
        )
        self.unflatten(flat, extents)
        yield

    def each_step(self, start: str, stop: str) -> Iterator[str | None]:
        if self.tiling.staged_bytes:
            name = self.var(self.column)
            self.line(f"const {self.index_type} {name} = min(item, {stop} - 1);")
            self.positions, self._guards = [name], [f"if (item < {stop})"]
            yield None
            return
        stop = self.let_index(f"is_active ? {stop} : {start}")
        packing = self.tiling.packing
        if packing is None:
            yield from self._each_spread_step(start, stop)
        elif not packing.is_peeled:
            yield from self._each_packed_step(packing, start, stop)
        else:
            first, last = self._whole_steps(packing, start, stop)
            yield from self._each_packed_step(packing, first, last)
            yield from self._each_edge(start, first, last, stop)

    @contextmanager
    def _loop(self, name: str, first: str, stop: str, width: int, steps: int) -> Iterator[None]:
        """A known number of `steps` is unrolled, which keeps private arrays in registers."""
        index, stride = self.index_type, f"team * {width}"
        if steps:
            self.line("#pragma unroll")
            with self.block(f"for (int step = 0; step < {steps}; step++)"):
                self.line(f"const {index} {name} = {first} + step * {stride};")
                with self.block(f"if ({name} < {stop})"):
                    yield
        else:
            self.line("#pragma unroll 1")
            with self.block(f"for ({index} {name} = {first}; {name} < {stop}; {name} += {stride})"):
                yield
        self._packing, self._is_edge = None, False
        self._vectors.clear()
        self._items.clear()

    def _each_spread_step(self, start: str, stop: str) -> Iterator[str | None]:
        name, width, turn = self.var(self.column), self.tiling.width, self._turn_to_sector()
        places = [name] + [f"({name} + team * {copy})" for copy in range(1, width)]
        first = self.declare(self.index_type, f"{start} + member")
        if self.nest.reductions and self.tiling.team == 1 and width > 1 and not self.tiling.steps:
            # Guards would hold back each load until its turn, so full steps get their own loop.
            with self._loop(name, first, f"{stop} - {width - 1}", width, 0):
                self.line(f"{first} = {name} + {width};")
                self.positions, self._guards = places, [""] * width
                yield None
            places = [name]
        with self._loop(name, first, stop, len(places), self.tiling.steps):
            # Past the end it repeats the first element, whose results are dropped.
            live = [name] + [self.let_index(f"{p} < {stop} ? {p} : {name}") for p in places[1:]]
            if turn is not None:
                extent = self.extent(self.column)
                live = [self.let_index(f"WRAP({p} + {turn}, {extent})") for p in live]
            self.positions = live
            self._guards = [""] + [f"if ({place} < {stop})" for place in places[1:]]
            yield "step" if self.tiling.steps else None

    def _each_packed_step(self, packing: Packing, start: str, stop: str) -> Iterator[str | None]:
        name, width = self.var(self.column), packing.width
        with self._loop(name, f"{start} + member * {width}", stop, width, self.tiling.steps):
            self.positions = [name] + [f"({name} + {copy})" for copy in range(1, width)]
            self._guards, self._packing = [""] * width, packing
            yield "step" if self.tiling.steps else None

    def _whole_steps(self, packing: Packing, start: str, stop: str) -> tuple[str, str]:
        """The part of a range that aligned steps in the row's interior can cover."""
        size, mask = self.arguments.size, packing.width - 1
        low = self.let_index(
            f"max(({self.index_type}){start}, {size('low', packing.interior.start)})"
        )
        high = f"min({stop}, {size('high', packing.interior.stop)})"
        anchor = self.address(NO_BUFFER, packing.anchor, {self.column: low})
        first = self.let_index(f"min({low} + (-({anchor}) & {mask}), {stop})")
        return first, self.let_index(f"{first} + ((max({high}, {first}) - {first}) & ~{mask})")

    def _each_edge(self, start: str, first: str, last: str, stop: str) -> Iterator[str | None]:
        """The elements before `first` and from `last` on, one to a work-item."""
        name, skipped = self.var(self.column), f"({last} - {first})"
        with self._loop("edge", f"{start} + member", f"{stop} - {skipped}", 1, 0):
            self.line(f"const {self.index_type} {name} = edge < {first} ? edge : edge + {skipped};")
            self.positions, self._guards, self._is_edge = [name], [""], True
            yield None

    def _turn_to_sector(self) -> str | None:
        """How far to rotate a row so that a transpose writes whole sectors: 1.7 times as fast."""
        is_transposing = self.tiling.is_parted and not self.nest.reductions
        if not is_transposing or self.column.extent < WARP:
            return None
        buffer, at, value = min(self.nest.stores, key=lambda store: store.at.constant)
        stride = at.coefficient(self.column)
        sector = SECTOR_BYTES // self.nest.values[value].dtype.itemsize
        starts = [at.constant, *(factor for atom, factor in at.terms if atom != self.column)]
        if (
            not 0 < stride < sector
            or sector % stride
            or not any(start % sector for start in starts)
        ):
            return None
        first = self.address(buffer, at, {self.column: "0"})
        return self.let_index(f"(-({first}) & {sector - 1}) >> {stride.bit_length() - 1}")

    def _moves(self, at: Index) -> list[dict[Var, str]]:
        if self.column not in at.variables:
            return [{}]
        return [{self.column: position} for position in self.positions]

    def load(self, value: Value) -> Names:
        buffer, at, dtype = value.source, value.at, value.dtype
        access, moves = Access(buffer, at, dtype, False), self._moves(at)
        if value.args:
            addresses = [self.address(buffer, at, moved) for moved in moves]
            pairs = side_by_side([addresses, self.names[value.args[0]]])
            return [self.let(dtype, f"{self.pointer(buffer, dtype)}[{a} + {b}]") for a, b in pairs]
        if self._packing and self.column in at.variables:
            return self._load_packed(access, self._packing)
        return [self._load_item(access, moved) for moved in moves]

    def _load_packed(self, access: Access, packing: Packing) -> Names:
        """Each item is loaded once, so the compiler sees what a stencil's elements share."""
        for other in packing.neighbours(access, self.nest):
            if packing.is_aligned(other, self.nest):
                self._load_step(other, packing)
        return self._load_step(access, packing)

    def _load_step(self, access: Access, packing: Packing) -> Names:
        at = packing.interior.straightened(access.at)
        access, moves = access._replace(at=at), self._moves(at)
        if wraps_along(at, self.column):
            return [self._load_item(access, moved) for moved in moves]
        field, stride = self.nest.field_of(access.buffer, at), at.coefficient(self.column)
        is_aligned, width = packing.is_aligned(access, self.nest), packing.vector_width(access)
        names = []
        for copy, moved in enumerate(moves):
            item = access._replace(at=Index(at.constant + copy * stride, at.terms))
            if is_aligned and item not in self._items:
                self._items[item] = self._pick(access, {}, field, field + copy * stride, width)
            elif not is_aligned and (stride != 1 or item not in self._items):
                self._items[item] = self._load_item(access, moved)
            names.append(self._items[item])
        return names

    def _load_item(self, access: Access, moved: dict[Var, str]) -> str:
        buffer, at, dtype = access[:3]
        if (width := record_width(access, self.nest)) > 1:
            return self._pick(access, moved, at.constant % width, at.constant % width, width)
        return self.let(dtype, f"{self.pointer(buffer, dtype)}[{self.address(buffer, at, moved)}]")

    def _pick(
        self, access: Access, moved: dict[Var, str], field: int, item: int, width: int
    ) -> str:
        """An item, counted from the start of the access's record, out of a vector loaded once."""
        buffer, at, dtype = access[:3]
        start = self.address(buffer, Index(at.constant - field, at.terms), moved)
        source = self._vector_at(buffer, start, dtype, width, item // width)
        if source not in self._vectors:
            self._vectors[source] = self.declare(f"{scalar_type(dtype)}{width}", source)
        return self.let(dtype, component(self._vectors[source], item % width))

    def iota(self, index: Index, dtype: DType) -> Names:
        index = self._packing.interior.straightened(index) if self._packing else index
        return [
            self.let(dtype, self.address(NO_BUFFER, index, moved)) for moved in self._moves(index)
        ]

    def store(self, records: list[Record]) -> None:
        for buffer, at, dtype, values in records:
            moves = self._moves(at)
            copies = side_by_side([self.names[value] for value in values] + [[""] * len(moves)])
            access = Access(buffer, at, dtype, True)
            if self._packing and at.coefficient(self.column) == len(values):
                items = [name for fields in copies for name in fields[:-1]]
                width = self._packing.vector_width(access)
                self._store_items(buffer, self.address(buffer, at), dtype, items, width)
                continue
            if self.tiling.staged_bytes and 1 < len(values) == at.coefficient(self.column):
                self._store_through_stage(buffer, at, dtype, copies[0][:-1])
                continue
            width = record_width(access, self.nest)
            if at.constant % width or len(values) % width:
                width = 1
            for copy, (moved, fields) in enumerate(zip(moves, copies)):
                with self.block(self._guards[copy] if moved else "if (is_active && member == 0)"):
                    self._store_items(
                        buffer, self.address(buffer, at, moved), dtype, fields[:-1], width
                    )

    def _store_through_stage(
        self, buffer: int, at: Index, dtype: DType, fields: Sequence[str]
    ) -> None:
        """The group's records meet in local memory, and leave it side by side."""
        count, group = len(fields), self.tiling.group
        room, stage = gpu_tiling.room_for(count), f"((__local {scalar_type(dtype)} *)stage)"
        place = self.declare("const uint", "get_local_id(0)")
        for number, name in enumerate(fields):
            self.line(f"{stage}[{place} * {room} + {number}] = {name};")
        self.line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
        first = self.let_index(f"item - {place}")
        start = self.let_index(self.address(buffer, at, {self.column: first}))
        records = self.let_index(f"{self.extent(self.column)} - {first}")
        for turn in range(count):
            flat = self.declare("const uint", f"{place} + {turn * group}")
            with self.block(f"if ((int)({flat} / {count}) < {records})"):
                item = f"{stage}[{flat} / {count} * {room} + {flat} % {count}]"
                self.line(f"{self.pointer(buffer, dtype)}[{start} + (int){flat}] = {item};")
        self.line("barrier(CLK_LOCAL_MEM_FENCE);")

    def _store_items(
        self, buffer: int, start: str, dtype: DType, items: Sequence[str], width: int
    ) -> None:
        vector = scalar_type(dtype) + (str(width) if width > 1 else "")
        for number in range(len(items) // width):
            parts = ", ".join(items[number * width :][:width])
            self.line(
                f"{self._vector_at(buffer, start, dtype, width, number)} = ({vector})({parts});"
            )

    def _vector_at(self, buffer: int, start: str, dtype: DType, width: int, number: int) -> str:
        vector = scalar_type(dtype) + (str(width) if width > 1 else "")
        return f"((__global {vector} *)({self.pointer(buffer, dtype)} + {start}))[{number}]"

    def accumulate(self, reduction: Value, kept: Sequence[str], items: Sequence[Names]) -> None:
        is_later = self.is_in_order(reduction) and not self._is_edge
        for *new, guard in side_by_side([*items, self._guards]):
            with self.block(guard):
                self.fold(reduction, kept, new, is_later)

    def combine_lanes(self, reduction: Value, kept: Sequence[str]) -> None:
        """Work-items pair up at doubling distances; both compute the same bits."""
        if not self.cooperates:
            return
        with self.block("for (int distance = 1; distance < team; distance *= 2)"):
            dtypes = self.state_dtypes(reduction)
            others = self._exchange(kept, dtypes)
            self.line("const bool is_upper = member & distance;")
            pairs = list(zip(dtypes, kept, others))
            uppers = [self.let(dtype, f"is_upper ? {own} : {other}") for dtype, own, other in pairs]
            for _, own, other in pairs:
                self.line(f"{own} = is_upper ? {other} : {own};")
            self.fold(reduction, kept, uppers)

    def _exchange(self, names: Sequence[str], dtypes: Sequence[DType]) -> list[str]:
        """The values of these variables in the work-item `distance` away."""
        words: list[str] = []
        boxes = [self.fresh() for _ in names]
        for box, name, dtype in zip(boxes, names, dtypes):
            count = _words_in(dtype)
            members = f"uint words[{count}]; {self.dialect.type(dtype)} value;"
            self.line(f"union {{ {members} }} {box} = {{{{0}}}};")
            self.line(f"{box}.value = {name};")
            words += [f"{box}.words[{n}]" for n in range(count)]
        if self.target.has_ptx:
            with self.block(f"if (distance < {WARP})"):
                for word in words:
                    shuffle = '"shfl.sync.bfly.b32 %0, %0, %1, 31, -1;"'
                    self.line(f'asm volatile({shuffle} : "+r"({word}) : "r"(distance));')
        with self.block("else" if self.target.has_ptx else ""):
            for n, word in enumerate(words):
                self.line(f"exchange[{n}][get_local_id(0)] = {word};")
            self.line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
            for n, word in enumerate(words):
                self.line(f"{word} = exchange[{n}][get_local_id(0) ^ distance];")
            self.line("barrier(CLK_LOCAL_MEM_FENCE);")
        return [f"{box}.value" for box in boxes]


def _words_in(dtype: DType) -> int:
    return ceil_div(dtype.itemsize, 4)
