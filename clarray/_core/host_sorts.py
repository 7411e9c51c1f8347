"""Stable sorts along the last axis of dense ndarrays, by NumPy's unstable ones on every core.

NumPy's default sort uses vector instructions, and is about ten times as fast as its stable one.
"""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._core.threads import in_threads
from clarray._dtypes import NDArray

# Rows go in blocks of about this many elements, whose temporaries stay in the cache.
_BLOCK = 1 << 16
# Fewer elements are sorted in less time than threads take to start.
_MIN_SHARED_LENGTH = 1 << 17
# Elsewhere `partition` has no vector code, and costs more than a second core saves.
_HAS_FAST_PARTITION = platform.machine().lower() in ("x86_64", "amd64")
# By item size. On shorter rows, a radix sort spends its time on its counters.
_MIN_RADIX_LENGTHS = {1: 12, 2: 256}
_PROBES = 1024
# With no more distinct values than this, a whole sort takes little longer than a partition.
_FEW_VALUES = 32


def sort(cores: int, values: NDArray, out: NDArray) -> None:
    _by_blocks(_sort_block, cores, values, out)


def argsort(cores: int, values: NDArray, out: NDArray) -> None:
    _by_blocks(_argsort_block, cores, values, out)


def _by_blocks(job: Callable[..., None], cores: int, values: NDArray, out: NDArray) -> None:
    values, out = (each.reshape(-1, values.shape[-1]) for each in (values, out))
    rows, length = values.shape
    cores = cores if values.size >= _MIN_SHARED_LENGTH else 1
    step = max(_BLOCK // length, 1)
    blocks = [slice(start, start + step) for start in range(0, rows, step)]
    spare = max(cores // len(blocks), 1)
    in_threads(lambda block: job(spare, values[block], out[block]), blocks, cores)


def _sort_block(cores: int, values: NDArray, out: NDArray) -> None:
    out[...] = values
    if _suits_stable_sort(values):
        out.sort(stable=True)
        return
    _sort_unstably(cores, out)
    if values.dtype.kind == "f":  # Zeros and NaNs are the only equals that can be told apart.
        bits = values.view(f"i{values.itemsize}")
        if bits.min() == np.iinfo(bits.dtype).min:  # There is a -0.0.
            out[out == 0] = values[values == 0]
        if np.isnan(out[:, -1]).any():
            out[np.isnan(out)] = values[np.isnan(values)]


def _sort_unstably(cores: int, rows: NDArray) -> None:
    length = rows.shape[1]
    if cores == 1 or not _is_worth_partitioning(rows):
        rows.sort()
        return
    lower = cores // 2
    middle = length * lower // cores
    rows.partition(middle)
    halves = (lower, rows[:, :middle]), (cores - lower, rows[:, middle:])
    in_threads(lambda half: _sort_unstably(*half), halves, 2)


def _is_worth_partitioning(rows: NDArray) -> bool:
    length = rows.shape[1]
    if length < _MIN_SHARED_LENGTH or rows.itemsize < 4 or not _HAS_FAST_PARTITION:
        return False
    return len(np.unique(rows[0, :: length // _PROBES])) > _FEW_VALUES


def _suits_stable_sort(values: NDArray) -> bool:
    """Whether NumPy has no vector sort for these, or a stable one that is as quick."""
    is_radix_sorted = values.itemsize <= 2 and values.dtype.kind != "f"
    if is_radix_sorted and values.shape[1] >= _MIN_RADIX_LENGTHS[values.itemsize]:
        return True
    return values.dtype.kind == "c" or _is_nearly_sorted(values)


def _is_nearly_sorted(values: NDArray) -> bool:
    """Whether a long row seems to be a few runs, which NumPy's stable sort merges in one pass."""
    step = values.shape[1] // _PROBES
    if step < 2:
        return False
    probes, neighbours = values[0, :-1:step], values[0, 1::step]
    descents = np.count_nonzero(probes[1:] < probes[:-1])
    rises = np.count_nonzero(probes[1:] > probes[:-1])
    if descents <= 2:
        return bool((probes <= neighbours).all())
    return bool(rises <= 2 and (probes > neighbours).all())


def _argsort_block(cores: int, values: NDArray, out: NDArray) -> None:
    if _suits_stable_sort(values) or values.size >= 1 << 31:
        out[...] = values.argsort(stable=True)
    else:
        _argsort_keys(cores, _keys(values), out)


def _keys(values: NDArray) -> Any:
    """New unsigned integers in the values' order, the least of them 0."""
    signed, unsigned = (np.dtype(f"{kind}{values.itemsize}") for kind in "iu")
    if values.dtype.kind == "b":
        return values.view(unsigned).copy()
    if values.dtype.kind != "f":
        return (values - values.min()).view(unsigned)
    bits, infinity = values.view(signed), np.array(np.inf, values.dtype).view(signed)
    keys = bits & np.iinfo(signed).max
    is_nan = keys > infinity if keys.max() > infinity else None
    if bits.min() < 0:  # Negating the size, with no branch, also makes the two zeros one.
        signs = bits >> 8 * values.itemsize - 1
        keys ^= signs
        keys -= signs
    if is_nan is not None:
        keys[is_nan] = infinity + 1
    keys -= keys.min()
    return keys.view(unsigned)


def _argsort_keys(cores: int, keys: NDArray, out: NDArray) -> None:
    """Sorts 64-bit words, each a key above its position. What doesn't fit is settled afterwards."""
    length, words = keys.shape[1], out.view(np.uint64)
    position_bits = (length - 1).bit_length()
    dropped = max(int(keys.max()).bit_length() + position_bits - 64, 0)
    np.right_shift(keys, dropped, out=words)
    words <<= position_bits
    words |= np.arange(length, dtype=np.uint32)
    _sort_unstably(cores, words)
    is_tied = np.zeros(words.shape, bool)  # With the word before.
    if dropped and int(np.bitwise_or.reduce(keys, None)) % (1 << dropped):
        np.less(words[:, 1:] ^ words[:, :-1], 1 << position_bits, out=is_tied[:, 1:])
    words &= (1 << position_bits) - 1
    if is_tied.any():
        _settle_ties(cores, keys, out, is_tied.reshape(-1), dropped)


def _settle_ties(cores: int, keys: NDArray, order: NDArray, is_tied: NDArray, bits: int) -> None:
    """Order each run of ties by the low `bits` of its keys."""
    length, order = keys.shape[1], order.reshape(-1)
    places = np.flatnonzero(is_tied | np.roll(is_tied, -1))
    origins = order[places]
    own = keys.reshape(-1)[origins if len(keys) == 1 else origins + places // length * length]
    is_tied = is_tied[places]
    if ((own[1:] < own[:-1]) & is_tied[1:]).any():
        finer = np.cumsum(~is_tied, dtype=np.uint64) << bits | own & (1 << bits) - 1
        refinement = np.empty((1, len(finer)), np.int64)
        _argsort_keys(cores, finer[None], refinement)
        order[places] = origins[refinement[0]]
