"""The grids of an OpenVDB file, as NanoVDB's."""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from treadle.memory.host_memory import HostArray
from treadle.spatial.checks import GeometryError
from treadle.spatial.nanovdb.building import check_size, label
from treadle.spatial.nanovdb.files import unblosced
from treadle.spatial.nanovdb.grid import corrupt, set_bits
from treadle.spatial.nanovdb.trees import LEAF, SIDE_BITS, UPPER, RootTile, Tree, TreeNode, grid_of, slot_corners
from treadle.spatial.openvdb import layout

_TREE = re.compile(r"Tree_(\w+?)_5_4_3(_HalfFloat)?")
# What NanoVDB lacks is widened.
_WIDENED = {"half": ("float", "<f2"), "vec3i": ("vec3d", "<i4")}
_LEAST_BLOSC_BLOCK = 256


class _Stream:
    def __init__(self, content: bytes) -> None:
        self._content, self.at = memoryview(content), 0

    def take(self, size: int) -> memoryview:
        if not 0 <= self.at <= self.at + size <= len(self._content):
            corrupt("the file is cut short")
        self.at += size
        return self._content[self.at - size : self.at]

    def number(self, code: str) -> Any:
        return struct.unpack("<" + code, self.take(struct.calcsize("<" + code)))[0]

    def numbers(self, dtype: Any, count: int) -> HostArray:
        return np.frombuffer(self.take(np.dtype(dtype).itemsize * count), dtype)

    def text(self) -> str:
        return str(self.take(self.number("I")), "utf-8", "replace")

    def metadata(self) -> dict[str, str]:
        """Only the entries that are text."""
        entries = [(self.text(), self.text(), self.text()) for _ in range(self.number("I"))]
        return {name: value for name, kind, value in entries if kind == "string"}


def read_grids(content: bytes, warn: Callable[[str], None]) -> Iterator[HostArray]:
    """The bytes of each grid. `warn` hears of those that hold points, masks or other values than numbers."""
    if not content.startswith(layout.MAGIC):
        raise GeometryError("it is not an OpenVDB file")
    stream = _Stream(content)
    version, _, _ = stream.numbers("<u4", 5)[2:]
    if not layout.OLDEST_VERSION <= version <= layout.NEWEST_VERSION:
        known = f"{layout.OLDEST_VERSION} to {layout.NEWEST_VERSION}"
        raise GeometryError(f"it has version {version} of OpenVDB's format; only {known} can be read")
    has_offsets = stream.number("B")
    stream.take(36)  # Its unique id.
    stream.metadata()
    trees: dict[str, Tree] = {}
    for _ in range(stream.number("I")):
        key, tree_type, parent = stream.text(), stream.text(), stream.text()
        name, end = key.partition("\x1e")[0], int(stream.numbers("<i8", 3)[2])
        if not (found := _TREE.fullmatch(tree_type)) or found[1] not in {*layout.VALUE_TYPES, *_WIDENED}:
            message = f"the grid '{name}' is a {tree_type[:60]}, which is not read"
            if not has_offsets or end < stream.at:
                raise GeometryError(message)
            warn(message)
            stream.at = end
            continue
        packing, metadata, placing = stream.number("I"), stream.metadata(), _placing(stream, name)
        if parent and parent not in trees:
            corrupt(f"the grid '{name}' shares the tree of one that is not there")
        trees[key] = trees[parent] if parent else _TreeReader(stream, found[1], bool(found[2]), packing).read()
        data, grid_class = grid_of(trees[key], *placing), metadata.get("class")
        label(data, name, layout.CLASSES.index(grid_class) if grid_class in layout.CLASSES else 0)
        yield data


def _placing(stream: _Stream, name: str) -> tuple[HostArray, HostArray]:
    kind, matrix, translation = stream.text().removeprefix("Uniform"), np.eye(3), np.zeros(3)
    if kind in ("AffineMap", "UnitaryMap"):
        rows = stream.numbers("<f8", 16).reshape(4, 4)
        matrix, translation = rows[:3, :3].T, rows[3, :3]
    elif kind not in ("ScaleMap", "ScaleTranslateMap", "TranslationMap"):
        raise GeometryError(f"the grid '{name}' is placed by a {kind[:60]}; resample it to even voxels")
    if "Translat" in kind:
        translation = stream.numbers("<f8", 3)
    if "Scale" in kind:
        matrix = np.diag(stream.numbers("<f8", 15)[:3])
    with np.errstate(all="ignore"):
        if not (np.abs([*matrix, translation]).max() < 1e30 and abs(np.linalg.det(matrix)) > 1e-60):
            corrupt(f"the voxels of the grid '{name}' have no size or no place")
    return matrix, translation


