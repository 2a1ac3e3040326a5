import os
import shutil
import subprocess
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import treadle as wp
from treadle.codegen.toolchain import Processor, host_processor
from treadle.hosting import load_source

_OF_THE_VECTOR_CODE = {
    "builtins",
    "codegen",
    "frontend",
    "runtime",
    "spatial",
    "tiles",
    "test_thread_order",
    "test_array_utilities",
}


@pytest.fixture(scope="module", autouse=True)
def tuned_at_once(request):
    """Launches as small as these would otherwise only ever run quick code, which has no vectors."""
    with pytest.MonkeyPatch.context() as patch:
        if _OF_THE_VECTOR_CODE & {request.path.parent.name, request.path.stem}:
            patch.setattr("treadle.runtime.cpu.tiers.SHARE_TO_WAIT", 0)
        yield


@pytest.fixture(scope="session")
def load():
    """Kernel text to what it defines."""
    return lambda text, **options: load_source(textwrap.dedent(text).lstrip("\n"), filename="test.py", **options)


@pytest.fixture(scope="session")
def kernel_of(load):
    """The kernel with these parameters and this body, whose first line is line 3."""

    def make(parameters, body, **names):
        lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        return load(f"@wp.kernel\ndef test({parameters}):\n{lines}\n", names=names)["test"]

    return make


@pytest.fixture(scope="session")
def mapped(kernel_of):
    """An expression of a, b and c, evaluated by a kernel for each row of some NumPy arrays."""

    def run(expression, result, *columns, types=None):
        arrays = [
            wp.array(column, dtype=kind) if kind else wp.from_numpy(np.asarray(column))
            for column, kind in zip(columns, types or [None] * len(columns), strict=True)
        ]
        names = "abc"[: len(arrays)]
        kinds = {f"T{name}": each.dtype for name, each in zip(names, arrays, strict=True)}
        parameters = "".join(f"all_{name}: wp.array[T{name}], " for name in names) + "out: wp.array[Result]"
        body = "".join(f"{name} = all_{name}[wp.tid()]\n" for name in names) + f"out[wp.tid()] = {expression}"
        out = wp.empty(len(arrays[0]), dtype=result)
        wp.launch(kernel_of(parameters, body, Result=result, **kinds), len(out), [*arrays, out])
        return out.numpy()

    return run


@pytest.fixture(scope="session")
def processors():
    """This processor at one lane, then at 4, 8 and 16 with the instructions that such machines really have."""
    host = host_processor()
    older = "+avx2" in host.features
    return [
        Processor(host.name, host.features, 1),
        Processor("x86-64-v2", "+fma,+f16c", 4) if older else Processor(host.name, host.features, 4),
        Processor("haswell", "", 8) if older else Processor(host.name, host.features, 8),
        Processor(host.name, host.features, 16),
    ]


@pytest.fixture
def thread_count():
    yield wp.set_thread_count
    wp.set_thread_count(None)


@pytest.fixture(scope="session")
def assemble(tmp_path_factory):
    """Run NVIDIA's assembler on PTX, and fail with what it says."""
    package = find_spec("nvidia")
    found = [
        path
        for root in (package.submodule_search_locations if package else ())
        for path in Path(root).glob("*/bin/ptxas")
    ]
    ptxas = found[0] if found else shutil.which("ptxas")
    if ptxas is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("ptxas is missing: install nvidia-cuda-nvcc")
    folder = tmp_path_factory.mktemp("ptx")

    def run(ptx, arch):
        (folder / "kernel.ptx").write_text(ptx)
        done = subprocess.run([ptxas, f"-arch=sm_{arch}", "kernel.ptx"], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return (folder / "elf.o").read_bytes()

    return run
