"""The material of rods. Each segment has a rotation from rest, and each joint resists a difference of two."""

import numpy as np

import treadle as wp
from treadle_nodes.library.following import blended_turn, segment_turns, turned
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.deformables.arrays import upload
from treadle_nodes.library.solvers.deformables.parts import BEND_LIMIT, Bending, Material, Motion, Springs, bend_lags
from treadle_nodes.library.solvers.deformables.rods import Rods
from treadle_nodes.library.solvers.deformables.settings import Settings
from treadle_nodes.library.tables import ratios, sums, units
from treadle_ogn import Bundle
from treadle_ogn.toolkit import chosen

STRAND_PORTS = ("strand", "roots", "strandRadius", "strandDensity", "strandStretch", "strandBend", "strandTwist")
STRANDS = {
    "hair": (1.0, 1.0, 1.0, 1.0),
    "fur": (0.5, 0.25, 0.25, 1.0),
    "string": (0.5, 2.0, 2.0, 0.5),
    "rope": (3.0, 70.0, 50.0, 300.0),
    "wire": (0.5, 25.0, 300.0, 30_000.0),
}
"""What each multiplies the radius by, the density, and the stiffnesses against stretch and bending."""
ROOTS = {"clamped": (True, True), "pinned": (True, False), "free": (False, False)}
"""Whether a root's place is held, and whether its direction is."""
MOST_LAG = 2.0
"""In kicks. More would need segments that are slower to spin."""
SPIN_LIMIT = 1.5
SPIN_DAMPING = 10.0


@wp.func
def anchor_of(anchors: wp.array2d[wp.quat], s: int, share: float):
    return wp.normalize(blended_turn(anchors[0, s] * (1.0 - share), anchors[1, s], share))


@wp.kernel
def turn_segments(
    segments: wp.array[wp.vec4i],
    tangents: wp.array[wp.vec4],
    places: wp.array[wp.vec3],
    lightness: wp.array[float],
    anchors: wp.array2d[wp.quat],
    share: float,
    seconds: float,
    spins: wp.array[float],
    turns: wp.array[wp.quat],
    axes: wp.array[wp.vec4],
):
    """Bring each segment's rotation into line with its ends, and spin it. One that is held turns as its anchor does.

    A segment is its ends, and the segments before and after. A tangent or an axis ends with one over the length.
    """
    s = wp.tid()
    a, b, _, _ = segments[s]
    span, tangent, turn, spin = places[b] - places[a], tangents[s], turns[s], spins[s]
    if lightness[a] + lightness[b] == 0.0:
        turn, spin = anchor_of(anchors, s, share), 0.0
    shortness = 1.0 / (wp.length(span) + 1.0e-20)
    axis, was = span * shortness, wp.quat_rotate(turn, wp.vec3(tangent.x, tangent.y, tangent.z))
    turn = wp.quat(wp.cross(was, axis), wp.max(1.0 + wp.dot(was, axis), 1.0e-3)) * turn
    turns[s] = wp.normalize(wp.quat(0.5 * seconds * spin * axis, 1.0) * turn)
    axes[s] = wp.vec4(axis, wp.min(shortness, 1.1 * tangent.w))


@wp.kernel
def bend_joints(
    segments: wp.array[wp.vec4i],
    joint_axes: wp.array[wp.vec3],
    joints: wp.array2d[float],
    anchors: wp.array2d[wp.quat],
    share: float,
    turns: wp.array[wp.quat],
    angles: wp.array[wp.vec3],
    torques: wp.array[wp.vec3],
):
    """The joint at the start of each segment is a stiffness against bending, one against twist, and a lag in kicks."""
    s = wp.tid()
    behind = segments[s].z
    before = turns[wp.max(behind, 0)]
    if behind < 0:
        before = anchor_of(anchors, s, share)
    half = wp.normalize(blended_turn(wp.quat_identity(), wp.quat_inverse(before) * turns[s], 1.0))
    angle, axis = 4.0 * wp.vec3(half.x, half.y, half.z), joint_axes[s]
    felt = angle + wp.where(share > 0.0, joints[2, s], 0.0) * (angle - angles[s])
    moment = joints[0, s] * felt + (joints[1, s] - joints[0, s]) * wp.dot(felt, axis) * axis
    angles[s], torques[s] = angle, wp.quat_rotate(before * half, moment)


