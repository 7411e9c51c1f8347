"""How a nest's work is shared out. The CPU and GPU schedules each choose one of these."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TypeAlias

from clarray._codegen.index import Var
from clarray._codegen.nest import MAX_RECORD, Kind, Nest
from clarray._codegen.packing import Packing
from clarray._rounding import ceil_div

_PART_NUMBER = -1
_SCALAR_DOMAIN = Var(-2, 1)

Options: TypeAlias = Mapping[str, Sequence[int]]
"""The values that the tuner may give each parameter, the most promising first."""


@dataclass(frozen=True)
class Tiling:
    """A tile is one point of the outer domain and one part of the inner domain.

    The inner domain is a table: `column` runs fastest and the `rows` variables count its rows.
    """

    outer: tuple[Var, ...]
    rows: tuple[Var, ...]
    column: Var
    lane: Var
    """The variable along which neighbouring lanes, or work-items, lie."""
    width: int = 1
    """The elements that a work-item takes at each step: on a CPU, the lanes of a vector."""
    is_parted: bool = False
    row_chunk: int = 1
    column_chunk: int = 1
    column_parts: int = 1
    part_is_fastest: bool = True
    is_interleaved: bool = False
    """On a CPU, whether the parts of a row take its elements in turn, instead of a run each."""
    across: Var | None = None
    """On a CPU, an outer variable that a tile takes a vector's width of, to transpose blocks."""
    team: int = 1
    """On a GPU, the work-items that share a tile."""
    packing: Packing | None = None
    """On a GPU, set if the elements of a work-item's step are neighbours."""
    staged_bytes: int = 0
    """On a GPU, the local memory that a work-item needs if its one record is stored from there."""
    remembered: tuple[int, ...] = ()
    """The values that one pass leaves in private memory for a later one."""
    steps: int = 0
    """The most steps that a work-item takes along a row, if it remembers any values."""
    group: int = 1
    """The work-items in a work-group."""
    items: int = 1
    """On a CPU, the most work-items that the tiles are shared among."""
    may_stream: bool = False
    """On a CPU, whether large results bypass the cache."""

    @property
    def row_count(self) -> int:
        return prod(var.extent for var in self.rows)

    @property
    def length(self) -> int:
        return self.row_count * self.column.extent

    @property
    def part(self) -> Var:
        return Var(_PART_NUMBER, ceil_div(self.row_count, self.row_chunk) * self.column_parts)

    @property
    def tile_variables(self) -> tuple[Var, ...]:
        """Slowest first."""
        if not self.is_parted:
            return self.outer
        if self.part_is_fastest:
            return (*self.outer, self.part)
        # Neighbouring tiles share cache lines if they differ in the fastest outer variable.
        return (*self.outer[:-1], self.part, *self.outer[-1:])

    def parted(self, elements: int, step: int, part_is_fastest: bool = True) -> "Tiling":
        """With parts of about this many elements; a row is cut at multiples of `step`."""
        extent = self.column.extent
        chunk = ceil_div(min(elements, extent), step) * step
        return replace(
            self,
            is_parted=True,
            row_chunk=max(1, elements // extent),
            column_chunk=chunk,
            # The last part takes a remainder of less than a step.
            column_parts=max(1, ceil_div(extent - extent % step, chunk)),
            part_is_fastest=part_is_fastest,
        )


def arrange(nest: Nest, lanes: int, combine_cost: int) -> Tiling:
    """Lay the lanes along the variable where that costs least, and order the rest by stride."""
    variables = nest.outer + nest.inner or (_SCALAR_DOMAIN,)
    lane = min(reversed(variables), key=lambda var: _lane_cost(nest, var, lanes, combine_cost))

    def by_stride(domain: Iterable[Var]) -> list[Var]:
        return sorted(domain, key=lambda var: (var == lane, -_typical_stride(nest, var)))

    if nest.inner:
        *rows, column = by_stride(nest.inner)
        return Tiling(tuple(by_stride(nest.outer)), tuple(rows), column, lane)
    return Tiling(tuple(by_stride(variables)[:-1]), (), lane, lane)


def transposes(nest: Nest, tiling: Tiling) -> bool:
    """Whether some access jumps along the column, but would run along the fastest outer axis."""
    return bool(tiling.outer) and any(
        0 < abs(access.at.stride_along(tiling.outer[-1])) <= MAX_RECORD
        and abs(access.at.stride_along(tiling.column))
        > max(abs(access.at.stride_along(tiling.outer[-1])), MAX_RECORD // 2)
        for access in nest.accesses()
    )


def reused(nest: Nest, least_cost: int) -> tuple[int, ...]:
    """The values that a pass can take from an earlier one, if they cost this much to compute."""
    outer = {n for n, used in enumerate(nest.variables_of) if used.isdisjoint(nest.inner)}
    costs: list[int] = []
    for number, value in enumerate(nest.values):
        own = value.op.cost + (value.kind is Kind.LOAD)
        costs.append(0 if number in outer else own + sum(costs[arg] for arg in value.args))
    earlier: set[int] = set()
    found: set[int] = set()
    for each in nest.passes:
        computed = nest.needed_for(each.wanted, outer | earlier)
        found |= earlier & {*each.wanted, *(arg for n in computed for arg in nest.values[n].args)}
        earlier.update(number for number in computed if costs[number] >= least_cost)
    return tuple(sorted(found))


def _lane_cost(nest: Nest, var: Var, lanes: int, combine_cost: int) -> float:
    """Rough cycles per point of the outer domain, times the number of lanes."""
    length = prod(each.extent for each in nest.inner)
    cost = 0.0
    for access in nest.accesses():
        stride = abs(access.at.stride_along(var))
        price = 1 if stride <= 1 else 3 if stride <= 4 else lanes
        cost += (
            price * (1.5 if access.is_store else 1) * (length if nest.is_inner(access.at) else 1)
        )
    for value, variables in zip(nest.values, nest.variables_of):
        if value.kind is Kind.APPLY:
            cost += value.op.cost / 2 * (1 if variables.isdisjoint(nest.inner) else length)
    if var in nest.inner:
        cost += combine_cost * lanes * len(nest.reductions)
    return cost * ceil_div(var.extent, lanes) * lanes / var.extent


def _typical_stride(nest: Nest, var: Var) -> float:
    strides = [abs(access.at.stride_along(var)) for access in nest.accesses()]
    return min(filter(None, strides), default=float("inf"))
