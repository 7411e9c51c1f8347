"""Reaching the arrays inside nested arguments and results."""

import operator
from collections import deque
from collections.abc import Callable
from typing import Any


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: map_leaves(change, item) for key, item in value.items()}
    is_named = isinstance(value, tuple) and hasattr(value, "_make")  # As `svd` returns.
    if not is_named and type(value) not in (list, tuple, deque):
        return change(value)
    items = [map_leaves(change, item) for item in value]
    if all(map(operator.is_, items, value)):
        return value  # The function may mean to change it, as `shuffle` does.
    return value._make(items) if is_named else type(value)(items)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, value)
    return found
