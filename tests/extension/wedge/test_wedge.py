import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from treadle_cli.wedge.varied_values import parse_variations
from treadle_nodes.formats import load
from treadle_ogn import Graph, make_subgraph


def variants(folder="fall.wedge"):
    return json.loads(Path(folder, "wedge.json").read_text())["variants"]


def test_a_failed_variant_is_reported_and_the_others_are_kept(fallen, command):
    line = "wedge fall.treadle --workers 0 --vary fall.reach=0,9 --vary fall.pull=0.5,2"
    printed = command(line, status=1)
    assert "error: variant 0003 (fall.reach=9, fall.pull=0.5): frame 2: node 'fall'" in printed
    assert [each["status"] for each in variants()] == ["done", "done", "failed", "failed"]
    for each in variants()[:2]:
        points = load(f"fall.wedge/{each['folder']}/{each['files'][0]}", frame=7)["points"].numpy()
        np.testing.assert_array_equal(points, fallen(7, each["values"]["fall.pull"]))
    assert "2 were there already" in command(line, status=1)
    Path("mesh.obj").write_text("v 0 0 0\n")
    assert "--restart replaces it" in command(line, status=1)
    command("wedge fall.treadle --workers 0 --vary fall.pull=1 --restart")
    assert [path.name for path in Path("fall.wedge").glob("0*")] == ["0001"]


def test_the_contact_sheet_shows_each_variant_in_its_place(fallen, command):
    graph = Graph()
    ports = {"inputs": {"grey": "float"}, "outputs": {"image": "float[]"}}
    code = "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n"
    code += "    i, j = wp.tid()\n    outputs.image[i, j] = inputs.grey"
    graph.add("treadle.Kernel", "out", ports=ports, inputs={"dimCount": 2, "dim1": 3, "dim2": 4, "codeStr": code})
    graph.save("grey.treadle")
    command("wedge grey.treadle --workers 0 --frames 1 --vary out.grey=0.2:1:3")
    with Image.open("grey.wedge/contact-sheet.png") as sheet:
        assert [sheet.getpixel((200 + 408 * column, 150))[0] for column in range(3)] == [51, 153, 255]
    assert variants("grey.wedge")[0]["files"] == ["image.0001.npy"]


