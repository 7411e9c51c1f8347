"""The operations on handles that are not elementwise: reductions, rolls and new tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from clarray import _ops as ops
from clarray._core import elementwise, host
from clarray._core.elementwise import Description, describe
from clarray._core.handle import Handle, new_handle
from clarray._core.mirror import Mirror
from clarray._dtypes import INT64, DType, NDArray, checked, real_part
from clarray._engine.step import Step
from clarray._engine.tape import tape_of
from clarray._layout import Form, Layout, Shape, common_order, dense, formed, order_like
from clarray._ops import Op
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.storage import copy_on_host

_GATHER = Op("gather", {}, ops.COSTLY)
_Recipe: TypeAlias = tuple[Step, Form, int]
"""A step, with its result's form and size in bytes."""


def empty(device: Device, layout: Layout) -> Handle:
    """A tensor with this dense layout and no memory. A small one moves to the host when used."""
    device.queue.pool.check_size(layout.nbytes)
    return Handle.unwritten(device, layout).following_views()


def iota(device: Device, length: int) -> Handle:
    """0, 1, 2 and so on, as int64."""
    if length < max(device.min_kernel_size, 1):
        return Handle(device, np.arange(length, dtype=INT64))
    step = _iota_step(length)
    result = Handle.unwritten(device, step.out)
    tape_of(device).record(step, result, [None])
    return result


def reduce(
    ufunc: np.ufunc, source: Handle, axes: Shape, dtype: DType, keepdims: bool = False
) -> Handle:
    """Reduce with a reorderable ufunc whose loop has this dtype."""
    return _reduce(
        ops.UFUNCS[ufunc][0],
        lambda a: ufunc.reduce(a, axes, dtype, keepdims=keepdims),
        source,
        axes,
        dtype,
        keepdims,
    )


def arg_reduce(op: Op, source: Handle, axis: int | None, keepdims: bool) -> Handle:
    """The position of the first extreme along an axis, or in C order over all."""
    on_host = np.argmax if op is ops.ARGMAX else np.argmin
    axes = tuple(range(len(source.shape))) if axis is None else (axis,)
    return _reduce(
        op, lambda a: on_host(a, axis, keepdims=keepdims), source, axes, source.dtype, keepdims
    )


def roll(source: Handle, shifts: Shape) -> Handle:
    """Move the elements along each axis by its shift, wrapping around."""
    recipe = _cycle_step(describe(source), source.shape, shifts)
    axes = tuple(range(len(shifts)))
    return _run(recipe, source, lambda a: np.roll(a, shifts, axes) if axes else a.copy())


def cycled(source: Handle, length: int) -> Handle:
    """Lengthen the last axis, to at most twice its length, by starting it over."""
    shape = (*source.shape[:-1], length)
    recipe = _cycle_step(describe(source), shape, (0,) * len(shape))
    return _run(recipe, source, lambda a: a.take(range(length), -1, mode="wrap"))


def gather(source: Handle, layout: Layout, distances: Handle, order: Shape | None) -> Handle:
    """The elements of `layout`, a view of the source's storage, each moved by its distance.

    Distances are int64, count real numbers, and must stay within the source. The result's axes lie
    in this order.
    """
    layout = layout.moved(-source.start)
    step, bounds = _gather_step(source.form, layout, describe(distances), order)
    result = Handle.unwritten(source.device, step.out)
    sources = [source, elementwise.kernel_source(distances), *bounds]
    tape_of(source.device).record(step, result, sources)
    return result


def require(values: Handle, judge: Callable[[NDArray], object]) -> None:
    """Show a new tensor's bytes to a function that may raise: now, or in an operator's calls."""
    tape = tape_of(values.device)
    with values.device.lock:
        if tape.is_tracing:
            tape.checks.append((values.storage, judge))  # type: ignore[arg-type]
            return
    judge(to_numpy(values).reshape(-1).view(np.uint8))


def to_numpy(source: Handle) -> NDArray:
    """A copy in host memory that nothing else refers to."""
    layout = None if source.form is None else source.layout
    if layout is None or not layout.size or source.settled().is_on_host:
        array = Mirror([source]).array(source)
        if layout is None:
            return np.array(array)
        counters.bytes_to_host += array.nbytes
        return copy_on_host(np.empty_like(array), array, "to the host")
    if not layout.shape:
        data = source.settled().download(layout.offset, layout.offset + layout.dtype.itemsize)
        return data.view(layout.dtype).reshape(())
    source.settled().check_host_access()
    start, stop = layout.span
    if stop - start > max(2 * layout.nbytes, 1 << 16):  # Leave the gaps behind.
        return to_numpy(elementwise.copy(source))
    array = layout.over(source.settled().download(start, stop), start)
    return array if layout.is_dense and min(layout.strides, default=0) >= 0 else np.array(array)


