"""Catmull-Clark subdivision of faces, and its counterpart for curves, the cubic B-spline."""

import itertools
from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.operands import Array
from treadle_nodes.library.rebuilding import Mix, Source, for_each_part, rebuilt, with_changed, with_normals
from treadle_nodes.library.tables import ints, ratios, spread
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import check_least, check_size, deleted, topology_of, typed

MOST_CORNERS = 2**27
Plan = tuple[dict[str, Source], dict[str, Any]]
"""Where the new elements come from, and their counts and indices. It lasts while the points move."""


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_least(inputs, levels=0)
    levels, numbers = min(inputs.levels, 32), itertools.count()

    def faces(mesh: Bundle) -> Bundle:
        mesh = deleted(mesh, "face", topology_of(mesh).faces.counts.numpy() < 3)
        topology, creases = topology_of(mesh), np.zeros(0, bool)
        check_size(topology.sizes["corner"] * 4.0**levels, "corners", "use fewer levels", MOST_CORNERS)
        if inputs.creaseAngle < 180:
            edges = Edges.of(mesh)
            creases = edges.sharper_than(mesh, inputs.creaseAngle)[edges.of_corner]
        settings = levels, inputs.smooth, creases.tobytes()
        sources, structure = context.cached(
            f"plan {next(numbers)}", (topology,), lambda: _plan_faces(mesh, creases, levels, inputs.smooth), settings
        )
        result = rebuilt(mesh.without("normals") if inputs.smooth else mesh, sources, **structure)
        if inputs.smooth and "normals" in mesh:
            return with_normals(result, "corner", inputs.creaseAngle) if creases.any() else with_normals(result)
        return result

    def curves(lines: Bundle) -> Bundle:
        check_size(topology_of(lines).sizes["curveVertex"] * 2.0**levels, "points", "use fewer levels", MOST_CORNERS)
        for _ in range(levels):
            lines = _halved(lines, inputs.smooth)
        return lines

    def both(part: Bundle) -> Bundle:
        return with_changed(with_changed(part, "face", faces), "curve", curves)

    outputs.geometry = for_each_part(inputs.geometry, both) if levels else inputs.geometry


def _plan_faces(mesh: Bundle, creases: Array, levels: int, is_smooth: bool) -> Plan:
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
        points += [_refined(edges, is_sharp, count, len(counts), is_smooth)]
        middles, ends = len(own) + edges.owners, [(4 * own + 1, edges.following, 0.5), (4 * own + 3, before, 0.5)]
        firsts = [(4 * own, own, 1.0), (4 * own + 1, own, 0.5), (4 * own + 2, middles, 1.0), (4 * own + 3, own, 0.5)]
        corners += [_with_middles(own, edges.owners, len(own), counts), Mix.of_terms(4 * len(own), *firsts, *ends)]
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


def _refined(edges: Edges, is_sharp: Array, count: int, face_count: int, is_smooth: bool) -> Mix:
    """From the points and the faces' middles, to those and then the edges' points."""
    ends, others, same = edges.ends.ravel(), edges.ends[:, ::-1].ravel(), np.arange(count + face_count)
    valences, sharp_edges = np.bincount(ends, minlength=count), np.bincount(ends, is_sharp.repeat(2), count)
    faces = np.bincount(edges.here, minlength=count)
    is_free, is_on_crease = (sharp_edges < 2) & (valences > 0), (sharp_edges == 2) & (faces > 1) & is_smooth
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
    sources: dict[str, Source] = {
        "point": Mix.of_terms(count + len(here), *terms, (middles, here, 0.5), (middles, there, 0.5)),
        "curveVertex": Mix.of_rows(ends, np.full(ends.shape, 0.5)),
        "curve": np.arange(len(curves)),
    }
    renumbered = ints(np.where(is_middle, count + np.cumsum(is_middle) - 1, indices[vertices]))
    counts = ints(np.maximum(2 * curves.counts.numpy() - 1, 0))
    return rebuilt(lines, sources, curveVertexCounts=counts, curveVertexIndices=renumbered)
