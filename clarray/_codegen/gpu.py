"""The GPU schedule: a team of work-items to each tile, each taking a few elements at a step.

Where addresses are aligned, a work-item's elements are neighbours and move as vectors ("packed").
Otherwise they lie a team apart, so that neighbouring work-items still touch neighbouring items.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod

import numpy as np

from clarray._codegen.dialect import scalar_type
from clarray._codegen.index import Index, Var
from clarray._codegen.nest import Access, Nest, Value
from clarray._codegen.tiling import MAX_RECORD, Options, Tiling, arrange, ceil_div, transposes
from clarray._codegen.writer import Names, Record, Writer, component, side_by_side, wraps_along
from clarray._dtypes import INT64, DType
from clarray._target import Choice, Target

_WARP = 32
# Work-items that keep one compute unit busy.
_ITEMS_PER_UNIT = 2048
# A work-item's share of a row: enough to pay for combining, yet cached between passes.
_STEPS_PER_ITEM = 4
# The most elements that one work-item sums, and the fewest that are worth a part.
_LONGEST_RUN = 1 << 12
_SHORTEST_RUN = 32
# Values in a loop body, over all its copies. Longer bodies run out of registers and build slowly.
_BODY_SIZE = 320
_COMBINE_COST = 4
_SECTOR_BYTES = 32
# So few elements come from the cache, where a scattered read costs less than one more launch.
_CACHED_ELEMENTS = 1 << 21
# 32-bit indices are much faster. This leaves them room to run past the end of a loop.
_INT_LIMIT = 1 << 30
# The most 32-bit words in a reduction's state: a complex128 and a position.
_STATE_WORDS = 6
_VECTOR_BYTES = 16


class GpuWriter(Writer):
    def __init__(self, nest: Nest, tiling: Tiling, target: Target) -> None:
        self.tiles = prod(var.extent for var in tiling.tile_variables)
        reach = [abs(bound) for index in nest.indices() for bound in index.bounds]
        reach += [abs(access.at.constant) for access in nest.accesses()]
        reach += [abs(value.at.constant) for value in nest.values]
        self.has_int_indices = max(self.tiles * tiling.team, tiling.length, *reach) < _INT_LIMIT
        super().__init__(
            nest, tiling, target, 1, np.dtype(np.int32) if self.has_int_indices else INT64
        )
        self.column, self.copies = tiling.column, tiling.width
        self.cooperates = bool(nest.reductions) and tiling.team > 1
        self._accesses = set(nest.accesses())
        self.is_packed = self._should_pack()
        self.positions: list[str] = []
        """The column of each of the step's elements."""
        self._vectors: dict[str, str] = {}

    @staticmethod
    def needs_split(rows: int, length: int, is_columnwise: bool, target: Target) -> bool:
        """Whether reducing `rows` runs of this length wants each run shared among tiles."""
        team = 1 if is_columnwise else target.group_size
        is_idle = rows * team * 4 < target.compute_units * _ITEMS_PER_UNIT
        return length > team * (_SHORTEST_RUN * 2 if is_idle else _LONGEST_RUN)

    @staticmethod
    def options(nest: Nest, target: Target) -> Options:
        groups = [size for size in (128, 512, 64) if size <= 2 * target.group_size]
        widths = [n for n in (8, 2, 16, 4, 1) if n * len(nest.values) <= 2 * _BODY_SIZE]
        if nest.inner:
            return {"group": groups, "width": widths, "steps": (8, 2, 16, 1), "waves": (1, 16, 2)}
        return {"group": groups, "width": widths, "steps": (2, 4, 8)}

    @staticmethod
    def tile(nest: Nest, target: Target, choice: Choice) -> Tiling:
        tiling = arrange(nest, _WARP, _COMBINE_COST)
        extent = tiling.column.extent
        widest = max(access.dtype.itemsize for access in nest.accesses())
        copies = 2 if widest == 8 and extent % 4 == 2 else 8 if widest <= 2 else 4
        while copies > 1 and copies * len(nest.values) > _BODY_SIZE:
            copies //= 2
        copies = min(choice.get("width", copies), 1 << extent.bit_length() - 1)
        tiling = replace(tiling, width=copies, group=choice.get("group", target.group_size))
        steps = ceil_div(extent, copies)
        if not nest.inner:
            per_item = choice.get("steps", 1)
            if transposes(nest, tiling):
                # A team writes one sector, which leaves the warp most rows to read along.
                store = next(access for access in nest.accesses() if access.is_store)
                is_wide = abs(store.at.stride_along(tiling.column)) * store.dtype.itemsize >= 8
                team = min(steps, 4 if is_wide and len(nest.stores) > 1 else 8)
                return replace(tiling.parted(team * copies * per_item, copies, False), team=team)
            steps = ceil_div(steps, per_item)
            return replace(tiling, team=steps if steps < 8 * _WARP else steps + -steps % _WARP)

        rows = prod(var.extent for var in tiling.outer)
        busy = target.compute_units * _ITEMS_PER_UNIT
        if rows * 16 < busy and rows * tiling.length <= _CACHED_ELEMENTS and extent >= _WARP:
            tiling = replace(tiling, lane=tiling.column)
        is_columnwise = tiling.lane != tiling.column
        if not is_columnwise:
            per_item = choice.get("steps", _STEPS_PER_ITEM)
            wanted = steps if rows * steps < busy else ceil_div(steps, per_item)
            wanted = max(wanted, min(steps, _WARP // 4))
            tiling = replace(tiling, team=min(1 << (wanted - 1).bit_length(), tiling.group))
        # Several waves of tiles, so that the last one, which is not full, matters little.
        run = tiling.length * rows // (choice.get("waves", 4) * busy)
        elements = min(max(run, _SHORTEST_RUN), _LONGEST_RUN) * tiling.team
        if nest.is_splittable and tiling.length > 2 * elements:
            return tiling.parted(elements, tiling.team * copies, not is_columnwise)
        return tiling

    def launch_shape(self) -> tuple[int, int]:
        group = self.tiling.group
        return ceil_div(self.tiles * self.tiling.team, group) * group, group

    def _should_pack(self) -> bool:
        if self.copies == 1 or self.column.extent % self.copies:
            return False
        moving = [access for access in self.nest.accesses() if self.column in access.at.variables]
        loads = [access for access in moving if not access.is_store]
        stores = [access for access in moving if access.is_store]
        if all(
            self._record_width(each) * each.dtype.itemsize >= 8 > each.dtype.itemsize
            for each in stores or moving
        ):
            return False  # Each record is a vector already, and neighbours' records adjoin.
        # Unaligned loads still hit the cache. That pays if the items are too small to move singly.
        has_small_items = all(access.dtype.itemsize <= 2 for access in moving)
        loads_allow = has_small_items or 2 * sum(map(self._is_aligned, loads)) >= len(loads)
        return (
            self.tiling.lane == self.column and loads_allow and all(map(self._is_aligned, stores))
        )

    def _is_aligned(self, access: Access) -> bool:
        """Whether each step's records start on a multiple of a vector."""
        at = access.at
        others = [factor for atom, factor in at.terms if atom != self.column]
        start = at.constant - self.field_of(access.buffer, at)
        return (
            1 <= at.coefficient(self.column) <= MAX_RECORD
            and not wraps_along(at, self.column)
            and all(number % self.copies == 0 for number in (start, *others))
        )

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
            self.line(f"__local uint exchange[{_STATE_WORDS}][{self.tiling.group}];")
        self.line(f"const {index} item = get_global_id(0);")
        items = self.arguments.size("items", self.tiles * tiling.team)
        self.line(f"const bool is_active = item < {items};")
        if not self.cooperates:  # Otherwise even idle work-items must reach the barriers.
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

    @contextmanager
    def each_step(self, start: str, stop: str) -> Iterator[None]:
        name, copies = self.var(self.column), self.copies
        first = f"{start} + member" + (f" * {copies}" if self.is_packed else "")
        self.stop = self.let_index(f"is_active ? {stop} : 0")
        turn = self._turn_to_sector()
        self.line("#pragma unroll 1")
        step = f"{name} += team * {copies}"
        with self.block(f"for ({self.index_type} {name} = {first}; {name} < {self.stop}; {step})"):
            self.positions = [name]
            for copy in range(1, copies):
                if self.is_packed:
                    self.positions.append(f"({name} + {copy})")
                else:  # Past the end it repeats the first element, whose results are dropped.
                    place = f"{name} + team * {copy}"
                    self.positions.append(
                        self.let_index(f"{self._is_live(copy)} ? {place} : {name}")
                    )
            if turn is not None:
                extent = self.extent(self.column)
                self.positions = [
                    self.let_index(f"WRAP({p} + {turn}, {extent})") for p in self.positions
                ]
            yield
        self._vectors.clear()

    def _turn_to_sector(self) -> str | None:
        """How far to rotate a row so that a transpose writes whole sectors: 1.7 times as fast."""
        is_transposing = self.tiling.is_parted and not self.nest.reductions
        if not is_transposing or self.is_packed or self.column.extent < _WARP:
            return None
        buffer, at, value = min(self.nest.stores, key=lambda store: store.at.constant)
        stride, sector = (
            at.coefficient(self.column),
            _SECTOR_BYTES // self.nest.values[value].dtype.itemsize,
        )
        starts = [at.constant, *(factor for atom, factor in at.terms if atom != self.column)]
        if (
            not 0 < stride < sector
            or sector % stride
            or not any(start % sector for start in starts)
        ):
            return None
        first = self.address(buffer, at, {self.column: "0"})
        return self.let_index(f"(-({first}) & {sector - 1}) >> {stride.bit_length() - 1}")

    def _is_live(self, copy: int) -> str:
        return f"{self.var(self.column)} + team * {copy} < {self.stop}"

    def _if_live(self, copy: int) -> str:
        return "" if self.is_packed or copy == 0 else f"if ({self._is_live(copy)})"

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
        if self.is_packed and self._is_aligned(access):
            field, stride = self.field_of(buffer, at), at.coefficient(self.column)
            items = [field + copy * stride for copy in range(self.copies)]
            return [self._pick(access, {}, field, item, self.copies) for item in items]
        if (width := self._record_width(access)) > 1:
            field = at.constant % width
            return [self._pick(access, moved, field, field, width) for moved in moves]
        pointer = self.pointer(buffer, dtype)
        return [self.let(dtype, f"{pointer}[{self.address(buffer, at, moved)}]") for moved in moves]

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

    def _record_width(self, access: Access) -> int:
        """The length of the aligned vector around an access whose every item is accessed too."""
        at, width = access.at, _VECTOR_BYTES // access.dtype.itemsize
        while width > 1:
            first = at.constant - at.constant % width
            neighbours = (access._replace(at=Index(first + n, at.terms)) for n in range(width))
            is_aligned = bool(at.terms) and all(factor % width == 0 for _, factor in at.terms)
            if is_aligned and self._accesses.issuperset(neighbours):
                break
            width //= 2
        return width

    def iota(self, index: Index) -> Names:
        return [self.let(INT64, self.address(-1, index, moved)) for moved in self._moves(index)]

    def store(self, records: list[Record]) -> None:
        for buffer, at, dtype, values in records:
            moves = self._moves(at)
            copies = side_by_side([self.names[value] for value in values] + [[""] * len(moves)])
            if self.is_packed and at.coefficient(self.column) == len(values):
                items = [name for fields in copies for name in fields[:-1]]
                self._store_items(buffer, self.address(buffer, at), dtype, items, self.copies)
                continue
            width = self._record_width(Access(buffer, at, dtype, True))
            if at.constant % width or len(values) % width:
                width = 1
            for copy, (moved, fields) in enumerate(zip(moves, copies)):
                with self.block(self._if_live(copy) if moved else "if (is_active && member == 0)"):
                    self._store_items(
                        buffer, self.address(buffer, at, moved), dtype, fields[:-1], width
                    )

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
        for copy, new in enumerate(side_by_side([*items, self.positions])):
            with self.block(self._if_live(copy)):
                self.fold(reduction, kept, new[:-1])

    def combine_lanes(self, reduction: Value, kept: Sequence[str]) -> None:
        """Work-items pair up at doubling distances; both compute the same bits."""
        if not self.cooperates:
            return
        with self.block("for (int distance = 1; distance < team; distance *= 2)"):
            dtypes = [reduction.dtype, INT64][: len(kept)]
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
            count = ceil_div(dtype.itemsize, 4)
            members = f"uint words[{count}]; {self.dialect.type(dtype)} value;"
            self.line(f"union {{ {members} }} {box} = {{{{0}}}};")
            self.line(f"{box}.value = {name};")
            words += [f"{box}.words[{n}]" for n in range(count)]
        if self.target.has_ptx:
            with self.block(f"if (distance < {_WARP})"):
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
