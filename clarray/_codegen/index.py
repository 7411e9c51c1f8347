"""Index expressions: a constant plus multiples of loop variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

# The edges of a loop run slowly, so each may be no more than one part in this many.
_EDGE_SHARE = 16


class Var(NamedTuple):
    """A loop variable, which runs from 0 to `extent`."""

    number: int
    extent: int


class Wrap(NamedTuple):
    """`inner` modulo `extent`, where `inner` is below twice that: a coordinate of a roll."""

    inner: Index
    extent: int


Atom: TypeAlias = Var | Wrap


class Index(NamedTuple):
    """Built through `linear`, so that equal expressions compare equal."""

    constant: int = 0
    terms: tuple[tuple[Atom, int], ...] = ()

    def coefficient(self, atom: Atom) -> int:
        return next((factor for own, factor in self.terms if own == atom), 0)

    @property
    def variables(self) -> frozenset[Var]:
        return frozenset(
            atom for part in self.parts() for atom, _ in part.terms if isinstance(atom, Var)
        )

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
                return wrapped(atom.inner.substituted(values), atom.extent)
            return values[atom] if atom in values else of(atom)

        return linear(self.constant, ((replace(atom), factor) for atom, factor in self.terms))

    def in_units(self, unit: int, extra: int = 0) -> Index:
        """From bytes to items of `unit` bytes, moved by `extra` items."""
        terms = tuple((atom, factor // unit) for atom, factor in self.terms)
        return Index(self.constant // unit + extra, terms)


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
        points = {_wrap_point(atom, var) for index in indices for atom, _ in index.terms}
        margin = var.extent // _EDGE_SHARE
        low = [point for point in points if point and point <= margin]
        high = [point for point in points if point and point >= var.extent - margin]
        return cls(var, max([0, *low]), min([var.extent, *high]))

    @property
    def edges(self) -> int:
        return self.var.extent - (self.stop - self.start)

    def straightened(self, at: Index) -> Index:
        """The same index within this range, without the wraps that lie outside it."""

        def straight(atom: Atom) -> Index:
            point = _wrap_point(atom, self.var)
            if isinstance(atom, Var) or point is None or self.start < point < self.stop:
                return of(atom)
            return linear(-atom.extent * (point <= self.start), [(atom.inner, 1)])

        if all(isinstance(atom, Var) for atom, _ in at.terms):
            return at
        return linear(at.constant, ((straight(atom), factor) for atom, factor in at.terms))


def _wrap_point(atom: Atom, var: Var) -> int | None:
    """If it is a roll along `var` alone, the first value of that which has wrapped."""
    if isinstance(atom, Wrap) and atom.inner.terms == ((var, 1),):
        return atom.extent - atom.inner.constant
    return None


def _term_order(term: tuple[Atom, int]) -> tuple[int, str]:
    atom = term[0]
    if isinstance(atom, Var):
        return atom.number, ""
    return min(atom.inner.variables).number, repr(atom)
