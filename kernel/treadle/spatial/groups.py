"""The trees of the groups in a `Bvh` or a `Mesh`, which a query may search in place of the whole."""

from __future__ import annotations

import numpy as np

from treadle.algorithms.whole_arrays import radix_sort_pairs
from treadle.memory.array import array
from treadle.memory.creation import clone, empty
from treadle.memory.devices import Device
from treadle.memory.held_arrays import revise
from treadle.runtime.kernel import Kernel
from treadle.runtime.launch import launch
from treadle.spatial.checks import GeometryError, checked_array
from treadle.spatial.kernels import groups as kernels
from treadle.spatial.kernels.tree import Node
from treadle.types.api import int32, vec3i


class GroupTrees:
    """Each group's items keep the order that they have in the whole tree, so neighbours stay together."""

    def __init__(self, groups: array, count: int, device: Device) -> None:
        if len(checked_array("groups", groups, int32, device)) != count:
            raise GeometryError(f"{count} boxes or faces need as many groups, not {len(groups)}")
        self._groups, self._device = clone(groups), device
        numbers, sizes = np.unique(groups.numpy(), return_counts=True)
        ends = np.cumsum(sizes)
        self.spans = array(np.stack([numbers, ends - sizes, sizes], 1), vec3i, device=device)
        self._slots = array(np.arange(count) + np.repeat(ends, sizes), int32, device=device)
        self._places, self.nodes = empty(2 * count, int32, device), empty(2 * count, Node, device)

    def arrange(self, order: array) -> None:
        count, keys = len(self._groups), empty(len(self._places), int32, self._device)
        if len(order) != count:
            raise GeometryError(f"a tree with groups keeps its {count} boxes, and cannot have {len(order)}")
        launch(kernels.list_groups, count, [self._groups, order, keys, self._places], device=self._device)
        radix_sort_pairs(keys, self._places, count)

    def fit(self, place_items: Kernel, *sources: array) -> None:
        revise(self.nodes)
        launch(place_items, len(self._slots), [self._places, self._slots, *sources, self.nodes], device=self._device)
        launch(kernels.fit_groups, (len(self.spans), 1), [self.spans, self.nodes], device=self._device)


def members_of(trees: GroupTrees | None) -> dict[str, array]:
    """What kernels see of them."""
    return {"group_spans": trees.spans, "group_nodes": trees.nodes} if trees else {}
