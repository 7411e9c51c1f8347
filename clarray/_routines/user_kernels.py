"""`clarray.kernel`: ufuncs from OpenCL C expressions."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from clarray._codegen import c_text
from clarray._codegen.dialect import scalar_type
from clarray._codegen.user_code import UserCode
from clarray._core import elementwise, ufunc_calls
from clarray._core.array import ClArray
from clarray._core.dequantizing import call_on_values, has_quantized
from clarray._core.functions import common_dtype
from clarray._core.shell import SCALAR_TYPES, NoKernel, Shell
from clarray._core.user_functions import UserFunction, can_cast, user_function
from clarray._dtypes import BOOL, FLOAT16, SUPPORTED, DType, checked
from clarray._runtime.device import Device
from clarray._runtime.errors import BuildError

__all__ = ["BuildError", "Kernel", "kernel"]

_C_TYPES: dict[str, DType | None] = {"T": None, "bool": BOOL} | {
    scalar_type(dtype): dtype for dtype in SUPPORTED if dtype.kind in "iuf" and dtype != FLOAT16
}
_PARAMETER = re.compile(r"\s*(?:(\w+)\s+)?([A-Za-z_]\w*)\s*", re.ASCII)
# NumPy's iterator takes 32 operands in its oldest supported version, a mask and a result included.
_MAX_PARAMETERS = 30


def kernel(
    expression: str,
    parameters: str | Sequence[str],
    *,
    dtypes: Any = (np.float32, np.float64),
    out_dtype: Any = None,
    preamble: str = "",
    name: str = "kernel",
) -> "Kernel":
    """Make a ufunc that gives the value of a scalar OpenCL C expression for each element.

    `parameters` names the operands, as in `"x, y, int n"`. Those without a C type have the type
    `T`, which each call picks from `dtypes`. The result has the dtype `out_dtype`, or else `T`.
    `preamble` may define functions, constants, types and macros. The first call with each `T`
    builds the code, and raises `BuildError` if the compiler refuses it.
    """
    for title, text in {"expression": expression, "preamble": preamble, "name": name}.items():
        if not isinstance(text, str):
            raise TypeError(f"{title} must be a str, not {type(text).__name__}")
    words = c_text.tokens(expression)
    if not words or {";", "#"}.intersection(words):
        raise ValueError(f"{expression!r} is not one expression: put statements in the preamble")
    if {"kernel", "__kernel"}.intersection(c_text.tokens(preamble)):
        raise ValueError("the preamble may define helper functions, but no kernel")
    choices = tuple(map(_real, dtypes if isinstance(dtypes, list | tuple) else [dtypes]))
    if not choices:
        raise ValueError("dtypes must hold at least one dtype")
    result = None if out_dtype is None else _real(out_dtype)
    return Kernel(name, expression, preamble, _parsed(parameters), choices, result)


class Kernel:
    """What `clarray.kernel` returns. It is called as a ufunc is."""

    nout = 1

    def __init__(
        self,
        name: str,
        expression: str,
        preamble: str,
        parameters: dict[str, DType | None],
        dtypes: tuple[DType, ...],
        out_dtype: DType | None,
    ) -> None:
        self.__name__, self.nin = name, len(parameters)
        self.expression, self.preamble = expression, preamble
        self._parameters, self._dtypes, self._out_dtype = parameters, dtypes, out_dtype

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        where: Any = True,
        dtype: Any = None,
        casting: str = "same_kind",
        order: str = "K",
    ) -> Any:
        if len(args) == self.nin + 1 and out is None:
            args, out = args[:-1], args[-1]
        if len(args) != self.nin:
            raise TypeError(f"{self.__name__}() takes {self.nin} inputs, and at most one output")
        (out,) = out if type(out) is tuple else (out,)
        keywords = {"where": where, "casting": casting, "order": order}
        if has_quantized((*args, out)):
            return call_on_values(self, args, {"out": out, "dtype": dtype, **keywords})

        inputs = [
            x if isinstance(x, Shell) or type(x) in SCALAR_TYPES else np.asanyarray(x) for x in args
        ]
        is_guarded = where is not True
        if is_guarded:  # The code must not run where it is left out: it might never end there.
            inputs.append(
                where if isinstance(where, Shell | np.ndarray) else np.asarray(where, bool)
            )
        device = elementwise.device_of([x.handle for x in (*inputs, out) if isinstance(x, Shell)])
        given: Any = tuple(
            BOOL if type(x) is bool else getattr(x, "dtype", type(x)) for x in inputs
        )
        wanted = None if dtype is None else np.dtype(dtype)
        function = _function_for(self, given, wanted, is_guarded, device)
        try:
            (result,) = ufunc_calls.call(function, *inputs, out=(out,), **keywords)  # type: ignore[arg-type]
        except NoKernel:
            raise TypeError(
                f"{self.__name__} takes only plain arrays in native byte order"
            ) from None
        return ClArray._wrap_result(result) if out is None else out

    def _code(self, given: tuple[Any, ...], wanted: DType | None, is_guarded: bool) -> UserCode:
        offered = self._dtypes if self._out_dtype is None else (self._out_dtype,)
        if wanted is not None and wanted not in offered:
            raise TypeError(f"{self.__name__} gives {_either(offered)}, not {wanted}")
        is_named = wanted is not None and self._out_dtype is None
        generic = wanted if is_named and wanted is not None else self._generic_for(given)
        parameters = tuple(
            (name, generic if own is None else own) for name, own in self._parameters.items()
        )
        result = generic if self._out_dtype is None else self._out_dtype
        return UserCode(
            self.__name__, self.expression, self.preamble, parameters, generic, result, is_guarded
        )

    def _generic_for(self, given: tuple[Any, ...]) -> DType:
        """The operands' common dtype if it is on offer, or else the first that holds them all."""
        untyped = [each for each, own in zip(given, self._parameters.values()) if own is None]
        if untyped and (common := checked(common_dtype(untyped))) in self._dtypes:
            return common
        for dtype in self._dtypes:
            if all(can_cast(each, dtype, "safe") for each in untyped):
                return dtype
        raise TypeError(
            f"{self.__name__} computes in {_either(self._dtypes)}, which cannot hold "
            f"{common_dtype(untyped)}: cast the operands, or add to the kernel's dtypes"
        )

    def __repr__(self) -> str:
        return f"<clarray kernel {self.__name__}({', '.join(self._parameters)}): {self.expression}>"


