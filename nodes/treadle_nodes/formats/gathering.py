"""A USD stage of frames that come in any order, as they do when someone scrubs."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from treadle_nodes.formats.arrays import write_npy
from treadle_nodes.formats.geometry import Array, Attribute, Domain, Geometry, file_errors
from treadle_nodes.formats.staging import staged
from treadle_nodes.formats.usd_write import UsdWriter

_Record = dict[str, tuple[str, Domain]]


class GatheredStage:
    """Frames wait in a temporary folder, each array once. While they rise, the stage is added to and not rebuilt."""

    def __init__(self, path: Path, fps: float, up: str, meters_per_unit: float) -> None:
        self._path, self._settings = path, (fps, up, meters_per_unit)
        self._folder = Path(tempfile.mkdtemp(prefix="treadle-frames-"))
        self._closer = ExitStack()
        weakref.finalize(self, _clear_away, self._closer, self._folder)
        self._records: dict[int, _Record] = {}
        self._latest: tuple[int, Geometry] | None = None  # Of a frame's substeps, only the last is stored.
        self._writer: UsdWriter | None = None
        self._added: list[tuple[int, _Record]] = []
        self._left: tuple[int, ...] | None = None

    def add(self, geometry: Geometry, frame: int) -> None:
        if self._latest and self._latest[0] != frame:
            with file_errors("write", self._path):
                self._store_latest()
        self._latest = frame, geometry

    def finish(self) -> None:
        """Bring the file up to date, or raise `FileError`."""
        with file_errors("write", self._path):
            self._store_latest()
            wanted = sorted(self._records.items())
            if wanted == self._added and self._path.exists() and self._stamp() == self._left:
                return
            writer, added = self._writer, self._added
            self._writer, self._added = None, []  # After a failure, begin again.
            if writer is None or wanted[: len(added)] != added:
                self._closer.close()
                added, work = [], self._folder / f"stage{self._path.suffix.lower()}"
                work.unlink(missing_ok=True)
                writer = UsdWriter(work, *self._settings)
                self._closer.callback(writer.close)
            for frame, record in wanted[len(added) :]:
                writer.add({name: Attribute(self._load(key), domain) for name, (key, domain) in record.items()}, frame)
            with staged(self._path) as draft:
                writer.finish(draft)
            self._writer, self._added, self._left = writer, wanted, self._stamp()

    def _store_latest(self) -> None:
        if self._latest:
            frame, geometry = self._latest
            self._records[frame] = {name: (self._store(values), domain) for name, (values, domain) in geometry.items()}
            self._latest = None

    def _store(self, values: Array) -> str:
        values = np.ascontiguousarray(values)
        digest = hashlib.sha256(repr((values.dtype, values.shape)).encode())
        digest.update(values.reshape(-1).view(np.uint8).data)
        if not (file := self._folder / digest.hexdigest()).exists():
            with (part := self._folder / "part").open("wb") as stream:
                write_npy(stream, values)
            part.rename(file)
        return file.name

    def _load(self, key: str) -> Array:
        values: Array = np.load(self._folder / key, allow_pickle=False)
        return values

    def _stamp(self) -> tuple[int, ...]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def _clear_away(closer: ExitStack, folder: Path) -> None:
    closer.close()
    shutil.rmtree(folder, ignore_errors=True)
