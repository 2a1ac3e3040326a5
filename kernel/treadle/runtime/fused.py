"""Several kernels over the same threads, as one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from treadle.frontend.lowering import LoweredKernel
from treadle.ir import program as ir
from treadle.memory.array import array
from treadle.memory.devices import Device
from treadle.runtime.kernel import Instance, Kernel
from treadle.runtime.launch import BoundLaunch, run
from treadle.transforms.fusion import Joints, join


class Stage:
    """A kernel with definite argument types, and what decides whether it can be fused."""

    def __init__(self, kernel: Kernel, argument_types: Sequence[Any]) -> None:
        self.instance = kernel._instance(tuple(argument_types))
        lowered = self.instance.for_launch((1,), None).lowered()
        self.rank = lowered.program.rank
        self.point_wise = self.instance.facts().point_wise
        self.cost = ir.cost(lowered.program.body) + 1
        self.parameter_count = len(lowered.program.body.params)


class FusedKernel(Instance):
    def __init__(self, instances: Sequence[Instance], joints: Sequence[Joints], device: Device) -> None:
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
