"""NumPy's generators, set to give chosen words. Each is good until this thread's next call."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from clarray._codegen.procedures.pcg import MODULUS, MULTIPLIER
from clarray._dtypes import NDArray

_INVERSE = pow(MULTIPLIER, -1, MODULUS)
_MT_WORDS = 624
# Each thread keeps its generators, since seeding takes far longer than setting a state.
_kept = threading.local()


def in_state(state: Any) -> np.random.Generator:
    name = state["bit_generator"]
    if not hasattr(_kept, name):
        setattr(_kept, name, np.random.Generator(getattr(np.random, name)(0)))
    rng: np.random.Generator = getattr(_kept, name)
    rng.bit_generator.state = state
    return rng


def giving(first: int, second: int) -> tuple[np.random.Generator, list[int]]:
    """A PCG64 whose next outputs are these, and the states of its next three steps."""
    # A small upper half turns nothing, and its last bit can make the increment odd.
    upper = ~(first ^ second) & 1
    states = [first, upper << 64 | second ^ upper]
    increment = (states[1] - first * MULTIPLIER) % MODULUS
    states.append((states[1] * MULTIPLIER + increment) % MODULUS)
    numbers = {"state": (first - increment) * _INVERSE % MODULUS, "inc": increment}
    rng = in_state({"bit_generator": "PCG64", "state": numbers, "has_uint32": 0, "uinteger": 0})
    return rng, states


def playing(rows: NDArray) -> Iterator[tuple[np.random.Generator, int]]:
    """Generators that give these uint32 in turn, and how many whole rows each has.

    MT19937 plays its state back word by word, through a tempering that is undone here.
    """
    tempered = rows ^ rows >> 18
    tempered ^= tempered << 15 & 0xEFC60000
    words = tempered
    for _ in range(4):
        words = tempered ^ words << 7 & 0x9D2C5680
    words = words ^ words >> 11 ^ words >> 22
    at_once = _MT_WORDS // rows.shape[1]
    for start in range(0, len(rows), at_once):
        some = words[start : start + at_once]
        state = {"key": some.ravel().tolist() + [0] * (_MT_WORDS - some.size), "pos": 0}
        yield in_state({"bit_generator": "MT19937", "state": state}), len(some)
