"""Blender's own importers and exporters judge glTF and Alembic."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from treadle_nodes.formats import FileError, FrameWriter, load
from treadle_ogn import Bundle, Engine, Graph
from treadle_ogn.toolkit import merged, normals_of

CHARACTERS = Path(__file__).parents[3] / "shared" / "data" / "characters"
FRAMES = (1, 7, 12)
PEER = """
import bpy, json, sys
def seen():
    frames = []
    for frame in (1, 7, 12):
        bpy.context.scene.frame_set(frame)
        frames.append(kinds := {})
        for each in bpy.context.evaluated_depsgraph_get().objects:
            if each.type in ("MESH", "POINTCLOUD", "CURVES") and "Icosphere" not in each.name:
                places = [each.matrix_world @ p.vector for p in each.data.attributes["position"].data]
                kinds.setdefault(each.type, []).extend((p.x, p.z, -p.y) for p in places)
    return frames
def start():
    bpy.ops.wm.read_factory_settings(use_empty=True)
start()
bpy.ops.object.armature_add()
rig = bpy.context.object
bpy.ops.mesh.primitive_cube_add(location=(1, 2, 3))
cube = bpy.context.object
cube.parent, cube.modifiers.new("skin", "ARMATURE").object = rig, rig
cube.vertex_groups.new(name="Bone").add(range(8), 1.0, "REPLACE")
cube.shape_key_add()
key, bone = cube.shape_key_add(), rig.pose.bones[0]
key.data[0].co.z -= 2
for frame, amount in ((1, 0.0), (12, 1.0)):
    key.value, bone.rotation_quaternion = amount, (1, amount, 0, 0)
    key.keyframe_insert("value", frame=frame), bone.keyframe_insert("rotation_quaternion", frame=frame)
found = {"made": seen()}
bpy.ops.export_scene.gltf(filepath="made.glb")
bpy.ops.wm.alembic_export(filepath="made.abc", start=1, end=12, as_background_job=False)
for name in sys.argv[1:]:
    start()
    (bpy.ops.wm.alembic_import if name.endswith(".abc") else bpy.ops.import_scene.gltf)(filepath=name)
    found[name] = seen()
open("found.json", "w").write(json.dumps(found))
"""


def shot(frame):
    sheet = {"points": np.eye(3, dtype="f") * frame, "faceVertexIndices": np.int32([0, 1, 2])}
    sheet |= {"st": np.float32([[0, 0], [1, 0], [0, 1]]), "material": ["oak"]}
    drops = {"points": np.float32([[k, frame, 9] for k in range(frame)]), "widths": np.full(frame, 0.1, "f")}
    drops |= {"velocities": np.ones((frame, 3), "f"), "displayColor": np.full((frame, 3), 0.25, "f")}
    hair = {"points": np.float32([[0, 0, 0], [0, frame, 5]]), "curveVertexCounts": np.int32([2])}
    return merged([Bundle(sheet, {"st": "corner", "material": "face"}), Bundle(drops), Bundle(hair)])


@pytest.fixture(scope="module")
def exchanged(bpy_python, tmp_path_factory):
    pytest.importorskip("alembic3d")
    folder = tmp_path_factory.mktemp("exchange")
    with FrameWriter(folder / "ours.abc") as writer:
        for frame in range(1, 13):
            writer.write(shot(frame), frame)
    names = [folder / "ours.abc", *CHARACTERS.glob("*_skin.*")]
    subprocess.run([bpy_python, "-c", PEER, *names], cwd=folder, capture_output=True, check=True)
    return folder, {Path(name).name: each for name, each in json.loads((folder / "found.json").read_text()).items()}


def assert_same_places(ours, theirs):
    distances = np.linalg.norm(np.array(ours)[:, None] - np.array(theirs), axis=2)
    assert max(distances.min(0).max(), distances.min(1).max()) < 2e-3


@pytest.mark.parametrize("name", ["made.glb", "made.abc"])
def test_a_skinned_and_morphed_export_moves_as_it_did_and_faces_outwards(name, exchanged):
    folder, found = exchanged
    for frame, kinds in zip(FRAMES, found["made"], strict=True):
        assert_same_places((geometry := load(folder / name, frame=frame))["points"].numpy(), kinds["MESH"])
    points = (geometry := load(folder / name, frame=1))["points"].numpy()
    assert ((points - points.mean(0)) * normals_of(geometry).numpy()).sum(1).min() > 0
    whole = (folder / name).read_bytes()
    for size in range(1, len(whole), len(whole) // 17):
        (cut := folder / f"cut{name[-4:]}").write_bytes(whole[:size])
        with pytest.raises(FileError, match="cut"):
            load(cut, frame=12)


@pytest.mark.skipif(not CHARACTERS.is_dir(), reason="needs the shared characters")
@pytest.mark.parametrize("name", ["quad_skin.glb", "simple_skin.gltf"])
def test_characters_match_blenders_importer(name, exchanged):
    for frame, kinds in zip(FRAMES, exchanged[1][name], strict=True):
        assert_same_places(load(CHARACTERS / name, frame=frame)["points"].numpy(), kinds["MESH"])


def test_our_alembic_is_read_by_blender_and_by_us(exchanged):
    folder, found = exchanged
    for frame, kinds in zip(FRAMES, found["ours.abc"], strict=True):
        given, back = shot(frame), load(folder / "ours.abc", frame=frame)
        for kind, points in zip(
            ("MESH", "POINTCLOUD", "CURVES"), np.split(given["points"].numpy(), [3, -2]), strict=True
        ):
            assert_same_places(points, kinds[kind])
        for name in given:
            np.testing.assert_array_equal(back[name].numpy(), given[name].numpy(), name)


def test_a_write_node_keeps_an_archives_frames_between_runs(tmp_path, monkeypatch):
    pytest.importorskip("alembic3d")
    monkeypatch.chdir(tmp_path)
    graph = Graph.from_text("""format = 2
        nodes.grid = { type = "treadle.Grid", keyframes = { center = [[1, [0, 1, 0]], [9, [0, 9, 0]]] } }
        nodes.write = { type = "treadle.WriteGeometry", wires.geometry = "grid.geometry", inputs.path = "a.abc" }""")
    assert [Engine(graph).run(frame=frame) for frame in (5, 1, 2, 5)] == [[]] * 4
    assert [load("a.abc", frame=frame)["points"].numpy()[0, 1] for frame in (1, 2, 3.5, 5, 9)] == [1, 2, 3.5, 5, 5]
