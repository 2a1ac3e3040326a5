"""The meshes and point clouds of a USD stage at one frame, in world space, as one geometry."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pxr import Sdf, Usd, UsdGeom

from treadle_nodes.formats.columns import port_name
from treadle_nodes.formats.errors import Unfit, geometry_errors
from treadle_nodes.formats.file_format import Source
from treadle_nodes.formats.usd_common import SCHEMA_ATTRIBUTES
from treadle_nodes.formats.usd_stages import OpenStage, with_open_stage
from treadle_nodes.formats.values import as_rows, mesh_of, spelled_out
from treadle_ogn import Bundle
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.domains import FACES
from treadle_ogn.toolkit import STRUCTURE, adapt, data_names, merged, selected, topology_of, transformed

_DOMAINS = {"vertex": "point", "varying": "point", "uniform": "face", "faceVarying": "corner"}
# What a prim that lacks an attribute contributes to a merge, where zero would be a surprise.
_ABSENT = {"displayColor": 0.5, "displayOpacity": 1.0}


def read_usd(source: Source) -> Bundle:
    def read(opened: OpenStage) -> Bundle:
        for problem in opened.problems:
            raise Unfit(f"the stage is incomplete: {problem}")
        reader = PrimReader(lambda: time_code(opened.stage, source.frame()))
        parts = [reader.read(prim) for prim in reader.shown_prims(prim_at(opened.stage, source.prim_path), source.warn)]
        opened.is_worth_keeping = reader.animated
        return joined_prims(parts)

    return with_open_stage(source.path.absolute(), read, source.watch)


def time_code(stage: Any, frame: float | None) -> Any:
    if frame is None:
        has_start = stage.HasAuthoredTimeCodeRange()
        return Usd.TimeCode(stage.GetStartTimeCode()) if has_start else Usd.TimeCode.EarliestTime()
    if stage.HasAuthoredMetadata("framesPerSecond") and stage.GetFramesPerSecond() > 0:
        frame *= stage.GetTimeCodesPerSecond() / stage.GetFramesPerSecond()
    return Usd.TimeCode(frame)


def prim_at(stage: Any, prim_path: str) -> Any:
    if not prim_path:
        return stage.GetPseudoRoot()
    if Sdf.Path.IsValidPathString(prim_path) and (prim := stage.GetPrimAtPath("/" + prim_path.lstrip("/"))):
        return prim
    tops = ", ".join(str(prim.GetPath()) for prim in stage.GetPseudoRoot().GetChildren()[:8])
    raise Unfit(f"the stage has no prim '{prim_path}'; at its top it has {tops or 'nothing'}")


class PrimReader:
    """Reads prims at one time, which it asks for only on meeting a value that could differ at another."""

    def __init__(self, ask_time: Callable[[], Any]) -> None:
        self.animated = False
        self._ask_time = ask_time
        self._time = Usd.TimeCode.EarliestTime()

    def _time_for(self, might_vary: bool) -> Any:
        if might_vary and not self.animated:
            self.animated, self._time = True, self._ask_time()
        return self._time

    def shown_prims(self, root: Any, warn: Callable[[str], None]) -> Iterator[Any]:
        """The meshes and point clouds that a render would show. The root itself counts even if it is hidden."""
        prims = list(Usd.PrimRange(root, Usd.TraverseInstanceProxies()))
        candidates = [prim for prim in prims if prim.IsA(UsdGeom.Mesh) or prim.IsA(UsdGeom.Points)]
        if not candidates:
            raise Unfit(f"there is no Mesh or Points prim under '{root.GetPath()}'")
        others = (prim for prim in prims if prim.IsA(UsdGeom.Curves) or prim.GetTypeName() == "Volume")
        if skipped := next((prim for prim in others if self._is_shown(prim, root)), None):
            warn(f"curves and volumes are not read, such as {skipped.GetPath()}")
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

    def read(self, prim: Any) -> Bundle:
        given = {name: self._get(prim.GetAttribute(name)) for name in ("points", FACES.counts, FACES.indices)}
        with geometry_errors(f"prim {prim.GetPath()}"):
            geometry = spelled_out(Bundle({name: np.array(each) for name, each in given.items() if each is not None}))
        sizes = topology_of(geometry).sizes | {"whole": 1}
        for name, value, interpolation, element_size in self._attributes(prim):
            values, domain = _numbers(value), _DOMAINS.get(interpolation, "whole")
            if values is None or name in ("points", *STRUCTURE):
                continue
            if element_size > 1 and len(values) % element_size == 0:
                values = values.reshape(len(values) // element_size, element_size, *values.shape[1:])
            if domain != "whole" and len(values) != sizes[domain]:
                # Exporters often leave the interpolation at its default; the length then tells.
                fitting = [other for other in ("point", "face", "corner", "whole") if sizes[other] == len(values)]
                if not fitting:
                    continue
                domain = fitting[0]
            geometry = geometry.with_attribute(name, as_rows(values), domain)
        return placed(geometry, self._world_transform(prim), is_left_handed(prim))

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


def is_left_handed(prim: Any) -> bool:
    return bool(prim) and prim.IsA(UsdGeom.Gprim) and prim.GetAttribute("orientation").Get() == "leftHanded"


def placed(geometry: Bundle, transform: Array, turned_over: bool = False) -> Bundle:
    """The geometry under one of USD's matrices, which are for row vectors."""
    if not np.array_equal(transform, np.eye(4)):
        with np.errstate(all="ignore"):
            geometry = transformed(geometry, transform.T)
    return selected(geometry, {"corner": topology_of(geometry).faces.reversal.numpy()}) if turned_over else geometry


def joined_prims(parts: list[Bundle]) -> Bundle:
    """Unlike Merge, it never refuses an attribute, and keeps each prim's own value of a constant one."""
    for name in dict.fromkeys(name for part in parts for name in data_names(part)) if len(parts) > 1 else ():
        first = next(part for part in parts if name in part)
        values = first[name].numpy()
        if all(name in part and part.domain(name) == "whole" for part in parts) and all(
            np.array_equal(values, part[name].numpy()) for part in parts
        ):
            continue
        domains = [part.domain(name) for part in parts if name in part and part.domain(name) != "whole"]
        parts = [_with_values_like(values, part, name, next(iter(domains), "point")) for part in parts]
    with geometry_errors():
        return merged(parts) if parts else mesh_of(np.zeros((0, 3)))


def _with_values_like(values: Array, part: Bundle, name: str, domain: str) -> Bundle:
    if name in part and part[name].numpy().shape[1:] == values.shape[1:]:
        if part.domain(name) != "whole":
            return part
        if len(part[name]) == 1:
            return part.with_attribute(name, adapt(part, name, domain), domain)
    if name in ("normals", "ids"):  # Merging makes these up.
        return part.without(name)
    filling = np.full((topology_of(part).sizes[domain], *values.shape[1:]), _ABSENT.get(name, 0), values.dtype)
    return part.with_attribute(name, as_rows(filling), domain)
