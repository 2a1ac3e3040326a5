"""Handing geometry to a host: checked, in its types and axes, and only what has changed."""

from __future__ import annotations

from typing import Any

import numpy as np

import treadle as wp
from treadle_blender.protocol import (
    CURVE_COUNTS,
    EDGES,
    QUATERNION,
    TOPOLOGY,
    VDB,
    Array,
    Message,
    SharedMemory,
    same_array,
    vectors_like,
)
from treadle_cli.hosts.axes import SPATIAL, HostSpace, is_spatial, restated
from treadle_cli.hosts.kernels import turn_z_up
from treadle_cli.hosts.pieces import Splitter
from treadle_ogn import Bundle, GraphError
from treadle_ogn.hosting import Launcher, frozen_array
from treadle_ogn.toolkit import role_of, topology_of

_HOST_TYPES = {"f": np.float32, "i": np.int32, "u": np.int32, "b": np.bool_}
_STRUCTURE = (*TOPOLOGY, EDGES, CURVE_COUNTS)
_NO_FACES = Bundle({name: np.zeros(0, np.int32) for name in TOPOLOGY})
_NOTHING = np.zeros(0)

_Held = dict[str, tuple[str, Any]]
"""The domain and the array of each attribute of a piece."""


class ResultPacker:
    def __init__(self, memory: SharedMemory) -> None:
        self._memory = memory
        self._splitter = Splitter(HostSpace(""))
        self._sent: dict[str, _Held] = {}
        self._layout: Any = None
        self._packed: tuple[dict[str, _Held], Any] = (self._sent, self._layout)
        self._rooms: dict[tuple[str, str], tuple[tuple[int, ...], wp.array]] = {}

    def pack(self, bundle: Bundle, space: HostSpace, launcher: Launcher, *, everything: bool) -> Message:
        """The fields of a `result`, once its launches have run."""
        warnings: list[str] = []
        if space != self._splitter.space:
            self._splitter = Splitter(space)
        pieces, models = self._splitter.split(bundle, warnings)
        if (layout := (space, list(pieces), models)) != self._layout:
            everything, self._rooms = True, {}
        held, described, fresh = {}, {}, []
        for key, piece in pieces.items():
            held[key], changed = _changes(piece, {} if everything else self._sent[key], space)
            entries: Message = {name: {"domain": domain} for name, (domain, _) in held[key].items()}
            described[key] = {"attributes": entries, "models": models.get(key, [])}
            fresh += [(key, name, entries[name], values) for name, values in changed.items()]
        rooms = self._memory.reserve((entry, values) for _, _, entry, values in fresh)
        for room, (key, name, entry, values) in zip(rooms, fresh, strict=True):
            if is_spatial(name, values) and len(room):
                array = held[key][name][1]
                turned = launcher.into(self._room((key, name), entry, room))
                scale = 1.0 if SPATIAL[name] == "normal" else 1 / space.unit
                source = array if _is_vectors(name, array) else frozen_array(values)
                launcher.run(turn_z_up, len(room), source, space.up == "Y", scale, turned)
            else:
                np.copyto(room, values)
        self._packed = held, layout
        return {"pieces": described, "size": self._memory.size, "everything": everything, "warnings": warnings}

    def _room(self, label: tuple[str, str], entry: Message, room: Array) -> wp.array:
        place = (self._memory.size, entry["offset"], len(room))
        if label not in self._rooms or self._rooms[label][0] != place:
            self._rooms[label] = place, wp.array(room, dtype=wp.vec3, copy=False, device="cpu")
        return self._rooms[label][1]

    def note_sent(self) -> None:
        """The host gets what was packed last."""
        self._sent, self._layout = self._packed


def _changes(piece: Bundle, sent: _Held, space: HostSpace) -> tuple[_Held, dict[str, Array]]:
    """What the host will hold, and the values that it lacks. New topology brings every attribute with it."""
    now = {name: (each.domain(name), each[name]) for each in (_NO_FACES, piece) for name in each}
    reshaped = (
        not sent
        or len(sent["points"][1]) != len(now["points"][1])
        or (EDGES in now) != (EDGES in sent)
        or not all(_same_content(now[name][1], sent[name][1]) for name in _STRUCTURE if name in now)
    )
    kept = [] if reshaped else [name for name in now.keys() & sent.keys() if _same(name, now[name], sent[name])]
    fresh = {name: _for_host(name, array) for name, (_, array) in now.items() if name not in kept}
    for name in fresh.keys() - {*SPATIAL, *_STRUCTURE}:
        if (rows := restated(piece, name, np.linalg.inv(space.into_graph()))) is not None:
            is_turn = role_of(piece, name) == "orientation"
            fresh[name] = (np.roll(rows, 1, axis=1).reshape(-1, *QUATERNION) if is_turn else rows).astype(np.float32)
    fresh = {name: values for name, values in fresh.items() if values.dtype.kind in _HOST_TYPES}
    if "points" not in kept and (
        now["points"][0] != "point" or not is_spatial("points", fresh.get("points", _NOTHING))
    ):
        raise GraphError("the result's 'points' must be a 3-vector for each point")
    if reshaped:
        _check_faces(piece)
    return {name: each for name, each in now.items() if name in fresh or name in kept}, fresh


def _same(name: str, first: tuple[str, Any], second: tuple[str, Any]) -> bool:
    return name in _STRUCTURE or (first[0] == second[0] and first[1] is second[1])


def _same_content(first: Any, second: Any) -> bool:
    return first is second or same_array(first.numpy(), second.numpy())


def _is_vectors(name: str, array: Any) -> bool:
    """Whether `turn_z_up` can take it as it is."""
    return name in SPATIAL and array.dtype is wp.vec3 and array.ndim == 1 and array.device.is_cpu


def _for_host(name: str, array: Any) -> Array:
    """Its values; or only their form, for vectors, which need never be in memory."""
    if _is_vectors(name, array):
        return vectors_like(len(array))
    values: Array = array.numpy()
    return values if name == VDB else np.ascontiguousarray(values, _HOST_TYPES.get(values.dtype.kind))


def _check_faces(bundle: Bundle) -> None:
    """Blender trusts its meshes, and a bad index would crash it."""
    counts = topology_of(bundle).faces.counts.numpy()
    if counts.min(initial=3) < 3:
        raise GraphError(f"the result's face {counts.argmin()} has {counts.min()} corners, and a face needs three")
