"""One attribute of a bundle, uncopied."""

from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import realized


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    geometry, name = inputs.geometry, inputs.name
    if name in geometry.volumes and name not in geometry:
        volume = geometry.volumes[name]
        outputs.value, outputs.count, outputs.domain = volume, volume.get_voxel_count(), "whole"
        return
    geometry = realized(geometry, volumes=False)
    outputs.domain = geometry.domain(name)
    outputs.value = tuple(geometry.strings(name)) if geometry.is_string(name) else geometry[name]
    outputs.count = len(outputs.value)
