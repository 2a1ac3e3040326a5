"""Splitting geometry by the values of an attribute."""

import numpy as np

from treadle_nodes.library.attribute_names import named
from treadle_nodes.library.tables import ints, pieces_of, spread
from treadle_ogn import Bundle, GraphError
from treadle_ogn.toolkit import Array, Topology, adapt, grouped, rebuilt, topology_of


def connected_points(topology: Topology) -> Array:
    """The piece of each point, which it shares with all that it reaches along faces and curves."""
    here = np.concatenate([chains.indices.numpy() for chains in topology.chains])
    there = np.concatenate([chains.indices.numpy()[chains.following.numpy()] for chains in topology.chains])
    return pieces_of(topology.point_count, here, there)


class Pieces:
    """One for each value of an attribute, in order of value; with no name, one for each connected part."""

    def __init__(self, geometry: Bundle, name: str, key: str) -> None:
        self._topology = topology = topology_of(geometry, "inputs.geometry")
        if not name or not topology.point_count:
            domain, values = "point", connected_points(topology)
        else:
            domain = named(geometry, name, key)
            values = geometry.strings(name) if geometry.is_string(name) else geometry[name].numpy()
            if values.ndim != 1 or domain not in ("point", "face", "curve"):
                raise GraphError(f"'{name}' must be one number or string on each point, face or curve", key=key)
        self.values, numbers = np.unique(values, return_inverse=True)
        self._geometry = geometry
        labelled = geometry.with_attribute(" piece", ints(numbers + 1), domain)
        self._members = {
            each: grouped(adapt(labelled, " piece", each).numpy(), len(self.values) + 1)
            for each in (("point", "face", "curve") if domain == "point" else (domain,))
        }

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> Bundle:
        """It takes time for its own size alone."""
        picks = {each: order[starts[index + 1] : starts[index + 2]] for each, (starts, order) in self._members.items()}
        structure, used = {}, {}
        for chains in filter(len, self._topology.chains):
            if (own := picks.get(chains.kind.domain)) is not None:
                structure[chains.kind.counts] = counts = chains.counts.numpy()[own]
                owners, places = spread(counts)
                picks[chains.kind.vertex_domain] = vertices = chains.starts.numpy()[own][owners] + places
                used[chains.kind.indices] = chains.indices.numpy()[vertices]
        picks["point"] = np.unique(np.concatenate([picks.get("point", ints([])), *used.values()]))
        structure |= {name: ints(np.searchsorted(picks["point"], indices)) for name, indices in used.items()}
        return rebuilt(self._geometry, picks, **structure).with_components((), {})
