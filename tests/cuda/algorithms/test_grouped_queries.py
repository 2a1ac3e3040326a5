import numpy as np
import pytest

import treadle as wp

RANDOM = np.random.default_rng(0)
LOWERS = RANDOM.random((40, 3), np.float32)
GROUPS = np.int32([-7, *RANDOM.choice([3, 2**31 - 1], 39)])
ASKED = [-7, 3, 2**31 - 1, 5]


@wp.kernel
def touch(tree: wp.handle, groups: wp.array[int], found: wp.array2d[int]):
    i = wp.tid()
    for box in wp.bvh_query_aabb(tree, wp.vec3(0.3), wp.vec3(0.9), wp.bvh_get_group_root(tree, groups[i])):
        found[i, box] += 1


@wp.kernel
def touch_by_block(tree: wp.handle, found: wp.array[int]):
    query = wp.bvh_query_aabb_tiled(tree, wp.vec3(0.3), wp.vec3(0.9))
    while wp.tile_query_valid(query):
        box = wp.untile(wp.bvh_query_next_tiled(query))
        if box >= 0:
            found[box] += 1


@wp.kernel
def cast(mesh: wp.handle, groups: wp.array[int], found: wp.array[wp.vec2i]):
    i = wp.tid()
    root, start, up = wp.mesh_get_group_root(mesh, groups[i]), wp.vec3(0.1, 0.1, -1.0), wp.vec3(0.0, 0.0, 1.0)
    hit = wp.mesh_query_ray(mesh, start, up, 9.0, root)
    found[i] = wp.vec2i(hit.face, wp.mesh_query_ray_count_intersections(mesh, start, up, root))


def members(group):
    return group == GROUPS if group in GROUPS else np.ones(40, bool)


def test_a_query_keeps_to_its_group_and_a_block_gets_each_box_once(device):
    lowers, uppers = wp.zeros(40, dtype=wp.vec3), wp.zeros(40, dtype=wp.vec3)
    tree = wp.Bvh(lowers, uppers, groups=wp.array(GROUPS))
    lowers.assign(LOWERS)
    uppers.assign(LOWERS + 0.2)
    tree.refit()
    found, by_block = wp.zeros((4, 40), dtype=int), wp.zeros(40, dtype=int)
    wp.launch(touch, 4, [tree.id, wp.array(ASKED, dtype=int), found])
    wp.launch_tiled(touch_by_block, 1, [tree.id, by_block], block_dim=4)
    touching = ((LOWERS <= 0.9) & (LOWERS + 0.2 >= 0.3)).all(1)
    assert np.array_equal(found.numpy(), [touching & members(group) for group in ASKED])
    assert np.array_equal(by_block.numpy(), touching)


def test_a_ray_meets_only_its_group():
    heights = LOWERS[:, 2]
    points = wp.array([[(0, 0, z), (1, 0, z), (0, 1, z)] for z in heights], dtype=wp.vec3).flatten()
    mesh, found = wp.Mesh(points, wp.array(range(120), dtype=int), groups=wp.array(GROUPS)), wp.zeros(4, dtype=wp.vec2i)
    wp.launch(cast, 4, [mesh.id, wp.array(ASKED, dtype=int), found])
    assert found.numpy().tolist() == [[np.where(x, heights, 9).argmin(), x.sum()] for x in map(members, ASKED)]
    with pytest.raises(wp.GeometryError, match="as many groups, not 2"):
        wp.Mesh(points, mesh.indices, groups=wp.zeros(2, dtype=int))
