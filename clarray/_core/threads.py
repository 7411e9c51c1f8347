"""Sharing NumPy's work among the host's cores. Its inner loops release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np


def in_threads(job: Callable[[Any], object], pieces: Sequence[Any], cores: int) -> None:
    """Do the job for each piece, in this thread and as many more as there are cores for."""
    shares = [pieces[n::cores] for n in range(min(cores, len(pieces)))]

    def work(share: Sequence[Any]) -> None:
        with np.errstate(all="ignore"):
            for piece in share:
                job(piece)

    with ThreadPoolExecutor(cores, "clarray-host") as threads:
        others = [threads.submit(work, share) for share in shares[1:]]
        work(shares[0])
        for other in others:
            other.result()


def by_stretches(job: Callable[[slice], Any], length: int, cores: int) -> list[Any]:
    """The job's results, in order, for an equal stretch of `range(length)` on each core."""
    shares = max(min(cores, length), 1)
    stretches = [slice(*ends) for ends in pairwise(length * n // shares for n in range(shares + 1))]
    results: list[Any] = [None] * shares

    def keep(n: int) -> None:
        results[n] = job(stretches[n])

    in_threads(keep, range(shares), shares)
    return results
