"""Lists of lists, as users give them. One may hold itself, and then has no bottom."""

from collections.abc import Callable
from typing import Any

import numpy as np

MOST_DEPTH = 32


def check_depth(depth: int) -> None:
    if depth >= MOST_DEPTH:
        raise ValueError(f"this list holds itself, or is nested more than {MOST_DEPTH} deep")


def first_item(data: Any, depth: int = 0) -> Any:
    if not (isinstance(data, list | tuple) and data):
        return data
    check_depth(depth)
    return first_item(data[0], depth + 1)


def map_items(data: Any, convert: Callable[[Any], Any], depth: int = 0) -> Any:
    if not isinstance(data, list | tuple):
        return convert(data)
    check_depth(depth)
    return [map_items(item, convert, depth + 1) for item in data]


def as_numpy(data: Any, dtype: Any = None) -> np.ndarray[Any, Any]:
    """`np.asarray`, which looks as deep as the first item lies, and so never finishes a list of itself twice."""
    first_item(data)
    return np.asarray(data, dtype)
