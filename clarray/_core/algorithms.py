"""Scan, compaction, scatter, counting, sort and search. None takes float16 or an empty operand."""

from __future__ import annotations

from math import prod

import numpy as np

from clarray import _ops as ops
from clarray._codegen import procedures
from clarray._codegen.tiling import ceil_div
from clarray._core import calls, elementwise, primitives
from clarray._core.calls import in_c_order
from clarray._core.handle import Handle
from clarray._dtypes import INT64
from clarray._layout import Shape, dense
from clarray._ops import Op


def scan(op: Op, source: Handle, axis: int, keys: Handle | None = None) -> Handle:
    """The running `op` along an axis. It starts over wherever the sorted `keys` change."""
    shape, dtype = source.shape, source.dtype
    extents = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
    procedure = procedures.scan(op, dtype, *extents, keys is not None, source.device.target)
    inputs = [in_c_order(each) for each in (source, keys) if each is not None]
    return calls.call(procedure, inputs, dense(dtype, shape))


def true_positions(mask: Handle) -> Handle:
    """The flat C-order positions of a boolean tensor's true elements."""
    target, mask = mask.device.target, in_c_order(mask)
    chunks = dense(INT64, (ceil_div(mask.size, procedures.COMPACT_CHUNK),))
    counts = scan(
        ops.ADD, calls.call(procedures.compact(mask.size, True, target), [mask], chunks), 0
    )
    found = int(primitives.to_numpy(counts.viewed(lambda a: a[-1, ...])))
    layout = dense(INT64, (found,))
    if not found:
        return Handle.unwritten(mask.device, layout, 0)
    return calls.call(procedures.compact(mask.size, False, target), [mask, counts], layout)


def scatter(target: Handle, places: Handle, values: Handle) -> None:
    """Write values at distinct places in the target's storage, counted in real numbers."""
    procedure = procedures.scatter(target.dtype, places.size, target.offset, target.device.target)
    calls.update(procedure, [in_c_order(places), in_c_order(values)], target)


def count(numbers: Handle, bins: int) -> Handle:
    """How often each number occurs, as uint32. All must be from 0 to below `bins`."""
    device, layout = numbers.device, dense(np.dtype(np.uint32), (bins,))
    counts = elementwise.assign(Handle.unwritten(device, layout, layout.nbytes), np.uint32(0))
    procedure = procedures.count(numbers.dtype, numbers.size, bins, device.target)
    calls.update(procedure, [in_c_order(numbers)], counts)
    return counts


def sort(source: Handle, is_tracked: bool) -> Handle:
    """A stable sort along the last axis: the values, or if `is_tracked` where each came from."""
    shape, dtype, target = source.shape, source.dtype, source.device.target
    procedure = procedures.sort(dtype, prod(shape[:-1]), shape[-1], is_tracked, target)
    return calls.call(procedure, [in_c_order(source)], dense(INT64 if is_tracked else dtype, shape))


def search(table: Handle, values: Handle, is_right: bool) -> Handle:
    target = table.device.target
    procedure = procedures.search(table.dtype, table.size, values.size, is_right, target)
    return calls.call(
        procedure, [in_c_order(table), in_c_order(values)], dense(INT64, values.shape)
    )


def transposed_back(result: Handle, order: Shape) -> Handle:
    """A new tensor, made from axes in this order, with them as they were. It owns its storage."""
    assert result.storage is not None
    layout = result.layout.viewed(lambda a: a.transpose(np.argsort(order)))
    result.rebind(result.storage, {result: layout})
    return result
