"""Short cuts past the layers of a routine.

On small arrays NumPy does the whole routine at once. On large ones the steps that the routine
recorded before are recorded again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clarray._core import small_calls
from clarray._core.repeating import repeated
from clarray._core.shell import Shell


def with_shortcuts(
    routine: Callable[..., Any],
    in_numpy: Callable[..., Any] | None,
    bound: small_calls.Bound | None = small_calls.as_broadcast,
) -> Callable[..., Any]:
    """Without a function `in_numpy`, the routine itself sees to small arrays."""

    def choosing(*args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else None
        if not isinstance(first, Shell) and (first := _first_array(args)) is None:
            return routine(*args, **kwargs)
        handle = first.handle
        if in_numpy and (handle.form is None or handle.form.size < handle.device.min_kernel_size):
            result = small_calls.call(in_numpy, first, args, kwargs, bound)
            if result is not NotImplemented:
                return result
        return repeated(routine, args, kwargs)

    return choosing


def _first_array(args: tuple[Any, ...]) -> Shell | None:
    """As in `concatenate([a, b])` or `einsum("ii", a)`."""
    for value in args:
        leaf = value[0] if type(value) in (list, tuple) and value else value
        if isinstance(leaf, Shell):
            return leaf
    return None
