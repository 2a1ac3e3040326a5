"""The short names of common composite types."""

from treadle.types import scalars
from treadle.types.composites import composite_type, matrix, quaternion, transformation, vector

vec2h, vec3h, vec4h = (vector(length, scalars.float16) for length in (2, 3, 4))
vec2f, vec3f, vec4f = (vector(length, scalars.float32) for length in (2, 3, 4))
vec2d, vec3d, vec4d = (vector(length, scalars.float64) for length in (2, 3, 4))
vec2b, vec3b, vec4b = (vector(length, scalars.int8) for length in (2, 3, 4))
vec2ub, vec3ub, vec4ub = (vector(length, scalars.uint8) for length in (2, 3, 4))
vec2s, vec3s, vec4s = (vector(length, scalars.int16) for length in (2, 3, 4))
vec2us, vec3us, vec4us = (vector(length, scalars.uint16) for length in (2, 3, 4))
vec2i, vec3i, vec4i = (vector(length, scalars.int32) for length in (2, 3, 4))
vec2ui, vec3ui, vec4ui = (vector(length, scalars.uint32) for length in (2, 3, 4))
vec2l, vec3l, vec4l = (vector(length, scalars.int64) for length in (2, 3, 4))
vec2ul, vec3ul, vec4ul = (vector(length, scalars.uint64) for length in (2, 3, 4))
mat22h, mat33h, mat44h = (matrix((size, size), scalars.float16) for size in (2, 3, 4))
mat22f, mat33f, mat44f = (matrix((size, size), scalars.float32) for size in (2, 3, 4))
mat22d, mat33d, mat44d = (matrix((size, size), scalars.float64) for size in (2, 3, 4))
quath, quatf, quatd = map(quaternion, scalars.FLOAT_TYPES)
transformh, transformf, transformd = map(transformation, scalars.FLOAT_TYPES)
spatial_vectorh, spatial_vectorf, spatial_vectord = (vector(6, scalar) for scalar in scalars.FLOAT_TYPES)
spatial_matrixh, spatial_matrixf, spatial_matrixd = (matrix((6, 6), scalar) for scalar in scalars.FLOAT_TYPES)
complex64, complex128 = (composite_type("complex", (2,), scalar) for scalar in (scalars.float32, scalars.float64))

vec2, vec3, vec4 = vec2f, vec3f, vec4f
mat22, mat33, mat44 = mat22f, mat33f, mat44f
quat, transform = quatf, transformf
spatial_vector, spatial_matrix = spatial_vectorf, spatial_matrixf
vec, mat = vector, matrix
