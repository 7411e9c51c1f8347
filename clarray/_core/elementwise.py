"""Elementwise operations on handles: NumPy's type rules, then the tape or the host tier."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clarray import _ops as ops
from clarray._core import host
from clarray._core.functions import COPY, WHERE, Function, ops_of
from clarray._core.handle import Handle, host_handle, new_handle
from clarray._core.mirror import Mirror
from clarray._core.numbers import TracedNumber, converted, pinned
from clarray._dtypes import BOOL, FLOAT64, DType, checked, real_part
from clarray._engine.step import Step
from clarray._engine.tape import tape_of
from clarray._layout import (
    Form,
    Layout,
    Shape,
    broadcast_shapes,
    common_order,
    dense,
    formed,
    layout_of,
    named_order,
    order_like,
)
from clarray._runtime.counters import counters
from clarray._runtime.device import Device
from clarray._runtime.selection import default_device

WEAK_TYPES = (int, float, complex)
"""Python's numbers take the dtype of the arrays that they meet."""

# Exponents that have a faster, and exact, operation.
_SPECIAL_POWERS = {2: np.square, 1: np.positive, 0.5: np.sqrt, -1: np.reciprocal}


class Options(NamedTuple):
    signature: Any = None
    casting: str = "same_kind"
    order: str = "K"

    def keywords(self) -> dict[str, Any]:
        pairs = () if self is USUAL else zip(self._fields, self, USUAL)
        return {name: value for name, value, usual in pairs if value != usual}


USUAL, _UNSAFE = Options(), Options(casting="unsafe")


class OnHost(NamedTuple):
    """Describes an operand in host memory."""

    layout: Layout


Description: TypeAlias = Form | OnHost


class Recipe(NamedTuple):
    """All that follows from the function and the operands' forms, worked out once."""

    size: int
    steps: tuple[tuple[Step, Form, int], ...]
    """For each output, the step, the form and the size in bytes. Empty if no kernel can do it."""
    loop: tuple[DType, ...]


def call(
    function: Function,
    operands: Sequence[Any],
    out: Handle | None = None,
    options: Options = USUAL,
) -> tuple[Handle, ...]:
    """Apply a function to handles, Python numbers and NumPy scalars."""
    device = device_of(operands, out)
    if out is not None and not out.writeable:
        raise ValueError("output array is read-only")
    into = out and describe(out)
    described = tuple(
        [x.form or describe(x) if type(x) is Handle else x.__class__ for x in operands]
    )
    variant = _power_variant(operands[1]) if function is np.power else None
    recipe = recipe_for(function, described, into, options, variant, device.target.has_float64)
    if not recipe.steps or host.prefers_host(device, recipe.size, operands, out):
        return host.run(device, function, operands, out, **options.keywords())

    if out is not None and device.has_outside_memory:
        aliased = [type(x) is Handle and x.aliases(out) for x in operands]
        if any(aliased):
            apart = [copy(x) if is_alias else x for x, is_alias in zip(operands, aliased)]
            return call(function, apart, out, options)
    try:
        sources = list(map(_source, operands, recipe.loop))
    except OverflowError:
        return _with_huge_integer(function, operands, out, options, recipe)
    if function is np.power and recipe.loop[1].kind == "i":
        _refuse_negative_exponent(operands[1])
    tape = tape_of(device)
    results = []
    for step, form, nbytes in recipe.steps:
        result = out or new_handle(device, form, nbytes)
        tape.record(step, result, sources[: len(step.inputs)])
        results.append(result)
    return tuple(results)


def call_into(
    function: Function,
    operands: Sequence[Any],
    outs: Sequence[Handle | None],
    mask: Any,
    options: Options,
) -> tuple[Handle, ...]:
    """`call` with a ufunc's full powers: any outputs, and a `where` mask or None."""
    if mask is None and (len(outs) == 1 or not any(outs)):
        return call(function, operands, outs[0], options)
    if mask is not None and type(mask) is Handle and mask.dtype != BOOL:
        raise TypeError(f"where must be a boolean array, not {mask.dtype}")
    results = call(function, operands, None, options)
    others = [x.shape for x in (*outs, mask) if type(x) is Handle]
    shape = broadcast_shapes(results[0].shape, *others)
    dtypes = [x.dtype if type(x) is Handle else _dtype_of(type(x)) for x in operands]
    _resolve(function, (*dtypes, *(out and out.dtype for out in outs)), options)
    for out in filter(None, outs):
        _check_output_shape(out.shape, shape)
        if not out.writeable:
            raise ValueError("output array is read-only")
    # All are computed before any is written, since an output may be the mask.
    values = [
        result if out is None or mask is None else where(mask, copy(result, out.dtype), out)
        for result, out in zip(results, outs)
    ]
    return tuple(
        assign(out, value) if out else copy(value.viewed(lambda a: np.broadcast_to(a, shape)))
        for value, out in zip(values, outs)
    )


