"""Finding the elements that may touch in the moments before and after now.

Each element, and each cluster of them, is a ball that moves in a straight line. Two clusters that meet have all their
members tried against each other at once, which needs no gathers. Only relative motion counts. Parts of one sheet that
face the same way, and lie about as far apart as at rest, are not folded onto each other, and are passed over.
"""

from functools import partial

import numpy as np

import treadle as wp
from treadle_nodes.library.solvers.deformables.arrays import Lists, padded, threads_for, upload
from treadle_nodes.library.solvers.deformables.fibres import larger, smaller, xyz
from treadle_nodes.library.solvers.deformables.outlines import FAN, Outline
from treadle_ogn import Context

EMPTY = -1.0e15
FOLDED = 9.0
MOST_SPREAD = 1.5
LEAST_SQUEEZE = 0.4
"""Of the square of a distance."""
FAR_CHART = 1.0e12
MOST_AT_THE_TOP = 24


@wp.struct
class Track:
    """A point, how far it will go by the next look and has come since the last, and its margins.

    Those are its part of a gap with its own kind, its gap from the collider, and its edges' share of a gap.
    """

    place: wp.vec3
    own_gap: float
    ahead: wp.vec3
    far_gap: float
    came: wp.vec3
    edge_share: float


@wp.struct
class _Ball:
    center: wp.vec3
    radius: float
    travel: wp.vec3
    fresh: float


@wp.struct
class _Lie:
    """Everything in a ball is within `depth` of a plane, and its normals within `spread` of that plane's."""

    normal: wp.vec3
    spread: float
    home: wp.vec3
    depth: float
    chart: wp.vec3
    edge_share: float


@wp.struct
class _Corners:
    """Two of an element's, from its center."""

    first: wp.vec4
    second: wp.vec4


@wp.func
def _dot(a: wp.vec3, b: wp.vec3):
    return wp.fma(a.z, b.z, wp.fma(a.y, b.y, a.x * b.x))


@wp.func
def _middle(a: wp.vec3, b: wp.vec3, c: wp.vec3, is_face: bool):
    return wp.where(is_face, (a + b + c) * (1.0 / 3.0), 0.5 * (a + b))


@wp.func
def _longest(a: wp.vec3, b: wp.vec3, c: wp.vec3):
    return wp.sqrt(larger(_dot(a, a), larger(_dot(b, b), _dot(c, c))))


@wp.kernel
def _label_elements(
    elements: wp.array[wp.vec4i],
    margins: wp.array[wp.vec4],
    charts: wp.array2d[wp.vec3],
    gaps: wp.array[wp.vec2],
    lies: wp.array[_Lie],
):
    at = wp.tid()
    a, b, c, bits = elements[at]
    margin, home, chart = wp.max(margins[a], wp.max(margins[b], margins[c])), wp.vec3(), wp.vec3(FAR_CHART)
    if wp.max(a, c) < len(charts):
        home = _middle(charts[a, 0], charts[b, 0], charts[c, 0], b != c)
        chart = _middle(charts[a, 1], charts[b, 1], charts[c, 1], b != c)
    gaps[at], lies[at] = (
        float(bits >= 0) * wp.vec2(margin.x, margin.y),
        _Lie(wp.vec3(), 0.0, home, 0.0, chart, margin.z),
    )


@wp.kernel
def _fit_elements(
    elements: wp.array[wp.vec4i],
    tracks: wp.array[Track],
    moved: wp.array[float],
    only_moved: bool,
    first_far: int,
    balls: wp.array[_Ball],
    lies: wp.array[_Lie],
    corners: wp.array[_Corners],
):
    """The depth covers whatever a straight line misses of the past and of the future."""
    at = wp.tid()
    i, j, k, bits = elements[at]
    one, two, three, is_face, fresh = tracks[i], tracks[j], tracks[k], j != k, float(at < first_far)
    if only_moved:
        fresh = larger(moved[i], larger(moved[j], moved[k]))
    b, c = two.place - one.place, three.place - one.place
    middle, area = _middle(wp.vec3(), b, c, is_face), wp.cross(b, c)
    travel, came = _middle(one.ahead, two.ahead, three.ahead, is_face), _middle(one.came, two.came, three.came, is_face)
    wobble = _longest(one.ahead - travel, two.ahead - travel, three.ahead - travel)
    wobble = larger(wobble, _longest(one.came - came, two.came - came, three.came - came))
    extent, thinness, lie = _longest(middle, b - middle, c - middle), 1.0 / (wp.length(area) + 1.0e-30), lies[at]
    lie.normal, lie.depth = area * thinness, wobble + wp.length(came - travel)
    lie.spread = smaller((2.0 * wobble + 1.0e-3 * extent) * extent * thinness, FOLDED)
    balls[at], lies[at] = _Ball(one.place + middle, wp.where(bits < 0, EMPTY, extent + lie.depth), travel, fresh), lie
    corners[at] = _Corners(wp.vec4(-middle, 0.0), wp.vec4(b - middle, 0.0))


