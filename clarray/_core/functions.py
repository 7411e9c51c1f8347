"""Copying and choosing, dressed as ufuncs so that one path handles all elementwise work."""

import warnings
from typing import Any, TypeAlias

import numpy as np

from clarray import _ops as ops
from clarray._dtypes import BOOL, DType, NDArray


class _Copy:
    nout = 1
    op = ops.COPY

    def resolve_dtypes(
        self, dtypes: tuple[Any, ...], casting: str, signature: Any = (None, None)
    ) -> tuple[DType, ...]:
        result = np.dtype(next(each for each in (signature[1], *dtypes[::-1]) if each is not None))
        return result, result

    def __call__(
        self,
        source: Any,
        out: NDArray | None = None,
        signature: Any = (None, None),
        casting: str = "unsafe",
        order: Any = "K",
    ) -> NDArray:
        if out is None:
            copied: NDArray = np.array(source, signature[1], order=order)
            return copied
        # Plain assignment misreads a source that overlaps it with another stride.
        out[...] = np.copy(source) if np.may_share_memory(source, out) else source
        return out


class _Where:
    nout = 1
    op = ops.WHERE

    def resolve_dtypes(self, dtypes: tuple[Any, ...], casting: str) -> tuple[DType, ...]:
        # result_type takes a Python number's value, not its type, to mean that it is weak.
        result = np.result_type(*(each() if type(each) is type else each for each in dtypes[1:3]))
        return BOOL, result, result, result

    def __call__(self, condition: Any, if_true: Any, if_false: Any) -> NDArray:
        chosen: NDArray = np.where(condition, if_true, if_false)
        return chosen


COPY = _Copy()
WHERE = _Where()

Function: TypeAlias = np.ufunc | _Copy | _Where


def warn_if_imaginary_is_lost(source: DType, result: DType) -> None:
    if source.kind == "c" and result.kind not in "bc":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)


def ops_of(function: Function) -> tuple[ops.Op, ...]:
    """The operation that gives each of the function's outputs."""
    return ops.UFUNCS[function] if isinstance(function, np.ufunc) else (function.op,)
