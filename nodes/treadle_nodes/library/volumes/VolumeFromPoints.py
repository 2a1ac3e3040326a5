"""A density, a distance or an attribute's values from points."""

import numpy as np

from treadle_nodes.library.attribute_names import named
from treadle_nodes.library.surfaces import real_geometry
from treadle_nodes.library.tables import floats
from treadle_nodes.library.volumes.splatting import BUMP_VOLUME, Splats, sized_points
from treadle_nodes.library.volumes.tiles import volume_of
from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import adapt, check_finite, check_least, chosen

BAND = 3.0
REACH = 2.0
"""In widths, and at least in voxels, so that no point falls between them."""


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    check_finite(inputs, "voxelSize", "width", "scale")
    check_least(inputs, width=0, scale=0)
    if (size := inputs.voxelSize) <= 0:
        raise GraphError(f"the voxel size must be above zero, not {size}", key="inputs.voxelSize")
    geometry, matrix = real_geometry(inputs.geometry, context), np.eye(3) * size
    kept, places, widths = sized_points(geometry, inputs.width, context)
    widths = widths * (inputs.scale / size)
    if chosen(inputs, "kind", {"density": False, "distance": True, "attribute": False}):
        splats = Splats(places / size, widths / 2 + BAND)
        outputs.volume = volume_of(
            splats.tiles, splats.distances(BAND) * np.float32(size), np.float32(BAND) * np.float32(size), matrix
        )
        return
    values = np.ones(len(kept))
    if inputs.attribute and geometry.count("point"):
        named(geometry, inputs.attribute, "inputs.attribute")
        values = adapt(geometry, inputs.attribute, "point").numpy()[kept]
        if values.shape[1:] not in ((), (3,)) or geometry.is_string(inputs.attribute):
            raise GraphError(f"'{inputs.attribute}' must hold numbers or 3-vectors", key="inputs.attribute")
    radii = REACH * np.maximum(widths, 1.0)
    splats, heights = Splats(places / size, radii), widths**3 / (BUMP_VOLUME * radii**3)
    fields = [splats.total(heights * column) for column in (values.T if values.ndim == 2 else [values])]
    if inputs.kind == "attribute":
        weights = np.maximum(splats.total(heights), np.float32(1e-30))
        fields = [each / weights for each in fields]
    field = np.stack(fields, axis=-1) if values.ndim == 2 else fields[0]
    outputs.volume = volume_of(splats.tiles, floats(field), np.zeros(values.shape[1:]), matrix)
