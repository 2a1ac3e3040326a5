"""A user's 1024 x 1024 float32 tile GEMM, against NumPy's BLAS and the same source on Warp's CPU tiles.

    ./with-uv python benchmarks/tiles.py

Each library runs in a process of its own, so that none's idle threads spin on another's cores. Each figure is the best
of several runs after a first. Warp, which uses one core, is given its best of several sizes of tile.
"""

import importlib
import subprocess
import sys
import time

import numpy as np

SIZE = 1024
TILES = {"treadle": [(128, 128, 64)], "warp": [(16, 16, 16), (32, 32, 32), (64, 64, 32)]}


def tile_gemm(wp, rows, columns, depth):
    @wp.kernel
    def gemm(a: wp.array2d[float], b: wp.array2d[float], c: wp.array2d[float]):
        i, j = wp.tid()
        total = wp.tile_zeros(shape=(rows, columns), dtype=float)
        for k in range(0, a.shape[1], depth):
            left = wp.tile_load(a, shape=(rows, depth), offset=(i * rows, k))
            right = wp.tile_load(b, shape=(depth, columns), offset=(k, j * columns))
            wp.tile_matmul(left, right, total)
        wp.tile_store(c, total, offset=(i * rows, j * columns))

    return gemm


def best_seconds(run, repeats):
    run()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return min(times)


def measure(library):
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
    c = np.empty_like(a)
    if library == "numpy":
        return best_seconds(lambda: np.matmul(a, b, out=c), 30)
    wp = importlib.import_module(library)
    arrays = [wp.array(each, device="cpu") for each in (a, b, c)]

    def with_tiles(rows, columns, depth):
        kernel, dim = tile_gemm(wp, rows, columns, depth), (SIZE // rows, SIZE // columns)
        repeats = 2 if library == "warp" else 30
        return best_seconds(
            lambda: wp.launch_tiled(kernel, dim=dim, inputs=arrays, block_dim=256, device="cpu"), repeats
        )

    seconds = min(with_tiles(*sizes) for sizes in TILES[library])
    np.testing.assert_allclose(arrays[2].numpy(), a @ b, atol=1e-3)
    return seconds


def main():
    seconds = {}
    for library in ("numpy", "treadle", "warp"):
        done = subprocess.run([sys.executable, __file__, library], capture_output=True, text=True, check=True)
        seconds[library] = float(done.stdout.split()[-1])
        print(f"{library:8} {seconds[library] * 1000:9.1f} ms {2 * SIZE**3 / seconds[library] / 1e9:7.1f} GFLOP/s")
    print(f"Treadle runs at {seconds['numpy'] / seconds['treadle']:.2f} of NumPy's speed (target 0.5)")
    print(f"and at {seconds['warp'] / seconds['treadle']:.1f} times Warp's (target 5).")


if __name__ == "__main__":
    print(measure(sys.argv[1])) if sys.argv[1:] else main()
