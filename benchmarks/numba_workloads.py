"""The nine workloads in Numba, with parallel=True and fastmath=True, in float32 throughout and with no index checks."""

import math

import numba
import numpy as np
import scenes
from numba import float32 as f32
from numba import prange
from scenes import GRID_SIDE, REACH, random_points

parallel = numba.njit(parallel=True, fastmath=True, error_model="numpy")
inline = numba.njit(fastmath=True, inline="always", error_model="numpy")


def calling(function, *arguments):
    """The last argument is the result."""
    return lambda: function(*arguments), lambda: arguments[-1]


@inline
def row(array, i):
    return array[i, 0], array[i, 1], array[i, 2]


@inline
def minus(a, b):
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def unit(a):
    size = math.sqrt(dot(a, a))
    return a[0] / size, a[1] / size, a[2] / size


@parallel
def fall_and_bounce(velocities, dt, positions):
    for i in prange(len(positions)):
        rise = velocities[i, 1] - f32(9.8) * dt
        height = positions[i, 1] + rise * dt
        positions[i, 0] += velocities[i, 0] * dt
        positions[i, 2] += velocities[i, 2] * dt
        positions[i, 1] = max(height, f32(-0.9))
        velocities[i, 1] = f32(-0.5) * rise if height < f32(-0.9) else rise


def integrate():
    return calling(fall_and_bounce, random_points(4_000_000, 8), np.float32(0.01), random_points(4_000_000))


@parallel
def lift_by_waves(rest, time, moved):
    for i in prange(len(rest)):
        p = row(rest, i)
        radius = math.sqrt(dot(p, p))
        height = math.sin(f32(12) * radius - time) * math.exp(-radius) + f32(0.1) * math.cos(f32(7) * p[0] + time)
        moved[i, 0], moved[i, 1], moved[i, 2] = p[0], p[1] + height, p[2]


def ripple():
    return calling(lift_by_waves, random_points(1_000_000), np.float32(0.3), random_points(1_000_000))


@parallel
def advance_heights(now, before, after):
    edge = len(now) - 1
    for i in prange(len(now)):
        for j in range(len(now)):
            near = now[max(i - 1, 0), j] + now[min(i + 1, edge), j] + now[i, max(j - 1, 0)] + now[i, min(j + 1, edge)]
            after[i, j] = f32(2) * now[i, j] - before[i, j] + f32(0.2) * (near - f32(4) * now[i, j])


def wave():
    return calling(advance_heights, *scenes.wave_heights())


@parallel
def sum_gravity(bodies, forces):
    for i in prange(len(bodies)):
        x = y = z = f32(0)
        here = row(bodies, i)
        for j in range(len(bodies)):
            apart = minus(row(bodies, j), here)
            nearness = f32(1) / math.sqrt(dot(apart, apart) + f32(0.01))
            pull = nearness * nearness * nearness
            x, y, z = x + apart[0] * pull, y + apart[1] * pull, z + apart[2] * pull
        forces[i, 0], forces[i, 1], forces[i, 2] = x, y, z


def nbody():
    return calling(sum_gravity, random_points(8192), random_points(8192))


@parallel
def march_rays(depths):
    for i in prange(len(depths)):
        for j in range(len(depths)):
            way = unit((f32(j) / f32(512) - f32(1), f32(i) / f32(512) - f32(1.3), f32(-1.5)))
            travelled = f32(0)
            for _ in range(96):
                x, y, z = way[0] * travelled, f32(1) + way[1] * travelled, f32(3) + way[2] * travelled
                ring = math.sqrt(x * x + z * z) - f32(1)
                gap = min(math.sqrt(ring * ring + y * y) - f32(0.3), math.sqrt(x * x + y * y + z * z) - f32(0.5))
                gap = min(gap, y + f32(0.8))
                if gap < f32(0.001) or travelled > f32(20):
                    break
                travelled += gap
            depths[i, j] = min(travelled, f32(20))


def raymarch():
    return calling(march_rays, np.zeros((1024, 1024), np.float32))


