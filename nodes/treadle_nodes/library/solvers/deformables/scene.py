"""Everything that a sheet can touch, as one list of points: its own, and then the collider's."""

import math

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_nodes.library.solvers.deformables.material import upload
from treadle_nodes.library.solvers.deformables.pairs import (
    FACE_AND_POINT,
    POINT_AND_FACE,
    TWO_EDGES,
    Margins,
    Pairs,
    Parts,
    Search,
)
from treadle_nodes.library.solvers.deformables.sharpness import sharp_points
from treadle_nodes.library.solvers.deformables.sheet import LAYER_GAP, Indices, Reals, Sheet, edges_of
from treadle_ogn import Context

# These are in the lengths of a point's edges.
OWN_REACH = 0.3
COLLIDER_REACH = 0.3
SWEEP = 1.0
SAG = 0.6
"""In thicknesses: how far a smooth collider may rise between the cloth's points."""


@wp.kernel
def _move_collider(
    first: int, starts: wp.array[wp.vec3], velocities: wp.array[wp.vec3], elapsed: float, places: wp.array[wp.vec3]
):
    i = first + wp.tid()
    places[i] = starts[i] + elapsed * velocities[i]


class Shape:
    """A mesh's points, edges and triangles in trees, which are made for one pose and then only refitted."""

    def __init__(self, points: Indices, edges: Indices, triangles: Indices, pose: wp.array) -> None:
        self.points, self.edges, self.faces = (
            Parts(upload(each, wp.vec3i, pose.device), pose)
            for each in (points[:, None].repeat(3, axis=1), edges[:, [0, 1, 1]], triangles)
        )


class Scene:
    """`starts`, from `origin`, and `velocities` hold all the points. Lists of pairs are kept up as `places` moves."""

    def __init__(self, sheet: Sheet, starts: Reals, velocities: Reals, context: Context) -> None:
        self._sheet, self._context, device = sheet, context, context.device
        origin = starts[: sheet.count].mean(axis=0)
        self.origin = wp.vec3(*origin)
        self.starts, self.places, self._earlier = (upload(starts - origin, wp.vec3, device) for _ in range(3))
        self.velocities = upload(velocities, wp.vec3, device)
        self._collider_moves = bool(velocities[sheet.count :].any())
        self._is_leader = sheet.leaders == np.arange(sheet.count)
        self._rest, self._rest_normals, self.shape = context.cached("shape", [sheet], self._make_shape)
        self.lists: list[Pairs] = []
        self.ways_back: NDArray[np.float32] | None = None
        """While any of the sheet has been forced through a surface, how each point would have to move to undo that."""
        self.spread = 0.0
        """How much the sheet's velocities differed from their mean, at the last search."""

    def _make_shape(self) -> tuple[wp.array, wp.array, Shape]:
        sheet = self._sheet
        rest, normals = (upload(each, wp.vec3, self._context.device) for each in (sheet.rest, sheet.normals))
        return rest, normals, Shape(np.flatnonzero(self._is_leader), sheet.edges, sheet.triangles, rest)

    def add_self_contact(self, thickness: Reals) -> None:
        own, sizes = self.shape, self._sheet.sizes
        searches = [
            Search(POINT_AND_FACE, own.points.indices, own.faces),
            Search(TWO_EDGES, own.edges.indices, own.edges),
        ]
        margins = self._margins(np.minimum(thickness, LAYER_GAP * sizes) / 2, OWN_REACH * sizes, 2 * OWN_REACH * sizes)
        self.lists.append(Pairs(searches, own.points, margins, self._rest, self._rest_normals, self._context))

    def add_collider(self, indices: wp.array, pose: NDArray[np.float32], thickness: Reals) -> None:
        """`pose` is the collider's points in the world, as the step begins."""
        context, first, own = self._context, self._sheet.count, self.shape

        def make_parts() -> tuple[Indices, Indices, Indices]:
            triangles = indices.numpy().reshape(-1, 3).astype(np.int64) + first
            return np.unique(triangles), edges_of(triangles), triangles

        def make_shape() -> Shape:
            return Shape(*parts, upload(np.concatenate([self._sheet.rest, pose]), wp.vec3, context.device))

        parts = context.cached("collider's parts", [indices], make_parts, first)
        other = context.cached("collider's shape", [parts], make_shape, pose.tobytes())
        searches = [Search(POINT_AND_FACE, own.points.indices, other.faces, True)]
        span, depth = self._sheet.longest_edges.max(), SAG * thickness.min()
        sharp = sharp_points(other.faces.indices, self.places, float(span), float(depth), context)
        if sharp.numpy().any():
            searches.append(Search(FACE_AND_POINT, own.faces.indices, other.points))
            searches.append(Search(TWO_EDGES, own.edges.indices, other.edges))
        spare = np.maximum(COLLIDER_REACH * self._sheet.sizes, 0.5 * thickness)
        margins = self._margins(thickness, thickness + spare, 0.6 * thickness + spare)
        self.lists.append(Pairs(searches, other.faces, margins, self._rest, None, context, sharp))

    def _margins(self, gaps: Reals, reaches: Reals, leeways: Reals) -> Margins:
        others = (0, len(self.places) - self._sheet.count)
        padded = [np.pad(each, others) for each in (gaps, reaches, reaches + 0.45 * self._sheet.longest_edges)]
        leeways = np.where(self._is_leader, leeways, np.inf)
        return Margins(*(upload(each, wp.float32, self._context.device) for each in (*padded, leeways)))

    def look_ahead(self, now: float, seconds: float, end: float) -> None:
        """Bring the collider to `now`, and see that the lists hold every pair that could touch in some seconds more."""
        count = self._sheet.count
        if self.ways_back is not None:  # A new pair takes its sides from the earlier places.
            ways = np.pad(self.ways_back, ((0, len(self.places) - count), (0, 0)))
            self._earlier.assign(self._earlier.numpy() + ways)
        if self._collider_moves:
            self._context.run(
                _move_collider, len(self.places) - count, count, self.starts, self.velocities, now, self.places
            )
        for pairs in self.lists:
            if not pairs.lasts(self.places, self.velocities, now, seconds):
                velocities = self.velocities[:count].numpy()
                spread = self.spread = math.sqrt(velocities.T.copy().var(axis=1).sum()) + 1e-30
                # A longer search finds more pairs, so it is for little longer than the last one held.
                span = min(SWEEP * self._sheet.sizes.mean() / spread, 1.5 * (now - pairs.begun), end)
                span = min(seconds * max(round(span / seconds), 2), end - now)
                pairs.renew(self._earlier, self.places, self.velocities, wp.vec3(*velocities.mean(axis=0)), now, span)
        wp.copy(self._earlier, self.places)
