"""Time each workload on Treadle and its peers, check that their results agree, and print the ratios.

Each measurement has a process of its own. Use a machine that is doing nothing else.
"""

import argparse
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Peer(NamedTuple):
    title: str
    package: str
    modules: dict[str, str]
    """Where each workload that it has is written."""


PLAIN = dict.fromkeys(("integrate", "ripple", "wave", "nbody", "raymarch", "splat"), "workloads")
MAIN = PLAIN | dict.fromkeys(("neighbours", "closest", "raycast"), "geometry_workloads")
VARIED = dict.fromkeys(("life", "gather", "noise", "quaternions", "doubles", "collatz", "launch"), "varied_workloads")
VARIED |= {"matrices": "varied_workloads", "build": "geometry_workloads", "refit": "geometry_workloads"}
MODULES = MAIN | VARIED | {"edit": "edits"}
PEERS = {
    "warp": Peer("Warp", "warp", MODULES),
    "numba": Peer("Numba", "numba", dict.fromkeys(MAIN, "numba_workloads")),
    "taichi": Peer("Taichi", "taichi", dict.fromkeys(MAIN, "taichi_workloads")),
    "drjit": Peer("Dr.Jit", "drjit", dict.fromkeys(PLAIN, "drjit_workloads")),
    "embree": Peer("Embree", "embreex", {"raycast": "embree_workloads"}),
}
SECONDS_PER_ROUND = 0.6
LEAST_STEPS = 3


def measure(module, name, output):
    step, result = getattr(importlib.import_module(module), name)()
    step()
    first_result, seconds, deadline = np.array(result()), [], time.perf_counter() + SECONDS_PER_ROUND
    while len(seconds) < LEAST_STEPS or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    np.savez(output, result=first_result, seconds=statistics.median(seconds))


def measure_in_a_process(library, module, name, folder):
    cache = tempfile.mkdtemp(dir=folder) if name == "edit" else str(folder)
    settings = {"KERNEL_LIBRARY": library, "TREADLE_CACHE_DIR": cache, "WARP_CACHE_PATH": cache}
    output = folder / "measured.npz"
    command = [sys.executable, __file__, "--measure", module, name, output]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed on {library}:\n{done.stderr}")
    with np.load(output) as measured:
        return float(measured["seconds"]), measured["result"]


def agree(ours, theirs):
    """A branch may round the other way in one element of 10,000."""
    tolerance = 1e-4 * np.abs(theirs).max()
    return ours.shape == theirs.shape and np.isclose(ours, theirs, rtol=1e-3, atol=tolerance).mean() >= 0.9999


def compare(name, peers, rounds, folder):
    """The median seconds of Treadle and of each peer that has this workload. The libraries take turns."""
    modules = {"treadle": MODULES[name]}
    modules |= {peer: PEERS[peer].modules[name] for peer in peers if name in PEERS[peer].modules}
    seconds = {library: [] for library in modules}
    for _ in range(rounds):
        results = {}
        for library, module in modules.items():
            taken, results[library] = measure_in_a_process(library, module, name, folder)
            seconds[library].append(taken)
            if not agree(results["treadle"], results[library]):
                sys.exit(f"{name}: the results of Treadle and {library} differ")
    return {library: statistics.median(each) for library, each in seconds.items()}


def least_seconds(folder):
    """For the workloads that have one, the time that the machine's limit allows, and which limit that is."""
    import limits

    rates = {
        name: work / measure_in_a_process("treadle", "limits", name, folder)[0] for name, work in limits.WORK.items()
    }
    print(f"Limits: {rates['bandwidth'] / 1e9:.1f} GB/s, and {rates['arithmetic'] / 1e9:.0f} G unfused operations/s.\n")
    by_memory = {name: (size / rates["bandwidth"], "memory") for name, size in limits.BYTES_MOVED.items()}
    return by_memory | {name: (count / rates["arithmetic"], "arithmetic") for name, count in limits.OPERATIONS.items()}


def draw(table, path):
    from matplotlib.figure import Figure

    names, figure = [name for name in table if name in MAIN], Figure(figsize=(9, 3.6), layout="constrained")
    axes, libraries = figure.subplots(), ["treadle", *(each for each in PEERS if each != "warp")]
    libraries = [each for each in libraries if any(each in table[name] for name in names)]
    width = 0.84 / len(libraries)
    for at, library in enumerate(libraries):
        ratios = [table[name]["warp"] / table[name].get(library, np.nan) for name in names]
        places = np.arange(len(names)) + width * (at - (len(libraries) - 1) / 2)
        bars = axes.bar(places, ratios, width, label=PEERS[library].title if library in PEERS else "Treadle")
        axes.bar_label(bars, fmt="%.1f", fontsize=6)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xticks=range(len(names)), xticklabels=names, ylabel="times as fast as Warp")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main():
    installed = [peer for peer in PEERS if importlib.util.find_spec(PEERS[peer].package)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(MODULES)}; by default all")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=installed, help="by default, those installed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="draw the ratios to this picture")
    options = parser.parse_args()
    if unknown := set(options.names) - MODULES.keys():
        parser.error(f"there is no workload {min(unknown)}")
    table, heads = (
        {},
        ["workload", "Treadle, ms", *(f"over {PEERS[peer].title}" for peer in options.peers), "of the limit"],
    )
    with tempfile.TemporaryDirectory() as folder:
        bounds = least_seconds(Path(folder)) if "numba" in options.peers else {}
        print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
        for name in options.names or MODULES:
            seconds = table[name] = compare(name, options.peers, options.rounds, Path(folder))
            ours = seconds["treadle"]
            ratios = [f"{seconds[peer] / ours:.1f}x" if peer in seconds else "" for peer in options.peers]
            share = f"{bounds[name][0] / ours:.0%} of {bounds[name][1]}" if name in bounds else ""
            print(f"| {name} | {ours * 1e3:.3g} | {' | '.join([*ratios, share])} |", flush=True)
    if options.chart:
        draw(table, options.chart)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main()
