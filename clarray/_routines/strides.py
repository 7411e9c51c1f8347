"""Views whose elements may overlap: `numpy.lib.stride_tricks`."""

import operator
from typing import Any

from numpy.lib import stride_tricks

from clarray._core.array import ClArray
from clarray._layout import checked_shape, dense
from clarray._routines.operands import as_array
from clarray._routines.registry import implements


@implements(stride_tricks.sliding_window_view, takes_quantized=True)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> ClArray:
    windows = as_array(x)._viewed(
        lambda a: stride_tricks.sliding_window_view(a, window_shape, axis, writeable=writeable)
    )
    return _ready_for_kernels(windows)


@implements(stride_tricks.as_strided, takes_quantized=True)
def as_strided(
    x: Any,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: bool | None = None,
) -> ClArray:
    """As NumPy's, but a view that reaches outside the array's memory is always a ValueError."""
    source = as_array(x)
    if getattr(source.dtype, "axis", None) is not None:
        raise ValueError("strides can't follow per-channel scales: use dequantize() first")
    layout = source.handle.layout
    shape = layout.shape if shape is None else checked_shape(shape)
    if strides is None:
        strides = (dense(layout.dtype, shape) if layout.is_contiguous("C") else layout).strides
    strides = tuple(map(operator.index, strides))
    if len(strides) != len(shape):
        raise ValueError(f"strides {strides} don't match shape {shape}")
    start, stop = layout._replace(shape=shape, strides=strides).span
    first, last = source.handle.root.layout.span
    if start < stop and (start < first or stop > last or not source.size):
        raise ValueError(f"shape {shape} and strides {strides} reach outside the array's memory")
    view = source._viewed(
        lambda a: stride_tricks.as_strided(a, shape, strides, writeable=writeable)
    )
    return _ready_for_kernels(view)


def _ready_for_kernels(view: ClArray) -> ClArray:
    """Kernels read a host array from a copy, which for overlapping elements could be enormous."""
    view.handle.join_trace()
    if view.size >= view.device.min_kernel_size and view.handle.host is not None:
        with view.device.lock:
            view.handle.root.move_to_device()
    return view
