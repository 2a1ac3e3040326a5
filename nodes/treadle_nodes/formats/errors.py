"""How reading and writing fail."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from treadle import TreadleError
from treadle_ogn import GraphError

_LFS_POINTER = b"version https://git-lfs"


class FileError(TreadleError):
    """A file cannot be read or written. The message names the file, the place in it and the cause."""


class Unfit(Exception):
    """What is wrong with some data, and where in its file. Whoever knows the file's name makes it a `FileError`."""

    def __init__(self, cause: str, where: str = "") -> None:
        super().__init__(cause)
        self.where = where


@contextmanager
def file_errors(verb: str, path: Path) -> Iterator[None]:
    """Raise whatever goes wrong with a file as a `FileError` that names it."""
    try:
        yield
    except Unfit as unfit:
        raise FileError(f"cannot {verb} {path}{', ' if unfit.where else ''}{unfit.where}: {unfit}") from None
    except ValueError as error:  # How a plug-in refuses.
        raise FileError(f"cannot {verb} {path}: {error}") from None
    except OSError as error:
        reason = error.strerror or str(error)
        raise FileError(f"cannot {verb} {path}: {reason[:1].lower()}{reason[1:]}") from None
    except MemoryError:
        raise FileError(f"cannot {verb} {path}: there is not enough memory") from None


@contextmanager
def geometry_errors(where: str = "") -> Iterator[None]:
    """Raise what the geometry model refuses as `Unfit`."""
    try:
        yield
    except GraphError as error:
        raise Unfit(error.message, where) from None


def check_has_content(path: Path) -> None:
    if "\0" in str(path):
        raise Unfit("its name holds a null character")
    if not stat.S_ISREG(path.stat().st_mode):  # a pipe or a device might never end
        raise Unfit("it is a folder" if path.is_dir() else "it is not a regular file")
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if not start:
        raise Unfit("the file is empty")
    if start == _LFS_POINTER:
        raise Unfit("it is a Git LFS pointer; fetch the real file with 'git lfs pull'")
