"""Between prims, each in its own space, and geometry in world space."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from pxr import Sdf, Usd, UsdGeom

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.parts import joined_parts
from treadle_nodes.formats.usd_gprims import PrimReader, is_left_handed
from treadle_nodes.formats.usd_prims import attributes_of, usd_array
from treadle_nodes.formats.usd_times import Times
from treadle_nodes.formats.values import mesh_of, without_domains
from treadle_nodes.omnigraph.layers import Opinion
from treadle_nodes.omnigraph.stages import Clock, find_prim, prim_path
from treadle_ogn import Bundle
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.toolkit import DOMAINS, STRUCTURE, selected

_SHAPES = (UsdGeom.Mesh, UsdGeom.Points, UsdGeom.Sphere, UsdGeom.Cube)


def world_matrix(prim: Any, clock: Clock) -> Array:
    lineage = [UsdGeom.Xformable(prim.GetStage().GetPrimAtPath(path)) for path in prim.GetPath().GetPrefixes()]
    time = clock.time(any(each and each.TransformMightBeTimeVarying() for each in lineage))
    return np.array(UsdGeom.XformCache(time).GetLocalToWorldTransform(prim))


def read_prims(stage: Any, paths: Sequence[str], clock: Clock) -> Bundle:
    """The shapes at and below these prims."""
    return joined_parts([_read(prim, clock) for prim in _shapes(stage, paths)])


def with_points(prim: Any, points: Any, clock: Clock) -> Bundle:
    """A prim with new points in its own space. If their number differs, its faces and attributes no longer apply."""
    moved = PrimReader(Times(clock.time)).placed(mesh_of(np.array(points).reshape(-1, 3)), world_matrix(prim, clock))
    if not prim.IsA(UsdGeom.PointBased) or not prim.GetAttribute("points").HasValue():
        return moved
    old = _read(prim, clock)
    return (
        old.without("normals").with_attribute("points", moved["points"]) if len(old["points"]) == len(points) else moved
    )


def geometry_opinions(stage: Any, paths: Sequence[str], geometry: Bundle, names: str, clock: Clock) -> list[Opinion]:
    """What puts world-space geometry on these prims."""
    prim = stage.GetPrimAtPath(prim_path(paths[0])) if len(paths) == 1 else None
    is_group = prim and not prim.IsA(UsdGeom.PointBased) and any(map(_is_shape, Usd.PrimRange(prim)))
    if len(paths) == 1 and not is_group:
        parts = {prim_path(paths[0]): geometry}
    else:
        parts = _shared_out(_shapes(stage, paths), geometry, clock)
    patterns = names.replace(",", " ").split()
    opinions = [each for path, part in parts.items() for each in _opinions(stage, path, part, clock)]
    return [each for each in opinions if any(_matches(each.name, pattern) for pattern in patterns)]


def _matches(name: str, pattern: str) -> bool:
    """A primvar goes by its short name too, and the extent goes with the points."""
    return any(fnmatchcase(each, pattern) for each in (name, {"extent": "points"}.get(name, name.split(":")[-1])))


def _is_shape(prim: Any) -> bool:
    return any(prim.IsA(shape) for shape in _SHAPES)


def _shapes(stage: Any, paths: Sequence[str]) -> list[Any]:
    found: dict[Any, Any] = {}
    for path in paths or [""]:
        below = list(filter(_is_shape, Usd.PrimRange(find_prim(stage, path), Usd.TraverseInstanceProxies())))
        if not below:
            raise Unfit(f"there is no Mesh, Points, Sphere or Cube prim under '{path}'")
        found |= {prim.GetPath(): prim for prim in below}
    return list(found.values())


def _read(prim: Any, clock: Clock) -> Bundle:
    """As it is stored, with no skinning and with its holes, so that it can be written back."""
    reader = PrimReader(times := Times(clock.time))
    return reader.placed(reader.read(prim), times.matrix(prim), is_left_handed(prim))


def _shared_out(prims: list[Any], geometry: Bundle, clock: Clock) -> dict[Any, Bundle]:
    counts = [len(_read(prim, clock)["points"]) for prim in prims]
    if sum(counts) != (total := len(geometry["points"])):
        raise Unfit(f"the {len(prims)} prims have {sum(counts)} points, so they cannot share out {total}")
    points = without_domains(geometry, *(domain for domain in DOMAINS if domain != "point"))
    ranges = [np.arange(end - count, end) for count, end in zip(counts, np.cumsum(counts), strict=True)]
    return {prim.GetPath(): selected(points, {"point": picks}) for prim, picks in zip(prims, ranges, strict=True)}


def _opinions(stage: Any, path: Any, geometry: Bundle, clock: Clock) -> Iterator[Opinion]:
    prim = anchor = stage.GetPrimAtPath(path)
    for parent in (*reversed(path.GetPrefixes()), Sdf.Path.absoluteRootPath):
        anchor = anchor or stage.GetPrimAtPath(parent)
    matrix = world_matrix(anchor, clock)
    if not np.isfinite(determinant := np.linalg.det(matrix)) or determinant == 0:
        raise Unfit("its transform flattens it, so world-space points have no place in it", f"prim {path}")
    has_faces = bool(geometry.count("face"))
    geometry = PrimReader(Times(clock.time)).placed(geometry, np.linalg.inv(matrix), has_faces and is_left_handed(prim))
    prim_type = "" if prim and prim.IsA(UsdGeom.PointBased) else "Mesh" if has_faces else "Points"
    if prim_type and prim and prim.IsA(UsdGeom.Gprim):
        raise Unfit(f"a {prim.GetTypeName()} cannot hold points", f"prim {path}")
    is_mesh = prim_type == "Mesh" or (not prim_type and prim.IsA(UsdGeom.Mesh))
    for usd_name, (declaration, values) in attributes_of(geometry).items():
        if usd_name in STRUCTURE and not is_mesh:
            continue
        usd_type, metadata = Sdf.ValueTypeNames.Find(declaration.type_name), dict[str, Any]()
        if declaration.interpolation:
            metadata["interpolation"] = declaration.interpolation
        if declaration.element_size > 1:
            metadata["elementSize"] = declaration.element_size
        if prim and usd_name == "normals" and prim.HasAttribute("primvars:normals"):  # which would win
            usd_name = "primvars:normals"
        yield Opinion(path, usd_name, usd_type, usd_array(declaration, values), metadata, prim_type)
        if prim and prim.HasAttribute(f"{usd_name}:indices"):  # Ours are not indexed.
            yield Opinion(path, f"{usd_name}:indices", Sdf.ValueTypeNames.IntArray, Sdf.ValueBlock())
