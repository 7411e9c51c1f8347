"""Running sums and products, and reductions over segments."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray import _ops as ops
from clarray._core import algorithms, primitives
from clarray._core.array import ClArray
from clarray._core.shell import FasterInNumPy, NoKernel
from clarray._core.ufunc_calls import axes_of
from clarray._dtypes import BOOL, FLOAT16, FLOAT64, computed_as, real_part
from clarray._layout import Shape, common_order
from clarray._routines.creation import full, zeros
from clarray._routines.gathering import picked
from clarray._routines.operands import (
    along,
    delivered,
    is_traced,
    kernel_operands,
    prefer_numpy_on_cpu,
)
from clarray._routines.registry import implements

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum"]


@implements(np.ufunc.accumulate)
def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    (source,), (out,) = kernel_operands(array), out or (None,)
    return delivered(_scan(ufunc, source, _one_axis(axis, source), dtype, out), out)


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    prefer_numpy_on_cpu(array, indices)
    (source, starts), (out,) = kernel_operands(array, indices), out or (None,)
    if starts.ndim != 1 or not np.can_cast(starts.dtype, np.int64):
        raise NoKernel
    axis = _one_axis(axis, source)
    length, starts = source.shape[axis], starts.astype(np.int64)
    if not (starts[1:] >= starts[:-1]).all() or starts[0] < 0 or starts[-1] >= length:
        raise NoKernel  # Segments that overlap, or an error.
    heads = zeros(length, BOOL, device=source.device)
    heads[starts] = True
    stops = np.concatenate([starts[1:], full(1, length, device=source.device)])
    totals = _scan(ufunc, source, axis, dtype, out, heads)
    # An empty segment gives its first element, which is also where the next one's run starts.
    return delivered(picked(totals, np.maximum(stops - 1, starts), axis), out)


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _cumulative(np.add, a, axis, dtype, out)


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _cumulative(np.multiply, a, axis, dtype, out)


@implements(np.cumulative_sum)
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    return _standard_cumulative(np.add, x, axis, dtype, out, include_initial)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    return _standard_cumulative(np.multiply, x, axis, dtype, out, include_initial)


def _cumulative(
    ufunc: np.ufunc, a: Any, axis: Any, dtype: Any, out: Any, include_initial: bool = False
) -> Any:
    (source,) = kernel_operands(a)
    if axis is None or not source.ndim:
        source, axis = source if source.ndim == 1 else source.ravel(), axis or 0
    axis = normalize_axis_index(axis, source.ndim)
    result = _scan(ufunc, source, axis, dtype, out)
    if include_initial:
        first = np.full_like(result[along(axis, stop=1)], ufunc.identity)
        result = np.concatenate([first, result], axis)
    return delivered(result, out)


def _standard_cumulative(
    ufunc: np.ufunc, x: Any, axis: Any, dtype: Any, out: Any, include_initial: bool
) -> Any:
    if axis is None and np.ndim(x) > 1:
        raise ValueError("an axis is required for an array of more than one dimension")
    if isinstance(axis, tuple):
        raise NoKernel
    return _cumulative(ufunc, x, axis, dtype, out, include_initial)


def _one_axis(axis: Any, source: ClArray) -> int:
    """The axis of a ufunc's method, which may also be a tuple of one, or None for the only one."""
    if not source.ndim:
        raise NoKernel
    axes = axes_of(axis, source.shape)
    if len(axes) != 1:
        raise ValueError("this method works along exactly one axis")
    return axes[0]


def _scan(
    ufunc: np.ufunc, source: ClArray, axis: int, dtype: Any, out: Any, heads: Any = None
) -> Any:
    if ufunc not in ops.UFUNCS or ops.UFUNCS[ufunc][0].identity is None:
        raise NoKernel
    if not (out is None or isinstance(out, ClArray | np.ndarray)):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if ops.UFUNCS[ufunc][0].cost == ops.COSTLY:  # Sharing out a scan doubles its operations.
        prefer_numpy_on_cpu(source)
    dtype = None if dtype is None else np.dtype(dtype)
    dtype = primitives.reduction_dtype(
        ufunc, source.dtype, dtype, None if out is None else out.dtype
    )
    wide = computed_as(dtype)
    # A chunk's own product may overflow where the running one, which met a zero, never does.
    may_overflow = ufunc is np.multiply and dtype.kind in "fc"
    is_serial = may_overflow and is_traced(source)  # An operator can't try again in NumPy.
    if may_overflow and not is_serial:
        prefer_numpy_on_cpu(source)
        # Chunks' products near 1 round with a bias, which millions of them would build up.
        wide = np.result_type(wide, FLOAT64) if source.device.target.has_float64 else wide
    is_widening = dtype.kind in "iuf" and np.can_cast(source.dtype, dtype)
    if not is_widening or FLOAT16 in (source.dtype, dtype):  # The kernel does the other casts.
        source = source.astype(dtype, copy=False).astype(wide, copy=False)
    if real_part(wide) == FLOAT64 and not source.device.target.has_float64:
        raise FasterInNumPy
    # Working in the source's own order saves a copy, and gives the result that order, as in NumPy.
    op, values = ops.UFUNCS[ufunc][0], source.handle
    order: Shape = (0,)
    if source.ndim > 1:
        order = common_order([values.layout.broadcast_to(source.shape)], source.ndim)
        values = source.transpose(order).handle
    result = algorithms.scanned(
        op, values, order.index(axis), wide, None if heads is None else heads.handle, is_serial
    )
    totals: Any = ClArray._wrap(algorithms.transposed_back(result, order))
    totals = totals.astype(dtype, copy=False)
    if may_overflow and not is_serial and not np.isfinite(totals).all():
        raise FasterInNumPy
    return totals
