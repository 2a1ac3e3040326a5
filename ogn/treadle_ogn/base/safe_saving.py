"""Writing a graph's file without losing what someone else has put there."""

import hashlib
import itertools
import os
import shutil
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from treadle.hosting import locked, replacing
from treadle_ogn.base.errors import FileChangedError, GraphError
from treadle_ogn.base.text_files import read_text, write_errors


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def same_file(one: Path, other: Path | None) -> bool:
    with suppress(OSError, ValueError):
        return other is not None and os.path.samefile(one, other)
    return False


def unused_name(path: Path, label: str) -> Path:
    """A name such as `shot.label-2.treadle`, beside `path`."""
    names = (path.with_name(f"{path.stem}.{label}-{number}{path.suffix}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def save_text(path: Path, text: str, expected: str | None, *, force: bool = False) -> Path | None:
    """Replace the file, if it holds the text whose digest is `expected`, or nothing that would be lost.

    Other contents raise FileChangedError. With `force` or no `expected` they go to a backup, which is returned.
    """
    with write_errors(path), _turn_to_write(path), replacing(path) as draft:
        draft.write_bytes(text.encode())
        if not _holds_other_work(path, {expected, digest(text)}):
            return None
        if expected is not None and not force:
            hint = "save under another name, or with force=True, which keeps the other version as a backup"
            raise FileChangedError("the file has changed since it was opened or saved", hint=hint, file=path)
        return Path(shutil.copy(path, unused_name(path, "backup")))


def _turn_to_write(path: Path) -> AbstractContextManager[None]:
    file = Path(os.path.realpath(path))
    if (file.exists() and not file.is_file()) or not file.parent.is_dir():  # Writing says what is wrong.
        return nullcontext()
    return locked(file.with_name(f".{digest(file.name.lower())[:16]}.lock"))


def _holds_other_work(path: Path, known: set[str | None]) -> bool:
    try:
        text = read_text(path)
    except GraphError:
        return path.exists()
    return bool(text.strip()) and digest(text) not in known
