"""The derivatives of the Math node's operations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treadle_nodes.formats.geometry import Array


def _zero(a: Array) -> list[Any]:
    return [0.0]


def _power(a: Array, b: Array) -> list[Any]:
    return [np.where(b == 0, 0.0, b * a ** (b - 1)), np.where(a > 0, a**b * np.log(a), 0.0)]


def _clamp(a: Array, low: Array, high: Array) -> list[Any]:
    over = (a > high) | (low >= high)
    return [~over & (a >= low), ~over & (a < low), over]


def _smoothstep(a: Array, low: Array, high: Array) -> list[Any]:
    t = (a - low) / (high - low)
    inside, slope = (t > 0) & (t < 1), 6 * t * (1 - t) / (high - low)
    return [np.where(inside, slope * factor, 0.0) for factor in (1, t - 1, -t)]


_SLOPES: dict[str, Callable[..., list[Any]]] = {
    "add": lambda a, b: [1.0, 1.0],
    "subtract": lambda a, b: [1.0, -1.0],
    "multiply": lambda a, b: [b, a],
    "divide": lambda a, b: [1 / b, -a / b**2],
    "modulo": lambda a, b: [1.0, -(a // b)],
    "power": _power,
    "minimum": lambda a, b: [a <= b, a > b],
    "maximum": lambda a, b: [a >= b, a < b],
    "multiplyAdd": lambda a, b, c: [b, a, 1.0],
    "clamp": _clamp,
    "mix": lambda a, b, c: [1 - c, c, b - a],
    "smoothstep": _smoothstep,
    "negate": lambda a: [-1.0],
    "absolute": lambda a: [np.sign(a)],
    **dict.fromkeys(("sign", "floor", "ceil", "round"), _zero),
    "fraction": lambda a: [1.0],
    "sqrt": lambda a: [np.where(a == 0, 0.0, 0.5 / np.sqrt(a))],
    "exp": lambda a: [np.exp(a)],
    "log": lambda a: [1 / a],
    "sin": lambda a: [np.cos(a)],
    "cos": lambda a: [-np.sin(a)],
    "tan": lambda a: [1 / np.cos(a) ** 2],
    "asin": lambda a: [1 / np.sqrt(1 - a * a)],
    "acos": lambda a: [-1 / np.sqrt(1 - a * a)],
    "atan": lambda a: [1 / (1 + a * a)],
    "atan2": lambda a, b: [b / _nonzero(a * a + b * b), -a / _nonzero(a * a + b * b)],
    "radians": lambda a: [np.pi / 180],
    "degrees": lambda a: [180 / np.pi],
    "dot": lambda a, b: [b, a],
    "length": lambda a: [a / _size(a)],
    "distance": lambda a, b: [(a - b) / _size(a - b), (b - a) / _size(a - b)],
}


def _nonzero(divisor: Array) -> Array:
    """Dividing by this gives 0 where there is no direction to follow."""
    return np.where(divisor == 0, np.inf, divisor)


def _size(vectors: Array) -> Array:
    return _nonzero(np.linalg.norm(vectors, axis=-1, keepdims=True))


def through_normalize(vectors: Array, weight: Array) -> Array:
    """The gradient of some vectors, from that of their directions."""
    size = _size(vectors)
    return (weight - vectors * (weight * vectors).sum(axis=-1, keepdims=True) / size**2) / size


def backward(operation: str, values: list[Array], weight: Array) -> list[Array]:
    """The gradient of each operand, still in the shape that they broadcast to."""
    if operation == "cross":
        return [np.cross(values[1], weight), np.cross(weight, values[0])]
    if operation == "normalize":
        return [through_normalize(values[0], weight)]
    if operation in ("dot", "length", "distance"):
        weight = weight[..., np.newaxis]
    with np.errstate(all="ignore"):  # An element that the loss does not feel may have no finite slope.
        return [np.where(weight == 0, 0.0, weight * slope) for slope in _SLOPES[operation](*values)]
