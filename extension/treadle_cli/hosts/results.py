"""Handing geometry to a host: checked, in its types and axes, and only what has changed."""

from __future__ import annotations

from typing import Any

import numpy as np

from treadle_blender.protocol import TOPOLOGY, Array, Message, SharedMemory, same_array
from treadle_cli.hosts.spaces import copy_z_up, is_spatial
from treadle_ogn import Bundle, GraphError

_HOST_TYPES = {"f": np.float32, "i": np.int32, "u": np.int32, "b": np.bool_}
_NO_FACES = Bundle({name: np.zeros(0, np.int32) for name in TOPOLOGY})


class ResultPacker:
    def __init__(self, memory: SharedMemory) -> None:
        self._memory = memory
        self._sent: dict[str, tuple[str, Any]] = {}
        self._up = ""

    def pack(self, bundle: Bundle, up: str, *, everything: bool) -> Message:
        """The fields of a `result`. New topology brings every attribute with it."""
        if "points" not in bundle:
            raise GraphError("the result has no 'points'", hint="only meshes and particles can be shown here")
        now = {name: (each.domain(name), each[name]) for each in (_NO_FACES, bundle) for name in each}
        sent = self._sent
        reshaped = (
            not sent
            or len(sent["points"][1]) != len(now["points"][1])
            or not all(_same_content(now[name][1], sent[name][1]) for name in TOPOLOGY)
        )
        everything = everything or reshaped or up != self._up
        kept = [] if everything else [name for name in now.keys() & sent.keys() if _same(name, now[name], sent[name])]
        fresh = {name: _for_host(array) for name, (_, array) in now.items() if name not in kept}
        fresh = {name: values for name, values in fresh.items() if values.dtype.kind in _HOST_TYPES}
        if "points" not in kept and (
            now["points"][0] != "point" or not is_spatial("points", fresh.get("points", _NOTHING))
        ):
            raise GraphError("the result's 'points' must be a 3-vector for each point")
        if everything:
            _check_faces(now, fresh)
        entries = {name: {"domain": domain} for name, (domain, _) in now.items() if name in fresh or name in kept}
        rooms = self._memory.reserve((entries[name], values) for name, values in fresh.items())
        for room, (name, values) in zip(rooms, fresh.items(), strict=True):
            if up == "Y" and is_spatial(name, values):
                copy_z_up(values, room)
            else:
                np.copyto(room, values)
        self._sent, self._up = {name: now[name] for name in entries}, up
        return {"attributes": entries, "size": self._memory.size, "everything": everything}


_NOTHING = np.zeros(0)


def _same(name: str, first: tuple[str, Any], second: tuple[str, Any]) -> bool:
    return name in TOPOLOGY or (first[0] == second[0] and first[1] is second[1])


def _same_content(first: Any, second: Any) -> bool:
    return first is second or same_array(first.numpy(), second.numpy())


def _for_host(array: Any) -> Array:
    values = array.numpy()
    return np.ascontiguousarray(values, _HOST_TYPES.get(values.dtype.kind))


def _check_faces(attributes: dict[str, tuple[str, Any]], arrays: dict[str, Array]) -> None:
    """Blender trusts its meshes, and a bad index would crash it."""
    for name, domain in zip(TOPOLOGY, ("face", "corner"), strict=True):
        values = arrays.get(name, _NOTHING)
        if values.dtype != np.int32 or values.ndim != 1 or attributes[name][0] != domain:
            raise GraphError(f"the result's '{name}' must be an integer for each {domain}")
    counts, corners, points = arrays[TOPOLOGY[0]], arrays[TOPOLOGY[1]], len(arrays["points"])
    if counts.min(initial=3) < 3:
        raise GraphError(f"the result's face {counts.argmin()} has {counts.min()} corners, and a face needs three")
    if (total := counts.sum(dtype=np.int64)) != len(corners):
        raise GraphError(f"the result's faces have {total} corners, but 'faceVertexIndices' has {len(corners)}")
    if len(corners) and not 0 <= corners.min() <= corners.max() < points:
        index = corners.min() if corners.min() < 0 else corners.max()
        raise GraphError(f"a face of the result uses point {index}, but there are {points}")
