"""Surfaces made by carrying a profile along curves."""

import numpy as np

import treadle as wp
from treadle_nodes.library.curves.Circle import ring
from treadle_nodes.library.curves.polylines import Polylines
from treadle_nodes.library.surfaces import real_geometry
from treadle_nodes.library.tables import dots, floats, ints, launch, spread, units
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    adapt,
    check_finite,
    check_least,
    check_size,
    data_names,
    deleted,
    for_each_part,
    merged,
    numbers,
    rebuilt,
    running_starts,
    topology_of,
    with_changed,
    with_normals,
)

MOST_MITRE = 2.0


@wp.func
def _turned(side: wp.vec3d, start: wp.vec3d, end: wp.vec3d) -> wp.vec3d:
    """By the least turn from one direction to another."""
    middle, result = start + end, side
    if wp.dot(middle, middle) > 1e-12:
        result -= middle * (2.0 * wp.dot(side, end) / wp.dot(middle, middle))
    return wp.normalize(result - end * wp.dot(result, end))


@wp.kernel
def _carry(
    starts: wp.array[int],
    lasts: wp.array[int],
    tangents: wp.array[wp.vec3d],
    leaving: wp.array[wp.vec3d],
    sides: wp.array[wp.vec3d],
) -> None:
    """A direction across each curve that never twists. It starts level, or along X on a curve that starts upright."""
    curve = wp.tid()
    first = starts[curve]
    side = wp.cross(tangents[first], wp.vec3d(0.0, 1.0, 0.0))
    side = wp.normalize(side) if wp.length(side) > 1e-4 else wp.vec3d(1.0, 0.0, 0.0)
    heading = tangents[first]
    for vertex in range(first, lasts[curve] + 1):
        side = _turned(side, heading, tangents[vertex])
        sides[vertex] = side
        heading = leaving[vertex]
        side = _turned(side, tangents[vertex], heading)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "radius", "scale", "twist")
    check_least(inputs, sides=3, radius=0, scale=0)
    check_size(inputs.sides, "sides", "use fewer", 2**20)
    profile = real_geometry(inputs.profile, context, "inputs.profile")
    outlines = _outlines(profile) if profile else [(ring(inputs.sides), True)]

    def swept(curves: Bundle) -> Bundle:
        curves = deleted(curves, "curve", topology_of(curves).curves.counts.numpy() < 2)
        surfaces = merged([_surface(curves, *outline, inputs) for outline in outlines])
        return surfaces.with_components(curves.instances, curves.volumes)

    outputs.geometry = for_each_part(
        inputs.geometry, lambda part: with_changed(part, "curve", swept, inputs.selection), inputs.selection
    )


def _outlines(profile: Bundle) -> list[tuple[Array, bool]]:
    """The places of each curve's vertices, and whether it is closed. Closed ones run anticlockwise, to face out."""
    lines, outlines = Polylines(profile, "inputs.profile"), []
    for first, last, is_closed in zip(lines.starts, lines.lasts, lines.is_closed.tolist(), strict=True):
        places = lines.places[first : last + 1]
        is_backwards = is_closed and np.cross(places[:-1], places[1:])[:, 1].sum() < 0
        outlines += [(places[::-1] if is_backwards else places, is_closed)] if last > first else []
    if not outlines:
        raise GraphError("the profile has no curves", hint="Curves From Edges outlines a face", key="inputs.profile")
    return outlines


