"""New points, faces and curves, whose attributes come from the old ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import treadle as wp
from treadle_nodes.library.operands import Array
from treadle_nodes.library.tables import floats, ints, launch
from treadle_ogn import Bundle
from treadle_ogn.toolkit import (
    STRUCTURE,
    blends,
    check_geometry,
    deleted,
    grouped,
    merged,
    normals_of,
    role_of,
    topology_of,
    with_models_changed,
)


@wp.kernel
def _mix(
    starts: wp.array[int],
    members: wp.array[int],
    weights: wp.array[float],
    values: wp.array2d[Any],
    result: wp.array2d[Any],
) -> None:
    i = wp.tid()
    for k in range(values.shape[1]):
        base = values[members[starts[i]], k]  # In this form a value that all members share comes out exactly.
        change = values.dtype(0.0)
        for at in range(starts[i] + 1, starts[i + 1]):
            if weights[at] != 0.0:
                change += values.dtype(weights[at]) * (values[members[at], k] - base)
        result[i, k] = base + change


class Mix(NamedTuple):
    """For each new element, some old ones with weights that add up to 1. What cannot blend takes the first."""

    starts: Array
    members: Array
    weights: Array

    @staticmethod
    def of_terms(count: int, *terms: tuple[Array, Array, Array | float]) -> Mix:
        """Each term lists new elements, an old one for each, and its weight."""
        columns = zip(*(np.broadcast_arrays(*term) for term in terms), strict=True)
        rows, members, weights = map(np.concatenate, columns)
        starts, order = grouped(rows, count)
        return Mix(starts, ints(members[order]), floats(weights[order]))

    @staticmethod
    def of_rows(members: Array, weights: Array) -> Mix:
        """The same number of members for each. The heaviest comes first."""
        order = np.argsort(-weights, axis=1, kind="stable")
        members, weights = (np.take_along_axis(each, order, axis=1).ravel() for each in (members, weights))
        return Mix(ints(np.arange(len(order) + 1) * order.shape[1]), ints(members), floats(weights))

    def blend(self, values: Array) -> Array:
        real = np.float64 if values.dtype == np.float64 else np.float32
        rows = np.ascontiguousarray(values.reshape(len(values), math.prod(values.shape[1:])), real)
        result = np.empty((len(self.starts) - 1, rows.shape[1]), real)
        launch(
            _mix,
            len(result),
            *self,
            *(wp.array(each, getattr(wp, real.__name__), device="cpu", copy=False) for each in (rows, result)),
        )
        return result.reshape(len(result), *values.shape[1:])


Source = Array | Mix | list[Mix]
"""For each new element, the old one that it copies, or a mix; or several mixes in turn."""


def rebuilt(geometry: Bundle, sources: Mapping[str, Source], **given: Any) -> Bundle:
    """The `given` attributes, the old ones of each domain in `sources`, and all that belongs to the whole."""
    arrays, domains = dict(given), {}
    for name in geometry:
        domain = geometry.domain(name)
        if name in given or name in STRUCTURE or not (domain in sources or domain == "whole"):
            continue
        arrays[name] = geometry.attribute(name, _values(geometry, name, sources[domain]) if domain in sources else None)
        domains[name] = domain
    return Bundle(arrays, domains, geometry.instances, geometry.volumes)


def _values(geometry: Bundle, name: str, source: Source) -> Array:
    values, role = geometry[name].numpy(), role_of(geometry, name)
    for step in source if isinstance(source, list) else [source]:
        if not isinstance(step, Mix):
            values = np.take(values, step, axis=0)
        elif blends(geometry, name):
            values = step.blend(values)
        else:
            values = np.take(values, step.members[step.starts[:-1]], axis=0)
    if role == "id" and geometry.domain(name) == "point" and len(values):
        is_repeat = np.ones(len(values), bool)
        is_repeat[np.unique(values, return_index=True)[1]] = False
        values[is_repeat] = geometry[name].numpy().max() + 1 + np.arange(is_repeat.sum())
    if role == "normal":
        sizes = np.linalg.norm(values, axis=1, keepdims=True)
        values = values / np.where(sizes > 0, sizes, 1)
    return values


def with_normals(mesh: Bundle, domain: str = "point", cusp_angle: float = 60.0) -> Bundle:
    return mesh.with_attribute("normals", normals_of(mesh, domain, cusp_angle), domain)


def for_each_part(geometry: Bundle, change: Callable[[Bundle], Bundle]) -> Bundle:
    """Change the geometry and each of its models, if they have points."""
    check_geometry(geometry, "inputs.geometry")
    return with_models_changed(geometry, lambda part: change(part) if part.count("point") else part)


def with_changed(geometry: Bundle, domain: str, change: Callable[[Bundle], Bundle]) -> Bundle:
    """Change the faces alone, or the curves alone, and put the rest back beside them."""
    topology = topology_of(geometry)
    chains, others = topology.chains if domain == "face" else topology.chains[::-1]
    if not len(chains):
        return geometry
    is_loose = np.diff(chains.point_vertices.starts.numpy()) == 0
    if not (len(others) or is_loose.any()):
        return change(geometry)
    bare = geometry.with_components((), {})
    own = deleted(bare, others.kind.domain, np.ones(len(others), bool), keep_points=True)
    parts = change(deleted(own, "point", is_loose)), deleted(bare, domain, np.ones(len(chains), bool))
    return merged(parts).with_components(geometry.instances, geometry.volumes)
