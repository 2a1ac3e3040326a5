"""The geometry that `treadle` exports, with its queries."""

from treadle.spatial.bvh import Bvh
from treadle.spatial.checks import GeometryError
from treadle.spatial.hash_grid import HashGrid
from treadle.spatial.kernels.bvh import (
    BvhQuery,
    bvh_query_aabb,
    bvh_query_capsule,
    bvh_query_next,
    bvh_query_ray,
    bvh_query_sphere,
)
from treadle.spatial.kernels.hash_grid import HashGridQuery, hash_grid_point_id, hash_grid_query, hash_grid_query_next
from treadle.spatial.kernels.mesh import (
    mesh_eval_face_normal,
    mesh_eval_position,
    mesh_eval_velocity,
    mesh_get,
    mesh_get_bvh,
    mesh_get_index,
    mesh_get_point,
    mesh_get_velocity,
)
from treadle.spatial.kernels.mesh_points import (
    MeshQuery,
    MeshQueryPoint,
    mesh_query_aabb,
    mesh_query_aabb_next,
    mesh_query_furthest_point_no_sign,
    mesh_query_next,
    mesh_query_point,
    mesh_query_point_no_sign,
    mesh_query_point_sign_normal,
    mesh_query_point_sign_parity,
    mesh_query_point_sign_winding_number,
    mesh_query_sphere,
)
from treadle.spatial.kernels.mesh_rays import (
    MeshQueryRay,
    mesh_query_ray,
    mesh_query_ray_anyhit,
    mesh_query_ray_count_intersections,
)
from treadle.spatial.kernels.triangles import closest_point_edge_edge, intersect_tri_tri
from treadle.spatial.kernels.volume import (
    volume_index_to_world,
    volume_index_to_world_dir,
    volume_lookup,
    volume_lookup_f,
    volume_lookup_i,
    volume_lookup_index,
    volume_lookup_v,
    volume_sample,
    volume_sample_f,
    volume_sample_grad,
    volume_sample_grad_f,
    volume_sample_grad_index,
    volume_sample_i,
    volume_sample_index,
    volume_sample_v,
    volume_store,
    volume_store_f,
    volume_store_i,
    volume_store_v,
    volume_voxel_count,
    volume_world_to_index,
    volume_world_to_index_dir,
)
from treadle.spatial.marching_cubes import MarchingCubes
from treadle.spatial.mesh import Mesh
from treadle.spatial.volume import Volume

# Warp's other names for these types.
MeshQueryAABB = MeshQuery
bvh_query_t = BvhQuery
hash_grid_query_t = HashGridQuery
mesh_query_aabb_t = MeshQuery
mesh_query_point_t = MeshQueryPoint
mesh_query_ray_t = MeshQueryRay

__all__ = [
    "Bvh",
    "BvhQuery",
    "GeometryError",
    "HashGrid",
    "HashGridQuery",
    "MarchingCubes",
    "Mesh",
    "MeshQuery",
    "MeshQueryAABB",
    "MeshQueryPoint",
    "MeshQueryRay",
    "Volume",
    "bvh_query_aabb",
    "bvh_query_capsule",
    "bvh_query_next",
    "bvh_query_ray",
    "bvh_query_sphere",
    "bvh_query_t",
    "closest_point_edge_edge",
    "hash_grid_point_id",
    "hash_grid_query",
    "hash_grid_query_next",
    "hash_grid_query_t",
    "intersect_tri_tri",
    "mesh_eval_face_normal",
    "mesh_eval_position",
    "mesh_eval_velocity",
    "mesh_get",
    "mesh_get_bvh",
    "mesh_get_index",
    "mesh_get_point",
    "mesh_get_velocity",
    "mesh_query_aabb",
    "mesh_query_aabb_next",
    "mesh_query_aabb_t",
    "mesh_query_furthest_point_no_sign",
    "mesh_query_next",
    "mesh_query_point",
    "mesh_query_point_no_sign",
    "mesh_query_point_sign_normal",
    "mesh_query_point_sign_parity",
    "mesh_query_point_sign_winding_number",
    "mesh_query_point_t",
    "mesh_query_ray",
    "mesh_query_ray_anyhit",
    "mesh_query_ray_count_intersections",
    "mesh_query_ray_t",
    "mesh_query_sphere",
    "volume_index_to_world",
    "volume_index_to_world_dir",
    "volume_lookup",
    "volume_lookup_f",
    "volume_lookup_i",
    "volume_lookup_index",
    "volume_lookup_v",
    "volume_sample",
    "volume_sample_f",
    "volume_sample_grad",
    "volume_sample_grad_f",
    "volume_sample_grad_index",
    "volume_sample_i",
    "volume_sample_index",
    "volume_sample_v",
    "volume_store",
    "volume_store_f",
    "volume_store_i",
    "volume_store_v",
    "volume_voxel_count",
    "volume_world_to_index",
    "volume_world_to_index_dir",
]
