"""Several kernels over the same threads, as one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from treadle.frontend.lowering import LoweredKernel
from treadle.memory.array import array
from treadle.runtime.kernel import Instance
from treadle.runtime.launch import BoundLaunch, run
from treadle.runtime.plans import LaunchPlan
from treadle.transforms.fusion import Joints, join


class FusedKernel(Instance):
    """Plans of one shape and device, joined."""

    def __init__(self, plans: Sequence[LaunchPlan], joints: Sequence[Joints]) -> None:
        instances, device = [plan.instance for plan in plans], plans[0].device
        super().__init__(instances[0].kernel, [kind for each in instances for kind in each.types])
        self._instances, self._joints, self._device = instances, joints, device
        self.compiled(device)

    def _lower(self, strided: bool) -> LoweredKernel:
        return join([each.lowered(strided=strided) for each in self._instances], self._joints)

    def launch(self, shape: tuple[int, ...], arguments: Sequence[Any]) -> None:
        """`arguments` are those of each kernel in turn, with None for an array that is not in memory."""
        fields: list[Any] = []
        arrays: list[array] = []
        for flatten, argument in zip(self.flatteners, arguments, strict=True):
            flatten(argument, fields, arrays)
        run(BoundLaunch(self, shape, [*fields, *shape], arrays, self._device))
