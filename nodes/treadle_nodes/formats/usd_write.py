"""Geometry, frame by frame, as one time-sampled USD prim. Memory does not grow with the number of frames."""

from __future__ import annotations

import math
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from pxr import Sdf

from treadle_nodes.formats.file_format import Target
from treadle_nodes.formats.geometry import TOPOLOGY, Array, Attribute, Domain, Unfit, extent, port_name
from treadle_nodes.formats.marks import MARK
from treadle_nodes.formats.usd_common import INTERPOLATIONS, SCHEMA_ATTRIBUTES, usd_errors
from treadle_nodes.formats.values import as_geometry
from treadle_ogn import Bundle

_PRIM = "/Geometry"
_UNSAVED_BYTES = 16 << 20
_MESH_ONLY = TOPOLOGY
_POINTS_ONLY = ("widths", "ids")
_SCALARS = {
    "bool": "bool",
    "uint8": "uchar",
    "int32": "int",
    "uint32": "uint",
    "int64": "int64",
    "uint64": "uint64",
    "float16": "half",
    "float32": "float",
    "float64": "double",
}
# The types that USD's schemas and conventions expect, with the dtype and row shape that they hold.
_STANDARD_TYPES = {
    "points": ("point3f", np.float32, (3,)),
    "normals": ("normal3f", np.float32, (3,)),
    "velocities": ("vector3f", np.float32, (3,)),
    "accelerations": ("vector3f", np.float32, (3,)),
    "widths": ("float", np.float32, ()),
    "ids": ("int64", np.int64, ()),
    "displayColor": ("color3f", np.float32, (3,)),
    "displayOpacity": ("float", np.float32, ()),
    "st": ("texCoord2f", np.float32, (2,)),
}
_SAMPLE_LINES = re.compile(r"(\S+)\.timeSamples = \{\n(.*\n)")


@dataclass(frozen=True)
class _Declaration:
    type_name: str
    domain: Domain | None = None
    element_size: int = 1


@dataclass
class _Track:
    """One attribute over time. A value is written only once it ends, so one that never changes is stored once."""

    spec: Any
    declaration: _Declaration
    values: Array | None
    first_frame: float
    sampled: bool = False


class UsdWriter:
    """Writes to `path`, whose extension chooses text or binary. Frames come in rising order."""

    def __init__(self, target: Target) -> None:
        path = target.path
        self._path, self._fps, self._up, self._unit = path, target.fps, target.up, float(target.meters_per_unit)
        self._is_text = path.suffix.lower() == ".usda"
        self._tracks: dict[str, _Track] = {}
        self._frames: tuple[float, float] | None = None
        self._has_faces = False
        self._unsaved = 0
        # USD holds all of a text layer in memory, so its samples wait in files and are spliced in at the end.
        self._spools: dict[str, IO[bytes]] = {}
        with usd_errors():
            self._layer = Sdf.Layer.CreateAnonymous(".usda") if self._is_text else Sdf.Layer.CreateNew(str(path))
            self._prim = Sdf.CreatePrimInLayer(self._layer, _PRIM)
            self._prim.specifier = Sdf.SpecifierDef

    def add(self, bundle: Bundle, frame: float) -> None:
        geometry = as_geometry(bundle)
        if self._frames and frame <= self._frames[1]:
            raise Unfit(f"frame {frame:g} comes after frame {self._frames[1]:g}; frames must rise")
        stored = {"extent": (_Declaration("float3[]"), extent(geometry))}
        for name, attribute in geometry.items():
            usd_name, declaration, values = _to_usd(name, attribute)
            while usd_name in stored:
                usd_name += "_"
            if usd_name in self._tracks and self._tracks[usd_name].declaration != declaration:
                raise Unfit(f"'{name}' changes its type or domain at frame {frame:g}, which USD cannot store")
            stored[usd_name] = declaration, values
        self._has_faces |= len(geometry["faceVertexCounts"].values) > 0
        with usd_errors():
            for name, (declaration, values) in stored.items():
                self._advance(self._track(name, declaration, frame), values, frame)
            for name in self._tracks.keys() - stored.keys():
                self._advance(self._tracks[name], None, frame)
            self._frames = (self._frames[0] if self._frames else frame, frame)
            if self._unsaved > _UNSAVED_BYTES:
                self._save()

    def _track(self, name: str, declaration: _Declaration, frame: float) -> _Track:
        if name not in self._tracks:
            spec = Sdf.AttributeSpec(self._prim, name, Sdf.ValueTypeNames.Find(declaration.type_name))
            if declaration.domain:
                spec.SetInfo("interpolation", INTERPOLATIONS[declaration.domain])
            if declaration.element_size > 1:
                spec.SetInfo("elementSize", declaration.element_size)
            self._tracks[name] = _Track(spec, declaration, None, self._frames[0] if self._frames else frame)
        return self._tracks[name]

    def _advance(self, track: _Track, values: Array | None, frame: float) -> None:
        if _same(track.values, values):
            return
        if self._frames:
            self._end_value(track, self._frames[1])
        track.values, track.first_frame = None if values is None else values.copy(), frame

    def _end_value(self, track: _Track, last_frame: float) -> None:
        if self._is_text:
            if track.spec.name not in self._spools:
                self._spools[track.spec.name] = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
                self._layer.SetTimeSample(track.spec.path, 0, Sdf.ValueBlock())  # marks the place for the splice
            self._spools[track.spec.name].write(_sample_lines(track, last_frame))
        else:
            self._unsaved += _set_samples(self._layer, track, last_frame)
        track.sampled = True

    def _save(self) -> None:
        self._unsaved = 0
        if not self._layer.Save():
            raise Unfit("USD could not save it")

    def finish(self) -> None:
        self._complete(None)

    def save_copy(self, path: Path) -> None:
        """Complete a copy of the stage, so that more frames may be added here."""
        self._complete(path)

    def _complete(self, copy: Path | None) -> None:
        first, last = self._frames or (0, 0)
        with usd_errors():
            layer = self._layer if copy is None else self._copy_of_layer(copy)
            for track in self._tracks.values():
                if not track.sampled:
                    layer.GetAttributeAtPath(track.spec.path).default = _usd_value(track)
                elif not self._is_text:
                    _set_samples(layer, track, last)
            self._declare_prim(prim := layer.GetPrimAtPath(_PRIM))
            layer.defaultPrim, layer.customLayerData = prim.name, {"creator": MARK}
            layer.startTimeCode, layer.endTimeCode = first, last
            layer.timeCodesPerSecond = layer.framesPerSecond = self._fps
            layer.pseudoRoot.SetInfo("upAxis", self._up)
            layer.pseudoRoot.SetInfo("metersPerUnit", self._unit)
            if self._is_text:
                self._splice(layer.ExportToString(), copy or self._path, last)
            elif not layer.Save():
                raise Unfit("USD could not save it")

    def _copy_of_layer(self, path: Path) -> Any:
        if self._is_text:
            layer = Sdf.Layer.CreateAnonymous(".usda")
            layer.TransferContent(self._layer)
            return layer
        self._save()
        shutil.copyfile(self._path, path)
        return Sdf.Layer.FindOrOpen(str(path))

    def _declare_prim(self, prim: Any) -> None:
        prim.typeName = "Mesh" if self._has_faces else "Points"
        if self._has_faces:
            # USD's default is Catmull-Clark, which would round the mesh off and ignore its normals.
            scheme = Sdf.AttributeSpec(prim, "subdivisionScheme", Sdf.ValueTypeNames.Token, Sdf.VariabilityUniform)
            scheme.default = "none"
        for name in self._tracks.keys() & (_POINTS_ONLY if self._has_faces else _MESH_ONLY):
            if self._has_faces:
                prim.attributes[name].custom = True
            else:
                prim.RemoveProperty(prim.attributes[name])

    def _splice(self, outline: str, path: Path, last_frame: float) -> None:
        with path.open("wb") as file:
            written = 0
            for marker in _SAMPLE_LINES.finditer(outline):
                file.write(outline[written : marker.start(2)].encode())
                (spool := self._spools[marker[1]]).seek(0)
                shutil.copyfileobj(spool, file)
                file.write(_sample_lines(self._tracks[marker[1]], last_frame))
                written = marker.end(2)
            file.write(outline[written:].encode())

    def close(self) -> None:
        """Let go of the layer and the spools, finished or not."""
        self._tracks.clear()
        self._layer = self._prim = None
        while self._spools:
            self._spools.popitem()[1].raw.close()  # type: ignore[attr-defined]