@wp.kernel
def push_segments(
    segments: wp.array[wp.vec4i],
    joints: wp.array2d[float],
    axes: wp.array[wp.vec4],
    torques: wp.array[wp.vec3],
    seconds: float,
    spins: wp.array[float],
    forces: wp.array[wp.vec3],
):
    """A torque across a segment pushes its ends, and one along it spins it. A joint's last number is how readily."""
    s = wp.tid()
    a, b, _, ahead = segments[s]
    torque, both = float(ahead >= 0) * torques[wp.max(ahead, 0)] - torques[s], axes[s]
    axis = wp.vec3(both.x, both.y, both.z)
    spins[s] = (spins[s] + seconds * joints[3, s] * wp.dot(torque, axis)) / (1.0 + seconds * SPIN_DAMPING)
    force = both.w * wp.cross(torque, axis)
    wp.atomic_add(forces, a, -force)
    wp.atomic_add(forces, b, force)


STRAND_KERNELS = (turn_segments, bend_joints, push_segments)


class Strands(Material):
    """`anchors` is how the targets have turned each segment, as a step begins and ends; None if they have not."""

    anchors: tuple[wp.array, wp.array] | None = None

    def __init__(self, rods: Rods, settings: Settings, gravity: float) -> None:
        self._rods, ends, behind = rods, rods.segments, rods.behind
        presets, (is_pinned, is_clamped) = chosen(settings, "strand", STRANDS), chosen(settings, "roots", ROOTS)
        self.radii, density = (
            settings.painted(port, 1e-3) * each for port, each in zip(STRAND_PORTS[2:4], presets, strict=False)
        )
        stretch, bend = (
            settings.painted("strandStretch") * presets[2],
            settings.painted("strandBend") * presets[3] * 1e-6,
        )
        self.masses, self.pinned = density * rods.shares, ends[rods.roots, 0][: None if is_pinned else 0]
        none = np.zeros(len(ends))
        self.springs = Springs(rods.lengths, stretch[ends].mean(axis=1) / rods.lengths, none, none, none, rods.lengths)

        has_joint = behind >= 0
        spans, levers = (rods.lengths + rods.lengths[behind] * has_joint) / 2, has_joint / rods.lengths[behind]
        has_joint[rods.roots] = is_clamped
        self._bend = has_joint * bend[ends[:, 0]] / spans
        self._twist = self._bend * settings.painted("strandTwist")[ends[:, 0]]
        self._points = np.column_stack([np.where(behind >= 0, ends[behind, 0], ends[:, 0]), ends])
        levers = np.column_stack([levers, levers + 1 / rods.lengths, 1 / rods.lengths])
        loads = (np.maximum(self._bend, self._twist) * levers.sum(axis=1))[:, None] * levers
        rates = ratios(sums(self._points.ravel(), loads.ravel(), len(density)), self.masses)
        spacings = np.full(len(density), rods.lengths.max())
        np.minimum.at(spacings, ends, rods.lengths[:, None])
        self._bending = Bending(rates, spacings, bend / (density * gravity), rods.extent)
        self.kick_rate = self._bending.kick_rate

    def tune(self, kick: float, device: wp.Device) -> Springs:
        rods = self._rods
        loads, reaches = self._bending.tune(kick, rods.segments)
        loads = np.maximum(loads[self._points].max(axis=1), 1e-30)
        bend, twist = (each / np.maximum(loads / BEND_LIMIT, 1) for each in (self._bend, self._twist))
        lags = np.minimum(bend_lags(np.minimum(loads, BEND_LIMIT), kick) / kick, MOST_LAG)
        # A strand's true inertia about its axis is far too small for any kick, and too small to see.
        stiffness = np.maximum(bend, twist) * (1 + 2 * lags)
        inertias = 2 * (stiffness + stiffness[rods.ahead] * (rods.ahead >= 0)) * kick**2 / SPIN_LIMIT
        self._joints = upload([bend, twist, lags, ratios(np.ones(1), inertias).clip(max=1e30)], float, device)
        self._segments = upload(np.column_stack([rods.segments, rods.behind, rods.ahead]), wp.vec4i, device)
        self._tangents = upload(np.column_stack([rods.tangents, 1 / rods.lengths]), wp.vec4, device)
        axes = units(rods.tangents + rods.tangents[rods.behind] * (rods.behind >= 0)[:, None])
        self._axes, self._chords = upload(axes, wp.vec3, device), upload(rods.chords, wp.vec4i, device)
        self._rest = upload(rods.rest - rods.rest.mean(axis=0), wp.vec3, device)
        return self.springs._replace(smoothings=reaches / rods.lengths**2)

    def turns_to(self, points: wp.array) -> wp.array:
        """How each segment would have turned from rest, with its points there."""
        return segment_turns(self._chords, self._rest, points)

    def _kept(self, geometry: Bundle, name: str, dtype: type) -> wp.array | None:
        values = geometry.get(name)
        if values is None or values.dtype is not dtype or values.ndim != 1 or geometry.domain(name) != "curveVertex":
            return None
        state.check_finite(upload(values.numpy(), float, values.device), name, "number")
        return values.to(self._rest.device)

    def begin(self, motion: Motion) -> None:
        self._motion, geometry, device, rods = motion, motion.geometry, motion.context.device, self._rods
        turns, rest_turns, spins = (
            self._kept(geometry, *each) for each in (("turns", wp.quat), ("restTurns", wp.quat), ("spins", wp.float32))
        )
        unturned = wp.full(len(rods.of_vertex), wp.quat_identity(), dtype=wp.quat, device=device)
        self._rest_turns = unturned if rest_turns is None else rest_turns
        if turns is None:
            self._turns = self.turns_to(motion.places)
        else:
            self._turns = upload(turned(turns, self._rest_turns, undoes=True).numpy()[rods.vertices], wp.quat, device)
        self._spins = upload(0 * rods.lengths if spins is None else spins.numpy()[rods.vertices], float, device)
        anchors = self.anchors or [unturned[: len(rods.lengths)]] * 2
        self._anchors = upload([each.numpy() for each in anchors], wp.quat, device)
        self._angles, self._torques, self._now = (
            wp.zeros(len(rods.lengths), dtype=each, device=device) for each in (wp.vec3, wp.vec3, wp.vec4)
        )

    def _turn(self, now: float) -> None:
        motion = self._motion
        given = (self._segments, self._tangents, motion.places, motion.lightness, self._anchors, now / motion.duration)
        motion.context.run(
            turn_segments, len(self._turns), *given, motion.kick * (now > 0), self._spins, self._turns, self._now
        )

    def kick(self, now: float) -> None:
        motion, run, count = self._motion, self._motion.context.run, len(self._turns)
        self._turn(now)
        given = (self._segments, self._axes, self._joints, self._anchors, now / motion.duration, self._turns)
        run(bend_joints, count, *given, self._angles, self._torques)
        run(
            push_segments,
            count,
            self._segments,
            self._joints,
            self._now,
            self._torques,
            motion.kick,
            self._spins,
            motion.forces,
        )

    def end(self, geometry: Bundle) -> Bundle:
        self._turn(self._motion.duration)
        which, device = self._rods.of_vertex, self._turns.device
        kept = {
            "turns": turned(upload(self._turns.numpy()[which], wp.quat, device), self._rest_turns),
            "restTurns": self._rest_turns,
            "spins": upload(self._spins.numpy()[which], float, device),
        }
        return geometry.without(*kept).with_attributes(kept, dict.fromkeys(kept, "curveVertex"))
