"""A stage that Treadle wrote, taken apart again into the very prims that each frame gave the writer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Sdf

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.usd_common import usd_errors
from treadle_nodes.formats.usd_prims import POINTS, SURFACE, Attributes, Declaration, Prim
from treadle_nodes.formats.usd_trial import try_stage


def custom_data_of(path: Path) -> dict[str, Any]:
    """Of a text layer; empty if it cannot be read."""
    with suppress(Unfit), usd_errors():
        if layer := Sdf.Layer.OpenAsAnonymous(str(path), metadataOnly=True):
            return dict(layer.customLayerData)
    return {}


class WrittenStage:
    def __init__(self, path: Path) -> None:
        try_stage(path)
        self._layer = Sdf.Layer.OpenAsAnonymous(str(path))
        self._root = self._layer and self._layer.GetPrimAtPath("/" + self._layer.defaultPrim)
        if not self._root:
            raise Unfit("the frames that are in it cannot be read; delete it")

    def prims(self, frame: float) -> Iterator[Prim]:
        waiting = [self._root]
        while waiting:
            prim = waiting.pop()
            waiting += reversed(list(prim.nameChildren))
            if prim.typeName != "Xform":
                alone = SURFACE if prim.typeName == "Mesh" else POINTS
                path = alone if prim == self._root else str(prim.path.MakeRelativePath(self._root.path))
                yield Prim(path, prim.typeName, self._attributes(prim, frame))

    def _attributes(self, prim: Any, frame: float) -> Attributes:
        attributes: Attributes = {}
        for spec in (each for each in prim.attributes if each.variability == Sdf.VariabilityVarying):
            is_sampled, earlier, _ = self._layer.GetBracketingTimeSamplesForPath(spec.path, frame)
            value = self._layer.QueryTimeSample(spec.path, earlier) if is_sampled else spec.default
            if value is not None and not isinstance(value, Sdf.ValueBlock):
                interpolation = spec.GetInfo("interpolation") if spec.HasInfo("interpolation") else None
                size = spec.GetInfo("elementSize") if spec.HasInfo("elementSize") else 1
                if isinstance(value, str | Sdf.AssetPath):
                    value = [getattr(value, "path", value)]
                is_text = str(spec.typeName) in ("string[]", "token", "asset")
                values = np.array(list(value), object) if is_text else np.array(value)
                attributes[spec.name] = Declaration(str(spec.typeName), interpolation, size), values
        return attributes
