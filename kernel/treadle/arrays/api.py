"""The array names that `treadle` exports."""

from treadle.arrays.array import array, array1d, array2d, array3d, array4d
from treadle.arrays.creation import (
    clone,
    copy,
    empty,
    empty_like,
    from_numpy,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)

__all__ = [
    "array",
    "array1d",
    "array2d",
    "array3d",
    "array4d",
    "clone",
    "copy",
    "empty",
    "empty_like",
    "from_numpy",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]
