"""Geometry that an animated surface, or guide curves, carry along."""

import numpy as np

import treadle as wp
from treadle_nodes.library.following import Binding, Carrier, segment_turns, surface_turns, turned
from treadle_nodes.library.tables import first_members, ints, places_of
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import Array, Topology, deformed, realized, topology_of, triangles_of, vectors


def _rest_of(driver: Bundle, given: Bundle) -> wp.array:
    if "points" not in given:
        return vectors(driver, "restPoints" if "restPoints" in driver else "points", "inputs.driver")
    rest = vectors(given, key="inputs.rest")
    if len(rest) != len(driver["points"]):
        raise GraphError(f"this has {len(rest)} points, but the driver has {len(driver['points'])}", key="inputs.rest")
    return rest


def _finite(points: wp.array, key: str) -> Array:
    values = points.numpy().astype(np.float64)
    if not np.isfinite(values).all():
        raise GraphError(f"point {np.isfinite(values).all(axis=1).argmin()} is not finite", key=key)
    return values


def _guide_turns(driver: Bundle, topology: Topology, rest: wp.array, places: wp.array, is_own_rest: bool) -> wp.array:
    """Hair knows how its strands have twisted. Other curves tell that only by their shape."""
    curves, device = topology.curves, places.device
    vertices, starts, owners = curves.indices.numpy(), curves.starts.numpy(), curves.owners.numpy()
    names = ("turns", "restTurns")
    if is_own_rest and all(
        each in driver and driver[each].dtype is wp.quat and driver.domain(each) == "curveVertex" for each in names
    ):
        turns = turned(driver["turns"].to(device), driver["restTurns"], undoes=True)
    else:
        after, places_at_rest = curves.following.numpy(), rest.numpy()[vertices]
        # A vertex with no segment of its own takes the next that has length, or else its curve's last.
        long = np.flatnonzero((places_at_rest != places_at_rest[after]).any(axis=1))
        long = long if len(long) else np.arange(len(vertices))
        ahead = np.searchsorted(long, np.arange(len(vertices))).clip(max=len(long) - 1)
        own = long[np.maximum(ahead - (owners[long[ahead]] > owners), 0)]
        own = np.where(owners[own] == owners, own, np.arange(len(vertices)))
        segments = vertices[np.stack([own, after[own], starts[owners], starts[owners + 1] - 1], axis=1)]
        turns = segment_turns(wp.array(ints(segments), dtype=wp.vec4i, device=device), rest, places)
    return wp.array(turns.numpy()[first_members(vertices, len(places))], dtype=wp.quat, device=device)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, driver, given = (realized(each) for each in (inputs.geometry, inputs.driver, inputs.rest))
    outputs.geometry, device = geometry, context.device
    if not len(geometry.get("points", ())) or not len(driver.get("points", ())):
        return
    own, topology = topology_of(geometry, "inputs.geometry"), topology_of(driver, "inputs.driver")
    rest, places = _rest_of(driver, given), vectors(driver, key="inputs.driver").to(device)
    _finite(places, "inputs.driver")
    triangles = context.cached(
        "triangles",
        [topology, rest],
        lambda: triangles_of(driver.with_attribute("points", rest), "inputs.driver").points,
    )
    if not len(triangles) and not len(topology.curves.indices):
        raise GraphError("the driver needs faces or curves", key="inputs.driver")

    def bind() -> Carrier:
        points, at_rest = (
            _finite(vectors(geometry, key="inputs.geometry"), "inputs.geometry"),
            _finite(rest, "inputs.rest"),
        )
        if not len(triangles):
            return Carrier(Binding.on_guides(points, own, at_rest, topology), points, at_rest, device)
        lookups, vertices = places_of(geometry), own.curves.indices.numpy()
        is_hair = ~np.isin(vertices, own.faces.indices.numpy())
        lookups[vertices[is_hair]] = points[vertices[own.curves.starts.numpy()[own.curves.owners.numpy()]][is_hair]]
        return Carrier(Binding.on_surface(lookups, at_rest, triangles.numpy()), points, at_rest, device)

    carrier = context.cached("binding", [own, geometry["points"], topology, rest], bind)
    if len(triangles):
        turns = surface_turns(triangles.to(device), rest.to(device), places)
    else:
        turns = _guide_turns(driver, topology, rest.to(device), places, "points" not in given)
    outputs.geometry = deformed(geometry, carrier.carried(places, turns)[0])
