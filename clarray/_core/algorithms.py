"""Recording the kernels that are written by hand: scans, sorts and so on. No operand is empty."""

from __future__ import annotations

from functools import cache, lru_cache, partial
from math import prod

import numpy as np

from clarray._codegen.procedures import compact, count, extremes, scan, scatter, search, slide, sort
from clarray._core import calls, elementwise, host, host_sorts, primitives
from clarray._core.calls import in_c_order, on_device
from clarray._core.handle import Handle
from clarray._core.numbers import open_ledgers
from clarray._dtypes import INT64, DType, NDArray
from clarray._engine.step import Callee, HostFunction
from clarray._engine.tape import tape_of
from clarray._layout import Form, Layout, Shape, dense
from clarray._ops import Op
from clarray._runtime.counters import counters
from clarray._runtime.storage import Findings


def scanned(
    op: Op,
    source: Handle,
    axis: int,
    dtype: DType,
    heads: Handle | None = None,
    is_serial: bool = False,
) -> Handle:
    """The running `op` along an axis, which starts over wherever the mask `heads` is true.

    `dtype` is the source's own or a wider real one. Neither is float16.
    """
    shape = source.shape
    work = scan.Scan(
        op, source.dtype, dtype, prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :]), is_serial
    )
    procedure = scan.scan(work, heads is not None, source.device.target)
    return _call(procedure, [source, heads], dtype, shape)


def compacted(mask: Handle, values: Handle | None = None) -> Handle:
    """The values where a mask of their size is true, in C order; with none, the flat positions."""
    # Any copies are made once, and before the flush, so that they fuse with the mask.
    mask = in_c_order(mask) if mask.form else mask
    values = in_c_order(values) if values and values.form else values
    has_to_wait = _known_of(mask).true_counts is None
    counts, found = true_counts(mask)
    dtype = INT64 if values is None else values.dtype
    if not found:
        return Handle.unwritten(mask.device, dense(dtype, (0,)))
    procedure = compact.compact(None if values is None else dtype, mask.size, mask.device.target)
    result = _call(procedure, [mask, counts, values], dtype, (found,))
    if has_to_wait:  # The device is idle, and this fuses with nothing.
        tape_of(mask.device).flush("a mask decided a shape")
    return result


def spread(target: Handle, mask: Handle, values: Handle) -> None:
    """`target[mask] = values`, for a target in C order and a vector of its dtype."""
    mask = in_c_order(mask) if mask.form else mask
    counts, found = true_counts(mask)
    if found != values.size:
        raise ValueError(f"cannot assign {values.size} values where a mask has {found} true")
    mask, values = (in_c_order(_apart(each, target)) for each in (mask, values))
    procedure = compact.spread(target.dtype, target.size, target.device.target)
    calls.update(procedure, [mask, counts, values], target)


def true_counts(mask: Handle) -> tuple[Handle, int]:
    """How many elements are true in each part of a mask in C order, and in all."""
    counters.unrepeatable += 1
    if (found := _known_of(mask).true_counts) is None:
        target, size = mask.device.target, mask.size
        parts = dense(INT64, (compact.part_count(size, target),))
        counts = calls.call_ahead(compact.count_true(size, target), in_c_order(mask), parts)
        found = counts, int(_fetched(counts).sum())
        _known_of(mask).true_counts = found
    return found


def least_and_greatest(source: Handle) -> tuple[int, int]:
    """Of integers that int64 holds. The host waits for them, unless it knows them."""
    device, dtype = source.device, source.dtype
    if (known := _known_of(source).extremes) and known[0] == dtype:
        return known[1:]
    if host.prefers_host(device, source.size, [source], None):
        values = primitives.to_numpy(source) if source.host is None else source.host
        return int(values.min()), int(values.max())
    procedure, parts = extremes.extremes(dtype, source.size, device.target)
    pairs = dense(INT64, (parts, 2))
    values = _fetched(calls.call_ahead(procedure, in_c_order(source, dtype.itemsize), pairs))
    found = int(values.min()), int(values.max())
    _known_of(source).extremes = dtype, *found
    return found


