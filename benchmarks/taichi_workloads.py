"""The nine workloads in Taichi on the CPU, with its defaults: fast maths, and no index checks."""

import numpy as np
import scenes
import taichi as ti
from scenes import GRID_SIDE, REACH, random_points
from taichi.math import vec2, vec3

ti.init(arch=ti.cpu, offline_cache=False, log_level=ti.ERROR)
Field = ti.template()


def field(values, vectors=True):
    shape = values.shape[:-1] if vectors else values.shape
    made = vec3.field(shape=shape) if vectors else ti.field(ti.i32 if values.dtype == np.int32 else ti.f32, shape)
    made.from_numpy(values)
    return made


def calling(kernel, *arguments):
    """The last argument is the result."""
    return lambda: (kernel(*arguments), ti.sync()), arguments[-1].to_numpy


@ti.kernel
def fall_and_bounce(velocities: Field, dt: ti.f32, positions: Field):
    for i in positions:
        v = velocities[i] + vec3(0, -9.8, 0) * dt
        p = positions[i] + v * dt
        if p.y < -0.9:
            p.y, v.y = -0.9, -0.5 * v.y
        positions[i], velocities[i] = p, v


def integrate():
    return calling(fall_and_bounce, field(random_points(4_000_000, 8)), 0.01, field(random_points(4_000_000)))


@ti.kernel
def lift_by_waves(rest: Field, time: ti.f32, moved: Field):
    for i in rest:
        p = rest[i]
        radius = p.norm()
        moved[i] = p + vec3(0, ti.sin(12 * radius - time) * ti.exp(-radius) + 0.1 * ti.cos(7 * p.x + time), 0)


def ripple():
    return calling(lift_by_waves, field(random_points(1_000_000)), 0.3, vec3.field(shape=1_000_000))


@ti.kernel
def advance_heights(now: Field, before: Field, after: Field):
    edge = now.shape[0] - 1
    for i, j in now:
        near = now[max(i - 1, 0), j] + now[min(i + 1, edge), j] + now[i, max(j - 1, 0)] + now[i, min(j + 1, edge)]
        after[i, j] = 2 * now[i, j] - before[i, j] + 0.2 * (near - 4 * now[i, j])


def wave():
    return calling(advance_heights, *(field(each, vectors=False) for each in scenes.wave_heights()))


@ti.kernel
def sum_gravity(bodies: Field, forces: Field):
    for i in bodies:
        force, here = vec3(0), bodies[i]
        for j in range(bodies.shape[0]):
            apart = bodies[j] - here
            nearness = 1 / ti.sqrt(apart.norm_sqr() + 0.01)
            force += apart * (nearness * nearness * nearness)
        forces[i] = force


def nbody():
    return calling(sum_gravity, field(random_points(8192)), vec3.field(shape=8192))


@ti.kernel
def march_rays(depths: Field):
    for i, j in depths:
        direction, travelled = vec3(j / 512 - 1, i / 512 - 1.3, -1.5).normalized(), 0.0
        for _ in range(96):
            p = vec3(0, 1, 3) + direction * travelled
            gap = min(vec2(p.xz.norm() - 1, p.y).norm() - 0.3, p.norm() - 0.5, p.y + 0.8)
            if gap < 0.001 or travelled > 20:
                break
            travelled += gap
        depths[i, j] = min(travelled, 20)


def raymarch():
    return calling(march_rays, ti.field(ti.f32, (1024, 1024)))


@ti.kernel
def spread_onto_corners(particles: Field, cells: Field):
    for n in particles:
        p = (particles[n] + 1) * 31
        first = ti.cast(p, ti.i32)
        for corner in ti.static(ti.grouped(ti.ndrange(2, 2, 2))):
            shares = 1 - corner - (p - first)
            cells[first + corner] += abs(shares.x * shares.y * shares.z)


def splat():
    return calling(spread_onto_corners, field(random_points(1_000_000)), ti.field(ti.f32, (64, 64, 64)))


@ti.func
def bucket(cell):
    wrapped = cell & (GRID_SIDE - 1)
    return (wrapped.x * GRID_SIDE + wrapped.y) * GRID_SIDE + wrapped.z


