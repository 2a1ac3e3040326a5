import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from treadle_cli import main

RIPPLE = """\
format = 2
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


FALL = """\
format = 2
timeline = { start = 1, end = 7, fps = 24.0 }

[nodes.mesh]
type = "treadle.ReadGeometry"
inputs = { path = "mesh.obj" }

[nodes.begin]
type = "treadle.SimulationBegin"
wires = { geometry = "mesh.geometry" }
inputs = { substeps = 2 }

[nodes.fall]
type = "treadle.Kernel"
wires = { geometry = "begin.geometry", step = "begin.step" }
ports.inputs = { points = "pointf[3][]", step = "int", pull = "float", reach = "int" }
ports.outputs = { points = "pointf[3][]" }

[nodes.fall.inputs]
dimSource = "points"
pull = 0.25
codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    outputs.points[i] = inputs.points[i + inputs.reach] - wp.vec3(0.0, inputs.pull * float(inputs.step), 0.0)
'''

[nodes.out]
type = "treadle.SimulationEnd"
wires = { zone = "begin.zone", geometry = "fall.geometry" }
"""


@pytest.fixture
def fallen(tmp_path, monkeypatch):
    """Puts fall.treadle and its mesh in the working folder, and gives the points that a frame should have."""
    monkeypatch.chdir(tmp_path)
    Path("fall.treadle").write_text(FALL)
    Path("mesh.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    rest = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    return lambda frame, pull=0.25: rest - np.float32([0, pull * sum(range(2 * (frame - 1))), 0])


@pytest.fixture
def command(capfd):
    """Runs a command line in this process, and gives all that it printed."""

    def command(line, status=0):
        ended = main(line.split())
        printed = "".join(capfd.readouterr())
        assert ended == status, printed
        return printed

    return command


@pytest.fixture
def launch():
    """Starts Python with these arguments, and kills it if it outlives the test."""
    started = []

    def launch(*arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen([sys.executable, *arguments], text=True, **pipes))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def contents():
    """The bytes of the files under a folder that match some patterns."""
    return lambda folder, *patterns: {
        path.relative_to(folder).as_posix(): path.read_bytes() for each in patterns for path in Path(folder).rglob(each)
    }
