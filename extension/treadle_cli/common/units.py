"""Which way is up in a graph's results, and how long their unit is. Coordinates are never changed to suit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from treadle import TreadleError
from treadle_cli.common.arguments import UsageError
from treadle_cli.common.messages import say
from treadle_nodes.formats.bakes import MANIFEST, STAGE, Bake
from treadle_nodes.omnigraph import SCENE_SUFFIXES
from treadle_ogn import Bundle, Graph, Node, open_subgraph
from treadle_ogn.hosting import numbered
from treadle_ogn.toolkit import to_graph_space, transformed


@dataclass(frozen=True)
class Space:
    up: str = "Y"
    meters_per_unit: float = 1.0

    def picture(self, geometry: Bundle, bounds: Sequence[Sequence[float]] | None) -> Any:
        """The geometry drawn upright."""
        from treadle_ui import render_geometry

        if self.up == "Z":
            geometry = transformed(geometry, turn := to_graph_space("Z", 1.0))
            bounds = bounds and np.sort(np.array(bounds) @ turn[:3, :3].T, axis=0).tolist()
        return render_geometry(geometry, bounds=bounds)


def space_of(graph: Graph, up: str | None, meters_per_unit: float | None) -> Space:
    """What the flags give, or else what the graph's USD stages agree on."""
    if meters_per_unit is not None and not math.isfinite(meters_per_unit):
        raise UsageError(f"--meters-per-unit {meters_per_unit}: expected a length in metres, such as 0.01")
    stages = list(_declarations(graph))
    axes, units = ({each[index] for each in stages} - {None} for index in range(2))
    return Space(
        up or _agreed(axes, Space.up, "--up"),
        meters_per_unit or _agreed(units, Space.meters_per_unit, "--meters-per-unit"),
    )


def _agreed(found: set[Any], usual: Any, flag: str) -> Any:
    if len(found) > 1:
        choices = " and ".join(sorted(map(str, found)))
        say("warning", f"the graph's USD files differ, with {choices}; its results take {usual} unless you give {flag}")
    return next(iter(found)) if len(found) == 1 else usual


def _declarations(graph: Graph) -> Iterator[tuple[str | None, float | None]]:
    """The up axis and the unit of each stage or bake that the graph reads as it is. Evaluating reports faults."""
    for name, node in graph.nodes.items():
        with suppress(TreadleError):
            if node.type == "treadle.Subgraph":
                yield from _declarations(open_subgraph(graph, name))
            elif _reads_unconverted(node) and "path" not in node.wires and (stored := node.values.get("path")):
                path = graph.folder / numbered(stored.replace("\\", "/"), graph.timeline.start)
                if node.type == "treadle.ReadBake":
                    manifest = Bake(path.parent if path.name in (MANIFEST, STAGE) else path).read_manifest()
                    yield manifest.up, manifest.meters_per_unit
                elif path.suffix.lower() in SCENE_SUFFIXES:
                    from treadle_nodes.formats.usd_read import declared_space
                    from treadle_nodes.omnigraph.stages import with_stage  # USD is slow to import.

                    # A stage that is watched stays open, for the node that reads it next.
                    yield with_stage(path.absolute(), lambda stage, _: declared_space(stage), watch=lambda file: None)


def _reads_unconverted(node: Node) -> bool:
    keys = node.inputs["path"].metadata if "path" in node.inputs else {}
    is_scene = node.type == "treadle.ReadBake" or (
        keys.get("fileKind") in ("geometry", "stage") and not keys.get("written")
    )
    return is_scene and not node.values.get("convert", True)
