"""Index expressions: a constant plus multiples of loop variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

# The edges of a loop run slowly, so each may be no more than one part in this many.
EDGE_SHARE = 16


class Var(NamedTuple):
    """A loop variable, which runs from 0 to `extent`."""

    number: int
    extent: int


class Wrap(NamedTuple):
    """`inner` modulo `extent`, where `inner` is below twice that: a coordinate of a roll.

    If it `clamps`, it is instead the nearest to `inner` of the numbers below `extent`.
    """

    inner: Index
    extent: int
    clamps: bool = False

    def around(self, inner: Index) -> Index:
        return (clamped if self.clamps else wrapped)(inner, self.extent)


Atom: TypeAlias = Var | Wrap


class Index(NamedTuple):
    """Built through `linear`, so that equal expressions compare equal."""

    constant: int = 0
    terms: tuple[tuple[Atom, int], ...] = ()

    def coefficient(self, atom: Atom) -> int:
        return next((factor for own, factor in self.terms if own == atom), 0)

    @property
    def variables(self) -> frozenset[Var]:
        return _variables_in(self.terms)

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value."""
        reaches = [factor * (atom.extent - 1) for atom, factor in self.terms]
        return (
            self.constant + sum(reach for reach in reaches if reach < 0),
            self.constant + sum(reach for reach in reaches if reach > 0),
        )

    def parts(self) -> Iterator[Index]:
        """This index and those inside its wraps."""
        yield self
        for atom, _ in self.terms:
            if isinstance(atom, Wrap):
                yield from atom.inner.parts()

    def stride_along(self, var: Var) -> int:
        """How far it moves with a step of `var`, wrapping aside."""
        return sum(
            factor * (atom.inner.stride_along(var) if isinstance(atom, Wrap) else atom == var)
            for atom, factor in self.terms
        )

    def substituted(self, values: Mapping[Var, Index]) -> Index:
        def replace(atom: Atom) -> Index:
            if isinstance(atom, Wrap):
                return atom.around(atom.inner.substituted(values))
            return values[atom] if atom in values else of(atom)

        return linear(self.constant, ((replace(atom), factor) for atom, factor in self.terms))

    def wrapping_with(self, var: Var | None) -> Index:
        """The same, with any variable given inside the wrap of the axis that it runs on from.

        So `3 * (x % n) + c` becomes `(3 * x + c) % (3 * n)`.
        """
        if var is None:
            return self
        step = self.coefficient(var)
        for atom, factor in self.terms:
            if isinstance(atom, Wrap) and not atom.clamps and factor == step * var.extent:
                inner = linear(0, [(atom.inner, var.extent), (of(var), 1)])
                joined = wrapped(inner, atom.extent * var.extent)
                return linear(0, [(self, 1), (of(atom), -factor), (of(var), -step), (joined, step)])
        return self

    def in_units(self, unit: int, extra: int = 0) -> Index:
        """From bytes to items of `unit` bytes, moved by `extra` items."""
        terms = tuple((atom, factor // unit) for atom, factor in self.terms)
        return Index(self.constant // unit + extra, terms)


@lru_cache(maxsize=4096)
def _variables_in(terms: tuple[tuple[Atom, int], ...]) -> frozenset[Var]:
    parts = Index(0, terms).parts()
    return frozenset(atom for part in parts for atom, _ in part.terms if isinstance(atom, Var))


def of(atom: Atom) -> Index:
    return Index(0, ((atom, 1),))


def linear(constant: int, multiples: Iterable[tuple[Index, int]]) -> Index:
    """`constant` plus the sum of each index times its factor."""
    factors: dict[Atom, int] = {}
    for index, times in multiples:
        constant += index.constant * times
        for atom, factor in index.terms:
            factors[atom] = factors.get(atom, 0) + factor * times
    terms = [term for term in factors.items() if term[1]]
    if len(terms) > 1:
        terms.sort(key=_term_order)
    return Index(constant, tuple(terms))


def strided(constant: int, variables: Iterable[Var], strides: Iterable[int]) -> Index:
    return linear(constant, zip(map(of, variables), strides))


def wrapped(index: Index, extent: int) -> Index:
    return of(Wrap(index, extent)) if index.terms else Index(index.constant % extent)


def clamped(index: Index, extent: int) -> Index:
    least, greatest = index.bounds
    if least >= 0 and greatest < extent:
        return index
    least, greatest = (min(max(bound, 0), extent - 1) for bound in (least, greatest))
    return Index(least) if least == greatest else of(Wrap(index, extent, True))


@lru_cache(maxsize=4096)
def wraps_along(at: Index, var: Var) -> int:
    """How many wraps in this index move with `var`."""
    atoms = [atom for part in at.parts() for atom, _ in part.terms]
    return sum(isinstance(atom, Wrap) and var in atom.inner.variables for atom in atoms)


class Interior(NamedTuple):
    """A range of a variable that lies between the points where a stencil's rolls wrap."""

    var: Var
    start: int
    stop: int

    @classmethod
    def of_wraps(cls, var: Var, indices: Iterable[Index]) -> Interior:
        """Wraps that are far from either end are left inside it."""
        found, margin = cls(var, 0, var.extent), var.extent // EDGE_SHARE
        # Innermost first, since a wrap of a wrap is plain only where the inner one is.
        parts = [part for index in indices for part in reversed(list(index.parts()))]
        for atom in dict.fromkeys(atom for part in parts for atom, _ in part.terms):
            for point in found._turning_points(atom):
                if point <= margin:
                    found = found._replace(start=max(found.start, point))
                elif point >= var.extent - margin:
                    found = found._replace(stop=min(found.stop, point))
        return found

    @property
    def edges(self) -> int:
        return self.var.extent - (self.stop - self.start)

    def straightened(self, at: Index) -> Index:
        """The same index within this range, without the wraps that lie outside it."""
        moved, terms = self._straight_terms(at.terms)
        return Index(at.constant + moved, terms)

    @lru_cache(maxsize=4096)  # noqa: B019 (it holds only numbers)
    def _straight_terms(self, terms: tuple[tuple[Atom, int], ...]) -> Index:
        return linear(0, ((self._straight(atom), factor) for atom, factor in terms))

    def _straight(self, atom: Atom) -> Index:
        points = self._turning_points(atom)
        if isinstance(atom, Var) or not points or any(self.start < p < self.stop for p in points):
            return of(atom)
        inner, passed = self.straightened(atom.inner), sum(p <= self.start for p in points)
        if atom.clamps:
            return (Index(0), inner, Index(atom.extent - 1))[passed]
        return linear(-atom.extent * passed, [(inner, 1)])

    def _turning_points(self, atom: Atom) -> tuple[int, ...]:
        """If it moves with the variable alone, the first values of that after each of its turns."""
        if isinstance(atom, Var):
            return ()
        first, terms = self.straightened(atom.inner)
        if terms != ((self.var, 1),):
            return ()
        return (-first, atom.extent - first) if atom.clamps else (atom.extent - first,)


def _term_order(term: tuple[Atom, int]) -> tuple[int, str]:
    atom = term[0]
    if isinstance(atom, Var):
        return atom.number, ""
    return min(atom.inner.variables).number, repr(atom)
