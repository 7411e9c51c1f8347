"""Whether arrays fit a trace, and if not, why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clarray._compiling.rerecording import is_usable_in_place
from clarray._compiling.tracing import Parameter, Trace, is_array, layout_for
from clarray._core.array import ClArray
from clarray._core.handle import Handle
from clarray._layout import may_overlap


def mismatches(trace: Trace, arrays: Sequence[Any]) -> Iterator[str]:
    """Each reason why no trace of the operator suits these. Only the first need make sense."""
    for parameter in trace.parameters:
        yield from _to_array(trace, parameter.name, arrays[parameter.position], parameter)


def lie_alike(trace: Trace, arrays: Sequence[Any]) -> bool:
    """Whether they have the traced strides, on which it depends what is a view and what a copy."""
    for parameter in trace.parameters:
        array, wanted = arrays[parameter.position], parameter.form.layout
        layout = layout_for(array)
        if layout.broadcast_to(layout.shape)[:3] != wanted.broadcast_to(wanted.shape)[:3]:
            return False
        if getattr(array, "is_scalar", False) != parameter.is_scalar:
            return False
    return True


def objections(trace: Trace, arrays: Sequence[Any], outs: Sequence[Any]) -> Iterator[str]:
    """As `mismatches`, for arrays that do `lie_alike`: what the function does with them."""
    ours = {
        p: arrays[p.position] for p in trace.parameters if isinstance(arrays[p.position], ClArray)
    }
    for parameter in trace.parameters:
        array = arrays[parameter.position]
        if parameter.is_written and (parameter not in ours or not array.flags.writeable):
            yield f"the function writes to {parameter.name}, so it must be a writable ClArray"
        if parameter in ours and not is_usable_in_place(parameter, array.handle):
            yield from _to_copy(trace, parameter)
    for parameter, array in ours.items():
        for other in ours if parameter.is_written else ():
            if other is not parameter and _overlap(array.handle, ours[other].handle):
                yield from _to_overlap(parameter, array.handle, other, ours[other].handle)
    if outs and len(outs) != len(trace.results):
        yield f"the function returns {len(trace.results)} arrays, but out has {len(outs)}"
    for result, out in zip(trace.results, outs):
        if not isinstance(out, ClArray) or not out.flags.writeable:
            yield "out must be a writable ClArray, or one for each result"
        yield from _to_array(trace, "out", out, result)
        for parameter, array in ours.items():
            if parameter.is_constant and _overlap(out.handle, array.handle):
                yield f"out overlaps {parameter.name}, which is declared constant"


def _to_array(trace: Trace, name: str, array: Any, wanted: Any) -> Iterator[str]:
    if not is_array(array) or (isinstance(array, np.ndarray) and type(array) not in _PLAIN):
        yield f"{name} must be a ClArray or an ndarray, not {type(array).__name__}"
    if array.shape != wanted.form.shape:
        yield f"{name} has shape {array.shape}, but the operator is for {wanted.form.shape}"
    if array.dtype != wanted.dtype:
        yield f"{name} has dtype {array.dtype}, but the operator is for {wanted.dtype}"
    if isinstance(array, ClArray) and array.device is not trace.device:
        yield f"{name} is on {array.device}, but the operator is on {trace.device}"


_PLAIN = (np.ndarray, np.memmap)


def _to_copy(trace: Trace, parameter: Parameter) -> Iterator[str]:
    """An array that a kernel can't use where it starts is copied, which some uses would notice."""
    own = parameter.slot, parameter.form, parameter.start
    if any(each.slot == parameter.slot and each[:3] != own for each in trace.results):
        yield f"the function returns a view of {parameter.name}, so it needs 16-byte alignment"


def _to_overlap(written: Parameter, handle: Handle, other: Parameter, its: Handle) -> Iterator[str]:
    problem = f"the function writes to {written.name}, which overlaps {other.name}"
    if other.is_constant:
        yield f"{problem}, declared constant"
    if handle.root is not its.root:
        yield f"{problem} through another import"
    if not (is_usable_in_place(written, handle) and is_usable_in_place(other, its)):
        yield f"{problem}, so both must be aligned to 16 bytes"


def _overlap(first: Handle, second: Handle) -> bool:
    if first.root is second.root:
        return may_overlap(first.layout, second.layout)
    if first.storage is None or second.storage is None:
        return False
    distance = first.storage.distance_to(second.storage)
    return distance is not None and may_overlap(
        first.layout.moved(max(-distance, 0)), second.layout.moved(max(distance, 0))
    )
