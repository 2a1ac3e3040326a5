"""A bundle's attributes in NumPy, with the kernel types that NumPy forgets."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

import treadle as wp
from treadle_nodes.formats.geometry import TOPOLOGY, Array
from treadle_ogn import Bundle, Context, GraphError

MOST_ELEMENTS = 2**31 - 1
_NEUTRAL = {"displayColor": 0.7, "displayOpacity": 1.0, "scales": 1.0}
_remembered: WeakKeyDictionary[Context, dict[str, tuple[object, object, Any]]] = WeakKeyDictionary()

T = TypeVar("T")


def typed(values: Array, dtype: Any) -> wp.array:
    """An array of `dtype` that shares the memory of `values` if it can."""
    with np.errstate(over="ignore", invalid="ignore"):
        return wp.array(np.ascontiguousarray(values, dtype._scalar_._numpy_), dtype=dtype, device="cpu", copy=False)


def element_type(scalar: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    """The kernel type of a number, vector or matrix of that shape."""
    element = getattr(wp, scalar.name)
    if len(shape) == 1:
        return wp.types.vector(shape[0], element)
    return wp.types.matrix(shape, element) if shape else element


def taken(array: wp.array, indices: Array) -> wp.array:
    return typed(np.take(array.numpy(), indices, axis=0), array.dtype)


def is_quaternion(dtype: Any) -> bool:
    return dtype in (wp.quath, wp.quatf, wp.quatd)


def neutral(name: str, like: wp.array, count: int) -> Array:
    """The values of an attribute for `count` elements that never had it."""
    known = like.numpy()
    values = np.zeros((count, *known.shape[1:]), known.dtype)
    if is_quaternion(like.dtype):
        values[..., 3] = 1
    elif name == "widths" and known.size:
        values[...] = known.mean(dtype=np.float64)
    elif name in _NEUTRAL:
        values[...] = _NEUTRAL[name]
    return values


def vectors(geometry: Bundle, name: str = "points", key: str = "inputs.geometry") -> wp.array:
    """An attribute as `vec3`. Geometry that holds nothing has no points."""
    if name not in geometry:
        if name == "points" and not geometry.count("point"):
            return wp.zeros(0, wp.vec3, device="cpu")
        raise GraphError(f"the geometry has no attribute '{name}'", key=key)
    array = geometry[name]
    if array.ndim != 1 or array.dtype._shape_ != (3,):
        raise GraphError(f"'{name}' must be a list of 3-vectors, not of {array.dtype.__name__}", key=key)
    if name == "points" and geometry.domain(name) != "point":
        raise GraphError(f"'points' must be on the point domain, not on {geometry.domain(name)}", key=key)
    return array if array.dtype is wp.vec3 else typed(array.numpy(), wp.vec3)


def replaced(geometry: Bundle, arrays: Mapping[str, Any], domains: Mapping[str, str] | None = None) -> Bundle:
    """The geometry with several attributes set at once, so that a domain may change its length."""
    return Bundle({**geometry, **arrays}, {name: geometry.domain(name) for name in geometry} | dict(domains or {}))


def selected(geometry: Bundle, picks: Mapping[str, Array], **arrays: Any) -> Bundle:
    """The geometry with the elements that `picks` lists for each domain, and `arrays` as they are given."""
    names = [name for name in geometry if geometry.domain(name) in picks and name not in arrays]
    return replaced(geometry, {name: taken(geometry[name], picks[geometry.domain(name)]) for name in names} | arrays)


def data_names(geometry: Bundle) -> list[str]:
    """The attributes that do not say where the points and faces are."""
    return [name for name in geometry if name != "points" and name not in TOPOLOGY]


def check_size(count: float, what: str, hint: str, most: int = MOST_ELEMENTS) -> None:
    if not count <= most:
        raise GraphError(f"that would make {count:,.0f} {what}, and the limit is {most:,}", hint=hint)


def check_finite(inputs: Any, *names: str) -> None:
    for name in names:
        if not np.isfinite(getattr(inputs, name)).all():
            raise GraphError(f"expected finite numbers, not {getattr(inputs, name)}", key=f"inputs.{name}")


def check_least(inputs: Any, **limits: float) -> None:
    """A port's own limits hold for stored values, but not for what a wire brings."""
    for name, least in limits.items():
        if not np.min(getattr(inputs, name)) >= least:
            raise GraphError(f"expected at least {least}, not {getattr(inputs, name)}", key=f"inputs.{name}")


def no_gradient(attribute: str) -> GraphError:
    message = f"this node has no gradient for the attribute '{attribute}', and the loss depends on it"
    return GraphError(message, hint="do that work in a Kernel node")


def chosen(inputs: Any, name: str, choices: Mapping[str, T]) -> T:
    """What a token input picks."""
    token = getattr(inputs, name)
    if token not in choices:
        raise GraphError(f"unknown {name} {token!r}", hint=f"choose from {', '.join(choices)}", key=f"inputs.{name}")
    return choices[token]


def remembered(
    context: Context, label: str, sources: tuple[object, ...], make: Callable[[], T], settings: object = None
) -> T:
    """What `make` gave when this node last ran, if `sources` are the very same objects and `settings` are equal.

    Holding the sources keeps the engine from reusing their memory, so the same object has the same content.
    """
    memory, key = _remembered.setdefault(context, {}), (context.device, settings, *map(id, sources))
    if label not in memory or memory[label][0] != key:
        memory[label] = key, sources, make()
    return memory[label][2]
