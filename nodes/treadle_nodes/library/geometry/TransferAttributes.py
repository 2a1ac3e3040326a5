"""Give each point the attributes of the closest place on other geometry."""

import math
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treadle_nodes.library.surfaces import blend, find_closest, real_geometry, surface_of
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import STRUCTURE, check_least, data_names, deformed, neutral, realized, role_of, vectors

KERNELS = (find_closest, blend)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, maxDistance=0)
    geometry, source = realized(inputs.geometry), real_geometry(inputs.source, context, "inputs.source")
    points, surface = vectors(geometry, key="inputs.geometry"), surface_of(source, context, "inputs.source")
    outputs.geometry = geometry
    if not len(surface.points):
        context.warn("the source has no points")
        return
    places = surface.closest_places(context, points, inputs.maxDistance or math.inf)
    missed, names = places.triangles.numpy() < 0, _names(source, inputs.names)
    for name in sorted(names, key=lambda name: name != "points"):  # Normals that come too must not be renewed.
        if surface.holds(source, name):
            values = surface.read(context, source, name, places)
            if missed.any():
                values = _with_own(Bundle({name: values}), geometry, source, name, missed)
            result = outputs.geometry
            outputs.geometry = (
                deformed(result, values) if name == "points" else result.with_attribute(name, values, "point")
            )
        elif source.domain(name) == "whole":
            outputs.geometry = outputs.geometry.with_attribute(name, source.attribute(name), "whole")


def _with_own(found: Bundle, geometry: Bundle, source: Bundle, name: str, missed: NDArray[np.bool_]) -> Any:
    """The values that were found, and for the points that were out of reach their own, or else neutral ones."""
    values = found[name].numpy().copy()
    has_own = name in geometry and geometry.domain(name) == "point" and geometry[name].numpy().shape == values.shape
    if not has_own or geometry.is_string(name) != found.is_string(name):
        values[missed] = neutral(source, name, int(missed.sum()))
    elif found.is_string(name):
        return np.where(missed, geometry.strings(name), found.strings(name))
    else:
        values[missed] = geometry[name].numpy()[missed]
    return found.attribute(name, values)


def _names(source: Bundle, patterns: str) -> list[str]:
    names: list[str] = []
    shared = [name for name in data_names(source) if role_of(source, name) not in ("normal", "id")]
    for pattern in patterns.replace(",", " ").split():
        if pattern in STRUCTURE:
            raise GraphError("faces and curves cannot be transferred", key="inputs.names")
        if "*" in pattern or "?" in pattern:
            names += [name for name in shared if fnmatchcase(name, pattern)]
        else:
            source.domain(pattern)  # Names what is missing, and suggests another.
            names.append(pattern)
    return list(dict.fromkeys(names))
