"""The table of port types. Parsing, wiring, kernels, stored values and the editor's colours all follow from it."""

from types import NoneType
from typing import Literal, NamedTuple

import treadle as wp
from treadle_ogn.geometry.bundle import Bundle

Kind = Literal["bool", "integer", "real", "text", "target", "execution", "any", "bundle"]


class BaseType(NamedTuple):
    """What a type is without its `[N]` and `[]`."""

    kind: Kind
    """Those of the kind `bundle` take only wires."""
    scalar: str | None = None
    """The kernel type of one component."""
    sizes: tuple[int, ...] = (0,)
    """What `N` may be, with 0 for none."""
    form: Literal["vector", "quaternion", "matrix"] = "vector"
    carries: type | None = None
    """The class of the values on its wires, if it takes only wires."""
    when_empty: str | None = None
    """Set if kernels see the `id` of its value: the error for an input that needs one and has none."""
    color: str | None = None
    """In the editor, where its kind's would not tell it apart."""


def _role(name: str, *sizes: int, color: str | None = None) -> dict[str, BaseType]:
    form: Literal["vector", "quaternion"] = "quaternion" if name == "quat" else "vector"
    precisions = {"h": "float16", "f": "float32", "d": "float64"}
    return {name + letter: BaseType("real", scalar, sizes, form, color=color) for letter, scalar in precisions.items()}


BASE_TYPES = {
    "bool": BaseType("bool", "bool"),
    "uchar": BaseType("integer", "uint8"),
    "int": BaseType("integer", "int32", (0, 2, 3, 4)),
    "uint": BaseType("integer", "uint32"),
    "int64": BaseType("integer", "int64"),
    "uint64": BaseType("integer", "uint64"),
    "objectId": BaseType("integer", "uint64"),
    "double": BaseType("real", "float64", (0, 2, 3, 4)),
    "float": BaseType("real", "float32", (0, 2, 3, 4)),
    "half": BaseType("real", "float16", (0, 2, 3, 4)),
    "timecode": BaseType("real", "float64"),
    **_role("point", 3),
    **_role("normal", 3),
    **_role("vector", 3),
    **_role("color", 3, 4, color="#e6d155"),
    **_role("texcoord", 2, 3),
    **_role("quat", 4),
    "matrixd": BaseType("real", "float64", (2, 3, 4), "matrix"),
    "frame": BaseType("real", "float64", (4,), "matrix"),
    "transform": BaseType("real", "float64", (4,), "matrix"),
    "token": BaseType("text", "uint64"),
    "string": BaseType("text"),
    "path": BaseType("text"),
    "target": BaseType("target"),
    "execution": BaseType("execution"),
    "any": BaseType("any"),
    "bundle": BaseType("bundle", carries=Bundle),
    "mesh": BaseType("bundle", carries=Bundle, when_empty="this geometry has no faces", color="#7fe3c0"),
    "hashGrid": BaseType("bundle", carries=Bundle, when_empty="this geometry has no points", color="#3fc4d2"),
    "volume": BaseType("bundle", carries=wp.Volume, when_empty="there is no volume", color="#d98cf0"),
    "zone": BaseType("bundle", carries=NoneType, color="#8b7f96"),
}


def is_carried(value: object) -> bool:
    """Whether this is a value of a type that takes only wires."""
    return value is not None and any(each.carries and isinstance(value, each.carries) for each in BASE_TYPES.values())
