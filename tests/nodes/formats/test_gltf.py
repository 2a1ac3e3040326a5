import json

import numpy as np
import pytest

from treadle_nodes.formats import FileError, load


@pytest.fixture
def gltf(tmp_path):
    """Each array becomes an accessor, in a buffer beside the file."""

    def gltf(arrays, primitive=None, **document):
        arrays = [np.float32(each) for each in arrays]
        starts = np.cumsum([0, *(each.nbytes for each in arrays)]).tolist()
        (tmp_path / "a b.bin").write_bytes(b"".join(each.tobytes() for each in arrays))
        whole = {
            "asset": {"version": "2.0"},
            "buffers": [{"uri": "a%20b.bin"}],
            "bufferViews": [{"buffer": 0, "byteLength": starts[-1]}],
            "accessors": [
                {"bufferView": 0, "byteOffset": at, "componentType": 5126, "count": len(each)}
                | {"type": f"VEC{each.shape[1]}" if each.ndim > 1 else "SCALAR"}
                for at, each in zip(starts, arrays, strict=False)
            ],
            "meshes": [{"primitives": [{"attributes": {"POSITION": 0}} | (primitive or {"mode": 0})]}],
            "nodes": [{"mesh": 0}],
        }
        (path := tmp_path / "a.gltf").write_text(json.dumps(whole | document))
        return path

    return gltf


@pytest.mark.parametrize(
    ("path", "kind", "keys", "point"),
    [
        ("translation", "LINEAR", [[0, 0, 0], [8, 0, 0]], [3, 0, 0]),
        ("translation", "STEP", [[0, 0, 0], [8, 0, 0]], [1, 0, 0]),
        (
            "translation",
            "CUBICSPLINE",
            [[9, 9, 9], [0, 0, 0], [0, 0, 0], [12, 0, 0], [8, 0, 0], [9, 9, 9]],
            [1.125, 0, 0],
        ),
        ("rotation", "LINEAR", [[0, 0, 0, 1], [0, 0, -0.8660254, -0.5]], [0.8660254, 0.5, 0]),
    ],
)
def test_keys_are_interpolated(path, kind, keys, point, gltf):
    channel, sampler = (
        {"sampler": 0, "target": {"node": 0, "path": path}},
        {"input": 1, "output": 2, "interpolation": kind},
    )
    file = gltf([[[1, 0, 0]], [0, 2], keys], animations=[{"channels": [channel], "samplers": [sampler]}])
    np.testing.assert_allclose(load(file, frame=5, fps=10)["points"].numpy(), [point], atol=1e-6)
    np.testing.assert_allclose(load(file)["points"].numpy(), [[1, 0, 0]])


@pytest.mark.parametrize(
    ("mode", "name", "indices"),
    [(5, "face", [0, 1, 2, 1, 3, 2]), (6, "face", [1, 2, 0, 2, 3, 0]), (2, "curve", [0, 1, 2, 3, 0])],
)
def test_strips_fans_and_loops(mode, name, indices, gltf):
    assert load(gltf([np.eye(4, 3)], {"mode": mode}))[f"{name}VertexIndices"].numpy().tolist() == indices


def test_copies_stay_instances(gltf):
    node = {
        "mesh": 0,
        "scale": [2, 2, 2],
        "extensions": {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 1}}},
    }
    (group,) = load(gltf([[[0, 0, 0]], [[1, 0, 0], [0, 3, 0]]], nodes=[node])).instances
    assert group.transforms.numpy()[:, :3, 3].tolist() == [[2, 0, 0], [0, 6, 0]]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"nodes": [{"mesh": 3}]}, "number 3 of its meshes"),
        ({"nodes": [{"mesh": 0, "children": [0]}], "scenes": [{"nodes": [0]}]}, "its own ancestor"),
        ({"bufferViews": [{"buffer": 0, "byteLength": 4}]}, "cut short"),
        ({"buffers": [{"uri": "gone.bin"}]}, "gone.bin"),
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "without compression"),
        ({"meshes": [{}]}, "lacks 'primitives'"),
    ],
)
def test_faults_are_named(document, message, gltf):
    with pytest.raises(FileError, match=message):
        load(gltf([[[0, 0, 0]]], **document))


@pytest.mark.parametrize(
    ("path", "kind", "place", "message"),
    [("Scale", "STEP", 0, "'Scale'"), ("scale", "step", 0, "'step'"), ("scale", "STEP", None, "not a finite number")],
)
def test_a_mistake_in_a_pose_is_refused_and_not_left_still(path, kind, place, message, gltf):
    animation = {"channels": [{"sampler": 0, "target": {"node": 0, "path": path}}]}
    animation["samplers"] = [{"input": 1, "output": 0, "interpolation": kind}]
    file = gltf([[[1, 0, 0]], [0]], animations=[animation], nodes=[{"mesh": 0, "translation": [place, 0, 0]}])
    with pytest.raises(FileError, match=message):
        load(file, frame=1)
