"""NumPy's objects that make arrays without being functions."""

import math
from typing import Any

import numpy as np

from clarray._core import fallback
from clarray._core.array import ClArray
from clarray._core.shell import SCALAR_TYPES, FasterInNumPy, NoKernel, is_small_work
from clarray._routines.creation import arange, array
from clarray._routines.grids import crossed, filled_grid
from clarray._routines.operands import as_arrays, as_operands, leave_to_numpy_if_small, on_host

__all__ = ["c_", "mgrid", "ogrid", "r_", "vectorize"]


class _Indexed:
    """An object that builds arrays from what is in its square brackets."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.__doc__ = f"As `numpy.{name}`."

    def __getitem__(self, key: Any) -> Any:
        key = tuple(map(_with_host_bounds, key)) if type(key) is tuple else _with_host_bounds(key)
        try:
            return self._on_device(key)
        except NoKernel as reason:
            is_by_choice = isinstance(reason, FasterInNumPy)
        build = getattr(np, self._name).__getitem__
        return fallback.run(ClArray, self._name, build, (key,), {}, is_by_choice=is_by_choice)

    def _on_device(self, key: Any) -> Any:
        raise NotImplementedError


class _Joiner(_Indexed):
    """Joins arrays and numbers. Ranges and directives are left to NumPy."""

    def __init__(self, name: str, takes_columns: bool) -> None:
        super().__init__(name)
        self._takes_columns = takes_columns

    def _on_device(self, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        if is_small_work(items):
            raise FasterInNumPy
        if not all(type(x) in (ClArray, np.ndarray, list, *SCALAR_TYPES) for x in items):
            raise NoKernel
        operands = as_operands(*items)
        dtype = np.result_type(*operands)
        arrays = as_arrays(*(x if type(x) is ClArray else np.array(x, dtype) for x in operands))
        parts = [array(x, dtype, copy=None, ndmin=1) for x in arrays]
        if self._takes_columns:
            return np.concatenate([x[:, None] if x.ndim == 1 else x for x in parts], -1)
        return np.concatenate(parts)


class _Grid(_Indexed):
    """Coordinates from slices, in which an imaginary step is a number of points."""

    def __init__(self, name: str, is_sparse: bool) -> None:
        super().__init__(name)
        self._is_sparse = is_sparse

    def _on_device(self, key: Any) -> Any:
        slices = key if type(key) is tuple else (key,)
        if not slices or not all(type(x) is slice and x.stop is not None for x in slices):
            raise NoKernel
        spans = [_span(each) for each in slices]
        counts = [count for _, _, count in spans]
        if min(counts) < 0:
            raise NoKernel
        leave_to_numpy_if_small(max(counts) if self._is_sparse else math.prod(counts))
        bounds = [x for each in slices for x in (each.start, each.stop, each.step) if x is not None]
        dtype = np.result_type(0, *map(abs, bounds))
        if key is slices[0] and not np.iscomplexobj(key.step):
            return arange(key.start, key.stop, key.step)
        axes = crossed([arange(count, dtype=dtype) * step + start for start, step, count in spans])
        if key is slices[0]:
            return axes[0]
        return tuple(axes) if self._is_sparse else filled_grid(axes, dtype)


def _span(item: slice) -> tuple[Any, Any, int]:
    """The first value, the step and the number of values."""
    start = 0 if item.start is None else item.start
    step = 1 if item.step is None else item.step
    if not np.iscomplexobj(step):
        return start, step, math.ceil((item.stop - start) / step)
    count = int(abs(step))
    return start, 1 if count == 1 else (item.stop - start) / float(count - 1), count


def _with_host_bounds(item: Any) -> Any:
    if type(item) is not slice:
        return item
    return slice(*on_host((item.start, item.stop, item.step)))


c_, r_ = _Joiner("c_", takes_columns=True), _Joiner("r_", takes_columns=False)
mgrid, ogrid = _Grid("mgrid", is_sparse=False), _Grid("ogrid", is_sparse=True)


class vectorize(np.vectorize):
    """As `numpy.vectorize`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return fallback.run(ClArray, "vectorize", super().__call__, args, kwargs)
