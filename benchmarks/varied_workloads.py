"""Other kinds of kernel, beside Warp alone, so that the compiler is not tuned to the nine."""

import numpy as np
from workloads import DEVICE, launching, point_array, wp


@wp.kernel
def next_generation(now: wp.array2d(dtype=int), after: wp.array2d(dtype=int)):
    i, j = wp.tid()
    side = now.shape[0]
    alive = int(0)
    for a in range(-1, 2):
        for b in range(-1, 2):
            alive += now[(i + a + side) % side, (j + b + side) % side]
    after[i, j] = wp.where(alive == 3 or alive - now[i, j] == 3, 1, 0)


def life():
    """Conway's rule on a torus of 1000 x 1000 integers."""
    grids = [
        wp.array(each, dtype=int, device=DEVICE) for each in np.random.default_rng(7).integers(0, 2, (2, 1000, 1000))
    ]
    return launching(next_generation, (1000, 1000), grids, grids[1])


@wp.kernel
def average_others(points: wp.array(dtype=wp.vec3), others: wp.array2d(dtype=int), out: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    total = wp.vec3()
    for k in range(others.shape[1]):
        total += points[others[i, k]]
    out[i] = total / float(others.shape[1])


def gather():
    """Each of 500k points averages six others, named by index, from nearby in memory."""
    count = 500_000
    others = (np.arange(count)[:, None] + np.random.default_rng(7).integers(-700, 700, (count, 6))) % count
    out = point_array(count)
    return launching(average_others, count, [point_array(count), wp.array(others, dtype=int, device=DEVICE), out], out)


@wp.kernel
def layer_noise(points: wp.array(dtype=wp.vec3), out: wp.array(dtype=float)):
    i = wp.tid()
    state = wp.rand_init(7)
    out[i] = wp.noise(state, points[i] * 4.0) + 0.5 * wp.noise(state, points[i] * 8.0)


def noise():
    """Two octaves of Perlin noise at 200k points."""
    out = wp.zeros(200_000, dtype=float, device=DEVICE)
    return launching(layer_noise, len(out), [point_array(len(out)), out], out)


@wp.kernel
def twist(points: wp.array(dtype=wp.vec3), out: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    p = points[i]
    turn = wp.quat_from_axis_angle(wp.normalize(p + wp.vec3(0.0, 2.0, 0.0)), 3.0 * p[1])
    out[i] = wp.quat_rotate(turn * wp.quat_rpy(0.1, p[0], 0.3), p)


def quaternions():
    """500k points are each turned by a product of two rotations."""
    out = point_array(500_000)
    return launching(twist, len(out), [point_array(len(out)), out], out)


@wp.kernel
def find_stress(strains: wp.array(dtype=wp.mat33), out: wp.array(dtype=wp.mat33)):
    i = wp.tid()
    f = strains[i]
    undone = wp.transpose(wp.inverse(f))
    volume = wp.determinant(f)
    out[i] = (f - undone) * 2.0 + undone * (volume - 1.0) * volume + f * wp.transpose(f)


def matrices():
    """500k matrices of 3 x 3 each give a stress, by an inverse and a product."""
    strains = np.eye(3) + 0.2 * np.random.default_rng(7).random((500_000, 3, 3))
    arrays = [wp.array(strains, dtype=wp.mat33, device=DEVICE) for _ in range(2)]
    return launching(find_stress, len(strains), arrays, arrays[1])


@wp.kernel
def solve_kepler(mean: wp.array(dtype=wp.float64), out: wp.array(dtype=wp.float64)):
    i = wp.tid()
    angle = mean[i]
    stretch = wp.float64(0.6)
    for _ in range(5):
        angle -= (angle - stretch * wp.sin(angle) - mean[i]) / (wp.float64(1.0) - stretch * wp.cos(angle))
    out[i] = angle


def doubles():
    """Kepler's equation by Newton's method in float64, for 200k orbits."""
    mean, out = (wp.array(np.linspace(0, 6, 200_000), dtype=wp.float64, device=DEVICE) for _ in range(2))
    return launching(solve_kepler, len(out), [mean, out], out)


@wp.kernel
def count_hailstones(out: wp.array(dtype=int)):
    i = wp.tid()
    n = i + 1
    steps = int(0)
    while n != 1:
        if n % 2 == 0:
            n = n // 2
        else:
            n = 3 * n + 1
        steps += 1
    out[i] = steps


def collatz():
    """A while loop of very uneven length, for 100k starting values."""
    out = wp.zeros(100_000, dtype=int, device=DEVICE)
    return launching(count_hailstones, len(out), [out], out)


@wp.kernel
def scale(values: wp.array(dtype=float), factor: float, out: wp.array(dtype=float)):
    out[wp.tid()] = values[wp.tid()] * factor


def launch():
    """The cost of a launch itself: 100 elements."""
    values, out = (wp.ones(100, dtype=float, device=DEVICE) for _ in range(2))
    return launching(scale, 100, [values, 2.0, out], out)
