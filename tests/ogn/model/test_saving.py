"""Saving loses no version, no comment and no path."""

import random
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from treadle_cli import main
from treadle_cli.commands import fit as fitting
from treadle_ogn import Engine, FileChangedError, Graph, make_subgraph, open_subgraph, store_subgraph

SQUARE = """format = 2
[nodes]
c = { type = "treadle.Constant", inputs = { type = "float", value = 3.0 } }  # the guess
m = { type = "treadle.Math", inputs = { operation = "multiply" }, wires = { a = "c.value", b = "c.value" } }
"""
THEIRS = SQUARE + 'theirs = { type = "treadle.Box" }\n'


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("g.treadle").write_text(SQUARE)
    return tmp_path / "g.treadle"


@pytest.mark.parametrize("theirs", [THEIRS.encode(), SQUARE.replace("3.0", "4.0").encode(), b"\xff\x80 no text"])
@pytest.mark.parametrize("spelling", [None, "g.treadle"])
def test_a_changed_file_is_refused_and_forcing_keeps_it(file, theirs, spelling):
    graph = Graph.load(file)
    graph.set("c.value", 1.0)
    file.write_bytes(theirs)
    with pytest.raises(FileChangedError):
        graph.save(spelling)
    assert (file.read_bytes(), graph.modified, list(file.parent.iterdir())) == (theirs, True, [file])
    assert graph.save(force=True).read_bytes() == theirs
    assert Graph.load(file).get("c.value") == 1.0
    graph.set("c.value", 2.0)
    assert graph.save() is None


def test_other_line_ends_and_a_lost_file_are_no_change(file):
    graph = Graph.load(file)
    file.write_bytes(SQUARE.replace("\n", "\r\n").encode("utf-16"))
    assert graph.save() is None
    file.unlink()
    assert graph.save() is None
    assert list(file.parent.iterdir()) == [file]


def test_each_version_that_another_graph_replaces_is_kept(file):
    assert Graph.from_text(THEIRS).save(file).name == "g.backup-1.treadle"
    assert Graph.from_text(THEIRS).save(file) is None
    assert Graph().save(file).name == "g.backup-2.treadle"
    assert Path("g.backup-1.treadle").read_text() == SQUARE
    assert "theirs" in Graph.load("g.backup-2.treadle").nodes


def test_of_saves_at_one_moment_one_wins(file):
    graphs = [Graph.load(file) for _ in range(6)]
    for number, graph in enumerate(graphs):
        graph.set("c.value", 10 + number)
    with ThreadPoolExecutor(6) as pool:
        (winner,) = [at for at, save in enumerate([pool.submit(g.save) for g in graphs]) if not save.exception()]
    assert Graph.load(file).get("c.value") == 10 + winner


@pytest.mark.parametrize("flags", ["--write", "-o g.treadle"])
def test_a_fit_goes_beside_a_file_that_changed_meanwhile(file, monkeypatch, capfd, flags):
    monkeypatch.setattr(fitting, "report", lambda line: file.write_text(THEIRS))
    assert main(f"fit g.treadle --loss m.result --vary c.value {flags}".split()) == 1
    assert "g.result-1.treadle" in capfd.readouterr().err
    assert file.read_text() == THEIRS
    assert Graph.load("g.result-1.treadle").get("c.value") == pytest.approx(0, abs=1e-3)
    assert "# the guess" in Path("g.result-1.treadle").read_text()


@pytest.mark.parametrize("command", ["import s.usda", "fit g.treadle --loss m.result --vary c.value"])
def test_commands_keep_the_work_in_their_output(file, capfd, command):
    node = 'def OmniGraphNode "c" {\ntoken node:type = "omni.graph.nodes.ConstantFloat"\n}'
    Path("s.usda").write_text(f'#usda 1.0\ndef OmniGraph "G" {{\n{node}\n}}\n')
    Path("o.treadle").write_text(THEIRS)
    assert main([*command.split(), "-o", "o.treadle"]) == 0
    assert "o.backup-1.treadle" in capfd.readouterr().err
    assert Path("o.backup-1.treadle").read_text() == THEIRS
    assert "theirs" not in Graph.load("o.treadle").nodes


COMMENTED = """\
# Shot 12, "the wave's" end

format = 2  # leave this

[timeline]
start = 1
end = 48  # two seconds
fps = 24.0

# The sheet
[nodes.grid]  # flat
type = "treadle.Grid"

[nodes.grid.inputs]
# coarse for now
dims = [2, 3]
# dims = [200, 300]

[nodes.level]
type = "treadle.Constant"
inputs = { type = "float" }  # metres

[nodes.level.keyframes]
value = [
  [1, 0],  # at rest
  [9, 2],
]

[comments.note]
position = [0, 0]
size = [320, 200]  # wide
text = '''
# not a comment
[nodes.nor_a_table]
'''

# The end
"""


def test_comments_are_saved_where_they_were_typed():
    assert Graph.from_text(COMMENTED).to_text() == COMMENTED


