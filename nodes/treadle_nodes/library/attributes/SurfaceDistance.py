"""Distances along faces and curves, by fast marching."""

import numpy as np

import treadle as wp
from treadle_nodes.library.attribute_names import new_name
from treadle_nodes.library.tables import floats, ints, launch, places_of
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import grouped, picked, realized, topology_of, triangles_of

SETTLED = -2


@wp.func
def _raise(heap: wp.array[int], slots: wp.array[int], distances: wp.array[wp.float64], point: int, start: int) -> None:
    at = start
    while at > 0 and distances[heap[(at - 1) / 2]] > distances[point]:
        heap[at] = heap[(at - 1) / 2]
        slots[heap[at]] = at
        at = (at - 1) / 2
    heap[at], slots[point] = point, at


@wp.func
def _drop_first(heap: wp.array[int], slots: wp.array[int], distances: wp.array[wp.float64], left: int) -> None:
    first, at = heap[0], int(0)
    while 2 * at + 1 < left:
        child = 2 * at + 1
        if child + 1 < left and distances[heap[child + 1]] < distances[heap[child]]:
            child += 1
        heap[at] = heap[child]
        slots[heap[at]] = at
        at = child
    _raise(heap, slots, distances, heap[left], at)
    slots[first] = SETTLED


@wp.func
def _across(edge: wp.vec3d, goal: wp.vec3d, near: wp.float64, far: wp.float64, is_round: bool) -> wp.float64:
    """The distance at `goal`, from those at zero and at `edge`. The front is a circle if both came from one point."""
    size = wp.length(edge)
    x, y = wp.dot(goal, edge) / size, wp.length(wp.cross(goal, edge)) / size
    slope = (far - near) / size
    rise = wp.sqrt(1.0 - slope * slope)
    crossing, result = x - y * slope / rise, near + x * slope + y * rise
    if is_round:
        along = (near * near - far * far + size * size) / (2.0 * size)
        below = wp.sqrt(near * near - along * along)
        crossing, result = x + (along - x) * y / (y + below), wp.length(wp.vec2d(x - along, y + below))
    return wp.where(crossing >= 0.0 and crossing <= size and result > wp.min(near, far), result, wp.float64(wp.inf))


@wp.kernel
def _march(
    places: wp.array[wp.vec3d],
    triangles: wp.array[wp.vec3i],
    starts: wp.array[int],
    corners: wp.array[int],
    count: int,
    heap: wp.array[int],
    slots: wp.array[int],
    origins: wp.array[int],
    distances: wp.array[wp.float64],
) -> None:
    """One thread, which settles the nearest point of the heap in turn. `slots` has each point's place there."""
    waiting = count
    while waiting > 0:
        here = heap[0]
        waiting -= 1
        _drop_first(heap, slots, distances, waiting)
        for at in range(2 * starts[here], 2 * starts[here + 1]):
            corner = corners[at / 2]
            triangle = triangles[corner / 3]
            goal, other = triangle[(corner + 1 + at % 2) % 3], triangle[(corner + 2 - at % 2) % 3]
            step = places[goal] - places[here]
            found = distances[here] + wp.length(step)
            if other != goal and distances[other] <= distances[here]:
                edge, is_round = places[other] - places[here], origins[other] == origins[here] and origins[here] >= 0
                found = wp.min(found, _across(edge, step, distances[here], distances[other], is_round))
            if found < distances[goal] and slots[goal] != SETTLED:
                distances[goal], origins[goal] = found, origins[here]
                if slots[goal] < 0:
                    slots[goal] = waiting
                    waiting += 1
                _raise(heap, slots, distances, goal, slots[goal])


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.geometry = geometry = realized(inputs.geometry)
    name, curves, places = new_name(inputs.name), topology_of(geometry, "inputs.geometry").curves, places_of(geometry)
    if not (count := len(places)):
        return
    if not inputs.start and not 0 <= inputs.point < count:
        raise GraphError(f"there is no point {inputs.point} among {count}", key="inputs.point")
    seeds = np.flatnonzero(picked(geometry, inputs.start, "point", "inputs.start")) if inputs.start else [inputs.point]
    here, there = curves.indices.numpy(), curves.indices.numpy()[curves.following.numpy()]
    triangles = ints(np.vstack([triangles_of(geometry).points.numpy(), np.stack([here, there, there], axis=1)]))
    (heap, slots, origins), distances = np.full((3, count), -1, np.int32), np.full(count, np.inf)
    heap[: len(seeds)], slots[seeds], origins[seeds], distances[seeds] = seeds, np.arange(len(seeds)), seeds, 0
    sides = np.stack([triangles, np.roll(triangles, 1, axis=1)], axis=2).reshape(-1, 2)
    origins[sides[(distances[sides] == 0).all(axis=1)]] = -1  # A line or a patch sends out a straight front.
    tables = places, triangles, *grouped(triangles.ravel(), count)
    launch(_march, 1, *tables, len(seeds), heap, slots, origins, distances)
    is_reached = np.isfinite(distances)
    result = floats(np.where(is_reached, distances, inputs.unreached))
    outputs.geometry = geometry.without(name).with_attribute(name, result)
    outputs.furthest = float(distances[is_reached].max(initial=0))
