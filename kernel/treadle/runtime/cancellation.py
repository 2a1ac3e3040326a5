"""Stopping a launch from another thread."""

from __future__ import annotations

import ctypes
import threading
from typing import Self

from treadle.errors import Cancelled


class _Entered(threading.local):
    def __init__(self) -> None:
        self.tokens: list[Cancellation] = []


_entered = _Entered()


class Cancellation:
    """Inside `with token:`, this thread's launches raise `Cancelled` soon after any thread calls `cancel`."""

    def __init__(self) -> None:
        self._flag = ctypes.c_int64(0)

    def cancel(self) -> None:
        self._flag.value = 1

    @property
    def cancelled(self) -> bool:
        return bool(self._flag.value)

    def __enter__(self) -> Self:
        _entered.tokens.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.tokens.pop()


_NEVER = Cancellation()


def flag_address() -> int:
    """Where running code reads whether this thread's innermost token is cancelled."""
    tokens = _entered.tokens
    return ctypes.addressof((tokens[-1] if tokens else _NEVER)._flag)


def stop_compiling_if_cancelled() -> None:
    if _entered.tokens and _entered.tokens[-1].cancelled:
        raise Cancelled("the compile was cancelled")
