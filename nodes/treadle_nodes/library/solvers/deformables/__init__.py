"""The core of Cloth, Hair, Soft Body and Deformables, for solvers of your own. The reference is docs/deformables.md."""

from treadle_nodes.library.solvers.deformables.parts import Motion, Part
from treadle_nodes.library.solvers.deformables.solving import solve

__all__ = ["Motion", "Part", "solve"]
