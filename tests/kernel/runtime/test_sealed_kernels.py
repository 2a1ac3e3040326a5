"""A sealed package's kernels are kept whole between runs, and never outlive a change to its files."""

import os
import subprocess
import sys
import time
from typing import Any

import treadle as wp
from treadle.hosting import compile_count, load_source, make_struct
from treadle.runtime import kernel_cache

FILES = {
    "__init__.py": "import pathlib, treadle.runtime.kernel_cache as s\ns.seal(__name__, pathlib.Path(__file__).parent)",
    "numbers.py": "FACTOR = 3",
    "kernels.py": """
from typing import Any
import treadle as wp
from package.numbers import FACTOR

@wp.kernel
def scale(values: wp.array[Any], shift: int):
    values[wp.tid() + shift] *= values.dtype(FACTOR)

@wp.kernel
def measure(mesh: wp.uint64, out: wp.array[float]):
    out[0] = wp.sin(1.0e9) + wp.sin(out[0] + 1.0e9) + wp.mesh_eval_position(mesh, 0, 1.0, 0.0)[0]
""",
}
PROGRAM = """
import time
import numpy as np
import treadle as wp
from treadle.hosting import compile_count
from treadle.runtime import kernel_cache
kernel_cache._started = time.time() + {grace}
from package.kernels import measure, scale

mesh = wp.Mesh(wp.array(np.eye(3) * 5, dtype=wp.vec3), wp.array([0, 1, 2], dtype=int))
arrays = [np.ones(2, "i4"), np.ones(2, "f8"), np.ones(4, "f8")[::2]]
for values in arrays:
    wp.launch(scale, 2, [wp.array(values, copy=False), 0])
out = wp.zeros(1)
wp.launch(measure, 1, [mesh.id, out])
assert np.isclose(out.numpy()[0], 5 + 2 * np.sin(1e9))
try:
    wp.launch(scale, 2, [wp.ones(2, dtype=int), 1])
except wp.KernelError as error:
    print(compile_count() > 0, *{{int(each) for values in arrays for each in values}}, error.span.line)
"""


def test_long_parsed_text_is_kept_by_its_text_its_types_and_its_trust(monkeypatch):
    monkeypatch.setattr(kernel_cache, "_started", time.time() + 10)
    kernel_cache._digest.cache_clear()

    def run(step=1, dtype=float, trust=False, **names):
        text = "@wp.kernel\ndef add(data: Data):\n" + f"    data.a[0] += data.a.dtype({step})\n" * 250
        kernel = load_source(text, filename="text", names={"Data": Any, **names}, trust=trust)["add"]
        data, before = make_struct("Data", {"a": wp.array[dtype]})(wp.zeros(1, dtype=dtype)), compile_count()
        wp.launch(kernel, 1, [data])
        return data.a.numpy()[0], compile_count() - before

    assert [run(), run(), run(2), run(dtype=int), run(dtype=int)] == [(250, 1), (250, 0), (500, 1), (250, 1), (250, 0)]
    assert [run("N", N=1), run("N", N=3), run(trust=True), run(trust=True)] == [(250, 1), (750, 1), (250, 1), (250, 1)]


def test_a_second_run_compiles_nothing_until_a_file_changes(tmp_path):
    (tmp_path / "package").mkdir()
    for name, text in FILES.items():
        (tmp_path / "package" / name).write_text(text)

    def run(grace=10):
        command, settings = [sys.executable, "-B", "-c", PROGRAM.format(grace=grace)], {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    assert [run(), run()] == ["True 3 8", "False 3 8"]
    assert run(grace=-3600) == "True 3 8", "files newer than the process may not be what it imported"
    (tmp_path / "package" / "numbers.py").write_text("FACTOR = 4")
    assert run() == "True 4 8"


def test_a_module_that_changes_before_a_running_program_imports_it_gets_its_new_code(tmp_path):
    (tmp_path / "package").mkdir()
    kernel = "import treadle as wp\n@wp.kernel\ndef put(out: wp.array[int]):\n    out[0] = 3\n"
    for name, text in {"__init__.py": FILES["__init__.py"], "early.py": kernel, "late.py": kernel}.items():
        (tmp_path / "package" / name).write_text(text)
    program = """
import importlib, os, pathlib, sys, time
import treadle as wp
from treadle.runtime import kernel_cache
kernel_cache._started, out = time.time() + 10, wp.zeros(1, dtype=int)
wp.launch(importlib.import_module("package.early").put, 1, [out])
if sys.argv[1:]:
    late = pathlib.Path("package/late.py")
    late.write_text(late.read_text().replace("3", "4"))
    os.utime(late, (kernel_cache._started, kernel_cache._started))
wp.launch(importlib.import_module("package.late").put, 1, [out])
print(out.numpy()[0])
"""
    for arguments, expected in (([], 3), (["upgrade"], 4)):
        assert int(subprocess.check_output([sys.executable, "-B", "-c", program, *arguments], cwd=tmp_path)) == expected