def test_comments_follow_edits():
    graph = Graph.from_text(COMMENTED)
    graph.rename("grid", "sheet")
    graph.set("sheet.dims", (5, 5))
    graph.set_keyframe("level.value", 5, 1.0)
    graph.change_comment("note", size=(9, 9))
    text = graph.to_text()
    assert "# The sheet\n[nodes.sheet]  # flat\n" in text
    assert "# coarse for now\ndims = [5, 5]\n# dims = [200, 300]\n" in text
    assert "# at rest\nvalue = [[1, 0.0], [5, 1.0], [9, 2.0]]" in text
    assert "size = [9, 9]  # wide" in text
    graph.reset("sheet.dims")
    assert 'type = "treadle.Grid"\n# coarse for now\n# dims = [200, 300]\n' in graph.to_text()
    other = Graph()
    other.paste(graph.copy(["sheet"]))
    assert "# flat" in other.to_text()
    assert "# Shot" not in other.to_text()
    name = make_subgraph(graph, ["sheet"])
    store_subgraph(graph, name, open_subgraph(graph, name))
    assert "# flat" in graph.get(f"{name}.graph")
    while graph.undo():
        pass
    assert graph.to_text() == COMMENTED


def test_comments_anywhere_in_any_spelling_are_kept_once():
    pieces = [
        *("format = 2", "timeline.end = 9", "[nodes]"),
        *('a = { type = "treadle.Grid", inputs = { dims = [', "2,", "3] } }"),
        *('b.type = "treadle.Constant"', 'c.type = "treadle.Time"', 'b.inputs.type = "string"'),
        *('b.inputs.value = """\\"""#a\n[nodes.x]""""', '["nodes".d.inputs]', "e = [", "[1]", "]", "f = 'g#\"'"),
        *("  [ nodes.z ]", 'type = "treadle.Time"', "[nodes.d]", 'type = "future.Thing"', "zone.a = 1"),
        *("[[nodes.d.rows]]", "x = 1", "[[nodes.d.rows]]", "x = 2", "[comments.n]"),
    ]  # fmt: skip
    plain, chance = tomllib.loads(Graph.from_text("\n".join(pieces)).to_text()), random.Random(1)
    for _ in range(60):
        forms = ["\n"] * chance.choice([1, 20]) + [" #<{}>'\n", '\n  #<{}>"\n', "\n#<{}>\n\n", "\n\n#<{}> #\n\n"]
        typed = "".join(piece + chance.choice(forms).format(at) for at, piece in enumerate(pieces))
        saved = Graph.from_text(typed).to_text()
        assert tomllib.loads(saved) == plain
        for text in (saved, Graph.from_text(saved).to_text()):
            assert [text.count(f"#<{at}>") for at in range(30)] == [typed.count(f"#<{at}>") for at in range(30)]


def test_tomlkit_reads_only_commented_tables_and_only_for_writing(monkeypatch):
    import tomlkit

    read, parse = [], tomlkit.parse
    monkeypatch.setattr(tomlkit, "parse", lambda text: read.append(text) or parse(text))
    tables = [f'[nodes.n{at}]\ntype = "treadle.Time"{"  # this" * (at == 50)}\n' for at in range(100)]
    graph = Graph.from_text("\n".join(["format = 2", *tables]))
    assert read == []
    assert "# this" in graph.to_text()
    assert read == [tables[50] + "\n"]


@pytest.fixture
def shots(graph, tmp_path):
    """Two graphs in folders that each have their own `n.txt`."""
    for number in (1, 2):
        (tmp_path / f"shot{number}").mkdir()
        (tmp_path / f"shot{number}" / "n.txt").write_text(str(number))
    other = Graph(registry=graph.registry)
    graph.save(tmp_path / "shot1" / "a.treadle")
    other.save(tmp_path / "shot2" / "b.treadle")
    return graph, other


@pytest.mark.parametrize("constant", [None, "path", "string"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("exists", [False, True])
def test_a_path_means_the_same_file_after_paste_and_save_as(shots, constant, nested, exists):
    graph, other = shots
    if not exists:
        (graph.folder / "n.txt").unlink()
    end = graph.add("test.Read", "read", inputs={} if constant else {"path": "n.txt"})
    if constant:
        graph.connect(
            graph.add("treadle.Constant", inputs={"type": constant, "value": "n.txt"}) + ".value", "read.path"
        )
    graph.connect("read.sum", graph.add("treadle.Math", "out") + ".a")
    if nested:
        make_subgraph(graph, [name for name in graph.nodes if name != "out"] if constant == "string" else [end])
    untitled, text, first = Graph(registry=graph.registry), graph.copy(graph.nodes), graph.folder
    other.paste(text)
    untitled.paste(text)
    untitled.save(other.folder / "c.treadle")
    graph.save(other.folder / "a.treadle")
    (first / "n.txt").write_text("1")
    for each in (other, untitled, Graph.load(graph.path, registry=graph.registry)):
        assert Engine(each).evaluate("out.result") == 1


def test_paths_are_rewritten_no_more_than_they_must_be(shots, tmp_path):
    graph, other = shots
    for path in ("./n.txt", "~/n.txt", str(tmp_path / "n.txt")):
        name = graph.add("test.Read", inputs={"path": path})
        assert graph.get(graph.paste(graph.copy([name]))[name] + ".path") == path
        assert other.get(other.paste(graph.copy([name]))[name] + ".path") == path.replace("./", "../shot1/")
    new = Graph()
    new.add("treadle.WriteGeometry", "write", inputs={"path": "unwritten.usdc"})
    new.save(tmp_path / "new.treadle")
    assert new.get("write.path") == "unwritten.usdc"
