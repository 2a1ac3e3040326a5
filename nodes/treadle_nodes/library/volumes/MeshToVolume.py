"""The signed distance to a mesh, in the tiles that lie inside or near it."""

import math

import numpy as np

import treadle as wp
from treadle_nodes.library.attributes import check_finite, check_least, check_size, run, typed
from treadle_nodes.library.surfaces import Surface, solid_of
from treadle_ogn import Context, GraphError, Inputs, Outputs

TILE = 8
TILE_RADIUS = math.sqrt(3) * (TILE - 1) / 2
MOST_TILES_TO_TRY = 2**24
MOST_VOXELS = 2**28
# Further from the origin, a float cannot tell neighbouring voxels apart.
FURTHEST_VOXEL = 2**23


@wp.func
def _distance(mesh: wp.uint64, point: wp.vec3, signed: bool) -> float:
    hit = wp.mesh_query_point_sign_winding_number(mesh, point, wp.inf)
    distance = wp.length(point - wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v))
    return wp.where(signed, hit.sign * distance, distance)


@wp.kernel
def _measure_tiles(mesh: wp.uint64, first: wp.vec3i, size: float, signed: bool, distances: wp.array3d[float]) -> None:
    i, j, k = wp.tid()
    middle = wp.vec3(first + wp.vec3i(i, j, k) * TILE) + wp.vec3(0.5 * float(TILE - 1))
    distances[i, j, k] = _distance(mesh, middle * size, signed) / size


@wp.kernel
def _fill_tiles(
    mesh: wp.uint64,
    tiles: wp.array[wp.vec3i],
    deep: wp.array[wp.bool],
    size: float,
    limit: float,
    signed: bool,
    volume: wp.uint64,
) -> None:
    tile, n = wp.tid()
    voxel = tiles[tile] + wp.vec3i(n / (TILE * TILE), n / TILE % TILE, n % TILE)
    distance = -limit if deep[tile] else _distance(mesh, wp.vec3(voxel) * size, signed)
    wp.volume_store(volume, voxel.x, voxel.y, voxel.z, wp.clamp(distance, -limit, limit))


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
        arrays = typed(tiles, wp.vec3i), typed(deep, wp.bool)
        run(
            context, _fill_tiles, (len(tiles), TILE**3), surface.mesh.id, *arrays, size, limit, inputs.signed, volume.id
        )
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
    measured = wp.empty(shape, wp.float32, device=context.device)
    run(context, _measure_tiles, shape, surface.mesh.id, wp.vec3i(*first), size, inputs.signed, measured)
    distances, reach = measured.numpy(), band + TILE_RADIUS
    wanted = distances < reach
    return (np.argwhere(wanted) * TILE + first).astype(np.int32), distances[wanted] < -reach
