"""Soft bodies: closed meshes that a lattice carries."""

from treadle_nodes.library.solvers.deformables import solve
from treadle_nodes.library.solvers.deformables.solids import SOLID_KERNELS
from treadle_nodes.library.solvers.deformables.stepping import STEP_KERNELS
from treadle_ogn import Context, Inputs, Outputs

KERNELS = (*STEP_KERNELS, *SOLID_KERNELS)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    solve(inputs, outputs, context, solid="", roots="free")
