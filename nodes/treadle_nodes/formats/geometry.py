"""Names that the node library shares with the formats."""

from treadle_nodes.formats.columns import first_true, run_holding
from treadle_ogn.geometry.arrays import Array

__all__ = ["TOPOLOGY", "Array", "first_true", "run_holding"]

TOPOLOGY = ("faceVertexCounts", "faceVertexIndices")
