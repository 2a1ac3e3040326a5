"""Joining geometries whose attributes differ."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

import treadle as wp
from treadle_nodes.formats.geometry import TOPOLOGY, Array
from treadle_nodes.library import shading
from treadle_nodes.library.attributes import check_size, element_type, neutral, remembered, typed, vectors
from treadle_nodes.library.topology import Topology, integers, topology_of
from treadle_ogn import Bundle, Context, GraphError

# One of these on the whole describes each point, so it must stay with its own part.
_LOOKS = ("displayColor", "displayOpacity", "widths")


def merged(context: Context, geometries: Mapping[str, Bundle]) -> Bundle:
    """One geometry from several, each under the key that an error in it should name."""
    parts = [(each, topology_of(each, context, key)) for key, each in geometries.items() if len(each)]
    if len(parts) < 2:
        return parts[0][0] if parts else Bundle()
    for domain in ("point", "corner"):
        check_size(sum(topology.sizes[domain] for _, topology in parts), f"{domain}s", "merge less")
    arrays: dict[str, Any] = {}
    domains, topologies = {}, tuple(topology for _, topology in parts)
    # What has not changed keeps its array, so the nodes downstream keep what they worked out from it too.
    for name in dict.fromkeys(name for geometry, _ in parts for name in geometry):
        if name not in TOPOLOGY:
            needs = (name, "points") if name == "normals" else (name,)
            sources = (*topologies, *(geometry.get(each) for geometry, _ in parts for each in needs))
            own_domains = [geometry.domain(name) for geometry, _ in parts if name in geometry]
            join = partial(_joined, context, name, parts)
            arrays[name], domains[name] = remembered(context, f"joined {name}", sources, join, own_domains)
            _warn_of_loss(context, name, domains[name], parts)
    if any("faceVertexIndices" in geometry for geometry, _ in parts):
        arrays |= remembered(context, "faces joined", topologies, partial(_joined_faces, topologies))
    return Bundle(arrays, domains)


def _joined_faces(topologies: tuple[Topology, ...]) -> dict[str, wp.array]:
    firsts = np.cumsum([0] + [each.point_count for each in topologies]).tolist()
    counts = np.concatenate([each.counts for each in topologies])
    indices = np.concatenate([each.indices + first for each, first in zip(topologies, firsts, strict=False)])
    return {"faceVertexCounts": _frozen(integers(counts)), "faceVertexIndices": _frozen(integers(indices))}


def _frozen(array: wp.array) -> wp.array:
    """The read-only form, which every bundle that is given it then holds as the very same object."""
    return Bundle({"values": array})["values"]


def _warn_of_loss(context: Context, name: str, domain: str, parts: list[tuple[Bundle, Topology]]) -> None:
    for geometry, topology in parts if domain == "corner" else ():
        if not topology.sizes["face"] and len(geometry.get(name, ())) and geometry.domain(name) == "point":
            context.warn(f"'{name}' moved to the corners, so a part with no faces lost it")


def _joined(context: Context, name: str, parts: list[tuple[Bundle, Topology]]) -> tuple[wp.array, str]:
    holders = [geometry for geometry, _ in parts if name in geometry]
    holders = [geometry for geometry in holders if len(geometry[name])] or holders[:1]
    like, domain = holders[0][name], _common_domain(name, holders)
    if domain == "whole":
        return like, domain
    dtype, shape = like.dtype, like.numpy().shape[1:]
    for other in (geometry[name] for geometry in holders):
        if other.numpy().shape[1:] != shape:
            message = f"'{name}' holds {like.dtype.__name__} in one part and {other.dtype.__name__} in another"
            raise GraphError(message, hint="give it one type, or two names")
        if other.dtype is not dtype:
            dtype = element_type(np.result_type(dtype._scalar_._numpy_, other.numpy()), dtype._shape_)
    pieces: list[Array] = []
    for geometry, topology in parts:
        if any(geometry is holder for holder in holders):
            if geometry.domain(name) == "whole" and len(geometry[name]) != 1:
                raise GraphError(f"'{name}' is on the {domain}s of one part, but is a list on the whole of another")
            pieces.append(topology.spread(geometry[name].numpy(), geometry.domain(name), domain))
        elif name == "normals" and shape == (3,) and topology.sizes["face"]:
            pieces.append(shading.normals(context, vectors(geometry), topology, domain).numpy())
        else:
            pieces.append(neutral(name, like, topology.sizes[domain]))
    return _frozen(typed(np.concatenate(pieces), dtype)), domain


def _common_domain(name: str, holders: list[Bundle]) -> str:
    domains = {geometry.domain(name) for geometry in holders} - {"whole"}
    if not domains:
        return "point" if name in _LOOKS and all(len(geometry[name]) == 1 for geometry in holders) else "whole"
    return domains.pop() if len(domains) == 1 else "corner"
