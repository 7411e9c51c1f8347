"""Reaching the arrays inside nested arguments and results."""

import operator
from collections import deque
from collections.abc import Callable
from typing import Any

_CONTAINERS = (list, tuple, dict, deque)


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: map_leaves(change, item) for key, item in value.items()}
    if not (isinstance(value, _CONTAINERS) and _is_sequence(value)):
        return change(value)
    items = [map_leaves(change, item) for item in value]
    if all(map(operator.is_, items, value)):
        return value  # The function may mean to change it, as `shuffle` does.
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def leaves(value: Any) -> list[Any]:
    if not (type(value) is dict or _is_sequence(value)):
        return [value]
    found: list[Any] = []
    for item in value.values() if type(value) is dict else value:
        found += leaves(item) if isinstance(item, _CONTAINERS) else (item,)
    return found


def _is_sequence(value: Any) -> bool:
    is_named = isinstance(value, tuple) and hasattr(value, "_make")  # As `svd` returns.
    return is_named or type(value) in (list, tuple, deque)
