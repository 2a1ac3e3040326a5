"""Carrying an attribute from one domain to another."""

import math

import numpy as np

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry import kernels
from treadle_ogn.geometry.affine import unit
from treadle_ogn.geometry.arrays import Array, frozen_array, typed
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.domains import check_domain
from treadle_ogn.geometry.roles import blends, neutral, role_of
from treadle_ogn.geometry.topology import Runs, Topology, table, topology_of

Hop = wp.array | Runs
"""For each element of the new domain, the one element of the old that it reads, or all that it takes the mean of."""


def adapt(geometry: Bundle, name: str, domain: str, key: str | None = None) -> wp.array:
    """An attribute on another domain. Where several values meet, real numbers take their mean and others the first."""
    source = geometry.domain(name)
    if source == check_domain(domain):
        return geometry[name]
    array = geometry._arrays[name]
    if source == "whole" and len(array) != 1:
        raise GraphError(f"'{name}' is a list of {len(array)} on the whole, so no {domain} has one value", key=key)
    values = array.numpy()
    for hop in _route(topology_of(geometry, key), source, domain):
        if isinstance(hop, Runs):
            values = _combined(geometry, name, values, hop, domain)
        else:
            values = np.take(values, hop.numpy(), axis=0)
    return frozen_array(values, array.dtype).to(geometry._device or array.device)


def adapt_gradient(geometry: Bundle, name: str, domain: str, weights: Array) -> Array:
    """A loss's gradient for an attribute, from its gradient for what `adapt` gives."""
    steps, values = [], geometry._arrays[name].numpy().astype(np.float64)
    is_normal, does_blend = role_of(geometry, name) == "normal", blends(geometry, name)
    for hop in _route(topology_of(geometry), geometry.domain(name), domain):
        starts, members = (each.numpy() for each in hop) if isinstance(hop, Runs) else (None, hop.numpy())
        lengths = np.ones(len(members), int) if starts is None else np.diff(starts)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        shares = 1.0 / lengths[owners] if does_blend else 1.0 * (np.diff(owners, prepend=-1) > 0)
        shares = shares.reshape(-1, *[1] * (values.ndim - 1))
        means = np.zeros((len(lengths), *values.shape[1:]))
        np.add.at(means, owners, shares * values[members])
        is_scaled = is_normal and starts is not None
        steps.append((values.shape, members, owners, shares, means if is_scaled else None))
        values = unit(means) if is_scaled else means
    for shape, members, owners, shares, sums in reversed(steps):
        if sums is not None:
            along, sizes = unit(sums), np.linalg.norm(sums, axis=1, keepdims=True)
            weights = (weights - along * (along * weights).sum(axis=1, keepdims=True)) / np.where(sizes, sizes, np.inf)
        weights, spread = np.zeros(shape), shares * weights[owners]
        np.add.at(weights, members, spread)
    return weights


def _route(topology: Topology, source: str, domain: str) -> list[Hop]:
    if source == domain:
        return []
    if source == "whole":
        return [table(np.zeros(topology.sizes[domain]))]
    if domain == "whole":
        return [Runs(table(np.array([0, topology.sizes[source]])), table(np.arange(topology.sizes[source])))]
    for chains in topology.chains:
        chain, vertex = chains.kind.domain, chains.kind.vertex_domain
        if (source, domain) == ("point", vertex):
            return [chains.indices]
        if (source, domain) == (chain, vertex):
            return [chains.owners]
        if (source, domain) == (vertex, "point"):
            return [chains.point_vertices]
        if (source, domain) == (chain, "point"):
            return [chains.point_chains]
        if (source, domain) == ("point", chain):
            return [chains.points]
        if (source, domain) == (vertex, chain):
            return [Runs(chains.starts, table(np.arange(len(chains.indices))))]
    return _route(topology, source, "point") + _route(topology, "point", domain)


def _combined(geometry: Bundle, name: str, values: Array, runs: Runs, domain: str) -> Array:
    starts, members = runs.starts.numpy(), runs.members.numpy()
    result, is_used = neutral(geometry, name, len(starts) - 1), starts[1:] > starts[:-1]
    if not len(members):
        return result
    if values.dtype == bool:  # A selection reaches the points that it touches, and the faces that it covers.
        joined = np.logical_or if domain == "point" else np.logical_and
        result[is_used] = joined.reduceat(values[members], starts[:-1][is_used])
    elif not blends(geometry, name):
        result[is_used] = values[members[starts[:-1][is_used]]]
    else:
        real, width = wp.float64 if values.dtype == np.float64 else wp.float32, math.prod(values.shape[1:])
        rows, means = (typed(each.reshape(len(each), width), real) for each in (values, result))
        wp.launch(kernels.average_runs, len(result), [*runs, rows, means], device="cpu")
        result = means.numpy().reshape(result.shape)
    return unit(result) if role_of(geometry, name) == "normal" else result
