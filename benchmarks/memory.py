"""Copies between the host and the device, and importing memory without one."""

from collections.abc import Iterator

import numpy as np

import clarray
from benchmarks.figures import Figure, Setup, count, duration
from benchmarks.libraries import TITLES, library
from benchmarks.sweep import LARGE

TRANSFERS = [
    "up, to a new array",
    "up, copy_in",
    "up, from shared_empty",
    "down, to a new array",
    "down, copy_out",
    "down, to shared_empty",
]


def names(setup: Setup) -> list[str]:
    return [*TRANSFERS, "import"]


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    ours, peer = library("clarray"), library(setup.peer)
    make = clarray.shared_empty if "shared" in name or name == "import" else np.empty
    host = make(setup.elements, "f4")
    host[...] = 1
    x, y = ours.upload([host])[0], peer.xp.array(host)
    is_cupy = peer.name == "cupy"
    if name == "import":  # Against the copy that it saves.
        work, peer_work = lambda: clarray.import_(host), lambda: peer.xp.array(host)
    elif name == "up, to a new array":
        work, peer_work = lambda: clarray.asarray(host), lambda: peer.xp.array(host)
    elif name == "down, to a new array":
        work, peer_work = x.to_numpy, y.get if is_cupy else y.copy
    elif name.startswith("up"):
        work = lambda: x.copy_in(host)  # noqa: E731
        peer_work = (lambda: y.set(host)) if is_cupy else lambda: np.copyto(y, host)
    else:
        work = lambda: x.copy_out(host)  # noqa: E731
        peer_work = (lambda: y.get(out=host)) if is_cupy else lambda: np.copyto(host, y)
    ours.finish(work)
    peer.finish(peer_work)
    took, peer_took = ours.seconds(work), peer.seconds(peer_work)
    rate, peer_rate = host.nbytes / took / 1e9, host.nbytes / peer_took / 1e9
    detail = f"{duration(took)}, {rate:.1f} GB/s, {TITLES[peer.name]} {peer_rate:.1f} GB/s"
    table, least = f"Transfers of {count(setup.elements)} float32", 0.8
    yield Figure(
        table, name, rate / peer_rate, "x", least if host.size >= LARGE else None, None, detail
    )
