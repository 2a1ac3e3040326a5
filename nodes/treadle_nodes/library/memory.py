"""What a node keeps between its runs."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from treadle_ogn import Context

_remembered: WeakKeyDictionary[Context, dict[str, tuple[object, object, Any]]] = WeakKeyDictionary()

T = TypeVar("T")


def remembered(
    context: Context, label: str, sources: tuple[object, ...], make: Callable[[], T], settings: object = None
) -> T:
    """What `make` gave when this node last ran, if `sources` are the very same objects and `settings` are equal.

    Holding the sources keeps the engine from reusing their memory, so the same object has the same content.
    """
    memory, key = _remembered.setdefault(context, {}), (context.device, settings, *map(id, sources))
    if label not in memory or memory[label][0] != key:
        memory[label] = key, sources, make()
    result: T = memory[label][2]
    return result
