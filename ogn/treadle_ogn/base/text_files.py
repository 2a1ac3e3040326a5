"""Finding and reading text files as people really save them, and writing them whole or not at all."""

import json
import os
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from treadle.hosting import replace_file
from treadle_ogn.base.errors import GraphError

MAX_FILE_BYTES = 64 * 2**20


def resolve_path(folder: Path, text: str) -> Path:
    """The file that a path in a graph means."""
    file = folder / os.path.expanduser(text)
    if "\\" in text and not os.path.lexists(file):  # The graph was saved on Windows.
        return folder / text.replace("\\", "/")
    return file


def read_text(path: Path) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, with Unix line ends and no byte-order mark."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise GraphError("this is a folder or a device, not a file", file=path)
        with path.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size > MAX_FILE_BYTES:
                raise GraphError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", file=path)
            data = stream.read()
    except (OSError, ValueError) as error:
        raise GraphError(f"cannot read the file: {_reason(error)}", file=path) from None
    try:
        return plain_lines(decode(data))
    except UnicodeDecodeError as error:
        line = plain_lines(error.object[: error.start].decode(error.encoding)).count("\n") + 1
        message = f"line {line} is not valid {error.encoding.upper()}"
        raise GraphError(message, hint="save it as UTF-8", file=path) from None


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    # Like JSON, all our formats begin in ASCII, which settles the encoding. A statistical detector would only guess.
    return data.decode(json.detect_encoding(data), errors)


def plain_lines(text: str) -> str:
    """`text` with Unix line ends, and without the marks that some editors put at either end."""
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def syntax_hint(text: str, line: int, column: int) -> str | None:
    """Names the character at a syntax error if it is hard to see, as a no-break space or a curly quote is."""
    character = "".join(text.split("\n")[line - 1 : line])[column - 1 : column]
    if not text.strip():
        return "the file is empty"
    if not character or (character.isascii() and character.isprintable()):
        return None
    return f"the character there is U+{ord(character):04X}, {unicodedata.name(character, 'a control code').lower()}"


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step, keeping its permissions and any link to it."""
    with write_errors(path):
        replace_file(path, text.encode())


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GraphError(f"cannot write the file: {_reason(error)}", file=path) from None


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()


def relative_names(files: Iterable[Path], folder: Path) -> list[str]:
    """Paths as a graph in this folder would spell them."""
    names = set()
    for file in files:
        try:
            names.add(Path(os.path.relpath(file, folder)).as_posix())
        except ValueError:  # On another Windows drive.
            names.add(file.as_posix())
    return sorted(names)
