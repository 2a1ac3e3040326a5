from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from treadle_nodes.formats import load
from treadle_ogn import Graph

CONSTANT = '[nodes.c]\ntype = "treadle.Constant"\ninputs = {{ type = "{}" }}\n[nodes.clock]'


def test_every_format_is_saved_for_every_frame(scene, treadle):
    suffixes = ["npz", "obj", "ply", "usda", "usdc"]
    saves = [f"--save=ripple.geometry=a.####.{suffix}" for suffix in suffixes]
    result = treadle("run", scene.graph, "--frames", "11-12", *saves, "--save", "ripple.points=a.####.npy")
    assert (result.returncode, result.stderr) == (0, "")
    assert len(scene.written()) == 12
    expected = np.float32(scene.rows("v")) + scene.lift(12)[:, None] * [0, 1, 0]
    meshes = [load(f"a.0012.{suffix}")["points"].numpy() for suffix in suffixes[1:]]
    for points in [np.load("a.0012.npy"), np.load("a.0012.npz")["points"], *meshes]:
        np.testing.assert_allclose(points, expected, atol=1e-7)


def test_geometry_is_rendered_to_a_png(scene, treadle):
    result = treadle("run", scene.graph, "--save", "ripple.geometry=a.png")
    if result.returncode and "OpenGL" in result.stderr:
        pytest.skip(result.stderr)
    assert (result.returncode, result.stderr) == (0, "")
    pixels = np.array(Image.open("a.png"))
    assert (pixels != pixels[:, :1]).any(axis=2).mean() > 0.05


def test_without_frames_a_single_file_gets_the_first_and_a_sequence_the_timeline(scene, treadle):
    scene.edit("start = 1, end = 120", "start = -1, end = 1")
    assert "ran frame -1 " in treadle("run", scene.graph, "--save", "clock.frame=first.npy").stdout
    assert treadle("run", scene.graph, "--save", "clock.frame=#.npy").returncode == 0
    assert {name: np.load(name) for name in scene.written()} == {"first.npy": -1, "-1.npy": -1, "0.npy": 0, "1.npy": 1}
    assert "ran frames -3--2 " in treadle("run", scene.graph, "--frames", "-3--2").stdout


def test_set_changes_a_value_but_not_the_file(scene, treadle):
    before = scene.graph.read_text()
    treadle("run", scene.graph, "--frames", 5, "--set", "ripple.height=.5", "--save", "ripple.heat=a.npy")
    np.testing.assert_allclose(np.load("a.npy"), abs(scene.lift(5, height=0.5)), atol=1e-5)
    assert scene.graph.read_text() == before


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("int", "-3", -3),
        ("int", "007", 7),
        ("int64", "9007199254740993", 9007199254740993),
        ("bool", "True", True),
        ("double", "1e-3", 0.001),
        ("float[3]", "[1, 2, 3]", [1, 2, 3]),
        ("float[3]", "1,2,3", [1, 2, 3]),
        ("float[3]", "(1, .5, 3)", [1, 0.5, 3]),
        ("int[]", "[]", []),
        ("string", "12", "12"),
        ("string", "a=b, c", "a=b, c"),
        ("string", '"a\\tb"', "a\tb"),
    ],
)
def test_set_reads_a_value_by_the_type_of_its_input(kind, text, value, scene, treadle):
    scene.edit("[nodes.clock]", CONSTANT.format(kind))
    result = treadle("run", scene.graph, "--set", f"c.value={text}", "--save", "c.value=a.npy")
    assert result.stderr == ""
    assert np.load("a.npy").tolist() == value


def test_a_typed_path_starts_at_the_working_folder_and_then_the_graphs(scene, treadle, monkeypatch):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    Path("dot.obj").write_text("v 0 0 0\n")
    for name, count in [("dot.obj", 1), ("bunny.obj", 101)]:
        treadle("run", "../ripple.treadle", "--set", f"mesh.path={name}", "--save", "mesh.geometry=a.npz")
        assert len(np.load("a.npz")["points"]) == count


def test_warnings_are_given_once(scene, treadle):
    result = treadle("run", scene.graph, "--set", "ripple.time=1", "--set", "ripple.device=cuda:99")
    assert result.returncode == 0
    first, second = result.stderr.splitlines()
    assert first == "warning: --set ripple.time has no effect: the input has a wire"
    assert second.startswith("warning: node 'ripple': there is no device cuda:99")


def test_an_unknown_node_that_nothing_saved_needs_is_a_warning(scene, treadle):
    scene.edit("[nodes.clock]", '[nodes.odd]\ntype = "studio.Odd"\n[nodes.clock]')
    result = treadle("run", scene.graph, "--save", "clock.time=a.npy")
    assert result.returncode == 0
    assert result.stderr.startswith("warning: node 'odd': unknown node type 'studio.Odd'")


def test_a_graphs_python_runs_only_with_trust(scene, treadle, failure):
    scene.edit("@wp.kernel", "open('ran', 'w').close()\n@wp.kernel")
    for command in ("run", "check"):
        assert "--trust" in failure(command, scene.graph)
    assert scene.written() == []
    assert treadle("run", scene.graph, "--trust").returncode == 0
    assert scene.written() == ["ran"]


def test_the_profile_names_fused_nodes(tmp_path, treadle):
    graph, last = Graph(), "grid"
    graph.add("treadle.Grid", "grid", inputs={"dims": (255, 255)})
    graph.add("treadle.Time", "clock")
    code = "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n    i = wp.tid()\n"
    code += "    outputs.points[i] = inputs.points[i] * inputs.time\n"
    ports = {"inputs": {"points": "pointf[3][]", "time": "float"}, "outputs": {"points": "pointf[3][]"}}
    for name in ("first", "second"):
        graph.add("treadle.Kernel", name, inputs={"codeStr": code, "dimSource": "points"}, ports=ports)
        graph.connect(f"{last}.geometry", f"{name}.geometry")
        graph.connect("clock.time", f"{name}.time")
        last = name
    graph.save(tmp_path / "chain.treadle")
    lines = treadle("run", graph.path, "--frames", "1-6", "--profile").stdout.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("fused into second")] == ["first"]
    assert "Fused nodes run as one launch, and share its time." in lines
