"""Loading machine code into a process whose free addresses are single pages, far apart."""

import subprocess
import sys

import pytest

PROGRAM = r"""
import ctypes, mmap
from treadle.backend import toolchain

code = toolchain.machine_code(
    "define float @f(float %x) {\n%y = fmul float %x, 1.5\nret float %y\n}", toolchain.host_processor()
)
kept = [toolchain.load(code, ["f"]), *(mmap.mmap(-1, 4096) for _ in range(40_000))]
holes = []
for _ in range(30):
    kept.append(mmap.mmap(-1, 3 * 2**30 + 4096, prot=0, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS))
    holes.append(mmap.mmap(-1, 4096))
for hole in holes:
    hole.close()
for _ in range(100):
    kept.append(toolchain.load(code, ["f"]))
    assert ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(kept[-1]["f"])(2) == 3
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on how Linux places mappings")
def test_code_and_its_constants_stay_within_reach_of_each_other():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
