"""Scale, turn and move geometry, with the attributes that have a direction or a size."""

import numpy as np

import treadle as wp
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    blends,
    check_finite,
    deformed,
    direction,
    role_of,
    seen_through,
    shares,
    transformed,
    typed,
    vectors,
)

Matrix = tuple[tuple[float, ...], ...]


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


@wp.kernel
def grow_lengths(lengths: wp.array[float], growth: float, grown: wp.array[float]) -> None:
    i = wp.tid()
    grown[i] = lengths[i] * growth


KERNELS = (move_points, turn_velocities, turn_normals, turn_orientations, grow_lengths)


@wp.kernel
def _keep_normals(normals: wp.array[wp.vec3], linear: wp.mat33, kept: wp.array[wp.vec3]) -> None:
    """For a gradient where `linear` is the identity: it changes no normal, not even its length, but would turn it."""
    i = wp.tid()
    change, along = linear * normals[i] - normals[i], direction(normals[i])
    kept[i] = normals[i] + (change - along * wp.dot(along, change))


@wp.func
def _turn(degrees: wp.float64, first: int, second: int) -> wp.mat33d:
    """From one axis towards another. Quarter turns keep what is level exactly level."""
    within = degrees % wp.float64(360)
    quarters = wp.rint(within / wp.float64(90))
    rest = wp.radians(within - quarters * wp.float64(90))
    cosine, sine = wp.cos(rest), wp.sin(rest)
    if int(quarters) & 1:
        cosine, sine = -sine, cosine
    if int(quarters) & 2:
        cosine, sine = -cosine, -sine
    turn = wp.identity(3, wp.float64)
    turn[first, first], turn[first, second], turn[second, first], turn[second, second] = cosine, -sine, sine, cosine
    return turn


@wp.kernel
def _compose(
    translate: wp.vec3d,
    rotate: wp.vec3d,
    scale: wp.vec3d,
    pivot: wp.vec3d,
    after: wp.mat44d,
    matrix: wp.array[wp.mat44d],
    linear: wp.array[wp.mat33],
    shift: wp.array[wp.vec3],
    across: wp.array[wp.mat33],
    growth: wp.array[float],
) -> None:
    """`after` and `matrix` are for row vectors, as in USD. `across` is the inverse transpose, up to a factor."""
    i = wp.tid()
    own = _turn(rotate.z, 0, 1) * _turn(rotate.y, 2, 0) * _turn(rotate.x, 1, 2) * wp.diag(scale)
    moved, outer = pivot - own * pivot + translate, wp.mat33d()
    for row in range(3):
        for column in range(3):
            outer[row, column] = after[column, row]
    part, moved = outer * own, outer * moved + wp.vec3d(after[3, 0], after[3, 1], after[3, 2])
    whole = wp.identity(4, wp.float64)
    for row in range(3):
        whole[3, row] = moved[row]
        for column in range(3):
            whole[row, column] = part[column, row]
    # As cofactors, the inverse transpose also serves a transform that flattens.
    x, y, z = wp.cross(part[1], part[2]), wp.cross(part[2], part[0]), wp.cross(part[0], part[1])
    volume, size = wp.dot(part[0], x), wp.sqrt((wp.dot(x, x) + wp.dot(y, y) + wp.dot(z, z)) / wp.float64(3))
    size = wp.sign(volume) * (size if size else wp.float64(1))
    matrix[i], linear[i], shift[i] = whole, wp.mat33(part), wp.vec3(moved)
    across[i], growth[i] = wp.mat33(wp.matrix_from_rows(x, y, z) / size), float(wp.cbrt(wp.abs(volume)))


_STILL = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "translate", "rotate", "scale", "pivot", "matrix")
    *slant, last = (row[3] for row in inputs.matrix)
    if max(map(abs, slant)) > 1e-8 or abs(last - 1.0) > 1e-5:
        hint = "put the translation in the last row, and 0, 0, 0, 1 in the last column"
        raise GraphError("this matrix is not an affine transform", hint=hint, key="inputs.matrix")
    settings = inputs.translate, inputs.rotate, inputs.scale, inputs.pivot, inputs.matrix
    outputs.matrix, linear, shift, across, growth = context.calculate(_compose, *settings)
    selection = inputs.selection.strip("! ")
    outputs.geometry = geometry = seen_through(inputs.geometry, [selection]) if selection else inputs.geometry
    matrix, given = np.transpose(outputs.matrix), {}
    if np.array_equal(matrix, np.eye(4)) and not context.must_launch:
        return
    if len(points := vectors(geometry, key="inputs.geometry")):
        given["points"] = _launched(context, move_points, points, linear, shift)
        if context.must_launch or not np.array_equal(matrix[:3, :3], np.eye(3)):
            given |= _follow(context, geometry, linear, across, growth)
    result = transformed(geometry, matrix, given)
    if context.must_launch:  # An array that is passed on as it came would hide that the transform could change it.
        kept = [name for name in result if role_of(result, name) != "plain" and result[name] is geometry[name]]
        result = result.with_attributes({name: result[name][:] for name in kept})
    is_partial = selection and (len(points) or geometry.instances)
    outputs.geometry = _partly(geometry, result, inputs.selection) if is_partial else result


def _partly(before: Bundle, after: Bundle, selection: str) -> Bundle:
    """Each point goes its share of the way. Faces, instances and volumes are not transformed."""
    weights, result = shares(before, selection, "point"), before
    for name in before:
        if before.domain(name) == "point" and role_of(before, name) not in ("plain", "id"):
            old, new = before[name].numpy(), after[name].numpy()
            parts = (weights if blends(before, name) else weights.round()).reshape(-1, *[1] * (old.ndim - 1))
            mixed = np.where(parts == 0, old, np.where(parts == 1, new, old + parts * (new - old)))
            result = result.with_attribute(name, after.attribute(name, mixed))
    return deformed(result, result["points"])


def _launched(context: Context, kernel: wp.Kernel, values: wp.array, *settings: object) -> wp.array:
    result = context.empty(len(values), values.dtype)
    context.run(kernel, len(values), values, *settings, result)
    return result


def _follow(context: Context, geometry: Bundle, linear: Matrix, across: Matrix, growth: float) -> dict[str, wp.array]:
    """The commonest attributes, by kernels that a copy can change. The table of roles sees to all others."""
    arrays = {}
    if "velocities" in geometry:
        arrays["velocities"] = _launched(context, turn_velocities, vectors(geometry, "velocities"), linear)
    if "normals" in geometry:
        kernel = _keep_normals if context.must_launch and linear == _STILL and not context.is_copy else turn_normals
        arrays["normals"] = _launched(context, kernel, vectors(geometry, "normals"), across)
    if "orientations" in geometry and role_of(geometry, "orientations") == "orientation":
        left, _, right = np.linalg.svd(np.nan_to_num(linear))
        turn = wp.mat33(*(left @ right * np.sign(np.linalg.det(left @ right))).flat)
        old = typed(geometry["orientations"].numpy(), wp.quat)  # A new array has no gradient, as `turn` has none.
        arrays["orientations"] = _launched(context, turn_orientations, old, turn)
    if "widths" in geometry and role_of(geometry, "widths") == "length" and geometry["widths"].dtype is wp.float32:
        arrays["widths"] = _launched(context, grow_lengths, geometry["widths"], growth)
    return arrays
