"""The visible meshes, points and curves of an Alembic archive at one time, in world space."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import imath  # noqa: F401  It must be loaded before Alembic's bindings.
import numpy as np
from alembic3d import Abc, AbcGeom

from treadle_nodes.formats.columns import port_name
from treadle_nodes.formats.errors import Unfit, geometry_errors
from treadle_nodes.formats.file_format import Source
from treadle_nodes.formats.marks import MARK
from treadle_nodes.formats.origins import origin_near
from treadle_nodes.formats.parts import joined_parts, labels, with_label
from treadle_nodes.formats.splines import Polylines, cubic_polylines, nurbs_polylines
from treadle_nodes.formats.values import as_rows, mesh_of
from treadle_ogn import Bundle
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.domains import CURVES
from treadle_ogn.geometry.origins import shift_by, with_origin
from treadle_ogn.geometry.strings import Strings
from treadle_ogn.toolkit import STRUCTURE, selected, topology_of, transformed

_SHAPES = (AbcGeom.IPolyMesh, AbcGeom.ISubD, AbcGeom.IPoints, AbcGeom.ICurves)
_PARAMETERS = [
    getattr(AbcGeom, f"I{name}GeomParam")
    for name in ("Float", "Double", "Int32", "String", "V2f", "V3f", "P3f", "N3f", "C3f", "C4f", "V2d", "V3d")
]
_OWN_PARAMETERS = {"normals": "getNormalsParam", "st": "getUVsParam", "widths": "getWidthsParam"}
_DOMAINS = {"kConstantScope": ("whole",), "kUniformScope": ("face", "curve"), "kFacevaryingScope": ("corner",)}
_BASES = {"kBezierBasis": "bezier", "kBsplineBasis": "bspline", "kCatmullromBasis": "catmullRom"}


def read_alembic(source: Source) -> Bundle:
    return _Archive(source).read()


class _Archive:
    def __init__(self, source: Source) -> None:
        self._source, self._archive = source, Abc.IArchive(str(source.path))

    def read(self) -> Bundle:
        shapes = list(self._shapes(at_first=False))
        origin = None
        if self._source.convert and shapes and origin_near(shapes[0][2][3:, :3]) is not None:
            origin = origin_near(np.array([matrix[3, :3] for _, _, matrix in self._shapes(at_first=True)]))
        parts, materials = [], []
        for shape, is_shown, matrix in shapes:
            with geometry_errors(f"object {shape.getFullName()}"):
                part = self._part(shape) if is_shown else Bundle()
                parts.append(transformed(part, shift_by(np.zeros(3) if origin is None else -origin) @ matrix.T))
            materials.append(self._face_sets(shape, part.count("face") or 0))
        if Abc.GetArchiveInfo(self._archive).get("appName") != MARK:
            parts = with_label(parts, "name", [shape.getName() for shape, _, _ in shapes])
            parts = with_label(parts, "path", [shape.getFullName() for shape, _, _ in shapes])
        return with_origin(joined_parts(with_label(parts, "material", materials)), origin)

    def _shapes(self, at_first: bool) -> Iterator[tuple[Any, bool, Array]]:
        """Each with whether it is visible, and its matrix for row vectors."""
        wanted, is_found = "/" + self._source.prim_path.strip("/"), False
        waiting = [(self._archive.getTop(), True, np.eye(4))]
        while waiting:
            item, is_shown, matrix = waiting.pop()
            if item.getFullName() == wanted:
                is_shown = is_found = True
            elif (visible := AbcGeom.GetVisibilityProperty(item)).valid():
                is_shown = is_shown and str(AbcGeom.GetVisibility(item, self._sample(visible))) != "kVisibilityHidden"
            if AbcGeom.IXform.matches(item.getMetaData()):
                matrix = self._matrix(
                    AbcGeom.IXform(item, Abc.WrapExistingFlag.kWrapExisting).getSchema(), matrix, at_first
                )
            elif (kind := next((each for each in _SHAPES if each.matches(item.getMetaData())), None)) and (
                f"{item.getFullName()}/".startswith(wanted.rstrip("/") + "/")
            ):
                yield kind(item, Abc.WrapExistingFlag.kWrapExisting), is_shown, matrix
            waiting += [(item.getChild(at), is_shown, matrix) for at in reversed(range(item.getNumChildren()))]
        if not is_found:
            raise Unfit(f"it has no object '{wanted}'")

    def _bracket(self, sampled: Any) -> tuple[int, float, float]:
        """The sample at or before now; and the seconds and the share of the way from it to the next."""
        count = sampled.getNumSamples()
        if count < 2 or sampled.isConstant() or (frame := self._source.frame()) is None:
            return 0, 0.0, 0.0
        sampling, now = sampled.getTimeSampling(), frame / self._source.fps()
        index = sampling.getFloorIndex(now + 1e-6, count)
        seconds = now - sampling.getSampleTime(index)
        if index == count - 1 or seconds < 1e-6:
            return index, 0.0, 0.0
        return index, seconds, seconds / (sampling.getSampleTime(index + 1) - sampling.getSampleTime(index))

    def _sample(self, sampled: Any) -> Any:
        return _selector(sampled, self._bracket(sampled)[0])

    def _matrix(self, schema: Any, parent: Array, at_first: bool) -> Array:
        index, _, share = (0, 0.0, 0.0) if at_first else self._bracket(schema)
        samples = [schema.getValue(_selector(schema, at)) for at in range(index, index + 1 + (share > 0))]
        first, *later = (np.array([[each.getMatrix()[i][j] for j in range(4)] for i in range(4)]) for each in samples)
        own = _blended_matrix(first, later[0], share) if later else first
        return own @ parent if samples[0].getInheritsXforms() else own

    def _part(self, shape: Any) -> Bundle:
        schema = shape.getSchema()
        if not schema.getNumSamples():
            return Bundle()
        index, seconds, share = self._bracket(schema)
        sample = schema.getValue(_selector(schema, index))
        points, velocities = _numbers(sample.getPositions()).reshape(-1, 3), _numbers(sample.getVelocities())
        if share and velocities.shape == points.shape:
            points = points + np.float32(seconds) * velocities
        elif share and _are_same_points(sample, later := schema.getValue(_selector(schema, index + 1))):
            points = points + np.float32(share) * (_numbers(later.getPositions()).reshape(-1, 3) - points)
        found = [("velocities", velocities, ""), *self._parameters(schema)]
        if isinstance(shape, AbcGeom.IPoints):
            geometry = mesh_of(points)
            found.append(("ids", _numbers(sample.getIds()).astype(np.int64), ""))
        elif isinstance(shape, AbcGeom.ICurves):
            lines = _polylines(sample, len(points))
            chains = dict(zip((CURVES.counts, CURVES.indices), lines.chains(), strict=True))
            geometry = mesh_of(lines.from_controls(points) if lines.from_controls else points).with_attributes(chains)
            for at, (name, values, scope) in enumerate(found):
                blends = [
                    each for each in (lines.from_controls, lines.from_joints) if each and each.size == len(values)
                ]
                found[at] = name, blends[0](values) if blends and scope != "kUniformScope" else values, scope
        else:
            geometry = mesh_of(points, _numbers(sample.getFaceCounts()), _numbers(sample.getFaceIndices()))
        topology = topology_of(geometry)
        for name, values, scope in found:
            sizes = topology.sizes | {"whole": 1}
            domains = (*_DOMAINS.get(scope, ()), "point", *(("corner", "whole") if scope else ()))
            if domain := next((each for each in domains if sizes[each] == len(values) > 0), None):
                geometry = geometry.with_attribute(name, values if values.dtype.hasobject else as_rows(values), domain)
        return selected(geometry, {"corner": topology.faces.reversal.numpy()})  # Alembic's faces run clockwise.

    def _parameters(self, schema: Any) -> Iterator[tuple[str, Array, str]]:
        named = {name: getattr(schema, getter)() for name, getter in _OWN_PARAMETERS.items() if hasattr(schema, getter)}
        named, others = {name: each for name, each in named.items() if each.valid()}, schema.getArbGeomParams()
        for header in map(others.getPropertyHeader, range(others.getNumProperties())) if others.valid() else ():
            if kind := next((each for each in _PARAMETERS if each.matches(header)), None):
                name = "displayColor" if header.getName() == "Cd" else header.getName()
                named[port_name(name, {"points", *STRUCTURE, *named})] = kind(others, header.getName())
        for name, parameter in named.items():
            if parameter.getNumSamples():
                yield (
                    name,
                    _numbers(parameter.getExpandedValue(self._sample(parameter)).getVals()),
                    str(parameter.getScope()),
                )

    def _face_sets(self, shape: Any, face_count: int) -> str | Strings:
        schema, picks = shape.getSchema(), np.zeros(face_count, int)
        names = list(schema.getFaceSetNames()) if face_count else []
        for number, name in enumerate(names, 1):
            members = schema.getFaceSet(name).getSchema()
            faces = _numbers(members.getValue(_selector(members, 0)).getFaces()).astype(int)
            picks[faces[(faces >= 0) & (faces < face_count)]] = number
        used, picks = np.unique(picks, return_inverse=True)
        return labels([["", *names][each] for each in used], picks) if names else ""


def _selector(sampled: Any, index: int) -> Any:
    """The bindings take any number for a time."""
    return Abc.ISampleSelector(sampled.getTimeSampling().getSampleTime(index))


def _blended_matrix(first: Array, second: Array, share: float) -> Array:
    """The stretch is blended apart from the turn, or what spins would shrink between its samples."""

    def turn_of(linear: Array) -> Array:
        left, _, right = np.linalg.svd(np.nan_to_num(linear))
        return np.asarray(left @ right)

    blend: Array = first + share * (second - first)
    turns = [turn_of(each[:3, :3]) for each in (first, second)]
    stretches = [each[:3, :3] @ turn.T for each, turn in zip((first, second), turns, strict=True)]
    blend[:3, :3] = (stretches[0] + share * (stretches[1] - stretches[0])) @ turn_of(
        turns[0] + share * (turns[1] - turns[0])
    )
    return blend


def _are_same_points(first: Any, second: Any) -> bool:
    getters = [each for each in ("getIds", "getFaceIndices", "getCurvesNumVertices") if hasattr(first, each)]
    return len(first.getPositions()) == len(second.getPositions()) and all(
        np.array_equal(_numbers(getattr(first, each)()), _numbers(getattr(second, each)())) for each in getters
    )


def _polylines(sample: Any, point_count: int) -> Polylines:
    counts, is_closed = _numbers(sample.getCurvesNumVertices()).astype(np.int64), str(sample.getWrap()) == "kPeriodic"
    if counts.min(initial=0) < 0 or counts.sum() != point_count:
        raise Unfit(f"its curves have {counts.sum()} vertices, but there are {point_count} points")
    kind, knots = str(sample.getType()), _numbers(sample.getKnots()).astype(float)
    orders = _numbers(sample.getOrders()).astype(np.int64) if kind == "kVariableOrder" else np.full(len(counts), 4)
    if kind != "kLinear" and len(knots) == counts.sum() + orders.sum() > 0:
        return nurbs_polylines(counts, orders, knots, _numbers(sample.getPositionWeights()).astype(float))
    if kind == "kCubic" and (basis := _BASES.get(str(sample.getBasis()))):
        return cubic_polylines(counts, basis, "periodic" if is_closed else "pinned")  # Hair must reach its root.
    return Polylines(counts, is_closed)


def _numbers(values: Any) -> Array:
    if values is None or not len(values):
        return np.zeros(0, np.float32)
    try:
        return np.array(memoryview(values))
    except TypeError:  # The bindings share the memory of only some types.
        rows = [values[at] for at in range(len(values))]
    if isinstance(rows[0], str | int | float):
        return np.array(rows, object if isinstance(rows[0], str) else None)
    return np.array([[row[k] for k in range(len(row))] for row in rows], np.float32)
