"""Buckets from `__fabric_arrays_interface__`, by which Omniverse describes one attribute of many prims."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from treadle.base.errors import ArrayError
from treadle.memory.array import array
from treadle.memory.devices import get_device
from treadle.memory.elements import element_type
from treadle.types.composites import composite_type
from treadle.types.layout import layout_of
from treadle.types.scalars import uint64

_READ_ONLY = 1


def _element_type(code: str, count: int, role: str) -> Any:
    scalar = element_type(np.dtype("?" if code == "b" else code))
    if count == 1 or role in ("text", "path"):
        return scalar
    if role in ("matrix", "transform", "frame") and math.isqrt(count) ** 2 == count:
        return composite_type("matrix", (math.isqrt(count),) * 2, scalar)
    return composite_type("quaternion" if role in ("quat", "quaternion") and count == 4 else "vector", (count,), scalar)


def described_buckets(source: Any, name: str | None) -> tuple[list[array], Any, int]:
    """An attribute's buckets, element type and rank. They keep `source` alive, and trust its addresses."""
    interface: Mapping[str, Any] = getattr(source, "__fabric_arrays_interface__", source)
    if interface.get("version") != 1 or name not in interface.get("attribs", ()):
        raise ArrayError(f"expected version 1 of the Fabric interface, with an attribute {name!r}")
    attribute, device = interface["attribs"][name], get_device(interface.get("device"))
    _, code, count, depth, role = attribute["type"]
    if depth not in (0, 1):
        raise ArrayError(f"{name} holds arrays of arrays, which kernels cannot use")
    dtype = _element_type(code, count, role)

    def over(address: int, length: int, kind: Any) -> array:
        made = array._over(int(address or 0), kind, (int(length),), (layout_of(kind).size,), source, device)
        made._read_only = attribute.get("access") == _READ_ONLY
        return made

    spans = list(zip(attribute["pointers"], attribute["counts"], strict=True))
    if depth:  # Each bucket then lists the addresses of its prims' arrays, and another list has their lengths.
        spans = [
            span
            for (address, prims), lengths in zip(spans, attribute["array_lengths"], strict=True)
            for span in zip(over(address, prims, uint64).list(), over(lengths, prims, uint64).list(), strict=True)
        ]
    return [over(address, length, dtype) for address, length in spans], dtype, depth + 1
