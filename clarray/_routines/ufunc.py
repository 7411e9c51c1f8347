"""clarray's ufunc objects."""

from typing import Any

import numpy as np

from clarray._core.array import ClArray
from clarray._core.operators import apply_plainly
from clarray._core.ufunc_calls import dispatch


class Ufunc:
    """One of NumPy's ufuncs, giving ClArrays whatever its operands are."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc, self.nin = ufunc, ufunc.nin
        self.__name__ = ufunc.__name__
        self.__doc__ = ufunc.__doc__
        self.__module__ = "clarray"

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        nin = self.nin
        if len(args) != nin:
            if not nin < len(args) <= self._ufunc.nargs or "out" in keywords:
                raise TypeError(f"{self.__name__}() takes {nin} inputs, and each output only once")
            outs = args[nin:] + (None,) * (self._ufunc.nargs - len(args))
            args, keywords["out"] = args[:nin], outs
        if not keywords and (result := apply_plainly(self._ufunc, args)) is not None:
            return result
        return self._run("__call__", args, keywords)

    def reduce(self, array: Any, *args: Any, **keywords: Any) -> Any:
        names = ("axis", "dtype", "out", "keepdims", "initial", "where")
        return self._run("reduce", (array,), _by_name(names, args, keywords))

    def outer(self, left: Any, right: Any, /, **keywords: Any) -> Any:
        return self._run("outer", (left, right), keywords)

    def accumulate(self, array: Any, *args: Any, **keywords: Any) -> Any:
        return self._run("accumulate", (array,), _by_name(("axis", "dtype", "out"), args, keywords))

    def reduceat(self, array: Any, indices: Any, *args: Any, **keywords: Any) -> Any:
        keywords = _by_name(("axis", "dtype", "out"), args, keywords)
        return self._run("reduceat", (array, indices), keywords)

    def at(self, array: Any, /, *args: Any) -> None:
        self._run("at", (array, *args), {})

    def _run(self, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        out = keywords.pop("out", None)
        if out is ...:  # Asks for arrays, even where they are 0-d.
            results = self._run(method, inputs, keywords)
            return tuple(x[...] for x in results) if type(results) is tuple else results[...]
        if out is not None:
            if self._ufunc.nout > 1 and not isinstance(out, tuple):
                raise TypeError(f"{self.__name__} has several outputs, so out must be a tuple")
            keywords["out"] = out if isinstance(out, tuple) else (out,)
            if len(keywords["out"]) != self._ufunc.nout:
                raise ValueError(f"out must have one entry for each output of {self.__name__}")
        return dispatch(ClArray, self._ufunc, method, inputs, keywords)

    def __getattr__(self, name: str) -> Any:
        """`nout`, `types`, `identity` and the like are NumPy's."""
        return getattr(self._ufunc, name)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<clarray ufunc {self.__name__!r}>"


def _by_name(
    names: tuple[str, ...], args: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    if len(args) > len(names) or not keywords.keys().isdisjoint(names[: len(args)]):
        raise TypeError(f"the optional arguments are {', '.join(names)}, each at most once")
    return dict(zip(names, args), **keywords)
