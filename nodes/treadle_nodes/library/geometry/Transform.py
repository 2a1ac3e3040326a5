"""Scale, turn and move geometry, with the attributes that have a direction or a size."""

import numpy as np

import treadle as wp
from treadle_nodes.library.attributes import check_finite, replaced, run, selected, typed, vectors
from treadle_nodes.library.shading import direction
from treadle_nodes.library.topology import topology_of
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs


@wp.kernel
def _move(points: wp.array[wp.vec3], linear: wp.mat33, shift: wp.vec3, moved: wp.array[wp.vec3]) -> None:
    i = wp.tid()
    moved[i] = linear * points[i] + shift


@wp.kernel
def _turn_normals(normals: wp.array[wp.vec3], linear: wp.mat33, turned: wp.array[wp.vec3]) -> None:
    i = wp.tid()
    turned[i] = direction(linear * normals[i])


@wp.kernel
def _turn_orientations(orientations: wp.array[wp.quat], turn: wp.mat33, turned: wp.array[wp.quat]) -> None:
    i = wp.tid()
    turned[i] = wp.quat_from_matrix(turn) * orientations[i]


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "translate", "rotate", "scale", "pivot", "matrix")
    matrix, geometry = _matrix(inputs), inputs.geometry
    outputs.matrix = tuple(map(tuple, matrix.tolist()))
    linear, shift = matrix[:3, :3].T, matrix[3, :3]
    if len(points := vectors(geometry)) and not np.array_equal(matrix, np.eye(4)):
        moved = context.empty(len(points), wp.vec3)
        run(context, _move, len(points), points, wp.mat33(*linear.flat), wp.vec3(*shift), moved)
        geometry = geometry.with_attribute("points", moved)
        if not np.array_equal(linear, np.eye(3)):
            geometry = _follow(context, geometry, linear)
    outputs.geometry = geometry


def _matrix(inputs: Inputs) -> np.ndarray:
    """For row vectors, as in USD."""
    after = np.array(inputs.matrix)
    if not np.allclose(after[:, 3], (0, 0, 0, 1)):
        hint = "put the translation in the last row, and 0, 0, 0, 1 in the last column"
        raise GraphError("this matrix is not an affine transform", hint=hint, key="inputs.matrix")
    matrix = np.diag([*inputs.scale, 1.0])
    for axis, degrees in enumerate(inputs.rotate):
        cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        if degrees % 90 == 0:  # Quarter turns keep what is level exactly level.
            cosine, sine = np.round([cosine, sine])
        turn, plane = np.eye(4), [(axis + 1) % 3, (axis + 2) % 3]
        turn[np.ix_(plane, plane)] = [[cosine, sine], [-sine, cosine]]
        matrix = matrix @ turn
    matrix[3, :3] = np.array(inputs.pivot) - inputs.pivot @ matrix[:3, :3] + inputs.translate
    return matrix @ after


def _follow(context: Context, geometry: Bundle, linear: np.ndarray) -> Bundle:
    left, stretches, right = np.linalg.svd(linear)
    arrays, mirrors = {}, np.linalg.det(linear) < 0
    if "velocities" in geometry:
        result = arrays["velocities"] = context.empty(len(geometry["velocities"]), wp.vec3)
        run(context, _move, len(result), vectors(geometry, "velocities"), wp.mat33(*linear.flat), wp.vec3(), result)
    if "normals" in geometry:
        # The inverse transpose up to a factor, in a form that also serves a transform that flattens.
        scaled = stretches / (stretches[0] or 1.0)
        across = wp.mat33(*(left * np.roll(scaled, 1) * np.roll(scaled, 2) @ right).flat)
        result = arrays["normals"] = context.empty(len(geometry["normals"]), wp.vec3)
        run(context, _turn_normals, len(result), vectors(geometry, "normals"), across, result)
    if "orientations" in geometry and (old := geometry["orientations"]).numpy().shape[1:] == (4,):
        turn = wp.mat33(*(left @ right * np.sign(np.linalg.det(left @ right))).flat)
        result = arrays["orientations"] = context.empty(len(old), wp.quat)
        run(context, _turn_orientations, len(result), typed(old.numpy(), wp.quat), turn, result)
    if "widths" in geometry and not np.isclose(growth := float(np.cbrt(stretches.prod())), 1.0, rtol=1e-9):
        arrays["widths"] = typed(geometry["widths"].numpy() * growth, geometry["widths"].dtype)
    geometry = replaced(geometry, arrays)
    return selected(geometry, {"corner": topology_of(geometry, context).reversed_corners()}) if mirrors else geometry
