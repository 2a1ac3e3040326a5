"""Locks in a process that forks. A child has only the thread that forked, so no other may have left one held."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property


def hold_while_forking(acquire: Callable[[], object], release: Callable[[], object]) -> None:
    """Make a fork wait for a lock. Those given later are taken first, so give the innermost first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=acquire, after_in_parent=release, after_in_child=release)


def _renew_property_locks() -> None:
    """Python 3.11 keeps a lock for each cached property, which all instances of its class share."""
    modules = [module for name, module in sys.modules.items() if name.startswith("treadle") and module]
    for kind in {each for module in modules for each in vars(module).values() if isinstance(each, type)}:
        for member in vars(kind).values():
            if isinstance(member, cached_property):
                member.lock = threading.RLock()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork") and sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_renew_property_locks)
