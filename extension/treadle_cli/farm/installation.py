"""Which Treadle a process runs, so that a farm never mixes the results of two."""

from __future__ import annotations

import hashlib
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata, util
from pathlib import Path

_PACKAGES = ("treadle", "treadle_ogn", "treadle_nodes", "treadle_cli")


@cache
def installation() -> str:
    """Two checkouts share a version number, so a digest of the code is part of it."""
    digest, version = hashlib.sha256(), "of no version"
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("treadle")
    for package in _PACKAGES:
        spec = util.find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        files = [file for file in folder.rglob("*") if file.suffix in (".py", ".ogn", ".ll")]
        for name in sorted(file.relative_to(folder).as_posix() for file in files):
            digest.update(name.encode() + (folder / name).read_bytes().replace(b"\r\n", b"\n"))
    return f"Treadle {version} (code {digest.hexdigest()[:10]}) on Python {sys.version_info[0]}.{sys.version_info[1]}"
