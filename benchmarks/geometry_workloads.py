"""Workloads that query geometry, in the form of those in workloads.py."""

import scenes
from workloads import DEVICE, launching, point_array, wp


@wp.kernel
def sum_density(grid: wp.uint64, points: wp.array(dtype=wp.vec3), reach: float, densities: wp.array(dtype=float)):
    i = wp.hash_grid_point_id(grid, wp.tid())
    density = float(0.0)
    for j in wp.hash_grid_query(grid, points[i], reach):
        weight = wp.max(1.0 - wp.length_sq(points[j] - points[i]) / (reach * reach), 0.0)
        density += weight * weight * weight
    densities[i] = density


def neighbours():
    """200k points are sorted into a hash grid, and each sums over the 30 or so near it."""
    points, reach, grid = point_array(200_000), scenes.REACH, wp.HashGrid(*[scenes.GRID_SIDE] * 3, device=DEVICE)
    densities = wp.zeros(len(points), dtype=float, device=DEVICE)
    query, result = launching(sum_density, len(points), [grid.id, points, reach, densities], densities)

    def step():
        grid.build(points, reach)
        query()

    return step, result


def hills():
    points, triangles = scenes.hills()
    return wp.Mesh(
        wp.array(points, dtype=wp.vec3, device=DEVICE), wp.array(triangles.ravel(), dtype=int, device=DEVICE)
    )


def querying_hills(kernel, places):
    mesh, distances = hills(), wp.zeros(len(places), dtype=float, device=DEVICE)
    places = wp.array(places, dtype=wp.vec3, device=DEVICE)
    return lambda: wp.launch(kernel, len(places), [mesh.id, places, distances], device=DEVICE), distances.numpy


@wp.kernel
def measure_gaps(mesh: wp.uint64, places: wp.array(dtype=wp.vec3), distances: wp.array(dtype=float)):
    i = wp.tid()
    nearest = wp.mesh_query_point_no_sign(mesh, places[i], 10.0)
    if nearest.result:
        distances[i] = wp.length(wp.mesh_eval_position(mesh, nearest.face, nearest.u, nearest.v) - places[i])


def closest():
    """50k scattered points each find the nearest of 179k triangles."""
    return querying_hills(measure_gaps, scenes.places_near_hills())


@wp.kernel
def look_down(mesh: wp.uint64, places: wp.array(dtype=wp.vec3), distances: wp.array(dtype=float)):
    i = wp.tid()
    aim = wp.normalize(wp.vec3(places[i][0], -2.0, places[i][2]))
    seen = wp.mesh_query_ray(mesh, wp.vec3(0.0, 2.0, 0.0), aim, 10.0)
    if seen.result:
        distances[i] = seen.t


def raycast():
    """200k rays, in no order, are cast at 179k triangles."""
    return querying_hills(look_down, scenes.places_to_aim_at())


def heights_seen(mesh):
    places, distances = point_array(1000), wp.zeros(1000, dtype=float, device=DEVICE)
    wp.launch(look_down, len(places), [mesh.id, places, distances], device=DEVICE)
    return distances.numpy()


def build():
    """A mesh of 179k triangles is made."""
    meshes = [hills()]

    def step():
        meshes[0] = wp.Mesh(meshes[0].points, meshes[0].indices)

    return step, lambda: heights_seen(meshes[0])


def refit():
    """That mesh takes in points that have moved."""
    mesh = hills()
    mesh.points.assign(scenes.hills()[0] * 1.5)
    return mesh.refit, lambda: heights_seen(mesh)
