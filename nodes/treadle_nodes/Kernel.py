"""The Kernel node: its ports and its code are stored in the graph."""

import treadle as wp
from treadle_ogn import Context, GraphError, Inputs, Outputs


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    context.launch(_kernel(inputs, context), inputs, outputs)


def check(inputs: Inputs, context: Context) -> None:
    if not context.node.wires.keys() & {"codeProvider", "codeStr", "codeFile"}:
        context.compile(_kernel(inputs, context), inputs)


def _kernel(inputs: Inputs, context: Context) -> wp.Kernel:
    if inputs.codeProvider == "embedded":
        return context.load_kernel(inputs.codeStr, "codeStr")
    if inputs.codeProvider != "file":
        raise GraphError(f"expected embedded or file, not {inputs.codeProvider!r}", key="inputs.codeProvider")
    if not inputs.codeFile:
        raise GraphError(
            "no file is given", hint='choose one, or set codeProvider to "embedded"', key="inputs.codeFile"
        )
    return context.load_kernel(context.read_text(inputs.codeFile), inputs.codeFile)
