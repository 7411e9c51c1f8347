"""NumPy's draws from PCG64 that reject some words, made on the device.

Each function gives None, and leaves the generator as it was, where only NumPy can be sure.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clarray._codegen.procedures import parts, pcg, rejection
from clarray._core import calls
from clarray._core.array import ClArray
from clarray._core.shell import borrow
from clarray._dtypes import INT64, UINT8, UINT64, DType, NDArray
from clarray._engine.tape import tape_of
from clarray._layout import Shape, dense
from clarray._routines import random_pcg, random_scripts, random_ziggurat
from clarray._routines.creation import empty
from clarray._runtime.selection import default_device

# A survey takes this many times the root of the count in extra words: over ten standard deviations.
_SLACK = 16


class _Recipe(NamedTuple):
    method: rejection.Method
    words_per_draw: float
    offset_and_scale: bytes
    draw_one: Callable[[np.random.Generator], object]
    tables: bytes = b""
    resolve: Callable[[NDArray], NDArray] | None = None
    """Gives the draws that are in doubt, from their bits."""


def integers(
    source: np.random.BitGenerator, shape: Shape, dtype: DType, low: int, span: int
) -> ClArray | None:
    """`Generator(source).integers(low, low + span, shape, dtype)`, for 1 < span < 2**32."""
    if not default_device().target.is_gpu:
        return _integers_in_rounds(source, shape, dtype, low, span)
    recipe = _Recipe(
        rejection.lemire(dtype),
        2**32 / (2**32 - 2**32 % span),
        (span << 64 | low % 2**64).to_bytes(16, "little"),
        lambda rng: rng.integers(span),
    )
    return _draw(source, shape, dtype, recipe)


def floats(
    source: np.random.BitGenerator,
    shape: Shape,
    kind: random_ziggurat.Kind,
    offset: float,
    scale: float,
) -> ClArray | None:
    """`offset + scale * kind.draw(Generator(source), shape)`."""
    if (ziggurat := random_ziggurat.read(kind)) is None:
        return None
    pair = np.array([offset, scale], kind.dtype)

    def resolve(bits: NDArray) -> NDArray:
        with np.errstate(all="ignore"):
            values: NDArray = pair[0] + pair[1] * ziggurat.tails(bits)
        return values

    packed = pair.view(kind.word).astype(UINT64).tobytes()
    recipe = _Recipe(
        ziggurat.method, kind.words_per_draw, packed, kind.draw, ziggurat.tables, resolve
    )
    return _draw(source, shape, kind.dtype, recipe)


def _integers_in_rounds(
    source: np.random.BitGenerator, shape: Shape, dtype: DType, low: int, span: int
) -> ClArray:
    """For a CPU, which does better to store the words, made in vectors, than to make them twice.

    Each round draws as many as are still wanted, and so never takes more than NumPy would.
    """
    result = empty(shape, dtype)
    rest: Any = result.reshape(-1)
    threshold = 2**32 % span
    while rest.size >= random_pcg.MIN_DRAWS:
        bits: Any = random_pcg.uniform(source, rest.shape, parts.UINT32)
        bits = bits[bits * span >= threshold] if threshold else bits
        rest[: bits.size] = (bits.astype(UINT64) * span >> 32) + low % 2**64
        rest = rest[bits.size :]
    rest[...] = np.random.Generator(source).integers(low, low + span, rest.size, dtype)
    return result


def _draw(
    source: np.random.BitGenerator, shape: Shape, dtype: DType, recipe: _Recipe
) -> ClArray | None:
    device, count, layout = default_device(), math.prod(shape), dense(dtype, shape)
    if device.target.local_bytes < rejection.LOCAL_BYTES:
        return None
    device.queue.pool.check_size(layout.nbytes)
    words = int(count * recipe.words_per_draw) + _SLACK * math.isqrt(count)
    passes = rejection.passes(recipe.method, count, words, device.target)
    tables, word_size = random_pcg.tables_on(device, recipe.tables), recipe.method.word.itemsize
    with source.lock:
        before: Any = source.state
    stream = random_pcg.stream_of(before, word_size, recipe.offset_and_scale)
    surveying = pcg.with_stream(passes.survey, stream)
    survey = calls.call_ahead(surveying, tables, dense(UINT8, (passes.survey_bytes,)))
    report = calls.call_ahead(passes.report, survey, dense(UINT8, (passes.report_bytes,)))
    storage = report.settled()
    # While the survey runs. If it fails, nothing refers to the result, and the tape drops this.
    result = calls.call(passes.write, [tables, survey, report], layout)
    findings = storage.download(0, 16 + 16 * passes.capacity).view(INT64).reshape(-1, 2)
    last_word, doubt_count = findings[0].tolist()
    if last_word < 0:
        return None
    # The device is idle since the read, and the host's work below can pass while it writes.
    tape_of(device).flush("a random draw decided its generator's state")
    if doubt_count and recipe.resolve:
        values = np.zeros(passes.capacity, dtype)
        values[:doubt_count] = recipe.resolve(findings[1 : 1 + doubt_count, 1].view(UINT64))
        calls.update(passes.mend, [report, calls.in_c_order(borrow(values, device))], result)
    last = random_scripts.in_state(random_pcg.state_at(before, word_size, last_word))
    recipe.draw_one(last)
    # The lock is not held throughout, since NumPy's draws take it while they hold the device's.
    with source.lock:
        if source.state != before:
            return None
        source.state = last.bit_generator.state
    return ClArray._wrap(result)
