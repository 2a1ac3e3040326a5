"""Where a collider is sharp enough to reach between the points of a cloth. Elsewhere its edges need not be tested."""

import treadle as wp
from treadle_ogn import Context


@wp.func
def _unit_normal(places: wp.array[wp.vec3], face: wp.vec3i):
    return wp.normalize(wp.cross(places[face.y] - places[face.x], places[face.z] - places[face.x]))


@wp.kernel
def _survey(faces: wp.array[wp.vec3i], places: wp.array[wp.vec3], normals: wp.array[wp.vec3], rims: wp.array[int]):
    face = faces[wp.tid()]
    normal = _unit_normal(places, face)
    for k in range(3):
        wp.atomic_add(normals, face[k], normal)
        wp.atomic_add(rims, face[k], face[(k + 1) % 3] - face[(k + 2) % 3])  # These cancel round an inner point.


@wp.kernel
def _mark(
    faces: wp.array[wp.vec3i],
    places: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    rims: wp.array[int],
    span: float,
    depth: float,
    sharp: wp.array[int],
):
    face = faces[wp.tid()]
    normal = _unit_normal(places, face)
    for k in range(3):
        point = face[k]
        one, other = places[face[(k + 1) % 3]] - places[point], places[face[(k + 2) % 3]] - places[point]
        tilt = normal - wp.normalize(normals[point])
        width = wp.max(wp.abs(wp.dot(one, wp.normalize(tilt))), wp.abs(wp.dot(other, wp.normalize(tilt))))
        sag = 0.5 * span * wp.length(tilt) * wp.max(0.5 * span / (width + 1.0e-20), 1.0)
        wp.atomic_max(sharp, point, int(sag > depth or rims[point] != 0))


def sharp_points(faces: wp.array, places: wp.array, span: float, depth: float, context: Context) -> wp.array:
    """1 for each point where the surface could rise by `depth` under an edge whose ends are `span` apart."""
    normals = wp.zeros_like(places)
    rims, sharp = (wp.zeros(len(places), dtype=int, device=places.device) for _ in range(2))
    context.run(_survey, len(faces), faces, places, normals, rims)
    context.run(_mark, len(faces), faces, places, normals, rims, span, depth, sharp)
    return sharp
