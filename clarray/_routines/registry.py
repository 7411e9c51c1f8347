"""Connects clarray's routines to NumPy's names, and gives every other name its fallback."""

import functools
import inspect
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from clarray._core import small_calls
from clarray._core.array import run_in_numpy
from clarray._core.dequantizing import call_on_values, has_quantized
from clarray._core.nested import leaves, map_leaves
from clarray._core.numbers import open_ledgers, pinned
from clarray._core.shell import ROUTINES, FasterInNumPy, NoKernel, is_small_work
from clarray._core.shortcuts import with_shortcuts
from clarray._routines.ufunc import Ufunc

Routine = TypeVar("Routine", bound=Callable[..., Any])

# On small arrays these go straight to NumPy, as do the routines that are `in_numpy_if_small`. So
# they must have NumPy's defaults, unless they name another function `in_numpy`.
_QUICK_IF_SMALL = {
    *(np.argmax, np.argmin, np.max, np.min, np.prod, np.sum, np.count_nonzero, np.all, np.any),
    *(np.mean, np.std, np.var, np.ptp, np.clip, np.round, np.roll, np.where, np.trace, np.copy),
    *(np.cumsum, np.cumprod, np.cumulative_sum, np.cumulative_prod, np.ufunc.accumulate),
    *(np.dot, np.vdot, np.matmul, np.vecdot, np.convolve, np.correlate, np.bincount),
    *(np.sort, np.argsort, np.searchsorted, np.nonzero, np.flatnonzero, np.argwhere),
    *(np.isposinf, np.isneginf, np.isreal, np.iscomplex, np.angle, np.fft.fftshift),
    *(np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft, np.fft.fft2, np.fft.ifft2),
    *(np.copyto, np.ufunc.reduceat, operator.getitem, operator.setitem),
}
# So do these, whose results can be far larger than their arguments.
_GROWING: dict[Callable[..., Any], small_calls.Bound | None] = {
    # One upload of the whole beats a step for each part.
    **dict.fromkeys((np.concatenate, np.append, np.stack, np.column_stack)),
    **dict.fromkeys((np.hstack, np.vstack, np.dstack)),
    **dict.fromkeys((np.zeros_like, np.ones_like, np.full_like), small_calls.as_product),
    **dict.fromkeys((np.tile, np.repeat, np.outer, np.inner), small_calls.as_product),
    **dict.fromkeys((np.kron, np.tensordot, np.einsum, np.resize), small_calls.as_product),
    np.pad: small_calls.as_padded,
}
# In a compiled function, any other routine pins the numbers that it is given.
_TAKE_TRACED_NUMBERS = {np.clip, np.full, np.full_like, np.where, operator.setitem}


def implements(
    *functions: Callable[..., Any],
    takes_quantized: bool = False,
    in_numpy: Callable[..., Any] | None = None,
) -> Callable[[Routine], Routine]:
    """Declare a routine to be these NumPy functions. It may leave a call to them by `NoKernel`.

    Unless it `takes_quantized` arrays as they are, it gets their values.
    """

    def register(routine: Routine) -> Routine:
        def with_fallback(*args: Any, **kwargs: Any) -> Any:
            if open_ledgers and functions[0] not in _TAKE_TRACED_NUMBERS:
                args, kwargs = map_leaves(pinned, (args, kwargs))
            if not takes_quantized and has_quantized((*args, *kwargs.values())):
                return call_on_values(with_fallback, args, kwargs)
            try:
                return routine(*args, **kwargs)
            except NoKernel as reason:
                is_by_choice = isinstance(reason, FasterInNumPy)
            except TypeError:
                # Other versions of NumPy have other parameters, such as `interpolation`.
                if _takes(routine, args, kwargs) or not _takes(functions[0], args, kwargs):
                    raise
                is_by_choice = False
            return run_in_numpy(functions[0], args, kwargs, is_by_choice)

        own, public = functions[0], with_fallback
        on_small = in_numpy or getattr(own, "_implementation", own)
        if own in _GROWING:
            public = with_shortcuts(with_fallback, on_small, _GROWING[own])
        elif hasattr(routine, "is_in_numpy_if_small"):
            public = with_shortcuts(with_fallback, on_small, None)
        elif own in _QUICK_IF_SMALL:
            public = with_shortcuts(with_fallback, on_small)
        elif not takes_quantized:  # The others make views or new arrays, or only look.
            public = with_shortcuts(with_fallback, None)
        functools.update_wrapper(public, routine)
        public.__module__ = "clarray"
        public.__doc__ = routine.__doc__ or f"As `numpy.{own.__name__}`."
        ROUTINES.update(dict.fromkeys(functions, public))
        return public  # type: ignore[return-value]

    return register


def in_numpy_if_small(routine: Routine) -> Routine:
    """For a composed routine: one call to NumPy beats several operations on small arrays."""

    @functools.wraps(routine)
    def choosing(*args: Any, **kwargs: Any) -> Any:
        if is_small_work(leaves((args, kwargs))):
            raise FasterInNumPy
        return routine(*args, **kwargs)

    choosing.is_in_numpy_if_small = True  # type: ignore[attr-defined]
    return choosing  # type: ignore[return-value]


def _takes(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether it is known to have a parameter for each argument."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return False
    return True


@functools.cache
def counterpart(module: ModuleType, name: str) -> Any:
    """What stands in clarray for a public name in one of NumPy's modules."""
    ours = module.__name__.replace("numpy", "clarray")
    if name.startswith("_"):
        raise AttributeError(f"module {ours!r} has no attribute {name!r}")
    found = getattr(module, name)
    if isinstance(found, np.ufunc):
        return Ufunc(found)
    if isinstance(found, type) or not callable(found) or not hasattr(found, "__name__"):
        return found
    if found in ROUTINES:
        return ROUTINES[found]

    @functools.wraps(found)
    def through_numpy(*args: Any, **kwargs: Any) -> Any:
        return run_in_numpy(found, args, kwargs)

    through_numpy.__module__, through_numpy.__qualname__ = ours, name  # Where pickle will look.
    return through_numpy


def names_of(module: ModuleType) -> list[str]:
    """The names that have a counterpart."""
    return [name for name in module.__all__ if not name.startswith("_")]
