"""`treadle import`: the OmniGraph in a USD stage as a graph file."""

from treadle_cli.common.graph_output import save_graph
from treadle_cli.common.messages import report, say
from treadle_nodes.omnigraph import import_scene


def import_graph(scene: str, output: str | None) -> None:
    imported = import_scene(scene, output)
    graph = imported.graph
    assert graph.path
    save_graph(graph, graph.path)
    for note in imported.notes:
        say("warning", note)
    count = len(graph.nodes)
    report(f"wrote {output or graph.path}: {count} node{'s' * (count != 1)}")
    for name, node_type in imported.placeholders.items():
        report(f"placeholder: {name} ({node_type})")
