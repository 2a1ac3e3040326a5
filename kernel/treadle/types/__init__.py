"""Makers of vector, matrix and quaternion types of any size and scalar type."""

from treadle.types.composites import matrix, quaternion, vector

__all__ = ["matrix", "quaternion", "vector"]
