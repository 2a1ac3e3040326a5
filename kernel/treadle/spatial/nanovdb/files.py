"""The .nvdb file: segments that each have a header, a description of each grid, then the grids."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from treadle.memory.host_memory import HostArray
from treadle.spatial.checks import GeometryError
from treadle.spatial.nanovdb.building import check_size
from treadle.spatial.nanovdb.grid import check_version, corrupt, read_header
from treadle.spatial.nanovdb.layout import TREE_AT

CODECS = ("none", "zip", "blosc")
_FILE_MAGICS, _BARE_GRID_MAGIC = (b"NanoVDB0", b"NanoVDB2"), b"NanoVDB1"
_SEGMENT = struct.Struct("<8sIHH")
_LENGTH = struct.Struct("<Q")
_BLOSC_HEADER = struct.Struct("<4xI4xI")
_BLOSC_CHUNK = 2**30
_DESCRIPTION = np.dtype(
    [
        ("size", "<u8"),
        ("stored_size", "<u8"),
        ("name_hash", "<u8"),
        ("active_voxels", "<u8"),
        ("grid_type", "<u4"),
        ("grid_class", "<u4"),
        ("world_box", "<f8", (2, 3)),
        ("box", "<i4", (2, 3)),
        ("voxel_size", "<f8", 3),
        ("name_size", "<u4"),
        ("node_counts", "<u4", 4),
        ("tile_counts", "<u4", 3),
        ("codec", "<u2"),
        ("padding", "<u2"),
        ("version", "<u4"),
    ]
)


class _Reader:
    def __init__(self, content: memoryview) -> None:
        self.rest = content

    def take(self, size: int) -> memoryview:
        if size > len(self.rest):
            corrupt("the file ends too soon")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def take_counted(self) -> memoryview:
        return self.take(_LENGTH.unpack(self.take(_LENGTH.size))[0])


def read_grids(content: Any) -> HostArray:
    """The bytes of every grid in a file's content, one after another."""
    reader = _Reader(memoryview(content).cast("B"))
    if reader.rest[:8] == _BARE_GRID_MAGIC:
        return np.frombuffer(reader.rest, np.uint8)
    if bytes(reader.rest[:8]) not in _FILE_MAGICS:
        raise GeometryError(
            "this is not a NanoVDB file" + "; convert OpenVDB files first" * (bytes(reader.rest[:4]) == b" BDV")
        )
    pieces: list[bytes | memoryview] = []
    total = 0
    while reader.rest:
        magic, version, count, codec = _SEGMENT.unpack(reader.take(_SEGMENT.size))
        if magic not in _FILE_MAGICS or codec >= len(CODECS):
            corrupt("a segment has an unknown magic number or codec")
        check_version(version)
        sizes = []
        for _ in range(count):
            description = np.frombuffer(reader.take(_DESCRIPTION.itemsize), _DESCRIPTION)[0]
            reader.take(int(description["name_size"]))
            sizes.append(int(description["size"]))
        total += sum(sizes)
        check_size(total)
        for size in sizes:
            pieces += _unpacked(reader, CODECS[codec], size)
    if not pieces:
        raise GeometryError("this NanoVDB file holds no grid")
    return np.frombuffer(b"".join(pieces), np.uint8)


def _unpacked(reader: _Reader, codec: str, size: int) -> Iterator[bytes | memoryview]:
    if codec == "none":
        yield reader.take(size)
        return
    while size:
        piece = (_unzipped if codec == "zip" else unblosced)(reader.take_counted(), size)
        size -= len(piece)
        yield piece


def _unzipped(packed: memoryview, size: int) -> bytes:
    stream = zlib.decompressobj()
    try:
        piece = stream.decompress(packed, size + 1)
    except zlib.error as error:
        corrupt(f"a grid cannot be unzipped ({error})")
    if len(piece) != size or not stream.eof:
        corrupt("a grid does not unzip to the size that the file gives")
    return piece


def unblosced(packed: memoryview, most: int) -> bytes:
    import blosc  # It starts threads, and few programs need it.

    size, stored = _BLOSC_HEADER.unpack_from(packed) if len(packed) >= _BLOSC_HEADER.size else (0, 0)
    if not 0 < size <= most or stored != len(packed):
        corrupt("a blosc chunk does not have the size that the file gives")
    try:
        return bytes(blosc.decompress(packed))
    except (blosc.blosc_extension.error, ValueError) as error:
        corrupt(f"a blosc chunk cannot be unpacked ({error})")


def _packed(grid: memoryview, codec: str) -> list[bytes | memoryview]:
    if codec == "none":
        return [grid]
    if codec == "zip":
        chunks = [zlib.compress(grid)]
    else:
        import blosc

        starts = range(0, len(grid), _BLOSC_CHUNK)
        chunks = [blosc.compress(grid[at : at + _BLOSC_CHUNK], typesize=4, cname="lz4") for at in starts]
    return [part for chunk in chunks for part in (_LENGTH.pack(len(chunk)), chunk)]


def _name_hash(name: bytes) -> int:
    total = 0
    for letter in name:
        total = (total * 67 + letter + (total >> 56)) % 2**64
    return total


def file_pieces(data: HostArray, codec: str) -> list[bytes | memoryview]:
    """The content of a file of the grids in `data`."""
    if codec not in CODECS:
        raise GeometryError(f"there is no codec {codec!r}; choose from {', '.join(CODECS)}")
    descriptions: list[bytes] = []
    grids: list[bytes | memoryview] = []
    version = int(read_header(data)["version"])
    while len(data):
        header, description = read_header(data), np.zeros((), _DESCRIPTION)
        size, name, root_at = int(header["size"]), bytes(header["name"]).partition(b"\0")[0], int(header["nodes_at"][3])
        if not 0 <= root_at <= size - TREE_AT - description["box"].nbytes:
            corrupt("the place of its root is outside the grid")
        packed = _packed(data[:size].data, codec)
        for field in set(_DESCRIPTION.names or ()) & set(header.dtype.names) - {"node_counts"}:
            description[field] = header[field]
        description["node_counts"], description["codec"] = [*header["node_counts"], 1], CODECS.index(codec)
        description["box"] = np.frombuffer(data, "<i4", 6, TREE_AT + root_at).reshape(2, 3)
        description["stored_size"] = sum(map(len, packed))
        description["name_size"], description["name_hash"] = len(name) + 1, _name_hash(name)
        descriptions.append(description.tobytes() + name + b"\0")
        grids += packed
        data = data[size:]
    return [_SEGMENT.pack(_FILE_MAGICS[0], version, len(descriptions), CODECS.index(codec)), *descriptions, *grids]
