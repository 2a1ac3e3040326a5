"""Reading the attributes that have a fixed meaning."""

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry.arrays import typed
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.domains import STRUCTURE


def vectors(geometry: Bundle, name: str = "points", key: str | None = None) -> wp.array:
    """An attribute as `vec3`. Geometry that holds nothing has no points. `key` is the input that an error names."""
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


def data_names(geometry: Bundle) -> list[str]:
    """The attributes that do not say where the points, faces and curves are."""
    return [name for name in geometry if name != "points" and name not in STRUCTURE]
