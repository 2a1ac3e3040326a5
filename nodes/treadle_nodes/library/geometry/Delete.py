"""Delete the points or faces that a mask picks."""

import numpy as np

import treadle as wp
from treadle_nodes.library.attributes import typed
from treadle_nodes.library.topology import pruned, topology_of, without_points
from treadle_ogn import Context, GraphError, Inputs, Outputs


@wp.kernel
def choose(mask: wp.array[wp.float64], invert: bool, doomed: wp.array[bool]) -> None:
    """Whether to delete each point, or each face."""
    i = wp.tid()
    doomed[i] = (mask[i] != 0.0) != invert


KERNELS = (choose,)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, topology = inputs.geometry, topology_of(inputs.geometry, context)
    if not topology.point_count:
        outputs.geometry = geometry
        return
    mask, domain, key = inputs.mask, inputs.domain, "inputs.mask"
    if mask is None:
        domain, mask, key = geometry.domain(inputs.attribute), geometry[inputs.attribute], "inputs.attribute"
    if domain not in ("point", "face"):
        raise GraphError(f"a mask must be on points or faces, not on the {domain} domain", key=key)
    values, count = mask.numpy() if isinstance(mask, wp.array) else np.asarray(mask), topology.sizes[domain]
    if values.dtype.kind not in "biuf" or values.shape not in ((), (count,)):
        raise GraphError(f"a mask needs one bool or number for each of the {count} {domain}s", key=key)
    chosen = context.empty(count, wp.bool)
    context.run(choose, count, typed(np.broadcast_to(values, count), wp.float64), inputs.invert, chosen)
    doomed = chosen.numpy()
    if domain == "point":
        outputs.geometry = without_points(geometry, topology, doomed)
        return
    points = np.ones(topology.point_count, bool)
    if not inputs.keepPoints:
        corners = np.repeat(doomed, topology.counts)
        points[topology.indices[corners]] = False
        points[topology.indices[~corners]] = True
    outputs.geometry = pruned(geometry, topology, points, ~doomed)
