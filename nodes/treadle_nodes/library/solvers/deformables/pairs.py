"""Finding the points and faces, and the edges, that might touch soon.

Every point is expected to keep its velocity. A list holds the pairs that would then come within their points' `reaches`
of each other, so it misses none until some point strays that far from its expected path.
"""

import math
from typing import NamedTuple, cast

import treadle as wp
from treadle_ogn import Context, GraphError

POINT_AND_FACE = 0
FACE_AND_POINT = 1
TWO_EDGES = 2
EDGE_GAP = 0.6
"""Edges, and a collider's corners, keep this share of the gap. So on a smooth surface only points touch."""
MOST_FOUND = 2**27


@wp.func
def along_edge(point: wp.vec3, edge: wp.vec3):
    return wp.clamp(wp.dot(point, edge) / (wp.length_sq(edge) + 1.0e-30), 0.0, 1.0)


@wp.func
def closest_weights(b: wp.vec3, c: wp.vec3, d: wp.vec3, are_edges: bool):
    """Weights of a pair's four points, whose sum is the shortest way between its two parts. The first point is at 0."""
    weights = wp.vec4()
    if are_edges:
        at = wp.closest_point_edge_edge(wp.vec3(), b, c, d, 1.0e-20)
        weights = wp.vec4(1.0 - at.x, at.x, at.y - 1.0, -at.y)
    else:
        one, other = c - b, d - b
        normal = wp.cross(one, other)
        scale = 1.0 / (wp.length_sq(normal) + 1.0e-36)
        u, v = wp.dot(wp.cross(other, b), normal) * scale, wp.dot(wp.cross(b, one), normal) * scale
        if not (u > 0.0 and v > 0.0 and u + v < 1.0):
            r, s, t = along_edge(-b, one), along_edge(-b, other), along_edge(-c, d - c)
            to_r, to_s, to_t = wp.length_sq(b + r * one), wp.length_sq(b + s * other), wp.length_sq(c + t * (d - c))
            u, v = wp.where(to_r < to_s, r, 0.0), wp.where(to_r < to_s, 0.0, s)
            if to_t < wp.min(to_r, to_s):
                u, v = 1.0 - t, t
        weights = wp.vec4(1.0, u + v - 1.0, -u, -v)
    return weights


@wp.func
def way_between(places: wp.array[wp.vec3], pair: wp.vec4i, are_edges: bool):
    b, c, d = places[pair.y] - places[pair.x], places[pair.z] - places[pair.x], places[pair.w] - places[pair.x]
    weights = closest_weights(b, c, d, are_edges)
    return weights.y * b + weights.z * c + weights.w * d


@wp.func
def pair_of(own: wp.vec3i, other: wp.vec3i, kind: int):
    """A point and then a face's corners, or two edges' ends."""
    pair = wp.vec4i(own.x, own.y, other.x, other.y)
    if kind == POINT_AND_FACE:
        pair = wp.vec4i(own.x, other.x, other.y, other.z)
    elif kind == FACE_AND_POINT:
        pair = wp.vec4i(other.x, own.x, own.y, own.z)
    return pair


@wp.func
def swept_box(part: wp.vec3i, places: wp.array[wp.vec3], travels: wp.array[wp.vec3], reaches: wp.array[float]):
    low, high = wp.vec3(wp.INF), wp.vec3(-wp.INF)
    for k in range(3):
        start, reach = places[part[k]], wp.vec3(reaches[part[k]])
        end = start + travels[part[k]]
        low, high = wp.min(low, wp.min(start, end) - reach), wp.max(high, wp.max(start, end) + reach)
    return low, high


@wp.func
def is_exposed(part: wp.vec3i, exposed: wp.array[int]):
    return exposed[part.x] + exposed[part.y] + exposed[part.z] > 0


@wp.kernel
def _expect(velocities: wp.array[wp.vec3], drift: wp.vec3, seconds: float, travels: wp.array[wp.vec3]):
    i = wp.tid()
    travels[i] = seconds * (velocities[i] - drift)


