"""A number for each connected piece."""

import numpy as np

from treadle_nodes.library.attribute_names import new_name
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.geometry.pieces import connected_points
from treadle_nodes.library.tables import ints, pieces_of
from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import adapt, chosen, realized, topology_of


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, name, domain = realized(inputs.geometry), new_name(inputs.name), inputs.domain
    topology = topology_of(geometry, "inputs.geometry")
    count = chosen(inputs, "domain", topology.sizes)
    if domain == "face":
        edges = Edges.of(geometry)
        pieces = pieces_of(count, edges.owners, edges.owners[edges.corners[edges.of_corner]])
    else:
        on_points = geometry.without(name).with_attribute(name, connected_points(topology))
        pieces = ints(np.unique(adapt(on_points, name, domain).numpy(), return_inverse=True)[1])
    outputs.geometry = geometry.without(name).with_attribute(name, pieces, domain) if geometry else geometry
    outputs.count = int(pieces.max(initial=-1)) + 1
