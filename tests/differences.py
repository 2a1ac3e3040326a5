"""Finite differences that know where there is no derivative, and the inputs at which gradients tend to go wrong."""

from typing import NamedTuple

import numpy as np

_OFFSETS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])


def special_values(shape, rng):
    """By name. All are exact in a float16. A vector's identity is its last axis, as a quaternion's is."""
    usual = rng.choice([-1, 1], shape) * rng.integers(16, 240, shape) / 256
    size = int(np.prod(shape))
    identity = np.eye(*shape) if len(shape) == 2 else np.eye(size)[-1].reshape(shape)
    diagonal = identity * np.arange(1, shape[1] + 1) if len(shape) == 2 else np.eye(size)[0].reshape(shape)
    return {
        "usual": usual,
        "positive": abs(usual),
        "zero": np.zeros(shape),
        "identity": identity,
        "opposite": -identity,
        "diagonal": diagonal,
        "equal": np.full(shape, 0.5),
        "large": usual * 256,
    }


class Slopes(NamedTuple):
    """Each has an axis of directions, then those of the function's result."""

    slope: np.ndarray
    error: np.ndarray
    exists: np.ndarray
    is_finite: np.ndarray


def slopes(evaluate, count, step, precision, rng):
    """`evaluate` takes rows of how far to go along each of `count` directions, and gives a result for each.

    A derivative exists where the slope is the same on both sides, and a mix of directions has that mix of slopes.
    """
    mixes = rng.choice([-1, 1], count) * rng.integers(2, 9, (2, count)) / 8
    mixes[:, 0] = 1, -1
    moves = step * np.vstack([np.eye(count), mixes]) * _OFFSETS[:, None, None]
    values = np.asarray(evaluate(moves.reshape(-1, count)), float)
    values = values.reshape(len(_OFFSETS), count + 2, *values.shape[1:])
    with np.errstate(all="ignore"):
        changes = np.diff(values, axis=0) / step
        slope, bend = (changes[1] + changes[2]) / 2, np.ptp(changes, axis=0)
        rounding = 4 * precision * abs(values).max(axis=(0, 1)) / step
        allowed = 16 * np.cbrt(precision) * (abs(slope).max(axis=0) + 0.1) + rounding
        misfit = abs(np.tensordot(mixes, slope[:count], 1) - slope[count:]).max(axis=0)
        exists = (bend <= allowed).all(axis=0) & (misfit <= allowed)
        error = bend + misfit + rounding
    return Slopes(*np.broadcast_arrays(slope[:count], error[:count], exists, np.isfinite(values).all(axis=(0, 1))))
