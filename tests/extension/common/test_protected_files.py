"""No write loses a file: not a source, not another tool's, and not one behind a link."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pxr import Sdf

import treadle as wp
from treadle_nodes.formats import load, save
from treadle_ogn import Engine, Graph

POINTS = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
RELEASED_STAGE = Path(__file__).parents[2] / "fixtures" / "format1" / "everything.bake" / "geometry.usdc"


@pytest.fixture(autouse=True)
def shot(tmp_path, monkeypatch):
    (tmp_path / "shot").mkdir()
    monkeypatch.chdir(tmp_path / "shot")


def link(target, name):
    with suppress(OSError):
        os.symlink(target, name)
    if not os.path.islink(name):
        pytest.skip("this system makes no links")


def writing(path, reads=None, kind="ReadGeometry"):
    """A graph whose writer comes first, and owes nothing to its reader."""
    graph = Graph.from_text("format = 2", path="g.treadle")
    graph.add("treadle.Box", "out")
    graph.add("treadle.WriteGeometry", "write", inputs={"path": path})
    graph.connect("out.geometry", "write.geometry")
    if reads:
        graph.add(f"treadle.{kind}", "read", inputs={"path": reads})
    graph.save()
    return graph


def errors(graph, nodes=("write",), **options):
    return " ".join(map(str, Engine(graph, **options).run(nodes)))


def copied(name):
    """A file with our mark, which this process does not remember writing."""
    save(f"first-{name}", POINTS if not name.endswith(".png") else np.eye(3))
    return Path(shutil.copyfile(f"first-{name}", name))


@pytest.mark.parametrize(
    ("read", "written"),
    [
        ("a.0007.usda", "a.0007.usda"),
        ("a.0007.usda", "sub/../a.0007.usda"),
        ("a.0007.usda", "link.usda"),
        ("link.usda", "a.0007.usda"),
        ("here/a.0007.usda", "a.0007.usda"),
        ("a.####.usda", "a.0007.usda"),
        ("linked.####.usda", "a.0007.usda"),
        ("over.usda", "a.0007.usda"),
    ],
)
def test_a_source_is_not_replaced_even_with_trust_or_before_it_is_read(read, written, command):
    before = (source := copied("a.0007.usda")).read_bytes()
    os.mkdir("sub")
    for name, target in {"link.usda": source, "linked.0002.usda": source, "here": "."}.items():
        if name[:4] in read + written:
            link(target, name)
    Path("over.usda").write_text("#usda 1.0\n(\nsubLayers = [@a.0007.usda@]\n)\n")
    graph = writing(written, read)
    assert "the graph reads it in 'read'" in errors(graph, trust=True)
    assert "the graph reads it" in command(f"run g.treadle --trust --save out.geometry={written}", status=1)
    assert source.read_bytes() == before
    graph.set_bypass("read", True)
    assert not errors(graph)
    assert len(load(source)["points"]) != len(POINTS)


def test_a_path_through_a_missing_folder_replaces_nothing(command):
    Path("mine.obj").write_text("v 1 2 3")
    assert "needs trust" in errors(writing("missing/../mine.obj"))
    graph = writing("missing/../mine.obj", "mine.obj")
    assert "the graph reads it" in errors(graph, trust=True)
    saves = "--save out.geometry=made/a.obj --save out.geometry=made/../mine.obj"
    assert "the graph reads it" in command(f"run g.treadle --trust {saves}", status=1)
    if os.name == "posix":  # Windows drops the missing folder from the path.
        with pytest.raises(wp.TreadleError, match=r"(?i)no such file"):
            graph.save("missing/../mine.obj")
    assert Path("mine.obj").read_text() == "v 1 2 3"


def test_a_sequence_is_refused_before_any_frame_is_written(command):
    copied("a.0003.obj")
    writing("other.obj", "a.0003.obj")
    assert "the graph reads it" in command("run g.treadle --frames 1-4 --save out.geometry=a.####.obj", status=1)
    assert not os.path.exists("a.0001.obj")


def test_a_path_that_comes_by_wire_is_a_source_unless_the_writer_gives_it():
    copied("a.obj")
    graph = writing("a.obj", "unused.obj")
    graph.add("treadle.Constant", "name", inputs={"type": "path", "value": "a.obj"})
    graph.connect("name.value", "read.path")
    assert "the graph reads it" in errors(graph)
    graph.connect("name.value", "write.path")
    graph.connect("write.file", "read.path")
    graph.set("name.value", "a.usdc")
    engine = Engine(graph)
    for size in (1, 2):
        graph.set("out.size", (size, size, size))
        assert engine.evaluate("read.geometry", size)["points"].numpy().max() == size / 2


@pytest.mark.parametrize("name", ["a.obj", "a.ply", "a.npz", "a.png", "a.usda", "a.usdc", "a.npy"])
def test_without_trust_only_our_own_files_are_replaced(name, command):
    graph = writing("unused.obj")
    graph.add("treadle.ReadArray", "array", inputs={"path": "pixels.npy", "vectors": False})
    graph.save()
    np.save("pixels.npy", np.eye(5))
    line = f"run g.treadle --frames 1 --save {'array.values' if name[2:] in ('png', 'npy') else 'out.geometry'}={name}"
    before = (file := copied(name)).read_bytes()
    command(line)
    assert file.read_bytes() != before

    file.unlink()
    if name.endswith(("usda", "usdc")):
        Sdf.CreatePrimInLayer(layer := Sdf.Layer.CreateAnonymous(), "/Geometry")
        layer.Export(name)
    elif name.endswith("npz"):
        np.savez(name, points=POINTS)
    elif name.endswith("png"):
        Image.new("RGB", (2, 2)).save(name)
    else:
        file.write_text("ply\nformat ascii 1.0\n" if name.endswith("ply") else "o Body\nv 0 0 0\n")
    theirs = file.read_bytes()
    assert "needs trust" in command(line, status=1)
    assert name[2:] in ("png", "npy") or "needs trust" in errors(writing(name))
    assert file.read_bytes() == theirs
    graph.save(force=True)
    command(f"{line} --trust")
    assert file.read_bytes() != theirs


def test_files_of_the_first_release_are_ours():
    Path("a.obj").write_text("# Vertices: 1\n# Faces: 0\nv 0 0 0\n")
    shutil.copyfile(RELEASED_STAGE, "a.usdc")
    Sdf.Layer.OpenAsAnonymous("a.usdc").Export("a.usda")
    assert [errors(writing(name)) for name in ("a.obj", "a.usdc", "a.usda")] == [""] * 3


@pytest.mark.parametrize("read", ["../a.usda", "link.usda", "over.usda"])
def test_a_graph_that_reads_outside_its_folder_writes_only_with_trust_or_by_save(read, command):
    for file in ("../a.usda", "inside.usda"):
        save(file, POINTS)
    if read == "link.usda":
        link("../a.usda", read)
    Path("over.usda").write_text("#usda 1.0\n(\nsubLayers = [@../a.usda@]\n)\n")
    graph = writing("copy.obj", read)
    graph.connect("read.geometry", "write.geometry")
    engine = Engine(graph)
    (error,) = engine.run()
    assert isinstance(error.cause, wp.TrustError)
    assert not os.path.exists("copy.obj")
    command("run g.treadle --save read.geometry=saved.obj")
    np.testing.assert_array_equal(load("saved.obj")["points"].numpy(), POINTS)
    assert not errors(graph, trust=True)
    graph.set("read.path", "inside.usda")
    assert engine.run() == []


def test_a_refused_writer_goes_on_once_the_file_is_moved():
    Path("a.obj").write_text("o Body\n")
    engine = Engine(writing("a.obj"))
    assert engine.run()
    os.rename("a.obj", "kept.obj")
    assert engine.files_changed()
    assert engine.run() == []
    assert len(load("a.obj")["points"])


BAKE = "bake g.treadle --frames 1"
WEDGE = "wedge g.treadle --frames 1 --workers 0 --vary out.size=[1,1,1] --picture t.frame"


@pytest.fixture
def graph():
    graph = writing("unused.obj")
    graph.add("treadle.Time", "t")
    graph.save()
    return graph


@pytest.mark.parametrize(
    ("line", "place"),
    [
        *((BAKE, f"g.bake{name}") for name in ("", "/bake.json", "/frames", "/frames/0001.json", "/geometry.usdc")),
        *((WEDGE, f"g.wedge{name}") for name in ("", "/wedge.json", "/0001", "/contact-sheet.png")),
    ],
)
def test_bakes_and_wedges_follow_no_link(line, place, graph, command, contents):
    command(line)
    os.mkdir("../elsewhere")
    link(os.path.abspath(shutil.move(place, "../elsewhere")), place)
    before = contents("../elsewhere", "*.*json", "*.usdc", "*.png")
    assert "is a link" in command(f"{line} --restart --trust --set out.center=1,1,1", status=1)
    assert contents("../elsewhere", "*.*json", "*.usdc", "*.png") == before


def test_a_bake_does_not_grow_a_stage_that_the_graph_reads(graph, command):
    graph.add("treadle.ReadGeometry", "read", inputs={"path": "g.bake/geometry.usdc"})
    graph.save()
    command(BAKE)
    before = Path("g.bake/geometry.usdc").read_bytes()
    assert "the graph reads it" in command(f"{BAKE}-2", status=1)
    assert Path("g.bake/geometry.usdc").read_bytes() == before


def test_a_bake_leaves_what_others_put_in_its_folder(graph, command):
    os.makedirs("g.bake/frames")
    for name in ("bake.json", "frames/0001.json"):
        Path("g.bake", name).write_text(json.dumps({"tool": "another"}))
    assert "not written by Treadle" in command(f"{BAKE} --restart", status=1)
    assert "another" in Path("g.bake/frames/0001.json").read_text()

    shutil.rmtree("g.bake")
    command(BAKE)
    for name in ("frames/notes.txt", "arrays/mine.npy"):
        Path("g.bake", name).write_text("mine")
    command(f"{BAKE} --restart")
    assert Path("g.bake/frames/notes.txt").exists() and Path("g.bake/arrays/mine.npy").exists()
    Path("g.bake/geometry.usdc").write_text("#usda 1.0\n")
    assert "not written by Treadle" in command(f"{BAKE} --restart", status=1)


@pytest.mark.parametrize(
    ("line", "kind", "path"),
    [
        (BAKE, "ReadBake", "g.bake"),
        (BAKE, "ReadGeometry", "g.bake/geometry.usdc"),
        (WEDGE, "ReadGeometry", "link.usdc"),
    ],
)
def test_restart_spares_what_any_node_of_the_graph_reads(line, kind, path, graph, command):
    if path == "link.usdc":
        link("g.wedge/0001/geometry.usdc", path)
    graph.add(f"treadle.{kind}", "read", inputs={"path": path})
    graph.save()
    command(line)
    command(line)
    assert "which --restart would remove" in command(f"{line} --restart", status=1)
