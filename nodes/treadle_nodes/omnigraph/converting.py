"""From a stage to a graph."""

from __future__ import annotations

import os
from pathlib import Path

from treadle_nodes.formats import usd
from treadle_nodes.omnigraph import graph_nodes, warp_nodes
from treadle_nodes.omnigraph.building import Builder, identifier
from treadle_nodes.omnigraph.scene import read_scene
from treadle_nodes.omnigraph.stages import with_stage
from treadle_nodes.omnigraph.translation import Translation
from treadle_ogn import Graph, GraphError

_COMMENT_WIDTH = 720.0
_MOST_COMMENT_LINES = 40


def convert(file: Path, path: Path) -> tuple[Graph, dict[str, str], tuple[str, ...]]:
    """The graph, its placeholders and the notes."""
    if {os.path.splitext(each)[1].lower() for each in (path, os.path.realpath(path))} & set(usd.SUFFIXES):
        raise GraphError("a graph cannot take the place of a USD file", hint="end its name in .treadle", file=path)
    scene = with_stage(file, lambda stage, problems: read_scene(file, stage, problems), verb="import")
    builder = Builder(scene, path)
    start, end = scene.frames or (None, None)
    builder.graph.set_timeline(start=start, end=end, fps=scene.fps)
    for node in scene.nodes.values():
        it = Translation(builder, node)
        (warp_nodes.CONVERTERS.get(node.type) or graph_nodes.converter_for(node) or _unknown)(it)
        if unused := it.unused():
            it.note(f"nothing here stands for {', '.join(unused)}")
    graph = builder.finish()
    notes = tuple(dict.fromkeys(builder.notes))
    _add_comment(
        graph, file, [f"{name}: a placeholder for {kind}." for name, kind in builder.placeholders.items()], notes
    )
    return graph, builder.placeholders, notes


def _unknown(it: Translation) -> None:
    """A type that is installed under the same name takes the same ports. Any other leaves a placeholder."""
    node, builder = it.node, it.builder
    if node.type in builder.graph.registry:
        it.add(node.type)
        it.provide_own(*builder.graph.node(node.name).outputs)
    else:
        builder.add_placeholder(node)
    ports: dict[str, object] = {}
    for name in node.inputs:
        ports[identifier(name, ports)] = it.take(name)
    builder.feed(node.name, ports)


def _add_comment(graph: Graph, file: Path, placeholders: list[str], notes: tuple[str, ...]) -> None:
    """Keep what was lost in the graph itself, above its nodes."""
    if lines := [*placeholders, *notes]:
        if len(lines) > _MOST_COMMENT_LINES:
            lines[_MOST_COMMENT_LINES:] = [f"There are {len(lines) - _MOST_COMMENT_LINES} more."]
        positions = [node.position for node in graph.nodes.values() if node.position] or [(0.0, 0.0)]
        left, top = map(min, zip(*positions, strict=True))
        height = 60.0 + 20.0 * sum(1 + len(line) // 90 for line in lines)
        text = "\n".join([f"Imported from {file.name}", *lines]).encode(errors="replace").decode()
        graph.add_comment(text, position=(left, top - height - 40.0), size=(_COMMENT_WIDTH, height))
