"""One prim as it is stored, in its own space: a mesh, points, curves, a shape, or an instancer's copies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pxr import Sdf, UsdGeom

import treadle as wp
from treadle_nodes.formats.columns import port_name
from treadle_nodes.formats.errors import Unfit, geometry_errors
from treadle_nodes.formats.splines import BASES, Polylines, cubic_polylines, nurbs_polylines
from treadle_nodes.formats.usd_common import SCHEMA_ATTRIBUTES
from treadle_nodes.formats.usd_shapes import SHAPES, shape_mesh
from treadle_nodes.formats.usd_times import NOW, Moment, Times
from treadle_nodes.formats.values import as_rows, spelled_out
from treadle_ogn import Bundle
from treadle_ogn.geometry.affine import quaternion_product
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.domains import CURVES, FACES
from treadle_ogn.geometry.spaces import followed_roles
from treadle_ogn.toolkit import STRUCTURE, composed, selected, topology_of, transformed, typed

_DOMAINS = {"vertex": "point", "varying": "point", "uniform": "face", "faceVarying": "corner"}
_ROLES = {"Point": "point", "Vector": "vector", "Normal": "normal"}
_TEXT = (Sdf.ValueTypeNames.String, Sdf.ValueTypeNames.Token)


class _Found(NamedTuple):
    name: str
    values: Array
    interpolation: str
    is_quaternion: bool

    def attribute(self, values: Array) -> Any:
        if values.dtype.hasobject:
            return values
        return typed(values, wp.quat) if self.is_quaternion and values.ndim == 2 else as_rows(values)


class PrimReader:
    def __init__(self, times: Times) -> None:
        self.roles: dict[str, str] = {}
        """Those that the primvars met so far have by their types."""
        self._times = times

    def read(self, prim: Any) -> Bundle:
        """A mesh, points or a shape."""
        moment = self._times.moment_of(prim.GetAttribute("points"))
        with geometry_errors(f"prim {prim.GetPath()}"):
            if prim.GetTypeName() in SHAPES:
                geometry = shape_mesh(prim.GetTypeName(), lambda name: self._times.get(prim.GetAttribute(name)))
            else:
                given = {name: self._array(prim, name, moment) for name in (FACES.counts, FACES.indices)}
                arrays = {name: each for name, each in given.items() if each is not None}
                geometry = spelled_out(Bundle({"points": self._points(prim, moment), **arrays}))
        sizes = topology_of(geometry).sizes
        for found in self._attributes(prim, moment):
            geometry = _with_fitted(geometry, found, found.values, _DOMAINS.get(found.interpolation), sizes)
        return geometry

    def points(self, prim: Any) -> Array:
        return self._points(prim, self._times.moment_of(prim.GetAttribute("points")))

    def read_curves(self, prim: Any, points: Array) -> Bundle:
        """With these control points."""
        moment = self._times.moment_of(prim.GetAttribute("points"))
        try:
            lines = self._polylines(prim, moment, len(points))
        except Unfit as unfit:
            raise Unfit(str(unfit), f"prim {prim.GetPath()}") from None
        chains = dict(zip((CURVES.counts, CURVES.indices), lines.chains(), strict=True))
        geometry = spelled_out(
            Bundle({"points": lines.from_controls(points) if lines.from_controls else points} | chains)
        )
        sizes = topology_of(geometry).sizes
        for found in self._attributes(prim, moment):
            values, domain = found.values, {"constant": None, "uniform": "curve"}.get(found.interpolation, "point")
            blends = [lines.from_controls, lines.from_joints][:: 1 if found.interpolation == "vertex" else -1]
            if domain == "point" and (blend := next((b for b in blends if b and b.size == len(values)), None)):
                values = blend(values)
            geometry = _with_fitted(geometry, found, values, domain, sizes)
        return geometry

    def read_copies(self, prim: Any) -> tuple[Array, Array, Bundle]:
        """Of an instancer: each copy's prototype, or -1 if it is hidden; its matrix; and their attributes."""
        times, moment = self._times, self._times.moment_of(prim.GetAttribute("positions"))
        given, places = self._array(prim, "protoIndices", moment), times.places(prim.GetAttribute("positions"), moment)
        picks = np.zeros(0, np.int32) if given is None else given

        def each(usual: Any, *names: str) -> Array:
            for name in names:
                if (values := self._array(prim, name, moment)) is not None and len(values):
                    if len(values) != len(picks):
                        raise Unfit(
                            f"it has {len(picks)} instances, but {len(values)} {name}", f"prim {prim.GetPath()}"
                        )
                    return values.astype(np.float64)
            return np.tile(np.array(usual, float), (len(picks), 1))

        if len(places) != len(picks):
            raise Unfit(f"it has {len(picks)} instances, but {len(places)} positions", f"prim {prim.GetPath()}")
        turns = each([0, 0, 0, 1], "orientationsf", "orientations")
        if moment.seconds:
            halves = np.radians(each([0, 0, 0], "angularVelocities")) * moment.seconds / 2
            angles = np.linalg.norm(halves, axis=1, keepdims=True)
            turns = quaternion_product(np.hstack([halves * np.sinc(angles / np.pi), np.cos(angles)]), turns)
        time = times.at(prim.GetAttribute("invisibleIds").ValueMightBeTimeVarying(), moment)
        if len(shown := UsdGeom.PointInstancer(prim).ComputeMaskAtTime(time)) == len(picks):
            picks = np.where(shown, picks, -1)
        attributes = {
            found.name: found.attribute(found.values)
            for found in self._attributes(prim, moment)
            if found.interpolation != "constant" and len(found.values) == len(picks)
        }
        return picks, composed(places, turns, each([1, 1, 1], "scales")), Bundle(attributes)

    def placed(self, geometry: Bundle, transform: Array, turned_over: bool = False) -> Bundle:
        """The geometry under one of USD's matrices, which are for row vectors."""
        if not np.array_equal(transform, np.eye(4)):
            with np.errstate(all="ignore"):
                geometry = transformed(geometry, transform.T, followed_roles(geometry, transform.T, self.roles))
        return selected(geometry, {"corner": topology_of(geometry).faces.reversal.numpy()}) if turned_over else geometry

    def _array(self, prim: Any, name: str, moment: Moment = NOW) -> Array | None:
        value = self._times.get(prim.GetAttribute(name), moment)
        return None if value is None else np.array(value)

    def _points(self, prim: Any, moment: Moment) -> Array:
        return self._times.places(prim.GetAttribute("points"), moment)

    def _polylines(self, prim: Any, moment: Moment, point_count: int) -> Polylines:
        def numbers(name: str, dtype: type) -> Array:
            values = self._array(prim, name, moment)
            return np.zeros(0, dtype) if values is None else values.astype(dtype)

        counts = numbers(CURVES.counts, np.int64)
        if counts.min(initial=0) < 0 or counts.sum() != point_count:
            raise Unfit(f"the curves have {counts.sum()} vertices, but there are {point_count} points")
        if prim.IsA(UsdGeom.NurbsCurves):
            pulls = numbers("pointWeights", float)
            return nurbs_polylines(counts, numbers("order", np.int64), numbers("knots", float), pulls)
        kind, basis, wrap = (self._times.get(prim.GetAttribute(name)) for name in ("type", "basis", "wrap"))
        is_cubic = kind == "cubic" and basis in BASES
        return cubic_polylines(counts, basis, wrap) if is_cubic else Polylines(counts, wrap == "periodic")

    def _attributes(self, prim: Any, moment: Moment) -> Iterator[_Found]:
        """Primvars come last, since `primvars:normals` beats `normals`."""
        for name in SCHEMA_ATTRIBUTES:
            attribute = prim.GetAttribute(name)
            if (values := _rows(self._times.get(attribute, moment))) is not None:
                yield _Found(name, values, attribute.GetMetadata("interpolation") or "vertex", False)
        names: set[str] = set()
        for primvar in UsdGeom.PrimvarsAPI(prim).FindPrimvarsWithInheritance():
            value = primvar.ComputeFlattened(self._times.at(primvar.ValueMightBeTimeVarying(), moment))
            names.add(name := port_name(primvar.GetPrimvarName(), names))
            kind, size = primvar.GetTypeName(), primvar.GetElementSize()
            if value is not None and kind.scalarType in _TEXT and size == 1:
                values = np.array(list(value) if kind.isArray else [value], object)
            elif (values := _rows(value)) is None:
                continue
            if size > 1 and len(values) % size == 0:
                values = values.reshape(len(values) // size, size, *values.shape[1:])
            if kind.role in _ROLES:
                self.roles[name] = _ROLES[kind.role]
            if name not in ("points", *STRUCTURE):
                yield _Found(name, values, primvar.GetInterpolation(), str(kind).startswith("quat"))


def _with_fitted(geometry: Bundle, found: _Found, values: Array, domain: str | None, sizes: dict[str, int]) -> Bundle:
    if domain and len(values) != sizes[domain]:
        # Exporters often leave the interpolation at its default; the length then tells.
        domain = next((each for each in ("point", "face", "corner", "curve") if sizes[each] == len(values) > 0), None)
        if not domain and len(values) != 1:
            return geometry
    return geometry.with_attribute(found.name, found.attribute(values), domain or "whole")


def _rows(value: Any) -> Array | None:
    """A USD value as an array with a row for each element, or None if it is not numeric."""
    if value is None or isinstance(value, str):
        return None
    values = np.array(value)
    if values.dtype.kind not in "biuf":
        return None
    return values if type(value).__name__.endswith("Array") else values[None]


def is_left_handed(prim: Any) -> bool:
    return bool(prim) and prim.IsA(UsdGeom.Gprim) and prim.GetAttribute("orientation").Get() == "leftHanded"
