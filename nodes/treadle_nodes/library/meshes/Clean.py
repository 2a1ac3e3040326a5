"""Remove what is broken or unused, and make faces agree."""

import numpy as np

from treadle_nodes.library.edges import Edges
from treadle_nodes.library.meshes.cleaning import without_repeats
from treadle_nodes.library.tables import are_outvoted, dots, lengths, places_of, sums
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import Array, deleted, for_each_part, picked, selected, topology_of, triangles_of, with_normals

_MAY_GO = " may go"
"""Marks the selected points, which must stay so when the faces that picked them are gone."""


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.geometry = for_each_part(inputs.geometry, lambda part: _cleaned(part, inputs), inputs.selection)


def _cleaned(part: Bundle, inputs: Inputs) -> Bundle:
    has_chains, selection = any(map(len, topology_of(part).chains)), inputs.selection
    part = part.with_attribute(_MAY_GO, picked(part, selection, "point"))
    part = deleted(part, "point", part[_MAY_GO].numpy() & ~np.isfinite(places_of(part).sum(axis=1)))
    if inputs.degenerate:
        part = without_repeats(part, selection)
        part = deleted(part, "face", picked(part, selection, "face") & _is_flat(part), keep_points=True)
    if inputs.duplicates:
        part = deleted(part, "face", picked(part, selection, "face") & _is_duplicate(part), keep_points=True)
    if inputs.unused and has_chains:
        uses = sum(np.diff(chains.point_vertices.starts.numpy()) for chains in topology_of(part).chains)
        part = deleted(part, "point", part[_MAY_GO].numpy() & np.equal(uses, 0))
    part = part.without(_MAY_GO)
    return _oriented(part, picked(part, selection, "face")) if inputs.orient else part


def _is_flat(part: Bundle) -> Array:
    triangles = triangles_of(part)
    a, b, c = places_of(part)[triangles.points.numpy().T]
    has_area = lengths(np.cross(b - a, c - a)) > 1e-9 * (dots(b - a, b - a) + dots(c - a, c - a))
    return np.equal(sums(triangles.faces.numpy(), has_area, len(topology_of(part).faces)), 0)


def _is_duplicate(part: Bundle) -> Array:
    """Whether an earlier face has the same points."""
    faces = topology_of(part).faces
    counts, is_duplicate = faces.counts.numpy(), np.ones(len(faces), bool)
    for size in np.unique(counts):
        alike = np.flatnonzero(counts == size)
        rows = np.sort(faces.indices.numpy()[np.add.outer(faces.starts.numpy()[alike], np.arange(size))], axis=1)
        is_duplicate[alike[np.unique(rows, axis=0, return_index=True)[1]]] = False
    return is_duplicate


def _oriented(part: Bundle, may_turn: Array) -> Bundle:
    faces, edges = topology_of(part).faces, Edges.of(part)
    count, (first, second) = len(faces), edges.pairs
    one, other, clash = edges.owners[first], edges.owners[second], edges.here[first] == edges.here[second]
    is_turned = may_turn & are_outvoted(count, one, other, clash)
    if not is_turned.any():
        return part
    corners = np.where(is_turned[edges.owners], faces.reversal.numpy(), np.arange(len(edges.here)))
    part = selected(part, {"corner": corners})
    return with_normals(part, "corner") if "normals" in part else part
