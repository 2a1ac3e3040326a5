"""The workloads in Dr.Jit's LLVM back end, which needs the system's libLLVM. Each step traces its kernel again.

Dr.Jit keeps each component of a vector in an array of its own, and has no geometry queries.
"""

import drjit as dr
import numpy as np
import scenes
from drjit.llvm import Array2f, Array3f, Bool, Float, Int, UInt


def point_array(count, seed=7):
    return Array3f(np.ascontiguousarray(scenes.random_points(count, seed).T))


def smaller(a, b):
    """`dr.minimum` of floats ends the process under LLVM 15, which Debian 12 has."""
    return dr.select(a < b, a, b)


def evaluating(compute, shape=None):
    """`compute` gives a vector for each thread or, with a `shape`, a number."""
    latest = []

    def step():
        latest[:] = [compute()]
        dr.eval(latest)
        dr.sync_thread()

    return step, lambda: latest[0].numpy().reshape(shape) if shape else latest[0].numpy().T


def integrate():
    state = [point_array(4_000_000), point_array(4_000_000, seed=8)]

    def compute():
        v = state[1] + Array3f(0.0, -9.8, 0.0) * 0.01
        p = state[0] + v * 0.01
        v.y, p.y = dr.select(p.y < -0.9, -0.5 * v.y, v.y), dr.select(p.y < -0.9, -0.9, p.y)
        state[:] = p, v
        dr.schedule(v)
        return p

    return evaluating(compute)


def ripple():
    p, time = point_array(1_000_000), dr.opaque(Float, 0.3)

    def compute():
        radius = dr.norm(p)
        return Array3f(p.x, p.y + dr.sin(12 * radius - time) * dr.exp(-radius) + 0.1 * dr.cos(7 * p.x + time), p.z)

    return evaluating(compute)


def wave(side=2048):
    now, before, _ = (Float(each.ravel()) for each in scenes.wave_heights())

    def compute():
        thread = dr.arange(Int, side * side)
        i, j = thread // side, thread % side
        near = sum(
            dr.gather(Float, now, UInt(dr.clip(i + a, 0, side - 1) * side + dr.clip(j + b, 0, side - 1)))
            for a, b in ((-1, 0), (1, 0), (0, -1), (0, 1))
        )
        return 2 * now - before + 0.2 * (near - 4 * now)

    return evaluating(compute, (side, side))


def nbody(count=8192):
    bodies = point_array(count)

    def pull(j, force):
        apart = Array3f([dr.gather(Float, axis, j) for axis in bodies]) - bodies
        nearness = dr.rsqrt(dr.squared_norm(apart) + 0.01)
        return j + 1, force + apart * (nearness * nearness * nearness)

    return evaluating(lambda: dr.while_loop((UInt(0), dr.zeros(Array3f, count)), lambda j, _: j < count, pull)[1])


def raymarch(side=1024):
    def compute():
        thread = dr.arange(UInt, side * side)
        direction = dr.normalize(Array3f(Float(thread % side) / 512 - 1, Float(thread // side) / 512 - 1.3, -1.5))

        def march(going, steps, travelled):
            p = Array3f(0.0, 1.0, 3.0) + direction * travelled
            ring = dr.norm(Array2f(dr.norm(Array2f(p.x, p.z)) - 1, p.y)) - 0.3
            gap = smaller(smaller(ring, dr.norm(p) - 0.5), p.y + 0.8)
            moves = (gap >= 0.001) & (travelled <= 20)
            return moves & (steps < 95), steps + 1, dr.select(moves, travelled + gap, travelled)

        start = Bool(True), UInt(0), dr.zeros(Float, side * side)
        return smaller(dr.while_loop(start, lambda going, *_: going, march)[2], 20)

    return evaluating(compute, (side, side))


def splat(side=64):
    particles, cells = point_array(1_000_000), dr.zeros(Float, side**3)

    def compute():
        p = (particles + 1) * 31
        i, j, k = (UInt(each) for each in p)
        within = p - Array3f(Float(i), Float(j), Float(k))
        for a, b, c in np.ndindex(2, 2, 2):
            share = (1 - a - within.x) * (1 - b - within.y) * (1 - c - within.z)
            dr.scatter_add(cells, dr.abs(share), ((i + a) * side + j + b) * side + k + c)
        return cells

    return evaluating(compute, (side, side, side))
