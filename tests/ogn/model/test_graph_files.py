import contextlib
import math
import os
import random
import tomllib

import pytest

from treadle_ogn import Engine, Graph, GraphError

TEXT = """\
format = 2
timeline = { start = 1, end = 120, fps = 24.0 }

[nodes.grid]
type = "treadle.Grid"
inputs = { dims = [2, 3] }

[nodes.clock]
type = "treadle.Time"

[nodes.ripple]
type = "treadle.Kernel"
position = [320, 0.5]
bypass = true
wires = { geometry = "grid.geometry", time = "clock.time" }
ports.inputs = { points = "pointf[3][]", time = "float", height = "float" }
ports.outputs = { points = "pointf[3][]", total = "float", heat = { type = "float[]", size = "launch" } }
keyframes = { height = [[1, 0.0, "smooth"], [24.5, 0.1]] }

[nodes.ripple.inputs]
dimSource = "points"
height = 0.01
codeStr = '''
# é
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    pass
'''

[comments.note]
position = [0, 0]
size = [320, 200]
color = [0.5, 0.25, 1.0]
text = "Look here"
"""


def test_a_file_is_saved_back_as_it_was_typed():
    assert Graph.from_text(TEXT).to_text() == TEXT


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, line_end):
    path = tmp_path / "scène 1.TREADLE"
    path.write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert Graph.load(path).to_text() == TEXT


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format = 2", "format = 3\nzones = 3", ["format 3", "newer"]),
        ("format = 2", "", ["no format"]),
        ("format = 2", "format = true", ["format", "whole number"]),
        ("end = 120", "end = 0", ["timeline", "before its start"]),
        ("fps = 24.0", "fps = 0", ["timeline.fps"]),
        ("[nodes.clock]", "[nodes.clock", ["line 8"]),
        ("[nodes.clock]", '[nodes."my clock"]', ["cannot name a node"]),
        ('type = "treadle.Time"', "", ["clock", "type is missing"]),
        ("wires =", "wires\xa0=", ["line 15", "no-break space"]),
        ("wires =", "wire =", ["ripple", "did you mean 'wires'"]),
        ("height = 0.01", "heigth = 0.01", ["ripple", "inputs.heigth", "did you mean 'height'"]),
        ("height = 0.01", 'height = "tall"', ["ripple", "inputs.height", "expected a number"]),
        ("height = 0.01", "height = 1e39", ["out of range"]),
        ("[2, 3]", "[2, 0]", ["grid", "inputs.dims", "minimum"]),
        ("[2, 3]", "[2.5, 3]", ["whole number"]),
        ('"clock.time"', '"clok.time"', ["ripple", "wires.time", "did you mean 'clock'"]),
        ('"clock.time"', '"clock.tme"', ["wires.time", "no output 'tme'"]),
        ('"clock.time"', '"clock"', ["wires.time", "node.port"]),
        ('"clock.time"', '"grid.geometry"', ["wires.time", "bundle", "float"]),
        ('"clock.time"', '["clock.time", "clock.frame"]', ["only an execution input"]),
        ('"clock.time"', '"ripple.total"', ["cycle", "ripple -> ripple"]),
        ('time = "float"', 'time = "string"', ["ports.inputs.time", "cannot take string"]),
        ('total = "float"', 'dim1 = "float"', ["built-in"]),
        ('total = "float"', 'lambda = "float"', ["reserved"]),
        ('size = "launch"', 'domain = "edge"', ["ports.outputs.heat", "unknown domain"]),
        ('"smooth"', '"cubic"', ["keyframes.height", "cubic"]),
        ("24.5", "1", ["two keyframes"]),
        ("{ dims = [2, 3] }", '{}\nports.inputs = { a = "int" }', ["grid", "no ports of its own"]),
    ],
)
def test_a_bad_file_names_the_node_key_and_cause(tmp_path, old, new, words):
    path = tmp_path / "bad.treadle"
    path.write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(GraphError) as caught:
        Graph.load(path)
    for word in ["bad.treadle", *words]:
        assert word in str(caught.value)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "latin").write_bytes(TEXT.encode("latin-1"))
    (tmp_path / "deep").write_text("a = " + "[" * 100_000)
    with (tmp_path / "huge").open("wb") as stream:
        stream.truncate(2**27)
    causes = {"missing": "no such file", ".": "folder", "latin": "line 24", "huge": "64 MiB", "deep": "nested"}
    for name, cause in causes.items():
        with pytest.raises(GraphError, match=cause):
            Graph.load(tmp_path / name)


