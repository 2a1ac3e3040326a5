"""Botsch and Kobbelt's edits of a triangle mesh: split long edges, collapse short ones, flip towards six at a point."""

import numpy as np

import treadle as wp
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.tables import ints, launch, lengths, sums
from treadle_ogn.toolkit import Array, check_size, direction, grouped

FREE, ON_LINE, FIXED = 0, 1, 2
MOST_TRIANGLES = 2**25


@wp.func
def _normal(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> wp.vec3:
    return direction(wp.cross(b - a, c - a))


@wp.func
def _beside(indices: wp.array[int], corner: int, steps: int) -> int:
    return indices[corner - corner % 3 + (corner + steps) % 3]


@wp.func
def _touches(indices: wp.array[int], starts: wp.array[int], corners: wp.array[int], point: int, other: int) -> bool:
    found = bool(False)
    for at in range(starts[point], starts[point + 1]):
        found = found or _beside(indices, corners[at], 1) == other or _beside(indices, corners[at], 2) == other
    return found


@wp.kernel
def _collapse(
    edges: wp.array[wp.vec2i],
    goals: wp.array[wp.vec3],
    indices: wp.array[int],
    starts: wp.array[int],
    corners: wp.array[int],
    longest: float,
    places: wp.array[wp.vec3],
    heirs: wp.array[int],
    is_locked: wp.array[bool],
) -> None:
    """One thread. The first point of an edge joins the second at a goal, if nothing folds, pinches or grows long."""
    for n in range(len(edges)):
        a, b = edges[n]
        if is_locked[a] or is_locked[b]:
            continue
        is_sound, left, right, kept = bool(True), int(-1), int(-1), int(0)
        for at in range(starts[a], starts[a + 1]):
            p, q = _beside(indices, corners[at], 1), _beside(indices, corners[at], 2)
            left, right = wp.where(p == b, q, left), wp.where(q == b, p, right)
        for side in range(2):
            own, other = edges[n][side], edges[n][1 - side]
            for at in range(starts[own], starts[own + 1]):
                p, q = _beside(indices, corners[at], 1), _beside(indices, corners[at], 2)
                if p != other and q != other:
                    kept += 1
                    before, after = _normal(places[own], places[p], places[q]), _normal(goals[n], places[p], places[q])
                    reach = wp.max(wp.length(places[p] - goals[n]), wp.length(places[q] - goals[n]))
                    is_sound = is_sound and reach <= longest and (wp.dot(before, after) > 0.5 or before == wp.vec3())
                    if side == 0:
                        for step in range(1, 3):
                            r = _beside(indices, corners[at], step)
                            pinches = r != left and r != right and _touches(indices, starts, corners, b, r)
                            is_sound = is_sound and not pinches
        if is_sound and kept > wp.where(left >= 0 and right >= 0, 2, 0):
            places[b], heirs[a] = goals[n], b
            for side in range(2):
                own = edges[n][side]
                for at in range(starts[own], starts[own + 1]):
                    is_locked[_beside(indices, corners[at], 1)] = True
                    is_locked[_beside(indices, corners[at], 2)] = True


@wp.kernel
def _flip(
    pairs: wp.array[wp.vec2i],
    places: wp.array[wp.vec3],
    starts: wp.array[int],
    corners: wp.array[int],
    indices: wp.array[int],
    is_locked: wp.array[bool],
) -> None:
    """One thread. A pair is the two corners along an edge."""
    for n in range(len(pairs)):
        first, second = pairs[n]
        a, b, c, d = indices[first], indices[second], _beside(indices, first, 2), _beside(indices, second, 2)
        if is_locked[a] or is_locked[b] or is_locked[c] or is_locked[d] or c == d:
            continue
        up = direction(wp.cross(places[b] - places[a], places[c] - places[d]))
        one, other = _normal(places[a], places[d], places[c]), _normal(places[b], places[c], places[d])
        if wp.min(wp.dot(one, up), wp.dot(other, up)) > 0.85 and not _touches(indices, starts, corners, c, d):
            indices[first - first % 3 + (first + 1) % 3] = d
            indices[second - second % 3 + (second + 1) % 3] = c
            is_locked[a], is_locked[b], is_locked[c], is_locked[d] = True, True, True, True


@wp.kernel
def _measure_edges(places: wp.array[wp.vec3], ends: wp.array[wp.vec2i], sizes: wp.array[float]) -> None:
    i = wp.tid()
    sizes[i] = wp.length(places[ends[i].x] - places[ends[i].y])


@wp.kernel
def _measure_angles(places: wp.array[wp.vec3], indices: wp.array[int], angles: wp.array[float]) -> None:
    corner = wp.tid()
    here = places[indices[corner]]
    ahead, behind = places[_beside(indices, corner, 1)] - here, places[_beside(indices, corner, 2)] - here
    angles[corner] = wp.acos(wp.clamp(wp.dot(direction(ahead), direction(behind)), -1.0, 1.0))


@wp.kernel
def _find_steps(
    places: wp.array[wp.vec3],
    indices: wp.array[int],
    starts: wp.array[int],
    corners: wp.array[int],
    steps: wp.array[wp.vec3],
) -> None:
    """From each point to the middle of its triangles, within the surface."""
    i = wp.tid()
    step, up, area = wp.vec3(), wp.vec3(), float(0.0)
    for at in range(starts[i], starts[i + 1]):
        ahead, behind = (
            places[_beside(indices, corners[at], 1)] - places[i],
            places[_beside(indices, corners[at], 2)] - places[i],
        )
        normal = wp.cross(ahead, behind)
        step, up, area = step + (ahead + behind) * wp.length(normal), up + normal, area + wp.length(normal)
    step, up = step / (3.0 * wp.max(area, 1e-30)), direction(up)
    steps[i] = step - up * wp.dot(step, up)


def has_three_points(triangles: Array) -> Array:
    a, b, c = triangles.T
    is_sound: Array = (a != b) & (b != c) & (c != a)
    return is_sound


class Remesher:
    """`lines` are the pairs of points on edges that must stay, and `kinds` says how each point may move."""

    def __init__(self, places: Array, triangles: Array, lines: Array, kinds: Array) -> None:
        self.places, self.triangles, self.lines, self.kinds = places, triangles, lines, kinds

    def edges(self) -> tuple[Edges, Array, Array]:
        """With each one's length, and whether it is on a line."""
        own = np.arange(len(self.triangles), dtype=np.int32)
        edges = Edges(ints(self.triangles.ravel()), np.add.outer(3 * own, ints((1, 2, 0))).ravel(), own.repeat(3))
        is_line = edges.among(self.lines) | (edges.uses != 2)
        launch(_measure_edges, len(edges), self.places, edges.ends, sizes := np.empty(len(edges), np.float32))
        return edges, sizes, is_line

    def split(self, longest: float) -> bool:
        """Halve the edges that are too long, but not yet the much shorter sides of slivers. Says if there were any."""
        edges, sizes, is_line = self.edges()
        if not (is_long := sizes > max(longest, 0.6 * sizes.max(initial=0))).any():
            return False
        check_size(len(self.triangles) + 2 * is_long.sum(), "triangles", "use a greater length", MOST_TRIANGLES)
        middles = np.where(is_long, len(self.places) + np.cumsum(is_long) - 1, -1)
        self.places = np.vstack([self.places, self.places[edges.ends[is_long]].mean(axis=1)])
        self.kinds = np.append(self.kinds, np.where(is_line[is_long], ON_LINE, FREE))
        halves = [np.stack([edges.ends[:, side], middles], axis=1)[is_line & is_long] for side in range(2)]
        self.lines = np.vstack([edges.ends[is_line & ~is_long], *halves])
        triangles, cuts, done = self.triangles, middles[edges.of_corner].reshape(-1, 3), []
        while len(triangles):
            is_cut = (cuts >= 0).any(axis=1)
            done.append(triangles[~is_cut])
            triangles, cuts = triangles[is_cut], cuts[is_cut]
            sides = lengths(self.places[triangles] - self.places[np.roll(triangles, -1, axis=1)])
            turns = np.add.outer((sides * (cuts >= 0)).argmax(axis=1), np.arange(3)) % 3
            (a, b, c), (ab, bc, ca) = (np.take_along_axis(each, turns, axis=1).T for each in (triangles, cuts))
            whole = np.full(len(a), -1)
            triangles, cuts = (
                np.hstack([[a, ab, c], [ab, b, c]]).T,
                np.hstack([[whole, whole, ca], [whole, bc, whole]]).T,
            )
        self.triangles = np.vstack(done)
        return True

    def collapse(self, shortest: float, longest: float) -> bool:
        """One round, of edges that do not touch. Says whether any went."""
        edges, sizes, is_line = self.edges()
        short = np.flatnonzero(sizes < shortest)
        short = short[np.argsort(sizes[short], kind="stable")]
        ends = edges.ends[short]
        ends = np.where(self.kinds[ends[:, :1]] > self.kinds[ends[:, 1:]], ends[:, ::-1], ends)
        going, staying = self.kinds[ends.T]
        may_go = (going == FREE) | ((going == ON_LINE) & is_line[short] & (edges.uses[short] <= 2))
        goals = np.where((going == staying)[:, np.newaxis], self.places[ends].mean(axis=1), self.places[ends[:, 1]])
        count = len(self.places)
        heirs, tables = np.arange(count, dtype=np.int32), (edges.here, *grouped(edges.here, count))
        arguments = longest, self.places, heirs, np.zeros(count, bool)
        launch(_collapse, 1, ints(ends[may_go]), goals[may_go], *tables, *arguments)
        is_kept = heirs == np.arange(count)
        numbers = (np.cumsum(is_kept) - 1)[heirs]
        triangles, lines = numbers[self.triangles], numbers[edges.ends[is_line]]
        self.triangles = triangles.compress(has_three_points(triangles), axis=0)
        self.places, self.kinds, self.lines = (
            self.places[is_kept],
            self.kinds[is_kept],
            lines[lines[:, 0] != lines[:, 1]],
        )
        return not is_kept.all()

    def flip(self, by_angle: bool) -> None:
        """One round: towards six edges at a point, or towards Delaunay's triangles."""
        (edges, _, is_line), count = self.edges(), len(self.places)
        first, second = edges.pairs
        a, b, c, d = edges.here[[first, second, *edges.following[edges.following[[first, second]]]]]
        launch(
            _measure_angles, len(edges.here), self.places, edges.here, angles := np.empty(len(edges.here), np.float32)
        )
        facing = np.roll(angles.reshape(-1, 3), 1, axis=1).ravel()
        gains = facing[first] + facing[second] - np.pi - 1e-3
        if not by_angle:
            turns = np.where(self.kinds == FREE, 2 * np.pi, sums(edges.here, angles.ravel(), count))
            excess = np.bincount(edges.here, minlength=count) - turns * (3 / np.pi)
            gains = excess[a] + excess[b] - excess[c] - excess[d] - 2.01
        wanted = np.flatnonzero((gains > 0) & ~is_line[edges.of_corner[first]] & (a != b))
        pairs = np.stack([first, second], axis=1)[wanted[np.argsort(-gains[wanted], kind="stable")]]
        launch(_flip, 1, ints(pairs), self.places, *grouped(edges.here, count), edges.here, np.zeros(count, bool))
        self.triangles = edges.here.reshape(-1, 3)

    def relax(self) -> None:
        """Move free points towards the middle of their triangles, within the surface, and others along their lines."""
        count, indices, steps = len(self.places), ints(self.triangles.ravel()), np.empty_like(self.places)
        launch(_find_steps, count, self.places, indices, *grouped(indices, count), steps)
        steps *= (self.kinds == FREE)[:, np.newaxis]
        ends, others = self.lines.ravel(), self.lines[:, ::-1].ravel()
        steps += sums(ends, self.places[others] - self.places[ends], count) / 4 * (self.kinds == ON_LINE)[:, np.newaxis]
        self.places += steps
