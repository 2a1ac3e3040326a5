import pytest

import treadle as wp


@wp.kernel
def look_up(volume: wp.handle, points: wp.array[wp.vec3i], found: wp.array[int]):
    p = points[wp.tid()]
    found[wp.tid()] = wp.volume_lookup_index(volume, p.x, p.y, p.z)


def test_each_replay_rebuilds_round_the_present_points():
    points, mask, found = wp.zeros(3, dtype=wp.vec3i), wp.array([1, 0, 1], dtype=int), wp.zeros(3, dtype=int)
    status = wp.zeros(1, dtype=wp.uint32)
    with wp.ScopedCapture() as capture:
        volume = wp.Volume.allocate_by_voxels(points, 1.0, max_active_voxels=8, status=status, point_mask=mask)
        wp.launch(look_up, 3, [volume.id, points, found])
    for places, expected in (([0, 1, 900], [0, -1, 1]), ([7, 2, 2], [1, 0, 0])):
        points.assign([(x, 0, 0) for x in places])
        wp.capture_launch(capture.graph)
        assert (found.list(), status.list()) == (expected, [wp.Volume.REBUILD_SUCCESS])
    assert (volume.get_voxel_count(), volume.get_active_stats().voxel_count) == (8, 2)


@pytest.mark.parametrize(
    ("limit", "flag", "kept"),
    [("max_active_voxels", 8, 1), ("max_leaf_nodes", 1, 2), ("max_lower_nodes", 2, 3), ("max_upper_nodes", 4, 4)],
)
def test_what_does_not_fit_is_left_out_and_flagged(limit, flag, kept):
    points, status = [(x, 0, 0) for x in (0, 1, 8, 128, 4096)], wp.zeros(1, dtype=wp.uint32)
    limits = dict.fromkeys(("max_active_voxels", "max_leaf_nodes", "max_lower_nodes", "max_upper_nodes"), 5)
    volume = wp.Volume.allocate_by_voxels(points[:1], 1.0, **limits | {limit: 1})
    assert volume.rebuild(points, status).list() == [flag]
    assert volume.get_active_stats().voxel_count == kept
    assert list(map(tuple, volume.get_voxels().numpy()[:kept])) == points[:kept]


def test_an_ordinary_volume_cannot_be_rebuilt():
    with pytest.raises(wp.GeometryError, match="rebuildable=True"):
        wp.Volume.allocate_by_tiles([(0, 0, 0)], 1.0).rebuild([(8, 0, 0)])
