"""Sparing Python's garbage collector from searching the whole heap again and again while a large graph first runs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**30 + 1


@contextmanager
def full_collections_postponed() -> Iterator[None]:
    """Young objects are still collected. Of several threads, the first to come puts the threshold back."""
    young, middle, oldest = gc.get_threshold()
    if oldest == _NEVER:
        yield
        return
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        young, middle, now = gc.get_threshold()
        gc.set_threshold(young, middle, oldest if now == _NEVER else now)
