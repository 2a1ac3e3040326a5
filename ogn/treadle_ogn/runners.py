"""From a node type to the functions that run and check it."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import treadle as wp
from treadle_ogn.context import Context
from treadle_ogn.definitions import NodeType
from treadle_ogn.errors import GraphError
from treadle_ogn.expansion import FAILURE
from treadle_ogn.model import ZONE_ENDS, Node
from treadle_ogn.placement import memory_type
from treadle_ogn.registry import load_module


class Runner(NamedTuple):
    compute: Callable[[Any, Any, Context], None]
    check: Callable[[Any, Context], None] | None
    memory_type: str = "any"
    gradient: Callable[[Any, dict[str, Any], Context], Any] | None = None


@lru_cache(maxsize=1024)
def runner_for(node_type: NodeType) -> Runner:
    """Load a type's code. A published Kernel node's is only parsed, as is a kernel module that no registry scanned."""
    if node_type.role in ZONE_ENDS:
        return Runner(_refuse_end, None)
    if node_type.role in ("results", "subgraph", *ZONE_ENDS.values()):
        return Runner(_pass_results, lambda inputs, context: _pass_results(inputs, SimpleNamespace(), context))
    if "kernelCode" in node_type.metadata or (node_type.module_name is None and node_type.kernel_code):
        code = node_type.kernel_code or ""
        path = node_type.path if "kernelCode" in node_type.metadata else node_type.path.with_suffix(".py")
        return _kernel_runner(lambda context: context.load_kernel(code, path.name))
    module = load_module(node_type)
    compute = getattr(module, "compute", None)
    if inspect.isfunction(compute):
        return Runner(
            compute, getattr(module, "check", None), memory_type(node_type), getattr(module, "gradient", None)
        )
    if not isinstance(compute, wp.Kernel):
        raise GraphError(f"{module.__file__} defines no function or kernel named compute")
    return _kernel_runner(lambda _: compute)


def unpaired_end(node: Node) -> GraphError:
    kind = str(node.role).removesuffix("End").capitalize()
    return GraphError("this end has no beginning", hint=f"wire its zone input to a {kind} Begin", key="wires.zone")


def _refuse_end(inputs: Any, outputs: Any, context: Context) -> None:
    raise unpaired_end(context.node)


def _pass_results(inputs: Any, outputs: Any, context: Context) -> None:
    if failure := context.node.values.get(FAILURE):
        raise GraphError(failure[0], hint=failure[1])
    vars(outputs).update(vars(inputs))


def _kernel_runner(find_kernel: Callable[[Context], wp.Kernel]) -> Runner:
    return Runner(
        lambda inputs, outputs, context: context.launch(find_kernel(context), inputs, outputs),
        lambda inputs, context: context.compile(find_kernel(context), inputs),
        "cuda",
    )
