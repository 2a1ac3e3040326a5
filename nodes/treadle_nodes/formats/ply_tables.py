"""The PLY container: a header, then tables of numbers and lists, as text or binary in either byte order."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from treadle_nodes.formats.columns import expand_runs, first_true, run_starts
from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.marks import MARK
from treadle_nodes.formats.words import Words, plain_lines, plain_text, quoted
from treadle_ogn.geometry.arrays import Array

_CLASSIC_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_TYPE_NAMES = {numpy_name: name for name, numpy_name in _CLASSIC_TYPES.items()}
_TYPES = _CLASSIC_TYPES | {name: name for name in (*_TYPE_NAMES, "int64", "uint64")}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_UNSIGNED_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_HEADER_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n|\Z)")


@dataclass
class Column:
    """One property. A list property has its rows' values end to end, and their `lengths`."""

    values: Array
    lengths: Array | None = None


@dataclass
class Table:
    """One element of the file. `place` says where a row is, for messages."""

    rows: int
    columns: dict[str, Column]
    place: Callable[[int], str] = str


@dataclass
class _Property:
    dtype: np.dtype[Any]
    length_dtype: np.dtype[Any] | None


@dataclass
class _Element:
    name: str
    rows: int
    properties: dict[str, _Property] = field(default_factory=dict)

    def cut_short(self, rows: int, where: str) -> Unfit:
        return Unfit(f"the file is cut short: it has {rows} of its {self.rows} '{self.name}' rows", where)


def read_tables(data: bytes) -> dict[str, Table]:
    data = data if b"binary_" in data else plain_text(data)
    if plain_lines(data[:256]).lower().split()[:1] != [b"ply"]:
        raise Unfit("this is not a PLY file: it does not start with 'ply'", "line 1")
    end = _HEADER_END.search(data)
    header = plain_lines(data[: end.end()] if end else data).split(b"\n")
    if end is None:
        raise Unfit("the file is cut short or corrupt: its header has no 'end_header'", f"line {len(header)}")
    byte_order, elements = _read_header(header)
    if byte_order == "=":
        return _read_text(Words(plain_lines(data[end.end() :]), first_line=len(header)), elements)
    offset, tables = end.end(), {}
    for element in elements:
        tables[element.name], offset = _read_binary(data, offset, element)
    if data[offset:].strip(b"\0 \r\n"):
        raise Unfit(f"the file has {len(data) - offset} more bytes than its header declares", f"byte {offset}")
    return tables


def _read_header(lines: list[bytes]) -> tuple[str, list[_Element]]:
    byte_order = ""
    elements: dict[str, _Element] = {}
    element = None
    for number, line in enumerate(lines, 1):
        match line.decode(errors="replace").split():
            case ["format", name, _] if name in _BYTE_ORDERS and not byte_order:
                byte_order = _BYTE_ORDERS[name]
            case ["element", name, rows] if byte_order and name not in elements and re.fullmatch("[0-9]{1,18}", rows):
                element = elements[name] = _Element(name, int(rows))
            case ["property", *types, name] if element and name not in element.properties:
                element.properties[name] = _read_property(types, byte_order, f"line {number}")
            case ["format" | "element" | "property", *_]:
                cause = f"the header line {quoted(line.strip())} is malformed, repeated or out of order"
                raise Unfit(cause, f"line {number}")
    if not byte_order:
        raise Unfit("the header has no 'format' line", "line 2")
    return byte_order, [element for element in elements.values() if element.properties]


def _read_property(types: list[str], byte_order: str, where: str) -> _Property:
    def dtype(name: str) -> np.dtype[Any]:
        return np.dtype(byte_order + np.dtype(_TYPES[name]).str[1:])

    match types:
        case [name] if name in _TYPES:
            return _Property(dtype(name), None)
        case ["list", length, name] if name in _TYPES and "int" in _TYPES.get(length, ""):
            return _Property(dtype(name), dtype(length))
    raise Unfit(f"{quoted(' '.join(types).encode())} is not a PLY type", where)


