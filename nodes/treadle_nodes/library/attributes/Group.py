"""A boolean attribute that picks elements by a region or a condition."""

import operator
from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.attribute_names import named, new_name
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.surfaces import real_geometry, signed_distance, surface_of
from treadle_nodes.library.tables import dots, floats, ints, launch, lengths, units
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import Array, adapt, chosen, normals_of, picked, realized, topology_of, vectors

_COMPARISONS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}
_JOINS = {"replace": None, "add": np.logical_or, "intersect": np.logical_and, "subtract": np.greater}
_ATTRIBUTE = "inputs.attribute"


@wp.kernel
def _find_inside(mesh: wp.uint64, places: wp.array[wp.vec3], is_inside: wp.array[bool]) -> None:
    i = wp.tid()
    is_inside[i] = wp.isfinite(places[i]) and signed_distance(mesh, places[i]) <= 0.0


@wp.kernel
def _draw(ids: wp.array[int], seed: int, chance: float, is_drawn: wp.array[bool]) -> None:
    i = wp.tid()
    state = wp.rand_init(seed + 104729, ids[i])
    is_drawn[i] = wp.randf(state) < chance


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, name, domain = realized(inputs.geometry), new_name(inputs.name), inputs.domain
    test, join = chosen(inputs, "by", _TESTS), chosen(inputs, "combine", _JOINS)
    if not chosen(inputs, "domain", topology_of(geometry, "inputs.geometry").sizes):
        outputs.geometry = geometry.with_attribute(name, np.zeros(0, bool), domain) if geometry else geometry
        return
    vectors(geometry, key="inputs.geometry")
    is_in = test(geometry, inputs, context) != inputs.invert
    if join:
        is_in = join(picked(geometry, name, domain, "inputs.name"), is_in)
    outputs.geometry = geometry.without(name).with_attribute(name, is_in, domain)
    outputs.selection, outputs.count = is_in, int(is_in.sum())


def _offsets(geometry: Bundle, inputs: Inputs) -> Array:
    offsets: Array = adapt(geometry, "points", inputs.domain).numpy() - floats(inputs.center)
    return offsets


def _in_box(geometry: Bundle, inputs: Inputs, context: Context) -> Any:
    return (abs(_offsets(geometry, inputs)) <= floats(inputs.size) / 2).all(axis=1)


def _in_sphere(geometry: Bundle, inputs: Inputs, context: Context) -> Any:
    return lengths(_offsets(geometry, inputs)) <= inputs.radius


def _in_mesh(geometry: Bundle, inputs: Inputs, context: Context) -> Any:
    region = surface_of(real_geometry(inputs.region, context, "inputs.region"), context, "inputs.region")
    if not region.has_faces:
        raise GraphError("there are no faces to be inside of", hint="wire a closed mesh", key="inputs.region")
    places = floats(adapt(geometry, "points", inputs.domain).numpy())
    launch(_find_inside, len(places), region.mesh.id, places, is_inside := np.empty(len(places), bool))
    return is_inside


def _by_attribute(geometry: Bundle, inputs: Inputs, context: Context) -> Any:
    name, compare = inputs.attribute, chosen(inputs, "comparison", _COMPARISONS)
    stem, _, axis = name.rpartition(".")
    name, axis = (stem, axis) if name not in geometry and axis in list("xyzw") else (name, "")
    named(geometry, name, _ATTRIBUTE)
    values = adapt(geometry, name, inputs.domain, _ATTRIBUTE).numpy()
    if geometry.is_string(name):
        if compare not in (operator.eq, operator.ne):
            raise GraphError(f"'{name}' holds strings, which take == or !=", key="inputs.comparison")
        return compare(Bundle({name: geometry.attribute(name, values)}).strings(name), inputs.text)
    if values.ndim > 2 or (axis and (values.ndim < 2 or "xyzw".index(axis) >= values.shape[1])):
        raise GraphError(f"'{inputs.attribute}' is not a number, a vector or a part of one", key=_ATTRIBUTE)
    values = values[:, "xyzw".index(axis)] if axis else lengths(1.0 * values) if values.ndim == 2 else values
    return compare(values, inputs.value)


def _facing(geometry: Bundle, inputs: Inputs, context: Context) -> Any:
    if inputs.domain == "face" or (inputs.domain == "point" and "normals" not in geometry):
        normals = normals_of(geometry, inputs.domain).numpy()
    else:
        normals = adapt(geometry, "normals", inputs.domain, "inputs.geometry").numpy()
    cosines = dots(units(normals), units(np.array(inputs.direction)))
    return normals.any(axis=1) & (cosines >= np.cos(np.radians(inputs.angle)) - 1e-6)


def _on_boundary(geometry: Bundle, inputs: Inputs, context: Context) -> Any:
    topology = topology_of(geometry)
    is_open = np.zeros(topology.sizes[inputs.domain], bool)
    if inputs.domain == "point":
        is_open[topology.boundary.numpy()] = True
    elif inputs.domain == "face":
        edges = Edges.of(geometry)
        is_open[edges.owners[edges.uses[edges.of_corner] == 1]] = True
    else:
        raise GraphError("only points and faces can be on a boundary", key="inputs.domain")
    return is_open


def _at_random(geometry: Bundle, inputs: Inputs, context: Context) -> Any:
    count = topology_of(geometry).sizes[inputs.domain]
    has_ids = "ids" in geometry and geometry.domain("ids") == inputs.domain
    ids = ints(geometry["ids"].numpy() if has_ids else np.arange(count))
    launch(_draw, count, ids, inputs.seed, inputs.chance, is_drawn := np.empty(count, bool))
    return is_drawn


_TESTS = {
    "box": _in_box,
    "sphere": _in_sphere,
    "mesh": _in_mesh,
    "attribute": _by_attribute,
    "direction": _facing,
    "boundary": _on_boundary,
    "random": _at_random,
}
