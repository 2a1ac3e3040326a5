"""Files that appear whole or not at all."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from treadle.hosting import replacing
from treadle_nodes.formats.errors import Unfit, file_errors

_written_here: deque[tuple[int, ...]] = deque(maxlen=64)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """As `replacing`, but it makes the file's folder."""
    try:
        Path(os.path.realpath(path)).parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise Unfit(f"{path.parent} is a file, not a folder") from None
    with replacing(path) as draft:
        yield draft
    _written_here.append(_stamp(path))


def was_written_here(path: Path) -> bool:
    """Whether this process has lately written a file, which then need not be looked into."""
    return _stamp(path) in _written_here


def _stamp(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Replace a file in one step, or raise `FileError`."""
    with file_errors("write", path), staged(path) as draft:
        draft.write_bytes(content)
