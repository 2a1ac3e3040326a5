"""What a file of many frames is made from, so that a later run can tell whether the frames in it still hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from treadle_ogn.base.file_watch import FileStamp, file_digest
from treadle_ogn.base.text_files import relative_names


class Provenance:
    """One version of all that is upstream of a node. A host's supplies cannot be recorded, so may differ unseen."""

    def __init__(self, fingerprint: str, folder: Path) -> None:
        self.is_supplied = False
        self._fingerprint, self._folder = fingerprint, folder
        self._files: set[Path] = set()
        self._digests: dict[str, tuple[FileStamp, str]] = {}

    def note_files(self, files: Iterable[Path]) -> None:
        self._files.update(files)

    def record(self, earlier: Iterable[Mapping[str, Any]] = ()) -> dict[str, Any]:
        """What to store as JSON. `earlier` has the records of other runs whose frames stay."""
        files = {name: digest for each in earlier for name, digest in each["files"].items()}
        files |= {name: self._digest(name) for name in relative_names(self._files, self._folder)}
        return {"graph": self._fingerprint, "files": files}

    def matches(self, record: Mapping[str, Any]) -> bool:
        """Whether a record is of these nodes, and of files that have not changed since."""
        files = record.get("files")
        if record.get("graph") != self._fingerprint or not isinstance(files, dict):
            return False
        return all(self._digest(name) == digest for name, digest in files.items())

    def _digest(self, name: str) -> str:
        if name not in self._digests or self._digests[name][0].changed():
            self._digests[name] = FileStamp(self._folder / name), file_digest(self._folder / name)
        return self._digests[name][1]
