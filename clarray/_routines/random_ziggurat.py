"""The ziggurats of the installed NumPy, read off by giving its generator chosen words."""

import bisect
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from clarray._codegen.procedures import rejection
from clarray._dtypes import FLOAT32, FLOAT64, DType, NDArray
from clarray._routines import random_scripts

_LAYERS = 256
# A height within this share of the density is too close to call: neither is exactly NumPy's.
_MARGIN = 2.0**-44
# How far a layer's limit may be from where the widths put it.
_LEEWAY = 64


class Kind(NamedTuple):
    """A distribution, and the bits of a word that NumPy takes for its layer and its size."""

    is_normal: bool
    dtype: DType
    layer_at: int
    size_at: int
    size_bits: int
    words_per_draw: float
    """A little over the mean."""
    draws_per_doubt: int

    @property
    def word(self) -> DType:
        return np.dtype(f"u{self.dtype.itemsize}")

    @property
    def digits(self) -> int:
        return np.finfo(self.dtype).nmant + 1

    @property
    def spare_bits(self) -> int:
        """Those of a word that a fraction leaves out."""
        return 8 * self.dtype.itemsize - self.digits

    def draw(self, rng: np.random.Generator, size: Any = None) -> Any:
        method: Any = rng.standard_normal if self.is_normal else rng.standard_exponential
        return method(size, self.dtype)

    def density(self, points: NDArray) -> NDArray:
        points = points.astype(FLOAT64)
        densities: NDArray = np.exp(-0.5 * points * points if self.is_normal else -points)
        return densities


# Exponential float32 is left out: libm's expf decides its wedges, and every large draw has some
# that are too close to call.
KINDS: dict[tuple[str, DType], Kind] = {
    ("normal", FLOAT64): Kind(True, FLOAT64, 0, 9, 52, 1.023, 30_000),
    ("normal", FLOAT32): Kind(True, FLOAT32, 0, 9, 23, 1.023, 30_000),
    ("exponential", FLOAT64): Kind(False, FLOAT64, 3, 11, 53, 1.035, 14_000),
}


class Ziggurat:
    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._widths = _widths(kind)
        self._limits = [self._limit(layer) for layer in range(_LAYERS)]
        precise = KINDS["normal", FLOAT64] if kind.is_normal else kind
        self._heights = kind.density(_widths(precise) * 2.0**precise.size_bits).astype(kind.dtype)
        self._heights[0] = 1
        self._edge = _ask(kind, _tail_word(kind, False), 0)[0]
        self._slope = 1 / self._edge if kind.is_normal else 1.0
        floats = np.concatenate(
            [self._widths, self._heights, [self._edge, kind.dtype.type(self._slope)]], dtype=FLOAT64
        )
        self.tables = np.array(self._limits, np.int64).tobytes() + floats.tobytes()
        """What follows the leaps in the kernels' `Tables`."""
        self.method = rejection.ziggurat(
            kind.dtype,
            kind.draws_per_doubt,
            IS_NORMAL=kind.is_normal,
            LAYER_AT=kind.layer_at,
            SIZE_AT=kind.size_at,
            SIZE_BITS=kind.size_bits,
            MARGIN=_MARGIN.hex(),
        )

    def tails(self, bits: NDArray) -> NDArray:
        """The draws beyond the edge for these words, each with the sign in its lowest bit."""
        kind = self._kind
        if kind.dtype == FLOAT32:
            sizes = _narrow_tails(kind, bits)
        else:
            # Not np.log1p, which may be SIMD code that rounds otherwise than libm.
            rests = ((bits >> kind.spare_bits) * -(2.0**-kind.digits)).tolist()
            sizes = self._edge - self._slope * np.fromiter(
                map(math.log1p, rests), FLOAT64, len(rests)
            )
        return np.where(bits & 1, -sizes, sizes)

    def is_numpys(self) -> bool:
        """Whether NumPy draws as the kernels will, in each of the ways that a draw can go."""
        return (
            self._has_its_limits()
            and self._has_its_wedges()
            and self._has_its_tails()
            and self._scales_alike()
        )

    def _limit(self, layer: int) -> int:
        """The least size that is not accepted at once. It is about where the layer above ends."""
        guess = int(
            float(self._widths[layer - 1]) / float(self._widths[layer]) * 2**self._kind.size_bits
        )
        sizes = range(1) if layer == 1 else range(guess - _LEEWAY, guess + _LEEWAY)
        return sizes.start + bisect.bisect(
            sizes, False, key=lambda size: not self._is_quick(layer, size)
        )

    def _is_quick(self, layer: int, size: int) -> bool:
        return _ask(self._kind, _word(self._kind, layer, size), 0)[1] == 1

    def _has_its_limits(self) -> bool:
        return all(
            not self._is_quick(layer, limit) and (limit == 0 or self._is_quick(layer, limit - 1))
            for layer, limit in enumerate(self._limits)
        )

    def _has_its_wedges(self) -> bool:
        """Near each end of each wedge, the fractions just beyond the margin must go our way."""
        kind, layers = self._kind, np.tile(np.arange(1, _LAYERS), 2)
        limits = np.array(self._limits)[layers]
        sizes = limits + (2**kind.size_bits - limits) // 8 * np.repeat([1, 7], _LAYERS - 1)
        densities = kind.density(sizes.astype(kind.dtype) * self._widths[layers])
        tops, bottoms = self._heights[layers - 1], self._heights[layers]
        for is_accepted in (True, False):
            bounds = densities * (1 - _MARGIN if is_accepted else 1 + _MARGIN)
            below = np.zeros_like(sizes)
            for bit in reversed(range(kind.digits)):
                fractions = (below | 1 << bit).astype(kind.dtype) * 2.0**-kind.digits
                below |= ((tops - bottoms) * fractions + bottoms < bounds).astype(
                    below.dtype
                ) << bit
            for layer, size, fraction in zip(
                layers.tolist(), sizes.tolist(), (below + (not is_accepted)).tolist()
            ):
                _, words = _ask(kind, _word(kind, layer, size), fraction << kind.spare_bits)
                if (words == 2) != is_accepted:
                    return False
        return True

    def _has_its_tails(self) -> bool:
        kind = self._kind
        words = np.random.default_rng(0).integers(
            np.iinfo(kind.word).max, size=400, dtype=kind.word
        )
        words = words if kind.is_normal else words >> 1 << 1
        answers = [_ask(kind, _tail_word(kind, word & 1), word) for word in words.tolist()]
        values, used = np.transpose(answers)
        is_at_once = used == 2 + kind.is_normal
        return bool(is_at_once.mean() > 0.8) and np.array_equal(
            values[is_at_once], self.tails(words)[is_at_once]
        )

    def _scales_alike(self) -> bool:
        """A compiler may have made one operation of NumPy's product and sum."""
        standard = np.random.default_rng(0).standard_normal(64)
        return np.array_equal(np.random.default_rng(0).normal(0.1, 0.7, 64), 0.1 + 0.7 * standard)