def _rings(curves: Bundle, lines: Polylines, outline: Array, inputs: Inputs) -> Array:
    """The outline's places at each vertex."""
    (arriving, leaving), tangents = lines.directions(), lines.tangents()
    sides = np.empty_like(tangents)
    launch(_carry, len(lines.counts), ints(lines.starts), ints(lines.lasts), tangents, leaving, sides)
    start, end = sides[lines.starts], sides[lines.lasts]
    gaps = np.arctan2(dots(np.cross(end, start), tangents[lines.starts]), dots(end, start)) * lines.is_closed
    angles = ((gaps[lines.owners] + np.radians(inputs.twist)) * lines.shares())[:, np.newaxis]
    sides = sides * np.cos(angles) + np.cross(tangents, sides) * np.sin(angles)
    axes = np.stack([sides, tangents, np.cross(sides, tangents)], axis=1)
    # At a bend the ring is a slanted cut, which must be wider for the sides to stay parallel.
    bends = units(leaving - arriving)[:, np.newaxis]
    stretches = 1 / np.maximum(dots(tangents, leaving), 1 / MOST_MITRE) - 1
    axes += bends * (dots(axes, bends) * stretches[:, np.newaxis])[..., np.newaxis]
    sizes = np.full(len(axes), inputs.scale * (1.0 if inputs.profile else inputs.radius))
    if inputs.scaleByWidths and "widths" in curves:
        widths = numbers(curves, "widths", "curveVertex", "inputs.geometry")
        sizes = widths * inputs.scale * (1.0 if inputs.profile else 0.5)
    rings: Array = lines.places[:, np.newaxis] + outline @ (axes * sizes[:, np.newaxis, np.newaxis])
    return rings


def _surface(curves: Bundle, outline: Array, is_round: bool, inputs: Inputs) -> Bundle:
    lines, across = Polylines(curves), len(outline) - is_round
    check_size(4.0 * len(lines.indices) * across, "corners", "use fewer sides or points", 2**29)
    has_ring = np.ones(len(lines.indices), bool)
    has_ring[lines.lasts[lines.is_closed]] = False
    ring_of = np.cumsum(has_ring) - 1
    ring_of[~has_ring] = ring_of[lines.starts[lines.is_closed]]

    edges = np.flatnonzero(lines.following != np.arange(len(has_ring)))
    rows, columns = np.broadcast_arrays(
        edges[:, np.newaxis, np.newaxis] + (0, 0, 1, 1), np.arange(len(outline) - 1)[:, np.newaxis] + (0, 1, 1, 0)
    )
    around = np.append(0, np.cumsum(np.linalg.norm(np.diff(outline, axis=0), axis=1)))
    st = np.stack([(around / (around[-1] or 1))[columns.ravel()], lines.shares()[rows.ravel()]], axis=1)
    capped = np.flatnonzero(~lines.is_closed & is_round & inputs.caps)
    ends = np.concatenate([lines.starts[capped], lines.lasts[capped]])
    caps, turns = spread(np.full(len(ends), across))
    turns = np.where(caps < len(capped), across - 1 - turns, turns)
    flat = outline[:, ::2] - outline[:, ::2].min(axis=0)
    rows, columns = np.append(rows, ends[caps]), np.append(columns, turns)
    counts = ints(np.repeat([4, across], [len(edges) * (len(outline) - 1), len(ends)]))

    names = [name for name in data_names(curves) if name not in ("normals", "widths", "st")]
    names = [name for name in names if curves.domain(name) not in ("face", "corner")]
    domains = {name: {"curve": "face", "whole": "whole"}.get(curves.domain(name), "point") for name in names}
    carried = {
        name: curves.attribute(name, adapt(curves, name, "curveVertex").numpy() if domain == "point" else None)
        for name, domain in domains.items()
    }
    mesh = rebuilt(
        Bundle(carried, domains),
        {"point": np.flatnonzero(has_ring).repeat(across), "face": lines.owners[rows[running_starts(counts)[:-1]]]},
        points=floats(_rings(curves, lines, outline[:across], inputs)[has_ring].reshape(-1, 3)),
        faceVertexCounts=counts,
        faceVertexIndices=ints(ring_of[rows] * across + columns % across),
    )
    mesh = mesh.with_attribute("st", floats(np.vstack([st, flat[turns] / (flat.max() or 1)])), "corner")
    return with_normals(mesh, "corner", 65.0)
