"""The array names that `treadle` exports."""

from treadle.arrays.array import array, array1d, array2d, array3d, array4d
from treadle.arrays.copying import copy
from treadle.arrays.creation import (
    asarray,
    clone,
    empty,
    empty_like,
    from_numpy,
    from_ptr,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from treadle.arrays.shapes import ArrayError
from treadle.arrays.spelling import Atomic, NoAlias, RandomAccess

__all__ = [
    "ArrayError",
    "Atomic",
    "NoAlias",
    "RandomAccess",
    "array",
    "array1d",
    "array2d",
    "array3d",
    "array4d",
    "asarray",
    "clone",
    "copy",
    "empty",
    "empty_like",
    "from_numpy",
    "from_ptr",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]
