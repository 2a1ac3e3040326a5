"""Read one grid of a NanoVDB file."""

import treadle as wp
from treadle_nodes.formats.geometry import Unfit, file_errors
from treadle_nodes.library.files import file_to_read
from treadle_ogn import Context, GraphError, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    file = file_to_read(context, inputs.path)
    with file_errors("read", file):
        try:
            grids = [wp.Volume.load_from_nvdb(file, context.device)]
            while (following := grids[-1].load_next_grid()) is not None:
                grids.append(following)
        except wp.GeometryError as error:
            raise Unfit(str(error)) from None
    outputs.names = names = [grid.get_grid_info().name for grid in grids]
    choices = {str(number): grid for number, grid in enumerate(grids)} | dict(
        zip(names[::-1], grids[::-1], strict=True)
    )
    if inputs.grid and inputs.grid not in choices:
        listing = ", ".join(f"{number} ({name!r})" for number, name in enumerate(names))
        raise GraphError(f"{file.name} has no grid {inputs.grid!r}", hint=f"it has {listing}", key="inputs.grid")
    outputs.volume = volume = choices[inputs.grid] if inputs.grid else grids[0]
    outputs.voxelSize = volume.get_voxel_size()
