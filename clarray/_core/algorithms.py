"""Scan, compaction, scatter, counting, sort, search and matmul: the kernels written by hand.

They are for devices that don't share host memory; elsewhere NumPy's are as fast. Each is launched
at once, after the recorded work, on dense operands. None takes float16 or an empty operand.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from clarray import _ops as ops
from clarray._codegen import handwritten
from clarray._codegen.dialect import scalar_type
from clarray._codegen.tiling import ceil_div
from clarray._core import elementwise, primitives
from clarray._core.handle import Handle
from clarray._dtypes import INT64, UINT8, DType, real_part
from clarray._engine.tape import tape_of
from clarray._layout import Shape, dense
from clarray._ops import Op
from clarray._runtime.device import Device
from clarray._runtime.storage import fenced

# Items that one work-item takes in a row. Its neighbours' reads then stay within the cache.
_SCAN_CHUNK = 16
_COMPACT_CHUNK = 32
_SORT_CHUNK = 8
# With this many lines to a compute unit, a scan across lines needs no chunks.
_LINES_PER_UNIT = 1024
_LOCAL_BINS = 2048
_COUNT_GROUPS_PER_UNIT = 8
MATMUL_SIDE = 16
_MATMUL_DEPTH = 8


def scan(op: Op, source: Handle, axis: int, keys: Handle | None = None) -> Handle:
    """The running `op` along an axis. It starts over wherever the sorted `keys` change."""
    device, shape, dtype = source.device, source.shape, source.dtype
    values, keys = in_c_order(source), keys and in_c_order(keys)
    length, inner = shape[axis], prod(shape[axis + 1 :])
    lines = source.size // length
    is_busy = inner > 1 and lines >= _LINES_PER_UNIT * device.target.compute_units
    # Long float runs go in chunks all the same, which keeps their sums accurate.
    chunk = _SCAN_CHUNK * (16 if is_busy else 1)
    chunks = ceil_div(length, chunk)

    def run(results: Handle, carries: Handle, is_totals: bool) -> Handle:
        text = _source(device, dtype, "scan", combine=op, TOTALS=is_totals, KEYED=keys is not None)
        sizes = lines, length, inner, chunk, chunks
        _launch(text, [values, results, carries, keys or values], [results], sizes, lines * chunks)
        return results

    carries = values
    if chunks > 1:
        totals = run(_new(device, dtype, (*shape[:axis], chunks, *shape[axis + 1 :])), values, True)
        last_keys = None
        if keys is not None:  # The last chunk's total is never used, so any key will do for it.
            last_keys = _new(device, INT64, (chunks,))
            ends = keys.viewed(lambda a: a[chunk - 1 :: chunk][: chunks - 1])
            elementwise.assign(last_keys.viewed(lambda a: a[:-1]), ends)
            elementwise.assign(last_keys.viewed(lambda a: a[-1:]), np.int64(-1))
        carries = scan(op, totals, axis, last_keys)
    return run(_new(device, dtype, shape), carries, False)


def true_positions(mask: Handle) -> Handle:
    """The flat C-order positions of a boolean tensor's true elements."""
    device, mask = mask.device, in_c_order(mask)
    chunks, sizes = ceil_div(mask.size, _COMPACT_CHUNK), (mask.size, _COMPACT_CHUNK)
    counts = _new(device, INT64, (chunks,))
    text = _source(device, UINT8, "compact", TOTALS=True)
    _launch(text, [mask, counts, counts], [counts], sizes, chunks)
    counts = scan(ops.ADD, counts, 0)
    found = int(primitives.to_numpy(counts.viewed(lambda a: a[-1, ...])))
    positions = _new(device, INT64, (found,))
    if found:
        text = _source(device, UINT8, "compact", TOTALS=False)
        _launch(text, [mask, counts, positions], [positions], sizes, chunks)
    return positions


def scatter(target: Handle, places: Handle, values: Handle) -> None:
    """Write values at distinct places in the target's storage, counted in real numbers."""
    word = np.dtype(f"u{real_part(target.dtype).itemsize}")
    words = target.dtype.itemsize // word.itemsize
    text = _source(target.device, word, "scatter", WORD=scalar_type(word), WORDS=words)
    _launch(
        text, [target, in_c_order(places), in_c_order(values)], [target], [places.size], places.size
    )


def count(numbers: Handle, bins: int) -> Handle:
    """How often each number occurs, as uint32. All must be from 0 to below `bins`."""
    device, target = numbers.device, numbers.device.target
    counts = elementwise.assign(_new(device, np.dtype(np.uint32), (bins,)), np.uint32(0))
    text = _source(device, numbers.dtype, "count", LOCAL_BINS=_LOCAL_BINS * (bins <= _LOCAL_BINS))
    items = min(numbers.size, target.compute_units * _COUNT_GROUPS_PER_UNIT * target.group_size)
    _launch(text, [in_c_order(numbers), counts], [counts], (numbers.size, bins), items)
    return counts


