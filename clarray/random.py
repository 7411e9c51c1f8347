"""`numpy.random`, with NumPy's own numbers as ClArrays, and `fast_rng`, whose draws fuse.

The legacy functions, such as `seed` and `rand`, share their state with NumPy's.
"""

import functools
from typing import Any

import numpy.random

from clarray._routines.random_fast import FastGenerator, fast_rng
from clarray._routines.random_numpy import Generator, RandomState, default_rng, draw
from clarray._routines.registry import names_of

__all__ = ["FastGenerator", "Generator", "RandomState", "default_rng", "fast_rng"]
__all__ += [name for name in names_of(numpy.random) if name not in __all__]


@functools.cache
def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(numpy.random, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = getattr(numpy.random, name)
    if isinstance(found, type) or not callable(found):
        return found

    @functools.wraps(found)
    def legacy(*args: Any, **kwargs: Any) -> Any:
        return draw(found, *args, **kwargs)

    legacy.__module__, legacy.__qualname__ = __name__, name  # Where pickle will look.
    return legacy


def __dir__() -> list[str]:
    return __all__
