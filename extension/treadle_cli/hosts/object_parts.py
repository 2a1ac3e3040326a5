"""What a host's object holds beside its own geometry: other kinds of it, volumes and instances."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np

import treadle as wp
from treadle.hosting import read_openvdb
from treadle_blender.protocol import QUATERNION, TRANSFORMS, VDB
from treadle_cli.hosts.axes import HostSpace, Placement, restated_matrices
from treadle_cli.hosts.memo import Memo
from treadle_ogn import Bundle
from treadle_ogn.toolkit import Instances, converted, merged, transformed, typed


class ObjectParts:
    """A model that has not changed keeps its arrays, however its copies move."""

    def __init__(self) -> None:
        self._memo = Memo()

    def joined_to(
        self, own: Bundle, arrays: Mapping[str, wp.array], domains: Mapping[str, str], placement: Placement
    ) -> Bundle:
        """`arrays` are named as in a sample, and `own` is in the graph's space already."""
        self._memo.forget_unused()
        matrix, space = placement.given
        sources = [repr(space), *arrays, *arrays.values()]
        parts = self._memo.get("parts", sources, partial(self._parts, arrays, domains, space))
        move = placement.change @ matrix @ np.linalg.inv(placement.change)
        placed = self._memo.get("placed", [parts, placement], partial(transformed, parts, move))
        return self._memo.get("joined", [own, placed], partial(merged, [own, placed]))

    def _parts(self, arrays: Mapping[str, wp.array], domains: Mapping[str, str], space: HostSpace) -> Bundle:
        holders: dict[str, dict[str, dict[str, str]]] = {}
        for key in arrays:
            holder, part, name = key.split("/")
            holders.setdefault(holder, {}).setdefault(part, {})[name] = key
        models: dict[str, Bundle] = {}
        for holder in (*sorted(holders.keys() - {""}, key=int), ""):
            parts = []
            for part, keys in holders[holder].items():
                own = {name: arrays[key] for name, key in keys.items()}
                make = partial(_in_graph_space, own, {name: domains[key] for name, key in keys.items()}, space)
                geometry = self._memo.get((holder, part), [repr(space), *own, *own.values()], make)
                if part.isdigit():
                    copies = Instances(models[part], geometry[TRANSFORMS], geometry.without(TRANSFORMS))
                    geometry = Bundle(instances=[copies])
                parts.append(geometry)
            models[holder] = merged(parts)
        return models[""]


def _in_graph_space(arrays: Mapping[str, wp.array], domains: Mapping[str, str], space: HostSpace) -> Bundle:
    change = space.into_graph()
    if VDB in arrays:
        grids = read_openvdb(arrays[VDB].numpy().tobytes(), lambda message: None)
        named = [Bundle(volumes={each.get_grid_info().name or "density": each}) for each in grids]
        return converted(merged(named), change)
    given = dict(arrays)
    for name, array in arrays.items():
        if name == TRANSFORMS:
            given[name] = typed(restated_matrices(array.numpy().reshape(-1, 4, 4).swapaxes(1, 2), change), wp.mat44)
        elif array.numpy().shape[1:] == QUATERNION:
            given[name] = typed(np.roll(array.numpy()[:, 0], -1, axis=1), wp.quat)
    return converted(Bundle(given, domains), change)
