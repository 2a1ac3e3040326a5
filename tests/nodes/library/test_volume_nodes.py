import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treadle as wp
from treadle_ogn import Bundle, NodeError

POINTS = np.random.default_rng(0).uniform(-0.8, 0.8, (2000, 3)).astype(np.float32)


def test_the_distance_to_a_box_is_exact_at_voxels_and_negative_deep_inside(run):
    volume = run("MeshToVolume", geometry=run("Box").geometry, voxelSize=0.02, bandWidth=4).volume
    voxels = np.round(POINTS / 0.02) * np.float32(0.02)
    beyond = abs(voxels) - 0.5
    expected = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(max=0)
    assert_allclose(
        run("SampleVolume", volume=volume, points=voxels).values.numpy(), expected.clip(-0.08, 0.08), atol=1e-5
    )


@pytest.mark.parametrize("threshold", [0, 0.05])
def test_a_sphere_comes_back_from_its_volume(run, enclosed, threshold):
    volume = run("MeshToVolume", geometry=run("Sphere", segments=64, rings=32).geometry, voxelSize=0.04).volume
    mesh = run("MeshFromVolume", volume=volume, threshold=threshold).geometry
    assert enclosed(mesh) == pytest.approx(4 / 3 * np.pi * (0.5 + threshold) ** 3, rel=0.02)
    assert_allclose(mesh["normals"].numpy(), mesh["points"].numpy() / (0.5 + threshold), atol=0.06)


def test_a_density_that_fills_its_tiles_gives_a_closed_mesh(run, enclosed):
    fog = wp.Volume.load_from_numpy(np.ones((8, 8, 8), np.float32), (3, 0, 0), 0.5)
    assert enclosed(run("MeshFromVolume", volume=fog, threshold=0.5).geometry) == pytest.approx(64, rel=0.03)


def test_samples_and_slopes_of_a_linear_field(run):
    places = (np.indices((24, 24, 24)).transpose(1, 2, 3, 0) * 0.1 - 1).astype(np.float32)
    cloud = Bundle({"points": np.vstack([POINTS, np.float32([[np.nan, 0, 0]])])})
    volume = wp.Volume.load_from_numpy(places @ np.float32([1, 2, 3]), (-1, -1, -1), 0.1, 9.0)
    result = run("SampleVolume", geometry=cloud, volume=volume, name="d", gradientName="slope").geometry
    assert_allclose(result["d"].numpy(), [*POINTS @ [1, 2, 3], 9], atol=1e-4)
    assert_allclose(result["slope"].numpy(), [[1, 2, 3]] * 2000 + [[0, 0, 0]], atol=1e-3)
    field = wp.Volume.load_from_numpy(places, (-1, -1, -1), 0.1)
    assert_allclose(run("SampleVolume", points=POINTS, volume=field).values.numpy(), POINTS, atol=1e-5)
    with pytest.raises(NodeError, match="expected a volume of floats"):
        run("MeshFromVolume", volume=field)


@pytest.mark.parametrize("compression", ["none", "zip", "blosc"])
def test_a_volume_survives_writing_and_reading(run, compression):
    volume = run("MeshToVolume", geometry=run("Box").geometry, voxelSize=0.1).volume
    run("WriteVolume", volume=volume, path="box.nvdb", compression=compression)
    again = run("ReadVolume", path="box.nvdb", grid="0").volume
    assert_array_equal(*(run("SampleVolume", volume=each, points=POINTS).values.numpy() for each in (volume, again)))
    with pytest.raises(NodeError, match="has no grid 'heat'"):
        run("ReadVolume", path="box.nvdb", grid="heat")


def test_empty_and_oversized_volumes(run, mesh):
    for nothing in (Bundle(), mesh([[0, 0, 0], [1, 0, 0], [np.nan, 0, 0]], [[0, 1, 2], [0, 0, 1]])):
        assert run("MeshFromVolume", volume=run("MeshToVolume", geometry=nothing).volume).geometry.count("point") == 0
    with pytest.raises(NodeError, match="the limit is"):
        run("MeshToVolume", geometry=run("Box").geometry, voxelSize=1e-6)
    with pytest.raises(NodeError, match="no faces"):
        run("MeshToVolume", geometry=Bundle({"points": POINTS}))


def test_the_unsigned_distance_to_a_sheet(run):
    volume = run("MeshToVolume", geometry=run("Grid", size=[2, 2]).geometry, voxelSize=0.05, signed=False).volume
    values = run("SampleVolume", volume=volume, points=POINTS).values.numpy()
    assert_allclose(values, abs(POINTS[:, 1]).clip(max=0.15), atol=1e-5)


def test_one_grid_of_several_is_read_and_written_alone(run, tmp_path):
    grids = [wp.Volume.load_from_numpy(np.full((2, 2, 2), n, np.float32)).array().numpy().copy() for n in (5, 7)]
    for number, grid in enumerate(grids):
        grid[24:32] = np.uint32([number, 2]).view(np.uint8)  # NanoVDB's gridIndex and gridCount
    wp.Volume(wp.array(np.concatenate(grids), dtype=wp.uint8)).save_to_nvdb(tmp_path / "two.nvdb")
    run("WriteVolume", volume=run("ReadVolume", path="two.nvdb", grid="1").volume, path="one.nvdb")
    alone = run("ReadVolume", path="one.nvdb")
    assert len(alone.names) == 1 and run("SampleVolume", volume=alone.volume, points=[[0, 0, 0]]).values.list() == [7]
