"""The script for real GPUs, as far as it can be tried without one."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import treadle as wp

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SCRIPT, WORKLOADS = (runpy.run_path(str(BENCHMARKS / name)) for name in ("gpu.py", "workloads.py"))


@pytest.mark.parametrize("name", ["integrate", "ripple", "wave"])
def test_the_array_versions_do_the_workloads_job(name):
    step, result = WORKLOADS[name]()
    step()
    theirs = SCRIPT["array_versions"](np, WORKLOADS["random_points"])[name]()()
    assert theirs.dtype == np.float32 and np.abs(theirs - result()).max() < 1e-5


@pytest.mark.parametrize("gpu_time", [0.3, 0.9])
def test_the_table_says_whether_results_agree(fake, monkeypatch, capsys, gpu_time):
    def small():
        rest, moved = (wp.array(WORKLOADS["random_points"](9), wp.vec3, device=workloads.DEVICE) for _ in range(2))
        arguments = [rest, 0.3 if rest.device.is_cpu else gpu_time, moved]
        return lambda: wp.launch(WORKLOADS["lift_by_waves"], 9, arguments, device=rest.device), moved.numpy

    for name, value in {"COPIED_BYTES": 2**20, "ROUNDS": 1, "STEPS_PER_ROUND": 2}.items():
        monkeypatch.setitem(SCRIPT["benchmark"].__globals__, name, value)
    workloads = SimpleNamespace(wp=wp, WORKLOADS={"small": small}, random_points=None)
    assert SCRIPT["benchmark"](workloads, ["small"], wp.get_device("cuda:0")) == (gpu_time == 0.3)
    assert capsys.readouterr().out.endswith("| yes |\n" if gpu_time == 0.3 else "| NO |\n")
