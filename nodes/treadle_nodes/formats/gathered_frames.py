"""One file of frames that come in any order, as they do when someone scrubs."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from treadle_nodes.formats.bakes import Bake, Record
from treadle_nodes.formats.errors import file_errors
from treadle_nodes.formats.file_format import Animation, Target
from treadle_nodes.formats.registry import format_for
from treadle_nodes.formats.staging import staged
from treadle_nodes.formats.writing import fitted
from treadle_ogn import Bundle


class GatheredFrames:
    """Frames wait in a temporary bake. While they rise, an animation that has `save_copy` is added to, not rebuilt."""

    def __init__(self, target: Target) -> None:
        self._target, self._path, self._format = target, target.path, format_for(target.path, "write")
        self._store = Bake(Path(tempfile.mkdtemp(prefix="treadle-frames-")))
        self._closer = ExitStack()
        weakref.finalize(self, _clear_away, self._closer, self._store.folder)
        self._records: dict[int, Record] = {}
        self._latest: tuple[int, Bundle] | None = None  # Of a frame's substeps, only the last is stored.
        self._animation: Animation | None = None
        self._added: list[tuple[int, Record]] = []
        self._left: tuple[int, ...] | None = None

    def add(self, geometry: Bundle, frame: int, target: Target) -> None:
        """`target` is the same as before, but for whom it warns."""
        with file_errors("write", self._path):
            geometry = fitted(geometry, self._format, target)
        if self._latest and self._latest[0] != frame:
            self._store_latest()
        self._latest = frame, geometry

    def finish(self) -> None:
        """Bring the file up to date, or raise `FileError`."""
        assert self._format.animate
        with file_errors("write", self._path):
            self._store_latest()
            wanted = sorted(self._records.items())
            if wanted == self._added and self._path.exists() and self._stamp() == self._left:
                return
            animation, added = self._animation, self._added
            self._animation, self._added = None, []  # After a failure, begin again.
            work = self._store.folder / f"frames{self._path.suffix.lower()}"
            if animation is None or wanted[: len(added)] != added:
                self._closer.close()
                work.unlink(missing_ok=True)
                animation, added = self._format.animate(replace(self._target, path=work)), []
                self._closer.callback(animation.close)
            for frame, record in wanted[len(added) :]:
                animation.add(self._store.load(record), frame)
            with staged(self._path) as draft:
                if save_copy := getattr(animation, "save_copy", None):
                    save_copy(draft)
                else:
                    animation.finish()
                    self._closer.close()
                    shutil.copyfile(work, draft)
            self._animation, self._added, self._left = animation if save_copy else None, wanted, self._stamp()

    def _store_latest(self) -> None:
        if self._latest:
            frame, geometry = self._latest
            self._records[frame], self._latest = self._store.store(geometry), None

    def _stamp(self) -> tuple[int, ...]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def _clear_away(closer: ExitStack, folder: Path) -> None:
    closer.close()
    shutil.rmtree(folder, ignore_errors=True)
