"""One file of frames that come in any order, as they do when someone scrubs, and over any number of runs."""

from __future__ import annotations

import hashlib
import json
import shutil
import tempfile
import weakref
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from treadle_nodes.formats.bakes import Bake, Record
from treadle_nodes.formats.errors import file_errors
from treadle_nodes.formats.file_format import Animation, Target
from treadle_nodes.formats.registry import format_for
from treadle_nodes.formats.staging import staged
from treadle_nodes.formats.writing import fitted
from treadle_ogn import Bundle
from treadle_ogn.launching.provenance import Provenance


class _Contents(NamedTuple):
    """What a file says of itself."""

    frames: dict[int, str]
    """A digest of each."""
    made_from: dict[str, Any]


class GatheredFrames:
    """Frames wait in a temporary bake. While they rise, an animation that has `save_copy` is added to, not rebuilt.

    The frames that another run left in the file stay, if they were made from the same things.
    """

    def __init__(self, target: Target) -> None:
        self._target, self._path, self._format = target, target.path, format_for(target.path, "write")
        self._store = Bake(Path(tempfile.mkdtemp(prefix="treadle-frames-")))
        self._closer = ExitStack()
        weakref.finalize(self, _clear_away, self._closer, self._store.folder)
        self._records: dict[int, Record] = {}
        self._digests: dict[int, str] = {}
        self._latest: tuple[int, Bundle] | None = None  # Of a frame's substeps, only the last is stored.
        self._animation: Animation | None = None
        self._added: list[tuple[int, str]] = []
        self._stamp: tuple[int, ...] | None = None
        self._on_disk = _Contents({}, {})
        self._is_foreign = False  # Whether another run wrote what is on disk.
        self._kept: _Contents | None = None
        self._kept_path = self._store.folder / f"kept{self._path.suffix.lower()}"

    def add(self, geometry: Bundle, frame: int, target: Target) -> None:
        """`target` is the same as before, but for whom it warns."""
        with file_errors("write", self._path):
            geometry = fitted(geometry, self._format, target)
        if self._latest and self._latest[0] != frame:
            self._store_latest()
        self._latest = frame, geometry

    def finish(self, provenance: Provenance) -> None:
        """Bring the file up to date, or raise `FileError`."""
        with file_errors("write", self._path):
            self._store_latest()
            self._look_at_file()
            if self._digests.items() <= self._on_disk.frames.items():
                return
            self._choose_kept(provenance)
            made_from = provenance.record([self._kept.made_from] if self._kept else [])
            frames = (self._kept.frames if self._kept else {}) | self._digests
            self._write(_Contents(dict(sorted(frames.items())), made_from))

    def _store_latest(self) -> None:
        if self._latest:
            frame, geometry = self._latest
            self._records[frame], self._latest = self._store.store(geometry), None
            content = [self._records[frame], self._target.fps, self._target.up, self._target.meters_per_unit]
            self._digests[frame] = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    def _look_at_file(self) -> None:
        if (stamp := _stamp(self._path)) != self._stamp:
            self._stamp, self._on_disk, self._is_foreign = stamp, _Contents({}, {}), True
            if stamp and self._format.note_of:
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    note = json.loads(self._format.note_of(self._path))
                    frames = {int(frame): str(digest) for frame, digest in note["frames"].items()}
                    self._on_disk = _Contents(frames, dict(note["madeFrom"]))

    def _choose_kept(self, provenance: Provenance) -> None:
        if self._is_foreign and self._holds(self._on_disk, provenance):
            self._forget_animation()  # It may have the last copy open.
            shutil.copyfile(self._path, self._kept_path)
            self._kept = self._on_disk
        elif self._kept and not self._holds(self._kept, provenance):
            self._kept = None

    def _holds(self, contents: _Contents, provenance: Provenance) -> bool:
        """Whether another run's frames belong with these. What a host supplied shows only in the frames themselves."""
        shared = contents.frames.keys() & self._digests.keys()
        agrees = bool(shared) and all(contents.frames[frame] == self._digests[frame] for frame in shared)
        return provenance.matches(contents.made_from) and (agrees or not provenance.is_supplied)

    def _write(self, contents: _Contents) -> None:
        assert self._format.animate
        wanted, work = list(contents.frames.items()), self._store.folder / f"frames{self._path.suffix.lower()}"
        if self._animation is None or wanted[: len(self._added)] != self._added:
            self._forget_animation()
            work.unlink(missing_ok=True)
            self._animation = self._format.animate(replace(self._target, path=work, destination=self._path))
            self._closer.callback(self._animation.close)
        animation: Any = self._animation
        added, self._animation = self._added, None  # After a failure, begin again.
        for frame, _ in wanted[len(added) :]:
            if frame in self._records:
                animation.add(self._store.load(self._records[frame]), frame)
            else:
                animation.add_from(self._kept_path, frame)
        if self._format.note_of:
            animation.note = json.dumps({"frames": contents.frames, "madeFrom": contents.made_from})
        with staged(self._path) as draft:
            if save_copy := getattr(animation, "save_copy", None):
                save_copy(draft)
            else:
                animation.finish()
                self._closer.close()
                shutil.copyfile(work, draft)
        self._animation, self._added = animation if save_copy else None, wanted
        self._stamp, self._on_disk, self._is_foreign = _stamp(self._path), contents, False

    def _forget_animation(self) -> None:
        self._animation, self._added = None, []
        self._closer.close()


def _stamp(path: Path) -> tuple[int, ...] | None:
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _clear_away(closer: ExitStack, folder: Path) -> None:
    closer.close()
    shutil.rmtree(folder, ignore_errors=True)