def record_quickly(
    function: Function,
    first: Any,
    other: Any = None,
    is_first: bool = True,
    out: Any = None,
    options: Options | None = None,
) -> Handle | None:
    """As `call`, for a tensor in a storage and perhaps a number or another such tensor.

    Unless `is_first`, the other is the left operand. None, with nothing done, for any other call.
    """
    device = first.device
    described: Any = type(other)
    if described is Handle:
        described = other.form if other.device is device else None
    into = None
    if out is not None:
        into = out.form
        is_exposed = device.has_outside_memory and into and out.storage.exposures
        if into is None or out.device is not device or is_exposed:
            return None
    found = _usual_step(
        function, first.form, described, is_first, into, options, device.target.has_float64
    )
    if found is None:
        return None
    step, form, nbytes, number_type = found
    tape = device.tape or tape_of(device)
    if step.size < device.min_kernel_size and not host.follows_pending_work(tape, first):
        return None
    if number_type is not None:
        try:
            other = number_type(other)
        except OverflowError:
            return None
    result: Handle = out or new_handle(device, form, nbytes)
    operands = (first,) if other is None else (first, other) if is_first else (other, first)
    tape.record(step, result, operands, out is None)
    return result


@lru_cache(maxsize=8192)
def _usual_step(
    function: Function,
    form: Form | None,
    other: Any,
    is_first: bool,
    into: Form | None,
    options: Options | None,
    has_float64: bool,
) -> tuple[Step, Form, int, type | None] | None:
    """The step, its result's form and bytes, and the type that a number operand takes."""
    if form is None or other in (None, TracedNumber) or function is np.power:
        return None
    described = (form,) if other is NoneType else (form, other) if is_first else (other, form)
    recipe = recipe_for(function, described, into, options or USUAL, None, has_float64)
    if not recipe.steps or not recipe.size:
        return None
    has_number = len(described) == 2 and isinstance(other, type)
    return *recipe.steps[0], recipe.loop[is_first].type if has_number else None


def copy(source: Handle, dtype: DType | None = None, order: str = "K") -> Handle:
    device, about = source.device, source.form or source.host
    is_large = about.size >= device.min_kernel_size  # type: ignore[union-attr]
    if not is_large and (array := source.at_hand()) is not None:
        counters.host_ops += 1
        return host_handle(device, array.astype(dtype or array.dtype, order))  # type: ignore[call-overload]
    options = _copy_options(dtype or about.dtype, order)  # type: ignore[union-attr]
    quick = record_quickly(COPY, source, None, True, None, options) if is_large else None
    return quick or call(COPY, (source,), None, options)[0]


@lru_cache(maxsize=128)
def _copy_options(dtype: DType, order: str) -> Options:
    return Options((None, dtype), "unsafe", order)


def assign(target: Handle, value: Any) -> Handle:
    """`target[...] = value`, for a handle or a NumPy scalar."""
    if not target.writeable:
        raise ValueError("assignment destination is read-only")
    if target.host is not None and target.device.min_kernel_size:  # It is open, and in no trace.
        is_array = type(value) is Handle
        if not is_array or (value.host is not None and value.device is target.device):
            counters.host_ops += 1
            COPY(value.host if is_array else value, target.host)
            return target
    if type(value) is Handle:
        is_alike = value.form is target.form and value.start == target.start
        if is_alike and value.storage is target.storage is not None:
            return target  # What `x[a] += b` does last.
        extra = 0 if value.form is target.form is not None else len(value.shape) - len(target.shape)
        if extra > 0 and value.shape[:extra] == (1,) * extra:
            value = value.viewed(lambda a: a[(0,) * extra + (...,)])
        is_large = target.form is not None and target.form.size >= target.device.min_kernel_size
        if is_large and record_quickly(COPY, value, None, True, target, _UNSAFE):
            return target
    return call(COPY, (value,), target, _UNSAFE)[0]


def where(condition: Any, if_true: Any, if_false: Any) -> Handle:
    return call(WHERE, (condition, if_true, if_false))[0]


def device_of(operands: Sequence[Any], out: Handle | None = None) -> Device:
    device = out.device if out is not None else None
    for operand in operands:
        if type(operand) is Handle and operand.device is not device:
            if device is not None:
                raise ValueError(
                    f"operands are on two devices, {device} and {operand.device}: "
                    "move one with to_device()"
                )
            device = operand.device
    return device or default_device()


def describe(handle: Handle) -> Description:
    """What a step for this operand depends on."""
    if handle.form is None:
        handle.join_trace()
    return handle.form or OnHost(layout_of(handle.host))  # type: ignore[arg-type]


def kernel_layout(operand: Description) -> Layout:
    """Where a kernel finds an operand: a host array's snapshot has a layout of its own."""
    return operand.layout.packed() if isinstance(operand, OnHost) else operand.layout


