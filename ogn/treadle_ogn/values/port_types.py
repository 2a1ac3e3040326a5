"""The types of `.ogn` attributes, their kernel types, and which may be wired to which."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import treadle as wp
from treadle_ogn.base.errors import GraphError, brief, suggest
from treadle_ogn.geometry.bundle import Bundle

_SCALARS = {
    "bool": "bool",
    "uchar": "uint8",
    "int": "int32",
    "uint": "uint32",
    "int64": "int64",
    "uint64": "uint64",
    "objectId": "uint64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "timecode": "float64",
}
_PRECISIONS = {"h": "float16", "f": "float32", "d": "float64"}
_ROLES = {"point": (3,), "normal": (3,), "vector": (3,), "color": (3, 4), "texcoord": (2, 3), "quat": (4,)}
_MATRICES = {"matrixd": (2, 3, 4), "frame": (4,), "transform": (4,)}
_TEXTS = ("token", "string", "path")
# These take only wires, as a bundle does. Each is listed with what its wire carries.
_CARRIED = {"bundle": "bundle", "mesh": "bundle", "hashGrid": "bundle", "volume": "volume", "zone": "zone"}
_NEVER_ARRAYS = ("execution", "target", "any", *_CARRIED)

# The tuple sizes that each base takes; 0 stands for none.
_SIZES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys((*_SCALARS, *_TEXTS, *_NEVER_ARRAYS), (0,)),
    **dict.fromkeys(("int", "half", "float", "double"), (0, 2, 3, 4)),
    **{role + precision: sizes for role, sizes in _ROLES.items() for precision in _PRECISIONS},
    **_MATRICES,
}
_SPELLING = re.compile(r"(\w+)(?:\[([1-9])\])?(\[\])?")


def _union_groups() -> dict[str, list[str]]:
    def tuples(bases: Sequence[str]) -> list[str]:
        return [f"{base}[{size}]" for base in bases for size in _SIZES[base] if size]

    def arrays(names: Sequence[str]) -> list[str]:
        return [name + "[]" for name in names]

    roles = [role + precision for role in _ROLES for precision in _PRECISIONS]
    groups = {
        "integral_scalers": ["int", "int64", "uint", "uint64", "uchar"],
        "decimal_scalers": ["double", "float", "half", "timecode"],
        "integral_tuples": tuples(["int"]),
        "decimal_tuples": tuples(["double", "float", "half", *roles]),
        "matrices": tuples(list(_MATRICES)),
        "strings": list(_TEXTS),
    }
    for family in ("integral", "decimal"):
        groups[f"{family}_array_elements"] = groups[f"{family}_scalers"] + groups[f"{family}_tuples"]
        groups[f"{family}_arrays"] = arrays(groups[f"{family}_array_elements"])
        groups[f"{family}s"] = groups[f"{family}_array_elements"] + groups[f"{family}_arrays"]
    for form in ("scalers", "tuples"):
        groups[f"numeric_{form}"] = groups[f"integral_{form}"] + groups[f"decimal_{form}"]
    groups["numeric_array_elements"] = groups["numeric_scalers"] + groups["numeric_tuples"] + groups["matrices"]
    groups["numeric_arrays"] = arrays(groups["numeric_array_elements"])
    groups["numerics"] = groups["numeric_array_elements"] + groups["numeric_arrays"]
    groups["array_elements"] = [*groups["numeric_array_elements"], "token", "bool"]
    groups["arrays"] = arrays(groups["array_elements"])
    return groups | {name.replace("scalers", "scalars"): names for name, names in groups.items()}


_GROUPS = _union_groups()


@dataclass(frozen=True)
class PortType:
    """A type such as `pointf[3][]`: base `pointf`, size 3, an array. A union has base `union` and `members`."""

    base: str
    size: int = 0
    is_array: bool = False
    members: tuple[PortType, ...] = ()

    @staticmethod
    def parse(spelling: object) -> PortType:
        """Read a type as `.ogn` files spell it: a string, or a list of them for a union."""
        if isinstance(spelling, PortType):
            return spelling
        if isinstance(spelling, str):
            return _parse(spelling)
        if isinstance(spelling, list | tuple) and spelling and all(isinstance(item, str) for item in spelling):
            return _union(spelling)
        raise GraphError(f'a type is text such as "float[3][]", not {brief(spelling)}')

    def __str__(self) -> str:
        if self.members:
            return " | ".join(map(str, self.members[:8])) + (" | ..." if len(self.members) > 8 else "")
        return self.base + (f"[{self.size}]" if self.size else "") + ("[]" if self.is_array else "")

    @cached_property
    def kind(self) -> str:
        """One of bool, integer, real, text, target, execution, any (unions too), bundle (all that takes only wires)."""
        if self.base in _CARRIED:
            return "bundle"
        if self.base in _TEXTS:
            return "text"
        if self.base in _NEVER_ARRAYS or self.base == "bool":
            return self.base
        if self.members:
            return "any"
        return "integer" if "int" in _SCALARS.get(self.base, "") else "real"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one element: (), (N,) or (N, N)."""
        return (self.size,) * (2 if self.base in _MATRICES else 1 if self.size else 0)

    @cached_property
    def element(self) -> PortType:
        """The type of one element of an array; for a single value, itself."""
        return replace(self, is_array=False)

    @cached_property
    def dtype(self) -> Any:
        """The kernel type of one element, such as `wp.vec3`; None if kernels cannot take it."""
        if self.base == "token":
            return wp.uint64
        if self.kind not in ("bool", "integer", "real"):
            return None
        if self.base in _MATRICES:
            return wp.types.matrix((self.size, self.size), wp.float64)
        scalar = getattr(wp, _SCALARS.get(self.base) or _PRECISIONS[self.base[-1]])
        if self.base.startswith("quat"):
            return wp.types.quaternion(scalar)
        return wp.types.vector(self.size, scalar) if self.size else scalar

    @cached_property
    def _has_id(self) -> bool:
        """Whether kernels see this as the id of something that they can query."""
        return self.base in ("mesh", "hashGrid", "volume")

    @cached_property
    def _python_type(self) -> type | None:
        """A class whose instances all fit as they are, so that the commonest values need no checking."""
        if self.kind == "real" and not (self.size or self.is_array):
            return float
        return Bundle if _CARRIED.get(self.base) == "bundle" else None

    @cached_property
    def is_number(self) -> bool:
        """Whether this is one number, tuple or matrix: the types that convert along wires and take keyframes."""
        return self.kind in ("integer", "real") and not self.is_array

    def accepts(self, source: PortType) -> bool:
        """Whether an output of type `source` may be wired to an input of this type."""
        if self.members or source.members:
            return any(mine.accepts(theirs) for mine in self.members or [self] for theirs in source.members or [source])
        if "any" in (self.kind, source.kind):
            return not {"execution", "zone"} & {self.base, source.base}
        if "bundle" in (self.kind, source.kind):
            return _CARRIED.get(self.base) == _CARRIED.get(source.base)
        if self.is_number and source.is_number:
            return self.shape == source.shape
        if (self.kind, self.is_array) != (source.kind, source.is_array):
            return False
        return self.kind == "text" or self.dtype is source.dtype


