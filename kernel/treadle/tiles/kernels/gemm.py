"""The kernels behind `matmul`."""

from functools import cache

from treadle.arrays.api import array3d
from treadle.library.language import tid
from treadle.runtime.kernel import Kernel
from treadle.tiles.kernels.algebra import tile_matmul
from treadle.tiles.kernels.combining import tile_astype
from treadle.tiles.kernels.making import tile_zeros
from treadle.tiles.kernels.moving import tile_load, tile_store
from treadle.tiles.products import sum_type

SIDE, DEPTH = 64, 16
"""With float64, the tiles then fit the 64 KiB of shared memory that the smallest GPU has."""


@cache
def gemm_kernel(dtype):
    total = sum_type(dtype)

    def gemm(a: array3d[dtype], b: array3d[dtype], c: array3d[dtype], d: array3d[dtype], alpha: total, beta: total):
        batch, i, j = tid()
        sums = tile_zeros((SIDE, SIDE), total)
        for k in range(0, a.shape[2], DEPTH):
            left = tile_load(a[batch], (SIDE, DEPTH), (i * SIDE, k))
            tile_matmul(left, tile_load(b[batch], (DEPTH, SIDE), (k, j * SIDE)), sums)
        for row in range(0, min(SIDE, d.shape[1] - i * SIDE), DEPTH):
            part = sums[row : row + DEPTH]
            part *= alpha
            if beta != 0:
                part += tile_astype(tile_load(c[batch], (DEPTH, SIDE), (i * SIDE + row, j * SIDE)), total) * beta
            tile_store(d[batch], tile_astype(part, dtype), (i * SIDE + row, j * SIDE))

    return Kernel(gemm)


@cache
def axpy_kernel(dtype):
    total = sum_type(dtype)

    def axpy(target: array3d[dtype], source: array3d[dtype], factor: total):
        batch, i, j = tid()
        target[batch, i, j] = dtype(total(target[batch, i, j]) + factor * total(source[batch, i, j]))

    return Kernel(axpy)
