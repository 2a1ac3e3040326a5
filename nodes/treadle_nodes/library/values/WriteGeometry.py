"""Write geometry: a file for each frame, or one USD stage of them all."""

import math

from treadle_nodes.formats import save
from treadle_nodes.formats.geometry import file_errors
from treadle_nodes.formats.values import as_geometry
from treadle_nodes.formats.writing import check_space, gathers_frames
from treadle_nodes.library.files import file_to_write
from treadle_ogn import Context, Inputs, Outputs

USD = (".usdc", ".usda", ".usd")


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    file = file_to_write(context, inputs.path, *USD, ".ply", ".obj", ".npz")
    space = {"up": inputs.up, "meters_per_unit": inputs.metersPerUnit}
    if gathers_frames(inputs.path):
        from treadle_nodes.formats.gathering import GatheredStage  # USD takes a good part of a second to import

        settings = (file, context.fps, inputs.up, inputs.metersPerUnit)
        with file_errors("write", file):
            check_space(**space)
            geometry = as_geometry(inputs.geometry)
            context.gather(settings, lambda: GatheredStage(*settings)).add(geometry, math.ceil(context.frame))
    else:
        timing = {"frame": math.ceil(context.frame), "fps": context.fps} if file.suffix.lower() in USD else {}
        save(file, inputs.geometry, **space, **timing)
    outputs.geometry, outputs.file = inputs.geometry, str(file)
