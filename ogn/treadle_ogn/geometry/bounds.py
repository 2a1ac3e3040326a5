"""The box round a geometry."""

from itertools import product

import numpy as np

import treadle as wp
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.attributes import vectors
from treadle_ogn.geometry.bundle import Bundle, nested_bundles


def bounds_of(geometry: Bundle) -> Array | None:
    """The low and high corners round all its finite points with their widths, instances and volumes; None if empty."""
    boxes: dict[int, Array | None] = {}
    for bundle in nested_bundles(geometry):
        parts = [_own_box(bundle), *(_box(volume_corners(each)) for each in bundle.volumes.values())]
        for group in bundle.instances:
            if (box := boxes[id(group.model)]) is not None:
                matrices = group.transforms.numpy().astype(np.float64)
                with np.errstate(all="ignore"):
                    middles = matrices[:, :3, :3] @ box.mean(axis=0) + matrices[:, :3, 3]
                    reaches = abs(matrices[:, :3, :3]) @ (box[1] - box[0]) / 2
                    parts += [_box(middles - reaches), _box(middles + reaches)]
        boxes[id(bundle)] = _box(np.concatenate([np.zeros((0, 3)), *(each for each in parts if each is not None)]))
    return boxes[id(geometry)]


def volume_corners(volume: wp.Volume) -> Array:
    """The eight corners of the box of its tiles, in the order of binary counting; none if it has no tiles."""
    if not volume.get_tile_count():
        return np.zeros((0, 3))
    tiles = volume.get_tiles().numpy().astype(np.float64)
    return voxel_positions(volume, np.array(list(product(*zip(tiles.min(0) - 0.5, tiles.max(0) + 7.5, strict=True)))))


def voxel_positions(volume: wp.Volume, voxels: Array) -> Array:
    info = volume.get_grid_info()
    matrix, origin = np.array(info.transform_matrix, np.float32).reshape(3, 3), np.array(info.translation, np.float32)
    return np.asarray(voxels.astype(np.float32) @ matrix.T + origin)


def _own_box(bundle: Bundle) -> Array | None:
    box = _box(vectors(bundle._read_on(None)).numpy())
    if box is None or "widths" not in bundle or bundle.is_string("widths"):
        return box
    widths = bundle["widths"].numpy()
    box += np.array([[-0.5], [0.5]]) * float(widths[np.isfinite(widths)].max(initial=0))
    return box


def _box(points: Array) -> Array | None:
    if not len(points):
        return None
    # Reducing one column at a time is several times faster than along the axis.
    box = np.array([(axis.min(), axis.max()) for axis in points.T], np.float64).T
    return box if np.isfinite(box).all() else _box(points[np.isfinite(points).all(axis=1)])
