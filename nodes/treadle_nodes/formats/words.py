"""Text files split into words and read as numbers, whole columns at a time."""

from __future__ import annotations

import re

import numpy as np

from treadle_nodes.formats.columns import expand_runs, first_true
from treadle_nodes.formats.errors import Unfit
from treadle_ogn.base.text_files import decode
from treadle_ogn.geometry.arrays import Array

# Stands for a line break that a continuation has joined: a space to the parser, a new line in messages.
JOINED_BREAK = b"\v"

_BLOCK = 1 << 15
_LONGEST_INTEGER = 18
_LOWER_CASE = 0x20
_OLD_WINDOWS_NUMBER = re.compile(rb"([-+]?)1\.#(INF|IND|QNAN|SNAN|IO|QO|J|R)0*(e[-+]0+)?", re.IGNORECASE)


def plain_text(data: bytes) -> bytes:
    """Unicode text as `plain_lines` of UTF-8. Names and comments in an old code page stay as they are."""
    try:
        return plain_lines(decode(data, "surrogateescape").encode(errors="surrogateescape"))
    except UnicodeDecodeError as error:
        raise Unfit(f"the {error.encoding.upper()} text is cut short or corrupt", f"byte {error.start}") from None


def plain_lines(data: bytes) -> bytes:
    """UTF-8 with lines that end in LF, and without the marks that editors leave."""
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.isascii():
        # Files that were joined end to end have marks inside; text pasted from a page has no-break spaces.
        data = data.replace("\ufeff".encode(), b"").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return data.removesuffix(b"\x1a")


def quoted(word: bytes) -> str:
    return repr(word[:40].decode(errors="replace") + ("..." if len(word) > 40 else ""))


class Words:
    """The words of a text. `starts` and `ends` are their offsets; `heads` and `widths` give each non-blank line."""

    def __init__(self, text: bytes, first_line: int = 1) -> None:
        self.text = b"\n" + text + b"\n"
        self.chars = np.frombuffer(self.text, np.uint8)
        self._first_line = first_line
        if (zero := self.text.find(0)) >= 0:
            raise self.error(zero, "binary data where text should be: the file is corrupt or in another format")
        blank = self.chars <= ord(" ")
        edges = np.flatnonzero(blank[1:] != blank[:-1])
        edges += 1
        offset_type = np.int32 if len(self.text) < 2**30 else np.int64
        self.starts: Array = edges[0::2].astype(offset_type)
        self.ends: Array = edges[1::2].astype(offset_type)
        after_breaks = np.searchsorted(self.starts, np.flatnonzero(self.chars == ord("\n")).astype(offset_type))
        widths = np.diff(after_breaks)
        self.heads: Array = after_breaks[:-1][widths > 0]
        self.widths: Array = widths[widths > 0]
        self._initials = self.chars[self.starts[self.heads]] | _LOWER_CASE

    def place(self, offset: int) -> str:
        breaks = self.text.count(b"\n", 1, offset) + self.text.count(JOINED_BREAK, 0, offset)
        return f"line {self._first_line + breaks}"

    def error(self, offset: int, cause: str) -> Unfit:
        return Unfit(cause, self.place(offset))

    def error_at_word(self, word: int, cause: str) -> Unfit:
        return self.error(self.starts[word], cause)

    def word(self, index: int) -> bytes:
        return self.text[self.starts[index] : self.ends[index]]

    def lines_starting(self, keyword: bytes) -> Array:
        """Which lines (as indices into `heads`) have this lower-case keyword first, in either case."""
        lines = np.flatnonzero(self._initials == keyword[0])
        lines = lines[self.ends[self.heads[lines]] - self.starts[self.heads[lines]] == len(keyword)]
        for position, letter in enumerate(keyword[1:], 1):
            lines = lines[self.chars[self.starts[self.heads[lines]] + position] | _LOWER_CASE == letter]
        return np.asarray(lines)

    def floats(self, words: Array) -> Array:
        """The words with these indices as float64, in the same shape."""
        flat = words.ravel()
        numbers = np.empty(len(flat))
        for start in range(0, len(flat), _BLOCK):
            numbers[start : start + _BLOCK] = self._float_block(flat[start : start + _BLOCK])
        return numbers.reshape(words.shape)

    def _float_block(self, words: Array) -> Array:
        starts = self.starts[words]
        text = self.chars[expand_runs(starts, self.ends[words] - starts + 1)].tobytes()
        try:
            # Older NumPy stops at a bad word without raising; the extra 0 shows whether it reached the end.
            numbers = np.fromstring(text + b"0", sep=" ")
        except (ValueError, DeprecationWarning):
            numbers = np.zeros(0)
        if len(numbers) == len(words) + 1:
            return numbers[:-1]
        return np.array([self._float(word) for word in words])

    def _float(self, index: int) -> float:
        word = self.word(index)
        if special := _OLD_WINDOWS_NUMBER.fullmatch(word):
            return float(special[1] + (b"inf" if special[2].upper() in (b"INF", b"J") else b"nan"))
        try:
            return float(word.replace(b"_", b"?"))
        except ValueError:
            hint = "; write decimals with a point, and put only spaces between numbers" if b"," in word else ""
            raise self.error_at_word(index, f"{quoted(word)} is not a number{hint}") from None

    def integers(self, starts: Array, ends: Array) -> Array:
        """The integers that lie between these offsets, which may be parts of words."""
        signs = self.chars[starts]
        negative = signs == ord("-")
        first_digits = starts + (negative | (signs == ord("+")))
        lengths = ends - first_digits
        bad = (lengths <= 0) | (lengths > _LONGEST_INTEGER)
        numbers = np.zeros(len(starts), np.int64)
        for place in range(min(lengths.max(initial=0), _LONGEST_INTEGER), 0, -1):
            digits = self.chars.take(ends - place, mode="clip") - np.uint8(ord("0"))
            digits *= lengths >= place
            bad |= digits > 9
            numbers *= 10
            numbers += digits
        if (index := first_true(bad)) is not None:
            word = self.word(int(np.searchsorted(self.starts, starts[index], side="right")) - 1)
            raise self.error(starts[index], f"{quoted(word)} is not an index")
        np.negative(numbers, out=numbers, where=negative)
        return numbers
