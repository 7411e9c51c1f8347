"""NumPy's objects that make arrays without being functions. They run in NumPy."""

from typing import Any

import numpy as np

from clarray._core import fallback
from clarray._core.array import ClArray

__all__ = ["c_", "mgrid", "ogrid", "r_", "vectorize"]


class _Indexed:
    """An object that builds arrays from what is in its square brackets."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.__doc__ = f"As `numpy.{name}`."

    def __getitem__(self, key: Any) -> Any:
        key = tuple(map(_on_host, key)) if type(key) is tuple else _on_host(key)
        return fallback.run(ClArray, self._name, getattr(np, self._name).__getitem__, (key,), {})


def _on_host(item: Any) -> Any:
    if type(item) is not slice:
        return item
    bounds = item.start, item.stop, item.step
    return slice(*(x._as_numpy() if isinstance(x, ClArray) else x for x in bounds))


c_, r_, mgrid, ogrid = map(_Indexed, ("c_", "r_", "mgrid", "ogrid"))


class vectorize(np.vectorize):
    """As `numpy.vectorize`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return fallback.run(ClArray, "vectorize", super().__call__, args, kwargs)
