"""From what a node raises to the error that its user sees."""

import traceback

import treadle as wp
from treadle_ogn.base.errors import GraphError, NodeError
from treadle_ogn.base.tracebacks import drop_tracebacks
from treadle_ogn.model.expression_nodes import MARK


def node_error(name: str, error: BaseException) -> NodeError:
    """Any exception from a node, as that node's failure."""
    if isinstance(error, GraphError):
        message = f"{error.file}: {error.message}" if error.file else error.message
        failure = NodeError(message, hint=error.hint, node=name, key=error.key)
    elif isinstance(error, wp.TreadleError):
        failure = NodeError(getattr(error, "message", str(error)), hint=getattr(error, "hint", None), node=name)
    elif isinstance(error, OSError) and error.strerror:
        failure = NodeError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror, node=name)
    elif isinstance(error, MemoryError):
        failure = NodeError(f"out of memory: {error}".removesuffix(": "), node=name)
    else:
        calls = traceback.extract_tb(error.__traceback__)
        place = f"{calls[-1].filename}, line {calls[-1].lineno}"
        failure = NodeError(f"{type(error).__name__}: {error} ({place})", node=name)
        failure.add_note("The node's calls (most recent last):\n" + "".join(calls.format()).rstrip())
    failure.cause = failure.__cause__ = error
    drop_tracebacks(error)
    return failure


def seen_from_outside(name: str, error: NodeError) -> NodeError:
    """The failure of a node in a subgraph, as that of the node which holds it."""
    inner = ": ".join(filter(None, (f"in '{str(error.node).removeprefix(name + '/')}'", error.key)))
    if str(error.node).startswith(name + MARK):
        inner = "expressions." + str(error.node).removeprefix(name + MARK)
    failure = NodeError(error.message, hint=error.hint, node=name, key=inner)
    failure.cause, failure.frame = error.cause, error.frame
    return failure
