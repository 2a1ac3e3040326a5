"""The geometry that `treadle` exports, with its queries."""

from treadle.spatial.bvh import Bvh
from treadle.spatial.checks import GeometryError
from treadle.spatial.hash_grid import HashGrid
from treadle.spatial.kernels.bvh import (
    BvhQuery,
)
from treadle.spatial.kernels.hash_grid import HashGridQuery
from treadle.spatial.kernels.mesh_points import (
    MeshQuery,
    MeshQueryPoint,
)
from treadle.spatial.kernels.mesh_rays import (
    MeshQueryRay,
)
from treadle.spatial.marching_cubes import MarchingCubes
from treadle.spatial.mesh import Mesh
from treadle.spatial.volume import Volume

# Warp's other names for these types.
MeshQueryAABB = MeshQuery
BvhQueryTiled = MeshQueryAABBTiled = BvhQuery
bvh_query_t = BvhQuery
hash_grid_query_t = HashGridQuery
mesh_query_aabb_t = MeshQuery
mesh_query_point_t = MeshQueryPoint
mesh_query_ray_t = MeshQueryRay

__all__ = [
    "Bvh",
    "BvhQuery",
    "BvhQueryTiled",
    "GeometryError",
    "HashGrid",
    "HashGridQuery",
    "MarchingCubes",
    "Mesh",
    "MeshQuery",
    "MeshQueryAABB",
    "MeshQueryAABBTiled",
    "MeshQueryPoint",
    "MeshQueryRay",
    "Volume",
    "bvh_query_t",
    "hash_grid_query_t",
    "mesh_query_aabb_t",
    "mesh_query_point_t",
    "mesh_query_ray_t",
]
