"""Operations that NumPy has no ufunc for, dressed as ufuncs so that one path handles them all."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from clarray import _ops as ops
from clarray._dtypes import BOOL, DType, NDArray
from clarray._runtime.callers import warn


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
        result = common_dtype(dtypes[1:3])
        return BOOL, result, result, result

    def __call__(self, condition: Any, if_true: Any, if_false: Any) -> NDArray:
        chosen: NDArray = np.where(condition, if_true, if_false)
        return chosen


@dataclass(frozen=True, eq=False)
class Formula:
    """An operation whose operands and result have one dtype, with its twin for the host tier."""

    op: ops.Op
    on_host: Callable[..., NDArray]
    dtypes: tuple[DType, ...]
    """It computes in the one that all its operands have, or else in the first."""
    nin: int = 1
    nout = 1

    def resolve_dtypes(
        self, dtypes: tuple[Any, ...], casting: Any, signature: Any = None
    ) -> tuple[DType, ...]:
        *inputs, out = dtypes
        shared = (own for own in self.dtypes if all(own == each for each in inputs))
        dtype = next(shared, self.dtypes[0])
        if signature is not None:
            named = {np.dtype(each) for each in signature if each not in (None, "-", ">")}
            if len(named) > 1 or not named.issubset(self.dtypes):
                raise TypeError(f"{self.op} has no loop for the signature {signature}")
            dtype = next(iter(named), dtype)
        casts = [(each, dtype) for each in inputs] + [(dtype, out or dtype)]
        for source, target in casts:
            if not np.can_cast(source, target, casting):
                raise TypeError(f"{self.op} cannot cast {source} to {target} by rule {casting!r}")
        return (dtype,) * len(dtypes)

    def __call__(
        self,
        *operands: Any,
        out: NDArray | None = None,
        signature: Any = None,
        casting: str = "same_kind",
        order: Any = "K",
    ) -> NDArray:
        given: list[Any] = [getattr(x, "dtype", type(x)) for x in operands]
        dtype = _loop_of(self, (*given, None), casting, signature)[0]
        with np.errstate(all="ignore"):
            result = self.on_host(*[np.asarray(x, dtype) for x in operands])
            result = np.asarray(result, dtype, order)
        if out is None:
            return result
        out[...] = result
        return out


_loop_of = lru_cache(maxsize=256)(Formula.resolve_dtypes)
COPY = _Copy()
WHERE = _Where()

Function: TypeAlias = np.ufunc | _Copy | _Where | Formula

SCIPY_ROUTINES: dict[str, Callable[..., Any]] = {}
"""What stands in for the ufuncs of `scipy.special`, by name, which `_routines` fills in."""


def scipy_routine_for(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """The routine that stands in for a ufunc, if it is SciPy's own and not merely a namesake."""
    # `scipy.special` itself holds wrappers under SCIPY_ARRAY_API=1.
    original = getattr(sys.modules.get("scipy.special._ufuncs"), ufunc.__name__, None)
    return SCIPY_ROUTINES.get(ufunc.__name__) if original is ufunc else None


def common_dtype(dtypes: Sequence[Any]) -> DType:
    """Among these, the type of a Python number stands for a weak one."""
    # result_type takes a Python number's value, not its type, to mean that it is weak.
    return np.result_type(*(each() if type(each) is type else each for each in dtypes))


def warn_if_imaginary_is_lost(source: DType, result: DType) -> None:
    if source.kind == "c" and result.kind not in "bc":
        message = "Casting complex values to real discards the imaginary part"
        warn(message, np.exceptions.ComplexWarning)


def ops_of(function: Function) -> tuple[ops.Op, ...]:
    """The operation that gives each of the function's outputs."""
    return ops.UFUNCS[function] if isinstance(function, np.ufunc) else (function.op,)