@wp.kernel
def _box_parts(
    parts: wp.array[wp.vec3i],
    places: wp.array[wp.vec3],
    travels: wp.array[wp.vec3],
    reaches: wp.array[float],
    exposed: wp.array[int],
    lowers: wp.array[wp.vec3],
    uppers: wp.array[wp.vec3],
):
    i = wp.tid()
    low, high = swept_box(parts[i], places, travels, reaches)
    if not is_exposed(parts[i], exposed):
        low = wp.vec3(wp.NAN)  # So it is never found.
    lowers[i], uppers[i] = low, high


@wp.kernel
def _expose_to_self(
    tree: wp.uint64,
    points: wp.array[wp.vec3i],
    places: wp.array[wp.vec3],
    travels: wp.array[wp.vec3],
    radii: wp.array[float],
    rest: wp.array[wp.vec3],
    rest_normals: wp.array[wp.vec3],
    exposed: wp.array[int],
):
    """Mark the points that come near any but their neighbours on an unfolded sheet."""
    i = wp.tid()
    place, travel, radius, home, normal = places[i], travels[i], radii[i], rest[i], rest_normals[i]
    is_near = int(0)
    low, high = wp.min(place, place + travel) - wp.vec3(radius), wp.max(place, place + travel) + wp.vec3(radius)
    for found in wp.bvh_query_aabb(tree, low, high):
        j = points[found].x
        apart, closing, at_rest = places[j] - place, travel - travels[j], rest[j] - home
        least_sq, rest_sq = wp.length_sq(apart - along_edge(apart, closing) * closing), wp.length_sq(at_rest)
        rise, reach = wp.dot(at_rest, normal), radius + radii[j]
        if j != i and least_sq < reach * reach and (least_sq <= 0.45 * rest_sq or rise * rise >= 0.01 * rest_sq):
            is_near = 1
            break
    exposed[i] = is_near


@wp.kernel
def _expose_to_faces(
    tree: wp.uint64,
    places: wp.array[wp.vec3],
    travels: wp.array[wp.vec3],
    radii: wp.array[float],
    exposed: wp.array[int],
):
    i = wp.tid()
    place, end, radius, face = places[i], places[i] + travels[i], wp.vec3(radii[i]), int(0)
    query = wp.bvh_query_aabb(tree, wp.min(place, end) - radius, wp.max(place, end) + radius)
    exposed[i] = int(wp.bvh_query_next(query, face))


@wp.kernel(repeatable=False)
def _search(
    tree: wp.uint64,
    own_parts: wp.array[wp.vec3i],
    other_parts: wp.array[wp.vec3i],
    kind: int,
    places: wp.array[wp.vec3],
    travels: wp.array[wp.vec3],
    reaches: wp.array[float],
    exposed: wp.array[int],
    counts: wp.array[int],
    found: wp.array2d[int],
):
    """List the parts whose boxes meet each of our own, but for those that share a point with it."""
    i = wp.tid()
    own, count = own_parts[i], int(0)
    if is_exposed(own, exposed):
        low, high = swept_box(own, places, travels, reaches)
        for j in wp.bvh_query_aabb(tree, low, high):
            other = other_parts[j]
            is_joined = own.x == other.x or own.x == other.y or own.x == other.z or own.y == other.x or own.y == other.y
            if not is_joined and (kind != TWO_EDGES or own.x < other.x):
                if count < found.shape[0]:
                    found[count, i] = j
                count += 1
    counts[i] = count


@wp.kernel(repeatable=False)
def _sift(
    own_parts: wp.array[wp.vec3i],
    other_parts: wp.array[wp.vec3i],
    kind: int,
    places: wp.array[wp.vec3],
    travels: wp.array[wp.vec3],
    reaches: wp.array[float],
    counts: wp.array[int],
    found: wp.array2d[int],
):
    """Drop the pairs that one plane keeps apart all the while."""
    i = wp.tid()
    own, kept, are_edges = own_parts[i], int(0), kind == TWO_EDGES
    for k in range(counts[i]):
        j = found[k, i]
        pair = pair_of(own, other_parts[j], kind)
        origin, travel = places[pair.x], travels[pair.x]
        b, c, d = places[pair.y] - origin, places[pair.z] - origin, places[pair.w] - origin
        weights = closest_weights(b, c, d, are_edges)
        way = weights.y * b + weights.z * c + weights.w * d
        normal = wp.normalize(way)
        end_b, end_c = wp.dot(normal, b + travels[pair.y] - travel), wp.dot(normal, c + travels[pair.z] - travel)
        end = wp.max(end_c, wp.dot(normal, d + travels[pair.w] - travel))
        later = wp.where(are_edges, wp.min(end_b, 0.0) - end, -wp.max(end, end_b))
        if wp.min(wp.length(way), later) < reaches[pair.x] + reaches[pair.w]:
            found[kept, i] = j
            kept += 1
    counts[i] = kept


