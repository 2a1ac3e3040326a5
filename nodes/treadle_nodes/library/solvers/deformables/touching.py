"""Contact with Coulomb friction, as limits on how fast pairs may close.

Every so often each pair is measured, and those that could touch before the next time become contacts. Each step then
corrects all the contacts' impulses once, starting from the last step's. Overlap is undone slowly, so it adds no energy
to speak of.
"""

from collections.abc import Callable

import treadle as wp
from treadle_nodes.library.solvers.deformables.pairs import closest_weights
from treadle_nodes.library.solvers.deformables.scene import Scene
from treadle_ogn import Context

FIRST_SWEEPS = 6
"""New pairs have no impulses to start from, so their first step corrects them this many times more."""
UNREST = 0.3
"""By what share of the spread in the cloth's velocities a pair may close faster than it now does."""
DEEP = 0.5
VIOLENT = 4.0
DEEP_SWEEPS, CROSSED_SWEEPS = 3, 8
"""The corrections in each step while some contact is within `DEEP` of its gap; and while one has crossed, or is headed
for a depth of `VIOLENT` gaps.
"""


@wp.func
def weighted(values: wp.array[wp.vec3], pair: wp.vec4i, weights: wp.vec4):
    own = values[pair.x]
    return weights.y * (values[pair.y] - own) + weights.z * (values[pair.z] - own) + weights.w * (values[pair.w] - own)


@wp.func
def spread(pushes: wp.array[wp.vec3], pair: wp.vec4i, shares: wp.vec4, impulse: wp.vec3):
    for k in range(4):
        if shares[k] != 0.0:
            wp.atomic_add(pushes, pair[k], shares[k] * impulse)


@wp.kernel
def measure_pairs(
    pairs: wp.array[wp.vec4i],
    first_edges: int,
    gaps: wp.array[float],
    slots: wp.array[int],
    places: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    seconds: float,
    unrest: float,
    all_weights: wp.array[wp.vec4],
    planes: wp.array[wp.vec4],
    clearances: wp.array[wp.vec2],
):
    """Find each pair's normal and distance, as a plane, and how far clear it will stay for some seconds.

    A clearance is two numbers: if its speed changes by about `unrest`, and if it does not.
    """
    i = wp.tid()
    pair, are_edges, gap = pairs[i], i >= first_edges, gaps[i]
    b, c, d = places[pair.y] - places[pair.x], places[pair.z] - places[pair.x], places[pair.w] - places[pair.x]
    weights = closest_weights(b, c, d, are_edges)
    way = weights.y * b + weights.z * c + weights.w * d
    distance, earlier = wp.length(way), planes[i]
    normal, before = way / (distance + 1.0e-30), wp.vec3(earlier.x, earlier.y, earlier.z)
    relative = weighted(velocities, pair, weights)
    slack = wp.max(0.25 * gap, seconds * (unrest + 0.3 * wp.length(relative)))
    ends_met = int(weights.x * weights.y == 0.0) + int(weights.z * weights.w == 0.0)
    is_useless = are_edges and ends_met == 2  # Two ends are also a point and a face.
    if distance < 1.0e-3 * gap:
        normal = wp.where(slots[i] >= 0, before, wp.normalize(wp.cross(c - b, d - b)))
        is_useless = slots[i] < 0 and (are_edges or pair.x > pair.w)
    elif (
        ends_met == 0
        and wp.dot(normal, before) < -0.5
        and wp.abs(earlier.w) > 1.0e-3 * gap
        and earlier.w + distance < 4.0 * (gap + slack)
    ):
        normal, distance = -normal, -distance  # It has been forced through, and must go back.
    clearance = distance - gap - seconds * wp.max(-wp.dot(normal, relative), 0.0)
    all_weights[i], planes[i] = weights, wp.vec4(normal.x, normal.y, normal.z, distance)
    clearances[i] = wp.vec2(wp.where(is_useless, 1.0, clearance - slack), clearance)


@wp.kernel
def _find_nearest(
    pairs: wp.array[wp.vec4i], planes: wp.array[wp.vec4], clearances: wp.array[wp.vec2], nearest: wp.array[float]
):
    i = wp.tid()
    if clearances[i].x < 0.0:
        wp.atomic_min(nearest, pairs[i].x, planes[i].w)


