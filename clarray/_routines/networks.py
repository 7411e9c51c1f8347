"""Sorting very short rows by a fixed network of minima and maxima, which fuses like any map."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

# Its 126 steps leave room on the tape for the work around them.
_LONGEST_ROW = 16


def ranked(source: Any, axes: Sequence[int]) -> list[Any]:
    """The least value along these axes, the next, and so on; or none, if a network doesn't suit.

    A row with a NaN gives NaN at every rank, and zeros of either sign come in any order.
    """
    extents = [source.shape[axis] for axis in axes]
    length = prod(extents)
    has_many_rows = source.size >= length * max(source.device.min_kernel_size, 2)
    if not (1 < length <= _LONGEST_ROW and has_many_rows) or source.dtype.kind == "c":
        return []
    leading: Any = np.moveaxis(source, axes, range(len(axes)))
    layers = [leading[index] for index in np.ndindex(*extents)]
    for low, high in _comparisons(length):
        pair = layers[low], layers[high]
        layers[low], layers[high] = np.minimum(*pair), np.maximum(*pair)
    return layers


@cache
def _comparisons(length: int) -> list[tuple[int, int]]:
    """Batcher's odd-even merge sort, less the pairs that reach past the row."""
    pairs = []
    for level in range((length - 1).bit_length()):
        run = 1 << level
        for gap in (run >> shift for shift in range(level + 1)):
            for low in range(gap % run, length - gap):
                is_lower = (low - gap % run) // gap % 2 == 0
                if is_lower and low // (2 * run) == (low + gap) // (2 * run):
                    pairs.append((low, low + gap))
    return pairs