def _set_samples(layer: Any, track: _Track, last_frame: float) -> int:
    """Both ends of a held value are sampled, or USD would interpolate across the hold. Returns their bytes."""
    value, frames = _usd_value(track), dict.fromkeys((track.first_frame, last_frame))
    for frame in frames:
        layer.SetTimeSample(track.spec.path, frame, value)
    return 0 if track.values is None else len(frames) * track.values.nbytes


def _sample_lines(track: _Track, last_frame: float) -> bytes:
    """Those samples as text."""
    scratch = Sdf.Layer.CreateAnonymous(".usda")
    Sdf.AttributeSpec(Sdf.CreatePrimInLayer(scratch, _PRIM), track.spec.name, track.spec.typeName)
    _set_samples(scratch, track, last_frame)
    lines: str = scratch.ExportToString().partition(".timeSamples = {\n")[2]
    return lines[: lines.index("\n    }\n") + 1].encode()


def _same(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first.reshape(-1).view(np.uint8), second.reshape(-1).view(np.uint8))


def _usd_value(track: _Track) -> Any:
    return Sdf.ValueBlock() if track.values is None else track.spec.typeName.type.pythonClass.FromNumpy(track.values)


def _to_usd(name: str, attribute: Attribute) -> tuple[str, _Declaration, Array]:
    """An attribute's name, declaration and values in USD."""
    values, domain = np.atleast_1d(attribute.values), attribute.domain
    if name in TOPOLOGY:
        return name, _Declaration("int[]"), values
    if name in _STANDARD_TYPES and values.shape[1:] == _STANDARD_TYPES[name][2]:
        type_name, dtype, _ = _STANDARD_TYPES[name]
        with np.errstate(all="ignore"):
            values = np.ascontiguousarray(values, dtype)
        if name in ("normals", "widths"):
            return name, _Declaration(f"{type_name}[]", domain), values
        if name in ("points", *SCHEMA_ATTRIBUTES) and domain == "point":  # these have no other interpolation
            return name, _Declaration(f"{type_name}[]"), values
        return f"primvars:{name}", _Declaration(f"{type_name}[]", domain), values

    values = np.ascontiguousarray(values, values.dtype if values.dtype.name in _SCALARS else np.int32)
    scalar, shape = _SCALARS[values.dtype.name], values.shape[1:]
    if len(shape) == 1 and Sdf.ValueTypeNames.Find(f"{scalar}{shape[0]}[]"):
        declaration = _Declaration(f"{scalar}{shape[0]}[]", domain)
    elif shape in ((2, 2), (3, 3), (4, 4)) and values.dtype.kind == "f":
        declaration, values = _Declaration(f"matrix{shape[0]}d[]", domain), values.astype(np.float64)
    else:
        declaration, values = _Declaration(f"{scalar}[]", domain, math.prod(shape)), values.reshape(-1)
    return f"primvars:{port_name(name, ())}", declaration, values