@wp.kernel
def _choose_contacts(
    pairs: wp.array[wp.vec4i],
    first_edges: int,
    gaps: wp.array[float],
    all_weights: wp.array[wp.vec4],
    planes: wp.array[wp.vec4],
    clearances: wp.array[wp.vec2],
    nearest: wp.array[float],
    earlier_impulses: wp.array[wp.vec3],
    slots: wp.array[int],
    count: wp.array[int],
    points: wp.array[wp.vec4i],
    weights: wp.array[wp.vec4],
    limits: wp.array[wp.vec4],
    urgencies: wp.array[wp.vec2],
    impulses: wp.array[wp.vec3],
):
    i = wp.tid()
    slot = int(-1)
    if clearances[i].x < 0.0:
        pair, own, plane = pairs[i], all_weights[i], planes[i]
        # The rim of a face that is not a point's nearest would trip it as it slides.
        if i >= first_edges or own.y * own.z * own.w != 0.0 or plane.w <= nearest[pair.x]:
            slot = wp.atomic_add(count, 0, 1)
            points[slot], weights[slot] = pair, own
            wp.atomic_add(count, 2, int(plane.w < 0.0))
            wp.atomic_add(count, 3, int(clearances[i].y < -VIOLENT * gaps[i]))
            wp.atomic_add(count, 1, int(plane.w < DEEP * gaps[i]))
            limits[slot] = wp.vec4(plane.x, plane.y, plane.z, gaps[i] - plane.w)
            urgencies[slot] = wp.vec2(
                wp.exp(4.0 * wp.clamp(-clearances[i].y / gaps[i], -0.5, 1.25)), wp.max(-plane.w, 0.0)
            )
            impulse = wp.vec3()
            if slots[i] >= 0:
                impulse = earlier_impulses[slots[i]]
            impulses[slot] = impulse
    slots[i] = slot


@wp.kernel
def _count_crowding(
    count: int,
    points: wp.array[wp.vec4i],
    weights: wp.array[wp.vec4],
    urgencies: wp.array[wp.vec2],
    crowding: wp.array[float],
):
    i = wp.tid()
    if i < count:
        pair, own = points[i], weights[i]
        for k in range(4):
            if pair[k] < len(crowding):
                wp.atomic_add(crowding, pair[k], urgencies[i].x * wp.abs(own[k]))


@wp.kernel
def _sum_ways_back(
    points: wp.array[wp.vec4i],
    weights: wp.array[wp.vec4],
    limits: wp.array[wp.vec4],
    urgencies: wp.array[wp.vec2],
    sums: wp.array[wp.vec4],
):
    """For each point, add up and count the moves that would undo its crossings."""
    i = wp.tid()
    pair, own, limit, crossing = points[i], weights[i], limits[i], urgencies[i].y
    way = (limit.w + 0.5 * crossing) * wp.vec3(limit.x, limit.y, limit.z)
    for k in range(4):
        if crossing > 0.0 and pair[k] < len(sums):
            side = wp.sign(own[k])
            wp.atomic_add(sums, pair[k], wp.vec4(side * way.x, side * way.y, side * way.z, 1.0))


@wp.kernel
def prime_contacts(
    count: int,
    points: wp.array[wp.vec4i],
    weights: wp.array[wp.vec4],
    impulses: wp.array[wp.vec3],
    urgencies: wp.array[wp.vec2],
    crowding: wp.array[float],
    lightness: wp.array[float],
    point_frictions: wp.array[float],
    earlier_pushes: wp.array[wp.vec3],
    seconds: float,
    recovery: float,
    limits: wp.array[wp.vec4],
    all_shares: wp.array[wp.vec4],
    masses: wp.array[float],
    frictions: wp.array[float],
    pushes: wp.array[wp.vec3],
):
    """Turn each contact's depth into the least speed at which it must part.

    An urgency is a contact's claim on the masses that it shares with others, and how far it has crossed.
    """
    i = wp.tid()
    if i < count:
        pair, own, limit, urgency = points[i], weights[i], limits[i], urgencies[i]
        shares, give, friction, total, hold, load = (
            wp.vec4(),
            float(0.0),
            float(0.0),
            float(0.0),
            float(0.0),
            float(0.0),
        )
        for k in range(4):
            if pair[k] < len(lightness):
                weight = wp.abs(own[k])
                shares[k] = own[k] * lightness[pair[k]]
                give += wp.abs(shares[k]) * crowding[pair[k]] / urgency.x
                friction += weight * point_frictions[pair[k]]
                load += weight * wp.length(earlier_pushes[pair[k]])
                hold += wp.where(shares[k] != 0.0, weight, 0.0)
                total += weight
        # A load sinks in a little whenever the impulses start afresh, so a loaded contact recovers faster.
        most = recovery + 2.0 * (load + urgency.y / seconds)
        limits[i] = wp.vec4(limit.x, limit.y, limit.z, wp.min(limit.w / seconds, most))
        # One that is beside a pin has next to no hold on the free points, and would fling them.
        all_shares[i], masses[i], frictions[i] = shares, wp.where(hold > 0.2, 1.0 / give, 0.0), friction / total
        spread(pushes, pair, shares, impulses[i])


