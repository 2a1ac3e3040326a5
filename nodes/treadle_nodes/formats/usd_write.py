"""Geometry, frame by frame, as time-sampled USD prims. Memory does not grow with the number of frames."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from pxr import Sdf

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.file_format import Target
from treadle_nodes.formats.marks import MARK, NOTE
from treadle_nodes.formats.usd_common import usd_errors
from treadle_nodes.formats.usd_prims import MODEL, POINTS, SHIFT, Declaration, Prim, prims_of, usd_array
from treadle_nodes.formats.usd_volume_files import VolumeFiles
from treadle_nodes.formats.usd_written import WrittenStage
from treadle_ogn import Bundle
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.toolkit import STRUCTURE

# Only the end shows which prims there are, and so which is the root.
_ROOT, _WORK = "/Geometry", "/Parts"
_ORDER = ("Mesh", "Points", "BasisCurves", "PointInstancer", "Volume")
# USD uses velocities only where they are sampled along with the places, and applies them until the next sample.
_MOTION = ("points", "positions", "velocities", "accelerations")
_EMPTY_IF_ABSENT = ("points", "positions", "protoIndices", *STRUCTURE)
_UNSAVED_BYTES = 16 << 20
_MOST_PRIMS = 100_000
# What each type of prim lacks in its schema, and its settings. By default USD would round off meshes and curves.
_CUSTOM = {
    "Mesh": ("widths", "ids"),
    "BasisCurves": ("ids",),
    "PointInstancer": ("points", "normals", "widths"),
}
_SETTINGS = {"Mesh": {"subdivisionScheme": "none"}, "BasisCurves": {"type": "linear"}}
_SPOOL_MARK = re.compile(r"\.timeSamples = \{\n( *(\d+): None,\n)")


@dataclass
class _Track:
    """One attribute over time. A value is written only once it ends, so one that never changes is stored once."""

    path: Any
    declaration: Declaration
    values: Array | None
    first_frame: float
    sampled: bool = False
    pieces: list[tuple[int, int]] = field(default_factory=list)
    """Where its text lies in the spool."""


class UsdWriter:
    """Writes to `path`, whose extension chooses text or binary. Frames come in rising order."""

    def __init__(self, target: Target) -> None:
        path = target.path
        self._path, self._fps, self._up, self._unit = path, target.fps, target.up, float(target.meters_per_unit)
        self._is_text = path.suffix.lower() == ".usda"
        self._tracks: dict[tuple[str, str], _Track] = {}
        self._frames: tuple[float, float] | None = None
        self._types: dict[str, str] = {}
        self._unsaved = 0
        self._earlier: dict[Path, WrittenStage] = {}
        self._filled: set[str] = set()
        self._volumes = VolumeFiles(target.destination or path)
        self.note = ""
        # USD holds all of a text layer in memory, so its samples wait in a file and are spliced in at the end.
        self._spool: IO[bytes] | None = None
        self._spooled: list[_Track] = []
        with usd_errors():
            self._layer = Sdf.Layer.CreateAnonymous(".usda") if self._is_text else Sdf.Layer.CreateNew(str(path))

    def add(self, geometry: Bundle, frame: float) -> None:
        self._add(prims_of(geometry, self._volumes.store), frame)

    def add_from(self, path: Path, frame: float) -> None:
        """Add a frame of a stage that was written in the same way."""
        with usd_errors():
            if path not in self._earlier:
                self._earlier[path] = WrittenStage(path)
            self._add(self._earlier[path].prims(frame), frame)

    def _add(self, given: Iterable[Prim], frame: float) -> None:
        if self._frames and frame <= self._frames[1]:
            raise Unfit(f"frame {frame:g} comes after frame {self._frames[1]:g}; frames must rise")
        prims = list(islice(given, _MOST_PRIMS + 1))
        if len(prims) > _MOST_PRIMS:
            raise Unfit(f"its instances would need more than {_MOST_PRIMS:,} prims")
        stored = {(prim.path, name): each for prim in prims for name, each in prim.attributes.items()}
        for key, (declaration, _) in stored.items():
            if key in self._tracks and self._tracks[key].declaration != declaration:
                name = key[1].removeprefix("primvars:")
                raise Unfit(f"'{name}' changes its type or domain at frame {frame:g}, which USD cannot store")
        self._types |= {prim.path: prim.type_name for prim in prims}
        self._filled |= {
            prim.path for prim in prims if prim.type_name != "Points" or len(stored[prim.path, "points"][1])
        }
        self._volumes.note_used(values[0] for (_, name), (_, values) in stored.items() if name == "filePath")
        with usd_errors():
            for key, (declaration, values) in stored.items():
                moves = key[1] in _MOTION and (key[0], "velocities") in stored
                self._advance(self._track(key, declaration, values, frame), values, frame, moves)
            for key in self._tracks.keys() - stored.keys():
                self._advance(self._tracks[key], _absent(key[1]), frame)
            self._frames = (self._frames[0] if self._frames else frame, frame)
            if self._unsaved > _UNSAVED_BYTES:
                self._save()

    def _track(self, key: tuple[str, str], declaration: Declaration, values: Array, frame: float) -> _Track:
        if key not in self._tracks:
            prim = Sdf.CreatePrimInLayer(self._layer, f"{_WORK}/{key[0]}")
            spec = Sdf.AttributeSpec(prim, key[1], Sdf.ValueTypeNames.Find(declaration.type_name))
            if declaration.interpolation:
                spec.SetInfo("interpolation", declaration.interpolation)
            if declaration.element_size > 1:
                spec.SetInfo("elementSize", declaration.element_size)
            start = self._frames[0] if self._frames else frame
            track = self._tracks[key] = _Track(spec.path, declaration, _absent(key[1]), start)
            if key[1] == "orientationsf" and (self._frames or not len(values)):
                # USD falls back on the coarse `orientations` unless the earliest sample of these holds something.
                track.values, track.first_frame = np.array([[0, 0, 0, 1]], np.float32), start - 1
                self._end_value(track, start - 1)
                track.values, track.first_frame = None, start
        return self._tracks[key]

    def _advance(self, track: _Track, values: Array | None, frame: float, is_forced: bool = False) -> None:
        if not is_forced and _same(track.values, values):
            return
        if self._frames:
            self._end_value(track, self._frames[1])
        track.values, track.first_frame = None if values is None else values.copy(), frame

    def _end_value(self, track: _Track, last_frame: float) -> None:
        if self._is_text:
            if not track.sampled:
                self._layer.SetTimeSample(track.path, len(self._spooled), Sdf.ValueBlock())  # marks the place
                self._spooled.append(track)
            self._spool = self._spool or tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
            track.pieces.append((self._spool.seek(0, os.SEEK_END), self._spool.write(_sample_lines(track, last_frame))))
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
                    layer.GetAttributeAtPath(track.path).default = _usd_value(track)
                elif not self._is_text:
                    _set_samples(layer, track, last)
            self._declare_prims(layer)
            layer.defaultPrim = _ROOT[1:]
            layer.customLayerData = {"creator": MARK} | ({NOTE: self.note} if self.note else {})
            layer.startTimeCode, layer.endTimeCode = first, last
            layer.timeCodesPerSecond = layer.framesPerSecond = self._fps
            layer.pseudoRoot.SetInfo("upAxis", self._up)
            layer.pseudoRoot.SetInfo("metersPerUnit", self._unit)
            if self._is_text:
                self._splice(layer.ExportToString(), copy or self._path, last)
            elif not layer.Save():
                raise Unfit("USD could not save it")
        self._volumes.remove_unused()

    def _copy_of_layer(self, path: Path) -> Any:
        if self._is_text:
            layer = Sdf.Layer.CreateAnonymous(".usda")
            layer.TransferContent(self._layer)
            return layer
        self._save()
        shutil.copyfile(self._path, path)
        return Sdf.Layer.FindOrOpen(str(path))

    def _declare_prims(self, layer: Any) -> None:
        types = self._types or {POINTS: "Points"}
        for path, type_name in types.items():
            _declare(Sdf.CreatePrimInLayer(layer, f"{_WORK}/{path}"), type_name)
        tops = [path for path in types if "/" not in path and path in self._filled] or [POINTS]
        tops.sort(key=lambda path: (_ORDER.index(types[path]), len(path), path))
        is_group, edits = len(tops) > 1 or types[tops[0]] not in ("Mesh", "Points"), Sdf.BatchNamespaceEdit()
        if is_group:
            Sdf.CreatePrimInLayer(layer, _ROOT)
        for path in tops:
            edits.Add(f"{_WORK}/{path}", f"{_ROOT}/{path}" if is_group else _ROOT)
        edits.Add(_WORK, Sdf.Path.emptyPath)
        if not layer.Apply(edits):
            raise Unfit("USD could not arrange its prims")
        for path, type_name in types.items() if is_group else ():
            prim = layer.GetPrimAtPath(f"{_ROOT}/{path}")
            if type_name == "PointInstancer":
                Sdf.RelationshipSpec(prim, "prototypes", False).targetPathList.explicitItems = [f"{prim.path}/{MODEL}"]
            elif type_name == "OpenVDBAsset":
                field = Sdf.RelationshipSpec(prim.nameParent, f"field:{prim.name}", False)
                field.targetPathList.explicitItems = [prim.path]
            while prim and (prim := prim.nameParent) and not prim.typeName:
                _declare(prim, "Xform")

    def _splice(self, outline: str, path: Path, last_frame: float) -> None:
        with path.open("wb") as file:
            written = 0
            for marker in _SPOOL_MARK.finditer(outline):
                assert self._spool
                file.write(outline[written : marker.start(1)].encode())
                for start, size in (track := self._spooled[int(marker[2])]).pieces:
                    self._spool.seek(start)
                    file.write(self._spool.read(size))
                file.write(_sample_lines(track, last_frame))
                written = marker.end(1)
            file.write(outline[written:].encode())

    def close(self) -> None:
        """Let go of the layer and the spool, finished or not."""
        self._tracks, self._spooled, self._earlier, self._layer = {}, [], {}, None
        spool, self._spool = self._spool, None
        if spool:
            spool.raw.close()  # type: ignore[attr-defined]


def _absent(name: str) -> Array | None:
    """What an attribute holds at a frame that lacks it. None blocks its value."""
    if name not in _EMPTY_IF_ABSENT:
        return None
    return np.zeros((0, 3), np.float32) if name in _MOTION else np.zeros(0, np.int32)


def _declare(prim: Any, type_name: str) -> None:
    prim.specifier, prim.typeName = Sdf.SpecifierDef, type_name
    for name, value in _SETTINGS.get(type_name, {}).items():
        Sdf.AttributeSpec(prim, name, Sdf.ValueTypeNames.Token, Sdf.VariabilityUniform).default = value
    for attribute in list(prim.attributes):
        if attribute.name in _CUSTOM.get(type_name, ()):
            attribute.custom = True
        elif attribute.name == SHIFT:
            Sdf.AttributeSpec(prim, "xformOpOrder", Sdf.ValueTypeNames.TokenArray, Sdf.VariabilityUniform).default = [
                SHIFT
            ]


def _set_samples(layer: Any, track: _Track, last_frame: float) -> int:
    """Both ends of a held value are sampled, or USD would interpolate across the hold. Returns their bytes."""
    value, frames = _usd_value(track), dict.fromkeys((track.first_frame, last_frame))
    for frame in frames:
        layer.SetTimeSample(track.path, frame, value)
    return 0 if track.values is None else len(frames) * track.values.nbytes


def _sample_lines(track: _Track, last_frame: float) -> bytes:
    """Those samples as text."""
    scratch = Sdf.Layer.CreateAnonymous(".usda")
    Sdf.AttributeSpec(
        Sdf.CreatePrimInLayer(scratch, _ROOT), track.path.name, Sdf.ValueTypeNames.Find(track.declaration.type_name)
    )
    _set_samples(scratch, replace(track, path=Sdf.Path(_ROOT).AppendProperty(track.path.name)), last_frame)
    lines: str = scratch.ExportToString().partition(".timeSamples = {\n")[2]
    return lines[: lines.index("\n    }\n") + 1].encode()


def _same(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    if first.dtype.hasobject:
        return np.array_equal(first, second)
    return np.array_equal(first.reshape(-1).view(np.uint8), second.reshape(-1).view(np.uint8))


def _usd_value(track: _Track) -> Any:
    return Sdf.ValueBlock() if track.values is None else usd_array(track.declaration, track.values)
