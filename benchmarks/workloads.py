"""Simulation workloads in the language that Treadle and Warp share. KERNEL_LIBRARY says which one runs them.

Each function prepares its data, and gives the step to time and a function that reads the result.
"""

import importlib
import os

from scenes import random_points, wave_heights

wp = importlib.import_module(os.environ.get("KERNEL_LIBRARY", "treadle"))
DEVICE = os.environ.get("KERNEL_DEVICE", "cpu")


def point_array(count, seed=7):
    return wp.array(random_points(count, seed), dtype=wp.vec3, device=DEVICE)


def launching(kernel, dim, arguments, result):
    return lambda: wp.launch(kernel, dim=dim, inputs=arguments, device=DEVICE), result.numpy


@wp.kernel
def fall_and_bounce(positions: wp.array(dtype=wp.vec3), velocities: wp.array(dtype=wp.vec3), dt: float):
    i = wp.tid()
    v = velocities[i] + wp.vec3(0.0, -9.8, 0.0) * dt
    p = positions[i] + v * dt
    if p[1] < -0.9:
        p = wp.vec3(p[0], -0.9, p[2])
        v = wp.vec3(v[0], -0.5 * v[1], v[2])
    positions[i] = p
    velocities[i] = v


def integrate():
    """4M particles take a step under gravity; memory is the limit."""
    positions = point_array(4_000_000)
    return launching(fall_and_bounce, len(positions), [positions, point_array(4_000_000, seed=8), 0.01], positions)


@wp.kernel
def lift_by_waves(rest: wp.array(dtype=wp.vec3), time: float, moved: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    p = rest[i]
    radius = wp.length(p)
    height = wp.sin(12.0 * radius - time) * wp.exp(-radius) + 0.1 * wp.cos(7.0 * p[0] + time)
    moved[i] = p + wp.vec3(0.0, height, 0.0)


def ripple():
    """1M points are deformed by a sine, a cosine and an exponential."""
    moved = point_array(1_000_000)
    return launching(lift_by_waves, len(moved), [point_array(1_000_000), 0.3, moved], moved)


@wp.kernel
def advance_heights(now: wp.array2d(dtype=float), before: wp.array2d(dtype=float), after: wp.array2d(dtype=float)):
    i, j = wp.tid()
    edge = now.shape[0] - 1
    near = now[wp.max(i - 1, 0), j] + now[wp.min(i + 1, edge), j]
    near += now[i, wp.max(j - 1, 0)] + now[i, wp.min(j + 1, edge)]
    after[i, j] = 2.0 * now[i, j] - before[i, j] + 0.2 * (near - 4.0 * now[i, j])


def wave():
    """A five-point stencil on 2048 x 2048 cells, clamped at the edges."""
    grids = [wp.array(each, dtype=float, device=DEVICE) for each in wave_heights()]
    return launching(advance_heights, (2048, 2048), grids, grids[2])


@wp.kernel
def sum_gravity(bodies: wp.array(dtype=wp.vec3), forces: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    force = wp.vec3(0.0, 0.0, 0.0)
    for j in range(bodies.shape[0]):
        apart = bodies[j] - bodies[i]
        nearness = 1.0 / wp.sqrt(wp.dot(apart, apart) + 0.01)
        force += apart * (nearness * nearness * nearness)
    forces[i] = force


def nbody():
    """Each of 8192 bodies pulls on every other."""
    forces = point_array(8192)
    return launching(sum_gravity, len(forces), [point_array(8192), forces], forces)


@wp.func
def distance_to_scene(p: wp.vec3):
    from_circle = wp.vec2(wp.length(wp.vec2(p[0], p[2])) - 1.0, p[1])
    return wp.min(wp.min(wp.length(from_circle) - 0.3, wp.length(p) - 0.5), p[1] + 0.8)


@wp.kernel
def march_rays(depths: wp.array2d(dtype=float)):
    i, j = wp.tid()
    direction = wp.normalize(wp.vec3(float(j) / 512.0 - 1.0, float(i) / 512.0 - 1.3, -1.5))
    travelled = float(0.0)
    for _ in range(96):
        gap = distance_to_scene(wp.vec3(0.0, 1.0, 3.0) + direction * travelled)
        if gap < 0.001 or travelled > 20.0:
            break
        travelled += gap
    depths[i, j] = wp.min(travelled, 20.0)


def raymarch():
    """1024 x 1024 rays march to a torus, a ball and a floor, each stopping in its own time."""
    depths = wp.zeros((1024, 1024), dtype=float, device=DEVICE)
    return launching(march_rays, depths.shape, [depths], depths)


@wp.kernel
def spread_onto_corners(particles: wp.array(dtype=wp.vec3), cells: wp.array3d(dtype=float)):
    p = (particles[wp.tid()] + wp.vec3(1.0, 1.0, 1.0)) * 31.0
    i, j, k = int(p[0]), int(p[1]), int(p[2])
    within = p - wp.vec3(float(i), float(j), float(k))
    for a in range(2):
        for b in range(2):
            for c in range(2):
                share = (1.0 - float(a) - within[0]) * (1.0 - float(b) - within[1]) * (1.0 - float(c) - within[2])
                wp.atomic_add(cells, i + a, j + b, k + c, wp.abs(share))


def splat():
    """1M particles add themselves atomically to 64 x 64 x 64 cells."""
    cells = wp.zeros((64, 64, 64), dtype=float, device=DEVICE)
    return launching(spread_onto_corners, 1_000_000, [point_array(1_000_000), cells], cells)


WORKLOADS = {each.__name__: each for each in (integrate, ripple, wave, nbody, raymarch, splat)}
