"""Files that appear whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from treadle_nodes.formats.geometry import Unfit, file_errors


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A place to write, whose file replaces `path` if the block ends well and vanishes if it does not."""
    target = Path(os.path.realpath(path))  # through a link, as an ordinary write would go
    if target.exists():
        if not target.is_file():
            raise Unfit("it is a folder" if target.is_dir() else "it is not a regular file")
        if not os.access(target, os.W_OK):
            raise Unfit("the file is read-only")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise Unfit(f"{path.parent} is a file, not a folder") from None
    # A folder of its own also catches the temporary files that USD makes beside the one it writes.
    with tempfile.TemporaryDirectory(prefix=".treadle-", dir=target.parent, ignore_cleanup_errors=True) as folder:
        draft = Path(folder, "draft" + path.suffix.lower())
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Replace a file in one step, or raise `FileError`."""
    with file_errors("write", path), staged(path) as draft:
        draft.write_bytes(content)


def remove_drafts(folder: Path) -> None:
    """Clear away what writers that were killed left in a folder and below it. Nothing may be writing there."""
    for draft in list(folder.rglob(".treadle-*")):
        shutil.rmtree(draft, ignore_errors=True)
