"""Weighted means, covariance and correlation."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core.array import ClArray
from clarray._core.ufunc_calls import ABSENT
from clarray._dtypes import FLOAT64
from clarray._routines.checks import refuse_if_any
from clarray._routines.creation import full_like
from clarray._routines.operands import is_traced, on_one_device
from clarray._routines.registry import implements, in_numpy_if_small
from clarray._runtime.callers import warn

__all__ = ["average", "corrcoef", "cov"]

# Without `rowvar`, NumPy takes a lone row of y to be one variable. Before 2.2 it did so for m too.
_TURNS_ONE_ROW = np.lib.NumpyVersion(np.__version__) >= "2.2.0"


@implements(np.average)
@in_numpy_if_small
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    source, weights = on_one_device(a, weights)
    keepdims = keepdims is not ABSENT and keepdims
    axes = None if axis is None else normalize_axis_tuple(axis, source.ndim)
    if weights is None:
        mean = source.mean(axes, keepdims=keepdims)
        total = mean.dtype.type(source.size / mean.size)
    else:
        weights = _aligned(weights, source.shape, axes)
        at_least = [FLOAT64] if source.dtype.kind in "biu" else []
        dtype = np.result_type(source.dtype, weights.dtype, *at_least)
        total = weights.sum(axes, dtype, keepdims=keepdims)
        mean = np.multiply(source, weights, dtype=dtype).sum(axes, keepdims=keepdims) / total
        refuse_if_any(total == 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    if not returned:
        return mean
    totals = full_like(mean, total)
    return mean, totals if totals.ndim else totals[()]


@implements(np.cov)
@in_numpy_if_small
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    ddof = (0 if bias else 1) if ddof is None else ddof
    m, y, fweights, aweights = on_one_device(m, y, fweights, aweights)
    variables = _variables(m, y, rowvar, dtype)
    count = variables.shape[1]
    fweights, aweights = (
        _checked(fweights, "fweights", count),
        _checked(aweights, "aweights", count),
    )
    if fweights is not None:
        refuse_if_any(fweights != np.rint(fweights), TypeError, "fweights must be integer")
    weights = (
        aweights if fweights is None else fweights if aweights is None else fweights * aweights
    )
    if weights is None:
        means, freedom = variables.mean(1), count - ddof
    else:
        means, total = average(variables, 1, weights), weights.sum()
        lost = ddof if aweights is None else ddof * (weights * aweights).sum() / total
        freedom = total - lost
    if isinstance(freedom, ClArray) and is_traced(freedom):
        freedom = np.maximum(freedom, 0)
    elif freedom <= 0:
        warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
        freedom = 0
    centred = (variables - means[:, None]).astype(variables.dtype, casting="same_kind", copy=False)
    products = np.dot(centred, (centred if weights is None else centred * weights).T.conj())
    return (products * np.divide(1, freedom)).astype(products.dtype, copy=False).squeeze()


@implements(np.corrcoef)
@in_numpy_if_small
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(covariance.diagonal().real)
    correlation = covariance / deviations[:, None] / deviations
    is_complex = correlation.dtype.kind == "c"
    for part in (correlation.real, correlation.imag) if is_complex else (correlation,):
        np.clip(part, -1, 1, out=part)  # Rounding can overshoot.
    return correlation


def _aligned(weights: Any, shape: tuple[int, ...], axes: tuple[int, ...] | None) -> Any:
    """Weights for the averaged axes only, as a view that broadcasts against the whole shape."""
    if weights.shape == shape:
        return weights
    if axes is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != tuple(shape[axis] for axis in axes):
        raise ValueError(f"weights of shape {weights.shape} don't fit axes {axes} of {shape}")
    in_order = weights.transpose([axes.index(axis) for axis in sorted(axes)])
    return in_order.reshape([extent if axis in axes else 1 for axis, extent in enumerate(shape)])


def _variables(m: Any, y: Any, rowvar: bool, dtype: Any) -> Any:
    """A matrix with a row of observations for each variable."""
    given = [m] if y is None else [m, y]
    if any(each.ndim > 2 for each in given):
        raise ValueError("m and y can have at most 2 dimensions")
    if dtype is None:
        dtype = np.result_type(*(each.dtype for each in given), FLOAT64)
    blocks = [each if each.ndim == 2 else each.reshape(1, -1) for each in given]
    if not rowvar:
        is_m_turned = m.ndim == 2 and (len(m) > 1 or _TURNS_ONE_ROW)
        blocks = [
            blocks[0].T if is_m_turned else blocks[0],
            *(block.T if len(block) > 1 else block for block in blocks[1:]),
        ]
    blocks = [block.astype(dtype, copy=False) for block in blocks]
    return blocks[0] if y is None else np.concatenate(blocks)


def _checked(weights: Any, name: str, count: int) -> Any:
    if weights is None:
        return None
    if weights.shape != (count,):
        raise RuntimeError(f"{name} must be a vector with a weight for each of {count} samples")
    refuse_if_any(weights < 0, ValueError, f"{name} cannot be negative")
    return weights.astype(FLOAT64, copy=False)
