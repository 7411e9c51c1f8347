"""The matrix product, and the other ufuncs that sum over an axis."""

from functools import cache, lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clarray._codegen import products
from clarray._codegen.handwritten import Procedure
from clarray._codegen.product_operands import RUN_BYTES
from clarray._core import calls, elementwise, host, host_stacks, primitives
from clarray._core.array import ClArray
from clarray._core.elementwise import Options
from clarray._core.handle import Handle
from clarray._core.shell import FasterInNumPy, NoKernel, device_among, handle_of, is_small_work
from clarray._dtypes import FLOAT16, FLOAT32, FLOAT64, DType, computed_as, real_part
from clarray._engine.step import HostFunction
from clarray._engine.tape import is_fused, tape_of
from clarray._layout import Form, Layout, Shape, broadcast_shapes, dense, formed
from clarray._routines.operands import delivered, on_one_device
from clarray._routines.registry import implements
from clarray._target import Target

__all__: list[str] = []

# A matrix that meets no more vectors than this is not worth storing for their sake.
_FEW_VECTORS = 4
_TINY_SIDE = 4
# A product of two matrices with no more terms takes less time than BLAS takes to start on it.
_FEW_TERMS = 7**3


class _Recipe(NamedTuple):
    """All that follows from the operands' shapes and dtypes."""

    result: Layout
    size: int
    """Of the largest of the three arrays, or 0 if any is empty."""
    suits_blas: bool


@implements(np.matmul)
def matmul(x1: Any, x2: Any, /, **keywords: Any) -> Any:
    return _finished(_product(x1, x2, keywords), keywords)


@implements(np.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1, **keywords: Any) -> Any:
    a, b = _large_operands(x1, x2, 1, 1)
    a, b = np.moveaxis(a, axis, -1).conj(), np.moveaxis(b, axis, -1)
    return _finished(_product(a[..., None, :], b[..., None], keywords)[..., 0, 0], keywords)


def matvec(x1: Any, x2: Any, /, **keywords: Any) -> Any:
    a, b = _large_operands(x1, x2, 2, 1)
    return _finished(_product(a, b[..., None], keywords)[..., 0], keywords)


def vecmat(x1: Any, x2: Any, /, **keywords: Any) -> Any:
    a, b = _large_operands(x1, x2, 1, 2)
    return _finished(_product(a.conj()[..., None, :], b, keywords)[..., 0, :], keywords)


for _routine in (matvec, vecmat):
    if hasattr(np, _routine.__name__):  # NumPy has them from 2.2 on.
        implements(getattr(np, _routine.__name__))(_routine)


def _large_operands(x1: Any, x2: Any, *least_ranks: int) -> list[Any]:
    given = [x if isinstance(x, ClArray) else np.asanyarray(x) for x in (x1, x2)]
    if is_small_work(given):
        raise FasterInNumPy
    if any(x.ndim < rank for x, rank in zip(given, least_ranks)):
        raise NoKernel
    return on_one_device(*given)


def _product(x1: Any, x2: Any, keywords: dict[str, Any]) -> Any:
    if keywords and keywords.keys() != {"out"}:
        raise NoKernel
    if type(x1) is type(x2) is ClArray:
        operands = a, b = x1.handle, x2.handle
    else:
        given = device_among((x1, x2))
        operands = a, b = handle_of(x1, given), handle_of(x2, given)
    device = a.device if a.device is b.device else elementwise.device_of(operands)
    layout, size, suits_blas = _recipe(a.shape, a.dtype, b.shape, b.dtype)
    for operand in operands:
        if operand.form is None:
            operand.join_trace()
    if host.prefers_host(device, size, operands, None):
        if keywords:
            raise FasterInNumPy
        (result,) = host.run(device, np.matmul, operands)
    elif not device.target.has_float64 and real_part(layout.dtype) == FLOAT64:
        result = _at_once(a, b, layout)
    elif suits_blas and _is_in_host_memory(a, b) and not _saves_a_matrix(a, b, layout):
        result = _by_blas(a, b, layout)
    else:
        result = _by_kernels(a, b, layout)
    return ClArray._wrap(result)


@lru_cache(maxsize=1024)
def _recipe(left: Shape, left_dtype: DType, right: Shape, right_dtype: DType) -> _Recipe:
    if not left or not right:
        raise NoKernel
    if left[-1] != right[max(len(right) - 2, 0)]:
        raise ValueError(f"can't multiply matrices of shapes {left} and {right}")
    sides = (*left[-2:-1], *right[1:][-1:])
    dtype = np.result_type(left_dtype, right_dtype)
    result = dense(dtype, (*broadcast_shapes(left[:-2], right[:-2]), *sides))
    sizes = prod(left), prod(right), result.size
    # As for a colour matrix or a stack of rotations, which a loop nest unrolls.
    shortest = min(sides) if len(sides) == 2 else 1
    is_tiny = max(left[-1], shortest) <= _TINY_SIDE
    is_brief = shortest > 1 and prod(sides) * left[-1] <= _FEW_TERMS
    suits_blas = dtype.kind in "fc" and prod(sides) > 1 and not (is_tiny or is_brief)
    return _Recipe(result, min(sizes) and max(sizes), suits_blas)


