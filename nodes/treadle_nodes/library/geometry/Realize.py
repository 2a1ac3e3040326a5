"""Real copies in place of instances."""

from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import check_geometry, realized


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_geometry(inputs.geometry, "inputs.geometry")
    outputs.geometry = realized(inputs.geometry)
