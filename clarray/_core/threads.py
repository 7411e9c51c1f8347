"""Sharing NumPy's work among the cores of a CPU device. Its inner loops release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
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
