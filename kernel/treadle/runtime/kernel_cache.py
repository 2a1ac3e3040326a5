"""Keeping whole compiled kernels between runs: those that depend only on their package's files, or their own text.

Any other kernel is found in the cache by its LLVM text, and so must first be translated, which is most of a start.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from treadle.base import disk_cache
from treadle.types.patterns import ArrayType

TEXT = ""
LEAST_TEXT_COST = 400
"""Shorter code in text is translated about as quickly as it could be stored, which would slow every edit."""

_started = time.time()
_folders = {"treadle": Path(__file__).parents[1]}
_uses: dict[str, Sequence[str]] = {}
_checked_imports: dict[str, object] = {}


def seal(package: str, folder: Path, uses: Sequence[str] = ()) -> None:
    """Promise that a package's top-level kernels see only what it, Treadle and the sealed packages it `uses` define."""
    _folders[package], _uses[package] = folder, uses


def sealed_name(function: Any) -> tuple[str, str] | None:
    """The package of a sealed kernel's function, and a name that no other has."""
    package, code = str(getattr(function, "__module__", "")).partition(".")[0], getattr(function, "__code__", None)
    if package not in _folders or code is None or "<locals>" in function.__qualname__:
        return None
    if not code.co_filename.startswith(str(_folders[package])):
        return None
    return package, f"{code.co_filename}:{code.co_firstlineno}"


def name_in_text(text: str, line: int) -> tuple[str, str]:
    """The same, for a kernel in text that is parsed and never executed."""
    return TEXT, f"{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()}:{line}"


def _is_unchanged(file: str | Path) -> bool:
    """Since this process started. Some file systems round times to two seconds."""
    try:
        status = os.stat(file)
    except OSError:
        return False
    return max(status.st_mtime, status.st_ctime) < _started - 2


def _is_as_imported(package: str) -> bool:
    return all(map(_is_unchanged, _folders[package].rglob("*.py")))


def _imports_match_digests() -> bool:
    """A digest is taken once, and a module that is imported or reloaded later may come from a newer file."""
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] in _folders and _checked_imports.get(name) is not (
            spec := getattr(module, "__spec__", None)
        ):
            if spec and spec.has_location and not _is_unchanged(spec.origin):
                return False
            _checked_imports[name] = spec
    return True


@cache
def _digest(package: str) -> str | None:
    digest = hashlib.sha256()
    with contextlib.suppress(OSError):
        for path in sorted(_folders[package].rglob("*.py")):
            digest.update(b"\0".join((os.fsencode(path), path.read_bytes(), b"")))
        if _is_as_imported(package):
            return digest.hexdigest()
    return None


def _spelling(kind: Any) -> str | None:
    """None for a struct that `make_struct` did not make, since it may have methods."""
    if isinstance(kind, type) and "_read_only_" in vars(kind):
        members = {name: _spelling(member) for name, member in vars(kind)["_members_"].items()}
        return None if None in members.values() else f"{kind.__name__} {vars(kind)['_read_only_']} {members}"
    if isinstance(kind, ArrayType):
        element = _spelling(kind.dtype)
        return element and f"{kind.form} {kind.ndim} {sorted(map(str, kind.traits))} of {element}"
    return f"{kind.__name__} {kind._shape_} {kind._scalar_.__name__}" if hasattr(kind, "_scalar_") else None


def key_of(name: tuple[str, str], open_types: Sequence[Any], variant: object) -> str | None:
    """`open_types` are those of the arguments that the kernel's annotations do not settle."""
    packages = ("treadle", name[0] or "treadle", *_uses.get(name[0], ()))
    parts = [*map(_digest, packages), *map(_spelling, open_types)]
    if None in parts or not _imports_match_digests():
        return None
    versions = sys.version, llvmlite.__version__, np.__version__
    return disk_cache.key_of(name[1], repr(variant), *versions, *map(str, parts))


def fetch(key: str) -> Any:
    if stored := disk_cache.fetch(key):
        with contextlib.suppress(KeyError):  # It names a kind of geometry whose module is not imported yet.
            return pickle.loads(stored)
    return None


def store(key: str, found: object) -> None:
    if all(map(_is_as_imported, list(_folders))):
        disk_cache.store(key, pickle.dumps(found))
