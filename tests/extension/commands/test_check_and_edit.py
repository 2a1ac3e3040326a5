import sys
from pathlib import Path
from types import SimpleNamespace

from treadle import TreadleError
from treadle_data import example_path

DEFINITION = '{"Lone": {"description": "", "inputs": {"size": {"type": "%s", "description": ""}}}}'


def test_check_evaluates_nothing(scene, treadle):
    scene.mesh.unlink()
    scene.edit("inputs.points[i]", "inputs.points[i + 1]")
    result = treadle("check", "ripple.treadle", "example:mandelbrot")
    assert (result.returncode, result.stdout, result.stderr) == (0, "ripple.treadle: ok\nexample:mandelbrot: ok\n", "")


def test_check_reports_on_every_file_and_a_definition_needs_no_module(scene, treadle):
    Path("Bad.ogn").write_text(DEFINITION % "flaot")
    Path("Good.OGN").write_text(DEFINITION % "float")
    result = treadle("check", "Bad.ogn", "gone.ogn", "Good.OGN")
    assert (result.returncode, result.stdout) == (1, "Good.OGN: ok\n")
    first, second = (line for line in result.stderr.splitlines() if line.startswith("error: "))
    assert all(word in first for word in ("Bad.ogn", "size", "flaot"))
    assert "gone.ogn" in second


def test_check_passes_the_public_definitions(shared_data, treadle):
    result = treadle("check", *shared_data.glob("ogn/**/*.ogn"))
    assert (result.returncode, result.stderr, result.stdout.count(": ok\n")) == (0, "", 97)


def test_edit_hands_its_graph_to_the_editor(treadle, monkeypatch):
    opened = []
    editor = SimpleNamespace(run_editor=lambda path, *, trust: opened.append((path, trust)) or 0)
    monkeypatch.setitem(sys.modules, "treadle_ui", editor)
    for arguments in ([], ["example:ripple"], ["a.treadle", "--trust"]):
        assert treadle("edit", *arguments).returncode == 0
    assert opened == [(None, False), (example_path("ripple"), False), (Path("a.treadle"), True)]


def test_an_editor_that_cannot_start_is_one_message(failure, monkeypatch):
    def run_editor(path, *, trust):
        raise TreadleError("install libegl1")

    monkeypatch.setitem(sys.modules, "treadle_ui", SimpleNamespace(run_editor=run_editor))
    assert failure("edit") == "error: install libegl1\n"
