"""Run benchmarks/gpu.py, with its arguments, on the fake driver and at small sizes. The times mean nothing.

With REHEARSE_BRIEFLY set, it runs only the first device test of each file.
"""

import functools
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import stand_in

HERE = Path(__file__).resolve().parent
POINTS, SIDE = 100, 12


def shrink(scenes, workloads):
    points, heights, launching = scenes.random_points, scenes.wave_heights(), workloads.launching
    scenes.random_points = workloads.random_points = lambda count, seed=7: points(POINTS, seed)
    scenes.wave_heights = workloads.wave_heights = lambda: heights[:, :SIDE, :SIDE].copy()
    scenes.hills, scenes.GRID_SIDE, scenes.REACH = functools.partial(scenes.hills, 4), 4, 0.5
    workloads.launching = lambda kernel, dim, *rest: launching(kernel, (SIDE, SIDE) if np.ndim(dim) else POINTS, *rest)


def main():
    sys.path.insert(0, str(HERE.parents[2] / "benchmarks"))
    import gpu

    def load_small(load=gpu.load_workloads):
        import workloads

        shrink(gpu.scenes, workloads)
        return load()

    gpu.ROUNDS, gpu.STEPS_PER_ROUND, gpu.COPIED_BYTES, gpu.load_workloads = 1, 1, 2**20, load_small
    os.environ.update(PYTHONPATH=str(HERE), PYTEST_PLUGINS=stand_in.__name__)
    with tempfile.TemporaryDirectory() as folder:
        return gpu.main(Path(folder))


if __name__ == "__main__":
    sys.exit(main())