def _read_text(words: Words, elements: list[_Element]) -> dict[str, Table]:
    line, tables = 0, {}
    for element in elements:
        lines = slice(line, line + element.rows)
        if lines.stop > len(words.heads):
            raise element.cut_short(len(words.heads) - line, words.place(len(words.text.rstrip())))
        tables[element.name] = _read_text_rows(words, words.heads[lines], words.widths[lines], element)
        line = lines.stop
    if line < len(words.heads):
        raise words.error_at_word(words.heads[line], "the file has more rows than its header declares")
    return tables


def _read_text_rows(words: Words, heads: Array, widths: Array, element: _Element) -> Table:
    cursors, ends = heads.copy(), heads + widths

    def take(name: str, dtype: np.dtype[Any], lengths: Array) -> Array:
        if (row := first_true((lengths < 0) | (lengths > ends - cursors))) is not None:
            raise words.error_at_word(heads[row], f"this '{element.name}' row has too few numbers for '{name}'")
        taken = expand_runs(cursors, lengths)
        cursors[:] += lengths
        numbers = words.floats(taken)
        with np.errstate(invalid="ignore", over="ignore"):
            values = numbers.astype(dtype)
        if dtype.kind != "f" and (bad := first_true(values != numbers)) is not None:
            cause = f"{quoted(words.word(taken[bad]))} does not fit '{name}', which is declared as {dtype.name}"
            raise words.error_at_word(taken[bad], cause)
        return values

    columns, ones = {}, np.ones(len(heads), np.int64)
    for name, declared in element.properties.items():
        lengths = None if declared.length_dtype is None else take(name, declared.length_dtype, ones).astype(np.int64)
        columns[name] = Column(take(name, declared.dtype, ones if lengths is None else lengths), lengths)
    if (row := first_true(cursors != ends)) is not None:
        raise words.error_at_word(heads[row], f"this '{element.name}' row has more numbers than the header declares")
    return Table(element.rows, columns, lambda row: words.place(words.starts[heads[row]]))


def _read_binary(data: bytes, offset: int, element: _Element) -> tuple[Table, int]:
    """One element's table, and the offset of what follows it."""
    smallest_row = sum((declared.length_dtype or declared.dtype).itemsize for declared in element.properties.values())
    if element.rows * smallest_row > len(data) - offset:
        cause = f"the file is cut short: {len(data) - offset} bytes cannot hold {element.rows} '{element.name}' rows"
        raise Unfit(cause, f"byte {len(data)}")
    row_size = int(_walk_rows(data, offset, element, min(element.rows, 1))[-1]) - offset
    if columns := _read_equal_rows(data, offset, element, row_size):
        table = Table(element.rows, columns, lambda row: f"byte {offset + row * row_size}")
        return table, offset + element.rows * row_size

    bounds = _walk_rows(data, offset, element, element.rows)
    cursors, octets = bounds[:-1].copy(), np.frombuffer(data, np.uint8)

    def take(dtype: np.dtype[Any], lengths: Array) -> Array:
        values = sliding_window_view(octets, dtype.itemsize)[expand_runs(cursors, lengths, dtype.itemsize)]
        cursors[:] += lengths * dtype.itemsize
        return _native(values.reshape(-1).view(dtype))

    ones = np.ones(element.rows, np.int64)
    for name, declared in element.properties.items():
        lengths = None if declared.length_dtype is None else take(declared.length_dtype, ones).astype(np.int64)
        columns[name] = Column(take(declared.dtype, ones if lengths is None else lengths), lengths)
    return Table(element.rows, columns, lambda row: f"byte {bounds[row]}"), int(bounds[-1])