def _union(names: Sequence[str]) -> PortType:
    members = [member for name in names for member in _parse(name).members or [_parse(name)]]
    return PortType("union", members=tuple(dict.fromkeys(members)))


@lru_cache(maxsize=1024)
def _parse(spelling: str) -> PortType:
    text = "".join(spelling.split())
    if text in _GROUPS:
        return _union(_GROUPS[text])
    match = _SPELLING.fullmatch(text)
    if not match or match[1] not in _SIZES:
        known = [base + (f"[{size}]" if size else "") for base, sizes in _SIZES.items() for size in sizes]
        hint = suggest(text.replace("vec", "float"), known + [name + "[]" for name in known])
        raise GraphError(f"unknown type {brief(spelling)}", hint=hint or 'types look like "float" or "pointf[3][]"')
    base, size, is_array = match[1], int(match[2] or 0), bool(match[3])
    if size not in _SIZES[base]:
        forms = ", ".join(str(PortType(base, allowed, is_array)) for allowed in _SIZES[base])
        raise GraphError(f"unknown type {brief(spelling)}", hint=f"choose from {forms}")
    if is_array and base in _NEVER_ARRAYS:
        raise GraphError(f"there are no arrays of {base}")
    return PortType(base, size, is_array)


ANY = PortType("any")
