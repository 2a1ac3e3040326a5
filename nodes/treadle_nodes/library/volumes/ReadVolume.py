"""Read one grid of a file of volumes."""

import treadle as wp
from treadle_nodes.formats import read_file
from treadle_nodes.library.files import source_for
from treadle_ogn import Context, GraphError, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    source = source_for(context, inputs.path)
    file, grids = source.path, read_file(source, "volume")
    if not grids:
        raise GraphError(f"{file.name} has no grid of numbers", key="inputs.path")
    outputs.names = names = [grid.get_grid_info().name for grid in grids]
    choices = {str(number): grid for number, grid in enumerate(grids)} | dict(
        zip(names[::-1], grids[::-1], strict=True)
    )
    if inputs.grid and inputs.grid not in choices:
        listing = ", ".join(f"{number} ({name!r})" for number, name in enumerate(names))
        raise GraphError(f"{file.name} has no grid {inputs.grid!r}", hint=f"it has {listing}", key="inputs.grid")
    volume = choices[inputs.grid] if inputs.grid else grids[0]
    outputs.volume = volume = (
        volume if volume.device == context.device else wp.Volume(volume.array().to(context.device), copy=False)
    )
    outputs.voxelSize = volume.get_voxel_size()
