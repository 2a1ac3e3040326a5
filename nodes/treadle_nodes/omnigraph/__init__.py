"""Importing the OmniGraph in a USD stage. The reference is docs/omnigraph.md."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from treadle_nodes.formats import usd
from treadle_ogn import Graph

__all__ = ["SCENE_SUFFIXES", "ImportedScene", "import_scene"]

SCENE_SUFFIXES = usd.SUFFIXES


@dataclass(frozen=True)
class ImportedScene:
    """An unsaved graph, the OmniGraph type of each of its placeholders by name, and what else could not be kept."""

    graph: Graph
    placeholders: Mapping[str, str]
    notes: tuple[str, ...]


def import_scene(scene: str | os.PathLike[str], path: str | os.PathLike[str] | None = None) -> ImportedScene:
    """Convert a stage's graphs, or raise a `TreadleError`. Nothing is written, and none of the scene's code runs.

    `path` is where `graph.save()` will write: by default, an unused name beside the scene.
    """
    from treadle_nodes.omnigraph.converting import convert  # USD takes a good part of a second to import

    source = Path(scene).absolute()
    return ImportedScene(*convert(source, _unused_name(source) if path is None else Path(path).absolute()))


def _unused_name(scene: Path) -> Path:
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    return next(path for end in endings if not os.path.lexists(path := scene.parent / f"{scene.stem}{end}.treadle"))
