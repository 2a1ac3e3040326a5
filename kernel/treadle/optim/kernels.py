"""The steps of the optimizers and the solvers, on lines of numbers."""

from typing import Any

from treadle.builtins.library import pow, sqrt, tid
from treadle.memory.array import array, array2d
from treadle.runtime.kernel import kernel
from treadle.types.scalars import float64


@kernel
def count_step(steps: array[int]):
    steps[0] += 1


@kernel
def adam_step(
    values: array[Any],
    slopes: array[Any],
    steps: array[int],
    means: array[Any],
    squares: array[Any],
    rate: float64,
    beta1: float64,
    beta2: float64,
    eps: float64,
):
    i = tid()
    slope = means.dtype(slopes[i])
    mean = means.dtype(beta1) * means[i] + means.dtype(float64(1) - beta1) * slope
    square = means.dtype(beta2) * squares[i] + means.dtype(float64(1) - beta2) * slope * slope
    means[i] = mean
    squares[i] = square
    stride = means.dtype(rate / (float64(1) - pow(beta1, float64(steps[0]))))
    spread = sqrt(square / means.dtype(float64(1) - pow(beta2, float64(steps[0]))))
    values[i] = values.dtype(means.dtype(values[i]) - stride * mean / (spread + means.dtype(eps)))


@kernel
def sgd_step(
    values: array[Any],
    slopes: array[Any],
    steps: array[int],
    speeds: array[Any],
    rate: float64,
    momentum: float64,
    dampening: float64,
    decay: float64,
    nesterov: bool,
):
    i = tid()
    value = speeds.dtype(values[i])
    slope = speeds.dtype(slopes[i]) + speeds.dtype(decay) * value
    speed = slope
    if steps[0] > 1 and momentum != 0:
        speed = speeds.dtype(momentum) * speeds[i] + speeds.dtype(float64(1) - dampening) * slope
    speeds[i] = speed
    if nesterov:
        speed = slope + speeds.dtype(momentum) * speed
    values[i] = values.dtype(value - speeds.dtype(rate) * speed)


@kernel
def combine(alpha: float64, x: array[Any], beta: float64, y: array[Any], out: array[Any]):
    i = tid()
    total = out.dtype(alpha) * x[i]
    if beta != 0:
        total += out.dtype(beta) * y[i]
    out[i] = total


@kernel
def diagonal_product(diagonal: array[Any], x: array[Any], out: array[Any]):
    i = tid()
    out[i] = diagonal[i] * x[i]


@kernel
def dense_product(matrix: array2d[Any], x: array[Any], out: array[Any]):
    row = tid()
    total = out.dtype(0)
    for column in range(matrix.shape[1]):
        total += matrix[row, column] * x[column]
    out[row] = total


@kernel
def invert_diagonal(diagonal: array[Any], absolute: bool, out: array[Any]):
    i = tid()
    value = diagonal[i]
    if absolute and value < 0:
        value = -value
    if value == 0:
        value = out.dtype(1)
    out[i] = out.dtype(1) / value