@lru_cache(maxsize=1024)
def reduction_dtype(ufunc: np.ufunc, source: DType, dtype: Any, out: DType | None) -> DType:
    """The dtype that NumPy reduces in."""
    signature = (None if dtype is None else np.dtype(dtype), None, None)
    loop = ufunc.resolve_dtypes(
        (out, source, None), signature=signature, casting="unsafe", reduction=True
    )
    return checked(loop[0])


def _reduce(
    op: Op,
    on_host: Callable[[NDArray], Any],
    source: Handle,
    axes: Shape,
    dtype: DType,
    keepdims: bool,
) -> Handle:
    recipe = _reduce_step(op, source.form or describe(source), axes, dtype, keepdims)
    return _run(recipe, source, on_host)


def _run(recipe: _Recipe, source: Handle, on_host: Callable[[NDArray], Any]) -> Handle:
    device, (step, form, nbytes) = source.device, recipe
    if not _has_kernel(step, device.target.has_float64) or host.prefers_host(
        device, source.size, [source], None
    ):
        return host.run(device, on_host, [source])[0]
    result = new_handle(device, form, nbytes)
    sources = [elementwise.kernel_source(source), None]
    tape_of(device).record(step, result, sources[: len(step.inputs)])
    return result


_has_kernel = lru_cache(maxsize=4096)(elementwise.has_kernel)


@lru_cache(maxsize=1024)
def _gather_step(
    source: Form, layout: Layout, distances: Description, order: Shape | None
) -> tuple[Step, list[np.int64]]:
    shape, dtype, unit = layout.shape, layout.dtype, real_part(layout.dtype).itemsize
    bounds = [np.int64((outer - inner) // unit) for outer, inner in zip(source.span, layout.span)]
    scalar = Layout(INT64, shape, (0,) * len(shape))
    moving = elementwise.kernel_layout(distances).broadcast_to(shape)
    inputs = layout.broadcast_to(shape), moving, scalar, scalar
    dtypes, out = (dtype, INT64, INT64, INT64), dense(dtype, shape, order)
    return Step(_GATHER, shape, inputs, dtypes, dtype, out, gathered=source.layout), bounds


@lru_cache(maxsize=1024)
def _iota_step(length: int) -> Step:
    positions = Layout(INT64, (length,), (1,))
    return Step(ops.COPY, (length,), (positions,), (INT64,), INT64, dense(INT64, (length,)))


@lru_cache(maxsize=4096)
def _reduce_step(op: Op, source: Description, axes: Shape, dtype: DType, keepdims: bool) -> _Recipe:
    layout = source.layout
    shape = layout.shape
    inputs = [elementwise.kernel_layout(source).broadcast_to(shape)]
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    if op in (ops.ARGMAX, ops.ARGMIN):
        along = tuple(extent if axis in axes else 1 for axis, extent in enumerate(shape))
        counting = dense(np.dtype(np.uint8), along).broadcast_to(shape)
        inputs.append(counting._replace(dtype=INT64))
        dtypes, out = (dtype, INT64), dense(INT64, kept)
        step = Step(op, shape, tuple(inputs), dtypes, INT64, out, axes)
    else:
        out = dense(dtype, kept, common_order([layout.broadcast_to(shape)], len(shape)))
        step = Step(op, shape, tuple(inputs), (dtype,), dtype, out, axes)
    return step, formed(out if keepdims else out.viewed(lambda a: a.squeeze(axes)))[0], out.nbytes


@lru_cache(maxsize=1024)
def _cycle_step(source: Description, shape: Shape, shifts: Shape) -> _Recipe:
    layout, dtype = source.layout, source.layout.dtype
    read = elementwise.kernel_layout(source).broadcast_to(layout.shape)
    # An axis of one element is simply broadcast.
    periods = [own if own > 1 else extent for own, extent in zip(layout.shape, shape)]
    cycles = tuple((-shift % max(period, 1), period) for shift, period in zip(shifts, periods))
    out = dense(dtype, shape, order_like(layout, "K"))
    step = Step(ops.COPY, shape, (read,), (dtype,), dtype, out, cycles=cycles)
    return step, formed(out)[0], out.nbytes
