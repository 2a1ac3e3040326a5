"""The ReadBake node."""

import math
from pathlib import Path

import numpy as np

from treadle_nodes.formats.bakes import MANIFEST, STAGE, Bake
from treadle_nodes.formats.errors import FileError
from treadle_ogn import Bundle, Context, GraphError, Inputs, Outputs
from treadle_ogn.toolkit import STRUCTURE, converted, to_graph_space


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if not inputs.path:
        raise GraphError("no bake is given", key="inputs.path")
    # A file dialog picks a file inside the folder. The folder itself is not watched: it changes with every write.
    path = Path(inputs.path.replace("\\", "/"))
    bake = Bake(context.read_path((path.parent if path.name in (MANIFEST, STAGE) else path) / MANIFEST).parent)
    manifest = bake.read_manifest()
    if not math.isclose(manifest.fps, context.fps, rel_tol=1e-4):
        context.warn(f"the bake was made at {manifest.fps:g} frames a second, and plays at {context.fps:g}")
    if not math.isfinite(inputs.frameOffset):
        raise GraphError("it must be a finite number", key="inputs.frameOffset")
    frame = context.frame + inputs.frameOffset
    if inputs.loop:
        frame = manifest.start + (frame - manifest.start) % (manifest.end - manifest.start + 1)
    frame = min(max(frame, manifest.start), manifest.end)
    earlier = math.floor(frame)
    geometry = _read(bake, earlier, context)
    if inputs.interpolate and frame > earlier:
        geometry = _blended(geometry, _read(bake, earlier + 1, context), frame - earlier)
    if inputs.convert:
        geometry = converted(geometry, to_graph_space(manifest.up, manifest.meters_per_unit))
    outputs.geometry, outputs.start, outputs.end = geometry, manifest.start, manifest.end


def _read(bake: Bake, frame: int, context: Context) -> Bundle:
    if not context.read_path(bake.frame_path(frame)).exists():
        raise GraphError(f"frame {frame} is not baked yet", hint="run 'treadle bake' again to go on", file=bake.folder)
    record = bake.read_record(frame)
    try:
        return bake.load(record)
    except FileError:  # An array is named by its content, so it needs watching only while it is missing or damaged.
        for file in bake.array_paths(record):
            context.read_path(file)
        raise


def _blended(earlier: Bundle, later: Bundle, weight: float) -> Bundle:
    """Points are moved towards the later frame's only if they are the same points."""
    if "points" not in earlier or "points" not in later:
        return earlier
    for name in (*STRUCTURE, "ids"):
        if name in earlier and not (name in later and np.array_equal(earlier[name].numpy(), later[name].numpy())):
            return earlier
    first, second = earlier["points"].numpy(), later["points"].numpy()
    if first.shape != second.shape:
        return earlier
    return earlier.with_attribute("points", (first + (second - first) * weight).astype(first.dtype))