@wp.func
def _unit(v: wp.vec3):
    return v * (1.0 / wp.sqrt(_dot(v, v) + 1.0e-30))


@wp.func
def _squared(v: wp.vec3):
    return _dot(v, v)


@wp.func
def _across(normal: wp.vec3, ball: _Ball, lie: _Lie):
    """How far the contents of a ball reach from its center, along a unit vector."""
    cosine = _dot(normal, lie.normal)
    return smaller(lie.depth + ball.radius * wp.sqrt(larger(1.0 - cosine * cosine, 0.0)), ball.radius)


@wp.kernel
def _fit_clusters(
    member_balls: wp.array[_Ball],
    member_lies: wp.array[_Lie],
    member_gaps: wp.array[wp.vec2],
    balls: wp.array[_Ball],
    lies: wp.array[_Lie],
    gaps: wp.array[wp.vec2],
):
    at = wp.tid()
    ball, lie, gap, count, k = _Ball(), _Lie(), wp.vec2(), float(0.0), int(0)
    while k < FAN:
        member, own, own_gap = member_balls[FAN * at + k], member_lies[FAN * at + k], member_gaps[FAN * at + k]
        weight = float(member.radius >= 0.0)
        ball.center += weight * member.center
        ball.travel += weight * member.travel
        lie.normal += weight * own.normal
        lie.home += weight * own.home
        lie.chart += weight * own.chart
        ball.fresh, gap = (
            larger(ball.fresh, weight * member.fresh),
            wp.vec2(larger(gap.x, own_gap.x), larger(gap.y, own_gap.y)),
        )
        count, k = count + weight, k + 1
    share, k = 1.0 / larger(count, 1.0), 0
    ball = _Ball(share * ball.center, EMPTY, share * ball.travel, ball.fresh)
    lie = _Lie(_unit(lie.normal), 0.0, share * lie.home, 0.0, share * lie.chart, 0.0)
    while k < FAN:
        member, own = member_balls[FAN * at + k], member_lies[FAN * at + k]
        offset, stray, is_there = member.center - ball.center, member.travel - ball.travel, member.radius >= 0.0
        ball.radius = larger(ball.radius, wp.length(offset) + wp.length(stray) + member.radius)
        depth = wp.abs(_dot(lie.normal, offset)) + wp.abs(_dot(lie.normal, stray)) + _across(lie.normal, member, own)
        at_rest = larger(_squared(own.home - lie.home), _squared(own.chart - lie.chart))
        is_squeezed = _squared(offset) + 0.25 * member.radius * member.radius < LEAST_SQUEEZE * at_rest
        spread = wp.where(is_squeezed, FOLDED, wp.length(own.normal - lie.normal) + own.spread)
        lie.depth, lie.spread = larger(lie.depth, depth), larger(lie.spread, wp.where(is_there, spread, 0.0))
        k += 1
    balls[at], lies[at], gaps[at] = ball, lie, gap


@wp.func
def _clearance(axis: wp.vec3, apart: wp.vec3, closing: wp.vec3, a: wp.vec3, b: wp.vec3, c: wp.vec3, d: wp.vec3):
    """Along a unit axis, between an element with two corners at `a` and `b`, and one with two at `c` and `d`."""
    distance = _dot(axis, apart)
    side = wp.where(distance < 0.0, -1.0, 1.0)
    p, q, r, s = side * _dot(axis, a), side * _dot(axis, b), side * _dot(axis, c), side * _dot(axis, d)
    extents = larger(larger(p, q), -p - q) - smaller(smaller(r, s), -r - s)
    return side * distance - wp.abs(_dot(axis, closing)) - extents


