"""The files of a bake that was made in Blender, which plays with no engine. docs/blender.md has the format."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from .child import BridgeError
from .protocol import Array, Message

FORMAT = 1
_MANIFEST = "blender-bake.json"
_DRAFT = ".draft"
_NAMES = {"frames": r"-?\d+\.json", "checkpoints": r"-?\d+\.npz", "arrays": r"[0-9a-f]{64}\.npy"}


class BakeFolder:
    """Each file appears whole, and a frame's record only after its arrays. Every failure is a BridgeError."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def manifest(self) -> Message | None:
        """What it was made from, if it has been begun."""
        if not (self.path / _MANIFEST).is_file():
            return None
        manifest = self._read_json(self.path / _MANIFEST)
        if manifest["format"] != FORMAT:
            raise BridgeError(
                f"The bake has format {manifest['format']}, and this extension reads {FORMAT}; upgrade it"
            )
        return manifest

    def write_manifest(self, manifest: Message) -> None:
        self._write_json(self.path / _MANIFEST, manifest | {"format": FORMAT})

    def check_is_ours(self) -> None:
        with _errors("read", self.path):
            names = os.listdir(self.path) if self.path.exists() else []
        if _MANIFEST not in names and any(not name.startswith(".") for name in names):
            raise BridgeError(f"{self.path} holds other files; choose a new or empty folder")
        if any((self.path / kind).is_symlink() for kind in _NAMES):
            raise BridgeError(f"{self.path} holds a link, and none is followed here")

    def frames(self) -> list[int]:
        return sorted(int(path.stem) for path in self._files("frames"))

    def has_frame(self, frame: int) -> bool:
        return self._frame_path(frame).is_file()

    def record(self, frame: int) -> Message:
        return self._read_json(self._frame_path(frame))

    def write_record(self, frame: int, record: Message) -> None:
        self._write_json(self._frame_path(frame), record)

    def checkpoint_path(self, frame: int) -> str:
        return str(self.path / "checkpoints" / f"{frame:04}.npz")

    def last_checkpoint(self) -> str | None:
        frames = [int(path.stem) for path in self._files("checkpoints")]
        return self.checkpoint_path(max(frames)) if frames else None

    def store(self, values: Array) -> str:
        """Gives the array's name, which is its digest. What frames share is stored once."""
        stream = io.BytesIO()
        np.lib.format.write_array(stream, values, allow_pickle=False)
        digest = hashlib.sha256(stream.getbuffer()).hexdigest()
        if not self.holds(digest):
            self._write(self._array_path(digest), stream.getbuffer())
        return digest

    def holds(self, digest: str) -> bool:
        return file_digest(self._array_path(digest)) == digest

    def load(self, digest: str) -> Array:
        with _errors("read", path := self._array_path(digest)):
            if hashlib.sha256(content := path.read_bytes()).hexdigest() != digest:
                raise ValueError
            values: Array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
            return values

    def keep_only(self, frames: range, arrays: set[str]) -> None:
        doomed = [
            path for kind in ("checkpoints", "frames") for path in self._files(kind) if int(path.stem) not in frames
        ]
        for path in (*doomed, *(path for path in self._files("arrays") if path.stem not in arrays)):
            with _errors("removed", path):
                path.unlink()

    def delete(self) -> None:
        """Other files in the folder stay."""
        if not (self.path / _MANIFEST).is_file():
            return
        self.check_is_ours()
        self.keep_only(range(0), set())
        with _errors("removed", self.path):
            for name in (_DRAFT, _MANIFEST):
                (self.path / name).unlink(missing_ok=True)
        for folder in (*(self.path / kind for kind in _NAMES), self.path):
            with suppress(OSError):
                folder.rmdir()

    def _frame_path(self, frame: int) -> Path:
        return self.path / "frames" / f"{frame:04}.json"

    def _array_path(self, digest: str) -> Path:
        return self.path / "arrays" / f"{digest}.npy"

    def _files(self, kind: str) -> list[Path]:
        return [path for path in (self.path / kind).glob("*") if re.fullmatch(_NAMES[kind], path.name)]

    def _read_json(self, path: Path) -> Message:
        with _errors("read", path):
            content: Message = json.loads(path.read_bytes())
            if not isinstance(content, dict) or content.pop("sha256", None) != _json_digest(content):
                raise ValueError
            return content

    def _write_json(self, path: Path, content: Message) -> None:
        self._write(path, json.dumps(content | {"sha256": _json_digest(content)}).encode())

    def _write(self, path: Path, content: bytes | memoryview) -> None:
        with _errors("written", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := self.path / _DRAFT).unlink(missing_ok=True)
            draft.write_bytes(content)
            draft.replace(path)


def arrays_of(record: Message) -> set[str]:
    return {entry["array"] for piece in record["pieces"].values() for entry in piece["attributes"].values()}


def file_digest(path: Path) -> str:
    """Empty if it cannot be read. It is read again only once it has changed."""
    try:
        status = path.stat()
        return _digest(path, (status.st_mtime_ns, status.st_size, status.st_ino)) if path.is_file() else ""
    except OSError:
        return ""


@lru_cache(maxsize=1 << 16)
def _digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _json_digest(content: Message) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


@contextmanager
def _errors(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BridgeError(f"{path} cannot be {verb}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise BridgeError(f"{path} is damaged; bake again to mend it") from None
