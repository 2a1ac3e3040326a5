"""The Wrangle: its text is a kernel's body, and its ports come from the text."""

from treadle_ogn import Context, Inputs, Outputs
from treadle_ogn.toolkit import run_code


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    run_code(context, inputs.codeStr, "codeStr", inputs, outputs)


def check(inputs: Inputs, context: Context) -> None:
    if not context.node.wires.keys() & {"codeStr", "selection", "over"}:
        run_code(context, inputs.codeStr, "codeStr", inputs)
