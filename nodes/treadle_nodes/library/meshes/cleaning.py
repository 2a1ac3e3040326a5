"""Removing what has collapsed."""

import numpy as np

from treadle_nodes.library.tables import ints
from treadle_ogn import Bundle
from treadle_ogn.toolkit import deleted, picked, selected, topology_of


def without_repeats(geometry: Bundle, selection: str = "") -> Bundle:
    """No selected face or curve stays on a point for two vertices, and those left with no area or length are gone."""
    for kind, least in enumerate((3, 2)):
        chains = topology_of(geometry).chains[kind]
        if not len(chains):
            continue
        indices, following, names = chains.indices.numpy(), chains.following.numpy(), chains.kind
        is_last = (following == np.arange(len(indices))) & (not names.is_closed)
        is_picked = picked(geometry, selection, names.domain)
        kept = np.flatnonzero((indices != indices[following]) | is_last | ~is_picked[chains.owners.numpy()])
        counts = ints(np.bincount(chains.owners.numpy()[kept], minlength=len(chains)))
        if len(kept) < len(indices):
            geometry = selected(geometry, {names.vertex_domain: kept}, **{names.counts: counts})
        geometry = deleted(geometry, names.domain, is_picked & (counts < least), keep_points=True)
    return geometry
