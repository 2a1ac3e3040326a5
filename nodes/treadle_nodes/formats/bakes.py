"""A bake's folder: a manifest, a small record for each frame, and arrays named by their content.

The format is described in docs/bakes.md. Every file appears whole, and a record only after its arrays.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

import treadle as wp
from treadle_nodes.formats.arrays import write_array
from treadle_nodes.formats.errors import Unfit, file_errors
from treadle_nodes.formats.staging import write_bytes
from treadle_nodes.formats.values import as_geometry
from treadle_ogn import Bundle, GraphError
from treadle_ogn.geometry.arrays import Array
from treadle_ogn.geometry.flattening import is_plain, stored_array
from treadle_ogn.toolkit import flatten, unflatten

FORMAT = 2
"""The newest. A bake says the oldest that holds its frames."""
MANIFEST = "bake.json"
STAGE = "geometry.usdc"

Record = dict[str, Any]
"""A frame's geometry, as its file describes it."""

_DIGEST = re.compile(r"[0-9a-f]{64}")
_MEND = "run 'treadle bake' again to mend it"
# Frames share what did not change, such as topology, for as long as a wire holds it.
_loaded: WeakValueDictionary[tuple[object, ...], wp.array] = WeakValueDictionary()


@dataclass(frozen=True)
class Manifest:
    """What a bake holds, and what it was made from."""

    start: int
    end: int
    fps: float
    output: str
    device: str
    fingerprint: str
    inputs: dict[str, str]
    up: str = "Y"
    meters_per_unit: float = 1.0
    format: int = 1


