"""Random points on a surface."""

import numpy as np

from treadle_nodes.library.attributes import check_least, data_names
from treadle_nodes.library.surfaces import Surface, blend, pick, surface_of
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs

KERNELS = (pick, blend)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, count=0)
    geometry, surface = inputs.geometry, surface_of(inputs.geometry, context)
    shares = surface.shares if surface.has_faces else np.zeros(0)
    if inputs.densityAttribute and surface.has_faces:
        shares = shares * _densities(geometry, inputs.densityAttribute, surface)
    if len(surface.points) and not shares.any():
        context.warn("the geometry has no area to scatter on")
    places = surface.random_places(context, shares, inputs.count, inputs.seed)
    arrays = surface.points_at(context, geometry, places) | {"sourceFace": surface.faces[places.triangles.numpy()]}
    wholes = {name: geometry[name] for name in data_names(geometry) if geometry.domain(name) == "whole"}
    outputs.geometry = Bundle(wholes | arrays, {name: "whole" for name in wholes if name not in arrays})


def _densities(geometry: Bundle, name: str, surface: Surface) -> np.ndarray:
    """The attribute's mean on each triangle. What is negative or not finite counts as 0."""
    domain, values = geometry.domain(name), geometry[name].numpy().astype(np.float64)
    if values.ndim != 1 or domain == "whole":
        raise GraphError(f"'{name}' must be one number on each point, face or corner", key="inputs.densityAttribute")
    values = np.where(np.isfinite(values) & (values > 0), values, 0.0)
    values /= values.max() or 1.0
    return values[surface.faces] if domain == "face" else values[surface.elements[domain]].mean(axis=1)
