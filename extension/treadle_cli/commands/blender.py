"""`treadle blender build`."""

from __future__ import annotations

import io
import os
import shutil
import sysconfig
import zipfile
from importlib.metadata import version
from pathlib import Path

import treadle_blender
from treadle import TreadleError
from treadle.hosting import replace_file
from treadle_cli.common.messages import say
from treadle_cli.hosts.interface import geometry_outputs
from treadle_data import example_names, example_path
from treadle_ogn import Graph

_MANIFEST = """\
schema_version = "1.0.0"
id = "treadle"
version = "{version}"
name = "Treadle"
tagline = "Run Treadle's simulation graphs live on the scene's objects"
maintainer = "Treadle"
type = "add-on"
tags = ["Physics", "Object"]
blender_version_min = "4.2.0"
license = ["SPDX:GPL-3.0-or-later"]

[permissions]
files = "Run the treadle command, which reads graphs and their assets"
"""


def build_extension(place: str) -> Path:
    """Write the zip to a file, or into a folder, and return its path."""
    release = version("treadle")
    target = Path(os.path.expanduser(place))
    if target.suffix.lower() != ".zip":
        target /= f"treadle-{release}.zip"
    examples = [name for name in example_names() if _shows_geometry(name)]
    source = Path(treadle_blender.__file__).parent
    paths = [*source.glob("*.py"), *source.glob("set_ups/*.treadle")]
    files = {path.relative_to(source).as_posix(): path.read_text("utf-8") for path in paths}
    files |= {"blender_manifest.toml": _MANIFEST.format(version=release), "examples.txt": "\n".join(examples)}
    # Blender is rarely started from a shell that has our environment on its PATH.
    if command := shutil.which("treadle", path=sysconfig.get_path("scripts")):
        files["command.txt"] = command
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in sorted(files.items()):
            archive.writestr(name, text)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, packed.getvalue())
    except OSError as error:
        raise TreadleError(f"cannot write {target}: {error.strerror}") from None
    return target


def _shows_geometry(example: str) -> bool:
    try:
        graph = Graph.load(example_path(example))
        return bool(geometry_outputs(graph)) and "image" not in graph.outputs("out")
    except TreadleError as error:
        say("warning", f"the example {example} is left out: {error}")
        return False
