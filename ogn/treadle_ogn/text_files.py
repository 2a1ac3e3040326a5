"""Finding and reading text files as people really save them, and writing them whole or not at all."""

import codecs
import os
import stat
import unicodedata
from pathlib import Path

from treadle.hosting import replace_file
from treadle_ogn.errors import GraphError

MAX_FILE_BYTES = 64 * 2**20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    encoding = _encoding(data)
    try:
        return plain_lines(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GraphError(f"line {line} is not valid {encoding.upper()}", hint="save it as UTF-8", file=path) from None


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
    try:
        replace_file(path, text.encode())
    except OSError as error:
        raise GraphError(f"cannot write the file: {_reason(error)}", file=path) from None


def marked_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, if the data starts with that byte-order mark."""
    return next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)


def _encoding(data: bytes) -> str:
    if encoding := marked_encoding(data):
        return encoding
    # These formats all begin in ASCII, so a zero byte gives away UTF-16 that has no mark.
    return "utf-16-le" if data[1:2] == b"\0" else "utf-16-be" if data[:1] == b"\0" else "utf-8"


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
