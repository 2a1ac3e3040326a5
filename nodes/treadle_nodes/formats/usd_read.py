"""The meshes and point clouds of a USD stage at one frame, in world space, as one geometry."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Sdf, Usd, UsdGeom

from treadle_nodes.formats.geometry import (
    TOPOLOGY,
    Array,
    Attribute,
    Domain,
    Geometry,
    Unfit,
    as_float32,
    checked,
    domain_sizes,
    expand_runs,
    make_geometry,
    port_name,
    spread,
)
from treadle_nodes.formats.usd_common import INTERPOLATIONS, SCHEMA_ATTRIBUTES
from treadle_nodes.formats.usd_stages import OpenStage, Watch, with_open_stage

_DOMAINS: dict[str, Domain] = {name: domain for domain, name in INTERPOLATIONS.items()} | {"varying": "point"}
# What a prim that lacks an attribute contributes to a merge, where zero would be a surprise.
_ABSENT = {"displayColor": 0.5, "displayOpacity": 1.0}


def read_usd(path: Path, frame: Callable[[], float | None], prim_path: str, watch: Watch) -> Geometry:
    def read(opened: OpenStage) -> Geometry:
        for problem in opened.problems:
            raise Unfit(f"the stage is incomplete: {problem}")
        reader = _PrimReader(lambda: _time_code(opened.stage, frame()))
        parts = [reader.read(prim) for prim in reader.shown_prims(_root(opened.stage, prim_path))]
        opened.is_worth_keeping = reader.animated
        return _merge(parts)

    return with_open_stage(path, read, watch)


def _time_code(stage: Any, frame: float | None) -> Any:
    if frame is None:
        has_start = stage.HasAuthoredTimeCodeRange()
        return Usd.TimeCode(stage.GetStartTimeCode()) if has_start else Usd.TimeCode.EarliestTime()
    if stage.HasAuthoredMetadata("framesPerSecond") and stage.GetFramesPerSecond() > 0:
        frame *= stage.GetTimeCodesPerSecond() / stage.GetFramesPerSecond()
    return Usd.TimeCode(frame)


def _root(stage: Any, prim_path: str) -> Any:
    if not prim_path:
        return stage.GetPseudoRoot()
    if Sdf.Path.IsValidPathString(prim_path) and (prim := stage.GetPrimAtPath("/" + prim_path.lstrip("/"))):
        return prim
    tops = ", ".join(str(prim.GetPath()) for prim in stage.GetPseudoRoot().GetChildren()[:8])
    raise Unfit(f"the stage has no prim '{prim_path}'; at its top it has {tops or 'nothing'}")


class _PrimReader:
    """Reads prims at one time, which it asks for only on meeting a value that could differ at another."""

    def __init__(self, ask_time: Callable[[], Any]) -> None:
        self.animated = False
        self._ask_time = ask_time
        self._time = Usd.TimeCode.EarliestTime()

    def _time_for(self, might_vary: bool) -> Any:
        if might_vary and not self.animated:
            self.animated, self._time = True, self._ask_time()
        return self._time

    def shown_prims(self, root: Any) -> Iterator[Any]:
        """The meshes and point clouds that a render would show. The root itself counts even if it is hidden."""
        prims = Usd.PrimRange(root, Usd.TraverseInstanceProxies())
        candidates = [prim for prim in prims if prim.IsA(UsdGeom.Mesh) or prim.IsA(UsdGeom.Points)]
        if not candidates:
            raise Unfit(f"there is no Mesh or Points prim under '{root.GetPath()}'")
        return (prim for prim in candidates if self._is_shown(prim, root))

    def _is_shown(self, prim: Any, root: Any) -> bool:
        while prim != root:
            if prim.GetParent().IsA(UsdGeom.PointInstancer):
                raise Unfit(
                    "point instancers are not read; name the prims to read in 'primPath'", f"prim {prim.GetPath()}"
                )
            if (imageable := UsdGeom.Imageable(prim)) and (
                self._get(imageable.GetVisibilityAttr()) == "invisible"
                or imageable.GetPurposeAttr().Get() in ("guide", "proxy")
            ):
                return False
            prim = prim.GetParent()
        return True

    def _get(self, attribute: Any) -> Any:
        return attribute.Get(self._time_for(attribute.ValueMightBeTimeVarying())) if attribute else None

    def read(self, prim: Any) -> Geometry:
        geometry = make_geometry(np.zeros((0, 3)))
        for name, (_, domain) in list(geometry.items()):
            if (value := self._get(prim.GetAttribute(name))) is not None:
                geometry[name] = Attribute(np.array(value), domain)
        try:
            geometry = checked(geometry)
        except Unfit as unfit:
            raise Unfit(str(unfit), f"prim {prim.GetPath()}") from None
        sizes = domain_sizes(geometry)
        for name, value, interpolation, element_size in self._attributes(prim):
            values, domain = _numbers(value), _DOMAINS.get(interpolation, "whole")
            if values is None or name in ("points", *TOPOLOGY):
                continue
            if element_size > 1 and len(values) % element_size == 0:
                values = values.reshape(len(values) // element_size, element_size, *values.shape[1:])
            if domain != "whole" and len(values) != sizes[domain]:
                # Exporters often leave the interpolation at its default; the length then tells.
                fitting = [other for other in INTERPOLATIONS if sizes.get(other, 1) == len(values)]
                if not fitting:
                    continue
                domain = fitting[0]
            geometry[name] = Attribute(values, domain)
        transform = self._world_transform(prim)
        left_handed = UsdGeom.Gprim(prim).GetOrientationAttr().Get() == "leftHanded"
        with np.errstate(all="ignore"):
            mirrored = bool(np.linalg.det(transform[:3, :3]) < 0)
            geometry = geometry if np.array_equal(transform, np.eye(4)) else _transformed(geometry, transform)
        return _reversed_faces(geometry) if left_handed != mirrored else geometry

    def _attributes(self, prim: Any) -> Iterator[tuple[str, Any, str, int]]:
        """Name, value, interpolation and element size. Primvars come last, since `primvars:normals` beats `normals`."""
        for name in SCHEMA_ATTRIBUTES:
            if (value := self._get(attribute := prim.GetAttribute(name))) is not None:
                yield name, value, attribute.GetMetadata("interpolation") or "vertex", 1
        names: set[str] = set()
        for primvar in UsdGeom.PrimvarsAPI(prim).FindPrimvarsWithInheritance():
            value = primvar.ComputeFlattened(self._time_for(primvar.ValueMightBeTimeVarying()))
            names.add(name := port_name(primvar.GetPrimvarName(), names))
            yield name, value, primvar.GetInterpolation(), primvar.GetElementSize()

    def _world_transform(self, prim: Any) -> Array:
        ancestor = prim
        while ancestor and not self.animated:
            if xformable := UsdGeom.Xformable(ancestor):
                self._time_for(xformable.TransformMightBeTimeVarying())
            ancestor = ancestor.GetParent()
        return np.array(UsdGeom.Imageable(prim).ComputeLocalToWorldTransform(self._time))


def _numbers(value: Any) -> Array | None:
    """A USD value as an array with a row for each element, or None if it is not numeric."""
    if value is None or isinstance(value, str):
        return None
    values = np.array(value)
    if values.dtype.kind not in "biuf":
        return None
    return values if type(value).__name__.endswith("Array") else values[None]


def _transformed(geometry: Geometry, transform: Array) -> Geometry:
    linear = transform[:3, :3]
    moved = dict(geometry)
    for name, (values, domain) in geometry.items():
        if name == "widths":
            values = values * np.cbrt(abs(np.linalg.det(linear)))
        elif values.shape[1:] != (3,):
            continue
        elif name == "points":
            values = values @ linear + transform[3, :3]
        elif name in ("velocities", "accelerations"):
            values = values @ linear
        elif name == "normals":
            # The cofactors are the inverse transpose up to scale, and exist for a flattening transform too.
            cofactors = np.cross(np.roll(linear, -1, axis=0), np.roll(linear, -2, axis=0))
            values = values @ (-cofactors if np.linalg.det(linear) < 0 else cofactors)
            values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)
        else:
            continue
        moved[name] = Attribute(as_float32(values), domain)
    return moved


def _reversed_faces(geometry: Geometry) -> Geometry:
    counts = geometry["faceVertexCounts"].values
    order = expand_runs(np.cumsum(counts, dtype=np.int64) - 1, counts, step=-1)
    return {
        name: Attribute(values[order] if domain == "corner" else values, domain)
        for name, (values, domain) in geometry.items()
    }


def _merge(parts: list[Geometry]) -> Geometry:
    if len(parts) < 2:
        return parts[0] if parts else make_geometry(np.zeros((0, 3)))
    first_point = 0
    for part in parts:
        part["faceVertexIndices"] = Attribute(part["faceVertexIndices"].values + first_point, "corner")
        first_point += len(part["points"].values)
    return {name: _merge_attribute(name, parts) for name in dict.fromkeys(name for part in parts for name in part)}


def _merge_attribute(name: str, parts: list[Geometry]) -> Attribute:
    """The attribute on the coarsest domain that holds every part's values."""
    present = [part[name] for part in parts if name in part]
    first = present[0].values
    domains = {attribute.domain for attribute in present} - {"whole"}
    if not domains and len(present) == len(parts) and all(np.array_equal(first, other.values) for other in present):
        return present[0]
    domain: Domain = "corner" if len(domains) > 1 else domains.pop() if domains else "point"
    pieces = []
    for part in parts:
        piece = spread(part[name], part, domain) if name in part else None
        if piece is None or piece.shape[1:] != first.shape[1:]:
            piece = np.full((domain_sizes(part)[domain], *first.shape[1:]), _ABSENT.get(name, 0), first.dtype)
        pieces.append(piece)
    return Attribute(np.concatenate(pieces), domain)
