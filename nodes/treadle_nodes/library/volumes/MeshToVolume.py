"""The signed distance to a mesh, in the tiles that lie inside or near it."""

import math

import numpy as np

import treadle as wp
from treadle_nodes.library.surfaces import Surface, measure_lattice, signed_distance, solid_of
from treadle_nodes.library.volumes.tiles import FURTHEST_VOXEL, MOST_VOXELS, TILE
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, check_least, check_size, typed

TILE_RADIUS = math.sqrt(3) * (TILE - 1) / 2
# A tile is measured as eight blocks first, since only those that touch the band need measuring voxel by voxel.
BLOCK = TILE // 2
BLOCK_RADIUS = math.sqrt(3) * (BLOCK - 1) / 2
MOST_TILES_TO_TRY = 2**24


@wp.kernel
def measure_blocks(
    mesh: wp.uint64, tiles: wp.array[wp.vec3i], deep: wp.array[wp.bool], size: float, distances: wp.array2d[float]
) -> None:
    """The distance at the middle of each eighth of a tile. `tiles` has each tile's first voxel."""
    tile, n = wp.tid()
    middle = wp.vec3(tiles[tile] + wp.vec3i(n / 4, n / 2 % 2, n % 2) * BLOCK) + wp.vec3(0.5 * float(BLOCK - 1))
    distances[tile, n] = -wp.inf if deep[tile] else signed_distance(mesh, middle * size)


@wp.kernel
def fill_blocks(
    mesh: wp.uint64,
    tiles: wp.array[wp.vec3i],
    coarse: wp.array2d[float],
    size: float,
    limit: float,
    signed: bool,
    volume: wp.uint64,
) -> None:
    """Store voxel `m` of block `n` of a tile."""
    tile, n, m = wp.tid()
    voxel = tiles[tile] + wp.vec3i(n / 4, n / 2 % 2, n % 2) * BLOCK
    voxel += wp.vec3i(m / (BLOCK * BLOCK), m / BLOCK % BLOCK, m % BLOCK)
    distance = coarse[tile, n]
    if wp.abs(distance) < limit + BLOCK_RADIUS * size:
        distance = signed_distance(mesh, wp.vec3(voxel) * size)
    distance = wp.clamp(wp.where(signed, distance, wp.abs(distance)), -limit, limit)
    wp.volume_store(volume, voxel.x, voxel.y, voxel.z, distance)


KERNELS = (measure_lattice, measure_blocks, fill_blocks)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "voxelSize", "bandWidth")
    check_least(inputs, bandWidth=1)
    if (size := inputs.voxelSize) <= 0:
        raise GraphError(f"the voxel size must be above zero, not {size}", key="inputs.voxelSize")
    surface, limit = solid_of(inputs.geometry, context), float(inputs.bandWidth * size)
    tiles, deep = _tiles(inputs, context, surface)
    check_size(len(tiles) * TILE**3, "voxels", "use a larger voxel size", MOST_VOXELS)
    volume = wp.Volume.allocate_by_tiles(tiles, size, limit, device=context.device)
    if len(tiles):
        corners, coarse = typed(tiles, wp.vec3i), wp.zeros((len(tiles), 8), wp.float32, device=context.device)
        mesh, shape = surface.mesh.id, (*coarse.shape, BLOCK**3)
        context.run(measure_blocks, coarse.shape, mesh, corners, typed(deep, wp.bool), size, coarse)
        context.run(fill_blocks, shape, mesh, corners, coarse, size, limit, inputs.signed, volume.id)
    outputs.volume, outputs.voxelCount = volume, len(tiles) * TILE**3


def _tiles(inputs: Inputs, context: Context, surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """The first voxel of each tile to store, and whether all of it lies deeper than the band."""
    if not (bounds := surface.bounds()):
        return np.zeros((0, 3), np.int32), np.zeros(0, bool)
    size, band = inputs.voxelSize, inputs.bandWidth
    low, high = np.floor((bounds[0] / size - band) / TILE), np.floor((bounds[1] / size + band) / TILE)
    check_size((high - low + 1).prod(), "tiles to try", "use a larger voxel size or a narrower band", MOST_TILES_TO_TRY)
    if np.abs([low, high]).max() * TILE > FURTHEST_VOXEL:
        raise GraphError("the mesh is too far from the origin for voxels this small", key="inputs.voxelSize")
    first, shape = low.astype(np.int32) * TILE, tuple(map(int, high - low + 1))
    distances = surface.distances(context, (first + (TILE - 1) / 2) * size, TILE * size, shape).numpy()
    with np.errstate(over="ignore"):
        distances = distances / size
    reach = band + TILE_RADIUS
    wanted = (distances if inputs.signed else abs(distances)) < reach
    return (np.argwhere(wanted) * TILE + first).astype(np.int32), distances[wanted] < -reach
