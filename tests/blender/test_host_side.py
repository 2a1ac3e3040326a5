"""The parts of the bridge that need no Blender."""

import ast
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import treadle_blender
from treadle_blender.protocol import Pipe, SharedMemory, same_array
from treadle_cli import main
from treadle_cli.hosts.axes import HostSpace
from treadle_cli.hosts.results import ResultPacker
from treadle_ogn import Bundle, Engine, Graph, GraphError

TRIANGLE = {
    "points": np.array([[0, 1, 2], [3, 4, 5], [6, 7, 9]], np.float32),
    "faceVertexCounts": np.array([3], np.int32),
    "faceVertexIndices": np.array([0, 1, 2], np.int32),
}


@pytest.fixture
def memory():
    shared = SharedMemory()
    yield shared
    shared.close()


def unpack(memory, packed):
    entries = packed["pieces"][""]["attributes"].items()
    return {name: memory.view(entry, packed["size"]).copy() for name, entry in entries if "offset" in entry}


def send(packer, bundle):
    packed = packer.pack(bundle, HostSpace("Y"), Engine(Graph()).launcher(), everything=False)
    packer.note_sent()
    return packed


def test_the_extension_imports_only_bpy_numpy_and_the_standard_library():
    found = set()
    for path in Path(treadle_blender.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found.add(node.module)
    assert {name.split(".")[0] for name in found} - sys.stdlib_module_names == {"bpy", "numpy"}


def test_build_writes_into_a_folder_or_says_why_not(tmp_path, capsys):
    assert main(["blender", "build", "-o", str(tmp_path / "new")]) == 0
    (built,) = (tmp_path / "new").iterdir()
    with zipfile.ZipFile(built) as archive:
        assert {"__init__.py", "blender_manifest.toml"} <= set(archive.namelist())
        examples = archive.read("examples.txt").decode().split()
    assert "ripple" in examples and not {"mandelbrot", "smoke"} & set(examples)
    assert main(["blender", "build", "-o", str(built / "inside.zip")]) == 1
    assert "cannot write" in capsys.readouterr().err


def test_a_pipe_passes_over_other_lines():
    reading, writing = os.pipe()
    pipe = Pipe(reading, writing)
    os.write(writing, b"activating...\n12\n\xff\n")
    pipe.send("edited", text="a\nb é")
    os.close(writing)
    assert list(pipe.messages()) == [{"kind": "edited", "text": "a\nb é"}]
    os.close(reading)


def test_shared_memory_grows(memory):
    reader = SharedMemory(memory.handle)
    for count in (0, 5, 300_000, 7):
        entry, values = {}, np.arange(count * 3, dtype=np.float32).reshape(count, 3)
        (room,) = memory.reserve([(entry, values)])
        room[...] = values
        assert np.array_equal(reader.view(entry, memory.size), values)


@pytest.mark.parametrize("spared", [range(1200), range(640, 700), range(1300, 5000)])
def test_shared_memory_spares_what_is_still_being_read(memory, spared):
    entries = [{}, {}, {}]
    memory.reserve(((entry, np.zeros(100, np.float64)) for entry in entries), spared)
    used = [byte for entry in entries for byte in range(entry["offset"], entry["offset"] + 800)]
    assert len(set(used)) == 2400 and set(used).isdisjoint(spared) and max(used) < memory.size


def test_one_changed_element_is_noticed():
    first, second = np.zeros(5000), np.zeros(5000)
    assert same_array(first, second)
    second[1] = 1
    assert not same_array(first, second)


def test_a_result_is_turned_narrowed_and_sent_only_where_it_changed(memory):
    packer, bundle = ResultPacker(memory), Bundle({**TRIANGLE, "mass": np.ones(3), "id": np.arange(3, dtype=np.uint8)})
    sent = unpack(memory, send(packer, bundle))
    assert sent["points"].tolist() == [[0, -2, 1], [3, -5, 4], [6, -9, 7]]
    assert (sent["mass"].dtype, sent["id"].dtype) == (np.float32, np.int32)
    bundle = bundle.with_attribute("mass", np.zeros(3)).with_attribute("faceVertexCounts", np.array([3], np.int32))
    assert list(unpack(memory, send(packer, bundle))) == ["mass"]
    bundle = bundle.with_attribute("faceVertexIndices", np.array([2, 1, 0], np.int32))
    assert unpack(memory, send(packer, bundle)).keys() == bundle.keys()


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("faceVertexIndices", [0, 1, 3], "uses point 3"),
        ("faceVertexIndices", [0, -1, 2], "uses point -1"),
        ("faceVertexIndices", [0.0, 1.0, 2.0], "must be a list of integers"),
        ("faceVertexCounts", [4], "have 4 corners"),
        ("faceVertexCounts", [2, 1], "needs three"),
        ("points", [1.0, 2.0, 3.0], "3-vector"),
    ],
)
def test_geometry_that_would_crash_blender_is_refused(memory, name, values, message):
    packer = ResultPacker(memory)
    send(packer, Bundle(TRIANGLE))
    with pytest.raises(GraphError, match=message):
        send(packer, Bundle({**TRIANGLE, name: np.array(values)}))
