"""Print a digest of each example's first four frames, or of those named. Every platform must print the same."""

import hashlib
import sys

from treadle_data import example_names, example_path
from treadle_ogn import Engine, Graph

LAST_FRAME = 4


def digest_of(name):
    graph, digest = Graph.load(example_path(name)), hashlib.sha256()
    engine = Engine(graph)
    for frame in range(1, LAST_FRAME + 1):
        if "image" in graph.outputs("out"):
            arrays = {"image": engine.evaluate("out.image", frame)}
        else:
            arrays = engine.evaluate("out.geometry", frame)
        for attribute in sorted(arrays):
            values = arrays[attribute].numpy()
            digest.update(f"{attribute} {values.dtype} {values.shape}".encode() + values.tobytes())
    return digest.hexdigest()


if __name__ == "__main__":
    sys.stdout.reconfigure(newline="\n", line_buffering=True)
    for name in sys.argv[1:] or example_names():
        print(name, digest_of(name))
