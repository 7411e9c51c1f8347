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


def call_on_values(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call it with float32 arrays in their place, and quantize again what it may have written."""
    quantized: list[Any] = [x for x in leaves((args, kwargs)) if has_quantized([x])]
    values = {id(array): array.dequantize() for array in quantized}
    for array in quantized:
        values[id(array)].handle.writeable = array.handle.writeable
    new_args, new_kwargs = map_leaves(lambda x: values.get(id(x), x), (args, kwargs))
    result = function(*new_args, **new_kwargs)

    # NumPy's functions return their `out`, and those that change their first argument return None.
    results = leaves(result)
    written = list(args[:1]) if result is None else []
    written += [x for x in quantized if any(each is values[id(x)] for each in results)]
    for array in written:
        if id(array) in values and array.handle.writeable:
            array[...] = values[id(array)]
    originals = {id(values[id(array)]): array for array in quantized}
    for each in results:
        if isinstance(each, Shell) and id(each.base) in originals:
            each.handle.writeable = False  # A write to this view would never reach the codes.
    return map_leaves(lambda x: originals.get(id(x), x), result)
