"""Laying out a new grid."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle.memory.host_memory import HostArray, allocate
from treadle.spatial.checks import GeometryError
from treadle.spatial.nanovdb.grid import count_bits, set_bits
from treadle.spatial.nanovdb.layout import (
    GRID_MAGICS,
    HEADER,
    KEY_BITS,
    LEAF_VOXELS,
    MOST_BYTES,
    TREE_AT,
    VERSION,
    GridType,
)

_HAS_BOXES, _IS_BREADTH_FIRST = 2, 32
_INDEX_CLASS = 8
NO_CHECKSUM = 2**64 - 1


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise GeometryError(f"a volume can take up to 2 GiB, and this one needs {size / 2**30:,.1f}")


def slot_of(voxels: HostArray, shift: int, bits: int) -> HostArray:
    x, y, z = (voxels.T.astype(np.int64) >> shift) & (1 << bits) - 1
    slot: HostArray = (x << bits | y) << bits | z
    return slot


def _groups(corners: HostArray, shift: int) -> tuple[HostArray, HostArray]:
    """Of sorted coordinates, where each run in one node starts, and the run of each."""
    starts = np.ones(len(corners), bool)
    starts[1:] = np.diff(corners >> shift, axis=0).any(1)
    return np.flatnonzero(starts), np.cumsum(starts) - 1


def _boxes(boxes: HostArray, starts: HostArray) -> HostArray:
    return np.stack([np.minimum.reduceat(boxes[:, 0], starts), np.maximum.reduceat(boxes[:, 1], starts)], 1)


def _set(masks: HostArray, owners: HostArray, slots: HostArray) -> None:
    np.bitwise_or.at(masks, (owners, slots >> 3), (1 << (slots & 7)).astype(np.uint8))


def active_boxes(masks: HostArray) -> HostArray:
    """The first and last active voxel within each leaf, on each axis. A mask has a byte for each x and y."""
    by_y = np.bitwise_or.reduce(masks.reshape(-1, 8, 8), 1)
    used = np.stack([masks.view(np.uint64) != 0, by_y != 0, set_bits(np.bitwise_or.reduce(by_y, 1)[:, None])], 1)
    return np.stack([used.argmax(2), 7 - used[..., ::-1].argmax(2)], 1)


def build_grid(
    kind: GridType, corners: HostArray, masks: HostArray, background: Any, matrix: HostArray, translation: HostArray
) -> HostArray:
    """The bytes of a grid with leaves at these corners, which are in its order, and with these voxels active."""
    lower_starts, lower_of = _groups(corners, 7)
    upper_starts, upper_of = _groups(corners[lower_starts], 12)
    uppers_count = len(upper_starts)
    data, records, places = blank_grid(kind, uppers_count, uppers_count, len(lower_starts), len(corners))
    header, root, tiles, uppers, lowers, leaves = records
    _, root_at, _, uppers_at, lowers_at, leaves_at, _ = places

    leaves["active"] = masks
    boxes = corners[:, None] + (active_boxes(masks) if kind.only_active else [[0], [7]])
    leaves["corner"], leaves["span"] = boxes[:, 0], boxes[:, 1] - boxes[:, 0]
    if kind.dtype is None:
        header["active_voxels"] = active = _number_voxels(kind, leaves)
        header["grid_class"], header["index_count"] = _INDEX_CLASS, active + 1
    else:
        header["active_voxels"] = LEAF_VOXELS * len(leaves)
        root["value"] = leaves["values"] = uppers["slots"]["value"] = lowers["slots"]["value"] = background

    def link(parents: HostArray, at: int, parent_of: HostArray, slots: HostArray, children: HostArray, to: int) -> None:
        _set(parents["children"], parent_of, slots)
        offsets = to + np.arange(len(children)) * children.itemsize - (at + parent_of * parents.itemsize)
        parents["slots"]["child"][parent_of, slots] = offsets

    link(lowers, lowers_at, lower_of, slot_of(corners, 3, 4), leaves, leaves_at)
    link(uppers, uppers_at, upper_of, slot_of(corners[lower_starts], 7, 5), lowers, lowers_at)
    lowers["box"] = _boxes(boxes, lower_starts)
    uppers["box"] = _boxes(lowers["box"], upper_starts)
    tiles["key"] = slot_of(uppers["box"][:, 0].astype(np.uint32), 12, KEY_BITS)
    tiles["child"] = uppers_at - root_at + np.arange(len(uppers)) * uppers.itemsize
    finish_header(data, kind, places, boxes, matrix, translation)
    return data


def blank_grid(
    kind: GridType, tiles: int, uppers: int, lowers: int, leaves: int
) -> tuple[HostArray, list[HostArray], list[int]]:
    """A grid's bytes; views of its header, its root and those four lists; and where each of these starts."""
    parts = [(HEADER, 1), (kind.root, 1), (kind.tile, tiles)]
    parts += [(kind.upper, uppers), (kind.lower, lowers), (kind.leaf, leaves)]
    places = np.cumsum([0, *(record.itemsize * count for record, count in parts)]).tolist()
    check_size(places[-1])
    data = allocate((places[-1],), np.dtype(np.uint8), zeroed=True)
    views = [data[start:end].view(record) for (record, _), start, end in zip(parts, places, places[1:], strict=False)]
    views[0]["node_counts"], views[1]["tile_count"], views[5]["flags"] = [leaves, lowers, uppers], tiles, _HAS_BOXES
    return data, views, places


