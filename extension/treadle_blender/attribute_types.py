"""How Blender's attributes are spelt in a bundle."""

import re
from typing import NamedTuple

from .protocol import QUATERNION


class Layout(NamedTuple):
    field: str  # What `foreach_get` calls the data.
    dtype: str
    shape: tuple[int, ...]


class Origin(NamedTuple):
    """What an attribute was in Blender, so that it can come back as the same."""

    name: str
    data_type: str


# Where two have one dtype and shape, a graph's attribute becomes the first.
LAYOUTS = {
    "FLOAT": Layout("value", "float32", ()),
    "INT": Layout("value", "int32", ()),
    "BOOLEAN": Layout("value", "bool", ()),
    "FLOAT2": Layout("vector", "float32", (2,)),
    "FLOAT_VECTOR": Layout("vector", "float32", (3,)),
    "FLOAT_COLOR": Layout("color", "float32", (4,)),
    "INT32_2D": Layout("value", "int32", (2,)),
    "FLOAT4X4": Layout("value", "float32", (4, 4)),
    "BYTE_COLOR": Layout("color", "float32", (4,)),
    "QUATERNION": Layout("value", "float32", QUATERNION),
    "INT8": Layout("value", "int32", ()),
}
DOMAINS = {"POINT": "point", "FACE": "face", "CORNER": "corner", "CURVE": "curve"}
BUNDLE_NAMES = {"position": "points", "velocity": "velocities", "radius": "widths"}


def identifier(name: str) -> str:
    """A name that a kernel's port can have."""
    return re.sub(r"\W|^(?=\d)", "_", name)
