"""Join up to four geometries."""

from typing import Any

from treadle_nodes.library.attributes import no_gradient
from treadle_nodes.library.merging import merged
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.geometry = merged(context, {f"inputs.{name}": getattr(inputs, name) for name in context.node.inputs})


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    parts = {port: getattr(inputs, port) for port in context.node.inputs if len(getattr(inputs, port))}
    gradients: dict[str, Any] = {port: {} for port in parts}
    for name, weight in weights["geometry"].items():
        (domain, *others), first = {part.domain(name) for part in parts.values() if name in part}, 0
        if others or domain == "whole" or (name == "normals" and not all(name in part for part in parts.values())):
            raise no_gradient(name)
        for port, part in parts.items():
            count = part.count(domain) or 0
            gradients[port][name], first = weight[first : first + count], first + count
    return gradients
