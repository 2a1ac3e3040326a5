"""The commands and their flags. Each imports its work only when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from treadle_cli.messages import report

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_GRAPH_HELP = "A .treadle file, or example:NAME."
Trust = Annotated[bool, typer.Option("--trust", help="Let the graph run its own Python and write outside its folder.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        report(f"treadle {version('treadle')}")
        raise typer.Exit


@app.callback()
def treadle(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Treadle: node graphs of compiled kernels, for simulation. Try: treadle edit example:ripple"""


@app.command()
def run(
    graph: Annotated[str, typer.Argument(metavar="GRAPH", help=_GRAPH_HELP)],
    frames: Annotated[
        str | None, typer.Option(metavar="12|1-48", help="A frame or a range, instead of the graph's timeline.")
    ] = None,
    device: Annotated[str, typer.Option(metavar="cpu|cuda:N", help="Where kernels run.")] = "cpu",
    threads: Annotated[int | None, typer.Option(metavar="N", min=1, help="CPU threads, instead of every core.")] = None,
    trust: Trust = False,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="node.input=VALUE", help="Change an input. May be repeated.")
    ] = None,
    saves: Annotated[
        list[str] | None,
        typer.Option(
            "--save",
            metavar="node.output=PATH",
            help="Write an output as .npy, .npz, .usdc, .usda, .ply, .obj or .png; #### is the frame. May be repeated.",
        ),
    ] = None,
) -> None:
    """Evaluate a graph and save its outputs."""
    from treadle_cli.running import run_graph

    run_graph(
        graph, frames=frames, device=device, threads=threads, trust=trust, settings=settings or [], saves=saves or []
    )


@app.command()
def check(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Graphs, example:NAME, or .ogn definitions.")],
    trust: Trust = False,
) -> None:
    """Load and compile files, and evaluate nothing."""
    from treadle_cli.checking import check_files

    if not check_files(files, trust=trust):
        raise typer.Exit(1)


@app.command()
def devices() -> None:
    """List the devices that can run kernels, and say why any other cannot."""
    from treadle_cli.devices import list_devices

    list_devices()


@app.command()
def edit(
    graph: Annotated[str | None, typer.Argument(metavar="[GRAPH]", help=_GRAPH_HELP)] = None,
    trust: Trust = False,
) -> None:
    """Open the editor."""
    from treadle_cli.arguments import find_graph

    path = None if graph is None else find_graph(graph)
    from treadle_ui import run_editor

    raise typer.Exit(run_editor(path, trust=trust))


blender = typer.Typer(no_args_is_help=True, help="The Blender extension.")
app.add_typer(blender, name="blender")


@blender.command()
def build(
    output: Annotated[str, typer.Option("--output", "-o", metavar="PATH", help="A .zip file, or a folder.")] = ".",
) -> None:
    """Make the zip that Blender installs."""
    from treadle_cli.hosts.packaging import build_extension

    report(f"wrote {build_extension(output)}\nIn Blender: Preferences > Add-ons > Install from Disk")


@app.command(hidden=True)
def serve(samples: str, results: str, editor: bool = False) -> None:
    """Evaluate or edit graphs for the host that started this process."""
    from treadle_cli.hosts.serving import serve

    raise typer.Exit(serve(samples, results, editor=editor))
