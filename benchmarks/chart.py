"""The README's chart: each program's speed-up over the peer, with a panel for each saved run."""

import math
import statistics
from collections.abc import Iterator
from html import escape

from benchmarks.figures import Figure
from benchmarks.libraries import TITLES
from benchmarks.programs import AGAINST_JAX, SPEED, WORKLOADS

# Mid-tones, each with a contrast of 3 or more on both white and near-black pages.
INK, OURS, JAX = "#768390", "#2f81f7", "#d1700a"
LABELS_WIDTH, PANEL_WIDTH, GAP, TOP, ROW = 170, 300, 45, 78, 16
MEAN = "geometric mean"

Speeds = dict[str, float]


def speed_ups(figures: list[Figure]) -> tuple[Speeds, Speeds]:
    """clarray's and jax.jit's over the peer, by program, at the last size that was run."""
    ours, over_jax = (
        {f.name: f.value for f in figures if f.table.startswith(table) and f.value and not f.fault}
        for table in (SPEED, AGAINST_JAX)
    )
    return ours, {name: ours[name] / ratio for name, ratio in over_jax.items() if name in ours}


def draw(runs: list[tuple[dict[str, str], list[Figure]]]) -> str:
    speeds = [speed_ups(figures) for _, figures in runs]
    if not all(ours for ours, _ in speeds):
        raise ValueError("each file must hold a run of the part 'programs'")
    names = [name for name in WORKLOADS if any(name in ours for ours, _ in speeds)]
    names.sort(key=lambda name: -math.prod(ours.get(name, 1) for ours, _ in speeds))
    rows = {name: TOP + ROW * i for i, name in enumerate(names)}
    rows[MEAN] = TOP + ROW * len(names) + ROW // 2
    width, height = LABELS_WIDTH + (PANEL_WIDTH + GAP) * len(runs), rows[MEAN] + 2 * ROW + 4

    parts = [_text(LABELS_WIDTH - 10, y, name, "end", name == MEAN) for name, y in rows.items()]
    parts += [
        f'<rect x="10" y="12" width="18" height="10" fill="{OURS}"/>',
        _text(34, 17, "clarray"),
    ]
    parts += [_jax_mark(19, 35), _text(34, 35, "jax.jit")]
    for i, ((machine, _), (ours, jax)) in enumerate(zip(runs, speeds)):
        parts += _panel(LABELS_WIDTH + (PANEL_WIDTH + GAP) * i, rows, machine, ours, jax)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="system-ui, sans-serif" font-size="12" fill="{INK}" role="img">\n'
        "<title>Speed-up of unmodified NumPy programs</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )


def _panel(
    left: int, rows: dict[str, int], machine: dict[str, str], ours: Speeds, jax: Speeds
) -> Iterator[str]:
    powers = [math.log10(value) for value in (*ours.values(), *jax.values(), 0.5, 10)]
    low, high = min(powers) - 0.05, max(powers) + 0.05
    plot_width = PANEL_WIDTH - 40

    def x_of(value: float) -> float:
        return round(left + plot_width * (math.log10(value) - low) / (high - low), 1)

    yield _text(left, 17, f"Times as fast as {TITLES[machine['peer']]}", is_bold=True)
    yield _text(left, 35, machine["device"].rpartition(" (")[0].partition(" (")[0][:44])
    for power in range(math.ceil(low), math.floor(high) + 1):
        x, opacity = x_of(10**power), 0.3 if power else 1
        line = f"M{x} {TOP - 10}V{rows[MEAN] + 10}"
        yield f'<path d="{line}" stroke="{INK}" opacity="{opacity}"/>'
        yield _text(x, TOP - 19, f"{10**power:g}\N{MULTIPLICATION SIGN}", "middle")
    for name, value in (ours | {MEAN: statistics.geometric_mean(ours.values())}).items():
        y, (start, end) = rows[name], sorted((x_of(1), x_of(value)))
        yield f'<rect x="{start}" y="{y - 5}" width="{end - start:.1f}" height="10" fill="{OURS}"/>'
        label = f"{value:.0f}" if value >= 10 else f"{value:.2g}"
        yield _text(left + PANEL_WIDTH - 8, y, label, "end", name == MEAN)
        if name in jax:
            yield _jax_mark(x_of(jax[name]), y)


def _jax_mark(x: float, y: float) -> str:
    return f'<path d="M{x} {y - 6}l5 6l-5 6l-5 -6z" fill="{JAX}" stroke="white" stroke-width=".7"/>'


def _text(x: float, y: float, text: str, anchor: str = "start", is_bold: bool = False) -> str:
    weight = ' font-weight="bold"' if is_bold else ""
    content = escape(text).encode("ascii", "xmlcharrefreplace").decode()
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}"{weight}>{content}</text>'
