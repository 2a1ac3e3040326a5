"""Hair and ropes: rods that bend and twist."""

from treadle_nodes.library.solvers.deformables import solve
from treadle_nodes.library.solvers.deformables.stepping import STEP_KERNELS
from treadle_nodes.library.solvers.deformables.strands import STRAND_KERNELS
from treadle_ogn import Context, Inputs, Outputs

KERNELS = (*STEP_KERNELS, *STRAND_KERNELS)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    solve(inputs, outputs, context, solid=None)