class _TreeReader:
    """A tree is stored as all its nodes, depth first, and then the values of its leaves."""

    def __init__(self, stream: _Stream, value_type: str, is_halved: bool, packing: int) -> None:
        name, scalar = _WIDENED.get(value_type, (value_type, ""))
        kind = layout.VALUE_TYPES[name]
        self._stream, self._packing, self._size = stream, packing, 0
        self._single = np.dtype((scalar or kind.value.base, kind.value.shape))
        self._is_halved = is_halved and self._single.base.kind == "f"
        self._packed = np.dtype(("<f2", kind.value.shape)) if self._is_halved else self._single
        stream.take(4)  # The number of buffers, which is one.
        self._tree = Tree(kind, self._value())

    def read(self) -> Tree:
        stream, tree = self._stream, self._tree
        tile_count, child_count = stream.numbers("<u4", 2).tolist()
        tree.tiles = [RootTile(self._corner(), self._value(), stream.number("?")) for _ in range(tile_count)]
        for _ in range(child_count):
            self._read_node(self._corner(), UPPER)
        for leaf in tree.levels[LEAF]:
            self._read_values(leaf.values, self._mask(LEAF))
        return tree

    def _read_node(self, corner: HostArray, level: int) -> None:
        kind = self._tree.kind
        self._size += (kind.upper, kind.lower, kind.leaf)[level].itemsize
        check_size(self._size)
        children = None if level == LEAF else self._mask(level)
        node = TreeNode(corner, self._mask(level), children, np.empty(8 ** SIDE_BITS[level], kind.value))
        self._tree.levels[level].append(node)
        if children is not None:
            self._read_values(node.values, node.active)
            for each in slot_corners(corner, np.flatnonzero(set_bits(children)), level):
                self._read_node(each, level + 1)

    def _read_values(self, values: HostArray, active: HostArray) -> None:
        form, background = self._stream.number("B"), self._tree.background
        if form > layout.ALL_STORED:
            corrupt("a node's values are stored in no known way")
        first, second = background if form == layout.BACKGROUND else -background, background
        if form in (layout.ONE_VALUE, layout.BACKGROUND_OR_VALUE, layout.TWO_VALUES):
            first = self._value()
        if form == layout.TWO_VALUES:
            second = self._value()
        values[:] = first
        if layout.EITHER_BACKGROUND <= form <= layout.TWO_VALUES:
            values[set_bits(self._stream.numbers("u1", len(active)))] = second
        if form == layout.ALL_STORED or not self._packing & layout.ACTIVE_MASK:
            values[:] = self._unpacked(len(values))
        else:
            stored = np.flatnonzero(set_bits(active))
            values[stored] = self._unpacked(len(stored))

    def _unpacked(self, count: int) -> HostArray:
        stream, size = self._stream, count * self._packed.itemsize
        if not self._packing & (layout.ZIP | layout.BLOSC) or (self._is_halved and not count):
            return stream.numbers(self._packed, count)
        length = stream.number("q")
        piece: Any = stream.take(abs(length))
        if length > 0 and self._packing & layout.BLOSC:
            piece = unblosced(piece, max(size, _LEAST_BLOSC_BLOCK)) if size else b""
        elif length > 0:
            try:
                piece = zlib.decompressobj().decompress(piece, size + 1)
            except zlib.error as error:
                corrupt(f"a node cannot be unpacked ({error})")
        if len(piece) < size:
            corrupt("a node has too few values")
        return np.frombuffer(piece[:size], self._packed)

    def _corner(self) -> HostArray:
        return self._stream.numbers("<i4", 3).astype(np.int64) & ~4095

    def _mask(self, level: int) -> HostArray:
        return self._stream.numbers("u1", 8 ** SIDE_BITS[level] // 8)

    def _value(self) -> Any:
        return self._stream.numbers(self._single, 1)[0]