def test_damaged_text_loads_and_saves_or_is_refused_cleanly():
    chance = random.Random(2)
    junk = [
        "1",
        "-0.0",
        "nan",
        "true",
        '""',
        '"a.b"',
        "[]",
        "[[]]",
        "{}",
        '[1, "a"]',
        "1979-05-27",
        "{ a = 1 }",
        "9" * 400,
    ]
    texts = [TEXT[:length] for length in range(0, len(TEXT), 3)]
    starts = [index + 1 for index, character in enumerate(TEXT) if character in "=[,"]
    for start in chance.choices(starts, k=1500):
        end = next(index for index in range(start, len(TEXT)) if TEXT[index] in chance.choice([",]}\n", "\n"]))
        texts.append(TEXT[:start] + chance.choice(junk) + TEXT[end:])
    saved = []
    for text in texts:
        with contextlib.suppress(GraphError):
            saved.append(Graph.from_text(text).to_text())
    assert len(saved) > 50
    assert all(Graph.from_text(text).to_text() == text for text in saved)


def test_any_text_and_number_survives_a_save():
    chance = random.Random(3)
    graph = Graph()
    graph.add("treadle.Constant", "é", inputs={"type": "string"})
    pieces = ["'", "'''", '"', '"""', "\\", "\n", "\r", "\t", "\0", "\x7f", "\x1a", "\ufeff", "\u2028", "a", " ", "😀"]
    for _ in range(500):
        text = "".join(chance.choices(pieces, k=chance.randrange(8)))
        graph.set("é.value", text)
        assert tomllib.loads(graph.to_text())["nodes"]["é"]["inputs"]["value"] == text
        assert Graph.from_text(graph.to_text()).get("é.value") == text
    numbers = [0.1, -0.0, 5e-324, 1e300, math.inf, -math.inf, math.nan] * 10
    graph.set("é.type", "double[]")
    graph.set("é.value", numbers)
    assert repr(Graph.from_text(graph.to_text()).get("é.value")) == repr(tuple(numbers))


def test_an_unknown_type_is_a_placeholder_that_saves_back_whole():
    text = TEXT.replace("treadle.Kernel", "future.Thing").replace("bypass = true", "when = 2030-01-01\nzone.a = [{}]")
    text += '[nodes.after]\ntype = "treadle.GetAttribute"\nwires = { geometry = "ripple.result" }\n'
    graph = Graph.from_text(text)
    assert tomllib.loads(graph.to_text()) == tomllib.loads(text)
    assert list(graph.outputs("ripple")) == ["result"]
    engine = Engine(graph)
    (error,) = engine.run()
    assert "node 'ripple': type: unknown node type 'future.Thing'" in str(error)
    assert [engine.status(name).state for name in ("grid", "ripple", "after")] == ["ok", "failed", "blocked"]
    assert [each.node for each in engine.check()] == ["ripple"]
    graph.rename("clock", "timer")
    assert graph.nodes["ripple"].wires["time"] == ("timer.time",)


def test_a_failed_save_loses_nothing(tmp_path, monkeypatch):
    path = tmp_path / "a.treadle"
    graph = Graph.from_text(TEXT)
    graph.save(path)
    graph.remove("grid")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(GraphError, match="no space left"):
        graph.save()
    assert (path.read_text(encoding="utf-8"), list(tmp_path.iterdir()), graph.modified) == (TEXT, [path], True)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
def test_saving_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o640)
    link.symlink_to(real)
    Graph.from_text(TEXT).save(link)
    assert (link.is_symlink(), real.read_text(encoding="utf-8"), real.stat().st_mode & 0o777) == (True, TEXT, 0o640)


def test_saving_elsewhere_keeps_paths_working_through_undo(graph, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "one.txt").write_text("1")
    (tmp_path / "two.txt").write_text("2")
    graph.save(tmp_path / "a.treadle")
    graph.add("test.Read", "read", inputs={"path": "one.txt"})
    graph.set("read.path", "two.txt")
    graph.save(tmp_path / "sub" / "b.treadle")
    assert not graph.modified
    assert Graph.load(graph.path, registry=graph.registry).get("read.path") == graph.get("read.path") == "../two.txt"
    graph.undo()
    assert Engine(graph).evaluate("read.sum") == 1