def _read_equal_rows(data: bytes, offset: int, element: _Element, row_size: int) -> dict[str, Column]:
    """The columns if every list is as long as in the first row, which is usual; otherwise nothing."""
    if not element.rows or offset + element.rows * row_size > len(data):
        return {}
    rows = np.frombuffer(data, np.uint8, element.rows * row_size, offset).reshape(element.rows, row_size)
    columns = {}
    for name, declared in element.properties.items():
        lengths, size = None, declared.dtype.itemsize
        if declared.length_dtype is not None:
            lengths = rows[:, : declared.length_dtype.itemsize].view(declared.length_dtype)[:, 0].astype(np.int64)
            if (lengths != lengths[0]).any():
                return {}
            rows, size = rows[:, declared.length_dtype.itemsize :], size * int(lengths[0])
        columns[name] = Column(_native(rows[:, :size].view(declared.dtype)).ravel(), lengths)
        rows = rows[:, size:]
    return columns


def _walk_rows(data: bytes, offset: int, element: _Element, rows: int) -> Array:
    """Where each row starts, and the last one ends. Each start depends on the row before, so this is a plain loop."""
    lists, fixed_size = [], 0
    for declared in element.properties.values():
        if (length_dtype := declared.length_dtype) is None:
            fixed_size += declared.dtype.itemsize
            continue
        # Lengths are read as unsigned, so that a negative one runs past the end of the file.
        length = struct.Struct((">" if ">" in length_dtype.str else "<") + _UNSIGNED_CODES[length_dtype.itemsize])
        lists.append((fixed_size, length.unpack_from, length.size, declared.dtype.itemsize))
        fixed_size = 0
    bounds = [offset]
    try:
        for _ in range(rows):
            for skipped, read_length, length_size, item_size in lists:
                offset += skipped + length_size + read_length(data, offset + skipped)[0] * item_size
            offset += fixed_size
            if offset > len(data):
                break
            bounds.append(offset)
    except (struct.error, OverflowError):
        pass
    if len(bounds) <= rows:
        raise element.cut_short(len(bounds) - 1, f"byte {bounds[-1]}")
    return np.array(bounds, np.int64)


def _native(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="))


def write_tables(file: BinaryIO, tables: dict[str, Table]) -> None:
    """Write binary little-endian PLY."""
    header, bodies = ["ply", "format binary_little_endian 1.0", f"comment {MARK}"], []
    for element, table in tables.items():
        header.append(f"element {element} {table.rows}")
        parts, ones = [], np.ones(table.rows, np.int64)
        for name, column in table.columns.items():
            values, prefix = _storable(column.values), ""
            if column.lengths is not None:
                lengths = column.lengths.astype("u1" if column.lengths.max(initial=0) < 256 else "<i4")
                parts.append((lengths, ones))
                prefix = f"list {_TYPE_NAMES[lengths.dtype.name]} "
            parts.append((values, ones if column.lengths is None else column.lengths.astype(np.int64)))
            header.append(f"property {prefix}{_TYPE_NAMES[values.dtype.name]} {name}")
        bodies.append(parts)
    file.write("\n".join([*header, "end_header\n"]).encode())
    for parts in bodies:
        file.write(_interleave(parts).data)


def _storable(values: Array) -> Array:
    """The values in the nearest type that every PLY reader knows."""
    widened = {"bool": "uint8", "float16": "float32", "int64": "float64", "uint64": "float64"}
    return np.ascontiguousarray(values, np.dtype(widened.get(values.dtype.name, values.dtype.name)).newbyteorder("<"))


def _interleave(parts: list[tuple[Array, Array]]) -> Array:
    """The bytes of all rows, from each part's values and how many of them each row takes."""
    rows = len(parts[0][1])
    if not rows:
        return np.zeros(0, np.uint8)
    if all((lengths == lengths[0]).all() for _, lengths in parts):
        return np.hstack([values.view(np.uint8).reshape(rows, -1) for values, _ in parts]).ravel()
    sizes = [lengths * values.itemsize for values, lengths in parts]
    row_sizes = np.sum(sizes, axis=0)
    octets, cursors = np.empty(row_sizes.sum(), np.uint8), run_starts(row_sizes)
    for (values, _), size in zip(parts, sizes, strict=True):
        octets[expand_runs(cursors, size)] = values.view(np.uint8)
        cursors += size
    return octets
