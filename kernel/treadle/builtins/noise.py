"""Perlin's gradient noise in one to four dimensions, and flows made from it."""

from typing import Any

from treadle.builtins.language import where
from treadle.builtins.making_values import vector
from treadle.builtins.primitives import floor
from treadle.builtins.random import _hash, randf
from treadle.builtins.vectors import dot, normalize
from treadle.frontend.definitions import Updated, builtin
from treadle.types.aliases import vec2, vec3, vec4
from treadle.types.scalars import uint32

_MANUAL_SECTION = "Random numbers and noise"

_PRIMES = (73856093, 19349663, 53471161, 10000019)
"""A lattice point's hash mixes its coordinates with these."""
_FIELD_OFFSETS = (10019689, 13112221)


@builtin
def _lattice_gradient(state: uint32, corner: Any):
    last = len(corner) - 1
    key = uint32(corner[last] * _PRIMES[last]) + state
    for axis in range(last):
        key ^= uint32(corner[axis] * _PRIMES[axis])
    if last == 0:
        return vector(randf(key, -1.0, 1.0), length=1)
    direction = vector(length=len(corner), dtype=float)
    for axis in range(len(corner)):
        direction[axis] = randf(key) - 0.5
    return normalize(direction)


@builtin
def _blend(state: uint32, corner: Any, far_corner: Any, offset: Any, axis: int):
    """The noise and its gradient, blended over the axes up to `axis`."""
    if axis < 0:
        gradient = _lattice_gradient(state, corner)
        return dot(gradient, offset), gradient
    t = offset[axis]
    near, near_gradient = _blend(state, corner, far_corner, offset, axis - 1)
    corner[axis], offset[axis] = far_corner[axis], t - 1.0
    far, far_gradient = _blend(state, corner, far_corner, offset, axis - 1)
    weight = t * t * t * (t * (t * 6.0 - 15.0) + 10.0)
    gradient = (far_gradient - near_gradient) * weight + near_gradient
    gradient[axis] += (far - near) * (30.0 * t * t * (t * (t - 2.0) + 1.0))
    return (far - near) * weight + near, gradient


@builtin
def _perlin(state: uint32, point: Any, periods: Any = None):
    corner = far_corner = vector(length=len(point), dtype=int)
    for axis in range(len(point)):
        whole = floor(point[axis])
        point[axis] -= whole
        corner[axis], far_corner[axis] = int(whole), int(whole) + 1
        if periods is not None:
            rest = corner[axis] % periods[axis]
            corner[axis] = where(rest < 0, rest + periods[axis], rest)
            far_corner[axis] = where(corner[axis] + 1 == periods[axis], 0, corner[axis] + 1)
    return _blend(state, corner, far_corner, point, len(point) - 1)


@builtin
def noise(state: uint32, x: float) -> float:
    """Smooth noise between -1 and 1, with features about one unit across. `state` picks the pattern, and is kept."""
    return _perlin(state, vector(x, length=1))[0]


@builtin
def noise(state: uint32, xy: vec2) -> float:
    return _perlin(state, xy)[0]


@builtin
def noise(state: uint32, xyz: vec3) -> float:
    return _perlin(state, xyz)[0]


@builtin
def noise(state: uint32, xyzt: vec4) -> float:
    return _perlin(state, xyzt)[0]


@builtin
def pnoise(state: uint32, x: float, px: int) -> float:
    """`noise` that repeats along each axis with a positive whole period."""
    return _perlin(state, vector(x, length=1), (px,))[0]


@builtin
def pnoise(state: uint32, xy: vec2, px: int, py: int) -> float:
    return _perlin(state, xy, (px, py))[0]


@builtin
def pnoise(state: uint32, xyz: vec3, px: int, py: int, pz: int) -> float:
    return _perlin(state, xyz, (px, py, pz))[0]


@builtin
def pnoise(state: uint32, xyzt: vec4, px: int, py: int, pz: int, pt: int) -> float:
    return _perlin(state, xyzt, (px, py, pz, pt))[0]


@builtin
def _curl_of_octave(state: Updated[uint32], point: Any):
    first = _perlin(state, point)[1]
    if len(point) == 2:
        return vec2(-first.y, first.x)
    state = _hash(state + _hash(_FIELD_OFFSETS[0]))
    second = _perlin(state, point)[1]
    state = _hash(state + _hash(_FIELD_OFFSETS[1]))
    third = _perlin(state, point)[1]
    return vec3(third.y - second.z, first.z - third.x, second.x - first.y)


@builtin
def _curl(state: uint32, point: Any, octaves: uint32, lacunarity: float, gain: float, total: Any):
    frequency, amplitude, octave = 1.0, 1.0, uint32(0)
    while octave < octaves:
        total += amplitude * _curl_of_octave(state, frequency * point)
        frequency, amplitude, octave = frequency * lacunarity, amplitude * gain, octave + 1
    return total


@builtin
def curlnoise(state: uint32, xy: vec2, octaves: uint32 = 1, lacunarity: float = 2.0, gain: float = 0.5) -> vec2:
    """A swirling flow with no divergence. Each octave is `lacunarity` times as fine and `gain` times as strong."""
    return _curl(state, xy, octaves, lacunarity, gain, vec2())


@builtin
def curlnoise(state: uint32, xyz: vec3, octaves: uint32 = 1, lacunarity: float = 2.0, gain: float = 0.5) -> vec3:
    return _curl(state, xyz, octaves, lacunarity, gain, vec3())


@builtin
def curlnoise(state: uint32, xyzt: vec4, octaves: uint32 = 1, lacunarity: float = 2.0, gain: float = 0.5) -> vec3:
    return _curl(state, xyzt, octaves, lacunarity, gain, vec3())
