"""Real Blender, in a process and an environment of its own, with the built zip installed."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import Timer

import pytest

from treadle_cli import main

INSIDE = Path(__file__).parent / "inside"
SCENARIO_SECONDS = 180


@pytest.fixture(scope="session")
def bpy_python():
    home = Path(os.environ.get("TREADLE_BPY_ENV") or Path.home() / ".cache" / "treadle-bpy")
    python = home / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        reason = f"bpy has no environment at {home}; run ./with-uv tests/blender/make-environment"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return python


@pytest.fixture(scope="session")
def extension_zip(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "treadle.zip"
    assert main(["blender", "build", "-o", str(path)]) == 0
    return path


class Blender:
    def __init__(self, process):
        self.process = process

    def run(self, scenario, folder):
        """Run `module.function` from the folder `inside`, on an empty file, and return what it returns."""
        watchdog = Timer(SCENARIO_SECONDS, self.process.kill)
        watchdog.start()
        try:
            print(json.dumps([scenario, str(folder)]), file=self.process.stdin, flush=True)
            line = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        assert line, f"Blender ended with status {self.process.wait()}"
        value, failure = json.loads(line)
        if failure:
            pytest.fail(failure, pytrace=False)
        return value


@pytest.fixture(scope="session")
def start_blender(bpy_python, extension_zip, tmp_path_factory):
    @contextmanager
    def start():
        home = tmp_path_factory.mktemp("blender")
        environment = {key: value for key, value in os.environ.items() if key != "TREADLE_COMMAND"}
        environment |= dict.fromkeys(("BLENDER_USER_RESOURCES", "XDG_STATE_HOME", "XDG_CONFIG_HOME"), str(home))
        command = [bpy_python, INSIDE / "runner.py", extension_zip]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment, cwd=home, **pipes) as process:
            try:
                yield Blender(process)
            finally:
                process.kill()

    return start


@pytest.fixture(scope="session")
def blender(start_blender):
    with start_blender() as running:
        yield running
