"""The gradient of a launch over a node's ports."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import treadle as wp
from treadle import hosting
from treadle_ogn.base.errors import GraphError
from treadle_ogn.engine.fitting.cells import Key, Numbers
from treadle_ogn.launching.kernel_launch import KernelLauncher, LaunchLayout


@dataclass(frozen=True)
class NodeLaunch:
    """A launch that has run, with the values that went in and came out."""

    kernel: wp.Kernel
    launcher: KernelLauncher
    layout: LaunchLayout
    device: wp.Device
    inputs: dict[str, Any]
    outputs: dict[str, Any]

    def backward(self, wanted: Collection[Key], weights: Mapping[Key, Numbers]) -> dict[Key, Any]:
        """Launch again on a tape, since a wire's arrays have no gradient and an output's first values are gone."""
        if not self.kernel._enable_backward:
            raise GraphError("no gradient passes through it, because its kernel has enable_backward=False")
        members = self.launcher.members(self.inputs, self.device)
        ports, varying, meshes = self.launcher.input_ports, {}, {}
        gradients: dict[Key, Any] = {}
        for name, attribute in wanted:
            port_type = ports[name].type
            if port_type.base == "volume":
                gradients[name, None] = 1.0  # Whichever node made the volume will say that it has no gradient.
            elif port_type.base == "mesh":
                meshes[name, attribute] = getattr(self.inputs[name], str(attribute))
            elif port_type.is_array:
                varying[name] = wp.clone(members[name], requires_grad=True)
            else:
                varying[name] = wp.array([members[name]], port_type.dtype, device=self.device, requires_grad=True)

        singles = tuple(name for name in varying if not ports[name].type.is_array)
        kernel, input_type = hosting.with_members_in_arrays(self.kernel, self.launcher.input_type, singles)
        inputs, outputs = input_type(), self.layout.output_type()
        vars(inputs).update(members | varying)
        try:
            for array in meshes.values():
                array.requires_grad = True
            with hosting.OneLaunchTape() as tape:
                for name, port, shape, dtype, start in self.layout.writes:
                    array = wp.zeros(shape, dtype, device=self.device, requires_grad=port.type.kind == "real")
                    setattr(outputs, name, array)
                    if start == "copy":
                        wp.copy(array, getattr(inputs, name))
                self.layout.launch(kernel, inputs, outputs, self.device)
            for (name, _), weight in weights.items():
                _fill(getattr(outputs, name).grad, weight)
            tape.backward()
            for key, array in meshes.items():
                gradients[key] = array.grad.numpy()
        finally:
            for array in meshes.values():
                array.requires_grad = False
        # Two ports may share one mesh, whose gradient counts once.
        for key in meshes.keys() - {id(array): key for key, array in meshes.items()}.values():
            del gradients[key]
        for name, array in varying.items():
            assert array.grad is not None
            gradients[name, None] = array.grad.numpy()[0] if name in singles else array.grad.numpy()
        return gradients


def _fill(gradient: wp.array, weight: Numbers) -> None:
    with np.errstate(over="ignore"):
        values = weight.astype(gradient.dtype._scalar_._numpy_)
    gradient.assign(values.reshape(gradient.shape + gradient.dtype._shape_))
