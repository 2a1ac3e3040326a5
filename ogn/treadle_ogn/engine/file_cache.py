"""Running a File Cache, whose sources run only for a frame that has no current file.

A file is an `.npz` archive of a flattened bundle, with a record of what that was made from. One that is damaged or of
another format is only made again.
"""

from __future__ import annotations

import json
import math
import zipfile
from pathlib import Path

import numpy as np

import treadle as wp
from treadle.hosting import replacing
from treadle_ogn.base.errors import GraphError, NodeError
from treadle_ogn.base.file_watch import FileStamp
from treadle_ogn.base.text_files import relative_names
from treadle_ogn.engine.failures import node_error
from treadle_ogn.engine.fingerprints import fingerprint
from treadle_ogn.engine.step import Step
from treadle_ogn.engine.time_shift import TimeShiftRun
from treadle_ogn.engine.zones import Values, Work
from treadle_ogn.geometry.bundle import Bundle
from treadle_ogn.geometry.flattening import flatten, unflatten
from treadle_ogn.model.expansion import INPUT_ROLES
from treadle_ogn.model.records import Node, exposed_name, split_address

FORMAT = 1
_RECORD = "treadleFileCache"


class FileCacheRun(TimeShiftRun):
    settings = ("folder",)

    def _wanted_frame(self, settings: Values) -> float:
        return float(math.floor(self._schedule.session.frame))

    def _result(self, step: Step, frame: float, settings: Values) -> Work[Values | NodeError]:
        session, node, context = self._schedule.session, step.node, step.context
        is_supplied = any(x.role in INPUT_ROLES and exposed_name(x) in session.supplies for x in self.needed.values())
        if node.bypass or "geometry" not in node.wires or is_supplied:
            result = yield from self._visit(step, frame)
            context._warnings = ["what a host supplies cannot be recorded, so nothing is kept"] * is_supplied
            return result
        context._warnings = []
        self._schedule._retrying.discard(node.name)
        path = Path(settings["folder"].replace("\\", "/"), f"{node.name}.{int(frame):04}.npz")
        try:
            if (kept := self._load(step, session.file_rules.destination(context._resolve(path)), frame)) is not None:
                return {"geometry": kept}
            result = yield from self._visit(step, frame)
            if not isinstance(result, NodeError):
                context._written = ()
                self._save(step, context.write_path(path, is_ours=_is_cache), frame, result["geometry"])
            return result
        except wp.Cancelled:
            raise
        except (wp.TreadleError, OSError) as error:
            self._schedule._retrying.add(node.name)  # The disk may come free.
            return node_error(node.name, error)

    def _digest(self, node: Node, frame: float, files: list[str]) -> list[object]:
        source, output = split_address(node.wires["geometry"][0])
        return [FORMAT, frame, output, fingerprint([source], self.needed, files, self._schedule.session)]

    def _load(self, step: Step, file: Path, frame: float) -> Bundle | None:
        session = self._schedule.session
        try:
            with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
                record = json.loads(archive[_RECORD].tobytes())
                stamps = {path: FileStamp(path) for path in map(session.folder.joinpath, record["files"])}
                if record["digest"] != self._digest(step.node, frame, record["files"]):
                    return None
                arrays = {name: archive[f"array{at}"] for at, name in enumerate(record["arrays"])}
                geometry = unflatten(record["layout"], arrays)
        except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, GraphError):
            return None
        session.files_read.update(stamps)
        self._watch(step, stamps)
        return geometry

    def _save(self, step: Step, file: Path, frame: float, geometry: Bundle) -> None:
        files = relative_names(step.context._files, self._schedule.session.folder)
        layout, arrays = flatten(geometry)
        record = {
            "digest": self._digest(step.node, frame, files),
            "files": files,
            "layout": layout,
            "arrays": [*arrays],
        }
        members: Values = {_RECORD: np.frombuffer(json.dumps(record).encode(), np.uint8)}
        members |= {f"array{at}": values for at, values in enumerate(arrays.values())}
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft, draft.open("wb") as stream:
            np.savez(stream, **members)


def _is_cache(file: Path) -> bool:
    """By the name of its record, which comes first, so that a file which was cut short counts too."""
    with file.open("rb") as stream:
        head = stream.read(256)
    return not head or _RECORD.encode() in head
