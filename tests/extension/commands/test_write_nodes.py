"""Write nodes gather frames, and write again what has gone."""

import os
from pathlib import Path

import numpy as np
import pytest
from pxr import Sdf

from treadle_cli.common.jobs import stays_here
from treadle_nodes.formats import load, save
from treadle_ogn import Bundle, Engine, Graph, NodeError

RISING = """format = 2
[nodes]
grid = { type = "treadle.Grid", inputs = { dims = [1, 1] }, keyframes = { center = [[1, [0, 1, 0]], [5, [0, 5, 0]]] } }
write = { type = "treadle.WriteGeometry", wires = { geometry = "grid.geometry" } }
"""


@pytest.fixture
def rising(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def rising(path):
        graph = Graph.from_text(RISING, path="g.treadle")
        graph.set("write.path", path)
        graph.save()
        return graph

    return rising


def heights(path, frames):
    return [float(load(path, frame=frame)["points"].numpy()[0, 1]) for frame in frames]


def text(path):
    layer = Sdf.Layer.OpenAsAnonymous(path)
    layer.ClearCustomLayerData()
    return layer.ExportToString()


@pytest.mark.parametrize("name", ["a.usda", "a.usdc"])
def test_frames_in_any_order_give_the_stage_that_save_gives(name, rising, command):
    graph = rising(name)
    command(f"run g.treadle --frames 1-7 --save grid.geometry=saved-{name}")
    command("run g.treadle --frames 1-7")
    assert heights(name, range(1, 8)) == [1, 2, 3, 4, 5, 5, 5]
    assert text(name) == text(f"saved-{name}")
    for order in ([1, 2, 3, 4, 5, 6, 7], [6, 2, 7, 1, 2, 3, 5, 4]):
        os.remove(name)
        engine = Engine(graph)
        for frame in order:
            assert engine.run(frame=frame) == []
            assert heights(name, [frame]) == [min(frame, 5)]
        assert text(name) == text(f"saved-{name}")


def test_an_edit_upstream_begins_a_new_stage_and_no_other_does(rising):
    engine = Engine(graph := rising("a.usdc"))
    for frame in (1, 2, 3):
        engine.run(frame=frame)
        graph.add("treadle.Box")
    assert heights("a.usdc", (1, 2, 3)) == [1, 2, 3]
    graph.set("grid.dims", (2, 2))
    engine.run(frame=2)
    assert [len(load("a.usdc", frame=frame)["points"]) for frame in (1, 2, 3)] == [9] * 3


def test_a_farm_does_not_split_the_frames_of_one_stage(rising, command):
    rising("a.usdc")
    assert "run here and not on the farm" in command("run g.treadle --frames 1-5 --workers 2")
    assert heights("a.usdc", range(1, 6)) == [1, 2, 3, 4, 5]


def test_a_run_that_fails_leaves_the_older_stage(fallen, command):
    graph = Graph.load("fall.treadle")
    graph.connect("out.geometry", graph.add("treadle.WriteGeometry", inputs={"path": "a.usda"}) + ".geometry")
    graph.save()
    command("run fall.treadle")
    before = Path("a.usda").read_bytes()
    command("run fall.treadle --set fall.reach=9", status=1)
    assert Path("a.usda").read_bytes() == before


def test_a_stage_that_cannot_be_written_fails_its_node_until_it_can(rising):
    Path("out").touch()
    engine = Engine(rising("out/a.usdc"))
    with pytest.raises(NodeError, match=r"'write'.*out is a file"):
        engine.evaluate("write.file", 1)
    assert engine.status("write").state == "failed"
    os.remove("out")
    assert engine.run(frame=2) == []
    assert heights("out/a.usdc", (1, 2)) == [1, 2]


@pytest.mark.parametrize(("path", "file"), [("a.obj", "a.obj"), ("#.ply", "2.ply"), ("a.usdc", "a.usdc")])
def test_a_file_that_has_gone_is_written_again(path, file, rising):
    engine = Engine(rising(path))
    for frame in (1, 2, 2):
        engine.run(frame=frame)
    assert not engine.files_changed()
    os.remove(file)
    assert engine.run(frame=2) == []
    assert heights(file, (1, 2)) == [1 if file == "a.usdc" else 2, 2]
    assert engine.status("write").runs == 3


@pytest.mark.parametrize(("path", "file"), [("#.obj", "3.obj"), ("a.usdc", "a.usdc")])
def test_inside_a_simulation_the_last_substep_is_written_and_written_again(path, file, fallen):
    graph = Graph.load("fall.treadle")
    graph.add("treadle.WriteGeometry", "write", inputs={"path": path})
    graph.connect("fall.geometry", "write.geometry")
    graph.connect("write.geometry", "out.geometry")
    engine = Engine(graph)
    engine.evaluate("out.geometry", 5)
    os.remove(file)
    engine.evaluate("out.geometry", 3)
    np.testing.assert_array_equal(load(file, frame=3)["points"].numpy(), fallen(3))
    graph.set("fall.pull", 2)
    engine.evaluate("out.geometry", 4)
    np.testing.assert_array_equal(load(file, frame=3)["points"].numpy(), fallen(3, 2))


def test_a_stage_can_be_rewritten_while_another_graph_plays_it(rising, command):
    rising("a.usdc")
    graph = Graph()
    graph.add("treadle.ReadGeometry", "read", inputs={"path": "a.usdc"})
    player = Engine(graph)
    for last in (3, 5):
        command(f"run g.treadle --frames 1-{last}")
        assert player.evaluate("read.geometry", 5)["points"].numpy()[0, 1] == last


def play(graph, frames, **supplies):
    engine = Engine(graph)
    for name, value in supplies.items():
        engine.supply(name, value)
    for frame in frames:
        assert engine.run(frame=frame) == []
    return engine


@pytest.mark.parametrize("name", ["a.usda", "a.usdc"])
def test_later_runs_keep_the_frames_and_write_only_what_is_new(name, rising, command):
    graph = rising(name)
    command(f"run g.treadle --frames 1-7 --save grid.geometry=saved-{name}")
    play(graph, [2, 3])
    before = os.stat(name)
    editor = play(graph, [3, 2])
    assert (os.stat(name).st_ino, os.stat(name).st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    command("run g.treadle --frames 5-7")
    for frame in (4, 1):  # The editor was open all the while.
        editor.run(frame=frame)
    assert text(name) == text(f"saved-{name}")


def test_a_later_run_of_other_nodes_files_or_supplies_begins_anew(rising):
    graph = rising("a.usda")
    play(graph, [1, 2])
    graph.set("grid.dims", (2, 2))
    play(graph, [3])
    assert heights("a.usda", [1, 2, 3]) == [3, 3, 3]

    graph.connect(graph.add("treadle.ReadGeometry", inputs={"path": "in.####.obj"}) + ".geometry", "write.geometry")
    for frame in (1, 2, 3):
        save(f"in.000{frame}.obj", np.float32([[0, frame, 0]]))
    play(graph, [1])
    play(graph, [2])
    assert heights("a.usda", [1, 2]) == [1, 2]
    save("in.0001.obj", np.float32([[0, 9, 0]]))
    play(graph, [3])
    assert heights("a.usda", [1, 2, 3]) == [3, 3, 3]

    graph.connect(graph.add("treadle.HostInput", "given") + ".geometry", "write.geometry")
    for frames, rate, expected in (([1, 2], 1, [1, 2, 2]), ([2, 3], 1, [1, 2, 3]), ([2], 5, [10, 10, 10])):
        play(graph, frames, given=lambda frame, rate=rate: Bundle({"points": np.float32([[0, frame * rate, 0]])}))
        assert heights("a.usda", [1, 2, 3]) == expected


def test_a_bake_that_goes_on_keeps_the_stage_of_a_write_node(fallen, command):
    graph = Graph.load("fall.treadle")
    graph.connect("out.geometry", graph.add("treadle.WriteGeometry", "write", inputs={"path": "a.usda"}) + ".geometry")
    graph.save()
    for last in (3, 5):
        command(f"bake fall.treadle --geometry write.geometry --frames 1-{last}")
    for frame in range(1, 6):
        np.testing.assert_array_equal(load("a.usda", frame=frame)["points"].numpy(), fallen(frame))


@pytest.mark.parametrize("path", ["a.usda", "a.obj", "#.ply"])
def test_two_writers_of_one_file_are_an_error_until_one_moves(path, rising, command):
    graph = rising(path)
    assert "'write' writes it too" in command(f"run g.treadle --frames 1 --save write.geometry={path}", status=1)
    engine = play(graph, [1])
    graph.add("treadle.WriteGeometry", "other", inputs={"path": f"./{path}"})
    graph.connect(graph.add("treadle.Box") + ".geometry", "other.geometry")
    (error,) = engine.run(frame=1)
    assert "'write' writes it too" in str(error)
    assert len(load(path.replace("#", "1"))["points"]) == 4
    graph.set("write.path", "b.obj")
    assert engine.run(frame=1) == []
    assert len(load(path.replace("#", "1"))["points"]) == 8


@pytest.mark.parametrize(("layer", "stays"), [("a.usda", True), ("a.####.usda", False), ("", False)])
def test_the_farm_knows_any_node_that_gathers(layer, stays):
    graph = Graph()
    graph.add("treadle.WritePrims", "write", inputs={"layer": layer})
    assert stays_here(Engine(graph), ["write"]) == stays
