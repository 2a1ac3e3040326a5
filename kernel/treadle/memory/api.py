"""The array names that `treadle` exports."""

from treadle.base.errors import ArrayError
from treadle.memory.array import array, array1d, array2d, array3d, array4d
from treadle.memory.bucketed import fabricarray, fabricarrayarray, indexedfabricarray, indexedfabricarrayarray
from treadle.memory.copying import copy
from treadle.memory.creation import (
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
from treadle.memory.indexed import indexedarray, indexedarray1d, indexedarray2d, indexedarray3d, indexedarray4d
from treadle.memory.number_types import result_type
from treadle.types.array_annotations import Atomic, NoAlias, RandomAccess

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
    "fabricarray",
    "fabricarrayarray",
    "from_numpy",
    "from_ptr",
    "full",
    "full_like",
    "indexedarray",
    "indexedarray1d",
    "indexedarray2d",
    "indexedarray3d",
    "indexedarray4d",
    "indexedfabricarray",
    "indexedfabricarrayarray",
    "ones",
    "ones_like",
    "result_type",
    "zeros",
    "zeros_like",
]
