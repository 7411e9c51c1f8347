"""Turns a group into a loop nest, spelling out the casts and roundings that NumPy makes."""

from functools import reduce

import numpy as np

from clarray import _ops as ops
from clarray._codegen.index import Index
from clarray._codegen.nest import Builder, Kind, Nest, Value, combine
from clarray._codegen.transforms import simplify
from clarray._dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    INT64,
    UINT8,
    UINT16,
    UINT64,
    DType,
    computed_as,
    real_part,
)
from clarray._engine.fusion import element_offset
from clarray._engine.group import Group, Task, loop_extents
from clarray._engine.nodes import Contents, Node, Scalar
from clarray._engine.step import Step

# How memory holds the dtypes that kernels hold differently.
_STORED_AS = {BOOL: UINT8, FLOAT16: UINT16}


def lower(group: Group) -> Nest:
    lowering = _Lowering()
    for task in reversed(group.tasks):
        lowering.run(task)
    for node, offset in reversed(group.outputs.items()):
        value = lowering.computed[node, offset]
        if node.step.out.dtype == FLOAT16:
            value = lowering.to_half_bits(value)
        lowering.store(node.buffer.number, offset, value)
    return simplify(lowering.finish(group.outer, group.inner, frozenset()), group.short)


class _Lowering(Builder):
    """A float16 is held as a float32 that has been rounded."""

    def __init__(self) -> None:
        super().__init__()
        self.computed: dict[tuple[Node, Index], int] = {}

    def run(self, task: Task) -> None:
        node, step = task.node, task.node.step
        if step.gathered is not None:
            self.computed[node, task.offset] = self.gather(node, task.operands[0])
            return
        rows = [
            [
                self.cast(self.read(source, layout.dtype, at), layout.dtype, dtype)
                for source, layout, at, dtype in zip(
                    node.inputs, step.inputs, offsets, step.operand_dtypes
                )
            ]
            for offsets in task.operands
        ]
        value = self.map(step, rows[0]) if step.reduced is None else self.reduce(step, rows)
        if step.result_dtype == FLOAT16:
            value = self.round_to_half(value)
        value = self.cast(value, step.result_dtype, step.out.dtype)
        if step.window is not None:
            value = self.paste(node, value, task.operands[0])
        self.computed[node, task.offset] = value

    def paste(self, node: Node, value: int, offsets: list[Index]) -> int:
        """The value inside the step's window, and outside it what was there, if anything was."""
        step = node.step
        extra = list(zip(node.inputs, step.inputs, offsets))[len(step.operand_dtypes) :]
        read = [self.read(source, layout.dtype, at) for source, layout, at in extra]
        if not read:
            return value
        dtype, old = step.out.dtype, read[0]
        is_half = dtype == FLOAT16
        if is_half:  # What was there may be integers, which a trip through float32 would change.
            dtype, value, old = UINT16, self.to_half_bits(value), self.to_half_bits(old)
        for nearest, own in zip(read[1::2], read[2::2]):
            is_inside = self.apply(ops.EQUAL, BOOL, nearest, own)
            value = self.apply(ops.WHERE, dtype, is_inside, value, old)
        return self.apply(ops.FROM_HALF_BITS, FLOAT32, value) if is_half else value

    def gather(self, node: Node, offsets: list[Index]) -> int:
        distance, least, greatest = (
            self.read(source, INT64, at) for source, at in zip(node.inputs[1:], offsets[1:])
        )
        # Lanes whose results are dropped may hold any index, and must not read outside the array.
        distance = self.apply(ops.UFUNCS[np.maximum][0], INT64, distance, least)
        distance = self.apply(ops.UFUNCS[np.minimum][0], INT64, distance, greatest)
        return self.read(node.inputs[0], node.step.out.dtype, offsets[0], distance)

    def read(self, source: Contents | Scalar | None, dtype: DType, at: Index, *moved: int) -> int:
        if source is None:
            return self.add(Value(Kind.IOTA, INT64, at=at))
        if isinstance(source, Node) and source.is_whole and not moved:
            element = element_offset(source, dtype, at)
            if element is not None and (source, element) in self.computed:
                value = self.computed[source, element]
                if dtype == source.step.out.dtype:
                    return value
                return self.apply(ops.REAL if element == at else ops.IMAG, dtype, value)
        stored = _STORED_AS.get(dtype, dtype)
        if isinstance(source, Scalar):
            value = self.add(Value(Kind.SCALAR, stored, source=source.number))
        else:
            value = self.load(stored, source.buffer.number, at, *moved)
        if dtype == FLOAT16:
            return self.apply(ops.FROM_HALF_BITS, FLOAT32, value)
        return self.cast(value, stored, dtype)  # A view of bytes as bool may hold more than 1.

    def map(self, step: Step, args: list[int]) -> int:
        op, dtypes = step.op, step.operand_dtypes
        if op is ops.COPY:
            return args[0]
        if dtypes[0] == FLOAT16:
            op = ops.for_half(op)
        if op in ops.COMPARISONS and dtypes[0] != dtypes[1]:
            return self.compare_mixed_signs(op, args, dtypes.index(INT64))
        return self.apply(op, computed_as(step.result_dtype), *args)

    def compare_mixed_signs(self, op: ops.Op, args: list[int], signed: int) -> int:
        """int64 with uint64: a negative number compares as 0 does with 1."""
        is_negative = self.apply(ops.LESS, BOOL, args[signed], self.constant(INT64, 0))
        args[signed] = self.cast(args[signed], INT64, UINT64)
        stand_ins = [self.constant(UINT64, int(n != signed)) for n in range(2)]
        chosen = [
            self.apply(ops.WHERE, UINT64, is_negative, *pair) for pair in zip(stand_ins, args)
        ]
        return self.apply(op, BOOL, *chosen)

    def reduce(self, step: Step, rows: list[list[int]]) -> int:
        dtype = computed_as(step.operand_dtypes[0])
        if loop_extents(step):
            total = self.add(Value(Kind.REDUCE, dtype, tuple(rows[0]), step.op))
            return total if len(rows[0]) == 1 else self.add(Value(Kind.POSITION, INT64, (total,)))
        if step.op is ops.ADD and dtype.kind in "fc":  # As in NumPy, a sum of -0.0 is 0.0.
            rows = [[self.constant(dtype, 0)], *rows]
        return reduce(lambda kept, new: combine(self.apply, step.op, dtype, kept, new), rows)[-1]

    def cast(self, value: int, source: DType, result: DType) -> int:
        if source == result:
            return value
        if source.kind == "c":
            real = real_part(source)
            parts = [self.apply(part, real, value) for part in (ops.REAL, ops.IMAG)]
            if result.kind not in "bc":
                return self.cast(parts[0], real, result)
            parts = [self.cast(part, real, real_part(result)) for part in parts]
            return self.apply(ops.OR if result == BOOL else ops.COMPLEX, result, *parts)
        if result.kind == "c":
            real = real_part(result)
            parts = [self.cast(value, source, real), self.constant(real, 0)]
            return self.apply(ops.COMPLEX, result, *parts)
        if result == FLOAT16:
            return self.round_to_half(
                value if source.kind == "f" else self.cast(value, source, FLOAT32)
            )
        return value if computed_as(source) == result else self.apply(ops.CAST, result, value)

    def constant(self, dtype: DType, number: int) -> int:
        return self.add(Value(Kind.CONSTANT, dtype, source=number))

    def to_half_bits(self, value: int) -> int:
        known = self.values[value]
        if known.op is ops.FROM_HALF_BITS:
            return known.args[0]
        return self.apply(ops.TO_HALF_BITS, UINT16, value)

    def round_to_half(self, value: int) -> int:
        return self.apply(ops.FROM_HALF_BITS, FLOAT32, self.to_half_bits(value))
