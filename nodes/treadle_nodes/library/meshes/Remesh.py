"""Even triangles of one size on a mesh."""

import numpy as np

import treadle as wp
from treadle_nodes.library.edges import Edges
from treadle_nodes.library.meshes.onto_triangles import laid_on
from treadle_nodes.library.meshes.patches import with_patch_changed
from treadle_nodes.library.meshes.remeshing import FIXED, FREE, MOST_TRIANGLES, ON_LINE, Remesher, has_three_points
from treadle_nodes.library.tables import floats, launch, lengths, places_of, renumbered, sums, units
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    check_finite,
    check_least,
    check_size,
    for_each_part,
    picked,
    topology_of,
    triangles_of,
    typed,
    with_changed,
    with_normals,
)

MOST_COLLAPSE_ROUNDS = 12


@wp.kernel
def _project(mesh: wp.uint64, places: wp.array[wp.vec3], triangles: wp.array[int]) -> None:
    i = wp.tid()
    hit = wp.mesh_query_point_no_sign(mesh, places[i], wp.inf)
    places[i], triangles[i] = wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v), hit.face


def _closest(mesh: wp.Mesh, places: Array) -> tuple[Array, Array]:
    places, triangles = np.array(places, np.float32, order="C"), np.empty(len(places), np.int32)
    launch(_project, len(places), mesh.id, places, triangles)
    return places, triangles


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "length")
    check_least(inputs, iterations=1)
    if not inputs.length > 0:
        raise GraphError(f"the length must be above zero, not {inputs.length}", key="inputs.length")

    def faces(mesh: Bundle) -> Bundle:
        is_picked, bare = picked(mesh, inputs.selection, "face"), mesh.without("normals")
        result = with_patch_changed(bare, is_picked, lambda patch, held: _remeshed(patch, held, inputs))
        if result is bare:
            return mesh
        return with_normals(result, "corner", inputs.creaseAngle) if "normals" in mesh else result

    outputs.geometry = for_each_part(inputs.geometry, lambda part: with_changed(part, "face", faces), inputs.selection)


def _lines(mesh: Bundle, inputs: Inputs) -> Array:
    """The edges that must stay: open or sharp ones, and the seams of texture coordinates and of materials."""
    edges = Edges.of(mesh)
    is_line, (first, second) = (edges.uses != 2) | edges.sharper_than(mesh, inputs.creaseAngle), edges.pairs
    for name in mesh if inputs.keepSeams else ():
        values = mesh[name].numpy()
        if mesh.domain(name) == "face" and mesh.is_string(name):
            is_line[edges.of_corner[first]] |= values[edges.owners[first]] != values[edges.owners[second]]
        elif mesh.domain(name) == "corner" and values.shape[1:] == (2,):
            gaps = values[first] - values[edges.following[second]], values[second] - values[edges.following[first]]
            # A jump that is small beside the edge, as round a sphere's pole, is not worth slivers.
            least = 1e-4 + 0.6 * lengths(values[first] - values[edges.following[first]])
            is_line[edges.of_corner[first]] |= abs(np.hstack(gaps)).max(axis=1) > least
    return edges.ends.compress(is_line & (edges.ends[:, 0] != edges.ends[:, 1]), axis=0)


def _remeshed(mesh: Bundle, held: Array, inputs: Inputs) -> tuple[Bundle, Array]:
    places, triangles, lines = places_of(mesh), triangles_of(mesh).points.numpy(), _lines(mesh, inputs)
    if not np.isfinite(places).all():
        raise GraphError("a face has a point that is not finite", hint="a Clean node removes those")
    origin, count = places.mean(axis=0), topology_of(mesh).point_count
    places = floats((places - origin) / inputs.length)
    a, b, c = places[triangles.T].astype(np.float64)
    check_size(lengths(np.cross(b - a, c - a)).sum() * 2, "triangles", "use a greater length", MOST_TRIANGLES)
    sound = triangles[has_three_points(triangles)]
    if not len(sound):
        return mesh, held
    ends, others = lines.ravel(), lines[:, ::-1].ravel()
    meeting, bends = (
        np.bincount(ends, minlength=count),
        lengths(sums(ends, units(places[others] - places[ends]), count)),
    )
    is_straight = bends <= 2 * np.sin(np.radians(min(inputs.creaseAngle, 60.0)) / 2)
    kinds = np.where(meeting == 0, FREE, np.where((meeting == 2) & is_straight, ON_LINE, FIXED))
    kinds[held] = FIXED
    surface = wp.Mesh(typed(places, wp.vec3), typed(triangles.ravel(), wp.int32))
    wires = wp.Mesh(typed(places, wp.vec3), typed(lines[:, (0, 1, 1)].ravel(), wp.int32))

    work = Remesher(places.copy(), sound, lines, kinds)
    for _ in range(inputs.iterations):
        while work.split(4 / 3):
            pass
        for _ in range(MOST_COLLAPSE_ROUNDS):
            if not work.collapse(4 / 5, 4 / 3):
                break
        for by_angle in (False, False, False, True):
            work.flip(by_angle)
        work.relax()
        for kind, target in ((FREE, surface), (ON_LINE, wires)):
            work.places[work.kinds == kind] = _closest(target, work.places[work.kinds == kind])[0]

    held = np.flatnonzero(work.kinds == FIXED)[np.cumsum(kinds == FIXED)[held] - 1]  # Fixed points keep their order.
    used, numbers = renumbered(np.append(held, work.triangles))
    corners = work.places[work.triangles]
    middles = corners.mean(axis=1, keepdims=True)
    # A corner looks a little way into its triangle, so that it reads its own side of a seam.
    probes = work.places[used], (corners + 0.02 * (middles - corners)).reshape(-1, 3), middles[:, 0]
    places, under = (
        work.places[used].astype(np.float64) * inputs.length + origin,
        [_closest(surface, x)[1] for x in probes],
    )
    return laid_on(mesh, places, numbers[len(held) :].reshape(-1, 3), *under), numbers[: len(held)]
