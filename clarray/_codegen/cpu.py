"""The CPU schedule: a few work-items, each looping over tiles in explicit vectors.

Every value is a full vector, even one that is the same in all lanes, so that a function gives the
same bits wherever it is computed. The last vector of a run is moved back to end with the run, and
its first `skip` lanes, which were done already, are ignored. A run shorter than one vector is
covered by two narrower pieces, one from each end, which repeat to fill the lanes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from math import prod

from clarray import _ops as ops
from clarray._codegen import cpu_tiling
from clarray._codegen.dialect import scalar_type
from clarray._codegen.index import Index, Interior, wraps_along
from clarray._codegen.nest import Nest, Value
from clarray._codegen.tiling import Tiling
from clarray._codegen.writer import MAX_LITERAL_STRIDE, NO_BUFFER, Names, Record, Writer, component
from clarray._dtypes import BOOL, INT64, DType, real_part
from clarray._rounding import ceil_div, floor_power
from clarray._target import Target

# With so few values, and items of a byte or two, a step is over before its checks are.
_LIGHT_BODY = 24
# A result this large would not be in the cache when it is next read.
_STREAMED_BYTES = 1 << 24
_STREAM = """#if defined(__x86_64__) || defined(__SPIR__) || defined(__SPIRV__)
#define STREAM(vector, pointer) __builtin_nontemporal_store(vector, pointer)
#else
#define STREAM(vector, pointer) *(pointer) = vector
#endif"""


