"""Changing some faces of a mesh, so that the others stay joined to them."""

from collections.abc import Callable

import numpy as np

from treadle_nodes.library.edges import Edges
from treadle_nodes.library.tables import ints, lengths, places_of, ratios, spread
from treadle_ogn import Bundle
from treadle_ogn.toolkit import Array, Mix, deleted, grouped, rebuilt, rejoined, selected, topology_of

Change = Callable[[Bundle, Array], tuple[Bundle, Array]]
"""From faces, and the points of theirs that must stay put, to new faces and the new numbers of those points.

An open edge between two such points may only be split.
"""


def with_patch_changed(mesh: Bundle, is_picked: Array, change: Change) -> Bundle:
    """The faces that are not picked come first, with a new corner wherever an edge that they share was split."""
    if is_picked.all():
        return change(mesh, np.zeros(0, np.int32))[0]
    if not is_picked.any():
        return mesh
    edges, bare = Edges.of(mesh), mesh.with_components((), {})
    is_inside, count = is_picked[edges.owners], topology_of(mesh).point_count
    in_patch, in_rest = (np.bincount(edges.here[side], minlength=count) > 0 for side in (is_inside, ~is_inside))
    is_kept = in_rest | ~in_patch
    kept, count = np.cumsum(is_kept) - 1, int(is_kept.sum())
    held = kept[in_patch & in_rest]
    patch, numbers = change(deleted(bare, "face", ~is_picked), np.flatnonzero(in_rest[in_patch]))
    whole = rejoined(patch, deleted(bare, "face", is_picked), rest_first=True)
    places = np.arange(topology_of(whole).point_count)
    places[count + numbers] = held

    first, second = (each[is_inside[edges.pairs[0]] != is_inside[edges.pairs[1]]] for each in edges.pairs)
    inner, outer = np.where(is_inside[first], first, second), np.where(is_inside[first], second, first)
    firsts, sizes, between = _splits(patch, places[count:], count, kept[edges.here[inner]], kept[edges.there[inner]])
    rims = np.cumsum(~is_inside)[outer] - 1
    whole = _with_corners(whole, places, rims, firsts, sizes, between + count, edges.here[inner] != edges.here[outer])
    is_used = np.bincount(whole["faceVertexIndices"].numpy(), minlength=len(places)) > 0
    return selected(whole, {"point": np.flatnonzero(is_used)}).with_components(mesh.instances, mesh.volumes)


def _splits(patch: Bundle, places: Array, count: int, here: Array, there: Array) -> tuple[Array, Array, Array]:
    """For each old edge, where its run of the new points along it starts and how long that is; and those runs.

    `places` is below `count` for the patch's points that were held, and then gives their old numbers.
    """
    edges = Edges.of(patch)
    tails, heads = (each[edges.uses[edges.of_corner] == 1] for each in (edges.here, edges.there))
    onward = np.full(len(places), -1)
    onward[tails] = heads
    starts, at = places[tails[places[tails] < count]], heads[places[tails] < count]
    walks, ends, steps = np.arange(len(at)), np.full(len(at), -1), [np.zeros((2, 0), int)]
    while len(at) and len(steps) <= len(tails):  # All the walks along open edges take a step together.
        has_arrived = places[at] < count
        ends[walks[has_arrived]] = places[at[has_arrived]]
        steps.append(np.stack([walks, at])[:, ~has_arrived])
        walks, at = steps[-1][0], onward[steps[-1][1]]
        walks, at = walks[at >= 0], at[at >= 0]
    owners, points = np.hstack(steps)
    firsts, order = grouped(owners, len(starts) + 1)
    by_ends = {pair: walk for walk, pair in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))}
    found = ints([by_ends.get(pair, len(starts)) for pair in zip(here.tolist(), there.tolist(), strict=True)])
    return firsts[found], np.diff(firsts)[found], points[order]


def _with_corners(
    mesh: Bundle, places: Array, after: Array, firsts: Array, sizes: Array, points: Array, is_backwards: Array
) -> Bundle:
    """With each point replaced by its place, and a run of `points` put in `after` each of some corners."""
    topology = topology_of(mesh)
    faces, (runs, steps) = topology.faces, spread(sizes)
    old, following, added = faces.indices.numpy(), faces.following.numpy(), np.zeros(len(faces.indices), int)
    added[after] = sizes
    corners = np.arange(len(old)).repeat(1 + added)
    new = (np.cumsum(1 + added) - added)[after[runs]] + steps
    indices, shares = places[old[corners]], np.zeros(len(corners))
    indices[new] = points[firsts[runs] + np.where(is_backwards[runs], sizes[runs] - 1 - steps, steps)]
    start, middle, end = places_of(mesh)[[old[corners[new]], indices[new], old[following[corners[new]]]]]
    shares[new] = ratios(lengths(middle - start), lengths(end - start))
    mix = Mix.of_rows(np.stack([corners, following[corners]], axis=1), np.stack([1 - shares, shares], axis=1))
    sources: dict[str, Array | Mix] = {
        "point": np.arange(topology.point_count),
        "face": np.arange(len(faces)),
        "corner": mix,
    }
    counts = np.bincount(faces.owners.numpy()[corners], minlength=len(faces))
    return rebuilt(mesh, sources, faceVertexCounts=ints(counts), faceVertexIndices=ints(indices))
