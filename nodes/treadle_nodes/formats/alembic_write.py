"""Geometry, frame by frame, as an Alembic mesh, point cloud and set of curves."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

import imath
import numpy as np
from alembic3d import Abc, AbcCoreAbstract, AbcGeom

from treadle_nodes.formats.alembic_read import read_alembic
from treadle_nodes.formats.bakes import Bake, Record
from treadle_nodes.formats.columns import as_float32, port_name
from treadle_nodes.formats.components import curves_of, surface_and_cloud
from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.file_format import Source, Target
from treadle_nodes.formats.values import mesh_of, without_domains
from treadle_ogn import Bundle
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.domains import CURVES, FACES
from treadle_ogn.geometry.origins import ORIGIN, origin_of
from treadle_ogn.toolkit import data_names, deleted, selected, topology_of

_OBJECTS = {"Surface": AbcGeom.OPolyMesh, "Points": AbcGeom.OPoints, "Curves": AbcGeom.OCurves}
_SCOPE = AbcGeom.GeometryScope
_SCOPES = {
    "point": _SCOPE.kVertexScope,
    "corner": _SCOPE.kFacevaryingScope,
    "face": _SCOPE.kUniformScope,
    "curve": _SCOPE.kUniformScope,
    "whole": _SCOPE.kConstantScope,
}
# The attributes that each object's own schema has a place for, with their types.
_OWN = {
    "Surface": {"velocities": "V3f", "normals": "N3f", "st": "V2f"},
    "Points": {"velocities": "V3f", "widths": "Float", "ids": "Int32"},
    "Curves": {"velocities": "V3f", "widths": "Float"},
}
_SETTERS = {"normals": "setNormals", "st": "setUVs", "widths": "setWidths"}

Declared = dict[str, tuple[str, str]]
"""Each attribute's type and domain."""


class AlembicWriter:
    """An archive must know its times and attributes before its first sample, so frames wait in a temporary bake."""

    def __init__(self, target: Target) -> None:
        self.note = ""
        self._target, self._folder = target, tempfile.TemporaryDirectory(dir=target.path.parent)
        self._store = Bake(Path(self._folder.name))
        self._frames: dict[int, dict[str, Record]] = {}
        self._origins: list[Array | None] = []
        self._declared: dict[str, Declared] = {}
        self._left_out: set[str] = set()

    def add(self, geometry: Bundle, frame: int) -> None:
        if self._frames and frame <= (last := next(reversed(self._frames))):
            raise Unfit(f"frame {frame:g} comes after frame {last:g}; frames must rise")
        self._origins.append(origin := origin_of(geometry))
        geometry = geometry if origin is None else geometry.without(ORIGIN)
        curve_count = len(topology_of(geometry).curves)
        rest = without_domains(
            deleted(geometry, "curve", np.ones(curve_count, bool)), CURVES.domain, CURVES.vertex_domain
        )
        surface, cloud = surface_and_cloud(rest)
        if surface:  # Alembic's faces run clockwise.
            surface = selected(surface, {"corner": topology_of(surface).faces.reversal.numpy()})
        parts = zip(_OBJECTS, (surface, cloud, curves_of(geometry) if curve_count else None), strict=True)
        self._frames[frame] = {}
        for label, part in ((label, part) for label, part in parts if part and len(part["points"])):
            self._declare(self._declared.setdefault(label, {}), part, frame)
            self._frames[frame][label] = self._store.store(part)

    def add_from(self, path: Path, frame: int) -> None:
        self.add(read_alembic(Source(path, frame=lambda: frame, fps=lambda: self._target.fps)), frame)

    def _declare(self, declared: Declared, part: Bundle, frame: int) -> None:
        for name in data_names(part):
            if kind := _type_of(part, name):
                if declared.setdefault(name, (kind, part.domain(name))) != (kind, part.domain(name)):
                    raise Unfit(f"'{name}' changes its type or domain at frame {frame:g}, which Alembic cannot store")
            elif name not in self._left_out:
                self._left_out.add(name)
                self._target.warn(f"Alembic is written with numbers, text, 2- and 3-vectors, so '{name}' is left out")

    def finish(self) -> None:
        try:
            self._write()
        except RuntimeError as error:
            raise Unfit(f"Alembic reports: {' '.join(str(error).split())[-200:]}") from None

    def _write(self) -> None:
        """The file is complete once all that is made here has been let go."""
        target = self._target
        archive = Abc.CreateArchiveWithInfo(str(target.path), float(target.fps), target.mark, quote(self.note))
        sampling = archive.addTimeSampling(_time_sampling(list(self._frames), target.fps))
        for label, declared in sorted(self._declared.items(), key=lambda item: list(_OBJECTS).index(item[0])):
            holder = AbcGeom.OXform(archive.getTop(), label, sampling)
            shape = _OBJECTS[label](holder, f"{label}Shape", sampling)
            schema, own = shape.getSchema(), _OWN[label]
            parameters = {}
            for name, (kind, domain) in declared.items():
                if own.get(name) != kind or (name not in _SETTERS and domain != "point"):
                    stored = "Cd" if name == "displayColor" else port_name(name, ())
                    make = getattr(AbcGeom, f"O{kind}GeomParam")
                    parameters[name] = make(schema.getArbGeomParams(), stored, False, _SCOPES[domain], 1, sampling)
            for records, origin in zip(self._frames.values(), self._origins, strict=True):
                placing = AbcGeom.XformSample()
                placing.setTranslation(imath.V3d(*(0.0, 0.0, 0.0) if origin is None else origin.tolist()))
                holder.getSchema().set(placing)
                part = self._store.load(records[label]) if label in records else mesh_of()
                _write_sample(schema, label, part, declared, parameters)

    def close(self) -> None:
        self._folder.cleanup()


