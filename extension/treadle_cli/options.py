"""The arguments and flags that several commands share."""

from typing import Annotated

import typer

GRAPH_HELP = "A .treadle file, or example:NAME."

GraphFile = Annotated[str, typer.Argument(metavar="GRAPH", help=GRAPH_HELP)]
Frames = Annotated[
    str | None, typer.Option(metavar="12|1-48", help="A frame or a range, instead of the graph's timeline.")
]
Device = Annotated[str, typer.Option(metavar="cpu|cuda:N", help="Where kernels run.")]
Threads = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="CPU threads for each process, instead of a share of every core.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="node.input=VALUE", help="Change an input. May be repeated.")
]
Saves = Annotated[
    list[str] | None,
    typer.Option(
        "--save",
        metavar="node.output=PATH",
        help="Write an output as .npy, .npz, .usdc, .usda, .ply, .obj or .png; #### is the frame. May be repeated.",
    ),
]
Workers = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Share the work among N processes on this machine; 0 for none.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Share it on an existing Dask cluster.")]
Retries = Annotated[int, typer.Option(metavar="N", min=0, help="How often to try again after a worker is lost.")]
Folder = Annotated[
    str | None, typer.Option("-o", "--folder", metavar="FOLDER", help="Where to write, instead of beside the graph.")
]
Restart = Annotated[bool, typer.Option("--restart", help="Replace what is in the folder, instead of going on with it.")]
