"""The matrix product, and the other ufuncs that sum over an axis."""

from math import prod
from typing import Any

import numpy as np

from clarray._codegen import products
from clarray._codegen.tiling import ceil_div
from clarray._core import calls, elementwise, host
from clarray._core.array import ClArray
from clarray._core.shell import FasterInNumPy, NoKernel, is_small_work
from clarray._dtypes import computed_as
from clarray._engine.step import HostFunction
from clarray._layout import dense
from clarray._routines.creation import empty
from clarray._routines.operands import delivered, is_in_numpys_reach, lacks_precision, on_one_device
from clarray._routines.registry import implements

__all__: list[str] = []

# With a side up to this, a tile would be mostly padding.
_THIN = 8
_BLAS = HostFunction("matmul", np.matmul)


@implements(np.matmul)
def matmul(x1: Any, x2: Any, /, **keywords: Any) -> Any:
    a, b = _operands(x1, x2, keywords)
    if not a.ndim or not b.ndim:
        raise NoKernel
    product = _product(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    key = (..., 0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None))
    return _finished(product if min(a.ndim, b.ndim) > 1 else product[key], keywords)


@implements(np.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1, **keywords: Any) -> Any:
    a, b = _operands(x1, x2, keywords)
    if not a.ndim or not b.ndim:
        raise NoKernel
    a, b = np.moveaxis(a, axis, -1).conj(), np.moveaxis(b, axis, -1)
    return _finished(_product(a[..., None, :], b[..., None])[..., 0, 0], keywords)


def matvec(x1: Any, x2: Any, /, **keywords: Any) -> Any:
    a, b = _operands(x1, x2, keywords)
    if a.ndim < 2 or not b.ndim:
        raise NoKernel
    return _finished(_product(a, b[..., None])[..., 0], keywords)


def vecmat(x1: Any, x2: Any, /, **keywords: Any) -> Any:
    a, b = _operands(x1, x2, keywords)
    if not a.ndim or b.ndim < 2:
        raise NoKernel
    return _finished(_product(a.conj()[..., None, :], b)[..., 0, :], keywords)


for _routine in (matvec, vecmat):
    if hasattr(np, _routine.__name__):  # NumPy has them from 2.2 on.
        implements(getattr(np, _routine.__name__))(_routine)


def _operands(x1: Any, x2: Any, keywords: dict[str, Any]) -> list[Any]:
    """Both as ClArrays of the result's dtype."""
    if keywords.keys() - {"out"}:
        raise NoKernel
    given = [x if isinstance(x, ClArray) else np.asanyarray(x) for x in (x1, x2)]
    if is_small_work(given):
        raise FasterInNumPy
    a, b = on_one_device(*given)
    elementwise.device_of([a.handle, b.handle])
    dtype = np.result_type(a.dtype, b.dtype)
    return [a.astype(dtype, copy=False), b.astype(dtype, copy=False)]


def _product(a: Any, b: Any) -> Any:
    """Of two stacks of matrices."""
    (rows, terms), (other_terms, columns) = a.shape[-2:], b.shape[-2:]
    if terms != other_terms:
        raise ValueError(f"can't multiply matrices of shapes {a.shape} and {b.shape}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    device, dtype, wide = a.device, a.dtype, computed_as(a.dtype)
    a, b = a.astype(wide, copy=False), b.astype(wide, copy=False)
    target, tile = device.target, products.tile_side(wide)
    is_thin = min(rows, columns, terms) <= _THIN
    has_blas = is_in_numpys_reach(a, b) and wide.kind in "fc" and rows * columns > 1
    if has_blas:
        inputs = [calls.on_device(x.handle) for x in (a, b)]
        product: Any = ClArray._wrap(
            calls.call(_BLAS, inputs, dense(wide, (*batch, rows, columns)))
        )
    elif lacks_precision(a):
        product = empty((*batch, rows, columns), wide, device=device)
        host.run(device, np.matmul, [a.handle, b.handle], product.handle)
    elif (
        is_thin
        or not target.is_gpu
        or target.group_size != products.SIDE**2
        or 8 * prod(batch) * ceil_div(rows, tile) * ceil_div(columns, tile) < target.compute_units
    ):
        # The terms are never stored, and a long sum is shared among all compute units.
        product = (
            (a[..., None] * b[..., None, :, :])
            .sum(axis=-2, dtype=wide)
            .astype(wide, "C", copy=False)
        )
    else:
        a, b = (
            np.broadcast_to(x, (*batch, *x.shape[-2:])).reshape(-1, *x.shape[-2:]) for x in (a, b)
        )
        inputs = [calls.on_device(x.handle) for x in (a, b)]
        procedure = products.matmul(*(x.layout._replace(offset=0) for x in inputs), target)
        product = ClArray._wrap(calls.call(procedure, inputs, dense(wide, (*batch, rows, columns))))
    return product.astype(dtype, copy=False)


def _finished(result: Any, keywords: dict[str, Any]) -> Any:
    (out,) = keywords.get("out", (None,))
    if out is None:
        return result if result.ndim else result[()]
    is_array = isinstance(out, ClArray | np.ndarray)
    if (
        not is_array
        or out.shape != result.shape
        or not np.can_cast(result.dtype, out.dtype, "same_kind")
    ):
        raise NoKernel  # An error, or an `out` that adds to the batch.
    return delivered(result, out)
