"""Sharing a stack of matrices among the cores, where each is too small for BLAS to share."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from clarray._core.threads import by_stretches
from clarray._dtypes import NDArray

# OpenBLAS has threads of its own for larger matrices, and ours would only be in their way.
_MAX_PRODUCT_TERMS = 64**3
_MAX_FACTORISED_SIDE = 24
# It may take one lock for each product, so threads with short products would queue for that.
_TERMS_PER_THREAD = 1 << 14
# In elements. Less work is done in less time than a thread takes to start.
_MIN_PRODUCT_SHARE = 1 << 19
_MIN_FACTORISED_SHARE = 1 << 13


def matmul(cores: int, a: NDArray, b: NDArray, out: NDArray) -> None:
    terms, size = prod(out.shape[-2:]) * a.shape[-1], a.size + b.size + out.size
    shares = min(cores, size // _MIN_PRODUCT_SHARE, terms // _TERMS_PER_THREAD)
    is_stack = out.ndim > 2 and min(a.ndim, b.ndim) > 1
    if shares < 2 or not is_stack or terms > _MAX_PRODUCT_TERMS:
        np.matmul(a, b, out)
        return
    batch = out.shape[:-2]
    a, b = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
    a, b, out = (np.moveaxis(each, int(np.argmax(batch)), 0) for each in (a, b, out))
    by_stretches(lambda stretch: np.matmul(a[stretch], b[stretch], out[stretch]), len(out), shares)


def factorise(
    function: Callable[..., Any], cores: int, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Call a function of `numpy.linalg` that takes each matrix of its first argument alone."""
    stack = args[0] if args else None
    if (
        type(stack) is not np.ndarray
        or stack.ndim < 3
        or max(stack.shape[-2:]) > _MAX_FACTORISED_SIDE
        or (shares := min(cores, stack.size // _MIN_FACTORISED_SHARE)) < 2
        # A tolerance may be given for each matrix.
        or not all(each is None or np.isscalar(each) for each in (*args[1:], *options.values()))
    ):
        return function(*args, **options)
    axis = int(np.argmax(stack.shape[:-2]))
    whole = (slice(None),) * axis
    parts = by_stretches(
        lambda stretch: function(stack[*whole, stretch], *args[1:], **options),
        stack.shape[axis],
        shares,
    )
    if not isinstance(parts[0], tuple):
        return np.concatenate(parts, axis)
    joined = [np.concatenate(each, axis) for each in zip(*parts)]
    return getattr(parts[0], "_make", tuple)(joined)
