"""The form of every kernel: an outer domain, and inside it passes over one inner domain.

Values are a flat list in which each refers to earlier ones by position. Where a value is computed
follows from the variables that it depends on. A reduction runs over all the inner variables.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple, TypeVar

from clarray import _ops as ops
from clarray._codegen.dialect import ScalarOp
from clarray._codegen.index import Index, Var
from clarray._dtypes import BOOL, INT64, DType, real_part
from clarray._ops import Op

Ref = TypeVar("Ref")

# Items this near each other are fields of one record, such as a pixel's channels.
MAX_RECORD = 16


class Kind(Enum):
    LOAD = "an item of buffer `source` at `at`, plus its argument if it has one"
    SCALAR = "the tape's scalar number `source`"
    CONSTANT = "the whole number `source`"
    IOTA = "the index `at` itself"
    APPLY = "`op` of the arguments"
    REDUCE = "`op` over the inner domain; a second argument gives each element's position"
    POSITION = "where its argument, a reduction, found its result"


class Value(NamedTuple):
    kind: Kind
    dtype: DType
    args: tuple[int, ...] = ()
    op: Op = ops.COPY
    source: int = 0
    at: Index = Index()


class Store(NamedTuple):
    buffer: int
    at: Index
    value: int


class Access(NamedTuple):
    buffer: int
    at: Index
    dtype: DType
    is_store: bool
    is_gathered: bool = False


class Pass(NamedTuple):
    """One loop over the inner domain."""

    reductions: list[int]
    stores: list[Store]
    wanted: list[int]
    """The values that those take."""


class Builder:
    """Collects values, each only once. Memory holds real numbers: complex ones go as pairs."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.stores: dict[Store, None] = {}
        self._known: dict[Value, int] = {}

    def add(self, value: Value) -> int:
        if value.op is ops.WHERE and (known := self._known_truth(value.args[0])) is not None:
            return value.args[1 if known else 2]
        if value not in self._known:
            self._known[value] = len(self.values)
            self.values.append(value)
        return self._known[value]

    def _known_truth(self, condition: int) -> bool | None:
        """Once an axis is unrolled, a comparison of its coordinates has a fixed answer."""
        value = self.values[condition]
        if value.op is not ops.EQUAL:
            return None
        left, right = (self.values[arg] for arg in value.args)
        is_fixed = left.kind is right.kind is Kind.IOTA and not (left.at.terms or right.at.terms)
        return left.at == right.at if is_fixed else None

    def apply(self, op: Op, dtype: DType, *args: int) -> int:
        return self.add(Value(Kind.APPLY, dtype, args, op))

    def load(self, dtype: DType, buffer: int, offset: Index, *moved: int) -> int:
        """Read at an offset in bytes, perhaps moved by a value that counts real numbers."""
        real = real_part(dtype)
        parts = [
            self.add(
                Value(
                    Kind.LOAD, real, moved, source=buffer, at=offset.in_units(real.itemsize, part)
                )
            )
            for part in range(dtype.itemsize // real.itemsize)
        ]
        return self.apply(ops.COMPLEX, dtype, *parts) if dtype.kind == "c" else parts[0]

    def store(self, buffer: int, offset: Index, value: int) -> None:
        """Write at an offset in bytes."""
        dtype = self.values[value].dtype
        real = real_part(dtype)
        parts = [value]
        if dtype.kind == "c":
            parts = [self.apply(ops.REAL, real, value), self.apply(ops.IMAG, real, value)]
        for part, item in enumerate(parts):
            self.stores[Store(buffer, offset.in_units(real.itemsize, part), item)] = None

    def copy(self, nest: Nest, change: Callable[[Value], Value] = lambda value: value) -> list[int]:
        """Add another nest's values, changed on the way, and return where each went."""
        moved: list[int] = []
        for value in nest.values:
            args = tuple(moved[arg] for arg in value.args)
            moved.append(self.add(change(value._replace(args=args))))
        return moved

    def finish(
        self, outer: Sequence[Var], inner: Sequence[Var], overwritten: frozenset[int]
    ) -> Nest:
        """The nest of the stores and the values that they need."""
        needed = {store.value for store in self.stores}
        for position in reversed(range(len(self.values))):
            if position in needed:
                needed.update(self.values[position].args)
        moved = {old: new for new, old in enumerate(sorted(needed))}
        values = [self.values[old] for old in moved]
        return Nest(
            [value._replace(args=tuple(moved[arg] for arg in value.args)) for value in values],
            [store._replace(value=moved[store.value]) for store in self.stores],
            tuple(outer),
            tuple(inner),
            overwritten,
        )


@dataclass
class Nest:
    values: list[Value]
    stores: list[Store]
    outer: tuple[Var, ...]
    inner: tuple[Var, ...]
    """Empty unless there are reductions."""
    overwritten: frozenset[int] = frozenset()
    """The buffers whose memory it also reads."""

    @cached_property
    def variables_of(self) -> list[frozenset[Var]]:
        """For each value, the variables that it depends on."""
        found: list[frozenset[Var]] = []
        for value in self.values:
            own = value.at.variables.union(*(found[arg] for arg in value.args))
            found.append(own.difference(self.inner) if value.kind is Kind.REDUCE else own)
        return found

    @cached_property
    def passes_before(self) -> list[int]:
        """For each value, how many passes over the inner domain must end before it is known."""
        found: list[int] = []
        for value in self.values:
            latest = max((found[arg] for arg in value.args), default=0)
            found.append(latest + (value.kind is Kind.REDUCE))
        return found

    @cached_property
    def reductions(self) -> list[int]:
        return [n for n, value in enumerate(self.values) if value.kind is Kind.REDUCE]

    @cached_property
    def has_user_code(self) -> bool:
        return any(isinstance(value.op, ScalarOp) for value in self.values)

    @cached_property
    def is_splittable(self) -> bool:
        """Whether it makes one pass, so that the inner domain can be shared out in parts."""
        return all(self.passes_before[n] == 1 for n in self.reductions) and not any(
            self.passes_before[store.value] for store in self.stores if self.is_inner(store.at)
        )

    @cached_property
    def passes(self) -> list[Pass]:
        """Every load precedes every store, so that a kernel may overwrite what it reads."""
        stores = [store for store in self.stores if self.is_inner(store.at)]
        count = max(
            [self.passes_before[number] for number in self.reductions]
            + [self.passes_before[store.value] + 1 for store in stores],
            default=0,
        )
        passes = []
        for number in range(1, count + 1):
            reductions = [n for n in self.reductions if self.passes_before[n] == number]
            stored = stores if number == count else []
            wanted = [arg for n in reductions for arg in self.values[n].args]
            passes.append(Pass(reductions, stored, wanted + [store.value for store in stored]))
        return passes

    def needed_for(self, wanted: Iterable[int], known: Container[int]) -> list[int]:
        """The values to compute, in order, to get from those that are known to those wanted."""
        found: set[int] = set()
        pending = list(wanted)
        while pending:
            number = pending.pop()
            if number not in found and number not in known:
                found.add(number)
                pending.extend(self.values[number].args)
        return sorted(found)

    def is_inner(self, index: Index) -> bool:
        return not index.variables.isdisjoint(self.inner)

    def accesses(self) -> Iterator[Access]:
        for value in self.values:
            if value.kind is Kind.LOAD:
                yield Access(value.source, value.at, value.dtype, False, bool(value.args))
        for store in self.stores:
            yield Access(store.buffer, store.at, self.values[store.value].dtype, True)

    @cached_property
    def access_set(self) -> frozenset[Access]:
        return frozenset(self.accesses())

    @cached_property
    def _first_constants(self) -> dict[object, int]:
        ordered = sorted(self.access_set, key=lambda access: -access.at.constant)
        return {(access.buffer, access.at.terms): access.at.constant for access in ordered}

    def field_of(self, buffer: int, at: Index) -> int:
        """How far an access lies from the first one into the same record."""
        record = min((abs(factor) for _, factor in at.terms), default=0)
        if not 2 <= record <= MAX_RECORD:
            return 0
        return (at.constant - self._first_constants.get((buffer, at.terms), at.constant)) % record

    def indices(self) -> list[Index]:
        everywhere = [value.at for value in self.values] + [store.at for store in self.stores]
        return [index for index in dict.fromkeys(everywhere) if index.terms]


def combine(
    apply: Callable[..., Ref],
    op: Op,
    dtype: DType,
    kept: Sequence[Ref],
    new: Sequence[Ref],
    is_later: bool = False,
    position: DType = INT64,
) -> list[Ref]:
    """One step of a reduction, spelt through `apply(op, dtype, *args)`.

    An arg-reduction carries (value, position). NaN beats any number, and the lower position wins
    a tie, so the steps can come in any order. `is_later` promises that `new` has the higher one.
    """
    if len(kept) == 1:
        return [apply(op, dtype, kept[0], new[0])]
    take = (_is_better_later if is_later else _is_better)(apply, op, dtype, kept, new)
    return [
        apply(ops.WHERE, dtype, take, new[0], kept[0]),
        apply(ops.WHERE, position, take, new[1], kept[1]),
    ]


def _is_better(
    apply: Callable[..., Ref], op: Op, dtype: DType, kept: Sequence[Ref], new: Sequence[Ref]
) -> Ref:
    wins = apply(ops.GREATER if op is ops.ARGMAX else ops.LESS, BOOL, new[0], kept[0])
    ties = apply(ops.EQUAL, BOOL, new[0], kept[0])
    if dtype.kind in "fc":
        new_is_nan, kept_is_nan = apply(ops.ISNAN, BOOL, new[0]), apply(ops.ISNAN, BOOL, kept[0])
        wins = apply(ops.OR, BOOL, wins, apply(ops.GREATER, BOOL, new_is_nan, kept_is_nan))
        ties = apply(ops.OR, BOOL, ties, apply(ops.AND, BOOL, new_is_nan, kept_is_nan))
    is_earlier = apply(ops.LESS, BOOL, new[1], kept[1])
    return apply(ops.OR, BOOL, wins, apply(ops.AND, BOOL, ties, is_earlier))


def _is_better_later(
    apply: Callable[..., Ref], op: Op, dtype: DType, kept: Sequence[Ref], new: Sequence[Ref]
) -> Ref:
    """For real numbers. A new NaN wins by failing the comparison."""
    if dtype.kind != "f":
        return apply(ops.GREATER if op is ops.ARGMAX else ops.LESS, BOOL, new[0], kept[0])
    loses = apply(ops.LESS_EQUAL if op is ops.ARGMAX else ops.GREATER_EQUAL, BOOL, new[0], kept[0])
    loses = apply(ops.OR, BOOL, loses, apply(ops.ISNAN, BOOL, kept[0]))
    return apply(ops.INVERT, BOOL, loses)
