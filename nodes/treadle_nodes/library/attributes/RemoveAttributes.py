"""Drop attributes and volumes by name."""

from treadle_nodes.library.attribute_names import matching
from treadle_ogn import Bundle, Context, Inputs, Outputs
from treadle_ogn.toolkit import Instances, data_names, with_models_changed


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    def trimmed(part: Bundle) -> Bundle:
        names = [*data_names(part), *part.volumes]
        found = set(matching(names, inputs.names))
        gone = set(names) - found if inputs.invert else found
        groups = [Instances(each.model, each.transforms, trimmed(each.attributes)) for each in part.instances]
        volumes = {name: volume for name, volume in part.volumes.items() if name not in gone}
        return part.without(*gone.intersection(data_names(part))).with_components(groups, volumes)

    outputs.geometry = with_models_changed(inputs.geometry, trimmed)