class Bake:
    """The files in a bake's folder. Every failure is a `FileError`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest_path, self.stage_path = folder / MANIFEST, folder / STAGE

    def frame_path(self, frame: int) -> Path:
        return self.folder / "frames" / f"{frame:04}.json"

    def checkpoint_path(self, frame: int) -> Path:
        return self.folder / "checkpoints" / f"{frame:04}.npz"

    def frames(self) -> list[int]:
        return _numbers(self.folder / "frames", ".json")

    def checkpoints(self) -> list[int]:
        return _numbers(self.folder / "checkpoints", ".npz")

    def read_manifest(self) -> Manifest:
        with _reading(self.manifest_path, "it is damaged, or not a bake's manifest"):
            saved = json.loads(_content(self.manifest_path))
            if saved["format"] not in range(1, FORMAT + 1):
                raise Unfit(f"it has format {saved['format']!r:.20}, but this Treadle reads {FORMAT}; upgrade Treadle")
            manifest = Manifest(
                start=int(saved["start"]),
                end=int(saved["end"]),
                fps=float(saved["fps"]),
                output=str(saved["output"]),
                device=str(saved["device"]),
                fingerprint=str(saved["fingerprint"]),
                inputs={name: str(digest) for name, digest in saved["inputs"].items()},
                up=saved.get("up", Manifest.up),
                meters_per_unit=float(saved.get("meters_per_unit", Manifest.meters_per_unit)),
                format=int(saved["format"]),
            )
            if manifest.end < manifest.start or not 0 < manifest.fps < math.inf:
                raise ValueError
            if manifest.up not in ("Y", "Z") or not 0 < manifest.meters_per_unit < math.inf:
                raise ValueError
            return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.manifest_path, {"format": manifest.format, **asdict(manifest)})

    def read_record(self, frame: int) -> Record:
        with _reading(self.frame_path(frame), f"it is damaged; {_MEND}"):
            record: Record = json.loads(_content(self.frame_path(frame)))
            number, digest = record.pop("frame"), record.pop("sha256")
            if number != frame or digest != _record_digest(record):
                raise ValueError
            if not all(map(_DIGEST.fullmatch, array_digests(record))):
                raise ValueError
            return record

    def write_record(self, frame: int, record: Record) -> None:
        write_json(self.frame_path(frame), {"frame": frame, "sha256": _record_digest(record), **record})

    def store(self, value: object) -> Record:
        """Write those arrays of some geometry that are not here yet. Several processes may do so at once."""
        with file_errors("write", self.folder):
            record, arrays = flatten(as_geometry(value))
        for holder, key, _ in _array_places(record):
            holder[key] = self._store(arrays[holder[key]])
        for entry in _attribute_entries(record):
            entry["element"] = len(entry["element"])
        return record

    def load(self, record: Record) -> Bundle:
        with _reading(self.folder, f"a frame's attributes do not fit together; {_MEND}"):
            layout, arrays = deepcopy(record), {}
            for number, (holder, key, form) in enumerate(_array_places(layout)):
                wanted = (self.array_path(holder[key]), *form)
                if (array := _loaded.get(wanted)) is None:
                    array = _loaded[wanted] = _load_array(*wanted)
                holder[key], arrays[str(number)] = str(number), array
            return unflatten(layout, arrays)

    def array_path(self, digest: str) -> Path:
        return self.folder / "arrays" / f"{digest}.npy"

    def array_paths(self, record: Record) -> list[Path]:
        return list(map(self.array_path, array_digests(record)))

    def arrays(self) -> set[str]:
        return {path.stem for path in self.folder.glob("arrays/*.npy") if _DIGEST.fullmatch(path.stem)}

    def files(self) -> list[Path]:
        """All that it holds but the manifest, each before those that it needs."""
        numbered = [*map(self.checkpoint_path, self.checkpoints()), *map(self.frame_path, self.frames())]
        return [self.stage_path, *numbered, *map(self.array_path, self.arrays())]

    def holds(self, digest: str) -> bool:
        """Whether an array is here, and undamaged."""
        try:
            return hashlib.sha256(_content(self.array_path(digest))).hexdigest() == digest
        except (OSError, Unfit):
            return False

    def _store(self, values: Array) -> str:
        stream = io.BytesIO()
        write_array(stream, np.ascontiguousarray(values))
        digest = hashlib.sha256(stream.getbuffer()).hexdigest()
        if not self.array_path(digest).is_file():
            write_bytes(self.array_path(digest), stream.getbuffer())
        return digest


def array_digests(record: Record) -> list[str]:
    return [holder[key] for holder, key, _ in _array_places(record)]


def format_needed(record: Record) -> int:
    return 1 if is_plain(record) else 2


def _attribute_entries(record: Record) -> Iterator[dict[str, Any]]:
    for bundle in (record, *record.get("models", ())):
        for holder in (bundle, *bundle.get("instances", ())):
            yield from holder["attributes"]


def _array_places(record: Record) -> Iterator[tuple[dict[str, Any], str, tuple[int, bool]]]:
    """Each table and key that names an array, with the axes of its element and whether that is a quaternion."""
    yield from ((entry, "array", (entry["element"], entry["quaternion"])) for entry in _attribute_entries(record))
    for bundle in (record, *record.get("models", ())):
        yield from ((group, "transforms", (2, False)) for group in bundle.get("instances", ()))
        yield from ((bundle["volumes"], name, (0, False)) for name in bundle.get("volumes", ()))


def write_json(path: Path, content: object) -> None:
    write_bytes(path, json.dumps(content, indent=1).encode() + b"\n")


def _load_array(path: Path, element_axes: int, is_quaternion: bool) -> wp.array:
    with _reading(path, f"it is damaged; {_MEND}"):
        content = _content(path)
        if hashlib.sha256(content).hexdigest() != path.stem:
            raise ValueError
        values = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
        return stored_array(values, values.shape[values.ndim - element_axes :], is_quaternion)


def _record_digest(record: Record) -> str:
    signed = record["attributes"] if record.keys() == {"attributes"} else record
    return hashlib.sha256(json.dumps(signed, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _content(path: Path) -> bytes:
    if not stat.S_ISREG(path.stat().st_mode):  # a pipe or a device might never end
        raise Unfit("it is not a regular file")
    return path.read_bytes()


def _numbers(folder: Path, suffix: str) -> list[int]:
    stems = [path.stem for path in folder.glob(f"*{suffix}") if re.fullmatch(r"-?[0-9]+", path.stem)]
    return sorted(int(stem) for stem in stems if stem == f"{int(stem):04}")


@contextmanager
def _reading(path: Path, cause: str) -> Iterator[None]:
    with file_errors("read", path):
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, GraphError):
            raise Unfit(cause) from None
