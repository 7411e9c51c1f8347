"""The operations that the sweep times. Each is a line of code, as for timeit.

`a`, `b` and `c` are its inputs, described as in inputs.py. A statement's result is `a`.
"""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from benchmarks import inputs
from clarray import layouts

# The least share of a device copy's bandwidth on a GPU.
STREAMING, TRANSPOSING = 0.85, 0.7


@dataclass(frozen=True)
class Case:
    feature: str
    code: str
    inputs: tuple[str, ...]
    bandwidth: float | None = None
    peer_code: str | None = None
    """The same work in a library that lacks clarray's function."""

    @property
    def name(self) -> str:
        described = ", ".join(dict.fromkeys(self.inputs))
        return f"{self.feature}: {self.code.replace('xp.', '')} [{described}]"

    @property
    def writes(self) -> bool:
        return not isinstance(ast.parse(self.code).body[0], ast.Expr)

    def function(self, is_peer: bool = False) -> Callable[..., Any]:
        """The code as a function of `xp` and the inputs."""
        code = self.peer_code if is_peer and self.peer_code else self.code
        body = f"{code}; return a" if self.writes else f"return {code}"
        return function_of(", ".join("abc"[: len(self.inputs)]), body)


@cache
def function_of(parameters: str, body: str) -> Callable[..., Any]:
    names = {"quantize": inputs.quantize, "dequantize": inputs.dequantize}
    names |= {"convert": layouts.convert, "pack": _pack, "unpack": _unpack}
    exec(f"def function(xp, {parameters}):\n    {body}", names)
    return names["function"]