def finish_header(
    data: HostArray, kind: GridType, places: list[int], boxes: HostArray, matrix: HostArray, translation: HostArray
) -> None:
    """`boxes` hold all its active voxels."""
    _, root_at, tiles_at, uppers_at, lowers_at, leaves_at, _ = places
    header, root = data[:root_at].view(HEADER), data[root_at:tiles_at].view(kind.root)
    root["box"] = (boxes[:, 0].min(0), boxes[:, 1].max(0)) if len(boxes) else ([2**31 - 1] * 3, [-(2**31)] * 3)
    header["magic"], header["checksum"], header["version"] = GRID_MAGICS[0], NO_CHECKSUM, VERSION
    header["flags"], header["grid_count"], header["grid_type"] = _HAS_BOXES | _IS_BREADTH_FIRST, 1, kind.number
    header["size"] = header["features_at"] = len(data)
    header["nodes_at"] = [at - TREE_AT for at in (leaves_at, lowers_at, uppers_at, root_at)]
    set_transform(header, root["box"][0], matrix, translation)


def label(data: HostArray, name: str, grid_class: int) -> None:
    header = data[: HEADER.itemsize].view(HEADER)
    header["name"], header["grid_class"], header["checksum"] = name.encode()[:255], grid_class, NO_CHECKSUM


def _number_voxels(kind: GridType, leaves: HostArray) -> int:
    """Indices start at 1. A leaf notes, in 9 bits each, how many voxels come before each 64 but the first."""
    running = count_bits(leaves["active"].reshape(-1, 8, 8)).cumsum(1)
    leaves["first_index"] = 1 + np.cumsum(running[:, -1]) - running[:, -1]
    if kind.only_active:
        leaves["running_counts"] = (running[:, :-1] << 9 * np.arange(7)).sum(1)
    return int(running[:, -1].sum())


def set_transform(header: HostArray, box: HostArray, matrix: HostArray, translation: HostArray) -> None:
    for part in (header["single"], header["double"]):
        part["matrix"], part["inverse"] = matrix, np.linalg.inv(matrix)
        part["translation"], part["taper"] = translation, 1.0
    ends = matrix * (box + np.array([[0.0], [1.0]]))[:, None, :]
    header["world_box"] = ends.min(0).sum(1) + translation, ends.max(0).sum(1) + translation
    header["voxel_size"] = matrix.sum(1)
