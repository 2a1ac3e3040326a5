import os

import numpy as np
import pytest

from treadle_nodes.formats import FileError, load
from treadle_ogn import Bundle
from treadle_ogn.toolkit import check_geometry

PUBLIC_COUNTS = {
    "stanford-bunny.obj": (35947, 69451),
    "spot.obj": (2930, 5856),
    "suzanne.obj": (507, 500),
    "box*.obj": (8, 6),
    "cube.ply": (8, 6),
    "cube_*.obj": (8, 12),
    "cube_binary*.ply": (8, 12),
    "concave_polygon.obj": (64, 1),
    "multiple_spaces.obj": (4, 1),
    "point_cloud.obj": (3, 0),
    "cube_uv.ply": (24, 6),
    "float-color.ply": (3, 1),
    "points.ply": (4, 0),
    "triangle_with_two_solids.stl": (None, 2),
    "Spider_binary.stl": (None, 1368),
}
PLY_HEADER = (
    b"ply\nformat %s 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
    b"element face 2\nproperty list char short vertex_indices\nend_header\n"
)
FACET = b"facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
SAMPLES = {
    "text.obj": b"v 0 0 0 1 1 1\nv 1 0 0\nv 0 1.5e0 0\nvt 0 1\nvn 0 0 1\nf 1/1/1 2/1/1 -1/1/1\nf 1 2 3 2\n",
    "text.ply": PLY_HEADER % b"ascii" + b"0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n4 0 1 2 1\n",
    "text.stl": b"solid\n" + FACET * 2 + b"endsolid\n",
    "binary.ply": PLY_HEADER % b"binary_big_endian" + bytes(36) + b"\3\0\0\0\1\0\2" + b"\4\0\0\0\1\0\2\0\1",
    "binary.stl": bytes(80) + b"\2\0\0\0" + bytes(range(100)),
}


@pytest.mark.parametrize("pattern", PUBLIC_COUNTS)
def test_public_files_have_their_known_counts(pattern, shared_data, read_geometry):
    points, faces = PUBLIC_COUNTS[pattern]
    paths = list(shared_data.glob(f"*/{pattern}"))
    assert paths
    for path in paths:
        geometry = read_geometry(path)
        check_geometry(load(path))
        assert len(geometry["faceVertexCounts"].values) == faces
        assert points in (None, len(geometry["points"].values))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["text.obj", "text.ply", "text.stl"])
def test_a_file_saved_on_windows_reads_like_the_clean_one(name, encoding, read):
    resaved = SAMPLES[name].decode().replace("\n", " \r\n").replace(" ", "\t").encode(encoding)
    np.testing.assert_equal(read(f"Modèle 2 {name.upper()}", resaved), read(name, SAMPLES[name]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_random_damage_gives_sound_geometry_or_a_file_error(name, read):
    rng = np.random.default_rng(0)
    alphabet = list(b"0123456789 \n\r-+./\\#efv\0\1\x7f\xff")
    refused = 0
    for _ in range(400):
        data = bytearray(SAMPLES[name])
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(data))
            data[at : at + rng.integers(3)] = rng.choice(alphabet, rng.integers(3)).tolist()
        try:
            found = read(name, bytes(data))
            check_geometry(
                Bundle({key: each.values for key, each in found.items() if key.startswith(("points", "faceV"))})
            )
        except FileError:
            refused += 1
    assert 0 < refused < 400


def test_what_is_not_a_mesh_file_is_refused_by_name(tmp_path, refusal, read_geometry):
    assert "the file is empty" in refusal("a.obj", "")
    assert "must be one of .usdc, .usda, .usd, .usdz, .abc, .gltf, .glb, .ply, .obj, .stl" in refusal("a.fbx", "x")
    assert "git lfs pull" in refusal("a.ply", "version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "folder.obj").mkdir()
    for name, message in [
        ("gone.obj", "no such file"),
        ("gone.usdc", "no such file"),
        ("folder.obj", "it is a folder"),
    ]:
        with pytest.raises(FileError, match=f"{name}: {message}"):
            read_geometry(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_rather_than_waited_for(tmp_path, read_geometry):
    os.mkfifo(tmp_path / "pipe.obj")
    with pytest.raises(FileError, match="not a regular file"):
        read_geometry(tmp_path / "pipe.obj")
