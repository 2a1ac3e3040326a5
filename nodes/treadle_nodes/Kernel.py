"""The Kernel node: its ports and its code are stored in the graph."""

from treadle_ogn import Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import run_code


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    run_code(context, *_code(inputs, context), inputs, outputs)


def check(inputs: Inputs, context: Context) -> None:
    if not context.node.wires.keys() & {"codeProvider", "codeStr", "codeFile"}:
        run_code(context, *_code(inputs, context), inputs)


def _code(inputs: Inputs, context: Context) -> tuple[str, str]:
    """The text, and its name."""
    if inputs.codeProvider == "embedded":
        return inputs.codeStr, "codeStr"
    if inputs.codeProvider != "file":
        raise GraphError(f"expected embedded or file, not {inputs.codeProvider!r}", key="inputs.codeProvider")
    if not inputs.codeFile:
        raise GraphError(
            "no file is given", hint='choose one, or set codeProvider to "embedded"', key="inputs.codeFile"
        )
    return context.read_text(inputs.codeFile), inputs.codeFile
