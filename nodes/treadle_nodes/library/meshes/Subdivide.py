"""Catmull-Clark subdivision of faces, and its counterpart for curves, the cubic B-spline."""

import itertools
from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.meshes.patches import with_patch_changed
from treadle_nodes.library.tables import ints, ratios, spread
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    Mix,
    check_least,
    check_size,
    data_names,
    deleted,
    for_each_part,
    picked,
    rebuilt,
    topology_of,
    typed,
    with_changed,
    with_normals,
)

MOST_CORNERS = 2**27
Plan = tuple[dict[str, Any], dict[str, Any]]
"""Where the new elements come from, and their counts and indices. It lasts while the points move."""


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, levels=0)
    levels, numbers, has_creases = min(inputs.levels, 32), itertools.count(), []

    def patch(mesh: Bundle, held: Array) -> tuple[Bundle, Array]:
        topology, creases = topology_of(mesh), np.zeros(0, bool)
        check_size(topology.sizes["corner"] * 4.0**levels, "corners", "use fewer levels", MOST_CORNERS)
        if inputs.creaseAngle < 180:
            edges = Edges.of(mesh)
            creases = edges.sharper_than(mesh, inputs.creaseAngle)[edges.of_corner]
        has_creases.append(creases.any())
        has_corner_data = any(mesh.domain(name) == "corner" for name in data_names(mesh))
        settings = levels, inputs.smooth, has_corner_data
        sources, structure = context.cached(
            f"plan {next(numbers)}",
            (topology,),
            lambda: _plan_faces(mesh, creases, held, *settings),
            (*settings, creases.tobytes(), held.tobytes()),
        )
        return rebuilt(mesh, sources, **structure), held

    def faces(mesh: Bundle) -> Bundle:
        mesh = deleted(mesh, "face", topology_of(mesh).faces.counts.numpy() < 3)
        if not (is_picked := picked(mesh, inputs.selection, "face")).any():
            return mesh
        result = with_patch_changed(mesh.without("normals") if inputs.smooth else mesh, is_picked, patch)
        if not (inputs.smooth and "normals" in mesh):
            return result
        if has_creases[-1]:
            return with_normals(result, "corner", inputs.creaseAngle)
        return with_normals(result, "point" if is_picked.all() or mesh.domain("normals") == "point" else "corner")

    def curves(lines: Bundle) -> Bundle:
        check_size(topology_of(lines).sizes["curveVertex"] * 2.0**levels, "points", "use fewer levels", MOST_CORNERS)
        for _ in range(levels):
            lines = _halved(lines, inputs.smooth)
        return lines

    def both(part: Bundle) -> Bundle:
        return with_changed(with_changed(part, "face", faces), "curve", curves, inputs.selection)

    outputs.geometry = for_each_part(inputs.geometry, both, inputs.selection) if levels else inputs.geometry


def _plan_faces(mesh: Bundle, creases: Array, held: Array, levels: int, is_smooth: bool, has_corner_data: bool) -> Plan:
    faces = topology_of(mesh).faces
    counts, count, edges = faces.counts.numpy(), faces.point_count, Edges.of(mesh)
    creases = creases if len(creases) else np.zeros(len(edges.here), bool)
    points: list[Mix] = []
    corners: list[Mix] = []
    parents = np.arange(len(counts))
    for level in range(levels):
        own = np.arange(len(edges.here), dtype=np.int32)
        before = np.empty_like(own)
        before[edges.following] = own
        is_sharp = (edges.uses != 2) | creases[edges.corners] | (not is_smooth)
        points += [_with_middles(edges.here, edges.owners, count, counts)]
        points += [_refined(edges, is_sharp, held, count, len(counts), is_smooth)]
        corners += _refined_corners(edges, before, counts) if has_corner_data else []
        on_edges = count + len(counts) + edges.of_corner
        indices = ints(np.stack([edges.here, on_edges, count + edges.owners, on_edges[before]], axis=1).ravel())
        creases = np.stack([creases, creases & False, creases & False, creases[before]], axis=1).ravel()
        parents, count, counts = parents[edges.owners], count + len(counts) + len(edges), np.full(len(own), 4)
        if level + 1 < levels:
            edges = Edges(indices, np.add.outer(4 * own, ints((1, 2, 3, 0))).ravel(), own.repeat(4))
    structure = Bundle({"faceVertexCounts": typed(counts, wp.int32), "faceVertexIndices": indices})
    return {"point": points, "corner": corners, "face": parents}, dict(structure)


