"""Surfaces of revolution about the Y axis."""

import numpy as np

from treadle_nodes.library.curves.Circle import ring
from treadle_nodes.library.tables import floats, ints
from treadle_ogn import Bundle
from treadle_ogn.toolkit import Array


def turned(
    radii: Array, heights: Array, segments: int, center: Array, *, is_closed: bool, caps: bool = False
) -> Bundle:
    """An outline that rises on the outside, turned full circle. An end of no radius is one point."""
    places = ring(segments)[:-1] * radii[:, np.newaxis, np.newaxis]
    places[..., 1] = heights[:, np.newaxis]
    numbers, bands = np.arange(places.size // 3).reshape(-1, segments), len(radii) - (not is_closed)
    tips = [] if is_closed or not radii.any() else [end for end in (0, -1) if radii[end] == 0]
    numbers[tips] = numbers[tips, :1]
    rows, columns = np.broadcast_arrays(
        np.add.outer(np.arange(bands), (0, 0, 1, 1))[:, np.newaxis], np.add.outer(np.arange(segments), (0, 1, 1, 0))
    )
    quads = numbers[rows % len(radii), columns % segments].reshape(-1, 4)
    is_kept = quads != np.roll(quads, 1, axis=1)
    counts, indices = [is_kept.sum(axis=1)], [quads[is_kept]]
    st = [np.stack([columns / segments, rows / bands], axis=-1).reshape(-1, 4, 2)[is_kept]]
    for end, way in ((0, -1), (-1, 1)):
        if caps and end not in tips:
            counts.append([segments])
            indices.append(numbers[end, ::way])
            st.append(ring(segments)[:-1][::way, ::2] * (0.5, -0.5 * way) + 0.5)
    used, renumbered = np.unique(np.concatenate(indices), return_inverse=True)
    faces = {"faceVertexCounts": ints(np.concatenate(counts)), "faceVertexIndices": ints(renumbered)}
    points = floats(places.reshape(-1, 3)[used] + center)
    return Bundle({"points": points, **faces, "st": floats(np.concatenate(st))}, {"st": "corner"})