@wp.kernel
def resolve_contacts(
    count: int,
    points: wp.array[wp.vec4i],
    weights: wp.array[wp.vec4],
    limits: wp.array[wp.vec4],
    all_shares: wp.array[wp.vec4],
    masses: wp.array[float],
    frictions: wp.array[float],
    trials: wp.array[wp.vec3],
    impulses: wp.array[wp.vec3],
    pushes: wp.array[wp.vec3],
):
    """Correct each impulse for the trial velocities, and keep it inside the cone of friction."""
    i = wp.tid()
    if i < count:
        pair, limit, before = points[i], limits[i], impulses[i]
        normal = wp.vec3(limit.x, limit.y, limit.z)
        wanted = before + masses[i] * (limit.w * normal - weighted(trials, pair, weights[i]))
        press = wp.dot(wanted, normal)
        grip = wanted - press * normal
        press = wp.max(press, 0.0)
        impulse = press * normal + wp.min(frictions[i] * press / (wp.length(grip) + 1.0e-30), 1.0) * grip
        impulses[i] = impulse
        if press > 0.0 or wp.length_sq(before) > 0.0:
            spread(pushes, pair, all_shares[i], impulse - before)


class Contacts:
    """`pushes` is what the contacts add to each point's velocity in a step."""

    def __init__(self, lightness: wp.array, frictions: wp.array, trials: wp.array, context: Context) -> None:
        self._lightness, self._point_frictions, self._context = lightness, frictions, context
        self.pushes, self._earlier_pushes = (self._zeros(len(lightness), wp.vec3) for _ in range(2))
        self._crowding, self._nearest = self._zeros(len(lightness), float), self._zeros(len(trials), float)
        self._trials = trials
        self._counter, self._impulses = self._zeros(4, int), self._zeros(1, wp.vec3)
        self._count = self._room = 0

    def choose(self, scene: Scene, now: float, seconds: float, recovery: float) -> None:
        """Make contacts of the pairs that are near. None may close its gap in less than `seconds`."""
        run, earlier, lists = self._context.run, self._impulses, scene.lists
        wp.copy(self._earlier_pushes, self.pushes)
        self.pushes.zero_()
        self._count, scene.ways_back = 0, None
        if not (most := sum(each.count for each in lists)):
            return
        if most > self._room:
            self._make_room(2 * most)
        self._impulses = self._spares[earlier is self._spares[0]]
        self._counter.zero_()
        chosen = (self._points, self._weights, self._limits, self._urgencies, self._impulses)
        for each in filter(lambda each: each.count, lists):
            pairs, measures = (each.points, each.first_edges, each.gaps), (each.weights, each.planes, each.clearances)
            motion = (scene.places, scene.velocities, seconds, recovery + UNREST * scene.spread)
            run(measure_pairs, each.count, *pairs, each.slots, *motion, *measures)
            self._nearest.fill_(wp.INF)
            run(_find_nearest, each.first_edges, each.points, each.planes, each.clearances, self._nearest)
            run(
                _choose_contacts,
                each.count,
                *pairs,
                *measures,
                self._nearest,
                earlier,
                each.slots,
                self._counter,
                *chosen,
            )
        count, deep, crossed, violent = self._counter.numpy().tolist()
        self._count, self._threads = count, 1 << count.bit_length()
        self._sweeps = CROSSED_SWEEPS if crossed or violent else DEEP_SWEEPS if deep else 1
        self._extra_sweeps = FIRST_SWEEPS * any(each.count and each.begun == now for each in lists)
        if crossed:
            sums = self._zeros(len(self._lightness), wp.vec4)
            run(_sum_ways_back, count, self._points, self._weights, self._limits, self._urgencies, sums)
            scene.ways_back = sums.numpy()[:, :3] / sums.numpy()[:, 3:].clip(1.0)
        if count:
            self._crowding.zero_()
            contacts, primed = (
                (count, self._points, self._weights),
                (self._limits, self._shares, self._masses, self._frictions),
            )
            run(_count_crowding, self._threads, *contacts, self._urgencies, self._crowding)
            points = (self._urgencies, self._crowding, self._lightness, self._point_frictions, self._earlier_pushes)
            run(
                prime_contacts,
                self._threads,
                *contacts,
                self._impulses,
                *points,
                seconds,
                recovery,
                *primed,
                self.pushes,
            )
            self._resolve = self._context.prepare(
                resolve_contacts, self._threads, *contacts, *primed, self._trials, self._impulses, self.pushes
            )

    def resolve(self, retry: Callable[[], None]) -> None:
        """Correct the impulses for a step. `retry` brings the trial velocities up to date with `pushes`."""
        if self._count:
            self._resolve()
            for _ in range(self._sweeps - 1 + self._extra_sweeps):
                retry()
                self._resolve()
            self._extra_sweeps = 0

    def _make_room(self, room: int) -> None:
        self._room, self._points = room, self._zeros(room, wp.vec4i)
        self._weights, self._limits, self._shares = (self._zeros(room, wp.vec4) for _ in range(3))
        self._masses, self._frictions = (self._zeros(room, float) for _ in range(2))
        self._urgencies = self._zeros(room, wp.vec2)
        self._spares = [self._zeros(room, wp.vec3) for _ in range(2)]

    def _zeros(self, count: int, dtype: type) -> wp.array:
        return wp.zeros(count, dtype=dtype, device=self._context.device)
