"""Joining geometries whose attributes differ."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import treadle as wp
from treadle_ogn.base.checks import check_size
from treadle_ogn.base.errors import GraphError
from treadle_ogn.geometry.adapting import adapt
from treadle_ogn.geometry.arrays import Array, element_type, frozen_array
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.domains import STRUCTURE
from treadle_ogn.geometry.normals import normals_of
from treadle_ogn.geometry.roles import neutral, role_of
from treadle_ogn.geometry.strings import Strings
from treadle_ogn.geometry.topology import Chains, Topology, table, topology_of

NEXT_ID = "nextId"
ID_BLOCK = 2**24
"""A part's ids move to the next free multiple of this, so that they hold still while other parts grow."""
_END_OF_BLOCKS = 2**30
# One of these on the whole describes each point, so it must stay with its own part.
_LOOKS = ("displayColor", "displayOpacity", "widths")

Part = tuple[Bundle, Topology]
Remember = Callable[[str, tuple[object, ...], Callable[[], Any], object], Any]
"""Given a label, the objects and the settings that a result depends on, it may give the last one with those."""


def merged(geometries: Sequence[Bundle], remember: Remember | None = None) -> Bundle:
    """One geometry with the components of all, in order."""
    geometries = [each._read_on(None) for each in geometries if each]
    parts = [(each, topology_of(each)) for each in geometries if len(each)]
    joined = _joined(parts, remember) if len(parts) > 1 else parts[0][0] if parts else Bundle()
    instances = [group for each in geometries for group in each.instances]
    volumes: dict[str, wp.Volume] = {}
    for name, volume in (item for each in geometries for item in each.volumes.items()):
        volumes[_free_name(name, volumes)] = volume
    return joined.with_components(instances, volumes) if instances or volumes else joined


def _free_name(name: str, taken: Mapping[str, object]) -> str:
    return name if name not in taken else next(free for n in range(2, 2**31) if (free := f"{name}_{n}") not in taken)


def _joined(parts: list[Part], remember: Remember | None) -> Bundle:
    for domain in ("point", "corner", "curveVertex"):
        check_size(sum(topology.sizes[domain] for _, topology in parts), f"{domain}s", "merge less")
    remember = remember or (lambda label, sources, make, settings: make())
    arrays: dict[str, Any] = {}
    domains: dict[str, str] = {}
    structure = tuple(geometry.get(name) for geometry, _ in parts for name in STRUCTURE)
    sizes = [topology.point_count for _, topology in parts]
    # What has not changed keeps its array, so the nodes downstream keep what they worked out from it too.
    for name in dict.fromkeys(name for geometry, _ in parts for name in geometry if name not in STRUCTURE):
        holders = [part for part in parts if name in part[0]]
        holders = [part for part in holders if len(part[0][name])] or holders[:1]
        domains[name] = domain = _common_domain(name, holders)
        needs = (name, "points") if name in ("normals", "restPoints") else (name,)
        sources = (*structure, *(geometry.get(each) for geometry, _ in parts for each in needs))
        settings = (domain, sizes, [geometry.domain(name) for geometry, _ in holders])
        make = partial(_joined_attribute, name, domain, parts, [geometry for geometry, _ in holders])
        arrays[name] = remember(f"joined {name}", sources, make, settings)
    if domains.get("ids") == "point" and all(role_of(each, "ids") == "id" for each, _ in parts if "ids" in each):
        arrays["ids"], next_id = _distinct_ids(arrays["ids"].numpy(), parts)
        if domains.get(NEXT_ID) == "whole":
            arrays[NEXT_ID] = np.array([next_id], arrays["ids"].dtype)
    for chains in zip(*(topology.chains for _, topology in parts), strict=True):
        kind = chains[0].kind
        if any(kind.indices in geometry or kind.counts in geometry for geometry, _ in parts):
            arrays |= remember(f"{kind.domain}s joined", structure, partial(_joined_chains, chains), sizes)
    return Bundle(arrays, domains)


def _joined_chains(chains: Sequence[Chains]) -> dict[str, wp.array]:
    firsts = np.cumsum([0] + [each.point_count for each in chains]).tolist()
    counts = np.concatenate([each.counts.numpy() for each in chains])
    indices = np.concatenate([each.indices.numpy() + first for each, first in zip(chains, firsts, strict=False)])
    return {chains[0].kind.counts: table(counts), chains[0].kind.indices: table(indices)}


