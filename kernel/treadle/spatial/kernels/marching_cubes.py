"""Counting, then writing, a level surface. Each sample owns the three edges and the cube that start at it."""

from treadle.builtins.library import clamp, cw_mul, isfinite, tid, where
from treadle.frontend.definitions import builtin
from treadle.memory.array import array, array2d, array3d
from treadle.runtime.kernel import kernel
from treadle.types.api import uint8, vec3, vec3i


@builtin
def _crosses_edge(case: int, axis: int) -> int:
    return (case ^ (case >> (1 << axis))) & 1


@kernel
def classify_cubes(
    field: array3d[float],
    threshold: float,
    table: array2d[int],
    cases: array3d[uint8],
    vertex_counts: array3d[int],
    triangle_counts: array3d[int],
):
    """Past the far sides the field repeats itself, so no edge there is crossed."""
    i, j, k = tid()
    last, case = vec3i(field.shape[0] - 1, field.shape[1] - 1, field.shape[2] - 1), 0
    for corner in range(8):
        value = field[
            min(i + (corner & 1), last.x), min(j + ((corner >> 1) & 1), last.y), min(k + (corner >> 2), last.z)
        ]
        case |= int(value < threshold) << corner
    cases[i, j, k] = uint8(case)
    vertex_counts[i, j, k] = _crosses_edge(case, 0) + _crosses_edge(case, 1) + _crosses_edge(case, 2)
    triangle_counts[i, j, k] = table[case, 0] if 0 < case < 255 and i < last.x and j < last.y and k < last.z else 0


@kernel(repeatable=False)
def place_vertices(
    field: array3d[float],
    threshold: float,
    cases: array3d[uint8],
    vertex_ends: array3d[int],
    origin: vec3,
    spacing: vec3,
    vertices: array[vec3],
):
    i, j, k = tid()
    case, vertex = int(cases[i, j, k]), vertex_ends[i, j, k]
    for axis in range(2, -1, -1):
        if _crosses_edge(case, axis):
            here, there = field[i, j, k], field[i + int(axis == 0), j + int(axis == 1), k + int(axis == 2)]
            along, place = (threshold - here) / (there - here), vec3(float(i), float(j), float(k))
            place[axis] += where(isfinite(along), clamp(along, 0.0, 1.0), 0.5)
            vertex -= 1
            vertices[vertex] = origin + cw_mul(place, spacing)


@kernel(repeatable=False)
def join_vertices(
    table: array2d[int],
    cases: array3d[uint8],
    vertex_ends: array3d[int],
    triangle_ends: array3d[int],
    indices: array[int],
):
    i, j, k = tid()
    case = int(cases[i, j, k])
    if 0 < case < 255 and i + 1 < cases.shape[0] and j + 1 < cases.shape[1] and k + 1 < cases.shape[2]:
        count = table[case, 0]
        first = 3 * (triangle_ends[i, j, k] - count)
        for at in range(3 * count):
            edge = table[case, 1 + at]
            corner = edge / 3
            axis, x, y, z = edge - 3 * corner, i + (corner & 1), j + ((corner >> 1) & 1), k + (corner >> 2)
            owner = int(cases[x, y, z])
            later = int(axis < 1) * _crosses_edge(owner, 1) + int(axis < 2) * _crosses_edge(owner, 2)
            indices[first + at] = vertex_ends[x, y, z] - 1 - later