@wp.kernel(repeatable=False)
def _list_pairs(
    own_parts: wp.array[wp.vec3i],
    other_parts: wp.array[wp.vec3i],
    kind: int,
    found: wp.array2d[int],
    counts: wp.array[int],
    ends: wp.array[int],
    first: int,
    pairs: wp.array[wp.vec4i],
):
    i = wp.tid()
    for k in range(counts[i]):
        pairs[first + ends[i] - counts[i] + k] = pair_of(own_parts[i], other_parts[found[k, i]], kind)


@wp.kernel
def _gap_pairs(
    pairs: wp.array[wp.vec4i],
    first_edges: int,
    rest: wp.array[wp.vec3],
    earlier: wp.array[wp.vec3],
    point_gaps: wp.array[float],
    gaps: wp.array[float],
    planes: wp.array[wp.vec4],
):
    """Give each pair its gap, which is less if it is close in the rest shape, and its plane as last measured."""
    i = wp.tid()
    pair = pairs[i]
    gap = (point_gaps[pair.x] + point_gaps[pair.w]) * wp.where(i >= first_edges or pair.x >= len(rest), EDGE_GAP, 1.0)
    if wp.max(pair.x, pair.w) < len(rest):
        gap = wp.clamp(0.5 * wp.length(way_between(rest, pair, i >= first_edges)), 0.1 * gap, gap)
    way = way_between(earlier, pair, i >= first_edges)
    normal = wp.normalize(way)
    gaps[i], planes[i] = gap, wp.vec4(normal.x, normal.y, normal.z, wp.length(way))


@wp.kernel
def _find_strays(
    starts: wp.array[wp.vec3],
    expected: wp.array[wp.vec3],
    elapsed: float,
    places: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    seconds: float,
    leeways: wp.array[float],
    strays: wp.array[int],
):
    i = wp.tid()
    error = places[i] + seconds * velocities[i] - (starts[i] + (elapsed + seconds) * expected[i])
    wp.atomic_max(strays, 0, int(wp.length(error) > leeways[i]))


class Parts:
    """Points, edges or triangles, each as three indices of which the last may repeat, in a tree made for one pose."""

    def __init__(self, indices: wp.array, pose: wp.array) -> None:
        self.indices, self._pose, self._tree = indices, pose, cast(wp.Bvh | None, None)

    def tree_over(self, places: wp.array, travels: wp.array, reaches: wp.array, exposed: wp.array) -> int:
        if not self._tree:
            self._boxes = [wp.zeros(len(self.indices), dtype=wp.vec3, device=places.device) for _ in range(2)]
            self._box(self._pose, wp.zeros_like(places), wp.zeros_like(reaches), wp.ones_like(exposed))
            self._tree = wp.Bvh(*self._boxes)
        self._box(places, travels, reaches, exposed)
        self._tree.refit()
        return self._tree.id

    def _box(self, *motion: wp.array) -> None:
        wp.launch(_box_parts, len(self.indices), [self.indices, *motion, *self._boxes], device=self.indices.device)


class Search(NamedTuple):
    kind: int
    own: wp.array
    others: Parts
    is_screen: bool = False
    """Whether it is of the very tree that screened the points."""


class Margins(NamedTuple):
    """For each point: its share of a pair's gap and reach; that plus its faces' extent; how far it may stray."""

    gaps: wp.array
    reaches: wp.array
    radii: wp.array
    leeways: wp.array


