"""A hierarchy of boxes, for finding those that a box, ball or ray touches."""

from __future__ import annotations

from typing import Any

from treadle.base.recording import paused
from treadle.memory.api import array, empty
from treadle.memory.held_arrays import revise
from treadle.spatial import tree
from treadle.spatial.checks import GeometryError, checked_array
from treadle.spatial.groups import GroupTrees, members_of
from treadle.spatial.kernels.bvh import TREES
from treadle.spatial.kernels.groups import place_boxes
from treadle.spatial.kernels.tree import Node
from treadle.spatial.table import Registered
from treadle.types.api import vec3


class Bvh(Registered):
    """A tree over the boxes from `lowers[i]` to `uppers[i]`, on their device. A box with a NaN is never found.

    `groups` numbers each box, so that a query can search one group alone.
    `constructor` and `leaf_size` are accepted for Warp's sake and change nothing.
    """

    _table = TREES

    def __init__(
        self, lowers: array, uppers: array, constructor: Any = None, groups: array | None = None, *, leaf_size: int = 1
    ) -> None:
        self.lowers, self.uppers = lowers, uppers
        self.device = checked_array("a Bvh's lowers", lowers, vec3).device
        with paused():
            self._groups = None if groups is None else GroupTrees(groups, len(lowers), self.device)
        self.rebuild()

    @paused()
    def rebuild(self, constructor: Any = None) -> None:
        """Arrange the tree afresh, which keeps queries fast after boxes have moved far. The id stays."""
        self._check(len(self.lowers))
        order = tree.order_items(self.lowers, self.uppers)
        nodes = empty(max(len(order), 1), Node, self.device)
        tree.fit_boxes(nodes, order, self.lowers, self.uppers)
        if self._groups:
            self._groups.arrange(order)
            self._groups.fit(place_boxes, order, self.lowers, self.uppers)
        self._order, self._nodes = order, nodes
        revise(nodes, order)
        self._publish(nodes=self._nodes, order=self._order, **members_of(self._groups))

    @paused()
    def refit(self) -> None:
        """Take in changes to `lowers` and `uppers`."""
        self._check(len(self._order))
        revise(self._nodes)
        tree.fit_boxes(self._nodes, self._order, self.lowers, self.uppers)
        if self._groups:
            self._groups.fit(place_boxes, self._order, self.lowers, self.uppers)

    def _check(self, count: int) -> None:
        for name, corners in (("lowers", self.lowers), ("uppers", self.uppers)):
            if len(checked_array(f"a Bvh's {name}", corners, vec3, self.device)) != count:
                raise GeometryError(f"a Bvh of {count} boxes cannot have {len(corners)} {name}")
