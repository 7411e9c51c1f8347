"""NumPy's ufunc methods, with their keywords, in terms of the primitives."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray import _ops as ops
from clarray._core import elementwise, fallback, host, primitives
from clarray._core.elementwise import Options
from clarray._core.handle import Handle
from clarray._core.shell import NoKernel, Shell, handle_of, operands_of, output_of
from clarray._layout import Shape

ABSENT: Any = np._NoValue
"""NumPy's marker for a keyword that was not given."""


def dispatch(
    array_type: type[Shell],
    ufunc: np.ufunc,
    method: str,
    inputs: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    """Any method of any ufunc. An `out` keyword is a tuple."""
    if ufunc in ops.UFUNCS and method in _METHODS:
        try:
            if method == "__call__" and not keywords and ufunc.nout == 1:
                return array_type._wrap_result(elementwise.apply(ufunc, operands_of(inputs)))
            results = _METHODS[method](ufunc, *inputs, **keywords)
        except NoKernel:
            pass
        else:
            outs = keywords.get("out") or (None,) * len(results)
            arrays = [array_type._wrap_result(r) if o is None else o for r, o in zip(results, outs)]
            return arrays[0] if len(arrays) == 1 else tuple(arrays)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return fallback.run(array_type, name, getattr(ufunc, method), inputs, keywords)


def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple[Any, ...] = (),
    where: Any = True,
    casting: str = "same_kind",
    order: str | None = "K",
    dtype: Any = None,
    signature: Any = None,
    subok: bool = True,
) -> tuple[Handle, ...]:
    if dtype is not None:
        if signature is not None:
            raise TypeError("cannot specify both 'signature' and 'dtype'")
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    device = elementwise.device_of(
        [x.handle for x in (*inputs, *out, where) if isinstance(x, Shell)]
    )
    if not isinstance(where, Shell | np.ndarray):
        where = None if where is True else np.asarray(where, bool)
    mask = None if where is None else handle_of(where, device)
    outs = [None if x is None else output_of(x, device) for x in out or (None,) * ufunc.nout]
    options = Options(signature, casting, checked_order(order))
    return elementwise.call_into(ufunc, operands_of(inputs, device), outs, mask, options)


def outer(ufunc: np.ufunc, left: Any, right: Any, **keywords: Any) -> tuple[Handle, ...]:
    # Unlike a plain call, `outer` makes arrays of Python numbers.
    left, right = (x if isinstance(x, Shell) else np.asanyarray(x) for x in (left, right))
    if not isinstance(left, Shell) and type(left) is not np.ndarray:
        raise NoKernel
    return call(ufunc, left[(..., *(None,) * right.ndim)], right, **keywords)  # type: ignore[index]


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: tuple[Any, ...] = (None,),
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> tuple[Handle, ...]:
    op = ops.UFUNCS[ufunc][0]
    if op.identity is None or initial is None:
        raise NoKernel
    device = elementwise.device_of([x.handle for x in (array, *out, where) if isinstance(x, Shell)])
    source = handle_of(array, device)
    target = None if out[0] is None else output_of(out[0], device)
    axes = axes_of(axis, source.shape)
    dtype = primitives.reduction_dtype(ufunc, source.dtype, dtype, target and target.dtype)
    start = None if initial is ABSENT else np.array(initial, dtype)[()]
    neutral = ops.identity_of(op, dtype)
    if where is not True:
        if ufunc.identity is None and start is None:
            raise ValueError(f"{ufunc.__name__} has no identity, so `where` needs `initial`")
        mask = mask_of(where, source)
        source = elementwise.where(mask, elementwise.copy(source, dtype), neutral)
    if start is not None and not source.size:
        (result,) = host.run(
            device, ufunc.reduce, [source, axes, dtype], keepdims=keepdims, initial=start
        )
    else:
        result = primitives.reduce(ufunc, source, axes, dtype, bool(keepdims))
        if start is not None:
            (result,) = elementwise.call(ufunc, (start, result))
    return (deliver(result, target),)


_METHODS: dict[str, Any] = {"__call__": call, "outer": outer, "reduce": reduce}


def deliver(result: Handle, target: Handle | None) -> Handle:
    """Put a reduction's result into its `out` argument, if there is one."""
    if target is None:
        return result
    if target.shape != result.shape:
        raise ValueError(f"out has shape {target.shape}, but the result has shape {result.shape}")
    return elementwise.assign(target, result)


def mask_of(where: Any, source: Handle) -> Handle:
    """A reduction's `where` argument, stretched to the shape of its source."""
    is_array = isinstance(where, Shell | np.ndarray)
    mask = handle_of(where if is_array else np.asarray(where, bool), source.device)
    if mask.dtype.kind != "b":
        raise TypeError(f"where must be a boolean array, not {mask.dtype}")
    return mask.viewed(lambda a: np.broadcast_to(a, source.shape))


def axes_of(axis: Any, shape: Shape) -> Shape:
    """A reduction's axes, in order."""
    if axis is None:
        return tuple(range(len(shape)))
    if type(axis) is int and -len(shape) <= axis < len(shape):
        return (axis % len(shape),)
    if isinstance(axis, list | bool):
        raise TypeError(f"axis must be an integer or a tuple of integers, not {axis!r}")
    if not shape and axis in (0, -1):  # NumPy allows these on a 0-d array.
        return ()
    return tuple(sorted(normalize_axis_tuple(axis, len(shape))))


def checked_order(order: Any, default: str = "K", allowed: str = "CFAK") -> str:
    if order is None:
        return default
    if not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if len(order) != 1 or order.upper() not in allowed:
        raise ValueError(f"order must be one of {', '.join(allowed)}, not {order!r}")
    return order.upper()
