"""The compiler in a process that runs for days, forks, and has its package upgraded underneath it."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
import textwrap
import weakref
from pathlib import Path

import pytest

import treadle as wp
from treadle.codegen import toolchain
from treadle.hosting import compile_kernel, load_source
from treadle.types.layout import KEPT_LAYOUTS, held_arrays


def run(script, **environment):
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script)]
    subprocess.run(command, check=True, timeout=120, env=os.environ | environment)


def test_llvm_gives_back_what_a_compile_took():
    """All but the 1.5 KB that llvmlite keeps for each pass builder. In a process of its own, to count only this."""
    if sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("needs glibc to count the bytes in use")
    run("""
        import ctypes, gc
        from treadle.codegen import toolchain

        class Usage(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_size_t * 10)]

        usage = ctypes.CDLL(None).mallinfo2
        usage.restype = Usage

        def bytes_after(numbers):
            for number in numbers:
                text = f"define i32 @leak_test() {{\\n  ret i32 {number}\\n}}"
                library = toolchain.load(toolchain.machine_code(text, toolchain.host_processor()), ["leak_test"])
                assert ctypes.CFUNCTYPE(ctypes.c_int)(library["leak_test"])() == number
            gc.collect()
            return usage().counts[4] + usage().counts[7]

        before, after = bytes_after(range(64)), bytes_after(range(64, 320))
        assert (after - before) / 256 < 2500, (after - before) / 256
    """)


def test_code_outlives_the_linkers_that_come_after_its_own():
    code = toolchain.machine_code("define i32 @seven() {\n  ret i32 7\n}", toolchain.host_processor())
    kept = [toolchain.load(code, ["seven"]) for _ in range(3 * toolchain.LIBRARIES_FOR_A_LINKER)][::40]
    gc.collect()
    assert [ctypes.CFUNCTYPE(ctypes.c_int)(each["seven"])() for each in kept] == [7, 7, 7]


def test_the_struct_of_an_old_edit_is_freed():
    struct = "@wp.struct\nclass S:\n    x: float\n"
    names = load_source(struct + "@wp.kernel\ndef k(s: S, a: wp.array[S]):\n    a[0] = s", filename="edit.py")
    compile_kernel(names["k"], [names["S"], wp.array[names["S"]]])
    old = weakref.ref(names["k"]), weakref.ref(load_source(struct, filename="edit.py")["S"])
    del names
    for _ in range(KEPT_LAYOUTS):
        held_arrays(load_source(struct, filename="edit.py")["S"])
    gc.collect()
    assert [each() for each in old] == [None, None]


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    run("""
        import itertools, os, signal, sys, threading, time
        from treadle_ogn import Engine, Graph

        def edit(number):
            graph = Graph()
            code = "@wp.kernel\\ndef compute(inputs: Inputs, outputs: Outputs):\\n    outputs.y[0] += wp.sin(0.0) + "
            ports = {"outputs": {"y": "float"}}
            graph.add("treadle.Kernel", "out", ports=ports, inputs={"codeStr": f"{code}{number}.0"})
            return Engine(graph).evaluate("out.y") == number

        assert edit(0)
        sys.setswitchinterval(1e-5)
        stop = threading.Event()
        thread = threading.Thread(target=lambda: all(edit(n) and not stop.is_set() for n in itertools.count(1)))
        thread.start()
        try:
            for number in range(20):
                time.sleep(0.002 * number)
                if (child := os.fork()) == 0:
                    signal.alarm(30)
                    os._exit(0 if edit(-1 - number) else 1)
                assert os.waitpid(child, 0)[1] == 0 and thread.is_alive()
        finally:
            stop.set()
    """)


def test_builtins_compile_after_their_files_are_replaced(tmp_path):
    shutil.copytree(Path(wp.__file__).parent, tmp_path / "treadle")
    script = """
        import os, pathlib
        import treadle as wp
        from treadle.hosting import load_source

        assert wp.__file__.startswith(os.environ["PYTHONPATH"])
        for file in pathlib.Path(wp.__file__).with_name("builtins").glob("*.py"):
            file.write_text("# A later version.\\n" + file.read_text())
        text = "@wp.kernel\\ndef k(a: wp.array[float]):\\n    a[0] = wp.length(wp.vec2(3.0, a[0] + 4.0))"
        wp.launch(load_source(text, filename="k.py")["k"], 1, [a := wp.zeros(1)])
        assert a.numpy()[0] == 5.0
    """
    run(script, PYTHONPATH=str(tmp_path))
