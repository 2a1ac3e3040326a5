"""Node definitions, the graph model, graph files and the engine. The reference is docs/graph-api.md."""

from treadle_ogn.bundle import Bundle
from treadle_ogn.context import Context, Inputs, Outputs
from treadle_ogn.definitions import NodeType, Port, load_definition
from treadle_ogn.engine import Engine, NodeStatus
from treadle_ogn.errors import FileChangedError, GraphError, NodeError
from treadle_ogn.fitting.gradient import Gradient
from treadle_ogn.fitting.optimising import FitStep, fit
from treadle_ogn.graph import Graph
from treadle_ogn.model import Change, Comment, Keyframe, Node, Timeline
from treadle_ogn.port_types import PortType
from treadle_ogn.profiling import NodeProfile
from treadle_ogn.publishing import editable_code, make_editable, publish
from treadle_ogn.registry import Registry
from treadle_ogn.subgraphs import exposed, make_subgraph, open_subgraph, store_subgraph
from treadle_ogn.verifying import check_definition, run_definition_tests
from treadle_ogn.zone_layout import Zone

__all__ = [
    "Bundle",
    "Change",
    "Comment",
    "Context",
    "Engine",
    "FileChangedError",
    "FitStep",
    "Gradient",
    "Graph",
    "GraphError",
    "Inputs",
    "Keyframe",
    "Node",
    "NodeError",
    "NodeProfile",
    "NodeStatus",
    "NodeType",
    "Outputs",
    "Port",
    "PortType",
    "Registry",
    "Timeline",
    "Zone",
    "check_definition",
    "editable_code",
    "exposed",
    "fit",
    "load_definition",
    "make_editable",
    "make_subgraph",
    "open_subgraph",
    "publish",
    "run_definition_tests",
    "store_subgraph",
]
