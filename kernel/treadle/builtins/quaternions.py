"""Quaternions, ordered x, y, z, w."""
# A parameter marked Updated is written back to the caller, so assigning it is a use.
# ruff: noqa: RUF059

from treadle.builtins.constants import HALF_PI, PI, TAU
from treadle.builtins.language import where
from treadle.builtins.making_values import (
    Matrix33,
    Matrix44,
    Quaternion,
    Vector3,
    _flat,
    identity,
    matrix,
    quat_identity,
    quaternion,
    vector,
)
from treadle.builtins.primitives import _require, abs, max
from treadle.builtins.scalar import sign
from treadle.builtins.trigonometry import atan2, cos, sin
from treadle.builtins.vectors import cross, dot, length, normalize
from treadle.frontend.definitions import Updated, builtin
from treadle.types.patterns import Float

_MANUAL_SECTION = "Quaternions"

_GIMBAL_LOCK = 1e-6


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
    return length(_flat(a))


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


@builtin
def quat_to_axis_angle(quat: Quaternion[Float]):
    """The unit axis, and the angle from 0 to pi, returned or written to the given variables. No rotation has axis 0."""
    axis = normalize(quat[:3])
    return where(quat.w < 0.0, -axis, axis), 2.0 * atan2(length(quat[:3]), abs(quat.w))


@builtin
def quat_to_axis_angle(quat: Quaternion[Float], axis: Updated[Vector3[Float]], angle: Updated[Float]):
    axis, angle = quat_to_axis_angle(quat)


@builtin
def quat_slerp(a: Quaternion[Float], b: Quaternion[Float], t: Float) -> Quaternion[Float]:
    """The rotation a fraction `t` along the shortest arc from `a` to `b`."""
    whole = quat_inverse(a) * b
    axis, angle = quat_to_axis_angle(whole)
    # Equal rotations have no axis, so there the gradient comes from the first-order form.
    slight = quaternion(whole[:3] * (t / where(whole.w == 0.0, 1.0, whole.w)), type(t)(1))
    return a * where(angle == 0.0, slight, quat_from_axis_angle(axis, t * angle))


@builtin
def quat_from_matrix(mat: Matrix33[Float]) -> Quaternion[Float]:
    """The rotation of a matrix that only rotates, or of the upper left of a 4 by 4 one."""
    xx, yy, zz = mat[0, 0], mat[1, 1], mat[2, 2]
    xy, yz, zx = mat[0, 1] + mat[1, 0], mat[1, 2] + mat[2, 1], mat[2, 0] + mat[0, 2]
    wx, wy, wz = mat[2, 1] - mat[1, 2], mat[0, 2] - mat[2, 0], mat[1, 0] - mat[0, 1]
    # Each candidate is the quaternion times one of its components; a large component keeps the precision.
    found = quaternion(1.0 + xx - yy - zz, xy, zx, wx)
    found = where(yy > xx, quaternion(xy, 1.0 + yy - zz - xx, yz, wy), found)
    found = where(zz > max(xx, yy), quaternion(zx, yz, 1.0 + zz - xx - yy, wz), found)
    return normalize(where(xx + yy + zz >= 0.0, quaternion(wx, wy, wz, 1.0 + xx + yy + zz), found))


@builtin
def quat_from_matrix(mat: Matrix44[Float]) -> Quaternion[Float]:
    return quat_from_matrix(mat[:3, :3])


@builtin
def quat_rpy(roll: Float, pitch: Float, yaw: Float) -> Quaternion[Float]:
    """The rotation about x by `roll`, then about y by `pitch`, then about z by `yaw`."""
    cr, cp, cy = cos(0.5 * roll), cos(0.5 * pitch), cos(0.5 * yaw)
    sr, sp, sy = sin(0.5 * roll), sin(0.5 * pitch), sin(0.5 * yaw)
    x, y = cy * sr * cp - sy * cr * sp, cy * cr * sp + sy * sr * cp
    return quaternion(x, y, sy * cr * cp - cy * sr * sp, cy * cr * cp + sy * sr * sp)


@builtin
def quat_from_euler(e: Vector3[Float], i: int, j: int, k: int) -> Quaternion[Float]:
    """The rotation about the fixed axes `i`, `j` and `k` in turn. `e` holds the angles about x, y and z."""
    axes = identity(3, e.dtype)
    return (
        quat_from_axis_angle(axes[k], e[k]) * quat_from_axis_angle(axes[j], e[j]) * quat_from_axis_angle(axes[i], e[i])
    )


@builtin
def quat_to_euler(q: Quaternion[Float], i: int, j: int, k: int) -> Vector3[Float]:
    """The angles for `quat_from_euler`. If `i` is `k`, the last angle takes the place of the axis that is not used."""
    _require(i != j and j != k, "each axis must differ from the one before it")
    # The direct method of Bernardes and Viollet (2022).
    other = 3 - i - j
    hand = q.dtype((i - j) * (j - other) * (other - i) // 2)
    a, b, c, d = q.w, q[i], q[j], q[other] * hand
    if i != k:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2.0 * atan2(length(vector(c, d)), length(vector(a, b)))
    total, difference = atan2(b, a), atan2(d, c)
    difference = where(middle < _GIMBAL_LOCK, total, difference)
    total = where(middle > PI - _GIMBAL_LOCK, difference, total)
    angles = vector(length=3, dtype=q.dtype)
    angles[i] = total - difference
    angles[j] = where(i == k, middle, middle - HALF_PI)
    angles[other] = (total + difference) * where(i == k, 1.0, hand)
    return angles


@builtin
def quat_to_rpy(q: Quaternion[Float]) -> Vector3[Float]:
    """The roll, pitch and yaw that `quat_rpy` takes."""
    angles = quat_to_euler(q, 0, 1, 2)
    for axis in (0, 2):
        angles[axis] -= where(abs(angles[axis]) > PI, TAU * sign(angles[axis]), 0.0)
    return angles


@builtin
def quat_between_vectors(a: Vector3[Float], b: Vector3[Float]) -> Quaternion[Float]:
    """The least rotation that turns the direction of `a` to that of `b`."""
    start = normalize(a)
    halfway = start + normalize(b)
    aside = where(abs(start.x) > abs(start.z), vector(-start.y, start.x, 0.0), vector(0.0, -start.z, start.y))
    halfway = where(length(halfway) > _GIMBAL_LOCK, halfway, aside)
    return normalize(quaternion(cross(start, halfway), dot(start, halfway)))


@builtin
def quat_twist(axis: Vector3[Float], q: Quaternion[Float]) -> Quaternion[Float]:
    """The part of a rotation that is about a unit `axis`."""
    return normalize(quaternion(axis * dot(axis, q[:3]), q.w))


@builtin
def quat_twist_angle_signed(axis: Vector3[Float], q: Quaternion[Float]) -> Float:
    """The angle of `quat_twist`, by the right-hand rule."""
    return 2.0 * atan2(dot(axis, q[:3]), q.w)


@builtin
def quat_twist_angle(axis: Vector3[Float], q: Quaternion[Float]) -> Float:
    """The size of the angle of `quat_twist`."""
    return abs(quat_twist_angle_signed(axis, q))
