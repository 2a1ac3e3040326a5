"""From the text of a node's kernel to the kernel."""

import ast
from collections.abc import Mapping
from typing import Any

import treadle as wp
from treadle import hosting


def load_kernel(code: str, filename: str, trust: bool) -> wp.Kernel:
    """The `compute` kernel that Kernel-node text defines."""
    return compute_kernel(hosting.source_file(code, filename), {}, trust)


def compute_kernel(file: hosting.SourceFile, given: Mapping[str, Any], trust: bool) -> wp.Kernel:
    hint = "write @wp.kernel above def compute(inputs: Inputs, outputs: Outputs):"
    try:
        names = hosting.load_file(file, {"Inputs": Any, "Outputs": Any, **given}, trust)
    except wp.TrustError as error:
        if error.span and _is_bare_compute(file, error.span.line):
            raise wp.CompileError("compute is not a kernel", error.span, hint) from None
        raise
    kernel = names.get("compute")
    if not isinstance(kernel, wp.Kernel):
        problem = "the code defines no kernel named compute" if kernel is None else "compute is not a kernel"
        raise wp.CompileError(problem, hint=hint)
    return kernel


def _is_bare_compute(file: hosting.SourceFile, line: int) -> bool:
    """Whether the statement at a line defines compute with no decorator. Trust would not make that a kernel."""
    functions = [each for each in file.tree.body if isinstance(each, ast.FunctionDef)]
    return any(each.name == "compute" and each.lineno == line and not each.decorator_list for each in functions)
