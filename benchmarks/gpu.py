"""Run the device tests on a real GPU, then time each workload there, beside a device-to-device copy and CuPy.

    python benchmarks/gpu.py [--no-tests] [WORKLOAD ...]

It runs from a bare checkout, with NumPy, llvmlite, cuda-bindings, pytest and hypothesis. CuPy is used if it is there.
"""

import argparse
import importlib
import importlib.metadata
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 5
STEPS_PER_ROUND = 20
COPIED_BYTES = 256 * 2**20


def use_this_checkout(scratch):
    """Make the packages, and the entry point of the node library, findable here and in child processes."""
    folders = [ROOT / name for name in ("benchmarks", "kernel", "ogn", "nodes")]
    if not importlib.metadata.entry_points(group="treadle.nodes", name="treadle"):
        record = scratch / "treadle-0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text("Name: treadle\nVersion: 0\n")
        (record / "entry_points.txt").write_text("[treadle.nodes]\ntreadle = treadle_nodes\n")
        folders.append(scratch)
    sys.path[:0] = map(str, folders)
    os.environ |= {"PYTHONPATH": os.pathsep.join(sys.path), "TREADLE_CACHE_DIR": str(scratch)}


def array_versions(xp, points):
    """The workloads that array expressions can state, as someone would write them in CuPy."""

    def integrate():
        positions, velocities = xp.asarray(points(4_000_000)), xp.asarray(points(4_000_000, seed=8))

        def step():
            velocities[:, 1] -= 9.8 * 0.01
            positions[...] += velocities * 0.01
            velocities[:, 1] *= xp.where(positions[:, 1] < -0.9, np.float32(-0.5), np.float32(1.0))
            positions[:, 1] = xp.maximum(positions[:, 1], -0.9)
            return positions

        return step

    def ripple():
        rest = xp.asarray(points(1_000_000))

        def step():
            moved, radius = rest.copy(), xp.sqrt((rest * rest).sum(axis=1))
            moved[:, 1] += xp.sin(12.0 * radius - 0.3) * xp.exp(-radius) + 0.1 * xp.cos(7.0 * rest[:, 0] + 0.3)
            return moved

        return step

    def wave():
        now, before, _ = xp.asarray(np.random.default_rng(7).random((3, 2048, 2048), dtype=np.float32))

        def step():
            padded = xp.pad(now, 1, mode="edge")
            near = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
            return 2.0 * now - before + 0.2 * (near - 4.0 * now)

        return step

    return {each.__name__: each for each in (integrate, ripple, wave)}


def milliseconds(step, wait):
    """The median time of a step among many that are queued together, so the host's share counts too."""
    rounds = []
    for _ in range(ROUNDS):
        wait()
        start = time.perf_counter()
        for _ in range(STEPS_PER_ROUND):
            step()
        wait()
        rounds.append((time.perf_counter() - start) * 1000 / STEPS_PER_ROUND)
    return statistics.median(rounds)


def first_result(workloads, name, device):
    workloads.DEVICE = device
    step, result = workloads.WORKLOADS[name]()
    step()
    return step, np.array(result())


def benchmark(workloads, names, device):
    """Print a table, and give whether every result agreed with the CPU's."""
    wp, agreed = workloads.wp, True
    cupy = importlib.import_module("cupy") if importlib.util.find_spec("cupy") else None
    peers = array_versions(cupy, workloads.random_points) if cupy else {}
    source, target = (wp.zeros(COPIED_BYTES, wp.uint8, device) for _ in range(2))
    copying = milliseconds(lambda: wp.copy(target, source), wp.synchronize)
    print(f"{device.name}: a copy of {COPIED_BYTES >> 20} MiB takes {copying:.3f} ms, ", end="")
    print(f"so it reads and writes {2 * COPIED_BYTES / copying / 1e6:,.0f} GB/s\n")
    print("| workload | ms | copies of the result | CuPy, ms | agrees with the CPU |\n|---|---|---|---|---|")
    for name in names:
        (_, expected), (step, result) = (first_result(workloads, name, each) for each in ("cpu", device))
        agrees = np.allclose(result, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())
        ours, theirs = milliseconds(step, wp.synchronize), ""
        if name in peers:
            theirs = f"{milliseconds(peers[name](), cupy.cuda.runtime.deviceSynchronize):.3f}"
        copies = ours / (copying * result.nbytes / COPIED_BYTES)
        print(f"| {name} | {ours:.3f} | {copies:.1f} | {theirs} | {'yes' if agrees else 'NO'} |", flush=True)
        agreed &= agrees
    return agreed


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("workloads", nargs="*")
    options = parser.parse_args()
    use_this_checkout(scratch)
    os.environ["KERNEL_LIBRARY"] = "treadle"
    import workloads

    if unknown := set(options.workloads) - workloads.WORKLOADS.keys():
        parser.error(f"there is no workload {min(unknown)}; choose from {', '.join(workloads.WORKLOADS)}")
    try:
        device = workloads.wp.get_device("cuda")
    except workloads.wp.DeviceError as error:
        return str(error)
    tests = [sys.executable, "-m", "pytest", "-q", "-k", "hardware", ROOT / "tests" / "cuda"]
    failed = not options.no_tests and subprocess.run(tests, env=os.environ | {"TREADLE_REQUIRE_GPU": "1"}).returncode
    return int(not benchmark(workloads, options.workloads or workloads.WORKLOADS, device) or failed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
