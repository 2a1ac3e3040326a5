"""Rigid transforms, and spatial vectors, whose first three components are angular and last three linear."""

from treadle.builtins.language import where
from treadle.builtins.making_values import (
    Matrix33,
    Matrix44,
    Matrix66,
    Quaternion,
    Transform,
    Vector3,
    Vector6,
    identity,
    matrix,
    transformation,
    vector,
)
from treadle.builtins.matrices import transpose
from treadle.builtins.quaternions import quat_from_matrix, quat_inverse, quat_rotate, quat_to_matrix
from treadle.builtins.vectors import cross, dot, length
from treadle.frontend.definitions import Updated, builtin
from treadle.types.patterns import ArrayType, Float
from treadle.types.scalars import int32

_MANUAL_SECTION = "Transforms and spatial vectors"


@builtin
def transform_get_translation(xform: Transform[Float]) -> Vector3[Float]:
    """`xform.p`."""
    return xform.p


@builtin
def transform_get_rotation(xform: Transform[Float]) -> Quaternion[Float]:
    """`xform.q`."""
    return xform.q


@builtin
def transform_set_translation(xform: Updated[Transform[Float]], p: Vector3[Float]):
    """`xform.p = p`."""
    xform.p = p


@builtin
def transform_set_rotation(xform: Updated[Transform[Float]], q: Quaternion[Float]):
    """`xform.q = q`."""
    xform.q = q


@builtin
def transform_point(xform: Transform[Float], point: Vector3[Float]) -> Vector3[Float]:
    return xform.p + quat_rotate(xform.q, point)


@builtin
def transform_vector(xform: Transform[Float], vec: Vector3[Float]) -> Vector3[Float]:
    return quat_rotate(xform.q, vec)


@builtin
def transform_multiply(a: Transform[Float], b: Transform[Float]) -> Transform[Float]:
    """`a * b`: the transform that does `b`, then `a`."""
    return transformation(transform_point(a, b.p), a.q * b.q)


@builtin
def _product(a: Transform[Float], b: Transform[Float]) -> Transform[Float]:
    return transform_multiply(a, b)


@builtin
def transform_inverse(xform: Transform[Float]) -> Transform[Float]:
    """The transform that undoes this one."""
    back = quat_inverse(xform.q)
    return transformation(-quat_rotate(back, xform.p), back)


@builtin
def transform_compose(position: Vector3[Float], rotation: Quaternion[Float], scale: Vector3[Float]) -> Matrix44[Float]:
    """The matrix that scales, then rotates, then moves."""
    result, turn = identity(4, position.dtype), quat_to_matrix(rotation)
    for axis in range(3):
        result[:3, axis] = turn[:, axis] * scale[axis]
    result[:3, 3] = position
    return result


@builtin
def transform_decompose(m: Matrix44[Float]):
    """The position, rotation and scale of a matrix that neither shears nor mirrors."""
    axes, scale = transpose(m[:3, :3]), vector(length=3, dtype=m.dtype)
    for axis in range(3):
        scale[axis] = length(axes[axis])
        axes[axis] /= where(scale[axis] > 0.0, scale[axis], 1.0)
    return m[:3, 3], quat_from_matrix(transpose(axes)), scale


@builtin
def transform_to_matrix(xform: Transform[Float]) -> Matrix44[Float]:
    """The matrix that does what a transform does."""
    return transform_compose(xform.p, xform.q, vector(1.0, length=3, dtype=xform.dtype))


@builtin
def transform_from_matrix(mat: Matrix44[Float]) -> Transform[Float]:
    """The transform of a matrix that only rotates and moves."""
    return transformation(mat[:3, 3], quat_from_matrix(mat))


@builtin
def spatial_top(svec: Vector6[Float]) -> Vector3[Float]:
    """The angular part."""
    return svec[:3]


@builtin
def spatial_bottom(svec: Vector6[Float]) -> Vector3[Float]:
    """The linear part."""
    return svec[3:]


@builtin
def spatial_dot(a: Vector6[Float], b: Vector6[Float]) -> Float:
    """The dot product of two spatial vectors."""
    return dot(a, b)


@builtin
def spatial_cross(a: Vector6[Float], b: Vector6[Float]) -> Vector6[Float]:
    """The cross product of two motions."""
    return vector(cross(a[:3], b[:3]), cross(a[3:], b[:3]) + cross(a[:3], b[3:]))


@builtin
def spatial_cross_dual(a: Vector6[Float], b: Vector6[Float]) -> Vector6[Float]:
    """The cross product of a motion and a force."""
    return vector(cross(a[:3], b[:3]) + cross(a[3:], b[3:]), cross(a[:3], b[3:]))


@builtin
def spatial_adjoint(r: Matrix33[Float], s: Matrix33[Float]) -> Matrix66[Float]:
    """The matrix with `r` twice on its diagonal, `s` below and zeros above."""
    result = matrix(shape=(6, 6), dtype=r.dtype)
    result[:3, :3], result[3:, :3], result[3:, 3:] = r, s, r
    return result


@builtin
def transform_twist(t: Transform[Float], x: Vector6[Float]) -> Vector6[Float]:
    """A spatial velocity, in the frame that `t` leads to."""
    spin = quat_rotate(t.q, x[:3])
    return vector(spin, quat_rotate(t.q, x[3:]) + cross(t.p, spin))


@builtin
def transform_wrench(t: Transform[Float], x: Vector6[Float]) -> Vector6[Float]:
    """A torque and force, in the frame that `t` leads to."""
    force = quat_rotate(t.q, x[3:])
    return vector(quat_rotate(t.q, x[:3]) + cross(t.p, force), force)


@builtin
def velocity_at_point(qd: Vector6[Float], r: Vector3[Float]) -> Vector3[Float]:
    """The velocity, at offset `r`, of a body with spatial velocity `qd`."""
    return qd[3:] + cross(qd[:3], r)


@builtin
def spatial_jacobian(
    S: ArrayType(Vector6[Float]),
    joint_parents: ArrayType(int32),
    joint_qd_start: ArrayType(int32),
    joint_start: int,
    joint_count: int,
    J_start: int,
    J_out: ArrayType(Float),
):
    """Write a chain's Jacobian row by row: six rows a joint, holding the motions `S` of it and of those above it."""
    first = joint_qd_start[joint_start]
    width = joint_qd_start[joint_start + joint_count] - first
    for link in range(joint_count):
        joint = joint_start + link
        while joint != -1:
            for freedom in range(joint_qd_start[joint], joint_qd_start[joint + 1]):
                for row in range(6):
                    J_out[J_start + (6 * link + row) * width + freedom - first] = S[freedom][row]
            joint = joint_parents[joint]


@builtin
def spatial_mass(
    I_s: ArrayType(Matrix66[Float]), joint_start: int, joint_count: int, M_start: int, M: ArrayType(Float)
):
    """Write a chain's inertias along the diagonal of its mass matrix, which is stored row by row."""
    for at in range(6 * joint_count):
        link = at // 6
        for column in range(6):
            M[M_start + 6 * (at * joint_count + link) + column] = I_s[joint_start + link][at % 6, column]
