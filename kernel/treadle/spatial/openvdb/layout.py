"""The constants of OpenVDB's files."""

from treadle.spatial.nanovdb.layout import GRID_TYPES

MAGIC = b" BDV\0\0\0\0"
OLDEST_VERSION, WRITTEN_VERSION, NEWEST_VERSION = 222, 224, 225
ZIP, ACTIVE_MASK, BLOSC = 1, 2, 4
"""A grid's flags for how its nodes' values are packed."""

_BY_NAME = {each.name: each for each in GRID_TYPES.values()}
VALUE_TYPES = {
    **{name: _BY_NAME[name] for name in ("float", "double", "int32", "int64")},
    "vec3s": _BY_NAME["Vec3f"],
    "vec3d": _BY_NAME["Vec3d"],
}
CLASSES = ("unknown", "level set", "fog volume", "staggered")
"""In the order of NanoVDB's numbers for them."""

# The byte before a node's values says what its inactive ones are. Where there are two, a mask chooses.
BACKGROUND, MINUS_BACKGROUND, ONE_VALUE, EITHER_BACKGROUND, BACKGROUND_OR_VALUE, TWO_VALUES, ALL_STORED = range(7)
