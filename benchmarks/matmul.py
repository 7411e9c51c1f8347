"""The product of two square matrices, in TFLOP/s."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.figures import Figure, Setup
from benchmarks.libraries import TITLES, Reference, library

FULL_SIDE = 4096
GPU_TARGETS = {"float32": 40, "float64": 30, "float16": 250}
# On a CPU the product is NumPy's own, so this only allows for noise.
SHARE_OF_NUMPY = 0.9


def names(setup: Setup) -> list[str]:
    # NumPy has no BLAS for float16, and would take minutes.
    return [name for name in GPU_TARGETS if setup.peer == "cupy" or name != "float16"]


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    side = min(FULL_SIDE, math.isqrt(setup.elements))
    matrices = (np.random.default_rng(0).random((2, side, side), "f4") - 0.5).astype(name)
    ours, peer = library("clarray"), library(setup.peer)
    peer_matrices = peer.upload(matrices)
    reference = Reference(peer, lambda xp, a, b: a @ b, peer_matrices)
    work = partial(ours.xp.matmul, *ours.upload(matrices))
    fault = reference.fault(ours.samples(work()))
    rate = 2e-12 * side**3 / ours.seconds(work)
    peer_rate = 2e-12 * side**3 / peer.seconds(partial(peer.xp.matmul, *peer_matrices))
    target = GPU_TARGETS[name] if setup.is_gpu else round(SHARE_OF_NUMPY * peer_rate, 3)
    least, detail = target if side == FULL_SIDE else None, f"{TITLES[peer.name]} {peer_rate:.3g}"
    yield Figure("Matrix product, TFLOP/s", f"{name}, {side}", rate, "", least, None, detail, fault)
