"""Whole programs: speed against the peer and jax.jit, and peak memory."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import more_workloads, workloads
from benchmarks.figures import Figure, Setup, count, duration
from benchmarks.libraries import TITLES, Reference, compiled, library, work_done

WORKLOADS = workloads.WORKLOADS | more_workloads.WORKLOADS
LEAST_ELEMENTS = 100_000
# A peak below this is Python's objects, not arrays.
LEAST_PEAK_BYTES = 1 << 20

SPEED = "Programs against the peer"
AGAINST_JAX = "Programs against jax.jit"
COMPILED = "Programs, compiled, against the peer"


def names(setup: Setup) -> list[str]:
    return list(WORKLOADS) if setup.elements >= LEAST_ELEMENTS else []


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    program, make_inputs, is_traceable = WORKLOADS[name]
    inputs = make_inputs(np.random.default_rng(1), setup.elements)
    ours, peer, size = library("clarray"), library(setup.peer), f", {count(setup.elements)}"
    our_inputs, peer_inputs = ours.upload(inputs), peer.upload(inputs)
    our_work = partial(program, ours.xp, *our_inputs)
    peer_work = partial(program, peer.xp, *peer_inputs)

    reference = Reference(peer, program, peer_inputs)
    fault = reference.fault(ours.samples(ours.finish(our_work)))
    if setup.is_rehearsal:
        if "compiled" in setup.ways and (operator := compiled(program, our_inputs)):
            ours.finish(partial(operator, *our_inputs))
        return

    note = work_done(our_work)[1]
    took, peer_took = ours.seconds(our_work), peer.seconds(peer_work)
    detail = f"{duration(took)}, {TITLES[peer.name]} {duration(peer_took)}; {note}"
    target = _least_speed_up(name, setup)
    yield Figure(SPEED + size, name, peer_took / took, "x", target, detail=detail, fault=fault)

    peak = max(ours.peak_bytes(our_work), LEAST_PEAK_BYTES)
    peer_peak = max(peer.peak_bytes(peer_work), LEAST_PEAK_BYTES)
    detail = f"{peak / 1e6:.0f} MB, {TITLES[peer.name]} {peer_peak / 1e6:.0f} MB"
    yield Figure("Peak memory" + size, name, peak / peer_peak, "x", at_most=1, detail=detail)
    ours.empty_pool()
    peer.empty_pool()

    if setup.with_jax and is_traceable:
        jax = library("jax")
        jax_work = partial(jax.jit(partial(program, jax.xp)), *jax.upload(inputs))
        jax.finish(jax_work)
        jax_took = jax.seconds(jax_work)
        detail = f"{duration(took)}, jax.jit {duration(jax_took)}"
        yield Figure(AGAINST_JAX + size, name, jax_took / took, "x", detail=detail)

    if "compiled" in setup.ways and (operator := compiled(program, our_inputs)):
        fault = reference.fault(ours.samples(operator(*our_inputs)))
        replay = ours.seconds(partial(operator, *our_inputs))
        detail = f"{duration(replay)}, not compiled {duration(took)}"
        yield Figure(COMPILED + size, name, peer_took / replay, "x", detail=detail, fault=fault)


def _least_speed_up(name: str, setup: Setup) -> float | None:
    if name == "small_pendulums":
        return None
    if setup.is_gpu:
        return 0.6 if name == "lorenz_curve" else 0.9
    return 0.95


def means(figures: list[Figure], machine: dict[str, str]) -> Iterator[Figure]:
    """The geometric mean of each table of programs, for each file of them."""
    is_gpu, is_pocl = machine["kind"] == "gpu", "Portable Computing" in machine["device"]
    targets = {SPEED: 8 if is_gpu else 4 if is_pocl else 6, AGAINST_JAX: 1.2 if is_gpu else 3}
    for table in dict.fromkeys(figure.table for figure in figures):
        kind = table.rpartition(", ")[0]
        if kind not in (SPEED, AGAINST_JAX, COMPILED):
            continue
        for module in (workloads, more_workloads):
            values = [f.value for f in figures if f.table == table and f.name in module.WORKLOADS]
            expected = [row for row in module.WORKLOADS.values() if row[2] or kind != AGAINST_JAX]
            if values:
                target = targets.get(kind) if len(values) == len(expected) else None
                detail = f"{len(values)} of {module.__name__.rpartition('.')[2]}.py"
                mean = statistics.geometric_mean(values)
                yield Figure("Geometric means", table, mean, "x", target, detail=detail)
