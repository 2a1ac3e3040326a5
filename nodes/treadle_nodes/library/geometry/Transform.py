"""Scale, turn and move geometry, with the attributes that have a direction or a size."""

from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.library.values.slopes import through_normalize
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import check_finite, direction, no_gradient, role_of, transformed, typed, vectors


@wp.kernel
def move_points(points: wp.array[wp.vec3], linear: wp.mat33, shift: wp.vec3, moved: wp.array[wp.vec3]) -> None:
    i = wp.tid()
    moved[i] = linear * points[i] + shift


@wp.kernel
def turn_velocities(velocities: wp.array[wp.vec3], linear: wp.mat33, turned: wp.array[wp.vec3]) -> None:
    i = wp.tid()
    turned[i] = linear * velocities[i]


@wp.kernel
def turn_normals(normals: wp.array[wp.vec3], linear: wp.mat33, turned: wp.array[wp.vec3]) -> None:
    """Here `linear` is the inverse transpose, up to a factor."""
    i = wp.tid()
    turned[i] = direction(linear * normals[i])


@wp.kernel
def turn_orientations(orientations: wp.array[wp.quat], turn: wp.mat33, turned: wp.array[wp.quat]) -> None:
    i = wp.tid()
    turned[i] = wp.quat_from_matrix(turn) * orientations[i]


KERNELS = (move_points, turn_velocities, turn_normals, turn_orientations)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "translate", "rotate", "scale", "pivot", "matrix")
    matrix, geometry = _matrix(inputs), inputs.geometry
    outputs.matrix = tuple(map(tuple, matrix.tolist()))
    linear, shift = matrix[:3, :3].T, matrix[3, :3]
    given = {}
    if context.is_copy or not np.array_equal(matrix, np.eye(4)):
        if len(points := vectors(geometry, key="inputs.geometry")):
            moved = given["points"] = context.empty(len(points), wp.vec3)
            context.run(move_points, len(points), points, wp.mat33(*linear.flat), wp.vec3(*shift), moved)
            if context.is_copy or not np.array_equal(linear, np.eye(3)):
                given |= _follow(context, geometry, linear)
        geometry = transformed(geometry, matrix.T, given)
    # An array that is passed on as it came would hide from a gradient that the transform could have changed it.
    kept = [name for name in geometry if role_of(geometry, name) != "plain" and geometry[name] is inputs.geometry[name]]
    outputs.geometry = geometry.with_attributes({name: geometry[name][:] for name in kept})


def _matrix(inputs: Inputs) -> np.ndarray:
    """For row vectors, as in USD."""
    after = np.array(inputs.matrix)
    if not np.allclose(after[:, 3], (0, 0, 0, 1)):
        hint = "put the translation in the last row, and 0, 0, 0, 1 in the last column"
        raise GraphError("this matrix is not an affine transform", hint=hint, key="inputs.matrix")
    return _before(inputs) @ after


def _turns(inputs: Inputs) -> list[np.ndarray]:
    turns = []
    for axis, degrees in enumerate(inputs.rotate):
        cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        if degrees % 90 == 0:  # Quarter turns keep what is level exactly level.
            cosine, sine = np.round([cosine, sine])
        turn, plane = np.eye(4), [(axis + 1) % 3, (axis + 2) % 3]
        turn[np.ix_(plane, plane)] = [[cosine, sine], [-sine, cosine]]
        turns.append(turn)
    return turns


def _before(inputs: Inputs) -> np.ndarray:
    """All but the `matrix` input."""
    x, y, z = _turns(inputs)
    matrix = np.diag([*inputs.scale, 1.0]) @ x @ y @ z
    matrix[3, :3] = np.array(inputs.pivot) - inputs.pivot @ matrix[:3, :3] + inputs.translate
    return matrix


def _follow(context: Context, geometry: Bundle, linear: np.ndarray) -> dict[str, wp.array]:
    left, stretches, right = np.linalg.svd(linear)
    arrays = {}
    if "velocities" in geometry:
        result = arrays["velocities"] = context.empty(len(geometry["velocities"]), wp.vec3)
        context.run(turn_velocities, len(result), vectors(geometry, "velocities"), wp.mat33(*linear.flat), result)
    if "normals" in geometry:
        # The inverse transpose up to a factor, in a form that also serves a transform that flattens.
        scaled = stretches / (stretches[0] or 1.0)
        across = wp.mat33(*(left * np.roll(scaled, 1) * np.roll(scaled, 2) @ right).flat)
        result = arrays["normals"] = context.empty(len(geometry["normals"]), wp.vec3)
        context.run(turn_normals, len(result), vectors(geometry, "normals"), across, result)
    if "orientations" in geometry and (old := geometry["orientations"]).numpy().shape[1:] == (4,):
        turn = wp.mat33(*(left @ right * np.sign(np.linalg.det(left @ right))).flat)
        result = arrays["orientations"] = context.empty(len(old), wp.quat)
        context.run(turn_orientations, len(result), typed(old.numpy(), wp.quat), turn, result)
    return arrays


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    matrix, geometry, attributes = _matrix(inputs), inputs.geometry, {}
    of_matrix, linear = np.array(weights.get("matrix", np.zeros((4, 4)))), matrix[:3, :3]
    for name, weight in weights.get("geometry", {}).items():
        values, volume = geometry[name].numpy().astype(np.float64), np.linalg.det(linear)
        if volume < 0 and geometry.domain(name) == "corner":
            raise no_gradient(name)
        if name in ("points", "velocities"):
            attributes[name] = weight @ linear.T
            of_matrix[:3, :3] += values.T @ weight
            if name == "points":
                of_matrix[3, :3] += weight.sum(axis=0)
        elif name == "normals" and volume:
            across = np.linalg.inv(linear).T
            of_turned = through_normalize(values @ across, weight)
            is_kept = not context.is_copy and np.array_equal(linear, np.eye(3))  # They were not even normalised.
            attributes[name] = weight if is_kept else of_turned @ across.T
            of_matrix[:3, :3] -= across @ of_turned.T @ values @ across
        elif name == "widths" and volume:
            attributes[name] = weight * np.cbrt(abs(volume))
            of_matrix[:3, :3] += (attributes[name] * values).sum() / 3 * np.linalg.inv(linear).T
        else:
            raise no_gradient(name)
    return {"geometry": attributes, **_of_settings(inputs, of_matrix)}


def _of_settings(inputs: Inputs, of_matrix: np.ndarray) -> dict[str, Any]:
    """The gradients of the inputs that make the matrix, from its own."""
    of_matrix[:, 3] = 0.0  # That column is fixed.
    before, of_before = _before(inputs), of_matrix @ np.array(inputs.matrix).T
    of_shift = of_before[3, :3]
    of_linear = of_before[:3, :3] - np.outer(inputs.pivot, of_shift)
    turns = [turn[:3, :3] for turn in _turns(inputs)]
    rotate = []
    for axis, unit in enumerate(np.eye(3)):
        factors = [np.diag(inputs.scale), *turns[:axis], np.cross(unit, np.eye(3)), *turns[axis:]]
        rotate.append(np.radians((of_linear * np.linalg.multi_dot(factors)).sum()))
    return {
        "matrix": before.T @ of_matrix,
        "translate": of_shift,
        "pivot": of_shift - before[:3, :3] @ of_shift,
        "scale": (of_linear * np.linalg.multi_dot(turns)).sum(axis=1),
        "rotate": rotate,
    }
