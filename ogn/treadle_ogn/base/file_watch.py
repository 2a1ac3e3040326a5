"""Noticing that a file has changed since a node read it."""

import hashlib
import os
import stat
import time
from pathlib import Path

_LARGEST_HASHED = 2**20
_SECOND = 10**9


class FileStamp:
    """A file's state, or its absence.

    Two writes within one tick of the file system's clock leave the same times, so a small file is also compared by
    content until that tick is surely over.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._status = self._read_status()
        self._settles = 0
        self._digest: bytes | None = None
        if self._status:
            mode, size, modified = self._status[:3]
            self._settles = modified + (_SECOND // 20 if modified % _SECOND else 2 * _SECOND)
            if stat.S_ISREG(mode) and size <= _LARGEST_HASHED and time.time_ns() < self._settles:
                self._digest = self._read_digest()

    def changed(self) -> bool:
        if self._read_status() != self._status:
            return True
        if self._digest is not None:
            settled = time.time_ns() >= self._settles
            if self._read_digest() != self._digest:
                return True
            if settled:
                self._digest = None
        return False

    def _read_status(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino

    def _read_digest(self) -> bytes:
        try:
            return hashlib.sha256(self._path.read_bytes()).digest()
        except OSError:
            return b""


def file_digest(path: Path) -> str:
    try:
        if not path.is_file():
            return "absent"
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except (OSError, ValueError):
        return "unreadable"
