"""`device` runs a test on the CPU, on the interpreter and on a real GPU; `gpu` on the last two; `fake` on one."""

import os
import re
import shutil
import subprocess
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

import treadle as wp
from treadle.codegen import emitter
from treadle.hosting import load_source
from treadle.memory import devices
from treadle.runtime.cuda import driver

pytest.importorskip("cuda.bindings", reason="cuda-bindings does not exist for this platform")

from .simulator.driver import Card, FakeDriver

ARCHITECTURES = (75, 90)


def pytest_generate_tests(metafunc):
    for name, places in (("device", ["cpu", "interpreter", "hardware"]), ("gpu", ["interpreter", "hardware"])):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, places, indirect=True)


@pytest.fixture(scope="session")
def assemble(tmp_path_factory):
    """Run NVIDIA's assembler on PTX, for each architecture that can take it."""
    package = find_spec("nvidia")
    roots = package.submodule_search_locations if package else ()
    ptxas = next((path for root in roots for path in Path(root).glob("*/bin/ptxas")), None) or shutil.which("ptxas")
    folder, done = tmp_path_factory.mktemp("ptx"), set()

    def run(ptx):
        if ptxas is None:
            pytest.fail("ptxas is missing: install nvidia-cuda-nvcc")
        if ptx in done:
            return
        (folder / "kernel.ptx").write_text(ptx)
        for arch in ARCHITECTURES:
            if arch >= int(re.search(r"\.target sm_(\d+)", ptx)[1]):
                command = [ptxas, f"-arch=sm_{arch}", "-O1", "kernel.ptx"]
                result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                assert result.returncode == 0, result.stderr
        done.add(ptx)

    return run


@pytest.fixture
def install(monkeypatch, assemble):
    """Put a fake in the driver's place for this test. All the PTX that it loads must also assemble."""

    def put(fake):
        monkeypatch.setattr(driver, "import_bindings", lambda: fake)
        monkeypatch.setattr(devices, "_found", vars(fake).get("devices"))
        fake.on_load, fake.devices = assemble, devices._gpus()
        return fake

    return put


@pytest.fixture(scope="session")
def lasting_fake():
    return FakeDriver()


@pytest.fixture
def fake(install, lasting_fake):
    yield install(lasting_fake)
    wp.synchronize()
    assert not any(lasting_fake.contexts.values()), "a context was left current"


def _device(request):
    if request.param == "interpreter":
        request.getfixturevalue("fake")
    elif request.param == "hardware" and not wp.is_cuda_available():
        why = "; ".join(devices.missing_devices().values())
        (pytest.fail if os.environ.get("TREADLE_REQUIRE_GPU") else pytest.skip)(why)
    with wp.ScopedDevice("cpu" if request.param == "cpu" else "cuda") as chosen:
        yield chosen
        wp.synchronize()


device, gpu = (pytest.fixture(_device, name=name) for name in ("device", "gpu"))


@pytest.fixture
def quick_to_stop(device, monkeypatch):
    """The interpreter would take many seconds to reach a loop's first poll, and hours to turn away a full grid."""
    if device.name == Card.name:
        monkeypatch.setattr(emitter, "WORK_BETWEEN_POLLS", 1000)
        monkeypatch.setattr("treadle.runtime.cuda.kernel.MOST_GRID_THREADS", 2**18)


@pytest.fixture(scope="session")
def kernel_of():
    """The kernel with these parameters and this body, whose first line is line 3."""

    def make(parameters, body, **names):
        lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        return load_source(f"@wp.kernel\ndef test({parameters}):\n{lines}\n", filename="test.py", names=names)["test"]

    return make
