"""Each `check_` function in the folder `inside` is a test that runs in real Blender."""

import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the scenarios watch processes through /proc"),
]

SCENARIOS = [
    f"{path.stem}.{name}"
    for path in sorted((Path(__file__).parent / "inside").glob("*.py"))
    for name in re.findall(r"^def (check_\w+)", path.read_text(), re.MULTILINE)
]


def test_blender_validates_the_zip(bpy_python, extension_zip):
    (validator,) = bpy_python.parents[1].glob("lib/*/site-packages/bpy/*/scripts/addons_core/bl_pkg/cli/blender_ext.py")
    done = subprocess.run([bpy_python, validator, "validate", extension_zip], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(blender, scenario, tmp_path):
    blender.run(scenario, tmp_path)


@pytest.mark.parametrize("ending", ["quit", "killed"])
def test_no_engine_outlives_blender(start_blender, tmp_path, ending):
    with start_blender() as blender:
        status = Path(f"/proc/{blender.run('survival.start_an_engine', tmp_path)}/stat")
        if ending == "quit":
            blender.process.stdin.close()
            assert blender.process.wait(60) == 0
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if ") Z " in status.read_text():
                return
        except OSError:
            return
        time.sleep(0.05)
    pytest.fail("the engine is still running")
