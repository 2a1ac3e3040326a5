"""Join up to four geometries."""

from typing import Any

from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import at_one_origin, merged, no_gradient, topology_of


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    parts = {f"inputs.{port}": getattr(inputs, port) for port in context.node.inputs}
    topologies = [topology_of(part, key) for key, part in parts.items()]
    outputs.geometry = result = merged(at_one_origin(list(parts.values())), context.cached)
    for part, topology in zip(parts.values(), topologies, strict=True):
        has_loose_normals = "normals" in part and topology.point_count and not len(topology.faces)
        if has_loose_normals and result.domain("normals") == "corner":
            context.warn("'normals' moved to the corners, so a part with no faces lost it")


def gradient(inputs: Inputs, weights: dict[str, Any], context: Context) -> dict[str, Any]:
    parts = {port: getattr(inputs, port) for port in context.node.inputs if len(getattr(inputs, port))}
    gradients: dict[str, Any] = {port: {} for port in parts}
    for name, weight in weights["geometry"].items():
        (domain, *others), first = {part.domain(name) for part in parts.values() if name in part}, 0
        is_made_up = name in ("normals", "restPoints")
        if others or domain == "whole" or (is_made_up and not all(name in part for part in parts.values())):
            raise no_gradient(name)
        for port, part in parts.items():
            count = part.count(domain) or 0
            gradients[port][name], first = weight[first : first + count], first + count
    return gradients
