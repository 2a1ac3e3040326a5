"""Write one frame of geometry."""

import math

from treadle_nodes.formats import save
from treadle_nodes.library.files import file_to_write
from treadle_ogn import Context, Inputs, Outputs

USD = (".usdc", ".usda", ".usd")


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    file = file_to_write(context, inputs.path, *USD, ".ply", ".obj", ".npz")
    is_timed = file.suffix.lower() in USD and "#" in inputs.path
    timing = {"frame": math.ceil(context.frame), "fps": context.fps} if is_timed else {}
    save(file, inputs.geometry, up=inputs.up, meters_per_unit=inputs.metersPerUnit, **timing)
    outputs.geometry, outputs.file = inputs.geometry, str(file)
