"""The edges of faces as curves."""

import numpy as np

import treadle as wp
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.tables import ints, launch, renumbered
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import Array, chosen, for_each_part, grouped, picked, rebuilt, with_changed


@wp.kernel
def _walk(
    ends: wp.array[int],
    starts: wp.array[int],
    meeting: wp.array[int],
    is_walked: wp.array[bool],
    counts: wp.array[int],
    indices: wp.array[int],
) -> None:
    """One thread. Edge `e` has the ends `2e` and `2e + 1`, and `meeting` lists those at each point."""
    curves, vertices = int(0), int(0)
    for loops in range(2):  # First from the tips and the forks; only loops are then left.
        for first in range(len(ends)):
            point = ends[first]
            if not is_walked[first / 2] and (loops == 1 or starts[point + 1] - starts[point] != 2):
                end, count = first, int(1)
                indices[vertices] = point
                while not is_walked[end / 2]:
                    is_walked[end / 2] = True
                    point = ends[end ^ 1]
                    indices[vertices + count] = point
                    count += 1
                    if starts[point + 1] - starts[point] == 2:
                        end = meeting[starts[point]] + meeting[starts[point] + 1] - (end ^ 1)
                counts[curves] = count
                curves += 1
                vertices += count


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.geometry = for_each_part(
        inputs.geometry, lambda part: with_changed(part, "face", lambda mesh: _curves(mesh, inputs)), inputs.selection
    )


def _curves(mesh: Bundle, inputs: Inputs) -> Bundle:
    edges = Edges.of(mesh)
    corners = np.flatnonzero(picked(mesh, inputs.selection, "face")[edges.owners])
    uses = np.bincount(edges.of_corner[corners], minlength=len(edges))
    is_wanted = chosen(inputs, "edges", {"all": uses > 0, "boundary": uses == 1, "sharp": uses > 0})
    if inputs.edges == "sharp":
        is_wanted &= edges.sharper_than(mesh, inputs.angle)
    along = np.zeros(len(edges), int)
    along[edges.of_corner[corners]] = corners
    along = along[is_wanted & (edges.ends[:, 0] != edges.ends[:, 1])]
    used, ends = renumbered(np.stack([edges.here[along], edges.there[along]], axis=1).ravel())
    counts, indices = _joined(ints(ends), len(used)) if inputs.join else (np.full(len(along), 2), ends)
    return rebuilt(mesh, {"point": used}, curveVertexCounts=ints(counts), curveVertexIndices=ints(indices))


def _joined(ends: Array, point_count: int) -> tuple[Array, Array]:
    counts, indices = np.zeros(len(ends) // 2, np.int32), np.empty_like(ends)
    launch(_walk, 1, ends, *grouped(ends, point_count), np.zeros(len(counts), bool), counts, indices)
    return counts[counts > 0], indices[: counts.sum()]
