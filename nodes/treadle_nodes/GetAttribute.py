"""One attribute of a bundle, uncopied."""

from treadle_ogn import Context, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    outputs.domain = inputs.geometry.domain(inputs.name)
    outputs.value = inputs.geometry[inputs.name]
    outputs.count = len(outputs.value)
