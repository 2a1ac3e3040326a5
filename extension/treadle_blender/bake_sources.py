"""What a bake was made from, and whether that is still so: the graph, its settings, its files and the scene."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .attribute_types import Origin
from .bake_folder import BakeFolder, file_digest
from .protocol import Attribute, Message, Sample

Samples = tuple[dict[str, Any], dict[str, Sample]]


class Host(NamedTuple):
    """A result's scene, for the length of one call, since undo frees Blender's data."""

    request: Callable[[], Message]
    """What an engine would be asked now, but for the frame."""
    sample: Callable[[int], Samples]
    adopt: Callable[[Message], None]
    """Takes in a graph's interface."""
    origins: Callable[[], dict[str, Origin]]


def settings_of(request: Message) -> Message:
    start, _, rate = request["timeline"]
    kept = {name: request[name] for name in ("values", "output", "up", "unit")}
    return kept | {"start": start, "fps": rate, "sampled": sorted(request["sampled"])}


def graph_digest(request: Message) -> str:
    """Of its text, whatever its line ends; or its name, for an example."""
    try:
        text = request["text"] or Path(request["graph"]).read_text("utf-8", "replace")
    except OSError:
        text = request["graph"]
    return hashlib.sha256(text.encode()).hexdigest()


def file_digests(folder: BakeFolder, paths: list[str]) -> dict[str, str]:
    """By the path from the bake, so that a project can move."""
    return {_path_from(folder.path, path): file_digest(Path(path)) for path in paths}


def changed_file(folder: BakeFolder, manifest: Message) -> str | None:
    paths = {Path(os.path.normpath(folder.path / name)): digest for name, digest in manifest["files"].items()}
    return next((path.name for path, digest in paths.items() if file_digest(path) != digest), None)


class SceneDigests:
    """Digests of the scene at a frame, which are the same in every session."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[Attribute, str]] = {}

    def sample(self, host: Host, frame: int) -> tuple[Samples, str]:
        values, objects = host.sample(frame)
        objects = {name: _without_streams(each) for name, each in objects.items()}
        known, self._known = self._known, {}
        for name, sample in objects.items():
            for key, attribute in sample.geometry.items():
                if not (key == "normals" and sample.normals):  # They follow the points, and may be withheld.
                    old = known.get((name, key))
                    self._known[name, key] = old if old and old[0] is attribute else (attribute, _digest(attribute))
        arrays = sorted((label, digest) for label, (_, digest) in self._known.items())
        text = json.dumps(
            [values, {name: each.matrix.tolist() for name, each in objects.items()}, arrays], sort_keys=True
        )
        return (values, objects), hashlib.sha256(text.encode()).hexdigest()

    def match(self, host: Host, record: Message) -> bool:
        """Whether the scene is as it was at each frame that was read to make this one."""
        return all(self.sample(host, int(frame))[1] == digest for frame, digest in record["scene"].items())


class Audit:
    """Finds out, a little at a time, whether a bake is outdated. An edit that is undone leaves it current again."""

    def __init__(self) -> None:
        self.frames = range(0)
        self.outdated = ""
        """Why, if it is."""
        self._subject: Any = None
        self._unchecked: Iterator[int] | None = None
        self._digests = SceneDigests()

    @property
    def busy(self) -> bool:
        return self._unchecked is not None

    def advance(self, folder: BakeFolder, host: Host, frame: int, seconds: float) -> None:
        deadline, request = time.monotonic() + seconds, host.request()
        manifest, frames = folder.manifest(), folder.frames()
        self.frames = range(frames[0], frames[-1] + 1) if frames else range(0)
        reason = _changed_source(folder, manifest, request) if manifest else ""
        if (subject := (folder.path, manifest, frames, request["sampled"], reason)) != self._subject:
            self._subject, self.outdated = subject, reason or (self.outdated if manifest else "")
            # An edit most likely shows at the frame where it was made.
            self._unchecked = None if reason else iter(sorted(frames, key=lambda each: each != frame))
        for each in self._unchecked or ():
            if not self._digests.match(host, folder.record(each)):
                self.outdated, self._unchecked = f"the scene has changed at frame {each}", None
                return
            if time.monotonic() > deadline:
                return
        if self._unchecked:
            self.outdated, self._unchecked = "", None


def _changed_source(folder: BakeFolder, manifest: Message, request: Message) -> str:
    if manifest["graph"] != graph_digest(request):
        return "the graph has changed"
    if manifest["settings"] != settings_of(request):
        return "a setting has changed"
    return f"{name} has changed" if (name := changed_file(folder, manifest)) else ""


def _without_streams(sample: Sample) -> Sample:
    geometry = dict(sample.geometry)
    for name, stream in sample.streams.items():
        geometry[name] = Attribute("point", np.empty((stream.length, 3), np.float32))
        stream.fill(geometry[name].values)
    return sample._replace(geometry=geometry, streams={})


def _digest(attribute: Attribute) -> str:
    return attribute.domain + hashlib.sha256(np.ascontiguousarray(attribute.values).data).hexdigest()


def _path_from(folder: Path, path: str) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # It is on another drive.
        return path
