"""From the text of a node's kernel to the kernel."""

import ast
from typing import Any

import treadle as wp
from treadle import hosting


def load_kernel(code: str, filename: str, trust: bool) -> wp.Kernel:
    """The `compute` kernel that Kernel-node text defines."""
    hint = "write @wp.kernel above def compute(inputs: Inputs, outputs: Outputs):"
    try:
        names = hosting.load_source(code, filename=filename, names={"Inputs": Any, "Outputs": Any}, trust=trust)
    except wp.TrustError as error:
        if error.span and _is_bare_compute(code, error.span.line):
            raise wp.CompileError("compute is not a kernel", error.span, hint) from None
        raise
    kernel = names.get("compute")
    if not isinstance(kernel, wp.Kernel):
        problem = "the code defines no kernel named compute" if kernel is None else "compute is not a kernel"
        raise wp.CompileError(problem, hint=hint)
    return kernel


def _is_bare_compute(code: str, line: int) -> bool:
    """Whether the statement at a line defines compute with no decorator. Trust would not make that a kernel."""
    functions = [each for each in ast.parse(code.removeprefix("\ufeff")).body if isinstance(each, ast.FunctionDef)]
    return any(each.name == "compute" and each.lineno == line and not each.decorator_list for each in functions)
