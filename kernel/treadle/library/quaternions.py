"""Quaternions, ordered x, y, z, w."""

from treadle.compiler.definitions import builtin
from treadle.library.language import where
from treadle.library.primitives import sqrt
from treadle.library.shapes import Matrix33, Quaternion, Vector3, _flat, identity, matrix, quat_identity, quaternion
from treadle.library.trigonometry import cos, sin
from treadle.library.vectors import cross, dot
from treadle.types.patterns import Float


@builtin
def _product(a: Quaternion[Float], b: Quaternion[Float]) -> Quaternion[Float]:
    return quaternion(a.w * b[:3] + b.w * a[:3] + cross(a[:3], b[:3]), a.w * b.w - dot(a[:3], b[:3]))


@builtin
def dot(a: Quaternion[Float], b: Quaternion[Float]) -> Float:
    return dot(_flat(a), _flat(b))


@builtin
def length_sq(a: Quaternion[Float]) -> Float:
    return dot(a, a)


@builtin
def length(a: Quaternion[Float]) -> Float:
    return sqrt(dot(a, a))


@builtin
def normalize(a: Quaternion[Float]) -> Quaternion[Float]:
    size = length(a)
    return where(size > 0.0, a * (1.0 / size), quat_identity(a.dtype))


@builtin
def quat_inverse(quat: Quaternion[Float]) -> Quaternion[Float]:
    """The conjugate, which undoes the rotation of a unit quaternion."""
    return quaternion(-quat[:3], quat.w)


@builtin
def quat_from_axis_angle(axis: Vector3[Float], angle: Float) -> Quaternion[Float]:
    """The rotation by `angle` radians about a unit `axis`."""
    return quaternion(axis * sin(0.5 * angle), cos(0.5 * angle))


@builtin
def quat_rotate(quat: Quaternion[Float], vec: Vector3[Float]) -> Vector3[Float]:
    """Rotate `vec` by a unit quaternion."""
    axis, twice_w = quat[:3], 2.0 * quat.w
    return vec * (twice_w * quat.w - 1.0) + axis * (2.0 * dot(axis, vec)) + cross(axis, vec) * twice_w


@builtin
def quat_rotate_inv(quat: Quaternion[Float], vec: Vector3[Float]) -> Vector3[Float]:
    """Undo the rotation of `vec` by a unit quaternion."""
    return quat_rotate(quat_inverse(quat), vec)


@builtin
def quat_to_matrix(quat: Quaternion[Float]) -> Matrix33[Float]:
    """The matrix that rotates column vectors as a unit quaternion does."""
    x, y, z = identity(3, quat.dtype)
    return matrix(quat_rotate(quat, x), quat_rotate(quat, y), quat_rotate(quat, z), shape=(3, 3))
