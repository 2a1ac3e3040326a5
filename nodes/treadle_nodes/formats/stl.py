"""STL, ASCII and binary."""

from __future__ import annotations

import numpy as np

from treadle_nodes.formats.columns import as_float32, first_true
from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.file_format import Source
from treadle_nodes.formats.values import Attribute, mesh_of
from treadle_nodes.formats.words import Words, plain_text, quoted
from treadle_ogn import Bundle
from treadle_ogn.base.text_files import decode
from treadle_ogn.geometry.arrays import Array

_HEADER_SIZE = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_FACET_LINES = (b"facet", b"outer", b"vertex", b"vertex", b"vertex", b"endloop", b"endfacet")


def read_stl(source: Source) -> Bundle:
    """The triangles of all solids. Corners at the same position become one point, so the surface holds together."""
    data = source.path.read_bytes()
    corners, normals = _read_text(Words(plain_text(data))) if _is_text(data) else _read_binary(data)
    points, indices = _weld(as_float32(corners).reshape(-1, 3))
    attributes = {"normals": Attribute(as_float32(normals), "face")} if normals.any() else {}  # Many write zeros.
    return mesh_of(points, np.full(len(normals), 3), indices, attributes)


def _declared_count(data: bytes) -> int:
    return int.from_bytes(data[_HEADER_SIZE - 4 : _HEADER_SIZE], "little")


def _is_text(data: bytes) -> bool:
    """Binary files may start with `solid` too, so that word alone proves nothing."""
    if len(data) == _HEADER_SIZE + _declared_count(data) * _TRIANGLE.itemsize:
        return False
    return "\0" not in decode(data[:512], "replace")


def _read_binary(data: bytes) -> tuple[Array, Array]:
    if len(data) < _HEADER_SIZE:
        raise Unfit("the file is cut short inside its header", f"byte {len(data)}")
    count, present = _declared_count(data), (len(data) - _HEADER_SIZE) // _TRIANGLE.itemsize
    if present < count:
        raise Unfit(f"the file is cut short: it has {present} of its {count} triangles", f"byte {len(data)}")
    end = _HEADER_SIZE + count * _TRIANGLE.itemsize
    if present > count and data[end:].strip(b"\0 \r\n"):
        raise Unfit(f"the header counts {count} triangles, but the file holds {present}", f"byte {end}")
    triangles = np.frombuffer(data, _TRIANGLE, count, _HEADER_SIZE)
    return triangles["corners"], triangles["normal"]


def _read_text(words: Words) -> tuple[Array, Array]:
    solids, ends = words.lines_starting(b"solid"), words.lines_starting(b"endsolid")
    if not len(solids) or solids[0] != 0:
        raise Unfit("this is not an STL file: as text, it would start with 'solid'", "line 1")
    lines = np.delete(np.arange(len(words.heads)), np.concatenate([solids, ends]))
    keywords = np.full(len(words.heads), -1)
    for keyword in set(_FACET_LINES):
        keywords[words.lines_starting(keyword)] = _FACET_LINES.index(keyword)
    expected = np.array([_FACET_LINES.index(keyword) for keyword in _FACET_LINES])[np.arange(len(lines)) % 7]
    wrong = first_true(keywords[lines] != expected)
    if wrong is not None and lines[wrong] != len(words.heads) - 1:
        head = words.heads[lines[wrong]]
        cause = f"expected {quoted(_FACET_LINES[expected[wrong]])}, not {quoted(words.word(head))}"
        raise words.error_at_word(head, cause)
    if len(lines) % 7 or not len(ends) or ends[-1] != len(words.heads) - 1:
        raise words.error_at_word(-1, "the file is cut short: it does not end with a whole facet and 'endsolid'")
    facets = lines.reshape(-1, 7)
    return _vectors(words, facets[:, 2:5].ravel(), "vertex"), _vectors(words, facets[:, 0], "facet normal")


def _vectors(words: Words, lines: Array, keywords: str) -> Array:
    heads, skipped = words.heads[lines], len(keywords.split())
    if (line := first_true(words.widths[lines] != skipped + 3)) is not None:
        raise words.error_at_word(heads[line], f"expected '{keywords}' and 3 numbers")
    return words.floats(heads[:, None] + skipped + np.arange(3))


def _weld(corners: Array) -> tuple[Array, Array]:
    """The distinct positions in the order they first appear, and each corner's index among them."""
    with np.errstate(invalid="ignore"):
        bits = (corners + np.float32(0)).view(np.uint32)  # adding zero turns -0 into 0
    order = np.lexsort((bits[:, 2], bits[:, 0].astype(np.uint64) << np.uint64(32) | bits[:, 1]))
    ordered = bits[order]
    is_new = np.ones(len(corners), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    first_use = np.empty(len(corners), np.int64)
    first_use[order] = order[is_new][np.cumsum(is_new) - 1]
    is_first = first_use == np.arange(len(corners))
    return corners[is_first], (np.cumsum(is_first) - 1)[first_use]