@wp.func
def _clearance_of_elements(apart: wp.vec3, closing: wp.vec3, one: _Corners, other: _Corners, ours: _Lie, theirs: _Lie):
    a, b, c, d, normal = xyz(one.first), xyz(one.second), xyz(other.first), xyz(other.second), ours.normal
    side = wp.where(_squared(b - a) > _squared(d - c), b - a, d - c)
    if _squared(normal) < 0.5:
        normal = _unit(wp.cross(b - a, d - c))
    clear = float(0.0)
    for axis in (normal, theirs.normal, _unit(_squared(side) * apart - _dot(apart, side) * side), _unit(apart)):
        clear = larger(_clearance(axis, apart, closing, a, b, c, d), clear)
    return clear - ours.depth - theirs.depth


@wp.func
def _clearance_of_plane(apart: wp.vec3, closing: wp.vec3, plane: _Lie, ball: _Ball, lie: _Lie):
    distance = wp.abs(_dot(plane.normal, apart)) - wp.abs(_dot(plane.normal, closing))
    return distance - plane.depth - _across(plane.normal, ball, lie)


@wp.kernel
def _meet(
    count: int,
    pairs: wp.array2d[wp.vec2i],
    balls: wp.array[_Ball],
    lies: wp.array[_Lie],
    gaps: wp.array[wp.vec2],
    corners: wp.array[_Corners],
    first_far: int,
    gap_scale: float,
    are_elements: bool,
    masks: wp.array2d[int],
):
    """Give each member of a pair's second group a bit for each of the first's that it nears; two if edges do."""
    at, lane = wp.tid()
    if at < count:
        one, other = pairs[0, at]
        is_far, their_corners = other >= first_far, _Corners()
        their_ball, theirs, their_gap = balls[FAN * other + lane], lies[FAN * other + lane], gaps[FAN * other + lane].x
        if are_elements:
            their_corners = corners[FAN * other + lane]
        mask, last, row = int(0), wp.where(one == other, lane - int(are_elements), FAN), int(0)
        while row < FAN:
            ball, own_gaps = balls[FAN * one + row], gaps[FAN * one + row]
            apart, closing = their_ball.center - ball.center, their_ball.travel - ball.travel
            rate, closing_sq = wp.abs(_dot(apart, closing)), _squared(closing)
            when, gap = (
                smaller(rate / (closing_sq + 1.0e-30), 1.0),
                gap_scale * (their_gap + wp.where(is_far, own_gaps.y, own_gaps.x)),
            )
            least_sq, reach = (
                _squared(apart) - when * (2.0 * rate - when * closing_sq),
                their_ball.radius + ball.radius + gap,
            )
            if (row <= last) & (their_ball.fresh + ball.fresh > 0.0) & (least_sq < reach * reach) & (reach > 0.0):
                ours = lies[FAN * one + row]
                at_rest = larger(_squared(theirs.home - ours.home), _squared(theirs.chart - ours.chart))
                room = larger(MOST_SPREAD - ours.spread - theirs.spread, 0.0)
                if (least_sq < LEAST_SQUEEZE * at_rest) | (_squared(theirs.normal - ours.normal) >= room * room):
                    clear, share = float(0.0), float(1.0)
                    if are_elements:
                        clear = _clearance_of_elements(
                            apart, closing, corners[FAN * one + row], their_corners, ours, theirs
                        )
                        share = larger(ours.edge_share, theirs.edge_share)
                    else:
                        clear = _clearance_of_plane(apart, closing, ours, their_ball, theirs)
                        clear = larger(clear, _clearance_of_plane(apart, closing, theirs, ball, ours))
                    mask |= (int(clear < gap) + 256 * int(clear < share * gap)) << row
            row += 1
        masks[at, lane] = mask