@parallel
def spread_onto_corners(particles, parts, cells):
    """Numba has no atomics on the CPU, so each thread has a grid of its own."""
    private = np.zeros((parts, 64, 64, 64), np.float32)
    for part in prange(parts):
        for n in range(part * len(particles) // parts, (part + 1) * len(particles) // parts):
            p = row(particles, n)
            x, y, z = (p[0] + f32(1)) * f32(31), (p[1] + f32(1)) * f32(31), (p[2] + f32(1)) * f32(31)
            i, j, k = int(x), int(y), int(z)
            for a in range(2):
                for b in range(2):
                    for c in range(2):
                        share = (f32(1 - a + i) - x) * (f32(1 - b + j) - y) * (f32(1 - c + k) - z)
                        private[part, i + a, j + b, k + c] += abs(share)
    for part in range(parts):
        cells += private[part]


def splat():
    return calling(spread_onto_corners, random_points(1_000_000), numba.get_num_threads(), np.zeros((64,) * 3, "f4"))


@inline
def cell_of(x):
    return math.floor(x / f32(REACH))


@inline
def bucket(x, y, z):
    return (x % GRID_SIDE * GRID_SIDE + y % GRID_SIDE) * GRID_SIDE + z % GRID_SIDE


@parallel
def sum_density(points, densities):
    buckets, starts = np.empty(len(points), np.int32), np.zeros(GRID_SIDE**3 + 1, np.int32)
    for i in prange(len(points)):
        buckets[i] = bucket(cell_of(points[i, 0]), cell_of(points[i, 1]), cell_of(points[i, 2]))
    for each in buckets:
        starts[each] += 1
    for cell in range(GRID_SIDE**3):
        starts[cell + 1] += starts[cell]
    order = np.empty(len(points), np.int32)
    for i in range(len(points)):
        starts[buckets[i]] -= 1
        order[starts[buckets[i]]] = i
    for n in prange(len(points)):
        here, density = row(points, order[n]), f32(0)
        x, y, z = cell_of(here[0]), cell_of(here[1]), cell_of(here[2])
        for near in range(27):
            cell = bucket(x - 1 + near // 9, y - 1 + near // 3 % 3, z - 1 + near % 3)
            for slot in range(starts[cell], starts[cell + 1]):
                apart = minus(row(points, order[slot]), here)
                weight = max(f32(1) - dot(apart, apart) / f32(REACH * REACH), f32(0))
                density += weight * weight * weight
        densities[order[n]] = density


def neighbours():
    return calling(sum_density, random_points(200_000), np.zeros(200_000, np.float32))


@inline
def square_gap_to_edge(offset, edge):
    along = min(max(dot(offset, edge) / dot(edge, edge), f32(0)), f32(1))
    rest = minus(offset, (edge[0] * along, edge[1] * along, edge[2] * along))
    return dot(rest, rest)


@inline
def square_gap_to_triangle(p, corners):
    a, b, c = row(corners, 0), row(corners, 1), row(corners, 2)
    ab, bc, ca, ap, bp, cp = minus(b, a), minus(c, b), minus(a, c), minus(p, a), minus(p, b), minus(p, c)
    normal = cross(ab, bc)
    if min(dot(cross(ab, ap), normal), dot(cross(bc, bp), normal), dot(cross(ca, cp), normal)) >= 0:
        return dot(ap, normal) * dot(ap, normal) / dot(normal, normal)
    return min(square_gap_to_edge(ap, ab), square_gap_to_edge(bp, bc), square_gap_to_edge(cp, ca))


@inline
def square_gap_to_box(p, box):
    total = f32(0)
    for axis in range(3):
        outside = max(box[0, axis] - p[axis], p[axis] - box[1, axis], f32(0))
        total += outside * outside
    return total


@inline
def reach_to_box(aim, box):
    near, far, eye = f32(0), f32(1e9), (f32(0), f32(2), f32(0))
    for axis in range(3):
        low, high = (box[0, axis] - eye[axis]) / aim[axis], (box[1, axis] - eye[axis]) / aim[axis]
        near, far = max(near, min(low, high)), min(far, max(low, high))
    return near if near <= far else f32(1e9)


@inline
def reach_to_triangle(aim, corners):
    a = row(corners, 0)
    ab, ac, eye = minus(row(corners, 1), a), minus(row(corners, 2), a), minus((f32(0), f32(2), f32(0)), a)
    across, up = cross(aim, ac), cross(eye, ab)
    scale = f32(1) / dot(ab, across)
    u, v = dot(eye, across) * scale, dot(aim, up) * scale
    return dot(ac, up) * scale if min(u, v, f32(1) - u - v) >= f32(-1e-5) else f32(1e9)


def least_over_tree(to_box, to_triangle):
    """A search, nearer child first, for the least of a measure that a box bounds from below."""

    @numba.njit(fastmath=True, error_model="numpy")
    def search(query, boxes, corners, starts, stack):
        best, top, leaves = f32(100), 1, len(starts) - 1
        stack[0] = 1
        while top:
            top -= 1
            node = stack[top]
            while node < leaves:
                left, right = to_box(query, boxes[2 * node]), to_box(query, boxes[2 * node + 1])
                node = 2 * node + (right < left)
                if max(left, right) < best:
                    stack[top], top = node ^ 1, top + 1
                if min(left, right) >= best:
                    break
            else:
                for triangle in range(starts[node - leaves], starts[node - leaves + 1]):
                    best = min(best, to_triangle(query, corners[triangle]))
        return best

    return search


nearest, first_hit = (
    least_over_tree(square_gap_to_box, square_gap_to_triangle),
    least_over_tree(reach_to_box, reach_to_triangle),
)
BATCH = 500


@parallel
def measure_gaps(boxes, corners, starts, places, distances):
    for batch in prange(len(places) // BATCH):
        stack = np.empty(64, np.int64)
        for i in range(batch * BATCH, (batch + 1) * BATCH):
            distances[i] = math.sqrt(nearest(row(places, i), boxes, corners, starts, stack))


def closest():
    return calling(measure_gaps, *scenes.tree_of_hills(), scenes.places_near_hills(), np.zeros(50_000, np.float32))


@parallel
def look_down(boxes, corners, starts, places, distances):
    for batch in prange(len(places) // BATCH):
        stack = np.empty(64, np.int64)
        for i in range(batch * BATCH, (batch + 1) * BATCH):
            reach = first_hit(unit((places[i, 0], f32(-2), places[i, 2])), boxes, corners, starts, stack)
            distances[i] = reach if reach < 100 else 0


def raycast():
    return calling(look_down, *scenes.tree_of_hills(), scenes.places_to_aim_at(), np.zeros(200_000, np.float32))
