"""Random points on a surface."""

import numpy as np
from numpy.typing import NDArray

from treadle_nodes.library.surfaces import Surface, blend, pick, real_geometry, surface_of
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_least, data_names, shares, vectors

KERNELS = (pick, blend)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, count=0)
    geometry = real_geometry(inputs.geometry, context)
    surface = surface_of(_at_rest(geometry), context)
    chances = surface.shares if surface.owner_domain else np.zeros(0)
    if inputs.densityAttribute and surface.owner_domain:
        chances = chances * _densities(geometry, inputs.densityAttribute, surface)
    if inputs.selection and surface.owner_domain:
        chances = chances * shares(geometry, inputs.selection, surface.owner_domain)[surface.owners]
    if len(surface.points) and not chances.any():
        context.warn("the geometry has no area to scatter on")
    places = surface.random_places(context, chances, inputs.count, inputs.seed)
    arrays = surface.points_at(context, geometry, places)
    arrays["sourceCurve" if surface.owner_domain == "curve" else "sourceFace"] = surface.owners[
        places.triangles.numpy()
    ]
    wholes = {name: geometry.attribute(name) for name in data_names(geometry) if geometry.domain(name) == "whole"}
    outputs.geometry = Bundle(wholes | arrays, {name: "whole" for name in wholes if name not in arrays})


def _at_rest(geometry: Bundle) -> Bundle:
    """Places that are picked on the rest shape stay the same while the surface deforms."""
    if "restPoints" not in geometry or geometry.domain("restPoints") != "point":
        return geometry
    return geometry.with_attribute("points", vectors(geometry, "restPoints", "inputs.geometry"))


def _densities(geometry: Bundle, name: str, surface: Surface) -> NDArray[np.float64]:
    """The attribute's mean on each triangle. What is negative or not finite counts as 0."""
    domain, values = geometry.domain(name), geometry[name].numpy().astype(np.float64)
    if values.ndim != 1 or geometry.is_string(name) or not surface.holds(geometry, name):
        places = "face or corner" if surface.has_faces else "curve or curve vertex"
        raise GraphError(f"'{name}' must be one number on each point, {places}", key="inputs.densityAttribute")
    values = np.where(np.isfinite(values) & (values > 0), values, 0.0)
    values /= values.max() or 1.0
    means: NDArray[np.float64] = (
        values[surface.elements[domain]].mean(axis=1) if domain in surface.elements else values[surface.owners]
    )
    return means
