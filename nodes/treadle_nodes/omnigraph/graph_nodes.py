"""OmniGraph's own nodes as ours: triggers, constants, and the reading and writing of prims."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from treadle_nodes.omnigraph.building import Builder, wire
from treadle_nodes.omnigraph.scene import Feed, SceneNode
from treadle_nodes.omnigraph.translation import Translation

_BUNDLE_INPUTS = ("primsBundle", "bundle", "prims", "cloth", "particles")


def tick(it: Translation) -> None:
    it.add("treadle.OnTick", framePeriod=it.take("framePeriod"), startFrame=it.builder.graph.timeline.start)
    it.provide_own("tick", "time", "frame", "deltaSeconds", "timeSinceStart", absoluteSimTime="timeSinceStart")
    it.provide(isPlaying=Feed(True))
    it.ignore("onlyPlayback")


def loaded(it: Translation) -> None:
    it.add("treadle.OnLoaded")
    it.provide_own("execOut")


def constant(it: Translation) -> None:
    feed = it.take("value")
    it.add("treadle.Constant", type="target" if feed.is_relationship else str(feed.type), value=feed)
    for side in ("inputs", "outputs"):
        it.builder.provide(it.node, "value", wire(it.node.name, "value"), side)


def compound(it: Translation) -> None:
    """The nodes inside are converted where they are, and wires go straight to them."""
    it.provide(**{name: Feed(sources=feed.sources) for name, feed in it.node.ports["outputs"].items()})
    for name, feed in it.node.inputs.items():
        it.builder.provide(it.node, name, feed, "inputs")
    it.ignore(*it.node.inputs)
    it.note("the nodes of this compound now stand in the main graph")


def read_attribute(it: Translation) -> None:
    it.add("treadle.ReadPrimAttribute", **_stage(it), primPath=_prim(it), name=it.take("name", ""), **_time(it))
    it.provide_own("value")


def read_transform(it: Translation) -> None:
    it.add("treadle.ReadPrimTransform", **_stage(it), primPath=_prim(it), **_time(it))
    it.provide_own(localToWorldTransform="matrix")


def read_prims(it: Translation) -> None:
    it.add("treadle.ReadPrims", **_stage(it), prims=_prims_read(it), **_time(it))
    it.provide_own(primsBundle="geometry")
    it.ignore("_debugStamp", "attrNamesToImport", "computeBoundingBox", "useFindPrims", "usePaths")
    it.ignore("enableBundleChangeTracking", "enableChangeTracking")
    _ignore_usual(it, applySkelBinding=False, typePattern="*")


def write_attribute(it: Translation) -> None:
    prim, name = _prim(it), it.take("name", "")
    it.add("treadle.WritePrimAttribute", **_writing(it), primPath=prim, name=name, value=it.take("value"))
    it.provide_own("execOut")
    for other in it.builder.scene.nodes.values():
        if converter_for(other) is read_attribute and other.inputs.get("name", Feed()).value == name.value:
            paths = other.inputs.get("prim", Feed()).value or [other.inputs.get("primPath", Feed()).value]
            if prim.value and isinstance(paths, list) and prim.value in paths:
                it.note(f"{other.name} reads the scene's own {name.value}, not what this writes; use a simulation zone")


def write_prims(it: Translation) -> None:
    prims = _paths(it.setting("prims"))
    for origin in () if prims else it.upstream(*_BUNDLE_INPUTS):  # With no target, prims go back where they came from.
        other = Translation(it.builder, origin)
        named = other.take("sourcePrimPath").value or other.take("xformPrimPath").value
        if prims := _prims_read(other) if converter_for(origin) is read_prims else _paths(named):
            break
    names = it.take("attrNamesToExport", "*")
    it.add("treadle.WritePrims", **_writing(it), prims=prims, names=names, geometry=it.take("primsBundle"))
    it.provide_own("execOut")
    _ignore_usual(it, scatterUnderTargets=False, typePattern="*", pathPattern="*")


def stage_path(builder: Builder) -> str:
    return builder.relative(builder.scene.file)


def _stage(it: Translation) -> dict[str, str]:
    return {"path": stage_path(it.builder)}


def _writing(it: Translation) -> dict[str, Any]:
    it.ignore("usdWriteBack", "layerIdentifier")
    return {**_stage(it), "layer": f"{it.builder.path.stem.replace('#', '_')}.out.usdc", "execIn": it.take("execIn")}


def _time(it: Translation) -> dict[str, Any]:
    """OmniGraph follows the frame where the time code is not a number."""
    code = it.take("usdTimecode")
    if not (isinstance(code.value, int | float) and math.isfinite(code.value)):
        code = replace(code, value=None)
    return {"useTimecode": True, "timecode": code} if code.varies or code.value is not None else {}


def _prim(it: Translation) -> Feed:
    targets, path, use_path = _paths(it.setting("prim")), it.take("primPath"), it.setting("usePath")
    if targets and not (use_path and (path.value or path.varies)):
        return Feed(targets[0])
    if not (path.value or path.varies):
        it.note("it names no prim")
    return path


def _prims_read(it: Translation) -> list[str]:
    roots = _paths(it.setting("prims")) or _paths(it.setting("primPaths"))
    patterns = str(it.setting("pathPattern", "")).split()
    if not patterns or (roots and patterns == ["*"]):
        return roots
    wanted = [root.rstrip("/") + "/" + each.lstrip("/") for each in patterns if each[0] != "^" for root in roots or "/"]
    unwanted = ["*" + each[1:] for each in patterns if each[0] == "^"]

    def matches(path: str, choices: list[str]) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in choices)

    return [path for path in it.builder.scene.prims if matches(path, wanted) and not matches(path, unwanted)]


def _paths(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each]


def _ignore_usual(it: Translation, **usual: Any) -> None:
    it.ignore(*(name for name, value in usual.items() if it.node.inputs.get(name, Feed()).value == value))


_PACKAGES = ("omni.graph.action", "omni.graph.action_nodes", "omni.graph.nodes")
_CONVERTERS: dict[str, Callable[[Translation], None]] = {
    **dict.fromkeys(("OnTick", "OnPlaybackTick", "ReadTime"), tick),
    "OnLoaded": loaded,
    "CompoundSubgraph": compound,
    "ReadPrimAttribute": read_attribute,
    "GetPrimLocalToWorldTransform": read_transform,
    **dict.fromkeys(("ReadPrimsV2", "ReadPrims", "ReadPrimsBundle"), read_prims),
    "WritePrimAttribute": write_attribute,
    **dict.fromkeys(("WritePrimsV2", "WritePrims"), write_prims),
}


def converter_for(node: SceneNode) -> Callable[[Translation], None] | None:
    package, _, name = node.type.rpartition(".")
    if package not in _PACKAGES:
        return None
    value = node.inputs.get("value", Feed())
    if name.startswith("Constant") and (value.type or value.is_relationship):
        return constant
    return _CONVERTERS.get(name)