@ti.kernel
def sum_density(points: Field, starts: Field, order: Field, densities: Field):
    starts.fill(0)
    for i in points:
        starts[bucket(ti.floor(points[i] / REACH, ti.i32))] += 1
    ti.loop_config(serialize=True)
    for cell in range(GRID_SIDE**3):
        starts[cell + 1] = starts[cell + 1] + starts[cell]
    for i in points:
        order[ti.atomic_sub(starts[bucket(ti.floor(points[i] / REACH, ti.i32))], 1) - 1] = i
    for n in order:
        here, density = points[order[n]], 0.0
        for near in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
            cell = bucket(ti.floor(here / REACH, ti.i32) + near)
            for slot in range(starts[cell], starts[cell + 1]):
                density += max(1 - (points[order[slot]] - here).norm_sqr() / REACH**2, 0) ** 3
        densities[order[n]] = density


def neighbours():
    starts, order = ti.field(ti.i32, GRID_SIDE**3 + 1), ti.field(ti.i32, 200_000)
    return calling(sum_density, field(random_points(200_000)), starts, order, ti.field(ti.f32, 200_000))


@ti.func
def square_gap_to_edge(offset, edge):
    return (offset - edge * ti.math.clamp(offset.dot(edge) / edge.norm_sqr(), 0, 1)).norm_sqr()


@ti.func
def square_gap_to_triangle(p, a, b, c):
    normal = (b - a).cross(c - b)
    gap = (p - a).dot(normal) ** 2 / normal.norm_sqr()
    if min((b - a).cross(p - a).dot(normal), (c - b).cross(p - b).dot(normal), (a - c).cross(p - c).dot(normal)) < 0:
        gap = min(square_gap_to_edge(p - a, b - a), square_gap_to_edge(p - b, c - b), square_gap_to_edge(p - c, a - c))
    return gap


@ti.func
def square_gap_to_box(p, low, high):
    return max(low - p, p - high, 0).norm_sqr()


@ti.func
def reach_to_box(aim, low, high):
    one, other = (low - vec3(0, 2, 0)) / aim, (high - vec3(0, 2, 0)) / aim
    near = max(min(one, other).max(), 0)
    return near if near <= max(one, other).min() else 1e9


@ti.func
def reach_to_triangle(aim, a, b, c):
    eye = vec3(0, 2, 0) - a
    across, up = aim.cross(c - a), eye.cross(b - a)
    u, v, reach = vec3(eye.dot(across), aim.dot(up), (c - a).dot(up)) / (b - a).dot(across)
    return reach if min(u, v, 1 - u - v) >= -1e-5 else 1e9


@ti.func
def least_over_tree(query, to_box: Field, to_triangle: Field, boxes: Field, corners: Field, starts: Field):
    """A search, nearer child first, for the least of a measure that a box bounds from below."""
    best, top, leaves, stack = 100.0, 1, starts.shape[0] - 1, ti.Vector([1] * 24)
    while top:
        top -= 1
        node = stack[top]
        while 0 < node < leaves:
            left = to_box(query, boxes[2 * node, 0], boxes[2 * node, 1])
            right = to_box(query, boxes[2 * node + 1, 0], boxes[2 * node + 1, 1])
            node = 2 * node + (1 if right < left else 0)
            if max(left, right) < best:
                stack[top] = node ^ 1
                top += 1
            if min(left, right) >= best:
                node = 0
        if node:
            for at in range(starts[node - leaves], starts[node - leaves + 1]):
                best = min(best, to_triangle(query, corners[at, 0], corners[at, 1], corners[at, 2]))
    return best


def querying_hills(kernel, places):
    boxes, corners, starts = scenes.tree_of_hills()
    tree = field(boxes), field(corners), field(starts, vectors=False)
    return calling(kernel, *tree, field(places), ti.field(ti.f32, len(places)))


@ti.kernel
def measure_gaps(boxes: Field, corners: Field, starts: Field, places: Field, distances: Field):
    for i in places:
        distances[i] = ti.sqrt(
            least_over_tree(places[i], square_gap_to_box, square_gap_to_triangle, boxes, corners, starts)
        )


def closest():
    return querying_hills(measure_gaps, scenes.places_near_hills())


@ti.kernel
def look_down(boxes: Field, corners: Field, starts: Field, places: Field, distances: Field):
    for i in places:
        aim = vec3(places[i].x, -2, places[i].z).normalized()
        reach = least_over_tree(aim, reach_to_box, reach_to_triangle, boxes, corners, starts)
        distances[i] = reach if reach < 100 else 0


def raycast():
    return querying_hills(look_down, scenes.places_to_aim_at())
