"""Time clarray beside its peers, and print each figure with its target, worst first.

    python -m benchmarks                                # every part, at the device's usual size
    python -m benchmarks sweep --sizes 10 1k 100k 4M 100M --only reduce scan
    python -m benchmarks --warm 16 --save gpu.json      # build the kernels in 16 processes first
    python -m benchmarks --show gpu.json --rows 1000    # print a saved run
    python -m benchmarks --show cpu.json gpu.json --chart docs/speed.svg

The peer is NumPy on a CPU and CuPy on a GPU; whole programs also race jax.jit, if it is installed.
A time is the median of warm runs, Python's share included, from inputs on the device to complete
results. Results are checked against the peer's on a sample. The exit status is 1 after a fault.
"""

import argparse
import importlib.util
import math
import re
import sys
import time
from itertools import groupby
from pathlib import Path

from benchmarks import chart, programs
from benchmarks.figures import WAYS, Figure, Setup, count, load, print_tables, save
from benchmarks.running import PARTS, Job, Runner, part, rehearse

USUAL_SIZES = {"cpu": 8_000_000, "gpu": 64_000_000}
# These run once, whatever the sizes.
SIZELESS_PARTS = ("overheads", "startup")


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+)([kM]?)", text)
    elements = int(match[1]) * {"": 1, "k": 10**3, "M": 10**6}[match[2]] if match else 0
    if elements < 10:
        raise argparse.ArgumentTypeError(f"a size is 10 or more, as in 500, 20k or 4M: {text!r}")
    return elements


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of: {' '.join(PARTS)} (default: all)")
    add("--sizes", nargs="+", type=size, help="in elements (default: 8M on a CPU, 64M on a GPU)")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="cases whose names hold any")
    add("--skip", nargs="+", default=[], metavar="TEXT", help="cases to leave out")
    add("--ways", nargs="+", choices=WAYS, default=WAYS, help="the ways in (default: all)")
    add("--no-jax", action="store_true", help="leave jax.jit out")
    add("--warm", type=int, default=0, metavar="N", help="first build kernels in N processes")
    add("--timeout", type=float, default=120, metavar="S", help="seconds allowed for one case")
    add("--stop-after", type=float, default=math.inf, metavar="S", help="then start no more cases")
    add("--rows", type=int, default=16, help="how many of each table's worst rows to print")
    add("--verbose", action="store_true", help="print each figure as it is measured")
    add("--save", type=Path, metavar="JSON", help="write every figure to this file")
    add("--show", nargs="+", type=Path, metavar="JSON", help="print saved runs; measure nothing")
    add("--chart", type=Path, metavar="SVG", help="draw the programs' speed-ups")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {' '.join(unknown)}. There are: {' '.join(PARTS)}")
    return options


def chosen_jobs(options: argparse.Namespace, machine: dict[str, str]) -> list[Job]:
    sizes = options.sizes or [USUAL_SIZES[machine["kind"]]]
    with_jax = not options.no_jax and importlib.util.find_spec("jax") is not None
    setups = [
        Setup(elements, machine["kind"] == "gpu", machine["peer"], with_jax, tuple(options.ways))
        for elements in sizes
    ]
    return [
        Job(title, name, setup)
        for title in options.parts or PARTS
        for setup in (setups[-1:] if title in SIZELESS_PARTS else setups)
        for name in part(title).names(setup)
        if any(text in name for text in options.only)
        and not any(text in name for text in options.skip)
    ]


def run(options: argparse.Namespace) -> tuple[dict[str, str], list[Figure]]:
    start, runner, figures = time.monotonic(), Runner(options.timeout), []

    def log(text: str) -> None:
        print(f"{time.monotonic() - start:4.0f} s  {text}", file=sys.stderr, flush=True)

    machine = runner.describe_machine()
    jobs = chosen_jobs(options, machine)
    if not jobs:
        raise SystemExit("no case has such a name at these sizes")
    if options.warm:
        rehearse(jobs, options.warm, options.timeout)
        log("built the kernels")
    for (title, setup), batch in groupby(jobs, lambda job: (job.part, job.setup)):
        left_out = 0
        for job in batch:
            if time.monotonic() - start > options.stop_after:
                left_out += 1
                continue
            for figure in runner.run(job):
                figures.append(figure)
                if options.verbose or figure.fault:
                    log(str(figure))
            if options.save:  # At each step, so that a run that is cut short leaves its figures.
                save(options.save, machine, figures)
        note = f": no time for {left_out} cases" if left_out else ""
        log(f"finished {title} at {count(setup.elements)}{note}")
    runner.close()
    return machine, figures


def main() -> None:
    options = parse_arguments()
    runs = [load(path) for path in options.show] if options.show else [run(options)]
    for machine, figures in runs:
        print(f"\n{machine['device']}, against {machine['peer']}")
        print_tables([*figures, *programs.means(figures, machine)], options.rows)
    if options.chart:
        options.chart.write_text(chart.draw(runs), "utf-8")
    sys.exit(any(figure.fault for _, figures in runs for figure in figures))


if __name__ == "__main__":
    main()
