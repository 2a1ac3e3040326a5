"""The kernels behind `matmul`."""

from functools import cache
from typing import Any

from treadle.builtins.language import tid
from treadle.builtins.tiles.algebra import tile_matmul
from treadle.builtins.tiles.combining import tile_astype
from treadle.builtins.tiles.making import tile_zeros
from treadle.builtins.tiles.moving import tile_load, tile_store
from treadle.frontend.tiles.products import sum_type
from treadle.memory.api import array3d
from treadle.runtime.kernel import Kernel, kernel

DEPTH = 16
LARGE, SMALL = (64, 256), (16, 32)
"""A tile's side, and its block's threads. With float64, tiles fit the smallest GPU's 64 KiB of shared memory."""


@cache
def gemm_kernel(dtype: Any, side: int) -> Kernel:
    total = sum_type(dtype)

    @kernel
    def gemm(a: array3d[dtype], b: array3d[dtype], c: array3d[dtype], d: array3d[dtype], alpha: total, beta: total):
        batch, i, j = tid()
        sums = tile_zeros((side, side), total)
        for k in range(0, a.shape[2], DEPTH):
            left = tile_load(a[batch], (side, DEPTH), (i * side, k))
            tile_matmul(left, tile_load(b[batch], (DEPTH, side), (k, j * side)), sums)
        for row in range(0, min(side, d.shape[1] - i * side), DEPTH):
            part = sums[row : row + DEPTH]
            part *= alpha
            if beta != 0:
                part += tile_astype(tile_load(c[batch], (DEPTH, side), (i * side + row, j * side)), total) * beta
            tile_store(d[batch], tile_astype(part, dtype), (i * side + row, j * side))

    return gemm


@cache
def axpy_kernel(dtype: Any) -> Kernel:
    total = sum_type(dtype)

    @kernel
    def axpy(target: array3d[dtype], source: array3d[dtype], factor: total):
        batch, i, j = tid()
        target[batch, i, j] = dtype(total(target[batch, i, j]) + factor * total(source[batch, i, j]))

    return axpy
