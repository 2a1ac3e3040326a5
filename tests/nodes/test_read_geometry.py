import numpy as np
import pytest

import treadle as wp
from treadle_nodes.formats import FrameWriter
from treadle_ogn import Engine, Graph, NodeError

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"


def reader(folder, name):
    graph = Graph()
    graph.add("treadle.ReadGeometry", "mesh", inputs={"path": str(folder / name)})
    graph.save(folder / "graph.treadle")
    graph.set("mesh.path", name)
    return Engine(graph)


def points(engine, frame=1):
    return engine.evaluate("mesh.geometry", frame)["points"].numpy()


def test_a_file_beside_the_graph_is_a_bundle_of_kernel_types(tmp_path):
    (tmp_path / "ma pièce.OBJ").write_text(TRIANGLE)
    geometry = reader(tmp_path, "ma pièce.OBJ").evaluate("mesh.geometry")
    assert {name: (array.dtype, array.shape, geometry.domain(name)) for name, array in geometry.items()} == {
        "points": (wp.vec3, (3,), "point"),
        "faceVertexCounts": (wp.int32, (1,), "face"),
        "faceVertexIndices": (wp.int32, (3,), "corner"),
    }


@pytest.mark.parametrize("name", ["a.obj", "a.usdc"])
def test_a_still_file_is_read_once_for_all_frames_and_again_when_it_changes(name, tmp_path):
    engine = reader(tmp_path, name)
    for runs in (1, 2):
        with FrameWriter(tmp_path / name) as writer:
            writer.write(np.full((runs, 3), 7.0), 1)
        assert [len(points(engine, frame)) for frame in (1, 2, 3)] == [runs] * 3
    assert engine.status("mesh").runs == 2


@pytest.mark.parametrize("name", ["a.usda", "a.usdc"])
def test_animated_usd_follows_the_frame_and_its_file(name, tmp_path):
    engine = reader(tmp_path, name)
    for speed in (1, 10):
        with FrameWriter(tmp_path / name) as writer:
            for frame in range(1, 5):
                writer.write(np.full((1, 3), speed * frame), frame)
        assert [points(engine, frame)[0, 0] / speed for frame in (3, 1, 2.5, 9, 3)] == [3, 1, 2.5, 4, 3]


def test_a_missing_or_broken_file_fails_until_it_is_mended(tmp_path):
    engine = reader(tmp_path, "a.obj")
    with pytest.raises(NodeError, match=r"node 'mesh'.*a\.obj: no such file"):
        points(engine)
    (tmp_path / "a.obj").write_text(TRIANGLE[:-3])
    with pytest.raises(NodeError, match=r"node 'mesh'.*a\.obj, line 4"):
        points(engine)
    (tmp_path / "a.obj").write_text(TRIANGLE)
    assert len(points(engine)) == 3


def test_a_layer_that_the_stage_uses_is_watched_even_before_it_exists(tmp_path):
    (tmp_path / "root.usda").write_text("#usda 1.0\n(\nsubLayers = [@./inner.usda@]\n)\n")
    engine = reader(tmp_path, "root.usda")
    with pytest.raises(NodeError, match=r"inner\.usda"):
        points(engine)
    for count in (1, 2):
        with FrameWriter(tmp_path / "inner.usda") as writer:
            writer.write(np.zeros((count, 3)), 1)
        assert len(points(engine)) == count


def test_four_marks_in_the_path_are_the_frame(tmp_path):
    for frame in (1, 2):
        (tmp_path / f"step.{frame:04}.obj").write_text(TRIANGLE.replace("v 1", f"v {frame}"))
    engine = reader(tmp_path, "step.####.obj")
    assert [points(engine, frame)[1, 0] for frame in (2, 1)] == [2, 1]
