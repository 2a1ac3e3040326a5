"""Write a volume to a file."""

from treadle_nodes.formats import write_file
from treadle_nodes.library.files import target_for
from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    target = target_for(context, inputs.path, "volume", compression=inputs.compression)
    write_file(target, inputs.volume)
    outputs.file = str(target.path)
