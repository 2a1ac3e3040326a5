import subprocess
import sys

import pytest

from treadle_ogn import Graph

GRAPH = '''format = 2

[nodes.out]
type = "treadle.Kernel"
ports.inputs = { x = "float[2]" }
ports.outputs = { loss = "float" }
inputs.codeStr = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.loss[0] = wp.length_sq(inputs.x - wp.vec2(3.0, -1.0))
"""
'''


@pytest.fixture
def treadle(tmp_path):
    (tmp_path / "aim.treadle").write_text(GRAPH)
    command = [sys.executable, "-m", "treadle_cli"]
    return lambda line: subprocess.run([*command, *line.split()], cwd=tmp_path, capture_output=True, text=True)


def test_fit_reports_each_step_and_writes_the_values(treadle, tmp_path):
    result = treadle("fit aim.treadle --loss out.loss --vary out.x --write")
    assert result.returncode == 0, result.stderr
    assert result.stdout.split()[:4] == ["step", "0", "loss", "10"]
    assert Graph.load(tmp_path / "aim.treadle").get("out.x") == pytest.approx((3.0, -1.0), abs=1e-4)


def test_a_mistake_is_one_message_and_changes_nothing(treadle, tmp_path):
    result = treadle("fit aim.treadle --loss out.loss --vary out.dim1 --write")
    assert result.returncode == 1
    assert "only real numbers" in result.stderr
    assert "Traceback" not in result.stderr
    assert (tmp_path / "aim.treadle").read_text() == GRAPH


def test_run_prints_a_profile(treadle):
    header, row, *_ = treadle("run aim.treadle --frames 1 --profile").stdout.splitlines()
    assert "compile ms" in header
    assert row.split()[:2] == ["out", "1"]


def test_a_profile_names_the_line_whose_threads_take_turns(treadle, tmp_path):
    (tmp_path / "sum.treadle").write_text("""format = 2
[nodes.out]
type = "treadle.Kernel"
ports.outputs = { total = "int" }
inputs.dim1 = 100000
inputs.codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.total[0] = outputs.total[0] + wp.tid() % 3
'''
""")
    assert "out, line 3: writes to outputs.total" in treadle("run sum.treadle --profile").stdout