def _pack(xp: Any, a: Any, axes: tuple[int, ...]) -> Any:
    batch, height, width, channels = a.shape
    padded = xp.pad(a, [(0, 0)] * 3 + [(0, -channels % 4)]) if channels % 4 else a
    sliced = padded.reshape(batch, height, width, -(-channels // 4), 4)
    return sliced.transpose(axes).astype("f2", order="C")


def _unpack(a: Any, channels: int) -> Any:
    batch, slices, height, width, _ = a.shape
    joined = a.transpose(0, 2, 3, 1, 4).reshape(batch, height, width, 4 * slices)
    return joined[..., :channels].astype("f4")


def _each(feature: str, code: str, choices: str, bandwidth: float | None = None) -> Iterator[Case]:
    """A case for each choice of inputs. Choices are parted by "|", and inputs by ","."""
    arity = len({"a", "b", "c"} & {getattr(node, "id", "") for node in ast.walk(ast.parse(code))})
    for choice in choices.split("|"):
        words = [each.strip() for each in choice.split(",")]
        yield Case(feature, code, tuple(words * arity if len(words) == 1 else words), bandwidth)


def _ufuncs() -> Iterator[Case]:
    dtypes = "u1 | i2 | i4 | i8 | f2 | f4 | f8 | c8 | c16"
    forms = "f4 odd | u1 odd | f4 shifted | f4 reversed | f4 inner | f4 transposed"
    broadcasts = "f4 square, f4 row | f4 square, f4 column | f4 thin, f4 three | f4, f8"
    broadcasts += " | f4 ten, f4 tens"
    yield from _each("ufunc", "xp.add(a, b)", f"{dtypes} | {forms} | {broadcasts}", STREAMING)
    yield from _each("ufunc", "xp.add(a, b)", "f4 square, f4 transposed", TRANSPOSING)
    yield from _each("ufunc", "xp.add(a, b)", "f4 strided | f4 column, f4 row")
    for code, choices in [
        ("xp.multiply(a, 2)", "f4 | u1"),
        ("xp.multiply(a, b)", "c8"),
        ("xp.divide(a, b)", "f4 | f8"),
        ("xp.less(a, b)", "f4 | u1"),
        ("xp.maximum(a, b)", "f4"),
        ("xp.bitwise_and(a, b)", "bool | i4"),
        ("xp.where(a, b, c)", "bool, f4, f4"),
        ("xp.clip(a, 0.2, 0.8)", "f4"),
        ("xp.sqrt(a)", "f4 | f8"),
        ("xp.exp(a)", "f2 | f4 | f8"),
        ("a += b", "f4 | f4 inner"),
    ]:
        yield from _each("ufunc", code, choices, STREAMING)
    for name in ("log", "sin", "tanh"):
        yield from _each("ufunc", f"xp.{name}(a)", "f4 | f8")
    for code, choices in [
        ("xp.arctan2(a, b)", "f4"),
        ("xp.power(a, b)", "f4 | f8"),
        ("xp.floor_divide(a, b)", "i4 | f4"),
        ("xp.remainder(a, 7)", "i8"),
        ("xp.absolute(a)", "c8"),
        ("xp.exp(a)", "c16"),
    ]:
        yield from _each("ufunc", code, choices)


def _reductions() -> Iterator[Case]:
    whole = "bool | u1 | i4 | f4 | f8 | c16 | f4 odd | f4 inner | f4 transposed"
    yield from _each("reduce", "xp.sum(a)", whole, STREAMING)
    yield from _each("reduce", "xp.sum(a)", "f4 strided")
    for axis in (0, 1):
        shapes = "f4 square | f4 oddsquare | f4 thin | f4 wide | f4 tall | u1 square | f8 square"
        yield from _each("reduce", f"xp.sum(a, axis={axis})", shapes, STREAMING)
        for name in ("max", "argmax"):
            yield from _each("reduce", f"xp.{name}(a, axis={axis})", "f4 square|f4 thin", STREAMING)
        yield from _each("reduce", f"xp.std(a, axis={axis})", "f4 square")
    for axis in ("1", "(0, 2)"):
        yield from _each("reduce", f"xp.sum(a, axis={axis})", "f4 cube", STREAMING)
    for code, choices in [
        ("xp.max(a)", "u1 | f2 | f4"),
        ("xp.argmin(a)", "u1 | f4"),
        ("xp.mean(a)", "f2 | f4"),
        ("xp.nansum(a)", "f4"),
        ("xp.count_nonzero(a)", "bool"),
        ("xp.dot(a, b)", "f4 | f8"),
    ]:
        yield from _each("reduce", code, choices, STREAMING)
    yield from _each("reduce", "xp.var(a)", "f8")
    yield from _each("reduce", "xp.any(a)", "bool")
    yield from _each("reduce", "xp.linalg.norm(a, axis=1)", "f4 thin")


def _copies() -> Iterator[Case]:
    for code, choices in [
        ("xp.copy(a)", "u1 | f4 | c16 | f4 inner | f4 reversed"),
        ("a.astype('f4')", "u1 | f2 | f8"),
        ("a.astype('f2')", "f4"),
        ("a.astype('i4')", "f4"),
        ("a[...] = b", "f4"),
        ("xp.concatenate([a, b])", "f4 odd"),
        ("xp.concatenate([a, b], axis=1)", "f4 square | f4 thin"),
        ("xp.stack([a, b], axis=-1)", "f4"),
        ("xp.roll(a, 5, axis=1)", "f4 square"),
        ("xp.pad(a, 1)", "f4 square"),
    ]:
        yield from _each("copy", code, choices, STREAMING)
    shapes = "u1 square | f2 square | f4 square | c16 square | f4 oddsquare | f4 thin | f4 wide"
    yield from _each("copy", "a.T.copy()", f"{shapes} | f4 cube", TRANSPOSING)
    yield from _each("copy", "a.transpose(0, 2, 1).copy()", "f4 batch | f4 tiny", TRANSPOSING)
    for code in ("xp.ones_like(a)", "xp.arange(a.size)", "xp.repeat(a, 2)", "xp.tile(a, 2)"):
        yield from _each("copy", code, "f4")


def _conversions() -> Iterator[Case]:
    for name in inputs.FORMATS:
        yield Case("quantize", f"quantize(xp, a, '{name}')", ("f4 rows",), STREAMING)
        yield Case("quantize", f"dequantize(xp, a, '{name}')", (f"{name} rows",), STREAMING)
    for channels, packed in ((3, "phwc4"), (32, "phwc32")):
        nhwc, nchw = f"f4 nhwc{channels}", f"f4 nchw{channels}"
        for arguments, source, peer_code in [
            ("'NHWC', 'NCHW'", nhwc, "a.transpose(0, 3, 1, 2).copy()"),
            ("'NCHW', 'NHWC'", nchw, "a.transpose(0, 2, 3, 1).copy()"),
            ("'NHWC', 'PHWC4', 'f2'", nhwc, "pack(xp, a, (0, 3, 1, 2, 4))"),
            ("'NHWC', 'DHWC4', 'f2'", nhwc, "pack(xp, a, (3, 1, 2, 0, 4))"),
            (
                f"'PHWC4', 'NHWC', 'f4', channels={channels}",
                f"f2 {packed}",
                f"unpack(a, {channels})",
            ),
        ]:
            yield Case("layout", f"convert(a, {arguments})", (source,), TRANSPOSING, peer_code)


_ALGORITHMS = {
    "scan": [
        ("xp.cumsum(a)", "bool | i4 | f4 | f8 odd"),
        ("xp.cumsum(a, axis=0)", "f4 square | f8 thin"),
        ("xp.cumsum(a, axis=1)", "f4 square | f4 thin"),
        ("xp.diff(a)", "f4"),
    ],
    "sort": [
        ("xp.sort(a)", "u1 | i4 | f4 | f8 odd"),
        ("xp.sort(a, axis=0)", "f4 square"),
        ("xp.sort(a, axis=1)", "f4 square | f4 tall"),
        ("xp.argsort(a, kind='stable')", "f4"),
        ("xp.median(a)", "f4"),
        ("xp.unique(a)", "label"),
    ],
    "index": [
        ("a[b]", "f4, index | f4 table, label | f4, bool | c16, bool | f4 square, bool row"),
        # An index or a mask that has been used before needs no pass to check or count it.
        ("a[b // 2]", "f4 table, label"),
        ("a[a < 0.5]", "f4"),
        ("a[b] *= 1", "f4, bool"),
        ("a[b % len(a)]", "f4 square, label row"),
        ("xp.take(a, b % len(a), axis=1)", "f4 square, label row"),
        ("a[b] = 0", "f4, index | f4, bool"),
        ("a[::2] = 0", "f4"),
        ("xp.nonzero(a)", "bool | bool square"),
        ("xp.searchsorted(a, b)", "sorted table, f4"),
        ("xp.bincount(a)", "label | u1"),
        ("xp.bincount(a, weights=b)", "label, f8"),
        ("xp.histogram(a, 64, (0, 1))[0]", "f4"),
        ("xp.interp(a, b, c)", "f8, sorted table, f8 table"),
    ],
    "image": [
        ("a // 7", "u1 | i2 | i4 | i8"),
        ("a % 7", "u1 | i4"),
        ("a < 0", "f4"),
        ("xp.pad(a, [(0, 0), (2, 2), (2, 2), (0, 0)])", "u1 nhwc3"),
        ("xp.roll(a, 3, axis=2)", "u1 nhwc3"),
        ("xp.max(a, axis=0)", "u1 oddsquare | u2 cube"),
        ("xp.sort(a, axis=-1)", "u1 nhwc3"),
        ("xp.median(a, axis=0)", "f4 wide"),
        ("xp.median(xp.lib.stride_tricks.sliding_window_view(a, (3, 3)), (2, 3))", "u1 square"),
    ],
    "matmul": [
        ("xp.matmul(a, b)", "f4 square, f4 row | f4 row, f4 square | f4 thin, f4 three"),
        ("xp.matmul(a, b)", "f4 batch | f4 tiny | f8 sixes"),
        ("xp.matmul(a.T, b)", "f4 tall | f8 thin"),
        ("xp.einsum('ij,ij->i', a, b)", "f4 tall"),
        ("xp.convolve(a, b, 'same')", "f4, f4 few"),
    ],
    "linalg": [
        ("xp.linalg.inv(a)", "definite tiny"),
        ("xp.linalg.det(a)", "definite tiny"),
        ("xp.linalg.cholesky(a)", "definite tiny"),
        ("xp.linalg.solve(a, b)", "definite tiny, f8 tiny"),
    ],
    "fft": [
        ("xp.fft.fft(a)", "c8 pow2 | c8 rows | c16 rows"),
        ("xp.fft.rfft(a)", "f4 rows"),
        ("xp.fft.fft2(a)", "c8 square"),
    ],
    "random": [
        ("a.random(b.size, dtype='f4')", "rng, f4 | fast_rng, f4"),
        ("a.standard_normal(b.size)", "rng, f4 | fast_rng, f4"),
        ("a.integers(0, 1000, b.size)", "rng, f4 | fast_rng, f4"),
    ],
}


def _algorithms() -> Iterator[Case]:
    for feature, rows in _ALGORITHMS.items():
        for code, choices in rows:
            yield from _each(feature, code, choices)


CASES = {
    case.name: case
    for group in (_ufuncs, _reductions, _copies, _conversions, _algorithms)
    for case in group()
}
