"""From a node type to the functions that run and check it."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import treadle as wp
from treadle_ogn.base.errors import GraphError
from treadle_ogn.definitions.node_types import NodeType
from treadle_ogn.definitions.registry import load_module
from treadle_ogn.launching.context import Context
from treadle_ogn.launching.kernel_copies import CopyRun, copied_kernels
from treadle_ogn.launching.placement import memory_type
from treadle_ogn.launching.wrangling.running import run_code
from treadle_ogn.model.expansion import FAILURE
from treadle_ogn.model.records import VISITING_ROLES, ZONE_ENDS, Node
from treadle_ogn.values.expressions import CLOCK, parse_expression


class Runner(NamedTuple):
    compute: Callable[[Any, Any, Context], None]
    check: Callable[[Any, Context], None] | None
    memory_type: str = "any"
    gradient: Callable[[Any, dict[str, Any], Context], Any] | None = None
    only_launches: bool = False
    is_differentiable: bool = False


@lru_cache(maxsize=1024)
def runner_for(node_type: NodeType) -> Runner:
    """Load a type's code. A published Kernel node's is only parsed, as is a kernel module that no registry scanned."""
    if node_type.role in ZONE_ENDS:
        return Runner(_refuse_end, None)
    if node_type.role in ("results", "subgraph", *VISITING_ROLES, *ZONE_ENDS.values()):
        return Runner(_pass_results, lambda inputs, context: _pass_results(inputs, SimpleNamespace(), context))
    if node_type.role == "expression":
        return Runner(_work_out, None)
    if "kernelCode" in node_type.metadata:
        return _published_runner(node_type.kernel_code or "", node_type.path.name)
    if node_type.module_name is None and (code := node_type.kernel_code):
        return _kernel_runner(lambda context: context.load_kernel(code, node_type.path.with_suffix(".py").name))
    module = load_module(node_type)
    compute = getattr(module, "compute", None)
    if inspect.isfunction(compute):
        check, gradient = getattr(module, "check", None), getattr(module, "gradient", None)
        only_launches, is_differentiable = (node_type.metadata.get(x) is True for x in ("launchOnly", "differentiable"))
        runner = Runner(compute, check, memory_type(node_type), gradient, only_launches, is_differentiable)
        return _with_copies(runner, module) if node_type._has_copies else runner
    if not isinstance(compute, wp.Kernel):
        raise GraphError(f"{module.__file__} defines no function or kernel named compute")
    return _kernel_runner(lambda _: compute)


def unpaired_end(node: Node) -> GraphError:
    kind = str(node.role).removesuffix("End").capitalize()
    return GraphError("this end has no beginning", hint=f"wire its zone input to a {kind} Begin", key="wires.zone")


def _refuse_end(inputs: Any, outputs: Any, context: Context) -> None:
    raise unpaired_end(context.node)


def _work_out(inputs: Any, outputs: Any, context: Context) -> None:
    def read(name: str) -> Any:
        return getattr(context, name) if name in CLOCK else getattr(inputs, name.removeprefix("inputs."))

    try:
        outputs.value = parse_expression(inputs.text).value(read, context.node.outputs["value"].type)
    except GraphError as error:
        for port in reversed(context.node.user_inputs):
            error.message = error.message.replace(f"inputs.{port.name}", port.label)
        raise


def _pass_results(inputs: Any, outputs: Any, context: Context) -> None:
    if failure := context.node.values.get(FAILURE):
        raise GraphError(failure[0], hint=failure[1])
    vars(outputs).update(vars(inputs))


def _with_copies(runner: Runner, module: ModuleType) -> Runner:
    def begin(inputs: Any, context: Context) -> CopyRun | None:
        if kernels := copied_kernels(context.node, module):
            context._copy = CopyRun(kernels, context.node, inputs, context.device)
        return context._copy

    def compute(inputs: Any, outputs: Any, context: Context) -> None:
        try:
            begin(inputs, context)
            runner.compute(inputs, outputs, context)
        finally:  # It holds the inputs, whose buffers could otherwise not be reused.
            context._copy = None

    def check(inputs: Any, context: Context) -> None:
        if copy := begin(inputs, context):
            copy.compile()
        if runner.check:
            runner.check(inputs, context)

    def gradient(inputs: Any, weights: dict[str, Any], context: Context) -> Any:
        if (kernels := copied_kernels(context.node, module)) and kernels.is_changed:
            message = "this node's gradient holds only for its own kernels, and the copy differs from them"
            raise GraphError(message, hint="make the change in a Kernel node")
        begin(inputs, context)
        return runner.gradient and runner.gradient(inputs, weights, context)

    return runner._replace(compute=compute, check=check, gradient=runner.gradient and gradient)


def _published_runner(text: str, filename: str) -> Runner:
    return Runner(
        lambda inputs, outputs, context: run_code(context, text, filename, inputs, outputs),
        lambda inputs, context: run_code(context, text, filename, inputs),
        "cuda",
        only_launches=True,
        is_differentiable=True,
    )


def _kernel_runner(find_kernel: Callable[[Context], wp.Kernel]) -> Runner:
    return Runner(
        lambda inputs, outputs, context: context.launch(find_kernel(context), inputs, outputs),
        lambda inputs, context: context.compile(find_kernel(context), inputs),
        "cuda",
        only_launches=True,
    )
