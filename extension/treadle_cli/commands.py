"""The commands and their flags. Each imports its work only when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from treadle_cli import options
from treadle_cli.messages import report

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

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
    graph: options.GraphFile,
    frames: options.Frames = None,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    trust: Trust = False,
    settings: options.Settings = None,
    saves: options.Saves = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    retries: options.Retries = 2,
    profile: Annotated[bool, typer.Option("--profile", help="Print time and memory by node, and slow lines.")] = False,
) -> None:
    """Evaluate a graph and save its outputs."""
    from treadle_cli.farm import FarmOptions
    from treadle_cli.running import run_graph

    farm = FarmOptions(workers, scheduler, threads, retries)
    run_graph(
        graph,
        frames=frames,
        device=device,
        farm=farm,
        trust=trust,
        settings=settings or [],
        saves=saves or [],
        profile=profile,
    )


@app.command()
def bake(
    graph: options.GraphFile,
    folder: options.Folder = None,
    output: Annotated[
        str | None, typer.Option(metavar="node.output", help="The geometry to bake, instead of the last node's.")
    ] = None,
    frames: options.Frames = None,
    checkpoint_every: Annotated[
        int, typer.Option(metavar="N", min=1, help="Frames between checkpoints of simulations.")
    ] = 10,
    restart: options.Restart = False,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    trust: Trust = False,
    settings: options.Settings = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    retries: options.Retries = 2,
) -> None:
    """Write frames for playback, and as USD. A bake that was stopped goes on."""
    from treadle_cli.baking import bake_graph
    from treadle_cli.farm import FarmOptions

    bake_graph(
        graph,
        folder=folder,
        output=output,
        frames=frames,
        device=device,
        farm=FarmOptions(workers, scheduler, threads, retries),
        trust=trust,
        settings=settings or [],
        checkpoint_every=checkpoint_every,
        restart=restart,
    )


@app.command()
def wedge(
    graph: options.GraphFile,
    variations: Annotated[
        list[str],
        typer.Option(
            "--vary",
            metavar="node.input=1,2,4",
            help="Values to try, or FIRST:LAST:COUNT. When repeated, every combination runs.",
        ),
    ],
    folder: options.Folder = None,
    saves: options.Saves = None,
    picture: Annotated[
        str | None, typer.Option(metavar="node.output", help="What the contact sheet shows, instead of the first save.")
    ] = None,
    frames: options.Frames = None,
    restart: options.Restart = False,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    trust: Trust = False,
    settings: options.Settings = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    retries: options.Retries = 2,
) -> None:
    """Run a graph with several values of its inputs, on a farm, and make a contact sheet."""
    from treadle_cli.farm import FarmOptions
    from treadle_cli.wedging import wedge_graph

    if not wedge_graph(
        graph,
        variations=variations,
        folder=folder,
        frames=frames,
        device=device,
        farm=FarmOptions(workers, scheduler, threads, retries),
        trust=trust,
        settings=settings or [],
        saves=saves or [],
        picture=picture,
        restart=restart,
    ):
        raise typer.Exit(1)


@app.command()
def fit(
    graph: options.GraphFile,
    loss: Annotated[str, typer.Option(metavar="node.output", help="The number to lower.")],
    vary: Annotated[list[str], typer.Option(metavar="node.input", help="An input to change. May be repeated.")],
    frame: Annotated[float | None, typer.Option(metavar="N", help="The loss's frame, instead of the last.")] = None,
    steps: Annotated[int, typer.Option(metavar="N", min=0, help="The most steps to take.")] = 100,
    goal: Annotated[float | None, typer.Option(metavar="LOSS", help="Stop once the loss is this low.")] = None,
    write: Annotated[bool, typer.Option("--write", help="Store the values in the graph's file.")] = False,
    output: Annotated[str | None, typer.Option("-o", "--output", metavar="GRAPH", help="Store them in a copy.")] = None,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    trust: Trust = False,
    settings: options.Settings = None,
) -> None:
    """Find the values of inputs that make an output least, by its gradient."""
    from treadle_cli.fitting import fit_graph

    fit_graph(
        graph,
        loss=loss,
        vary=vary,
        frame=frame,
        steps=steps,
        goal=goal,
        write=write,
        output=output,
        device=device,
        threads=threads,
        trust=trust,
        settings=settings or [],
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


@app.command("import")
def import_(
    scene: Annotated[str, typer.Argument(metavar="SCENE", help="A .usda, .usdc, .usd or .usdz stage.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="GRAPH", help="By default, a new file beside the scene.")
    ] = None,
) -> None:
    """Convert the OmniGraph in a USD stage to a graph."""
    from treadle_cli.importing import import_graph

    import_graph(scene, output)


@app.command()
def devices() -> None:
    """List the devices that can run kernels, and say why any other cannot."""
    from treadle_cli.devices import list_devices

    list_devices()


@app.command()
def edit(
    graph: Annotated[str | None, typer.Argument(metavar="[GRAPH]", help=options.GRAPH_HELP)] = None,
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
