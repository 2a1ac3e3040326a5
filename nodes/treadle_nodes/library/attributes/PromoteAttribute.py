"""Move an attribute to another domain."""

import numpy as np

from treadle_nodes.library.attribute_names import named, new_name
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    Topology,
    adapt,
    chosen,
    for_each_part,
    grouped,
    neutral,
    realized,
    topology_of,
)

_METHODS = {"mean": None, "minimum": np.minimum, "maximum": np.maximum, "sum": np.add}


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    name, domain, method = inputs.name, inputs.domain, chosen(inputs, "method", _METHODS)
    result, holders = new_name(inputs.newName or name, "inputs.newName"), []

    def promoted(part: Bundle) -> Bundle:
        if name not in part:
            return part
        holders.append(part)
        if method is None or part.domain(name) in (domain, "whole"):
            values = adapt(part, name, domain, "inputs.name").numpy()
        elif part.is_string(name):
            raise GraphError(f"strings have no {inputs.method}", key="inputs.method")
        else:
            values = _combined(part, name, domain, method)
        is_counted = values.dtype != part[name].numpy().dtype
        return part.without(result).with_attribute(
            result, values if is_counted else part.attribute(name, values), domain
        )

    outputs.geometry = for_each_part(
        realized(inputs.geometry) if domain == "whole" else inputs.geometry, promoted, name
    )
    if inputs.geometry and not holders:
        named(inputs.geometry, name, "inputs.name")


def _combined(part: Bundle, name: str, domain: str, method: np.ufunc) -> Array:
    topology, values = topology_of(part, "inputs.geometry"), part[name].numpy()
    if values.dtype == bool and method is np.add:
        values = values.astype(np.int32)
    sources, targets = _meetings(topology, part.domain(name), domain)
    starts, order = grouped(targets, topology.sizes.get(domain, 1))
    result, is_met = neutral(part, name, len(starts) - 1).astype(values.dtype), np.diff(starts) > 0
    wide = values.astype(np.float64) if values.dtype.kind == "f" else values
    if len(order):
        result[is_met] = method.reduceat(wide[sources[order]], starts[:-1][is_met])
    return result


def _meetings(topology: Topology, source: str, domain: str) -> tuple[Array, Array]:
    """Pairs of an element of each domain that touch."""
    if domain == "whole":
        return np.arange(topology.sizes[source]), np.zeros(topology.sizes[source], np.int32)
    for chains in topology.chains:
        if {source, domain} == {"point", chains.kind.domain}:
            starts, members = (each.numpy() for each in chains.points)
            owners = np.repeat(np.arange(len(chains)), np.diff(starts))
            return (members, owners) if source == "point" else (owners, members)
        ends = {"point": chains.indices.numpy(), chains.kind.domain: chains.owners.numpy()}
        ends[chains.kind.vertex_domain] = np.arange(len(chains.indices))
        if source in ends and domain in ends:
            return ends[source], ends[domain]
    raise GraphError(
        f"{source}s and {domain}s do not touch", hint="promote it to the points first", key="inputs.domain"
    )