def outer_bounds(source: Handle) -> tuple[int, int]:
    """As `least_and_greatest`, but maybe of the whole storage, which serves its other views too."""
    storage, dtype = source.storage, source.dtype
    if storage is not None and source.layout.is_aligned:
        known = storage.known().extremes
        is_most = 2 * source.size * dtype.itemsize > storage.nbytes
        if (known and known[0] == dtype) or (is_most and not storage.exposures):
            source = source.device_view(dense(dtype, (storage.nbytes // dtype.itemsize,)))
    return least_and_greatest(source)


def write_scattered(
    target: Handle, places: Layout, unit: int, cells: Handle, values: Handle, claimed: int
) -> None:
    """Write into `places`, a view of the target's storage, each moved by `unit` bytes a cell.

    Cells and values broadcast to the places. A negative cell means no write. If all cells are below
    `claimed` the last of repeats wins; with `claimed` 0, repeats must have equal values.
    """
    cells, values = in_c_order(_apart(cells, target)), _apart(values, target)
    values = on_device(values)
    procedure = scatter.scatter(
        places._replace(offset=places.offset - target.offset),
        unit,
        *(x.layout._replace(offset=0).broadcast_to(places.shape) for x in (cells, values)),
        claimed,
        target.device.target,
    )
    calls.update(procedure, [cells, values], target, min(places.size, target.size))


def counted(values: Handle, bins: int, edges: Handle | None = None) -> Handle:
    """How many values fall in each bin, as int64. Those that fall in none are left out.

    Bins lie between `edges`, to whose dtype the values can be cast safely. With none, the values
    are the bins' numbers. Neither is float16.
    """
    work = count.Binning(values.dtype, values.size, bins, None if edges is None else edges.dtype)
    target = values.device.target
    if target.is_gpu:
        return _call(count.count(work, target), [values, edges], INT64, (bins,))
    return _in_parts(work, [values, edges], None, INT64)


def summed(numbers: Handle, weights: Handle, bins: int, dtype: DType) -> Handle:
    """The sum in `dtype` of the weights with each number. On a GPU an empty float sum is -0.0.

    The weights are real, not float16, and fewer than `count.MAX_WEIGHTS`.
    """
    work, target = count.Binning(numbers.dtype, numbers.size, bins), numbers.device.target
    if target.is_gpu:
        procedure = count.sums(work, weights.dtype, dtype, target)
        return _call(procedure, [numbers, weights], dtype, (bins,))
    return _in_parts(work, [numbers, weights], weights.dtype, dtype)


def sorted_rows(source: Handle, is_tracked: bool, by_numpy: bool) -> Handle:
    """A stable sort along the last axis: the values, or if `is_tracked` where each came from."""
    shape, dtype, target = source.shape, source.dtype, source.device.target
    callee: Callee
    if by_numpy:
        callee = _host_sort(is_tracked, target.compute_units)
    else:
        callee = sort.sort(dtype, prod(shape[:-1]), shape[-1], is_tracked, target)
    return _call(callee, [source], INT64 if is_tracked else dtype, shape)


def searched(table: Handle, values: Handle, is_right: bool) -> Handle:
    """Where each value belongs in a sorted table of its dtype."""
    procedure = search.search(table.dtype, table.size, values.size, is_right, table.device.target)
    return _call(procedure, [table, values], INT64, values.shape)


def interpolated(knots: Handle, heights: Handle, values: Handle) -> Handle:
    """The height at each value, level beyond the two or more knots. All are float64."""
    procedure = search.interpolate(knots.size, values.size, values.device.target)
    return _call(procedure, [knots, values, heights], values.dtype, values.shape)


def correlated(signal: Handle, weights: Handle, before: int, count: int) -> Handle:
    """The dot products of the weights with `count` windows, from `before` the signal's start.

    Both have one dtype, which is not float16. Every window holds some of the signal.
    """
    dtype, windows = signal.dtype, slide.Windows(signal.size, weights.size, before, count)
    inputs = [in_c_order(each, dtype.itemsize) for each in (signal, weights)]
    procedure = slide.slide(dtype, windows, signal.device.target)
    return calls.call(procedure, inputs, dense(dtype, (count,)))


def transposed_back(result: Handle, order: Shape) -> Handle:
    """A new tensor, made from axes in this order, with them as they were. It owns its storage."""
    assert result.storage is not None
    if order != tuple(range(len(order))):
        layout = result.layout.viewed(lambda a: a.transpose(np.argsort(order)))
        result.rebind(result.storage, {result: layout})
    return result


def _known_of(source: Handle) -> Findings:
    """Its storage's findings, if it is all of that. An operator's arrays may yet change."""
    storage = None if open_ledgers else source.storage
    return storage.known() if storage and _is_whole(source.form, storage.nbytes) else Findings()


@lru_cache(maxsize=1024)
def _is_whole(form: Form, nbytes: int) -> bool:
    return form.layout.nbytes == nbytes and form.layout.is_dense


def _call(callee: Callee, operands: list[Handle | None], dtype: DType, shape: Shape) -> Handle:
    inputs = [in_c_order(each) for each in operands if each is not None]
    return calls.call(callee, inputs, dense(dtype, shape))


def _fetched(result: Handle) -> NDArray:
    """A new tensor of int64, flat and on the host."""
    storage = result.settled()
    return storage.download(0, storage.nbytes).view(INT64)


def _in_parts(
    work: count.Binning, operands: list[Handle | None], weights: DType | None, dtype: DType
) -> Handle:
    assert operands[0] is not None
    target = operands[0].device.target
    procedure = count.count_parts(work, weights, dtype, target)
    parts = _call(procedure, operands, dtype, count.parts_shape(work, target))
    return primitives.reduce(np.add, parts.viewed(lambda a: a[:, : work.bins]), (0,), dtype)


def _apart(source: Handle, target: Handle) -> Handle:
    """The source, or a copy if writing the target might change it."""
    is_shared = source.storage is target.storage or source.aliases(target)
    return elementwise.copy(source, order="C") if is_shared else source


@cache
def _host_sort(is_tracked: bool, cores: int) -> HostFunction:
    function = host_sorts.argsort if is_tracked else host_sorts.sort
    return HostFunction(function.__name__, partial(function, cores))