class Pairs:
    """The pairs of some searches, of which that for edges is last. `slots` holds each one's contact, or -1.

    Only points that come near a part of the `screen` are searched from. With `rest_normals`, that is their own sheet's.
    """

    def __init__(
        self,
        searches: list[Search],
        screen: Parts,
        margins: Margins,
        rest: wp.array,
        rest_normals: wp.array | None,
        context: Context,
        sharp: wp.array | None = None,
    ) -> None:
        self._searches, self._screen, self._rest, self._rest_normals = searches, screen, rest, rest_normals
        self._point_gaps, self._reaches, self._radii, self._leeways = margins
        self._context, self._strays = context, wp.zeros(1, dtype=int, device=context.device)
        self._all = wp.ones(len(margins.gaps), dtype=int, device=context.device)
        self._exposed = wp.clone(self._all) if sharp is None else sharp
        self._rows = [24] * len(searches)
        self.begun = self._until = -math.inf
        self.count = 0

    def lasts(self, places: wp.array, velocities: wp.array, now: float, seconds: float) -> bool:
        """Whether the list will do for some seconds more."""
        if now + 0.99 * seconds > self._until:
            return False
        self._strays.zero_()
        motion = (self._starts, self._expected, now - self.begun, places, velocities, seconds)
        self._context.run(_find_strays, len(self._leeways), *motion, self._leeways, self._strays)
        return not self._strays.numpy()[0]

    def renew(
        self, earlier: wp.array, places: wp.array, velocities: wp.array, drift: wp.vec3, now: float, seconds: float
    ) -> None:
        """Search again, for so many seconds. Boxes are swept as seen from something that moves at `drift`."""
        run, device = self._context.run, self._context.device
        self.begun, self._until = now, now + seconds
        self._starts, self._expected, travels = wp.clone(places), wp.clone(velocities), wp.empty_like(places)
        run(_expect, len(places), velocities, drift, seconds, travels)
        self.count, own_count = 0, len(self._rest)
        tree, motion = self._screen.tree_over(places, travels, self._radii, self._all), (places, travels, self._radii)
        if self._rest_normals is None:
            run(_expose_to_faces, own_count, tree, *motion, self._exposed)
        else:
            run(
                _expose_to_self,
                own_count,
                tree,
                self._screen.indices,
                *motion,
                self._rest,
                self._rest_normals,
                self._exposed,
            )
        if not self._exposed[:own_count].numpy().any():
            return
        results = [self._find(at, tree, (places, travels, self._reaches)) for at in range(len(self._searches))]
        totals = [int(ends.numpy()[-1]) for *_, ends in results]
        self.count = sum(totals)
        self.first_edges = self.count - totals[-1] * (self._searches[-1].kind == TWO_EDGES)
        if not self.count:
            return
        self.points = wp.empty(self.count, dtype=wp.vec4i, device=device)
        for at, (kind, own, others, _) in enumerate(self._searches):
            if totals[at]:
                run(_list_pairs, len(own), own, others.indices, kind, *results[at], sum(totals[:at]), self.points)
        self.gaps, self.clearances = (wp.empty(self.count, dtype=each, device=device) for each in (float, wp.vec2))
        self.weights, self.planes = (wp.zeros(self.count, dtype=wp.vec4, device=device) for _ in range(2))
        self.slots = wp.full(self.count, -1, dtype=int, device=device)
        run(
            _gap_pairs,
            self.count,
            self.points,
            self.first_edges,
            self._rest,
            earlier,
            self._point_gaps,
            self.gaps,
            self.planes,
        )

    def _find(
        self, at: int, screen: int, motion: tuple[wp.array, wp.array, wp.array]
    ) -> tuple[wp.array, wp.array, wp.array]:
        (kind, own, others, is_screen), run, device = self._searches[at], self._context.run, self._context.device
        tree = screen if is_screen else others.tree_over(*motion, self._exposed)
        counts = wp.empty(len(own), dtype=int, device=device)
        while True:
            found = wp.empty((self._rows[at], len(own)), dtype=int, device=device)
            run(_search, len(own), tree, own, others.indices, kind, *motion, self._exposed, counts, found)
            if (most := int(counts.numpy().max())) <= self._rows[at]:
                break
            if most * len(own) > MOST_FOUND:
                message = f"{most:,} faces or edges come near one of the cloth's, which is too many"
                raise GraphError(
                    message, hint="use a coarser collider, or look for an explosion", key="inputs.geometry"
                )
            self._rows[at] = min(2 * most, MOST_FOUND // len(own))
        ends = counts
        if most:
            run(_sift, len(own), own, others.indices, kind, *motion, counts, found)
            ends = wp.array(counts.numpy().cumsum(dtype="int32"), dtype=int, device=device)
        return found, counts, ends
