"""A PCG64 generator of NumPy's as a stream of words, and uniform floats from it on the device."""

import math
import struct
from typing import Any

import numpy as np

from clarray._codegen.procedures import pcg
from clarray._core import calls
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._dtypes import UINT8, DType
from clarray._layout import Shape, dense
from clarray._runtime.device import Device
from clarray._runtime.queue import cached_until_closed
from clarray._runtime.selection import default_device

MIN_DRAWS = 24_576
"""NumPy makes fewer than this sooner than a kernel could start."""


def uniform(
    source: np.random.BitGenerator, shape: Shape, dtype: DType, low: float = 0, width: float = 1
) -> ClArray:
    """`Generator(source).random(shape, dtype)`, or as uint32 the bare words.

    A float64 is multiplied by `width` and added to `low`.
    """
    device, count, layout = default_device(), math.prod(shape), dense(dtype, shape)
    device.queue.pool.check_size(layout.nbytes)
    with source.lock:
        before, size = source.state, dtype.itemsize
        source.state = state_at(before, size, first_word(before, size) + count)
    stream = stream_of(before, size, struct.pack("2d", low, width))
    procedure = pcg.with_stream(pcg.uniform(dtype, count, device.target), stream)
    return ClArray._wrap(calls.call_ahead(procedure, tables_on(device), layout))


def first_word(state: Any, word_size: int) -> int:
    """The number of the next word, as kernels/pcg.cl counts them."""
    return 1 if word_size == 8 or state["has_uint32"] else 2


def stream_of(state: Any, word_size: int, offset_and_scale: bytes) -> bytes:
    """The kernels' `Stream`."""
    numbers = first_word(state, word_size) << 64 | state["uinteger"]
    numbers = (numbers << 128 | state["state"]["inc"]) << 128 | state["state"]["state"]
    return int(numbers).to_bytes(48, "little") + offset_and_scale


def state_at(state: Any, word_size: int, word: int) -> Any:
    """The generator's state once the words before this one are used, of which some are new."""
    increment = state["state"]["inc"]
    reached = pcg.state_after(state["state"]["state"], increment, (word - 1) * word_size // 8)
    moved = {**state, "state": {"state": reached, "inc": increment}}
    if word_size == 4:
        moved.update(has_uint32=word % 2, uinteger=pcg.output_of(reached) >> 32)
    return moved


@cached_until_closed
def tables_on(device: Device, more: bytes = b"") -> Handle:
    """The kernels' `Leaps`, and then these bytes."""
    data = np.frombuffer(pcg.leaps() + more, UINT8)
    handle = Handle.unwritten(device, dense(UINT8, data.shape))
    handle.settled().upload(0, data)
    return handle
