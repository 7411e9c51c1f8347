"""SciPy's special functions. Their kernels are in `_ops.py`; the host uses `math` and NumPy."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray import _ops as ops
from clarray._core import fallback, ufunc_calls
from clarray._core.array import ClArray
from clarray._core.dequantizing import call_on_values, has_quantized
from clarray._core.functions import SCIPY_ROUTINES, Formula
from clarray._core.shell import NoKernel, is_small_work
from clarray._dtypes import FLOAT32, FLOAT64, NDArray

__all__ = ["erf", "erfc", "expit", "gamma", "gammaln", "logit", "ndtr", "xlogy"]


class SpecialFunction:
    """Is called as a ufunc is, with any of its keywords."""

    def __init__(self, op: ops.Op, on_host: Callable[..., NDArray], nin: int = 1) -> None:
        self._formula = Formula(op, on_host, (FLOAT64, FLOAT32), nin)
        self.nin, self.nout = nin, 1
        self.__name__, self.__module__ = op.name, "clarray.special"
        self.__doc__ = f"As `scipy.special.{op.name}`."
        SCIPY_ROUTINES[op.name] = self._for_scipy

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if len(args) == self.nin + 1 and "out" not in keywords:
            args, keywords["out"] = args[:-1], args[-1]
        if len(args) != self.nin:
            raise TypeError(f"{self.__name__}() takes {self.nin} inputs, and at most one output")
        if has_quantized((*args, *keywords.values())):
            return call_on_values(self, args, keywords)
        given = keywords.pop("out", None)
        (out,) = given if type(given) is tuple else (given,)
        inputs = tuple(np.asarray(x) if isinstance(x, list | tuple) else x for x in args)
        try:
            if any(map(np.iscomplexobj, inputs)):
                raise NoKernel
            (result,) = ufunc_calls.call(self._formula, *inputs, out=(out,), **keywords)  # type: ignore[arg-type]
        except NoKernel:
            return self._in_scipy(inputs, {**keywords, "out": (out,)})
        return ClArray._wrap_result(result) if out is None else out

    def _for_scipy(self, *inputs: Any, **keywords: Any) -> Any:
        """A call to SciPy's own ufunc, which on small arrays is faster than `math`."""
        if is_small_work((*inputs, *keywords.get("out", ()))):
            return self._in_scipy(inputs, keywords, is_by_choice=True)
        return self(*inputs, **keywords)

    def _in_scipy(
        self, inputs: tuple[Any, ...], keywords: dict[str, Any], is_by_choice: bool = False
    ) -> Any:
        try:
            ufunc = getattr(importlib.import_module("scipy.special"), self.__name__)
        except ImportError:
            raise TypeError(
                f"without SciPy, {self.__name__} takes only plain real arrays"
            ) from None
        return fallback.run(ClArray, self.__name__, ufunc, inputs, keywords, is_by_choice)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<clarray special function {self.__name__!r}>"


def _each(function: Callable[[float], float]) -> Callable[[NDArray], NDArray]:
    def on_array(x: NDArray) -> NDArray:
        result = np.empty_like(x)
        result[...] = np.fromiter(map(function, x.ravel().tolist()), FLOAT64).reshape(x.shape)
        return result

    return on_array


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:  # A pole, whose side is known only at zero.
        return math.nan if x else math.copysign(math.inf, x)


def _gammaln(x: float) -> float:
    try:
        return x if math.isinf(x) else math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


def _logit(p: NDArray) -> NDArray:
    log_odds: NDArray = np.where(p < 0.25, np.log(p / (1 - p)), np.log1p((p + p - 1) / (1 - p)))
    return log_odds


def _xlogy(x: NDArray, y: NDArray) -> NDArray:
    product: NDArray = np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y))
    return product


erf = SpecialFunction(ops.ERF, _each(math.erf))
erfc = SpecialFunction(ops.ERFC, _each(math.erfc))
gamma = SpecialFunction(ops.GAMMA, _each(_gamma))
gammaln = SpecialFunction(ops.GAMMALN, _each(_gammaln))
expit = SpecialFunction(ops.EXPIT, lambda x: 1 / (1 + np.exp(-x)))
logit = SpecialFunction(ops.LOGIT, _logit)
ndtr = SpecialFunction(ops.NDTR, _each(lambda x: 0.5 * math.erfc(-x * math.sqrt(0.5))))
xlogy = SpecialFunction(ops.XLOGY, _xlogy, nin=2)
