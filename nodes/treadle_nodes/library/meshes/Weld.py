"""Join points that lie together."""

import numpy as np

import treadle as wp
from treadle_nodes.library.meshes.cleaning import without_repeats
from treadle_nodes.library.tables import ints, launch
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    Mix,
    adapt,
    check_finite,
    check_least,
    for_each_part,
    picked,
    rebuilt,
    topology_of,
    typed,
    vectors,
)


@wp.kernel
def _claim(tree: wp.uint64, places: wp.array[wp.vec3], distance: float, leaders: wp.array[int]) -> None:
    """One thread. Each point that is still free takes the free ones near it, so no cluster grows along a chain."""
    for i in range(len(places)):
        if leaders[i] < 0:
            leaders[i] = i
            query, other = wp.bvh_query_sphere(tree, places[i], distance), int(0)
            while wp.bvh_query_next(query, other):
                if leaders[other] < 0:
                    leaders[other] = i


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "distance")
    check_least(inputs, distance=0)
    outputs.geometry = for_each_part(inputs.geometry, lambda part: _welded(part, inputs), inputs.selection)


def _welded(part: Bundle, inputs: Inputs) -> Bundle:
    topology, places = topology_of(part), vectors(part).numpy()
    free = np.flatnonzero(picked(part, inputs.selection, "point") & np.isfinite(places).all(axis=1))
    if not len(free):
        return part
    boxes, claims, everyone = typed(places[free], wp.vec3), np.full(len(free), -1, np.int32), np.arange(len(places))
    tree = wp.Bvh(boxes, boxes)
    launch(_claim, 1, tree.id, boxes, inputs.distance, claims)
    leaders = everyone.copy()
    leaders[free] = free[claims]
    if (is_leader := leaders == everyone).all():
        return part
    numbers = ints(np.cumsum(is_leader) - 1)[leaders]
    for name in ("st", "normals") if len(topology.faces) else ():
        values = part[name].numpy() if name in part and part.domain(name) == "point" else None
        if values is not None and not np.allclose(values, values[leaders], atol=1e-5):  # A seam needs the corners.
            part = part.with_attribute(name, adapt(part, name, "corner"), "corner")
    mix = Mix.of_terms(int(is_leader.sum()), (numbers, everyone, 1 / np.bincount(numbers)[numbers]))
    structure: dict[str, Array] = {}
    for chains in filter(len, topology.chains):
        structure |= {chains.kind.counts: chains.counts.numpy(), chains.kind.indices: numbers[chains.indices.numpy()]}
    same = {domain: np.arange(size) for domain, size in topology.sizes.items()}
    return without_repeats(rebuilt(part, {**same, "point": mix}, **structure))