def sort(source: Handle, is_tracked: bool) -> Handle:
    """A stable sort along the last axis: the values, or if `is_tracked` where each came from."""
    device, shape, length = source.device, source.shape, source.shape[-1]
    rows = source.size // length
    values = origins = in_c_order(source)
    width = _SORT_CHUNK // 2
    while width < length or width < _SORT_CHUNK:
        flags = {"FIRST": width < _SORT_CHUNK, "TRACKED": is_tracked, "CHUNK": _SORT_CHUNK}
        merged = _new(device, source.dtype, shape)
        moved = _new(device, INT64, shape) if is_tracked else merged
        text = _source(device, source.dtype, "order", "sort", **flags)
        items = rows * ceil_div(length, _SORT_CHUNK)
        _launch(
            text, [values, merged, origins, moved], [merged, moved], (rows, length, width), items
        )
        values, origins, width = merged, moved, 2 * width
    return origins


def search(table: Handle, values: Handle, is_right: bool) -> Handle:
    places = _new(table.device, INT64, values.shape)
    text = _source(table.device, table.dtype, "order", "search", RIGHT=is_right)
    sizes = table.size, values.size
    _launch(text, [in_c_order(table), in_c_order(values), places], [places], sizes, values.size)
    return places


def matmul_tile(dtype: DType) -> int:
    """The side of the square that one group computes. Wide sums leave room for fewer."""
    return MATMUL_SIDE * (8 if dtype.itemsize <= 4 else 4)


def matmul(left: Handle, right: Handle) -> Handle:
    """(batch, rows, terms) times (batch, terms, columns), of one dtype."""
    device, dtype, tile = left.device, left.dtype, matmul_tile(left.dtype)
    (batch, rows, terms), columns = left.shape, right.shape[2]
    operands = [x if _is_in_items(x) else in_c_order(x) for x in (left, right)]
    a, b = ([step // dtype.itemsize for step in (x.offset, *x.strides)] for x in operands)
    text = _source(
        device,
        dtype,
        "matmul",
        add=ops.ADD,
        multiply=ops.UFUNCS[np.multiply][0],
        ADD_PRODUCT="fma" if dtype.kind == "f" else "add_product",
        SIDE=MATMUL_SIDE,
        MICRO=tile // MATMUL_SIDE,
        DEPTH=_MATMUL_DEPTH,
        A_TERMS_ADJOIN=abs(a[3]) <= abs(a[2]),
        B_TERMS_ADJOIN=abs(b[2]) < abs(b[3]),
    )
    product = _new(device, dtype, (batch, rows, columns))
    items = batch * ceil_div(rows, tile) * ceil_div(columns, tile) * MATMUL_SIDE**2
    _launch(text, [*operands, product], [product], (rows, columns, terms, *a, *b), items)
    return product


def transposed_back(result: Handle, order: Shape) -> Handle:
    """A new tensor, made from axes in this order, with them as they were. It owns its storage."""
    assert result.storage is not None
    layout = result.layout.viewed(lambda a: a.transpose(np.argsort(order)))
    result.rebind(result.storage, {result: layout})
    return result


def _source(device: Device, dtype: DType, *files: str, **names: Op | int | str) -> str:
    return handwritten.source(files, dtype, device.target, **names)


def _new(device: Device, dtype: DType, shape: Shape) -> Handle:
    layout = dense(dtype, shape)
    return Handle.unwritten(device, layout, layout.nbytes)


def _is_in_items(handle: Handle) -> bool:
    steps = (handle.offset, *handle.strides)
    return handle.host is None and all(step % handle.dtype.itemsize == 0 for step in steps)


def in_c_order(handle: Handle) -> Handle:
    """The same values in C order, from the start of a storage."""
    if handle.host is None and not handle.offset and handle.layout.is_contiguous("C"):
        return handle
    return elementwise.assign(_new(handle.device, handle.dtype, handle.shape), handle)


def _launch(
    source: str, operands: list[Handle], written: list[Handle], sizes: Sequence[int], items: int
) -> None:
    device = operands[0].device
    storages = [handle.storage for handle in operands if handle.storage is not None]
    group = device.target.group_size
    with device.lock:
        tape_of(device).flush()
        for storage in (handle.settled() for handle in written):
            if storage.needs_protection(storages):
                storage.is_protected = True
        kernel = device.queue.programs.kernel(source)
        arguments = [storage.allocated().buffer for storage in storages]
        numbers = [np.int64(size).tobytes() for size in sizes]
        with fenced(storage for storage in storages if storage.exposures):
            device.queue.launch(
                kernel, [*arguments, *numbers], ceil_div(items, group) * group, group
            )
        device.queue.submit()
