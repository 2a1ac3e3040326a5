"""The layer that prim writes go to. It has the scene as its sublayer, so opening it shows the result."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pxr import Sdf, Tf

from treadle.hosting import locked
from treadle_nodes.formats.errors import Unfit, file_errors
from treadle_nodes.formats.marks import PRIM_WRITES
from treadle_nodes.formats.staging import staged, was_written_here
from treadle_nodes.formats.usd_common import usd_errors
from treadle_nodes.formats.usd_trial import try_stage

# A stage takes these from its root layer alone.
_STAGE_SETTINGS = (
    *("defaultPrim", "upAxis", "metersPerUnit", "kilogramsPerUnit"),
    *("startTimeCode", "endTimeCode", "timeCodesPerSecond", "framesPerSecond"),
)


class Opinion(NamedTuple):
    """An attribute's new value. `prim_type` defines the prim, if the stage has no type for it."""

    prim: Any
    name: str
    type: Any
    value: Any
    metadata: Mapping[str, Any] = {}
    prim_type: str = ""


def write_layer(file: Path, stage: Any, time: Any, opinions: Sequence[Opinion]) -> None:
    """Add these values at one time to the layer, which is replaced in one step. Raises `FileError`."""
    with file_errors("write", file), usd_errors():
        target = Path(os.path.realpath(file))
        folder = target.parent
        folder.mkdir(parents=True, exist_ok=True)
        # The workers of a farm take turns, so that none drops another's frame.
        with locked(folder / f".{target.name}.lock"), staged(file) as draft:
            layer = _continued(file, draft)
            _lay_over(layer, stage, folder)
            for opinion in opinions:
                _author(layer, stage, time, opinion)
            if not layer.Save():
                raise Unfit("USD could not save it")
            del layer  # Windows cannot move an open file.


def _continued(file: Path, draft: Path) -> Any:
    """A layer at `draft` with all that earlier writes put in `file`."""
    if not file.exists():
        return Sdf.Layer.CreateNew(str(draft))
    shutil.copyfile(file, draft)
    if not was_written_here(file):  # A trial would unpack every frame again.
        try_stage(draft)
    with suppress(Tf.ErrorException):
        if (layer := Sdf.Layer.FindOrOpen(str(draft))) and PRIM_WRITES in layer.customLayerData:
            return layer
    raise Unfit("it exists, and is not a layer of prim writes; move it, or choose another file for the layer")


def _lay_over(layer: Any, stage: Any, folder: Path) -> None:
    root = stage.GetRootLayer()
    source = Path(os.path.realpath(root.realPath or root.identifier))
    with suppress(ValueError):  # On another Windows drive.
        source = Path(os.path.relpath(source, folder))
    layer.subLayerPaths = [source.as_posix() if source.is_absolute() else f"./{source.as_posix()}"]
    layer.customLayerData = {PRIM_WRITES: 1}
    for key in filter(root.pseudoRoot.HasInfo, _STAGE_SETTINGS):
        layer.pseudoRoot.SetInfo(key, root.pseudoRoot.GetInfo(key))


def _author(layer: Any, stage: Any, time: Any, opinion: Opinion) -> None:
    prim, spec = stage.GetPrimAtPath(opinion.prim), Sdf.CreatePrimInLayer(layer, opinion.prim)
    if prim and prim.IsInstanceProxy():
        raise Unfit(f"{opinion.prim} is inside an instance, which USD does not let a layer change")
    if opinion.prim_type:
        spec.typeName = opinion.prim_type
        for path in opinion.prim.GetPrefixes():
            if not stage.GetPrimAtPath(path):
                layer.GetPrimAtPath(path).specifier = Sdf.SpecifierDef
    existing = prim and prim.GetAttribute(opinion.name)
    is_uniform = bool(existing) and existing.GetVariability() == Sdf.VariabilityUniform
    attribute = spec.attributes.get(opinion.name)
    if attribute and attribute.typeName != opinion.type:
        spec.RemoveProperty(attribute)
    if not (attribute := spec.attributes.get(opinion.name)):
        variability = Sdf.VariabilityUniform if is_uniform else Sdf.VariabilityVarying
        attribute = Sdf.AttributeSpec(spec, opinion.name, opinion.type, variability)
    for key, value in opinion.metadata.items():
        attribute.SetInfo(key, value)
    if is_uniform:
        attribute.default = opinion.value
    else:
        layer.SetTimeSample(attribute.path, time.GetValue(), opinion.value)
