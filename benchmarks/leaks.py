"""Resident memory over many distinct edits of a Kernel node's code: python benchmarks/leaks.py [EDITS]. Linux only.

Each edit defines a struct and a function, and is compiled and run; every tenth is followed by a typing mistake. The
undo history keeps each text by design, up to its limit, so the size of those texts is shown beside the total.
"""

import gc
import os
import sys
import tempfile
from pathlib import Path

from treadle_ogn import Engine, Graph, NodeError

CODE = """
@wp.struct
class Wave:
    height: float
    gain{number}: float

@wp.func
def lift(wave: Wave, x: float):
    return wave.height * wp.sin(x) + wave.gain{number}

@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    outputs.y[i] = lift(Wave(inputs.height, {number}.0), float(i))
"""


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main(edits):
    graph = Graph()
    ports = {"inputs": {"height": "float"}, "outputs": {"y": "float[]"}}
    graph.add("treadle.Kernel", "out", ports=ports, inputs={"dim1": 100, "height": 0.5})
    engine, text_bytes = Engine(graph), 0
    print("| edits | resident MB | MB of text typed |\n|---|---|---|")
    for number in range(1, edits + 1):
        code = CODE.format(number=number)
        text_bytes += sys.getsizeof(code)
        graph.set("out.codeStr", code)
        assert engine.evaluate("out.y").numpy()[0] == number
        if number % 10 == 0:
            graph.set("out.codeStr", code.replace("wp.sin", "wp.sine"))
            assert [type(error) for error in engine.run()] == [NodeError]
        if number % max(edits // 10, 1) == 0:
            print(f"| {number:,} | {resident_bytes() / 1e6:.1f} | {text_bytes / 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TREADLE_CACHE_DIR"] = cache
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
