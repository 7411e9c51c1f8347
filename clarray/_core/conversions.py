"""Turning an array into Python's numbers, text and bytes."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from clarray._core import primitives, views
from clarray._core.mirror import Mirror
from clarray._core.notebook import Notebook
from clarray._dtypes import NDArray
from clarray._layout import Layout, layout_of

ARRAY_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

# Up to this many elements, copying them all is quicker than building a kernel to pick some.
_PRINTED_FROM_A_COPY = 1 << 20


def _on_host_copy(name: str) -> Callable[..., Any]:
    """A method whose result is host data."""

    def method(self: Conversions, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._as_numpy(), name)(*args, **kwargs)

    method.__name__ = name
    return method


def _of_scalars(name: str) -> property:
    """An attribute that only some of NumPy's scalars have, and its arrays don't."""

    def get(self: Conversions) -> Any:
        if not self.is_scalar:
            raise AttributeError(f"only a scalar has the attribute {name!r}")
        found = getattr(self._as_numpy(), name)
        return self if isinstance(found, np.generic) else found

    return property(get)


def _corners(layout: Layout, edge: int) -> Layout:
    """The view of the first and last `edge` elements along every axis."""
    axes = []
    for extent, stride in zip(layout.shape, layout.strides):
        if extent > 2 * edge:
            axes += [(2, (extent - edge) * stride), (edge, stride)]
        else:
            axes.append((extent, stride))
    shape, strides = zip(*axes)
    return layout._replace(shape=shape, strides=strides)


class Conversions(Notebook):
    __slots__ = ()

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *ARRAY_API_VERSIONS):
            raise ValueError(
                f"clarray has no version {api_version!r} of the Array API standard. "
                f"It has {', '.join(ARRAY_API_VERSIONS)}"
            )
        return sys.modules["clarray"]

    def to_numpy(self) -> NDArray:
        """A writable copy in host memory."""
        return primitives.to_numpy(self.handle)

    def _as_numpy(self) -> Any:
        return self.to_numpy()[()] if self.is_scalar else self.to_numpy()

    def tobytes(self: Any, order: Any = "C") -> bytes:
        handle = self.handle
        if order in ("A", "a"):  # A copy is contiguous, where this may not be.
            order = "F" if self.flags.fnc else "C"
        is_in_reach = handle.device.shares_memory and handle.size and not self.is_quantized
        return (Mirror([handle]).array(handle) if is_in_reach else self.to_numpy()).tobytes(order)

    def item(self, *index: Any) -> Any:
        if not index:
            return self._only_element(ValueError).item()
        shape, size = self.handle.shape, self.handle.size
        position = index[0] if len(index) == 1 else index
        if not isinstance(position, tuple):
            position = operator.index(position)
            if not -size <= position < size:
                raise IndexError(f"index {position} is out of bounds for size {size}")
            position = np.unravel_index(position % size, shape)
        if len(position) != len(shape):
            raise ValueError("incorrect number of indices for array")
        element, _ = views.indexed(self.handle, tuple(map(operator.index, position)))
        return primitives.to_numpy(element).item()

    def _only_element(self, error: type[Exception]) -> NDArray:
        handle = self.handle
        if handle.size != 1:
            advice = ": use any() or all()?" if error is ValueError else ""
            raise error(f"an array of {handle.size} elements is not one value{advice}")
        is_at_hand = handle.host is not None and handle.device.min_kernel_size
        return handle.host if is_at_hand else self.to_numpy()  # type: ignore[return-value]

    def __bool__(self) -> bool:
        return bool(self._only_element(ValueError))

    def __int__(self) -> int:
        return int(self._only_number())

    def __float__(self) -> float:
        return float(self._only_number())

    def __complex__(self) -> complex:
        return complex(self._only_number())

    def _only_number(self) -> Any:
        element = self._only_element(TypeError)
        return element[()] if self.is_scalar else element

    def __index__(self) -> int:
        if self.handle.shape or self.handle.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self)

    def __hash__(self) -> int:
        if not self.is_scalar:
            raise TypeError("unhashable type: 'clarray.ClArray'")
        number = self._as_numpy()
        return hash(number) if number == number else id(self)  # A NaN hashes by identity.

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        if not self.is_scalar:
            raise TypeError("round() takes a scalar: use the round method for an array")
        return round(self._as_numpy()) if ndigits is None else self.round(ndigits)

    def __trunc__(self) -> int:
        if not self.is_scalar:
            raise TypeError("trunc() takes a scalar: use clarray.trunc for an array")
        return int(self)

    def __repr__(self) -> str:
        return repr(self._printable())

    def __str__(self) -> str:
        return str(self._printable())

    def __format__(self, spec: str) -> str:
        return format(self._printable(), spec)

    def _printable(self) -> Any:
        """An array that prints as this one does. Only the corners of a large one are fetched."""
        handle, options = self.handle, np.get_printoptions()
        is_summarised = handle.size > max(options["threshold"], _PRINTED_FROM_A_COPY)
        if not is_summarised or handle.host is not None or options.get("override_repr"):
            return self._as_numpy()
        sparse = np.zeros(handle.shape, handle.dtype)  # Untouched pages take no memory.
        edge = max(options["edgeitems"], 1)
        corners = primitives.to_numpy(handle.device_view(_corners(handle.layout, edge)))
        _corners(layout_of(sparse), edge).over(sparse)[...] = corners
        return sparse

    tolist = _on_host_copy("tolist")
    tofile = _on_host_copy("tofile")
    dump = _on_host_copy("dump")
    dumps = _on_host_copy("dumps")

    as_integer_ratio = _of_scalars("as_integer_ratio")
    bit_count = _of_scalars("bit_count")
    denominator = _of_scalars("denominator")
    is_integer = _of_scalars("is_integer")
    numerator = _of_scalars("numerator")
