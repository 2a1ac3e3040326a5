"""A grid from a whole tree, with the tiles that stand for its constant regions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from treadle.memory.host_memory import HostArray
from treadle.spatial.nanovdb.building import active_boxes, blank_grid, finish_header, slot_of
from treadle.spatial.nanovdb.grid import count_bits, set_bits
from treadle.spatial.nanovdb.layout import KEY_BITS, GridType

UPPER, LOWER, LEAF = range(3)
SIDE_BITS = (5, 4, 3)
"""A node of each level has two to this power of slots along a side."""
SLOT_BITS = (7, 3, 0)
"""And each of its slots as many voxels."""


class TreeNode(NamedTuple):
    corner: HostArray
    active: HostArray
    children: HostArray | None
    values: HostArray


class RootTile(NamedTuple):
    corner: HostArray
    value: Any
    is_active: bool


@dataclass
class Tree:
    """Each level's nodes are in the order of their parents, and then of their slots."""

    kind: GridType
    background: Any
    tiles: list[RootTile] = field(default_factory=list)
    levels: tuple[list[TreeNode], ...] = field(default_factory=lambda: ([], [], []))


def slot_corners(corner: HostArray, slots: HostArray, level: int) -> HostArray:
    """The first voxel of each of these slots of a node."""
    places = np.stack(np.unravel_index(slots, (1 << SIDE_BITS[level],) * 3), -1)
    corners: HostArray = corner + (places << SLOT_BITS[level])
    return corners


def grid_of(tree: Tree, matrix: HostArray, translation: HostArray) -> HostArray:
    """The bytes of a NanoVDB grid."""
    kind, tile_count = tree.kind, len(tree.levels[UPPER]) + len(tree.tiles)
    data, (header, root, tiles, *levels), places = blank_grid(kind, tile_count, *map(len, tree.levels))
    root_at, starts = places[1], places[3:]
    boxes = [np.zeros((0, 2, 3), np.int64)]
    voxels = 0
    for level, (records, nodes) in enumerate(zip(levels, tree.levels, strict=True)):
        if not nodes:
            continue
        corners, masks = np.array([each.corner for each in nodes]), np.array([each.active for each in nodes])
        records["active"] = masks
        voxels += int(count_bits(masks).sum()) << 3 * SLOT_BITS[level]
        if level == LEAF:
            box = corners[:, None] + active_boxes(masks)
            records["corner"], records["span"] = box[:, 0], box[:, 1] - box[:, 0]
            records["values"] = [each.values for each in nodes]
            boxes.append(box[masks.any(1)])
            continue
        records["box"] = corners[:, None] + [[0], [(1 << SIDE_BITS[level] + SLOT_BITS[level]) - 1]]
        records["children"] = [each.children for each in nodes]
        records["slots"]["value"] = [each.values for each in nodes]
        parent, slot = np.nonzero(set_bits(records["children"]))
        children_at = starts[level + 1] + np.arange(len(parent)) * levels[level + 1].itemsize
        records["slots"]["child"][parent, slot] = children_at - (starts[level] + parent * records.itemsize)
        parent, slot = np.nonzero(set_bits(masks))
        boxes.append(slot_corners(corners[parent], slot, level)[:, None] + [[0], [(1 << SLOT_BITS[level]) - 1]])

    corners = np.array(
        [each.corner for each in tree.levels[UPPER]] + [each.corner for each in tree.tiles], np.int32
    ).reshape(-1, 3)
    count = len(tree.levels[UPPER])
    tiles["key"] = slot_of(corners.astype(np.uint32), 12, KEY_BITS)
    tiles["child"][:count] = starts[UPPER] - root_at + np.arange(count) * kind.upper.itemsize
    for at, tile in enumerate(tree.tiles, count):
        tiles["value"][at], tiles["active"][at] = tile.value, tile.is_active
        if tile.is_active:
            boxes.append(tile.corner[None, None] + [[0], [4095]])
            voxels += 4096**3
    root["value"], header["active_voxels"] = tree.background, min(voxels, 2**63)
    finish_header(data, kind, places, np.concatenate(boxes), matrix, translation)
    header["voxel_size"] = np.linalg.norm(matrix, axis=0)
    return data