@cache
def read(kind: Kind) -> Ziggurat | None:
    """None if this NumPy draws otherwise than the kernels do."""
    try:
        with np.errstate(all="raise"):
            ziggurat = Ziggurat(kind)
            return ziggurat if ziggurat.is_numpys() else None
    except (ArithmeticError, ValueError):  # Its answers made no ziggurat at all.
        return None


def _word(kind: Kind, layer: int, size: int) -> int:
    return layer << kind.layer_at | (size & (1 << kind.size_bits) - 1) << kind.size_at


def _tail_word(kind: Kind, is_negative: bool) -> int:
    """A word beyond the edge. Bit 8 of its size gives a normal draw its sign."""
    return _word(kind, 0, -1 if is_negative else ~(1 << 8))


def _narrow_tails(kind: Kind, bits: NDArray) -> NDArray:
    """Python has no way to libm's log1pf but NumPy's own draws, so it is given these words."""
    words = np.empty((bits.size, 3), np.uint32)
    words[:, 0], words[:, 1], words[:, 2] = _tail_word(kind, False), bits, 2**32 - 1
    return np.concatenate([kind.draw(rng, rows) for rng, rows in random_scripts.playing(words)])


def _widths(kind: Kind) -> NDArray:
    return np.array(
        [_ask(kind, _word(kind, layer, 1), 0)[0] for layer in range(_LAYERS)], kind.dtype
    )


def _ask(kind: Kind, first: int, second: int) -> tuple[float, int]:
    """NumPy's draw from these words, and how many it used, where 4 means that many or more.

    Words of 32 bits are followed by a third of all ones, which accepts any tail.
    """
    is_wide = kind.dtype.itemsize == 8
    outputs = (first, second) if is_wide else (second << 32 | first, 2**32 - 1)
    rng, states = random_scripts.giving(*outputs)
    value = kind.draw(rng)
    after: Any = rng.bit_generator.state
    steps = [*states, after["state"]["state"]].index(after["state"]["state"]) + 1
    return value, steps if is_wide else min(2 * steps - after["has_uint32"], 4)
