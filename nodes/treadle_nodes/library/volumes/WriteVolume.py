"""Write a volume to a file."""

from treadle_nodes.formats import write_file
from treadle_nodes.library.files import target_for
from treadle_ogn import Bundle, Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    target = target_for(context, inputs.path, "volume", compression=inputs.compression)
    is_named = inputs.name and inputs.volume is not None
    write_file(target, Bundle(volumes={inputs.name: inputs.volume}) if is_named else inputs.volume)
    outputs.file = str(target.path)
