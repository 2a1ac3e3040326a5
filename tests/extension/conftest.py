import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from treadle_cli import main

RIPPLE = """\
format = 1
timeline = { start = 1, end = 120, fps = 24.0 }

[nodes.mesh]
type = "treadle.ReadGeometry"
inputs = { path = "bunny.obj" }

[nodes.clock]
type = "treadle.Time"            # outputs: frame, time (frame / fps), deltaSeconds

[nodes.ripple]
type = "treadle.Kernel"
position = [320, 0]              # optional
wires = { geometry = "mesh.geometry", time = "clock.time" }
ports.inputs = { points = "pointf[3][]", time = "float", height = "float" }
ports.outputs = { points = "pointf[3][]", total = "float", heat = { type = "float[]", size = "launch" } }

[nodes.ripple.inputs]
dimSource = "points"
height = 0.01
codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    p = inputs.points[i]
    lift = inputs.height * wp.sin(80.0 * p[0] + inputs.time)
    outputs.points[i] = p + wp.vec3(0.0, lift, 0.0)
    outputs.heat[i] = wp.abs(lift)
    wp.atomic_add(outputs.total, 0, wp.abs(lift))
'''
"""


@pytest.fixture
def scene(tmp_path, monkeypatch):
    """The working folder, holding ripple.treadle and a strip of triangles as its mesh. `edit` changes the graph."""
    monkeypatch.chdir(tmp_path)
    points = np.random.default_rng(0).uniform(-0.1, 0.1, (101, 3))
    lines = [f"v {x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in points] + [f"f {i} {i + 1} {i + 2}\n" for i in range(1, 100)]
    mesh, graph = tmp_path / "bunny.obj", tmp_path / "ripple.treadle"
    mesh.write_text("".join(lines))
    graph.write_text(RIPPLE)

    def edit(old, new):
        assert old in graph.read_text()
        graph.write_text(graph.read_text().replace(old, new))

    def rows(keyword):
        return [line.split()[1:] for line in mesh.read_text().splitlines() if line.startswith(keyword + " ")]

    def lift(frame, height=0.01):
        return height * np.sin(80.0 * np.float32(rows("v"))[:, 0] + frame / 24)

    return SimpleNamespace(
        mesh=mesh,
        graph=graph,
        edit=edit,
        rows=rows,
        lift=lift,
        written=lambda: sorted(path.name for path in tmp_path.rglob("*") if path not in (mesh, graph)),
    )


@pytest.fixture
def treadle(capfd):
    """The command's `main`, in this process."""

    def treadle(*arguments):
        status = main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, status, *capfd.readouterr())

    return treadle


@pytest.fixture
def failure(treadle):
    """The one message with which a command fails."""

    def failure(*arguments):
        result = treadle(*arguments)
        assert (result.returncode, result.stdout) == (1, "")
        assert "Traceback" not in result.stderr
        assert sum(line.lower().startswith("error: ") for line in result.stderr.splitlines()) == 1
        return result.stderr

    return failure


@pytest.fixture(scope="session")
def executable():
    """The installed command."""
    return str(Path(sys.executable).with_name("treadle"))
