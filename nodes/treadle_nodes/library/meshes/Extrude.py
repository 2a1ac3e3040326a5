"""Push faces out along their normals, with walls behind them."""

import numpy as np

import treadle as wp
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.tables import (
    first_members,
    floats,
    ints,
    launch,
    pieces_of,
    places_of,
    renumbered,
    sums,
    units,
)
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    check_finite,
    deleted,
    for_each_part,
    grouped,
    normals_of,
    numbers,
    picked,
    rebuilt,
    selected,
    topology_of,
    with_changed,
    with_normals,
)

FIRMNESS = 1e-4
"""Keeps a point from sliding where its faces leave it free to."""
MOST_STRETCH = 4.0


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "distance", "inset")
    outputs.geometry = for_each_part(
        inputs.geometry,
        lambda part: with_changed(part, "face", lambda mesh: _extruded(mesh, inputs)),
        inputs.selection,
        inputs.distanceAttribute,
    )


@wp.kernel
def _solve_steps(
    starts: wp.array[int], members: wp.array[int], normals: wp.array[wp.vec3], steps: wp.array[wp.vec3d]
) -> None:
    i = wp.tid()
    total, products = wp.vec3d(), wp.mat33d()
    for at in range(starts[i], starts[i + 1]):
        normal = wp.vec3d(normals[members[at]])
        total += normal
        products += wp.outer(normal, normal)
    firmness, first = wp.float64(FIRMNESS) * wp.float64(wp.max(starts[i + 1] - starts[i], 1)), wp.normalize(total)
    step = first + wp.inverse(products / firmness + wp.identity(3, wp.float64)) * (total - products * first) / firmness
    steps[i] = step / wp.max(wp.length(step) / wp.float64(MOST_STRETCH), 1.0)


def _offsets(keys: Array, normals: Array, rows: Array, count: int) -> Array:
    """For each key, the step that goes 1 along all of the normals in its `rows`, as nearly as one can."""
    (starts, order), steps = grouped(keys, count), np.empty((count, 3))
    launch(_solve_steps, count, starts, ints(rows[order]), floats(normals), steps)
    return steps


def _extruded(mesh: Bundle, inputs: Inputs) -> Bundle:
    faces, edges, places = topology_of(mesh).faces, Edges.of(mesh), places_of(mesh)
    counts, is_picked = faces.counts.numpy(), picked(mesh, inputs.selection, "face")
    corners, (first, second) = np.flatnonzero(is_picked[edges.owners]), edges.pairs
    is_inner = is_picked[edges.owners[first]] & is_picked[edges.owners[second]] & (not inputs.individual)
    is_inner &= edges.here[first] == edges.there[second]
    first, second = first[is_inner], second[is_inner]
    # Corners that meet across an inner edge share their new point.
    fans = pieces_of(len(edges.here), np.append(first, second), edges.following[np.append(second, first)])
    raised, is_rim = np.zeros(len(fans), np.int32), is_picked[edges.owners]
    raised[corners] = renumbered(fans[corners])[1]
    is_rim[first] = is_rim[second] = False
    count, rim = int(raised[corners].max(initial=-1)) + 1, np.flatnonzero(is_rim)
    origins, ahead = edges.here[corners[first_members(raised[corners], count)]], edges.following[rim]

    normals = normals_of(mesh, "face").numpy()
    distances = np.full(count, inputs.distance)
    if inputs.distanceAttribute:
        scales = numbers(mesh, inputs.distanceAttribute, "corner", "inputs.distanceAttribute")
        distances *= sums(raised[corners], scales[corners], count) / np.bincount(raised[corners], minlength=count)
    moved = _offsets(raised[corners], normals, edges.owners[corners], count) * distances[:, np.newaxis]
    moved += places.take(origins, axis=0)
    if inputs.inset:
        inwards = units(np.cross(normals[edges.owners[rim]], places[edges.there[rim]] - places[edges.here[rim]]))
        moved += inputs.inset * _offsets(raised[np.append(rim, ahead)], inwards, np.tile(np.arange(len(rim)), 2), count)

    raised += len(places)
    backs = np.flatnonzero(is_picked & inputs.keepBack)
    back_corners = faces.reversal.numpy()[corners if inputs.keepBack else corners[:0]]
    walls = np.stack([edges.here[rim], edges.there[rim], raised[ahead], raised[rim]], axis=1).ravel()
    fronts = np.where(is_picked[edges.owners], raised, edges.here)
    sources = {
        "point": np.append(np.arange(len(places)), origins),
        "face": np.concatenate([np.arange(len(counts)), edges.owners[rim], backs]),
        "corner": np.concatenate([np.arange(len(fronts)), np.stack([rim, ahead, ahead, rim], 1).ravel(), back_corners]),
    }
    indices = ints(np.concatenate([fronts, walls, edges.here[back_corners]]))
    result = rebuilt(
        mesh.without("normals", "extrudeFront", "extrudeSide"),
        sources,
        points=floats(np.vstack([places, moved])),
        faceVertexCounts=ints(np.concatenate([counts, np.full(len(rim), 4), counts[backs]])),
        faceVertexIndices=indices,
    )
    kinds = np.concatenate([is_picked, np.full(len(rim), 2), np.zeros(len(backs))])
    groups = {"extrudeFront": kinds == 1, "extrudeSide": kinds == 2}
    result = result.with_attributes(groups, dict.fromkeys(groups, "face"))
    result = deleted(result, "point", np.bincount(indices, minlength=len(places) + count) == 0)
    if inputs.keepBack and inputs.distance < 0 and is_picked.all():  # It would be a solid that is inside out.
        result = selected(result, {"corner": topology_of(result).faces.reversal.numpy()})
    return with_normals(result, "corner", 40.0)
