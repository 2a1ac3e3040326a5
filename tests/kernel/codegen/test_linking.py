"""Loading machine code into a process whose free addresses are single pages, far apart."""

import struct
import subprocess
import sys

import pytest

from treadle.codegen import toolchain

PROGRAM = r"""
import ctypes, mmap
from treadle.codegen import toolchain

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


def relocation_types(code):
    """Of an ELF object."""
    (table,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = [struct.unpack_from("<4xI16xQQ", code, table + 64 * at) for at in range(count)]
    records = b"".join(code[start : start + size] for kind, start, size in sections if kind == 4)
    return {kind for (kind,) in struct.iter_unpack("<8xI12x", records)}


def test_code_for_windows_holds_only_whole_addresses_and_has_its_own_cache_entry(monkeypatch):
    text = """
    declare float @other(float)
    define float @f(float %x) {
      %frame = alloca [100000 x i8]
      store volatile i8 0, ptr %frame
      %y = fmul float %x, 1.5
      %z = call float @other(float %y)
      ret float %z
    }"""
    windows, processor = toolchain.linking_for("x86_64-pc-windows-msvc"), toolchain.Processor("haswell", "", 8)
    of_64_bits = {1, 24}
    for linking, is_safe in [(windows._replace(code_model="small"), False), (windows, True)]:
        monkeypatch.setattr(toolchain, "host_linking", lambda linking=linking: linking)
        assert (relocation_types(toolchain.machine_code(text, processor)) <= of_64_bits) == is_safe
