"""What keeping the threads' order costs: each kernel beside itself with `repeatable=False`, which checks nothing.

The two take turns in one process, and each figure is the median of its runs after the first few.
"""

import statistics
import time

import numpy as np

import treadle as wp

SECONDS = 3.0
random = np.random.default_rng(0)


def scatter(repeatable, count, fresh=False):
    @wp.kernel(repeatable=repeatable)
    def move(values: wp.array[wp.vec3], places: wp.array[int], moved: wp.array[wp.vec3]):
        i = wp.tid()
        moved[places[i]] = values[i]

    places, values = wp.array(random.permutation(count), dtype=int), wp.ones(count, dtype=wp.vec3)
    moved, order = wp.empty_like(values), places.numpy()

    def step():
        if fresh:
            swapped = random.choice(count, 2, replace=False)
            order[swapped] = order[swapped[::-1]]
        wp.launch(move, count, [values, places, moved])

    return step


def springs(repeatable, side):
    @wp.kernel(repeatable=repeatable)
    def relax(first: int, ends: wp.array[wp.vec2i], rest: wp.array[float], points: wp.array[wp.vec3]):
        spring = first + wp.tid()
        pair = ends[spring]
        one, other = points[pair.x], points[pair.y]
        length = wp.length(other - one)
        if length > 0.0:
            pull = 0.5 * (1.0 - rest[spring] / length) * (other - one)
            points[pair.x] = one + pull
            points[pair.y] = other - pull

    grid = np.arange(side * side).reshape(side, side)
    colours = [np.stack([g[:, at:-1:2], g[:, at + 1 :: 2]], -1).reshape(-1, 2) for g in (grid, grid.T) for at in (0, 1)]
    colours = [each[np.argsort(each[:, 0])] for each in colours]
    ends = wp.array(np.concatenate(colours), dtype=wp.vec2i)
    rest, points = wp.ones(len(ends)), wp.array(random.normal(size=(side * side, 3)), dtype=wp.vec3)
    firsts = np.cumsum([0, *map(len, colours)]).tolist()

    def step():
        for first, colour in zip(firsts, colours, strict=False):
            wp.launch(relax, len(colour), [first, ends, rest, points])

    return step


def largest(repeatable, count):
    @wp.kernel(repeatable=repeatable)
    def find(points: wp.array[wp.vec3], most: wp.array[float]):
        value = wp.noise(wp.rand_init(1), points[wp.tid()])
        if value > most[0]:
            most[0] = value

    points, most = wp.array(random.normal(size=(count, 3)), dtype=wp.vec3), wp.zeros(1)
    return lambda: wp.launch(find, count, [points, most])


WORKLOADS = {
    "scatter by a permutation, 100,000 points": lambda repeatable: scatter(repeatable, 100_000),
    "scatter by a permutation, 4M points": lambda repeatable: scatter(repeatable, 4_000_000),
    "the same, with a new permutation each time": lambda repeatable: scatter(repeatable, 4_000_000, fresh=True),
    "springs in four colours, 64 x 64 points": lambda repeatable: springs(repeatable, 64),
    "springs in four colours, 256 x 256 points": lambda repeatable: springs(repeatable, 256),
    "springs in four colours, 1024 x 1024 points": lambda repeatable: springs(repeatable, 1024),
    "the largest of 1M noise values, by plain stores": lambda repeatable: largest(repeatable, 1_000_000),
}


def main():
    print("| workload | in order, ms | unchecked, ms | share of the speed |\n|---|---|---|---|")
    for name, make in WORKLOADS.items():
        steps, times = [make(True), make(False)], [[], []]
        for step in steps * 3:
            step()
        deadline = time.perf_counter() + SECONDS
        while time.perf_counter() < deadline:
            for step, taken in zip(steps, times, strict=True):
                start = time.perf_counter()
                step()
                taken.append(time.perf_counter() - start)
        ordered, unchecked = map(statistics.median, times)
        print(f"| {name} | {ordered * 1e3:.3g} | {unchecked * 1e3:.3g} | {unchecked / ordered:.0%} |", flush=True)


if __name__ == "__main__":
    main()
