"""The objects behind `x.flags` and `x.flat`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from clarray._core import fallback, primitives, views
from clarray._core.shell import Shell, handle_of
from clarray._dtypes import NDArray

_FLAG_NAMES = ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ALIGNED", "WRITEBACKIFCOPY")
_FLAG_ALIASES = dict(zip("CFOWAX", _FLAG_NAMES), B="BEHAVED", CA="CARRAY", FA="FARRAY")


class Flags:
    """As `numpy.ndarray.flags`."""

    __slots__ = ("_array",)
    writebackifcopy = False

    def __init__(self, array: Shell) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        handle = self._array.handle
        if handle.host is not None:
            return handle.host.flags.c_contiguous
        return handle.layout.is_contiguous("C")

    @property
    def f_contiguous(self) -> bool:
        return self._array.handle.layout.is_contiguous("F")

    contiguous, fortran = c_contiguous, f_contiguous

    @property
    def forc(self) -> bool:
        return self.f_contiguous or self.c_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def behaved(self) -> bool:
        return self.aligned and self.writeable

    @property
    def carray(self) -> bool:
        return self.behaved and self.c_contiguous

    @property
    def farray(self) -> bool:
        return self.behaved and self.fnc

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def aligned(self) -> bool:
        return self._array.handle.layout.is_aligned

    @property
    def writeable(self) -> bool:
        return self._array.handle.writeable and not self._array.is_scalar

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        handle, base = self._array.handle, self._array.base
        if allowed and base is not None and not base.handle.writeable:
            raise ValueError("cannot set WRITEABLE flag to True of a view of a read-only array")
        if allowed and handle.storage is not None and handle.storage.is_read_only:
            raise ValueError("cannot set WRITEABLE flag to True of an array over read-only memory")
        handle.writeable = bool(allowed)
        if allowed and handle.host is not None:
            handle.host.flags.writeable = True

    def __getitem__(self, key: str) -> bool:
        name = _FLAG_ALIASES.get(key, key).lower()
        if not key.isupper() or not hasattr(self, name):
            raise KeyError(f"unknown flag {key!r}")
        return bool(getattr(self, name))

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError(f"flag {key!r} cannot be set")
        self.writeable = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Flags) and all(self[name] == other[name] for name in _FLAG_NAMES)

    def __repr__(self) -> str:
        return "".join(f"  {name} : {self[name]}\n" for name in _FLAG_NAMES)


def _comparison(name: str) -> Callable[[Any, Any], Any]:
    return lambda flat, other: getattr(flat.copy(), name)(other)


class Flat:
    """As `numpy.ndarray.flat`: the elements in C order, to iterate over, read or write."""

    def __init__(self, array: Shell) -> None:
        self.base = array
        self.index = 0

    def __len__(self) -> int:
        return self.base.handle.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Shell:
        if self.index >= len(self):
            raise StopIteration
        element: Shell = self.base[self.coords]  # type: ignore[index]
        self.index += 1
        return element

    @property
    def coords(self) -> tuple[int, ...]:
        shape = self.base.handle.shape
        if self.index >= len(self):  # One step past the end of the first axis.
            return shape[:1] + (0,) * (len(shape) - 1)
        return tuple(map(int, np.unravel_index(self.index, shape)))

    def copy(self) -> Shell:
        return self.base._wrap(views.reshaped(handle_of(self.base), -1, copy=True))

    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        values = primitives.to_numpy(handle_of(self.base)).ravel()
        return values.astype(dtype or values.dtype, copy=False)

    def _vector_for(self, key: Any) -> Any:
        """A large array as one axis, if it has such a view and the key means the same there."""
        base: Any = self.base
        is_array = type(key) in (type(base), np.ndarray) and key.ndim and key.dtype.kind in "iu"
        if base.handle.form is None or base.is_quantized or not base.ndim:
            return None
        is_plain = (is_array or type(key) in (int, slice)) and base.flags.c_contiguous
        return base.reshape(-1) if is_plain else None

    def __getitem__(self, key: Any) -> Any:
        if (vector := self._vector_for(key)) is not None:
            return vector[key].copy() if type(key) is slice else vector[key]
        return fallback.run(type(self.base), "flat", lambda a, k: a.flat[k], (self.base, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        def assign(array: NDArray, key: Any, value: Any) -> None:
            array.flat[key] = value

        if (vector := self._vector_for(key)) is not None:
            picked = (len(range(len(vector))[key]),) if type(key) is slice else np.shape(key)
            is_whole = type(value) is type(vector) and picked and value.shape == picked
            if is_whole or type(value) in (bool, int, float):  # Other values are repeated.
                with suppress(OverflowError):  # NumPy's error for that depends on the key.
                    vector[key] = value
                    return
        fallback.run(type(self.base), "flat", assign, (self.base, key, value), {})