def _common_domain(name: str, holders: list[Part]) -> str:
    """One that has a place for every part's values."""
    domains = {geometry.domain(name) for geometry, _ in holders}
    are_meshes = all(len(topology.faces) and not len(topology.curves) for _, topology in holders)
    if domains == {"whole"}:
        if any(len(geometry[name]) != 1 for geometry, _ in holders):
            return "whole"
        if holders[0][0].is_string(name):
            return "face" if are_meshes else "point"
        return "point" if name in _LOOKS else "whole"
    own, *others = domains - {"whole"}
    if not others and all(topology.sizes[own] or not topology.point_count for _, topology in holders):
        return own
    if are_meshes or (name == "normals" and domains & {"face", "corner"}):  # Sharp edges need the corners.
        return "corner"
    are_curves = all(len(topology.curves) and not len(topology.faces) for _, topology in holders)
    return "curveVertex" if are_curves else "point"


def _joined_attribute(name: str, domain: str, parts: list[Part], holders: list[Bundle]) -> wp.array | Strings:
    first = holders[0]
    if domain == "whole":
        return first.attribute(name)
    dtype, shape = first[name].dtype, first[name].numpy().shape[1:]
    for other in holders:
        if other[name].numpy().shape[1:] != shape or other.is_string(name) != first.is_string(name):
            kinds = ["strings" if each.is_string(name) else each[name].dtype.__name__ for each in (first, other)]
            message = f"'{name}' holds {kinds[0]} in one part and {kinds[1]} in another"
            raise GraphError(message, hint="give it one type, or two names")
        if other[name].dtype is not dtype:
            dtype = element_type(np.result_type(dtype._scalar_._numpy_, other[name].numpy()), dtype._shape_)
    pieces: list[Array] = []
    held, texts = set(map(id, holders)), dict[int, str]()
    for geometry, topology in parts:
        if id(geometry) in held:
            pieces.append(adapt(geometry, name, domain).numpy())
            if isinstance(strings := geometry.attribute(name), Strings):
                texts |= strings.texts
        elif name == "normals" and shape == (3,) and len(topology.faces) and domain in ("point", "face", "corner"):
            pieces.append(normals_of(geometry, domain).numpy())
        elif name == "restPoints" and shape == (3,) and "points" in geometry:
            pieces.append(adapt(geometry, "points", domain).numpy())
        else:
            pieces.append(neutral(first, name, topology.sizes[domain]))
    array = frozen_array(np.concatenate(pieces), dtype)
    return Strings(array, texts) if first.is_string(name) else array


def _distinct_ids(joined: Array, parts: list[Part]) -> tuple[Array, int]:
    """The ids with no two parts sharing one, and the first that is free. A part with none gets new ones."""
    ids, top = joined.astype(np.int64), 0
    pieces = np.split(ids, np.cumsum([topology.point_count for _, topology in parts])[:-1])
    earlier: list[Array] = []
    counters: set[int] = set()
    order = sorted(range(len(parts)), key=lambda at: "ids" not in parts[at][0] and len(pieces[at]) > 0)
    for geometry, own in ((parts[at][0], pieces[at]) for at in order):
        counter = int(geometry[NEXT_ID].numpy().max(initial=0)) if NEXT_ID in geometry else None
        if "ids" not in geometry:
            own[:] = np.arange(len(own))
            moves = len(own) > 0
        else:
            # Another counter is another emitter, whose ids must move even at a frame where they happen not to clash.
            moves = counter is not None and bool(counters) and counter not in counters
            moves = moves or (own.min(initial=top) < top and any(np.isin(own, each).any() for each in earlier))
        shift = 0
        if moves:
            shift = (top // ID_BLOCK + 1) * ID_BLOCK if top < _END_OF_BLOCKS else top
            shift -= min(int(own.min(initial=0)), 0)
            own += shift
        if counter is not None:
            counters.add(counter)
        top = max(top, int(own.max(initial=-1)) + 1, shift + (counter or 0))
        earlier.append(own)
    return ids.astype(joined.dtype if top <= np.iinfo(joined.dtype).max else np.int64), top