def _with_middles(members: Array, owners: Array, count: int, counts: Array) -> Mix:
    """The same elements, and then the mean of each face's."""
    same = np.arange(count)
    return Mix.of_terms(count + len(counts), (same, same, 1.0), (count + owners, members, 1 / counts[owners]))


def _refined_corners(edges: Edges, before: Array, counts: Array) -> list[Mix]:
    """Each corner becomes a quad: itself, half way ahead, the middle of its face, and half way behind."""
    own = np.arange(len(before), dtype=np.int32)
    middles, ends = len(own) + edges.owners, [(4 * own + 1, edges.following, 0.5), (4 * own + 3, before, 0.5)]
    firsts = [(4 * own, own, 1.0), (4 * own + 1, own, 0.5), (4 * own + 2, middles, 1.0), (4 * own + 3, own, 0.5)]
    return [_with_middles(own, edges.owners, len(own), counts), Mix.of_terms(4 * len(own), *firsts, *ends)]


def _refined(edges: Edges, is_sharp: Array, held: Array, count: int, face_count: int, is_smooth: bool) -> Mix:
    """From the points and the faces' middles, to those and then the edges' points."""
    ends, others, same = edges.ends.ravel(), edges.ends[:, ::-1].ravel(), np.arange(count + face_count)
    valences, sharp_edges = np.bincount(ends, minlength=count), np.bincount(ends, is_sharp.repeat(2), count)
    faces = np.bincount(edges.here, minlength=count)
    is_free, is_on_crease = (sharp_edges < 2) & (valences > 0), (sharp_edges == 2) & (faces > 1) & is_smooth
    is_free[held] = is_on_crease[held] = False
    pulls = np.where(is_free, ratios(np.ones(count), valences**2), 0.0)
    own = np.append(1 - pulls * (valences + faces) - is_on_crease / 4, np.ones(face_count))
    on_edges, is_blended = len(same) + np.arange(len(edges)).repeat(2), ~is_sharp[edges.of_corner]
    return Mix.of_terms(
        len(same) + len(edges),
        (same, same, own),
        (ends, others, pulls[ends] + (is_on_crease[ends] & is_sharp.repeat(2)) / 8),
        (edges.here, count + edges.owners, pulls[edges.here]),
        (on_edges, ends, np.where(is_sharp, 0.5, 0.25).repeat(2)),
        (len(same) + edges.of_corner[is_blended], count + edges.owners[is_blended], 0.25),
    )


def _halved(lines: Bundle, is_smooth: bool) -> Bundle:
    """Tips and forks stay where they are."""
    curves = topology_of(lines).curves
    count, indices, following = curves.point_count, curves.indices.numpy(), curves.following.numpy()
    has_edge = following != np.arange(len(indices))
    here, there, same = indices[has_edge], indices[following[has_edge]], np.arange(count)
    pulls = (np.bincount(np.append(here, there), minlength=count) == 2) * (is_smooth / 8)
    middles = count + np.arange(len(here))
    terms = [(same, same, 1 - 2 * pulls), (here, there, pulls[here]), (there, here, pulls[there])]
    vertices, is_middle = spread(1 + has_edge)
    ends = np.stack([vertices, vertices + is_middle], axis=1)
    sources: dict[str, Any] = {
        "point": Mix.of_terms(count + len(here), *terms, (middles, here, 0.5), (middles, there, 0.5)),
        "curveVertex": Mix.of_rows(ends, np.full(ends.shape, 0.5)),
        "curve": np.arange(len(curves)),
    }
    renumbered = ints(np.where(is_middle, count + np.cumsum(is_middle) - 1, indices[vertices]))
    counts = ints(np.maximum(2 * curves.counts.numpy() - 1, 0))
    return rebuilt(lines, sources, curveVertexCounts=counts, curveVertexIndices=renumbered)
