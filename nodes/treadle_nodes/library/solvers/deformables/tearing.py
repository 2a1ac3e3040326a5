"""Parting a mesh at the springs that have given way."""

import numpy as np

from treadle_nodes.library.solvers.deformables.fibre_layout import EDGE
from treadle_nodes.library.solvers.deformables.model import Model
from treadle_nodes.library.tables import dots, first_members, ints, ratios, sums
from treadle_ogn import Bundle
from treadle_ogn.toolkit import DOMAINS, Array, rebuilt, topology_of

LEAST_DAMAGE = 1.5
LEAST_OPENING = 0.1
"""A spring has torn once it is this far past its strength, and has also grown by this share."""


def whole_numbers(geometry: Bundle, name: str) -> Array | None:
    """`tears` tells apart points that are not to be joined. `tornFrom` is the point that each was at first."""
    if name not in geometry or geometry.domain(name) != "point":
        return None
    values = geometry[name].numpy()
    return np.asarray(values.clip(0)) if values.ndim == 1 and values.dtype.kind == "i" else None


def torn(geometry: Bundle, model: Model, extensions: Array, frailties: Array, is_held: Array) -> Bundle:
    """One end of each torn spring becomes two points, and the faces on the spring's side take the new one."""
    assert model.sheet
    damages, rest, count = extensions * frailties * (model.sheet.kinds == EDGE), model.rest, model.count
    broken = np.flatnonzero((damages > LEAST_DAMAGE) & (extensions > LEAST_OPENING * model.sheet.lengths))
    if not len(broken):
        return geometry
    topology, springs = topology_of(geometry), model.sheet.springs[broken[np.argsort(-damages[broken], kind="stable")]]
    corners, owners = topology.faces.indices.numpy(), topology.faces.owners.numpy()
    middles = ratios(sums(owners, rest[corners], len(topology.faces)), topology.faces.counts.numpy()[:, None])
    at, moves, is_spent = model.leaders[corners], np.zeros(len(corners), bool), is_held[:count].copy()
    for _ in range(2):
        worst = first_members(springs[:, 0], count)
        ways = (worst >= 0)[:, None] * (rest[np.append(springs[:, 1], 0)[worst]] - rest[:count])
        is_beyond = dots(middles[owners] - rest[at], ways[at]) > 0
        splits = ~is_spent & (np.bincount(at, is_beyond, count) > 0) & (np.bincount(at, ~is_beyond, count) > 0)
        moves, is_spent, springs = (
            moves | (is_beyond & splits[at]),
            is_spent | splits,
            springs[~splits[springs[:, 0]], ::-1],
        )
    if not moves.any():
        return geometry

    copied, which = np.unique(corners[moves], return_inverse=True)
    corners, sources = corners.copy(), np.append(np.arange(count), copied)
    corners[moves] = count + which
    tears, origins = whole_numbers(geometry, "tears"), whole_numbers(geometry, "tornFrom")
    tears = np.zeros(count, int) if tears is None else tears
    given = {
        "faceVertexCounts": topology.faces.counts,
        "faceVertexIndices": corners,
        "tears": ints(np.append(tears, tears.max() + 1 + np.unique(model.leaders[copied], return_inverse=True)[1])),
        "tornFrom": ints(sources if origins is None else origins[sources]),
    }
    if len(topology.curves):
        given |= {"curveVertexCounts": topology.curves.counts, "curveVertexIndices": topology.curves.indices}
    kept = {domain: np.arange(topology.sizes[domain]) for domain in DOMAINS if domain != "whole"}
    return rebuilt(geometry, kept | {"point": sources}, **given)
