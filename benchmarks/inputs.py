"""The sweep's inputs, each named by a few words: a dtype, then a shape, as in "f4 tall".

All are derived on the device, exactly, from two runs of random numbers that are uploaded once.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

import clarray
from benchmarks.libraries import Library

SCALE = np.float32(0.005)
PICTURE_SIDE = 224


def _rows(n: int, *row: int) -> tuple[int, ...]:
    """As many such rows as fit in n elements; shorter rows if not even one does."""
    while math.prod(row) > n:
        row = tuple(-(-length // 2) for length in row)
    return (n // math.prod(row), *row)


def _pictures(n: int, channels: int) -> tuple[int, ...]:
    side = min(PICTURE_SIDE, math.isqrt(n // channels))
    return (n // (side * side * channels), side, side, channels) if side else (0, 1, 1, channels)


def _square(n: int) -> tuple[int, ...]:
    return (math.isqrt(n),) * 2


def _planes(n: int, channels: int) -> tuple[int, ...]:
    batch, height, width, _ = _pictures(n, channels)
    return batch, channels, height, width


def _packed(n: int, slices: int) -> tuple[int, ...]:
    batch, height, width, _ = _pictures(n, 4 * slices)
    return batch, slices, height, width, 4


SHAPES: dict[str, Callable[[int], tuple[int, ...]]] = {
    "flat": lambda n: (n,),
    "odd": lambda n: (n - 2 | 1,),
    "pow2": lambda n: (1 << n.bit_length() - 1,),
    "square": _square,
    "oddsquare": lambda n: (math.isqrt(n) - 1 | 1,) * 2,
    "row": lambda n: _square(n)[:1],
    "column": lambda n: (math.isqrt(n), 1),
    "thin": lambda n: _rows(n, 3),
    "wide": lambda n: _rows(n, 3)[::-1],
    "ten": lambda n: _rows(n, 10),
    "tall": lambda n: _rows(n, 50),
    "rows": lambda n: _rows(n, 1024),
    "cube": lambda n: (int(n ** (1 / 3)),) * 3,
    "batch": lambda n: _rows(n, 32, 32),
    "tiny": lambda n: _rows(n, 3, 3),
    "sixes": lambda n: _rows(n, 6, 6),
    "three": lambda n: (3,),
    "tens": lambda n: (_rows(n, 10)[1],),
    "few": lambda n: (min(n, 31),),
    "table": lambda n: (min(n, 1000),),
    "nhwc3": lambda n: _pictures(n, 3),
    "nhwc32": lambda n: _pictures(n, 32),
    "nchw3": lambda n: _planes(n, 3),
    "nchw32": lambda n: _planes(n, 32),
    "phwc4": lambda n: _packed(n, 1),
    "phwc32": lambda n: _packed(n, 8),
}

# Each of these is a view of an array of one of the shapes above.
VIEWS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "transposed": ("square", lambda a: a.T),
    "strided": ("flat", lambda a: a[::2]),
    "reversed": ("flat", lambda a: a[::-1]),
    "shifted": ("flat", lambda a: a[1:]),
    "inner": ("square", lambda a: a[1:-1, 1:-1]),
}


def make(library: Library, words: str, n: int, stream: int, is_private: bool = False) -> Any:
    """The input that `words` names, of at most n elements. Streams 0 and 1 are independent."""
    kind, _, form = words.partition(" ")
    if kind == "rng":
        return library.xp.random.default_rng(stream)
    if kind == "fast_rng":
        random = library.xp.random
        return (random.fast_rng if library.name == "clarray" else random.default_rng)(stream)
    form, view = VIEWS.get(form, (form or "flat", lambda a: a))
    shape = SHAPES[form](n)
    values = _values(library, "f4" if kind in FORMATS else kind, n, stream)
    array = values[: math.prod(shape)].reshape(shape)
    if is_private:
        array = library.finish(array.copy)
    if kind in FORMATS:
        array = library.finish(lambda: quantize(library.xp, array, kind))
    return view(array)


@cache
def _host_uniform(n: int, stream: int) -> np.ndarray:
    return np.random.default_rng(stream).random(n)


@cache
def _uniform(library: Library, n: int, stream: int) -> Any:
    return library.upload([_host_uniform(n, stream)])[0]


@lru_cache(8)
def _values(library: Library, kind: str, n: int, stream: int) -> Any:
    return library.finish(lambda: _derive(library, kind, n, stream))


def _derive(library: Library, kind: str, n: int, stream: int) -> Any:
    uniform = _uniform(library, n, stream)
    if kind == "index":
        return (uniform * n).astype("i8")
    if kind == "label":
        return (uniform * min(n, 1000)).astype("i4")
    if kind == "sorted":
        return (library.xp.arange(n) / min(n, 1000)).astype("f4")
    if kind == "definite":  # As 3 x 3 matrices, these have heavy diagonals.
        return uniform + 4.0 * (library.xp.arange(n) % 9 % 4 == 0)
    dtype = np.dtype(kind)
    if dtype.kind == "b":
        return uniform < 0.5
    if dtype.kind in "iu":
        return (uniform * (min(np.iinfo(dtype).max, 1 << 30) - 1) + 1).astype(dtype)
    if dtype.kind == "c":
        return (uniform + 1j * _uniform(library, n, 1 - stream)).astype(dtype)
    return (uniform * 0.875 + 0.0625).astype(dtype)  # In the domain of every function swept.


def forget() -> None:
    for cached in (_values, _uniform, _host_uniform):
        cached.cache_clear()


# The stored dtype and the zero point.
FORMATS = {"qasymm8": ("u1", 10), "qsymm16": ("i2", 0), "per_channel": ("i1", 0)}


@cache
def _scales(xp: Any, name: str, channels: int) -> Any:
    if name != "per_channel":
        return SCALE
    return xp.asarray(np.linspace(SCALE, 2 * SCALE, channels, dtype="f4")[:, None])


@cache
def _format(name: str, channels: int) -> Any:
    if name == "per_channel":
        return clarray.qsymm8_per_channel(_scales(np, name, channels)[:, 0], 0)
    return clarray.qasymm8(SCALE, FORMATS[name][1]) if name == "qasymm8" else clarray.qsymm16(SCALE)


def quantize(xp: Any, a: Any, name: str) -> Any:
    """By clarray's dtype, or in a peer by the expression that defines it."""
    if isinstance(a, clarray.ClArray):
        return a.astype(_format(name, len(a)))
    dtype, zero_point = FORMATS[name]
    limits, codes = np.iinfo(dtype), xp.rint(a / _scales(xp, name, len(a))) + zero_point
    return xp.clip(codes, limits.min, limits.max).astype(dtype)


def dequantize(xp: Any, a: Any, name: str) -> Any:
    if isinstance(a, clarray.QuantizedArray):
        return a.dequantize()
    return (a.astype("f4") - FORMATS[name][1]) * _scales(xp, name, len(a))
