"""The arguments and flags that several commands share."""

from collections.abc import Callable
from typing import Any

from click import Choice, FloatRange, IntRange, argument, option

Decorator = Callable[[Callable[..., Any]], Any]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


GRAPH_HELP = "GRAPH is a .treadle file, or example:NAME."

graph = argument("argument", metavar="GRAPH")
frames = option("--frames", metavar="12|1-48", help="A frame or a range, instead of the graph's timeline.")
trust = option("--trust", is_flag=True, help="Let the graph run its own Python and write outside its folder.")
evaluation = _together(
    option("--set", "settings", multiple=True, metavar="node.input=VALUE", help="Change an input. May be repeated."),
    option("--device", default="cpu", show_default=True, metavar="cpu|cuda:N", help="Where kernels run."),
    option("--threads", type=IntRange(1), metavar="N", help="CPU threads for each process; by default, its share."),
    trust,
)
saves = option(
    "--save",
    "saves",
    multiple=True,
    metavar="node.output=PATH",
    help="Write an output, in the format that PATH's extension names; #### is the frame. May be repeated.",
)
space = _together(
    option(
        "--up",
        type=Choice(["Y", "Z"], case_sensitive=False),
        metavar="Y|Z",
        help="The graph's up axis, for USD and pictures; by default that of the USD that it reads, or Y.",
    ),
    option(
        "--meters-per-unit",
        type=FloatRange(0, min_open=True),
        metavar="M",
        help="The graph's unit, for USD; by default that of the USD that it reads, or 1.",
    ),
)
farm = _together(
    option("--workers", type=IntRange(0), metavar="N", help="Share the work among N local processes; 0 for none."),
    option("--scheduler", metavar="ADDRESS", help="Share the work on an existing Dask cluster."),
    option(
        "--retries",
        type=IntRange(0),
        default=2,
        show_default=True,
        metavar="N",
        help="How often to try again after a worker is lost.",
    ),
)
results = _together(
    option("-o", "--output", "folder", metavar="FOLDER", help="Where to write, instead of beside the graph."),
    option("--restart", is_flag=True, help="Replace what is in the folder, instead of going on with it."),
)
