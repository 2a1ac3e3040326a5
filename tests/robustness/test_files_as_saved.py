"""A whole project as Windows editors save it gives the same result as a clean one."""

import json

import numpy as np
import pytest

from treadle_cli import main
from treadle_nodes.formats import load
from treadle_ogn import GraphError, load_definition

POINTS = {"geometry": {"type": "bundle"}, "points": {"type": "pointf[3][]"}}
DEFINITION = json.dumps({"s.Lift": {"description": "Soulève", "inputs": POINTS, "outputs": POINTS}}, indent=4)
KERNEL = """# Déplacé
import treadle as wp
from treadle_ogn import Inputs, Outputs

@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    outputs.points[i] = inputs.points[i] + wp.vec3(0.0, 1.0, 0.0)
"""
GRAPH = """format = 2
[nodes.mesh]
    type = "treadle.ReadGeometry"
    inputs.path = 'Modèles\\Forme 1.OBJ'
[nodes.lift]
    type = "s.Lift"
    wires.geometry = "mesh.geometry"
[nodes.out]
    type = "treadle.Kernel"
    wires.geometry = "lift.geometry"
    inputs = { dimSource = "points", codeProvider = "file", codeFile = "Mon noyau.PY" }
    ports = { inputs.points = "pointf[3][]", outputs.points = "pointf[3][]" }
"""
FILES = {
    "Scène 1.TREADLE": GRAPH,
    "Modèles/Forme 1.OBJ": "# Forme créée\nv 0 0 0\nv 1.5 0 0\nv 0 1 0.25\nf 1 2 3\n",
    "nœuds/Lift.OGN": DEFINITION,
    "nœuds/Lift.py": KERNEL,
    "Mon noyau.PY": KERNEL.replace("from treadle_ogn import Inputs, Outputs", ""),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-32-le"])
def test_marks_line_ends_tabs_accents_and_capitals_change_nothing(encoding, tmp_path, monkeypatch):
    folder = tmp_path / "Mes scènes"
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.replace("    ", "\t").replace("\n", "\r\n").encode(encoding))
    monkeypatch.setenv("TREADLE_NODE_PATH", str(folder / "nœuds"))
    assert main(["run", str(folder / "Scène 1.TREADLE"), "--save", f"out.geometry={folder / 'Résultat 1.PLY'}"]) == 0
    points = load(folder / "Résultat 1.PLY")["points"].numpy()
    np.testing.assert_array_equal(points, [[0, 2, 0], [1.5, 2, 0], [0, 3, 0.25]])


@pytest.mark.parametrize(
    ("text", "hint"),
    [(DEFINITION[:-2] + ",\n}", "remove the comma"), ("// Mine\n" + DEFINITION, "JSON has no comments")],
    ids=["comma", "comment"],
)
def test_habits_that_json_forbids_are_named(text, hint, tmp_path):
    (tmp_path / "Lift.ogn").write_text(text, encoding="utf-8")
    with pytest.raises(GraphError, match=hint):
        load_definition(tmp_path / "Lift.ogn")
