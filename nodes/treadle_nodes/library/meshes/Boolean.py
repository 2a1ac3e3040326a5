"""The union, intersection or difference of two solids, by the Manifold library."""

from typing import Any

import manifold3d
import numpy as np

from treadle_nodes.library.meshes.onto_triangles import laid_on
from treadle_nodes.library.surfaces import real_geometry
from treadle_nodes.library.tables import dots, first_members, floats, pieces_of, places_of, sums
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import (
    Array,
    adapt,
    chosen,
    deleted,
    grouped,
    merged,
    rejoined,
    topology_of,
    triangles_of,
    with_normals,
)

_OPERATIONS = {
    "subtract": manifold3d.OpType.Subtract,
    "union": manifold3d.OpType.Add,
    "intersect": manifold3d.OpType.Intersect,
}
_MARK = "fromOther"


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, other = real_geometry(inputs.geometry, context), real_geometry(inputs.other, context, "inputs.other")
    solid = _combined(geometry, other, inputs)
    rest = deleted(geometry, "face", np.ones(len(topology_of(geometry).faces), bool))
    outputs.geometry = rejoined(solid, rest) if rest.count("point") or rest.volumes else solid


def _combined(geometry: Bundle, other: Bundle, inputs: Inputs) -> Bundle:
    operation, meshes, solids, first = chosen(inputs, "operation", _OPERATIONS), [], [], 0
    for key, operand in (("inputs.geometry", geometry), ("inputs.other", other)):
        mesh = operand.without(_MARK).with_components((), {})
        triangles = triangles_of(mesh, key).points.numpy()
        solids.append(_solid(places_of(mesh, key), triangles, first, key))
        first += len(triangles)
        if len(triangles):
            mesh = mesh if "normals" in mesh else with_normals(mesh, "corner", 40.0)
            mesh = mesh.with_attribute("normals", adapt(mesh, "normals", "corner"), "corner")
            marks = np.full(len(topology_of(mesh).faces), key == "inputs.other")
            meshes.append(mesh.with_attribute(_MARK, marks, "face"))
    made = manifold3d.Manifold.batch_boolean(solids, operation).to_mesh64()
    if not len(under := np.array(made.face_id, np.int64)):
        return Bundle()
    places, triangles = np.array(made.vert_properties)[:, :3], np.array(made.tri_verts, np.int64)
    of_points = under[first_members(triangles.ravel(), len(places)) // 3]
    result = laid_on(merged(meshes), places, triangles, of_points, under.repeat(3), under)
    if inputs.operation == "subtract":
        signs = np.where(result[_MARK].numpy(), -1, 1).repeat(3)[:, np.newaxis]
        result = result.with_attribute("normals", floats(result["normals"].numpy() * signs), "corner")
    return result


def _solid(places: Array, triangles: Array, first: int, key: str) -> Any:
    """Its triangles are numbered from `first`. Pieces that overlap are united, unless some are hollows."""
    if not len(triangles):
        return manifold3d.Manifold()
    whole = _manifold(places, triangles, first + np.arange(len(triangles)), key)
    pieces = pieces_of(len(places), triangles[:, :2].ravel(), triangles[:, 1:].ravel())[triangles[:, 0]]
    starts, order = grouped(pieces, pieces.max() + 1)
    a, b, c = places[triangles.T]
    areas = np.cross(b - a, c - a)
    volumes = sums(pieces, dots(a - a[order[starts[pieces]]], areas), len(starts) - 1)[np.diff(starts) > 0]
    if whole.volume() < 0:
        raise GraphError("this mesh is inside out", hint="its faces must face outwards", key=key)
    if len(volumes) > 1 and (volumes > 0).all():
        try:
            parts = [_manifold(places, triangles[x], first + x, key) for x in np.split(order, starts[1:-1]) if len(x)]
        except GraphError:  # They are closed only together.
            return whole
        return manifold3d.Manifold.batch_boolean(parts, manifold3d.OpType.Add)
    return whole


def _manifold(places: Array, triangles: Array, numbers: Array, key: str) -> Any:
    used, indices = np.unique(triangles.ravel(), return_inverse=True)
    if not np.isfinite(places[used]).all():
        raise GraphError("a face has a point that is not finite", hint="a Clean node removes those", key=key)
    arrays: list[Any] = [places[used], indices.reshape(-1, 3).astype(np.uint64), numbers.astype(np.uint64)]
    mesh = manifold3d.Mesh64(arrays[0], arrays[1], face_id=arrays[2])
    mesh.merge()
    try:
        return manifold3d.Manifold(mesh)
    except manifold3d.ManifoldError:
        hint = "Group by boundary shows its holes; Extrude gives a sheet thickness; Clean makes faces agree"
        raise GraphError("this mesh is not a closed solid", hint=hint, key=key) from None
