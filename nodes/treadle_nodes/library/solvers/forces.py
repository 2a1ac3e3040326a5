"""The force fields on a solver's `forces` port, which Force nodes make.

Together they give each place a *pull*: the acceleration of a thing at rest there, and then a drag. A thing with the
velocity v gains `pull.xyz - pull.w * v` each second.
"""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.spaces import Space
from treadle_ogn import Bundle, Context, GraphError, Inputs
from treadle_ogn.toolkit import realized

KINDS = ("uniform", "attractor", "vortex", "turbulence", "volume")
_UNIFORM, _ATTRACTOR, _VORTEX, _TURBULENCE, _VOLUME = range(5)
_CURL = 1.22
"""The root mean square of curl noise."""
_COLUMNS: dict[str, Any] = {
    "points": wp.vec3,
    "normals": wp.vec3,
    "widths": wp.float32,
    "forceStrengths": wp.float32,
    "forceDrags": wp.float32,
    "forceSizes": wp.float32,
    "forceKinds": wp.int32,
    "forceSeeds": wp.int32,
}


@wp.struct
class _Field:
    center: wp.vec3
    origin: wp.vec3  # Of the solver's space, from the center.
    unit: float
    axis: wp.vec3
    radius: float
    strength: float
    drag: float
    size: float
    kind: int
    seed: int
    volume: wp.uint64


@wp.func
def _faded(field: _Field, offset: wp.vec3, way: wp.vec3):
    share = wp.where(field.radius > 0.0, 1.0 - wp.smoothstep(0.5, 1.0, wp.length(offset) / field.radius), 1.0)
    return share * wp.vec4(field.strength * way, field.drag)


@wp.kernel
def _add_shape(field: _Field, time: float, places: wp.array[wp.vec3], pulls: wp.array[wp.vec4]):
    i = wp.tid()
    offset, way = field.origin + field.unit * places[i], field.axis
    if field.kind != _UNIFORM:
        way = wp.where(field.kind == _VORTEX, wp.cross(field.axis, offset), -offset)
        way /= wp.max(wp.length(way), field.size)
    pulls[i] = pulls[i] + _faded(field, offset, way)


@wp.kernel
def _add_eddies(field: _Field, time: float, places: wp.array[wp.vec3], pulls: wp.array[wp.vec4]):
    i = wp.tid()
    offset = field.origin + field.unit * places[i]
    way = wp.curlnoise(wp.rand_init(field.seed), offset / field.size + time * wp.vec3(0.53, -0.71, 0.47)) / _CURL
    pulls[i] = pulls[i] + _faded(field, offset, way)


@wp.kernel
def _add_volume(field: _Field, time: float, places: wp.array[wp.vec3], pulls: wp.array[wp.vec4]):
    i = wp.tid()
    offset = field.origin + field.unit * places[i]
    voxel = wp.volume_world_to_index(field.volume, field.center + offset)
    pulls[i] = pulls[i] + _faded(field, offset, wp.volume_sample_v(field.volume, voxel, wp.Volume.LINEAR))


@wp.func
def mean_acceleration(pull: wp.vec4, velocity: wp.vec3, seconds: float):
    """What a pull does through some time, which is exact for any drag."""
    decay = pull.w * seconds
    effect = wp.where(decay < 0.01, 1.0 - 0.5 * decay, (1.0 - wp.exp(-decay)) / decay)
    return effect * (wp.vec3(pull.x, pull.y, pull.z) - pull.w * velocity)


@wp.kernel
def _accelerate(pulls: wp.array[wp.vec4], velocities: wp.array[wp.vec3], seconds: float, result: wp.array[wp.vec3]):
    i = wp.tid()
    result[i] = mean_acceleration(pulls[i], velocities[i], seconds)


def _rows(forces: Bundle) -> list[tuple[Any, ...]]:
    if not state.has_points(forces):
        return []
    if any(name not in forces or forces[name].dtype is not dtype for name, dtype in _COLUMNS.items()):
        raise GraphError("this is not a force", hint="wire a Force node here", key="inputs.forces")
    columns = [forces[name].numpy() for name in _COLUMNS]
    if any(len(each) != len(columns[0]) or not (abs(each) < state.LARGEST).all() for each in columns):
        raise GraphError("each force needs one finite value of each setting", key="inputs.forces")
    return list(zip(*(each.tolist() for each in columns), strict=True))


class Forces:
    """False if there are none. Places are in `space`, or else the world; `now` is in seconds since the step began."""

    def __init__(self, inputs: Inputs, context: Context, space: Space | None = None) -> None:
        self._context, self._duration, self._fields = context, inputs.deltaSeconds, list[Any]()
        forces = realized(inputs.forces)
        self._volumes = [state.volume_on(each, context.device) for each in forces.volumes.values()]
        volumes = iter(self._volumes)
        origin, unit = (np.array(space.origin), space.unit) if space else (np.zeros(3), 1.0)
        for center, axis, width, strength, drag, size, kind, seed in _rows(forces):
            volume = next(volumes, None) if kind == _VOLUME else None
            if kind == _VOLUME and (volume is None or volume.dtype is not wp.vec3):
                raise GraphError("a force has lost its volume", key="inputs.forces")
            where = (wp.vec3(*center), wp.vec3(*(origin - center)), unit, wp.vec3(*axis), 0.5 * width)
            law = (strength, max(drag, 0.0), max(size, 1e-6), kind, seed, volume.id if volume else 0)
            self._fields.append(_Field(*where, *law))

    def __bool__(self) -> bool:
        return bool(self._fields)

    def pulls(self, places: wp.array, now: float) -> wp.array:
        pulls = wp.zeros(len(places), dtype=wp.vec4, device=places.device)
        for field in self._fields:
            time = self._context.time - self._duration + now if field.kind == _TURBULENCE else 0.0
            kernel = {_TURBULENCE: _add_eddies, _VOLUME: _add_volume}.get(field.kind, _add_shape)
            wp.launch(kernel, len(places), [field, time, places, pulls], device=places.device)
        return pulls

    def accelerations(self, places: wp.array, velocities: wp.array, now: float, seconds: float) -> wp.array:
        """Their mean over the next `seconds`, in metres a second squared. No drag makes them overshoot."""
        result = wp.zeros(len(places), dtype=wp.vec3, device=places.device)
        if self:
            pulls = self.pulls(places, now + 0.5 * seconds)
            wp.launch(_accelerate, len(places), [pulls, velocities, seconds, result], device=places.device)
        return result

    def strongest(self, places: wp.array) -> float:
        """The most speed that they may add each second through the step, for choosing substeps."""
        if not self:
            return 0.0
        at_rest = self.accelerations(places, wp.zeros_like(places), 0.0, self._duration)
        # A point may fly into a field that it is not yet in.
        ahead = max(abs(each.strength) / max(each.drag * self._duration, 1.0) for each in self._fields)
        return float(max(state.longest(at_rest, "forces", "forces"), ahead))
