"""NumPy's ufunc methods, with their keywords, in terms of the primitives."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray import _ops as ops
from clarray._core import elementwise, fallback, host, primitives
from clarray._core.dequantizing import call_on_values, has_quantized
from clarray._core.elementwise import WEAK_TYPES, Options
from clarray._core.functions import scipy_routine_for
from clarray._core.handle import Handle
from clarray._core.quick_ufuncs import apply
from clarray._core.shell import ROUTINES, NoKernel, Shell, handle_of, operands_of, output_of
from clarray._core.shortcuts import with_shortcuts
from clarray._dtypes import DType
from clarray._layout import Shape

ABSENT: Any = np._NoValue
"""NumPy's marker for a keyword that was not given."""


def dispatch(
    array_type: Any,
    ufunc: np.ufunc,
    method: str,
    inputs: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    """Any method of any ufunc. An `out` keyword is a tuple."""
    if method == "__call__" and (routine := ROUTINES.get(ufunc)) is not None:
        return routine(*inputs, **keywords)
    return _method(array_type, ufunc, method)(*inputs, **keywords)


@lru_cache(maxsize=1024)
def _method(array_type: type[Shell], ufunc: np.ufunc, method: str) -> Callable[..., Any]:
    is_primitive = ufunc in ops.UFUNCS and (
        method == "__call__" or (method == "reduce" and ops.UFUNCS[ufunc][0].identity is not None)
    )
    # Unless `out` is named, NumPy warns of a `where`, and it drops a user's None on the way here.
    in_numpy = partial(getattr(ufunc, method), out=(None,) * ufunc.nout) if is_primitive else None
    return with_shortcuts(partial(_dispatch, array_type, ufunc, method), in_numpy)


def _dispatch(
    array_type: type[Shell], ufunc: np.ufunc, method: str, /, *inputs: Any, **keywords: Any
) -> Any:
    if has_quantized(inputs) or (keywords and has_quantized(keywords.values())):
        return call_on_values(
            lambda *a, **k: dispatch(array_type, ufunc, method, a, k), inputs, keywords
        )
    is_all_ints = type(inputs[0]) is int and all(type(x) is int for x in inputs)
    if is_all_ints and keywords.keys().isdisjoint(("dtype", "signature")):
        inputs = (np.asarray(inputs[0]), *inputs[1:])  # There is no array to take a dtype from.
    if ufunc in ops.UFUNCS and method in _METHODS:
        try:
            if method == "__call__" and not keywords and ufunc.nout == 1:
                first, *others = operands_of(inputs)
                if type(first) is Handle:
                    return array_type._wrap_result(apply(ufunc, first, *others or [None]))
                return array_type._wrap_result(elementwise.call(ufunc, (first, *others))[0])
            results = _METHODS[method](ufunc, *inputs, **keywords)
        except NoKernel:
            pass
        else:
            outs = keywords.get("out") or (None,) * len(results)
            arrays = [array_type._wrap_result(r) if o is None else o for r, o in zip(results, outs)]
            return arrays[0] if len(arrays) == 1 else tuple(arrays)
    if method == "__call__" and (routine := scipy_routine_for(ufunc)):
        return routine(*inputs, **keywords)
    if getattr(np.ufunc, method) in ROUTINES:
        return ROUTINES[getattr(np.ufunc, method)](ufunc, *inputs, **keywords)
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
        signature = (None,) * ufunc.nin + (_as_dtype(dtype),) * ufunc.nout
    device = elementwise.device_of(
        [x.handle for x in (*inputs, *out, where) if isinstance(x, Shell)]
    )
    if not isinstance(where, Shell | np.ndarray):
        where = None if where is True else np.asarray(where, bool)
    mask = None if where is None else handle_of(where, device)
    outs = [None if x is None else output_of(x, device) for x in out or (None,) * ufunc.nout]
    options = Options(signature, casting, checked_order(order))
    operands = operands_of(inputs, device)
    if mask is None:
        return elementwise.call_into(ufunc, operands, outs, None, options)
    # Every element is computed, but those left out must cause no error and no warning.
    if ufunc is np.power and type(operands[1]) is Handle and operands[1].dtype.kind == "i":
        operands[1] = elementwise.where(mask, operands[1], 1)
    with np.errstate(all="ignore"):
        return elementwise.call_into(ufunc, operands, outs, mask, options)


def outer(ufunc: np.ufunc, left: Any, right: Any, **keywords: Any) -> tuple[Handle, ...]:
    if ufunc.nin != 2:
        raise ValueError("outer product only supported for binary functions")
    if type(left) in WEAK_TYPES or type(right) in WEAK_TYPES:
        raise NoKernel  # Whether they take the other's dtype depends on NumPy's version.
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
    dtype = None if dtype is None else _as_dtype(dtype)
    dtype = primitives.reduction_dtype(ufunc, source.dtype, dtype, target and target.dtype)
    start = None if initial is ABSENT else np.array(initial, dtype)[()]
    if start is not None and start.ndim:
        raise ValueError("initial must be a scalar, not a sequence")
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


def _as_dtype(dtype: Any) -> DType:
    """A ufunc's `dtype` argument, which may also be a class from `numpy.dtypes`."""
    is_class = isinstance(dtype, type) and issubclass(dtype, np.dtype)
    result: DType = np.dtype(dtype.type if is_class else dtype)
    return result


def checked_order(order: Any, default: str = "K", allowed: str = "CFAK") -> str:
    if order is None:
        return default
    if not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if len(order) != 1 or order.upper() not in allowed:
        raise ValueError(f"order must be one of {', '.join(allowed)}, not {order!r}")
    return order.upper()
