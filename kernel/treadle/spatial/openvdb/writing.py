"""NanoVDB's grids as an OpenVDB file."""

from __future__ import annotations

import hashlib
import struct
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from treadle.memory.host_memory import HostArray
from treadle.spatial.checks import GeometryError
from treadle.spatial.nanovdb.grid import Grid, set_bits
from treadle.spatial.nanovdb.layout import TREE_AT
from treadle.spatial.nanovdb.trees import LEAF, UPPER
from treadle.spatial.openvdb import layout

_PACKINGS = {"none": 0, "zip": layout.ZIP, "blosc": layout.BLOSC}
_TYPE_NAMES = {kind: name for name, kind in layout.VALUE_TYPES.items()}
_LEAST_PACKED = 128
_LIBRARY_VERSION = 10, 0


def file_pieces(grids: Sequence[Grid], codec: str, creator: str) -> list[bytes]:
    if codec not in _PACKINGS:
        raise GeometryError(f"the codec must be one of {', '.join(_PACKINGS)}, not {codec!r}")
    writers = [_GridWriter(grid, _PACKINGS[codec]) for grid in grids]
    parts = [(b"".join(each.topology()), b"".join(each.leaf_values())) for each in writers]
    digest = hashlib.sha256()
    for piece in (piece for part in parts for piece in part):
        digest.update(piece)
    pieces = [layout.MAGIC, struct.pack("<3IB", layout.WRITTEN_VERSION, *_LIBRARY_VERSION, 1)]
    pieces += [str(uuid.UUID(bytes=digest.digest()[:16])).encode(), _metadata(creator=("string", creator.encode()))]
    pieces.append(struct.pack("<I", len(grids)))
    seen = Counter[bytes]()
    for writer, (topology, values) in zip(writers, parts, strict=True):
        key = writer.name + b"\x1e%d" % seen[writer.name] if seen[writer.name] else writer.name
        seen[writer.name] += 1
        pieces += [_text(key), _text(f"Tree_{writer.type_name}_5_4_3".encode()), _text(b"")]
        start = sum(map(len, pieces)) + 24
        pieces += [struct.pack("<3q", start, start + len(topology), start + len(topology) + len(values))]
        pieces += [topology, values]
    return pieces


def _text(text: bytes) -> bytes:
    return struct.pack("<I", len(text)) + text


def _metadata(**entries: tuple[str, bytes]) -> bytes:
    rows = (_text(name.encode()) + _text(kind.encode()) + _text(value) for name, (kind, value) in entries.items())
    return struct.pack("<I", len(entries)) + b"".join(rows)


class _GridWriter:
    def __init__(self, grid: Grid, packing: int) -> None:
        if grid.type not in _TYPE_NAMES:
            raise GeometryError(f"OpenVDB has no grid of {grid.type.name}; write it as .nvdb")
        self.name, self.type_name = bytes(grid.header["name"]).partition(b"\0")[0], _TYPE_NAMES[grid.type]
        self._grid, self._packing = grid, packing
        self._background = np.asarray(grid.root["value"])
        self._levels = grid.uppers, grid.lowers, grid.leaves
        self._starts = (TREE_AT + grid.header["nodes_at"][2::-1]).tolist()
        self._leaf_order: list[int] = []

    def topology(self) -> Iterator[bytes]:
        grid, number = self._grid, int(self._grid.header["grid_class"])
        yield struct.pack("<I", self._packing | layout.ACTIVE_MASK)
        yield _metadata(
            **{"class": ("string", layout.CLASSES[number if number < len(layout.CLASSES) else 0].encode())},
            file_bbox_max=("vec3i", grid.root["box"][1].tobytes()),
            file_bbox_min=("vec3i", grid.root["box"][0].tobytes()),
            file_voxel_count=("int64", grid.header["active_voxels"].tobytes()),
            name=("string", self.name),
        )
        yield _placing(grid.header["double"]["matrix"], grid.header["double"]["translation"])
        keys, is_child = grid.tiles["key"].astype(np.int64), grid.tiles["child"] != 0
        corners = ((keys[:, None] >> [42, 21, 0] & 2**20 - 1) << 12).astype("<u4").view("<i4")
        order = np.lexsort(corners.T[::-1])  # A reader keeps them in this order, and expects their leaves in it.
        yield struct.pack("<I", 1) + self._background.tobytes() + struct.pack("<2I", (~is_child).sum(), is_child.sum())
        for at in order[~is_child[order]]:
            yield corners[at].tobytes() + grid.tiles["value"][at].tobytes() + bytes([bool(grid.tiles["active"][at])])
        for at in order[is_child[order]]:
            yield corners[at].tobytes()
            yield from self._node(grid.root_at + int(grid.tiles["child"][at]), UPPER)

    def leaf_values(self) -> Iterator[bytes]:
        masks, values = self._grid.leaves["active"], self._grid.leaves["values"]
        for at in self._leaf_order:
            yield masks[at].tobytes() + self._values(values[at], masks[at])

    def _node(self, place: int, level: int) -> Iterator[bytes]:
        nodes = self._levels[level]
        at = (place - self._starts[level]) // nodes.itemsize
        if level == LEAF:
            self._leaf_order.append(at)
            yield nodes["active"][at].tobytes()
            return
        children, slots = nodes["children"][at], nodes["slots"][at]
        active, is_child, values = nodes["active"][at] & ~children, set_bits(children), slots["value"].copy()
        values[is_child] = self._background
        yield children.tobytes() + active.tobytes() + self._values(values, active)
        for offset in slots["child"][is_child].tolist():
            yield from self._node(place + offset, level + 1)

    def _values(self, values: HostArray, active: HostArray) -> bytes:
        is_active = set_bits(active)
        if (values[~is_active] == self._background).all():
            return bytes([layout.BACKGROUND]) + self._packed(values[is_active].tobytes())
        return bytes([layout.ALL_STORED]) + self._packed(values.tobytes())

    def _packed(self, plain: bytes) -> bytes:
        if not self._packing:
            return plain
        packed = plain
        if len(plain) >= _LEAST_PACKED and self._packing == layout.ZIP:
            packed = zlib.compress(plain, 1)
        elif len(plain) >= _LEAST_PACKED:
            import blosc  # It starts threads, and few programs need it.

            packed = blosc.compress(plain, typesize=4, cname="lz4")
        is_smaller = len(packed) < len(plain)
        return struct.pack("<q", len(packed)) + packed if is_smaller else struct.pack("<q", -len(plain)) + plain


def _placing(matrix: HostArray, translation: HostArray) -> bytes:
    """Many of OpenVDB's tools take only a map that says that it is uniform."""
    sizes = np.diagonal(matrix)
    if not np.array_equal(matrix, np.diag(sizes)):
        rows = np.eye(4)
        rows[:3, :3], rows[3, :3] = matrix.T, translation
        return _text(b"AffineMap") + rows.astype("<f8").tobytes()
    name = b"Uniform" * (len(set(sizes)) == 1) + b"ScaleTranslateMap"
    return _text(name) + np.array([translation, sizes, abs(sizes), 1 / sizes, sizes**-2, 0.5 / sizes], "<f8").tobytes()