def _time_sampling(frames: list[int], fps: float) -> Any:
    if not frames or frames[-1] - frames[0] == len(frames) - 1:
        return AbcCoreAbstract.TimeSampling(1 / fps, next(iter(frames), 0) / fps)
    times = AbcCoreAbstract.TimeVector()
    times.extend([frame / fps for frame in frames])
    return AbcCoreAbstract.TimeSampling(AbcCoreAbstract.TimeSamplingType(AbcCoreAbstract.AcyclicFlag.kAcyclic), times)


def _write_sample(schema: Any, label: str, part: Bundle, declared: Declared, parameters: dict[str, Any]) -> None:
    # A sample only points to its arrays, so they are all held here until it is written.
    arrays = {name: _imath(kind, part, name) for name, (kind, _) in declared.items()}
    arrays |= {name: _imath("Int32", part, name) for name in (FACES.counts, FACES.indices, CURVES.counts)}
    points = _imath("V3f", part, "points")
    if label == "Surface":
        sample = AbcGeom.OPolyMeshSchemaSample(points, arrays[FACES.indices], arrays[FACES.counts])
    elif label == "Points":
        sample, ids = AbcGeom.OPointsSchemaSample(), arrays.get("ids")
        if ids is None or "ids" in parameters or len(ids) != len(points):
            ids = imath.IntArrayFromBuffer(np.arange(len(points), dtype=np.int32))
        sample.setPositions(points)
        sample.setIds(ids)
    else:
        sample = AbcGeom.OCurvesSchemaSample()
        sample.setPositions(points)
        sample.setCurvesNumVertices(arrays[CURVES.counts])
        sample.setType(AbcGeom.CurveType.kLinear)
        sample.setBasis(AbcGeom.BasisType.kNoBasis)
    for name, (kind, domain) in declared.items():
        values = getattr(AbcGeom, f"O{kind}GeomParamSample")(arrays[name], _SCOPES[domain])
        if name in parameters:
            parameters[name].set(values)
        elif name == "velocities":
            sample.setVelocities(arrays[name])
        elif name in _SETTERS:
            getattr(sample, _SETTERS[name])(values)
    schema.set(sample)


def _type_of(part: Bundle, name: str) -> str | None:
    values = part[name].numpy()
    if part.is_string(name):
        return "String"
    if values.ndim == 1:
        return (
            "Float"
            if values.dtype.kind == "f"
            else "Int32"
            if np.array_equal(values, values.astype(np.int32))
            else None
        )
    if values.shape[1:] == (3,):
        return {"normals": "N3f", "displayColor": "C3f"}.get(name, "V3f")
    return "V2f" if values.shape[1:] == (2,) else None


def _imath(kind: str, part: Bundle, name: str) -> Any:
    stem = {"Int32": "Int", "N3f": "V3f"}.get(kind, kind)
    if name not in part or not len(part[name]) or (name in data_names(part) and not _type_of(part, name)):
        return getattr(imath, f"{stem}Array")(0)
    values = part.strings(name) if kind == "String" else part[name].numpy()
    if kind in ("String", "C3f"):  # The bindings cannot fill these from memory.
        array = getattr(imath, f"{stem}Array")(len(values))
        for at, value in enumerate(values.tolist()):
            array[at] = value if kind == "String" else imath.Color3f(*value)
        return array
    return getattr(imath, f"{stem}ArrayFromBuffer")(
        values.astype(np.int32) if kind == "Int32" else as_float32(values).copy()
    )
