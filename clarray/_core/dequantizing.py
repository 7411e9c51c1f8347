"""Lets any function take quantized arrays, by giving it their values."""

from collections.abc import Callable, Iterable
from typing import Any

from clarray._core.nested import leaves, map_leaves
from clarray._core.shell import Shell


def has_quantized(values: Iterable[Any]) -> bool:
    for value in values:
        if isinstance(value, Shell):
            if value.is_quantized:
                return True
        elif type(value) in (list, tuple) and has_quantized(value):
            return True
    return False


def call_on_values(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], may_write_any: bool = False
) -> Any:
    """Call it with float32 arrays in their place, and quantize again what it wrote.

    Unless it `may_write_any`, or returns None, it writes only what it returns, as with `out`.
    """
    arrays: dict[int, Any] = {id(x): x for x in leaves((args, kwargs)) if has_quantized([x])}
    values = {key: array.dequantize() for key, array in arrays.items()}
    for key, array in arrays.items():
        values[key].handle.writeable = array.handle.writeable
    new_args, new_kwargs = map_leaves(lambda x: values.get(id(x), x), (args, kwargs))
    result = function(*new_args, **new_kwargs)

    if may_write_any or result is None:
        written = [key for key in arrays if (values[key] != arrays[key]).any()]
    else:
        outputs = leaves(result)
        written = [key for key in arrays if any(values[key] is each for each in outputs)]
    for key in written:
        if arrays[key].handle.writeable:
            arrays[key][...] = values[key]

    def restored(each: Any) -> Any:
        for key, array in arrays.items():
            if each is values[key]:
                return array
            if isinstance(each, Shell) and each.handle.root is values[key].handle.root:
                return array._view_like(each, values[key])
        return each

    return map_leaves(restored, result)