class CpuWriter(Writer):
    def __init__(self, nest: Nest, tiling: Tiling, target: Target) -> None:
        super().__init__(nest, tiling, target, tiling.width, INT64)
        self.width = tiling.width
        self.lane = tiling.lane
        self.is_narrow = self.lane.extent < self.width
        self.piece = min(floor_power(self.lane.extent), self.width)
        """How many lanes in a row hold neighbours. If 1, they are no vector, and go one by one."""
        self.tile_extents = {self.var(var): var.extent for var in tiling.tile_variables}
        if self.lane != tiling.column:
            self.tile_extents[self.var(self.lane)] = max(self.lane.extent // self.width, 1)
        if tiling.across:
            self.tile_extents[self.var(tiling.across)] = ceil_div(tiling.across.extent, self.width)
        self._interior: Interior | None = None
        """Set while the step is known to lie between a stencil's wraps."""
        self._blocks: dict[Value, str] = {}
        self.tiles = prod(self.tile_extents.values())
        self.tiles_per_item = ceil_div(self.tiles, tiling.items)

    needs_split = staticmethod(cpu_tiling.needs_split)
    options = staticmethod(cpu_tiling.options)
    tile = staticmethod(cpu_tiling.tile)

    def launch_shape(self) -> tuple[int, int]:
        return ceil_div(self.tiles, self.tiles_per_item), 1

    @contextmanager
    def each_tile(self) -> Iterator[None]:
        # PoCL maps a kernel's constants from a file. Until something has read their page, a load of
        # one under an empty mask, as in `x < 0` where none is, takes 30 times as long.
        self.dialect.definitions["landmark"] = "__constant char landmark = 1;"
        self.line("(void)*(volatile __constant char *)&landmark;")
        share = self.arguments.size("share", self.tiles_per_item)
        first = self.let_index(f"get_global_id(0) * {share}")
        last = self.let_index(f"min({first} + {share}, {self.arguments.size('tiles', self.tiles)})")
        with self.block(f"for (long tile = {first}; tile < {last}; tile++)"):
            lane = self.var(self.lane)
            renamed = {lane: "vector"}
            if self.tiling.across:
                renamed[self.var(self.tiling.across)] = "band"
            extents = {renamed.get(name, name): count for name, count in self.tile_extents.items()}
            self.unflatten("tile", extents)
            if "vector" not in extents:
                yield
                return
            # The last tile takes the vector that is moved back too, since the two overlap.
            start = self.let_index(f"vector * {self.width}")
            is_last = f"vector + 1 == {self.arguments.size('vectors', extents['vector'])}"
            with self._each_vector(start, f"({is_last} ? {self.extent(self.lane)} : {start} + 1)"):
                yield

    def each_step(self, start: str, stop: str) -> Iterator[str | None]:
        name = self.var(self.tiling.column)
        if self.lane != self.tiling.column:
            parts = self.tiling.column_parts
            stride = self.arguments.size("parts", parts) if self.tiling.is_interleaved else 1
            with self.block(f"for (long {name} = {start}; {name} < {stop}; {name} += {stride})"):
                yield name
            return
        step = f"(ulong)next / {self.width}"
        interior = Interior.of_wraps(self.lane, self.nest.indices())
        is_light = len(self.nest.values) <= _LIGHT_BODY and all(
            access.dtype.itemsize <= 2
            for access in self.nest.accesses()
            if self.lane in access.at.variables
        )
        if self.is_narrow or not (interior.edges or is_light):
            with self._each_vector(start, stop), self._each_row_of_band():
                yield step
            return
        # Whole vectors between the edges get a loop of their own, with nothing to check.
        low = self.arguments.size("low", interior.start)
        high = self.arguments.size("high", interior.stop - self.width)
        last = self.let_index(f"min({high}, (long){stop} - 1)")
        with self.block(f"for (long next = {start}; next < {stop}; next += {self.width})"):
            with self.block(f"if (next >= {low}) for (; next <= {last}; next += {self.width})"):
                self.line(f"const long {name} = next, skip = 0;")
                self._interior = interior
                with self._each_row_of_band():
                    yield step
                self._interior = None
            self.line(f"if (next >= {stop}) break;")
            self._place_vector()
            with self._each_row_of_band():
                yield step

    @contextmanager
    def _each_row_of_band(self) -> Iterator[None]:
        """Operands that run across the lanes are loaded as square blocks, and transposed."""
        across, width = self.tiling.across, self.width
        if across is None:
            yield
            return
        name = self.var(across)
        first = self.let_index(f"min(band * {width}, {self.extent(across)} - {width})")
        for value in self.nest.values:
            if cpu_tiling.runs_across(value, self.lane, across):
                pointer = self.pointer(value.source, value.dtype)
                places = ({across: first, self.lane: self._lane_at(n)} for n in range(width))
                starts = (f"{pointer} + {self.address(value.source, value.at, p)}" for p in places)
                rows = [self.let(value.dtype, self._vector_at(value.dtype, s)) for s in starts]
                block = self._blocks[value] = self.fresh()
                items = ", ".join(self._transposed(rows, value.dtype))
                self.line(f"const {self.dialect.type(value.dtype)} {block}[] = {{{items}}};")
        with self.block(f"for (long row = band * {width} - {first}; row < {width}; row++)"):
            self.line(f"const long {name} = {first} + row;")
            yield

    def _transposed(self, rows: list[str], dtype: DType) -> list[str]:
        """Riffling the two halves together, once for each bit of the width, transposes a square."""
        half = self.width // 2
        for _ in range(half.bit_length()):
            pairs, rows = zip(rows[:half], rows[half:]), []
            for pair in pairs:
                for lanes in (range(half), range(half, self.width)):
                    picks = ", ".join(component(row, lane) for lane in lanes for row in pair)
                    rows.append(self.let(dtype, f"({self.dialect.type(dtype)})({picks})"))
        return rows

    @contextmanager
    def _each_vector(self, start: str, stop: str) -> Iterator[None]:
        with self.block(f"for (long next = {start}; next < {stop}; next += {self.width})"):
            self._place_vector()
            yield

    def _place_vector(self) -> None:
        name = self.var(self.lane)
        if self.is_narrow:
            self.line(f"const long {name} = 0;")
        else:
            self.line(f"const long {name} = min(next, {self.extent(self.lane)} - {self.width});")
            self.line(f"const long skip = next - {name};")

    def load(self, value: Value) -> Names:
        if value in self._blocks:
            return [self.let(value.dtype, f"{self._blocks[value]}[row]")]
        buffer, at, dtype = value.source, value.at, value.dtype
        if self._interior:
            at = self._interior.straightened(at)
        pointer, first = self.pointer(buffer, dtype), self.address(buffer, at)
        if value.args:
            (distance,) = self.names[value.args[0]]
            if self.lane in self.nest.variables_of[value.args[0]]:
                name, distances = self.let(dtype, self.dialect.constant(dtype, 0)), self.fresh()
                self.line(f"long {distances}[{self.width}];")
                self.line(f"vstore{self.width}({distance}, 0, {distances});")
                self._fill_by_lane(name, dtype, f"{pointer}[{distances}[lane] + {{}}]", buffer, at)
                return [name]
            pointer = f"({pointer} + {component(distance, 0)})"
        if self.lane not in at.variables:
            return [self.splat(dtype, f"{pointer}[{first}]")]
        stride, wraps = at.stride_along(self.lane), wraps_along(at, self.lane)
        name = self.let(dtype, self.dialect.constant(dtype, 0))
        if wraps > 1 or (wraps and self.is_narrow) or stride == 0 or self.piece == 1:
            self._fill_by_lane(name, dtype, pointer + "[{}]", buffer, at)
        elif self.is_narrow:
            starts = [f"{pointer} + {self._address_of(n, buffer, at)}" for n in (0, self.piece)]
            pair = [self._let_piece(dtype, self._load_run(dtype, each, stride)) for each in starts]
            pieces = ", ".join(pair * (self.width // (2 * self.piece)))
            self.line(f"{name} = ({self.dialect.type(dtype)})({pieces});")
        elif wraps:
            last = self._address_of(self.width - 1, buffer, at)
            distance = self.arguments.size("distance", stride * (self.width - 1), stride)
            with self.block(f"if (({last}) - ({first}) == {distance})"):
                self.line(f"{name} = {self._load_run(dtype, f'{pointer} + {first}', stride)};")
            with self.block("else"):
                self._fill_by_lane(name, dtype, pointer + "[{}]", buffer, at)
        else:
            self.line(f"{name} = {self._load_run(dtype, f'{pointer} + {first}', stride)};")
        return [name]

    def _load_run(self, dtype: DType, start: str, stride: int) -> str:
        """The expression for a piece of evenly spaced items."""
        width, vector = self.piece, self._piece_type(dtype)
        if stride == 1:
            return self._vector_at(dtype, start)
        start = self.declare(f"__global {scalar_type(dtype)} *", start)
        if abs(stride) > MAX_LITERAL_STRIDE:
            step = self.arguments.size("step", stride, stride)
            return f"({vector})({', '.join(f'{start}[{n} * {step}]' for n in range(width))})"
        # Whole vectors over exactly the run's span, from which shuffles pick the items.
        lowest, span = min(0, stride * (width - 1)), abs(stride) * (width - 1) + 1
        places = [min(n * width, span - width) for n in range(abs(stride))]
        runs = (self._vector_at(dtype, f"{start} + {lowest + place}") for place in places)
        loaded = [self._let_piece(dtype, run) for run in runs]
        items = [lane * stride - lowest for lane in range(width)]
        picks = [component(loaded[item // width], item - places[item // width]) for item in items]
        return f"({vector})({', '.join(picks)})"

    def _fill_by_lane(self, name: str, dtype: DType, item: str, buffer: int, at: Index) -> None:
        lanes = self.fresh()
        self.line(f"{scalar_type(dtype)} {lanes}[{self.width}];")
        with self._each_lane("0", str(self.width)):
            self.line(f"{lanes}[lane] = {item.format(self._address_of('lane', buffer, at))};")
        self.line(f"{name} = vload{self.width}(0, {lanes});")

    def iota(self, index: Index, dtype: DType) -> Names:
        index = self._interior.straightened(index) if self._interior else index
        name = self.splat(dtype, f"({scalar_type(dtype)})({self.address(NO_BUFFER, index)})")
        if wraps_along(index, self.lane):
            self._fill_by_lane(name, dtype, "{}", NO_BUFFER, index)
        elif stride := index.stride_along(self.lane):
            step = self.arguments.size("step", stride, stride)
            self.line(f"{name} += {self._lane_offsets(dtype)} * ({scalar_type(dtype)}){step};")
        return [name]

    def store(self, records: list[Record]) -> None:
        if self.lane not in records[0].at.variables:
            for buffer, at, dtype, (value,) in records:
                item = f"{self.pointer(buffer, dtype)}[{self.address(buffer, at)}]"
                self.line(f"{item} = {component(self.names[value][0], 0)};")
            return
        runs = [r for r in records if abs(r.at.stride_along(self.lane)) == len(r.values)]
        if self.is_narrow:
            runs = runs if self.piece > 1 else []
            for record, lane in product(runs, (0, self.piece)):
                self._store_run(record, streams=False, first_lane=lane)
            self._store_by_lane([r for r in records if r not in runs], "0", str(2 * self.piece))
            return
        if runs:
            with self.block("if (skip == 0)"):
                for record in runs:
                    self._store_run(record, self._should_stream(record))
            with self.block("else"):
                if self._skipped_lanes_are_right():
                    for record in runs:
                        self._store_run(record, streams=False)
                else:
                    self._store_by_lane(runs, "skip", str(self.width))
        self._store_by_lane([r for r in records if r not in runs], "skip", str(self.width))

    def _skipped_lanes_are_right(self) -> bool:
        """Not if their operands have been overwritten, or a user's scalar code passed them by."""
        nest = self.nest
        read = nest.overwritten.union(each.buffer for each in nest.accesses() if not each.is_store)
        is_in_place = any(store.buffer in read for store in nest.stores)
        return not is_in_place and not nest.has_user_code

    def _store_run(self, record: Record, streams: bool, first_lane: int = 0) -> None:
        buffer, at, dtype, values = record
        width, fields = self.piece, [self.names[value][0] for value in values]
        start = f"{self.pointer(buffer, dtype)} + {self._address_of(first_lane, buffer, at)}"
        stride = at.stride_along(self.lane)
        if stride == 1 and not self.is_narrow:
            self._put(dtype, start, fields[0], streams)
            return
        lanes = range(first_lane, first_lane + width)[:: 1 if stride > 0 else -1]
        items = [component(field, lane) for lane in lanes for field in fields]
        lowest = min(0, stride * (width - 1))
        for first in range(0, len(items), width):
            vector = f"({self._piece_type(dtype)})({', '.join(items[first : first + width])})"
            self._put(dtype, f"{start} + {lowest + first}", vector, streams)

    def _should_stream(self, record: Record) -> bool:
        """Whether to bypass the cache, which saves reading each line before overwriting it."""
        buffer, at, dtype, _ = record
        ends = [end for each in self.nest.stores if each.buffer == buffer for end in each.at.bounds]
        others = [factor for atom, factor in at.terms if atom != self.lane]
        return (
            self.tiling.may_stream
            and (max(ends) - min(ends)) * dtype.itemsize >= _STREAMED_BYTES
            and buffer not in self.nest.overwritten
            and at.coefficient(self.lane) > 0
            and all(number % self.width == 0 for number in (at.constant, *others))
        )

    def _put(self, dtype: DType, start: str, vector: str, streams: bool) -> None:
        if streams:
            self.dialect.definitions["STREAM"] = _STREAM
            self.line(f"STREAM(({vector}), (__global {self.dialect.type(dtype)} *)({start}));")
        else:
            self.line(f"{self._vector_at(dtype, start)} = {vector};")

    def _store_by_lane(self, records: list[Record], first: str, last: str) -> None:
        assignments = []
        for buffer, at, dtype, values in records:
            start = self._address_of("lane", buffer, at)
            for field, value in enumerate(values):
                lanes = self.fresh()
                self.line(f"{scalar_type(dtype)} {lanes}[{self.width}];")
                self.line(f"vstore{self.width}({self.names[value][0]}, 0, {lanes});")
                pointer = self.pointer(buffer, dtype)
                assignments.append(f"{pointer}[{start} + {field}] = {lanes}[lane];")
        if assignments:
            with self._each_lane(first, last):
                for assignment in assignments:
                    self.line(assignment)

    def accumulate(self, reduction: Value, kept: Sequence[str], items: Sequence[Names]) -> None:
        new = [names[0] for names in items]
        if self.lane == self.tiling.column:
            dtype = reduction.dtype
            new[0] = self.let(dtype, new[0])
            with self.block("" if self.is_narrow else "if (skip)"):
                live = self.let(BOOL, f"convert_uchar{self.width}({self._is_new()})")
                choices = [live, new[0], self.let(dtype, self.identity(reduction))]
                self.line(f"{new[0]} = {self.apply(ops.WHERE, dtype, dtype, choices)};")
        self.fold(reduction, kept, new, self.is_in_order(reduction))

    def _is_new(self) -> str:
        """The condition that a lane's element is in no earlier lane or vector."""
        least = "skip"
        if self.is_narrow:  # The second piece is new from the first's end on, and later ones never.
            by_piece = [0, self.piece] + [self.width] * self.width
            least = self._literal(INT64, (by_piece[n // self.piece] for n in range(self.width)))
        return f"{self._lane_offsets(INT64)} >= {least}"

    def takes_turns(self, reduction: Value) -> bool:
        """Finding a float extreme takes several instructions in a row, for the sake of NaN."""
        return reduction.dtype.kind == "f" and reduction.op not in (ops.ADD, ops.MULTIPLY)

    def combine_lanes(self, reduction: Value, kept: Sequence[str]) -> None:
        if self.lane != self.tiling.column:
            return
        dtypes = self.state_dtypes(reduction)
        distance = self.width // 2
        while distance:
            partners = [lane ^ distance for lane in range(self.width)]
            others = [self._shuffled(*pair, partners) for pair in zip(kept, dtypes)]
            self.fold(reduction, kept, others)
            distance //= 2
        for name, dtype in zip(kept, dtypes):
            self.line(f"{name} = {self._shuffled(name, dtype, [0] * self.width)};")

    def _shuffled(self, name: str, dtype: DType, lanes: list[int]) -> str:
        swizzle = ".s" + "".join(f"{lane:x}" for lane in lanes)
        if dtype.kind != "c":
            return self.let(dtype, name + swizzle)
        parts = [f"{name}.re{swizzle}", f"{name}.im{swizzle}"]
        return self.apply(ops.COMPLEX, dtype, real_part(dtype), parts)

    @contextmanager
    def _each_lane(self, first: str, last: str) -> Iterator[None]:
        # These loops are rare at run time, and unrolling them would double the build time.
        self.line("#pragma nounroll")
        with self.block(f"for (long lane = {first}; lane < {last}; lane++)"):
            yield

    def _lane_at(self, lane: int | str) -> str:
        """The lane variable's value in this lane."""
        if self.is_narrow:
            return f"({lane} % {self.piece} + {lane} / {self.piece} % 2 * {self._second_piece()})"
        return f"({self.var(self.lane)} + {lane})"

    def _lane_offsets(self, dtype: DType) -> str:
        """A vector of how far each lane's element is from the first lane's."""
        lanes = range(self.width)
        offsets = self._literal(dtype, (lane % self.piece for lane in lanes))
        if not self.is_narrow:
            return offsets
        is_second = self._literal(dtype, (lane // self.piece % 2 for lane in lanes))
        return f"({offsets} + {is_second} * ({scalar_type(dtype)}){self._second_piece()})"

    def _second_piece(self) -> str:
        return f"({self.extent(self.lane)} - {self.piece})"

    def _address_of(self, lane: int | str, buffer: int, at: Index) -> str:
        return self.address(buffer, at, {self.lane: self._lane_at(lane)} if lane else None)

    def _literal(self, dtype: DType, numbers: Iterable[int]) -> str:
        return f"({self.dialect.type(dtype)})({', '.join(map(str, numbers))})"

    def _let_piece(self, dtype: DType, expression: str) -> str:
        return self.declare(self._piece_type(dtype), expression)

    def _piece_type(self, dtype: DType) -> str:
        return f"{scalar_type(dtype)}{self.piece}"

    def _vector_at(self, dtype: DType, start: str) -> str:
        """A piece in memory at any item's address. PoCL's vload goes item by item."""
        vector = self._piece_type(dtype)
        self.dialect.definitions[f"any_{vector}"] = (
            f"typedef {vector} __attribute__((aligned({dtype.itemsize}))) any_{vector};"
        )
        return f"*(__global any_{vector} *)({start})"
