import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from treadle_cli import main

FALL = """\
format = 1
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