def test_values_are_lists_ranges_vectors_or_text():
    graph = Graph()
    graph.add("treadle.Grid", "grid")
    graph.add("treadle.SetAttribute", "set")
    graph.add("treadle.RepeatBegin", "loop")
    axes = parse_variations(["grid.dims=[1,2],(3, 4)", 'set.name=a,"b,c"', "loop.iterations=1:5:3,9"], graph)
    assert list(axes.values()) == [["[1,2]", "(3, 4)"], ["a", '"b,c"'], ["1", "3", "5", "9"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary fall.pul=1", "did you mean 'pull'"),
        ("--vary fall.pull=1,x", "--vary fall.pull"),
        ("--vary fall.pull=1,,2", "a value is missing"),
        ("--vary fall.step=1,2", "has a wire"),
        ("--vary fall.pull=0:1:9999 --vary fall.reach=1,2", "the limit is 10,000"),
        ("--vary fall.pull=1 --save out.geometry=../a.usdc", "inside each variant's folder"),
        ("--vary fall.pull=1 --workers 2 --scheduler x", "give only one"),
        ("--vary fall.pull=1", "pip install distributed"),
    ],
)
def test_mistakes(flags, message, fallen, command, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert message in command(f"wedge fall.treadle {flags}", status=1)


def test_a_sequence_of_pictures_keeps_one_camera(fallen, command):
    from treadle_ui import EditorUnavailable, render_geometry

    try:
        render_geometry(load("mesh.obj"))
    except EditorUnavailable:
        pytest.skip("there is no OpenGL")
    command("run fall.treadle --frames 1-3 --save out.geometry=#.png")
    pictures = [np.asarray(Image.open(f"{frame}.png")) for frame in (1, 2, 3)]
    rows = [np.flatnonzero((picture != picture[0, 0]).any(axis=(1, 2))) for picture in pictures]
    assert 0 < rows[0][0] < rows[1][0] < rows[2][0] < rows[2][-1] < 719  # It falls, and stays in view.


def test_restart_never_removes_what_the_graph_reads_or_what_it_cannot_replace(fallen, command, contents):
    wedge = "wedge fall.treadle --workers 0 --frames 2 --save out.geometry=last.obj"
    command(f"{wedge} --vary fall.pull=1,2")
    before, picked = contents("fall.wedge", "*.obj", "*.json"), "fall.wedge/0002/last.obj"
    for flags, message in [
        (f"--vary fall.pull=3,4 --set mesh.path={picked}", "last.obj, which --restart would remove"),
        (f"--vary mesh.path=mesh.obj,{picked}", "last.obj, which --restart would remove"),
        ("--vary fall.pull=3,4 --set fall.codeStr=oops(", "no variant runs"),
    ]:
        assert message in command(f"{wedge} --restart {flags}", status=1)
        assert contents("fall.wedge", "*.obj", "*.json") == before
    assert "finished 1 of 2" in command(f"{wedge} --restart --vary fall.reach=9,0", status=1)


@pytest.mark.parametrize("nested", [False, True])
def test_each_variant_has_its_own_written_files(fallen, command, nested):
    graph = Graph.load("fall.treadle")
    graph.add("treadle.WriteGeometry", "write", inputs={"path": "cache/fall.####.obj"})
    graph.add("treadle.Merge", "last")
    graph.connect("out.geometry", "write.geometry")
    graph.connect("write.geometry", "last.geometry")
    if nested:
        make_subgraph(graph, ["write"])
    graph.save()
    command("wedge fall.treadle --workers 0 --frames 3 --vary fall.pull=1,2 --save last.geometry=last.npz")
    for pull in (1, 2):
        points = load(f"fall.wedge/000{pull}/written/cache/fall.0003.obj")["points"].numpy()
        np.testing.assert_array_equal(points, fallen(3, pull))
    assert not Path("cache").exists()


def test_wired_paths_and_a_studios_own_nodes_write_in_each_variant(fallen, command, tmp_path, monkeypatch):
    (studio := tmp_path / "studio").mkdir()
    ports = {"geometry": {"type": "bundle"}}
    (studio / "Log.ogn").write_text(json.dumps({"Log": {"inputs": ports, "outputs": ports}}))
    (studio / "Log.py").write_text(
        "def compute(inputs, outputs, context):\n"
        "    for path in ('logs/low.txt', '../logs/low.txt'):\n"
        "        (file := context.write_path(path)).parent.mkdir(parents=True, exist_ok=True)\n"
        "        file.write_text(str(inputs.geometry['points'].numpy()[0, 1]))\n"
        "    outputs.geometry = inputs.geometry\n"
    )
    monkeypatch.setenv("TREADLE_NODE_PATH", str(studio))
    graph = Graph.load("fall.treadle")
    graph.add("treadle.Constant", "name", inputs={"type": "path", "value": "wired.##.obj"})
    graph.add("treadle.WriteGeometry", "write")
    graph.add("studio.Log", "log")
    for wire in ("name.value write.path", "out.geometry write.geometry", "write.geometry log.geometry"):
        graph.connect(*wire.split())
    graph.save()
    command("wedge fall.treadle --frames 3 --vary fall.pull=1,2 --workers 0 --save log.geometry=last.npz")
    for pull in (1, 2):
        written = Path(f"fall.wedge/000{pull}/written")
        np.testing.assert_allclose(load(written / "wired.03.obj")["points"].numpy(), fallen(3, pull))
        assert [float(file.read_text()) for file in written.rglob("low.txt")] == [fallen(3, pull)[0, 1]] * 2
    assert not Path("logs").exists() and not Path("wired.03.obj").exists()
