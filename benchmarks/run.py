"""Time each workload on Treadle and on Warp, check that their results agree, and print the ratios.

    uv run python benchmarks/run.py [WORKLOAD ...]

Each measurement has a process of its own and an empty cache. Use a machine that is doing nothing else.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

LIBRARIES = ("treadle", "warp")
ROUNDS = 3
SECONDS_PER_ROUND = 0.7
LEAST_STEPS = 3


def measure(name, output):
    import edits
    import workloads

    step, result = edits.edit(os.environ["KERNEL_LIBRARY"]) if name == "edit" else workloads.WORKLOADS[name]()
    step()
    first_result, seconds = np.array(result()), []
    while len(seconds) < LEAST_STEPS or sum(seconds) < SECONDS_PER_ROUND:
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    np.savez(output, result=first_result, seconds=statistics.median(seconds))


def measure_in_a_process(library, name, folder):
    cache = tempfile.mkdtemp(dir=folder) if name == "edit" else str(folder)
    settings = {"KERNEL_LIBRARY": library, "TREADLE_CACHE_DIR": cache, "WARP_CACHE_PATH": cache}
    output = folder / "measured.npz"
    command = [sys.executable, __file__, "--measure", name, output]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed on {library}:\n{done.stderr}")
    with np.load(output) as measured:
        return float(measured["seconds"]), measured["result"]


def agree(ours, theirs):
    """A branch may round the other way in one element of 10,000."""
    tolerance = 1e-4 * np.abs(theirs).max()
    return ours.shape == theirs.shape and np.isclose(ours, theirs, rtol=1e-3, atol=tolerance).mean() >= 0.9999


def compare(name):
    """Print a row of the table, and give whether the results agreed."""
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[measure_in_a_process(library, name, Path(folder)) for library in LIBRARIES] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(seconds for seconds, _ in each) for each in zip(*rounds, strict=True))
    same = all(agree(our_result, their_result) for (_, our_result), (_, their_result) in rounds)
    verdict = f"{theirs / ours:.1f}x" if same else "results differ"
    print(f"| {name} | {ours * 1e3:.2f} | {theirs * 1e3:.1f} | {verdict} |", flush=True)
    return same


def main(names):
    import workloads

    known = [*workloads.WORKLOADS, "edit"]
    if unknown := set(names) - set(known):
        sys.exit(f"there is no workload {min(unknown)}; choose from {', '.join(known)}")
    print("| workload | Treadle, ms | Warp, ms | ratio |\n|---|---|---|---|")
    agreements = [compare(name) for name in names or known]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(sys.argv[1:]))
