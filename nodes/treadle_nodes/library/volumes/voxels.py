"""Reading whole volumes, and finding the tiles that a result needs."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.tables import ints, launch
from treadle_nodes.library.volumes.tiles import MOST_VOXELS, TILE, VOXELS, volume_of, voxel_in_tile
from treadle_ogn import GraphError
from treadle_ogn.toolkit import Array, check_size, typed

FAR_AWAY = 2**31 - 1
MOST_TILES_TO_TRY = 2**24
_COARSER = "use a larger voxel size"


@wp.kernel
def _look_up(volume: wp.uint64, voxels: wp.array[wp.vec3i], values: wp.array[Any]) -> None:
    i = wp.tid()
    values[i] = wp.volume_lookup(volume, voxels[i].x, voxels[i].y, voxels[i].z, values.dtype)


@wp.kernel
def _resample(
    volume: wp.uint64, tiles: wp.array[wp.vec3i], linear: wp.mat33d, shift: wp.vec3d, values: wp.array2d[Any]
) -> None:
    tile, n = wp.tid()
    place = linear * wp.vec3d(tiles[tile] + voxel_in_tile(n)) + shift
    values[tile, n] = wp.volume_sample(volume, wp.vec3(place), wp.Volume.LINEAR, values.dtype)


class Voxels:
    """A volume of floats or vectors. `matrix` and `origin` take its voxels to the world."""

    def __init__(self, volume: wp.Volume, key: str) -> None:
        if volume.dtype not in (wp.float32, wp.vec3):
            raise GraphError(f"expected a volume of floats or vectors, not {volume.get_grid_info().type_str}", key=key)
        self.volume, info = volume, volume.get_grid_info()
        self.matrix = np.array(info.transform_matrix, np.float64).reshape(3, 3)
        self.origin = np.array(info.translation, np.float64)
        self.background = self._at(np.full((1, 3), FAR_AWAY))[0]

    def blank(self, *shape: int) -> wp.array:
        return wp.empty(shape, self.volume.dtype, device="cpu")

    def _at(self, voxels: Array) -> Array:
        launch(_look_up, len(voxels), self.volume.id, ints(voxels), values := self.blank(len(voxels)))
        return values.numpy()

    def tiles(self) -> Array:
        """Those that it stores, and those between them that a file gives one value, as inside a solid."""
        tiles = self.volume.get_tiles().numpy()
        if len(tiles) and (shape := np.ptp(tiles, axis=0) // TILE + 1).prod(dtype=float) <= MOST_TILES_TO_TRY:
            between = np.indices(shape, np.int32).reshape(3, -1).T * TILE + tiles.min(axis=0)
            differs = (self._at(between) != self.background).reshape(len(between), -1).any(axis=1)
            tiles = distinct(np.vstack([tiles, between[differs]]))
        return tiles

    def mapping_to(self, other: "Voxels") -> tuple[Array, Array]:
        inverse = np.linalg.inv(other.matrix)
        return inverse @ self.matrix, inverse @ (self.origin - other.origin)

    def read(self, tiles: Array, grid: "Voxels") -> Array:
        """Its values at some tiles of another's grid."""
        (linear, shift), values = grid.mapping_to(self), self.blank(len(tiles), VOXELS)
        launch(_resample, values.shape, self.volume.id, tiles, wp.mat33d(*linear.flat), wp.vec3d(*shift), values)
        return values.numpy()

    def holding(self, tiles: Array, values: Array, background: Any = None) -> wp.Volume:
        """A volume on the same grid."""
        return volume_of(tiles, values, self.background if background is None else background, self.matrix, self.origin)


def distinct(tiles: Array) -> Array:
    found = wp.Volume.allocate_by_tiles(typed(tiles, wp.int32), 1.0, None, device="cpu").get_tiles().numpy()
    check_size(len(found) * VOXELS, "voxels", _COARSER, MOST_VOXELS)
    return found


def covering(lows: Array, highs: Array) -> Array:
    """The tiles that boxes of voxels touch."""
    first, last = np.floor(np.ceil(lows - 1e-4) / TILE), np.floor((highs + 1e-4) / TILE)
    spans = (last - first + 1).max(axis=0, initial=1)
    check_size(spans.prod() * len(lows), "tiles to try", _COARSER, 4 * MOST_TILES_TO_TRY)
    steps = np.indices(ints(spans).tolist()).reshape(3, -1).T
    return distinct(
        np.minimum(ints(first)[:, np.newaxis] + ints(steps), ints(last)[:, np.newaxis]).reshape(-1, 3) * TILE
    )


def grown(tiles: Array, reach: Any) -> Array:
    """With all those that lie within some voxels on each axis."""
    for steps in np.diag(np.broadcast_to(reach, 3)):
        tiles = covering(tiles - steps, tiles + (TILE - 1) + steps) if steps.any() else tiles
    return tiles
