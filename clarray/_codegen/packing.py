"""Whether a GPU work-item's elements can be neighbours, which move as aligned vectors.

Rows that start or end off a vector's boundary, or wrap near their ends, are "peeled": their
edges are left to a second loop, which goes element by element.
"""

from __future__ import annotations

from dataclasses import dataclass

from clarray import _ops as ops
from clarray._codegen.index import Index, Interior, Var, linear, of, wraps_along
from clarray._codegen.nest import MAX_RECORD, Access, Nest

VECTOR_BYTES = 16
# A shorter row, in steps, would be largely edges.
_SHORTEST_PEELED = 16
# With wider steps, a load that goes item by item touches too many cache lines at once.
_MOST_SINGLE_LOADS = 8


@dataclass(frozen=True)
class Packing:
    width: int
    interior: Interior
    anchor: Index
    """Steps start where this is a multiple of the width."""

    @property
    def is_peeled(self) -> bool:
        column = self.interior.var
        return bool(self.interior.edges or column.extent % self.width or self.anchor != of(column))

    def vector_width(self, access: Access) -> int:
        return min(self.width, VECTOR_BYTES // access.dtype.itemsize)

    def is_aligned(self, access: Access, nest: Nest) -> bool:
        """Whether each step's records start on a multiple of a vector."""
        column, at = self.interior.var, self.interior.straightened(access.at)
        stride = at.coefficient(column)
        if not 1 <= stride <= MAX_RECORD or wraps_along(at, column):
            return False
        rest = linear(-nest.field_of(access.buffer, at), [(at, 1), (self.anchor, -stride)])
        numbers = [rest.constant, *(factor for _, factor in rest.terms)]
        return all(number % self.vector_width(access) == 0 for number in numbers)

    def is_in_vectors(self, load: Access, nest: Nest) -> bool:
        """Whether a step's items come, most of them, from aligned vectors."""
        return self.is_aligned(load, nest) or any(
            self.is_aligned(each, nest) for each in self.neighbours(load, nest)
        )

    def neighbours(self, access: Access, nest: Nest) -> list[Access]:
        """The other loads that read some of the same items in a step, as in a stencil."""
        at = self.interior.straightened(access.at)
        if at.coefficient(self.interior.var) != 1:
            return []
        return [
            other
            for other in nest.accesses()
            if other._replace(at=access.at) == access
            and (near := self.interior.straightened(other.at)).terms == at.terms
            and 0 < abs(near.constant - at.constant) < self.width
        ]


def pack(nest: Nest, column: Var, width: int) -> Packing | None:
    """None where it is better that a work-item's elements lie a team apart."""
    moving = [access for access in nest.accesses() if column in access.at.variables]
    loads = [access for access in moving if not access.is_store]
    stores = [access for access in moving if access.is_store]
    # Where each record is a vector already, neighbouring work-items' records adjoin.
    if width == 1 or all(
        record_width(each, nest) * each.dtype.itemsize >= 8 > each.dtype.itemsize
        for each in stores or moving
    ):
        return None
    choices = [Packing(width, Interior(column, 0, column.extent), of(column))]
    may_peel = column.extent >= _SHORTEST_PEELED * width
    if may_peel:
        anchors = [of(column)]
        first = (stores or loads)[0]
        if first.at.coefficient(column) == 1 and not _depends_on_order(nest):
            anchors.append(first.at)
        interior = Interior.of_wraps(column, (access.at for access in loads))
        choices = [Packing(width, interior, anchor) for anchor in anchors]

    def vector_loads(packing: Packing) -> int:
        return sum(packing.is_in_vectors(load, nest) for load in loads)

    possible = [
        packing
        for packing in choices
        if (may_peel or not packing.is_peeled)
        and not wraps_along(packing.anchor, column)
        and all(packing.is_aligned(store, nest) for store in stores)
    ]
    best = max(possible, key=vector_loads, default=None)
    # Unaligned loads still hit the cache. That pays if the items are too small to move singly.
    has_small_items = bool(stores) and all(access.dtype.itemsize <= 2 for access in moving)
    if best is None or (width > _MOST_SINGLE_LOADS and vector_loads(best) < len(loads)):
        return None
    return best if has_small_items or 2 * vector_loads(best) >= len(loads) else None


def record_width(access: Access, nest: Nest) -> int:
    """The length of the aligned vector around an access whose every item is accessed too."""
    at, width = access.at, VECTOR_BYTES // access.dtype.itemsize
    while width > 1:
        first = at.constant - at.constant % width
        neighbours = (access._replace(at=Index(first + n, at.terms)) for n in range(width))
        is_aligned = bool(at.terms) and all(factor % width == 0 for _, factor in at.terms)
        if is_aligned and nest.access_set.issuperset(neighbours):
            break
        width //= 2
    return width


def _depends_on_order(nest: Nest) -> bool:
    """Equal rows must have equal sums, wherever they lie in memory."""
    rounding = (ops.ADD, ops.MULTIPLY)
    reductions = [nest.values[number] for number in nest.reductions]
    return any(each.op in rounding and each.dtype.kind in "fc" for each in reductions)
