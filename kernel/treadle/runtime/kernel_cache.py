"""What the compiler made of a kernel, kept between runs under a digest of its source and of the compiler's own.

Where there is no such key, the functions here do nothing. Machine code is then still found by its LLVM text.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import llvmlite
import numpy as np

from treadle.base import disk_cache
from treadle.base.compile_clock import compile_clock

T = TypeVar("T")

_started = time.time()
_checked_imports: dict[str, object] = {}


def _is_unchanged(file: str) -> bool:
    """Since this process started. Some file systems round times to two seconds."""
    try:
        status = os.stat(file)
    except OSError:
        return False
    return max(status.st_mtime, status.st_ctime) < _started - 2


@lru_cache(maxsize=1)
def _our_modules(count: int, latest: str) -> list[str]:
    return [name for name in list(sys.modules) if name.startswith("treadle.")]


def _imports_match_digest() -> bool:
    """The digest is taken once, and a module that is imported or reloaded later may come from a newer file."""
    modules = sys.modules.copy()
    for name in _our_modules(len(modules), next(reversed(modules))):
        if _checked_imports.get(name) is not (spec := getattr(modules.get(name), "__spec__", None)):
            if spec and spec.has_location and not _is_unchanged(spec.origin):
                return False
            _checked_imports[name] = spec
    return True


@cache
def _compiler_digest() -> str | None:
    """None if its files may not be the ones that this process imported."""
    digest = hashlib.sha256(repr((sys.version, llvmlite.__version__, np.__version__)).encode())
    folders = os.walk(Path(__file__).parents[1])
    paths = sorted(os.path.join(folder, name) for folder, _, names in folders for name in names if name.endswith(".py"))
    with contextlib.suppress(OSError):
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                digest.update(b"\0".join((os.fsencode(path), file.read(), b"")))
        if paths and all(map(_is_unchanged, paths)):
            return digest.hexdigest()
    return None


def key_of(source_digest: str) -> str | None:
    compiler = _compiler_digest()
    return compiler and disk_cache.key_of(compiler, source_digest)


def key_of_part(key: str | None, name: object) -> str | None:
    return key and disk_cache.key_of(key, repr(name))


def fetch(key: str | None) -> Any:
    if key and (stored := disk_cache.fetch(key)):
        with contextlib.suppress(KeyError):  # It names an entry that is gone, or geometry that is not imported yet.
            return pickle.loads(stored)
    return None


def store(key: str | None, found: object) -> None:
    if key and _imports_match_digest():
        disk_cache.store(key, pickle.dumps(found))


def kept(key: str | None, make: Callable[[], T]) -> T:
    """Something that is made only once, for all runs."""
    with compile_clock.running():
        found: T | None = fetch(key)
        if found is None:
            found = make()
            store(key, found)
    return found
