"""Rewrites of a loop nest that keep its results."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations, product
from math import prod

from clarray import _ops as ops
from clarray._codegen.index import Index, Var, of, strided
from clarray._codegen.nest import Builder, Kind, Nest, Store, Value
from clarray._dtypes import INT64
from clarray._layout import dense

_SCRATCH_ALIGNMENT = 128
# Items this far apart are separate streams through memory.
_PLANE = 256


def simplify(nest: Nest, short: Iterable[Var]) -> Nest:
    """Merge the axes that memory lets run as one, and unroll the short ones that remain."""
    unrolled = set(short)
    while pair := _mergeable(nest, unrolled):
        slow, fast, wrapping = pair
        merged = Var(fast.number, slow.extent * fast.extent)
        if slow in unrolled and fast in unrolled:
            unrolled.add(merged)
        outer, inner = (
            [merged if var == fast else var for var in domain if var != slow]
            for domain in (nest.outer, nest.inner)
        )
        nest = _substitute(nest, [{slow: Index(), fast: of(merged)}], outer, inner, wrapping)
    axes = [var for var in nest.outer if var in unrolled and not _counts_planes(nest, var)]
    if not axes:
        return nest
    points = product(*(map(Index, range(var.extent)) for var in axes))
    outer = [var for var in nest.outer if var not in axes]
    return _substitute(nest, [dict(zip(axes, point)) for point in points], outer, nest.inner)


def blocked(nest: Nest, var: Var, count: int) -> Nest:
    """Take `count` values of an outer variable at a time. It must divide the extent."""
    block = Var(var.number, var.extent // count)
    copies = [{var: strided(place, [block], [count])} for place in range(count)]
    outer = [block if each == var else each for each in nest.outer]
    return _substitute(nest, copies, outer, nest.inner)


def split(nest: Nest, part: Var, variables: Sequence[Var], scratch: int) -> tuple[Nest, Nest, int]:
    """Cut a splittable nest in two: partial reductions into a scratch buffer, and their total.

    The buffer is indexed by `variables`: the outer ones and `part`, which the first nest leaves
    free. Returns both nests and the size of the buffer.
    """
    extents = tuple(var.extent for var in variables)
    first, second = Builder(), Builder()
    first.copy(nest)  # Values keep their positions.
    partials: list[tuple[int, ...]] = []
    nbytes = 0
    for number in nest.reductions:
        results = [number]
        if len(nest.values[number].args) == 2:
            results.append(first.add(Value(Kind.POSITION, INT64, (number,))))
        loads = []
        for result in results:
            dtype = first.values[result].dtype
            offset = strided(nbytes, variables, dense(dtype, extents).strides)
            first.store(scratch, offset, result)
            loads.append(second.load(dtype, scratch, offset))
            nbytes += prod(extents) * dtype.itemsize
            nbytes += -nbytes % _SCRATCH_ALIGNMENT
        partials.append(tuple(loads))

    def read_partials(value: Value) -> Value:
        return value._replace(args=partials.pop(0)) if value.kind is Kind.REDUCE else value

    moved = second.copy(nest, read_partials)
    # A total that is split again has a variable for its parts beside one for these.
    counter = Var(max(var.number for var in nest.outer + nest.inner) + 1, part.extent)
    for store in nest.stores:
        if nest.is_inner(store.at):
            first.stores[store] = None
        else:
            second.stores[store._replace(value=moved[store.value])] = None
    total = second.finish(nest.outer, [part], nest.overwritten)
    total = _substitute(total, [{part: of(counter)}], nest.outer, [counter])
    parts = first.finish(nest.outer, nest.inner, nest.overwritten)
    return parts, total, nbytes


def _counts_planes(nest: Nest, var: Var) -> bool:
    """Whether its steps lie far apart and share nothing, so that unrolling would only add streams.

    Planes a power of two apart also fall on the same lines of a cache.
    """
    accesses = list(nest.accesses())
    for access in accesses:
        step = access.at.coefficient(var)
        is_streamed = access.at.variables != {var}
        if not step or (is_streamed and abs(step) < _PLANE):
            return False
        for other in (each for each in accesses if each.buffer == access.buffer):
            is_apart = abs(other.at.constant - access.at.constant) >= abs(step)
            if is_apart or other.is_store != access.is_store or other.at.coefficient(var) != step:
                return False
    for value, variables in zip(nest.values, nest.variables_of):
        becomes_constant = value.kind is Kind.IOTA and var in variables
        if becomes_constant or (value.op.cost > ops.CHEAP and variables and var not in variables):
            return False
    return True


def _mergeable(nest: Nest, short: set[Var]) -> tuple[Var, Var, Var | None] | None:
    """Two variables such that one step of the first is a whole run of the second, everywhere.

    Last comes any short variable that must first be moved inside wraps, as a rolled image's
    channel is.
    """
    for wrapping in (None, *(var for var in nest.outer if var in short)):
        indices = [index.wrapping_with(wrapping) for index in nest.indices()]
        parts = [part for index in indices for part in index.parts()]
        for domain in (nest.outer, nest.inner):
            for slow, fast in permutations(domain, 2):
                if all(p.coefficient(slow) == p.coefficient(fast) * fast.extent for p in parts):
                    return slow, fast, wrapping
    return None


def _substitute(
    nest: Nest,
    copies: Sequence[Mapping[Var, Index]],
    outer: Sequence[Var],
    inner: Sequence[Var],
    wrapping: Var | None = None,
) -> Nest:
    """One copy of the nest's body for each substitution; the copies share what they can."""
    builder = Builder()
    for values in copies:
        changed = {
            index: index.wrapping_with(wrapping).substituted(values) for index in nest.indices()
        }

        def move(value: Value, changed: dict[Index, Index] = changed) -> Value:
            return value._replace(at=changed[value.at]) if value.at.terms else value

        moved = builder.copy(nest, move)
        for buffer, at, value in nest.stores:
            builder.stores[Store(buffer, changed.get(at, at), moved[value])] = None
    return builder.finish(outer, inner, nest.overwritten)
