"""What a run is asked for, what it yields, and how that is printed and saved."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

WAYS = ("clarray", "numpy", "method", "compiled")


@dataclass(frozen=True)
class Setup:
    elements: int
    is_gpu: bool
    peer: str
    """The library to beat: "numpy" or "cupy"."""
    with_jax: bool = False
    ways: tuple[str, ...] = WAYS
    is_rehearsal: bool = False
    """Whether the aim is only to get the kernels built."""


@dataclass(frozen=True)
class Figure:
    table: str
    name: str
    value: float | None
    """None if the case failed."""
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""
    fault: str = ""
    """An error, or how the result differs from the peer's."""

    @property
    def margin(self) -> float:
        """How far the value is on the good side of its target: 1 is just on it."""
        if self.value is None or self.fault:
            return -1
        if self.at_most is not None:
            return math.inf if self.value <= 0 else self.at_most / self.value
        return self.value / (self.at_least or 1)

    @property
    def verdict(self) -> str:
        if self.fault:
            return "FAULT"
        if self.at_least is None and self.at_most is None:
            return ""
        return "met" if self.margin >= 1 else "MISSED"

    def __str__(self) -> str:
        value = "" if self.value is None else f"{self.value:.2f} {self.unit}"
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        target = "".join(f"{sign}{bound:g}" for sign, bound in bounds if bound is not None)
        notes = "; ".join(filter(None, (self.detail, self.fault)))
        return f"{value:>10} {target:6} {self.verdict:6} {self.name:44}  {notes}".rstrip()


def print_tables(figures: Iterable[Figure], rows: int) -> None:
    """Each table's worst `rows` rows, worst first. Faults are never left out."""
    tables: dict[str, list[Figure]] = {}
    for figure in figures:
        tables.setdefault(figure.table, []).append(figure)
    for title, table in tables.items():
        verdicts = [figure.verdict for figure in table]
        met, missed, faults = map(verdicts.count, ("met", "MISSED", "FAULT"))
        print(f"\n{title}: {len(table)} rows, {met} met, {missed} missed, {faults} faults")
        print(*sorted(table, key=lambda figure: figure.margin)[: faults + rows], sep="\n")


def save(path: Path, machine: dict[str, str], figures: Iterable[Figure]) -> None:
    """Write JSON with a figure to a line, so that two runs compare well."""
    lines = ",\n".join(json.dumps(asdict(figure)) for figure in figures)
    path.write_text(f'{{"machine": {json.dumps(machine)}, "figures": [\n{lines}\n]}}\n', "utf-8")


def load(path: Path) -> tuple[dict[str, str], list[Figure]]:
    saved = json.loads(path.read_text("utf-8"))
    return saved["machine"], [Figure(**figure) for figure in saved["figures"]]


def count(elements: int) -> str:
    """4000000 as 4M."""
    for suffix, unit in (("M", 10**6), ("k", 10**3)):
        if elements % unit == 0:
            return f"{elements // unit}{suffix}"
    return str(elements)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.3g} us"