@wp.kernel
def _list_members(
    count: int, pairs: wp.array2d[wp.vec2i], masks: wp.array2d[int], counts: wp.array[int], found: wp.array2d[wp.vec2i]
):
    """The second of a pair is inverted if only its points are near."""
    at = wp.tid()
    if at < count:
        one, other = pairs[0, at]
        low, high = int(0), int(0)
        for lane in range(FAN // 2):
            low |= (masks[at, lane] & 255) << (FAN * lane)
            high |= (masks[at, lane + FAN // 2] & 255) << (FAN * lane)
        left = wp.uint64(wp.uint32(low)) | (wp.uint64(wp.uint32(high)) << wp.uint64(32))
        while left != wp.uint64(0):
            bit = left & (~left + wp.uint64(1))
            left ^= bit
            place = int(0)
            for k in range(6):
                place |= int((bit & wp.uint64(wp.static(_PLACE_BITS[k]))) != wp.uint64(0)) << k
            lane, row, slot = place >> 3, place & 7, wp.atomic_add(counts, 0, 1)
            second = FAN * other + lane
            if slot < found.shape[1]:
                found[0, slot] = wp.vec2i(
                    FAN * one + row, wp.where(masks[at, lane] & (256 << row) != 0, second, ~second)
                )


_PLACE_BITS = tuple(sum(1 << place for place in range(64) if place >> k & 1) for k in range(6))


class Search:
    """The elements of an outline, and those of a collider whose points come after."""

    def __init__(
        self, own: Outline, collider: Outline | None, collides: bool, strands_collide: bool, device: wp.Device
    ) -> None:
        sections = [*own.sections, own.sections[0][:0]]
        if collider:
            sections[2] = collider.sections[0] + np.array([1, 1, 1, 0], np.int32) * len(own.pieces)
        levels = 2
        while sum(map(len, sections)) > MOST_AT_THE_TOP * FAN**levels:
            levels += 1
        tops = [-(-len(each) // FAN**levels) for each in sections]
        self.table = np.concatenate(
            [padded(each, top * FAN**levels, -1) for each, top in zip(sections, tops, strict=True)]
        )
        self.table[self.table[:, 3] < 0, :3] = 0
        self.elements, self.first_far = upload(self.table, wp.vec4i, device), sum(tops[:2]) * FAN**levels
        self._charts = upload(own.charts.reshape(-1, 2, 3), wp.vec3, device)
        self._corners = wp.zeros(len(self.table), dtype=_Corners, device=device)
        self._levels = [
            [wp.zeros(len(self.table) // FAN**level, dtype=each, device=device) for each in (_Ball, _Lie, wp.vec2)]
            for level in range(levels)
        ]
        meets = np.array([[collides, collides, True], [False, collides and strands_collide, True], [False] * 3])
        kinds = np.repeat(range(3), tops)
        self._tops = upload(np.argwhere(np.triu(meets[kinds][:, kinds]))[None], wp.vec2i, device)

    def __bool__(self) -> bool:
        return self._tops.size > 0

    def begin(self, margins: wp.array, collider_moves: bool, context: Context) -> None:
        self._context, self._lists = context, Lists(context)
        self._collider_moves, self._is_fitted = collider_moves, False
        _, lies, gaps = self._levels[0]
        context.run(_label_elements, len(self.elements), self.elements, margins, self._charts, gaps, lies)

    def pairs(self, tracks: wp.array, gap_scale: float, moved: wp.array, only_moved: bool) -> tuple[wp.array, int]:
        """Elements that come within a share of their gaps. With `only_moved`, one has a point that is `moved`."""
        run, lists, levels, corners = self._context.run, self._lists, self._levels, self._corners
        fitted = self.first_far if self._is_fitted and (only_moved or not self._collider_moves) else len(self.elements)
        run(_fit_elements, fitted, self.elements, tracks, moved, only_moved, self.first_far, *levels[0][:2], corners)
        for level in range(1, len(levels)):
            run(_fit_clusters, fitted // FAN**level, *levels[level - 1], *levels[level])
        self._is_fitted, pairs, count = True, self._tops, self._tops.size
        for level in reversed(range(len(levels))):
            threads, first_far = threads_for(count), self.first_far // FAN ** (level + 1)
            masks = lists.room("masks", (threads, FAN), int)
            run(_meet, (threads, FAN), count, pairs, *levels[level], corners, first_far, gap_scale, level == 0, masks)
            fill = partial(run, _list_members, threads, count, pairs, masks)
            pairs, (count, _) = lists.filled(f"pairs {level}", wp.vec2i, fill)
            if not count:
                break
        return pairs, count
