"""Questions about arrays that are answered without reading them."""

from typing import Any

import numpy as np

from clarray._core.array import ClArray
from clarray._layout import stand_in
from clarray._routines.registry import implements

__all__ = [
    "can_cast",
    "iscomplexobj",
    "isrealobj",
    "isscalar",
    "may_share_memory",
    "ndim",
    "result_type",
    "shape",
    "shares_memory",
    "size",
]


@implements(np.shape, takes_quantized=True)
def shape(a: Any) -> tuple[int, ...]:
    return tuple(np.shape(_outline(a)))


@implements(np.ndim, takes_quantized=True)
def ndim(a: Any) -> int:
    return np.ndim(_outline(a))


@implements(np.size, takes_quantized=True)
def size(a: Any, axis: Any = None) -> int:
    return np.size(_outline(a), axis)


@implements(np.result_type, takes_quantized=True)
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    return np.result_type(*map(_outline, arrays_and_dtypes))


@implements(np.can_cast, takes_quantized=True)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(_outline(from_), to, casting)


@implements(np.iscomplexobj, takes_quantized=True)
def iscomplexobj(x: Any) -> bool:
    return np.iscomplexobj(_outline(x))


@implements(np.isrealobj, takes_quantized=True)
def isrealobj(x: Any) -> bool:
    return np.isrealobj(_outline(x))


@implements(np.isscalar, takes_quantized=True)
def isscalar(element: Any) -> bool:
    return element.is_scalar if isinstance(element, ClArray) else np.isscalar(element)


@implements(np.may_share_memory, takes_quantized=True)
def may_share_memory(a: Any, b: Any, /, max_work: Any = 0) -> bool:
    return np.may_share_memory(*_placed(a, b), max_work)


@implements(np.shares_memory, takes_quantized=True)
def shares_memory(a: Any, b: Any, /, max_work: Any = -1) -> bool:
    first, second = _placed(a, b)
    try:
        return np.shares_memory(first, second, max_work)
    except np.exceptions.TooHardError as error:
        del first, second  # A debugger that printed them would read memory that isn't there.
        raise error from None


def _outline(value: Any) -> Any:
    """A host array with a ClArray's shape and dtype, but not its contents."""
    if not isinstance(value, ClArray):
        return value
    return np.broadcast_to(
        np.zeros((), np.float32 if value.is_quantized else value.dtype), value.shape
    )


def _placed(a: Any, b: Any) -> tuple[Any, Any]:
    """Host arrays whose addresses overlap as those of `a` and `b` do."""
    if any(isinstance(x, ClArray) and x.is_scalar for x in (a, b)):
        return np.empty(0), np.empty(0)
    storages = [x.handle.storage if isinstance(x, ClArray) else None for x in (a, b)]
    if storages[0] is storages[1] is not None:
        return stand_in(a.handle.layout, a.itemsize), stand_in(b.handle.layout, b.itemsize)
    distance = storages[0].distance_to(storages[1]) if storages[0] and storages[1] else None
    if distance is not None:
        first, second = a.handle.layout, b.handle.layout
        first = first._replace(offset=first.offset + max(-distance, 0))
        second = second._replace(offset=second.offset + max(distance, 0))
        return stand_in(first, a.itemsize), stand_in(second, b.itemsize)
    return _on_host(a), _on_host(b)


def _on_host(value: Any) -> Any:
    if not isinstance(value, ClArray):
        return value
    storage = value.handle.storage
    if storage is None:
        return value.handle.host
    if not (storage.exposures and storage.is_on_host):
        return np.empty(0)
    return value.handle.layout.over(storage.memory())
