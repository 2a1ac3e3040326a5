"""Another name for an attribute or a volume."""

from treadle_nodes.library.attribute_names import named, new_name
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import STRUCTURE, Instances, with_models_changed


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    old, new, holders = inputs.name, new_name(inputs.newName, "inputs.newName"), []
    if (old == "points" or old in STRUCTURE) and not inputs.keep:
        raise GraphError(f"the geometry needs its '{old}'", hint="turn on keep, to copy it", key="inputs.name")
    gone = () if inputs.keep or old == new else (old,)

    def renamed(part: Bundle) -> Bundle:
        if old in part:
            holders.append(part)
            part = part.without(new, *gone).with_attribute(new, part.attribute(old), part.domain(old))
        if old in part.volumes:
            holders.append(part)
            others = {name: volume for name, volume in part.volumes.items() if name not in gone}
            part = part.with_components(volumes=others | {new: part.volumes[old]})
        return part.with_components(Instances(x.model, x.transforms, renamed(x.attributes)) for x in part.instances)

    outputs.geometry = with_models_changed(inputs.geometry, renamed)
    if inputs.geometry and not holders:
        named(inputs.geometry, old, "inputs.name")
