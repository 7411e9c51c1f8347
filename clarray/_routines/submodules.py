"""Declaring the functions of `clarray.linalg` and `clarray.fft`."""

import functools
from collections.abc import Callable
from typing import Any

from clarray._core import host_stacks
from clarray._core.array import run_in_numpy
from clarray._core.shell import ONLY_READING, ROUTINES
from clarray._core.shortcuts import with_shortcuts
from clarray._routines.registry import Routine, implements, in_numpy_if_small
from clarray._runtime.transfers import HOST_THREADS


def implements_in_submodule(function: Callable[..., Any]) -> Callable[[Routine], Routine]:
    """As `implements`, for a routine that pickle must look for outside the top-level module."""

    def register(routine: Routine) -> Routine:
        registered = implements(function)(routine)
        registered.__module__ = routine.__module__
        registered.__doc__ = routine.__doc__ or f"As `{function.__module__}.{function.__name__}`."
        return registered

    return register


def for_stacks(function: Callable[..., Any], routine: Routine) -> Routine:
    """As `on_the_host`, but with a routine that takes some of the large calls."""
    public = implements_in_submodule(function)(in_numpy_if_small(routine))
    public.__module__, public.__doc__ = "clarray.linalg", function.__doc__
    ONLY_READING.add(function._implementation)  # type: ignore[attr-defined]
    return public


def on_the_host(function: Callable[..., Any], threads: int = 1) -> Callable[..., Any]:
    """A function that NumPy's tuned libraries run by design, and that changes no argument.

    Up to so many `threads` share a stack of small matrices.
    """
    undispatched = function._implementation  # type: ignore[attr-defined]

    @functools.wraps(undispatched)
    def on_its_threads(*args: Any, **kwargs: Any) -> Any:
        return host_stacks.factorise(undispatched, min(threads, HOST_THREADS), args, kwargs)

    def in_numpy(*args: Any, **kwargs: Any) -> Any:
        return run_in_numpy(on_its_threads, args, kwargs, is_by_choice=True)

    public = functools.wraps(function)(with_shortcuts(in_numpy, undispatched, None))
    public.__module__ = function.__module__.replace("numpy", "clarray")
    ROUTINES[function] = public
    ONLY_READING.update((undispatched, on_its_threads))
    return public