def kernel_source(handle: Handle) -> Any:
    """What the tape records for an array: itself, or a host array as it is now."""
    if handle.host is None:
        return handle
    return handle.host.ravel()[0] if handle.host.size == 1 else host.snapshot(handle)


def has_kernel(step: Step, has_float64: bool) -> bool:
    # An arg-reduction's second input is no memory, but the positions of the first's elements.
    layouts = (*step.inputs[: None if step.reduced is None else 1], step.out)
    dtypes = (*step.operand_dtypes, step.result_dtype, *(layout.dtype for layout in layouts))
    return (
        all(layout.is_aligned for layout in layouts)
        and step.out.is_injective
        and (has_float64 or FLOAT64 not in map(real_part, dtypes))
    )


def _source(operand: Any, dtype: DType) -> Any:
    if type(operand) is Handle:
        return operand if operand.host is None else kernel_source(operand)
    return converted(operand, dtype.type)


def _dtype_of(scalar_type: type) -> Any:
    return scalar_type if scalar_type in WEAK_TYPES else checked(scalar_type)


def _resolve(function: Function, dtypes: tuple[Any, ...], options: Options) -> tuple[DType, ...]:
    keywords = {} if options.signature is None else {"signature": options.signature}
    return tuple(map(checked, function.resolve_dtypes(dtypes, casting=options.casting, **keywords)))  # type: ignore[arg-type, unused-ignore]


@lru_cache(maxsize=8192)
def recipe_for(
    function: Function,
    described: tuple[Description | type, ...],
    into: Description | None,
    options: Options,
    variant: np.ufunc | None,
    has_float64: bool,
) -> Recipe:
    layouts = [x if isinstance(x, type) else x.layout for x in described]
    out = into and into.layout
    arrays = [x for x in layouts if isinstance(x, Layout)]
    dtypes = [x.dtype if isinstance(x, Layout) else _dtype_of(x) for x in layouts]
    loop = _resolve(function, (*dtypes, *[out and out.dtype] * function.nout), options)
    shape = broadcast_shapes(*(x.shape for x in arrays + ([out] if out else [])))
    if out is not None:
        _check_output_shape(out.shape, shape)

    inputs = [
        Layout(dtype, shape, (0,) * len(shape))
        if isinstance(about, type)
        else kernel_layout(about).broadcast_to(shape)
        for about, dtype in zip(described, loop)
    ]
    chosen = ops_of(function)
    if variant in (np.square, np.positive) or (variant and loop[0].kind == "f"):
        chosen, inputs = ops.UFUNCS[variant], inputs[:1]
    order = None if out else _result_order(function, arrays, shape, options.order)
    steps = [
        Step(
            op, shape, tuple(inputs), loop[: len(inputs)], dtype, out or dense(dtype, shape, order)
        )
        for op, dtype in zip(chosen, loop[len(described) :])
    ]
    if not all(has_kernel(step, has_float64) for step in steps):
        steps = []
    return Recipe(prod(shape), tuple((s, formed(s.out)[0], s.out.nbytes) for s in steps), loop)


def _result_order(function: Function, arrays: list[Layout], shape: Shape, order: str) -> Shape:
    if function is COPY and arrays:
        return order_like(arrays[0], order)
    if order == "K":
        return common_order([layout.broadcast_to(shape) for layout in arrays], len(shape))
    if order == "A":
        order = "F" if all(layout.is_contiguous("F") for layout in arrays) else "C"
    return named_order(order, len(shape))


def _check_output_shape(own: Shape, needed: Shape) -> None:
    if own != needed:
        raise ValueError(f"could not broadcast a result of shape {needed} into shape {own}")


def _power_variant(exponent: Any) -> np.ufunc | None:
    return None if type(exponent) is Handle else pinned(converted(exponent, _SPECIAL_POWERS.get))


def _refuse_negative_exponent(exponent: Any) -> None:
    if type(exponent) is Handle:
        if exponent.dtype.kind != "i":
            return
        exponent = Mirror([exponent]).array(exponent).min()
    if exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")


def _with_huge_integer(
    function: Function,
    operands: Sequence[Any],
    out: Handle | None,
    options: Options,
    recipe: Recipe,
) -> tuple[Handle, ...]:
    """A Python int that the array's dtype can't hold: an error, or else as NumPy treats it."""
    samples: list[Any] = [
        np.zeros(1, x.dtype) if type(x) is Handle else pinned(x) for x in operands
    ]
    answer = function(*samples, **options.keywords())
    device = device_of(operands, out)
    if ops_of(function)[0] not in ops.COMPARISONS:
        return host.run(device, function, operands, out, **options.keywords())
    _, form, nbytes = recipe.steps[0]
    return (assign(out or new_handle(device, form, nbytes), answer.ravel()[0]),)
