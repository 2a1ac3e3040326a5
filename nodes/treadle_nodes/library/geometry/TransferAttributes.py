"""Give each point the attributes of the closest place on other geometry."""

import math
from fnmatch import fnmatchcase

from treadle_nodes.formats.geometry import TOPOLOGY
from treadle_nodes.library.attributes import check_least, data_names, neutral, typed, vectors
from treadle_nodes.library.surfaces import blend, find_closest, surface_of
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs

KERNELS = (find_closest, blend)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, maxDistance=0)
    geometry, source = inputs.geometry, inputs.source
    points, surface = vectors(geometry), surface_of(source, context, "inputs.source")
    outputs.geometry = geometry
    if not len(surface.points):
        context.warn("the source has no points")
        return
    places = surface.closest_places(context, points, inputs.maxDistance or math.inf)
    missed = places.triangles.numpy() < 0
    for name in _names(source, inputs.names):
        if not surface.holds(source, name):
            if source.domain(name) == "whole":
                outputs.geometry = outputs.geometry.with_attribute(name, source[name], "whole")
            continue
        array = surface.read(context, source, name, places)
        if missed.any():
            values = array.numpy()
            has_own = name in geometry and geometry.domain(name) == "point"
            if has_own and (own := geometry[name].numpy()).shape == values.shape:
                values[missed] = own[missed]
            else:
                values[missed] = neutral(name, source[name], int(missed.sum()))
            array = typed(values, array.dtype)
        outputs.geometry = outputs.geometry.with_attribute(name, array, "point")


def _names(source: Bundle, patterns: str) -> list[str]:
    names = []
    for pattern in patterns.replace(",", " ").split():
        if pattern in TOPOLOGY:
            raise GraphError("faces cannot be transferred", key="inputs.names")
        if "*" in pattern or "?" in pattern:
            names += [name for name in data_names(source) if name != "normals" and fnmatchcase(name, pattern)]
        else:
            source.domain(pattern)  # Names what is missing, and suggests another.
            names.append(pattern)
    return list(dict.fromkeys(names))
