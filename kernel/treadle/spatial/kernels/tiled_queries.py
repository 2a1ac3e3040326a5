"""Queries of a tree whose results a block takes a tile at a time. The block walks the tree once."""

from typing import Any

from treadle.builtins.library import block_dim, tile_full
from treadle.frontend.definitions import Updated, builtin, builtin_alias
from treadle.spatial.kernels.bvh import BvhQuery, bvh_query_aabb, bvh_query_next, bvh_query_ray
from treadle.spatial.kernels.mesh import mesh_get_bvh
from treadle.spatial.kernels.tree import FINISHED
from treadle.types.api import uint64, vec3


@builtin
def tile_bvh_query_aabb(id: uint64, low: vec3, high: vec3) -> BvhQuery:
    """`bvh_query_aabb` for a whole block, to be read with `tile_bvh_query_next`."""
    return bvh_query_aabb(id, low, high)


@builtin
def tile_bvh_query_ray(id: uint64, start: vec3, dir: vec3) -> BvhQuery:
    """`bvh_query_ray` for a whole block."""
    return bvh_query_ray(id, start, dir)


@builtin
def tile_mesh_query_aabb(id: uint64, low: vec3, high: vec3) -> BvhQuery:
    """`mesh_query_aabb` for a whole block."""
    return bvh_query_aabb(mesh_get_bvh(id), low, high)


@builtin
def tile_bvh_query_next(query: Updated[BvhQuery]) -> Any:
    """A tile with one of the query's next boxes or faces for each thread, and -1 where there are no more."""
    found, count, index = tile_full(block_dim(), -1), 0, 0
    while count < block_dim() and query._node != FINISHED:
        if bvh_query_next(query, index):
            found[count] = index
            count += 1
    return found


@builtin
def tile_query_valid(query: BvhQuery) -> bool:
    """Whether a block's query may have more to give."""
    return query._node != FINISHED


bvh_query_aabb_tiled = builtin_alias("bvh_query_aabb_tiled", tile_bvh_query_aabb)
bvh_query_ray_tiled = builtin_alias("bvh_query_ray_tiled", tile_bvh_query_ray)
mesh_query_aabb_tiled = builtin_alias("mesh_query_aabb_tiled", tile_mesh_query_aabb)
bvh_query_next_tiled = builtin_alias("bvh_query_next_tiled", tile_bvh_query_next)
mesh_query_aabb_next_tiled = builtin_alias("mesh_query_aabb_next_tiled", tile_bvh_query_next)
tile_mesh_query_aabb_next = builtin_alias("tile_mesh_query_aabb_next", tile_bvh_query_next)