@lru_cache(maxsize=1024)
def _function_for(
    owner: Kernel, given: tuple[Any, ...], wanted: DType | None, is_guarded: bool, device: Device
) -> UserFunction:
    return user_function(owner._code(given, wanted, is_guarded), device)


def _parsed(parameters: str | Sequence[str]) -> dict[str, DType | None]:
    """Each parameter's dtype, or None for T."""
    found: dict[str, DType | None] = {}
    for text in parameters.split(",") if isinstance(parameters, str) else parameters:
        match = _PARAMETER.fullmatch(text)
        if match is None or (match[1] or "T") not in _C_TYPES:
            types = ", ".join(sorted(_C_TYPES))
            raise ValueError(f"a parameter is a name, perhaps after one of {types}: not {text!r}")
        if match[2] in found:
            raise ValueError(f"there are two parameters named {match[2]}")
        found[match[2]] = _C_TYPES[match[1] or "T"]
    if not 1 <= len(found) <= _MAX_PARAMETERS:
        raise ValueError(f"a kernel has 1 to {_MAX_PARAMETERS} parameters, not {len(found)}")
    return found


def _real(dtype: Any) -> DType:
    if checked(dtype).kind == "c":
        raise TypeError(f"OpenCL C has no {np.dtype(dtype)}: pass x.real and x.imag")
    return checked(dtype)


def _either(dtypes: tuple[DType, ...]) -> str:
    return " or ".join(map(str, dtypes))
