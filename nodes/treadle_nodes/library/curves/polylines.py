"""Measurements along curves."""

import numpy as np

from treadle_nodes.library.tables import lengths, places_of, ratios, sums, units
from treadle_ogn import Bundle, GraphError
from treadle_ogn.toolkit import Array, topology_of


class Polylines:
    """A geometry's curves. `places`, `steps` to the next, and distances `along` the curve are for each vertex."""

    def __init__(self, geometry: Bundle, key: str = "inputs.geometry") -> None:
        curves = topology_of(geometry, key).curves
        self.counts, self.indices, self.owners = curves.counts.numpy(), curves.indices.numpy(), curves.owners.numpy()
        self.starts, self.following = curves.starts.numpy()[:-1], curves.following.numpy()
        self.places = places_of(geometry, key)[self.indices]
        if not np.isfinite(self.places).all():
            raise GraphError("a curve has a point that is not finite", hint="a Clean node removes those", key=key)
        self.steps = self.places[self.following] - self.places
        self.sizes = lengths(self.steps)
        self.totals = sums(self.owners, self.sizes, len(curves))
        self.running = np.cumsum(self.sizes) - self.sizes
        self.along = self.running - self.running[self.starts[self.owners]]
        self.lasts = self.starts + self.counts - 1
        self.is_closed = self.counts > 3
        long = np.flatnonzero(self.is_closed)
        self.is_closed[long] = self.indices[self.starts[long]] == self.indices[self.lasts[long]]

    def shares(self) -> Array:
        """How far along its curve each vertex is, from 0 to 1."""
        return ratios(self.along, self.totals[self.owners])

    def directions(self) -> tuple[Array, Array]:
        """Those in which the curve reaches and leaves each vertex. Doubled points are passed over."""
        vertices, has_length = np.arange(len(self.owners)), self.sizes > 0
        ahead = np.minimum.accumulate(np.where(has_length, vertices, len(vertices))[::-1])[::-1]
        behind = np.roll(np.maximum.accumulate(np.where(has_length, vertices, -1)), 1)
        behind[:1] = -1
        first, last, is_closed = (each[self.owners] for each in (self.starts, self.lasts, self.is_closed))
        before = np.where(behind >= first, behind, np.where(is_closed, behind[last], ahead))
        after = np.where(ahead <= last, ahead, np.where(is_closed, ahead[first], behind))
        is_still = (self.totals == 0)[self.owners, np.newaxis]
        forwards = units(self.steps)
        arriving, leaving = (np.where(is_still, (0, 1, 0), forwards.take(x, 0, mode="clip")) for x in (before, after))
        return arriving, leaving

    def tangents(self) -> Array:
        arriving, leaving = self.directions()
        middle = arriving + leaving
        return units(np.where(lengths(middle)[:, np.newaxis] > 1e-6, middle, leaving))