def _is_in_host_memory(a: Handle, b: Handle) -> bool:
    storages = (x.storage for x in (a, b) if x.storage is not None)
    return a.device.shares_memory and not any(storage.is_protected for storage in storages)


def _at_once(a: Handle, b: Handle, layout: Layout) -> Handle:
    result = Handle.unwritten(a.device, layout)
    return host.run(a.device, np.matmul, (a, b), result)[0]


def _by_blas(a: Handle, b: Handle, layout: Layout) -> Handle:
    if layout.dtype == FLOAT16:  # NumPy's own loop for it is hundreds of times slower.
        a, b = _on_device(a, FLOAT32), _on_device(b, FLOAT32)
        return elementwise.copy(_by_blas(a, b, dense(FLOAT32, layout.shape)), FLOAT16)
    has_large_ndarray = any(
        x.host is not None and x.size >= x.device.min_kernel_size for x in (a, b)
    )
    if has_large_ndarray and not is_fused.get():
        return _at_once(a, b, layout)  # To record it would take a copy of that operand.
    operands = _on_device(a, layout.dtype), _on_device(b, layout.dtype)
    return calls.call(_blas(a.device.target.compute_units), operands, layout)


@cache
def _blas(cores: int) -> HostFunction:
    return HostFunction("matmul", partial(host_stacks.matmul, cores))


def _by_kernels(a: Handle, b: Handle, layout: Layout) -> Handle:
    a, b = _on_device(a, layout.dtype), _on_device(b, layout.dtype)
    # A loop over slices finds the same procedure again.
    procedure = _procedure(
        a.form, a.start % RUN_BYTES, b.form, b.start % RUN_BYTES, a.device.target
    )
    if procedure is not None and not _saves_a_matrix(a, b, layout):
        return calls.call(procedure, (a, b), layout)
    # The terms are never stored, and a long sum is shared among all compute units.
    left, right = (
        x.formed_view(form, x.start, False) for x, form in zip((a, b), _as_terms(a.form, b.form))
    )
    wide = computed_as(layout.dtype)
    (terms,) = elementwise.call(np.multiply, (left, right), None, Options((wide,) * 3, order="C"))
    total = primitives.reduce(np.add, terms, (len(terms.shape) - 1,), wide, False)
    return total if wide == layout.dtype else elementwise.copy(total, layout.dtype)


def _saves_a_matrix(a: Handle, b: Handle, layout: Layout) -> bool:
    """Whether a loop nest could compute a matrix as it reads it, as in `exp(-d) @ weights`."""
    matrix = a if a.size > b.size else b
    is_pending = matrix.storage is not None and tape_of(a.device).computes(matrix.storage)
    return is_pending and layout.size * a.shape[-1] <= _FEW_VECTORS * matrix.size


def _on_device(handle: Handle, dtype: DType) -> Handle:
    return calls.on_device(handle if handle.dtype == dtype else elementwise.copy(handle, dtype))


@lru_cache(maxsize=1024)
def _procedure(a: Form, a_start: int, b: Form, b_start: int, target: Target) -> Procedure | None:
    left, right = a.layout.moved(a_start), b.layout.moved(b_start)
    if len(left.shape) == 1:
        left = left.viewed(lambda x: x[None])
    if len(right.shape) == 1:
        right = right.viewed(lambda x: x[:, None])
    pays = target.is_gpu and products.pays(left, right, target)
    return products.matmul(left, right, target) if pays else None


@lru_cache(maxsize=1024)
def _as_terms(a: Form, b: Form) -> tuple[Form, Form]:
    """Views whose product has the result's axes, and last the one to sum over."""
    left, right = a.layout, b.layout
    if len(right.shape) > 1:
        right = right.viewed(lambda x: x.mT)
        if len(left.shape) > 1:
            left = left.viewed(lambda x: x[..., None, :])
            right = right.viewed(lambda x: x[..., None, :, :])
    return formed(left)[0], formed(right)[0]


def _finished(result: Any, keywords: dict[str, Any]) -> Any:
    (out,) = keywords.get("out", (None,))
    if out is None:
        return result if result.ndim else ClArray._wrap_result(result.handle)
    is_array = isinstance(out, ClArray | np.ndarray)
    if (
        not is_array
        or out.shape != result.shape
        or not np.can_cast(result.dtype, out.dtype, "same_kind")
    ):
        raise NoKernel  # An error, or an `out` that adds to the batch.
    return delivered(result, out)
