"""From a stage to a graph."""

from pathlib import Path

from treadle_ogn import Graph, GraphError


def convert(scene: Path, path: Path) -> tuple[Graph, dict[str, str], tuple[str, ...]]:
    raise GraphError("OmniGraph scenes cannot be converted yet", file=scene)
