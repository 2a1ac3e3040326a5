"""The OmniGraph nodes of a stage, as plain data."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pxr import Sdf, Usd, UsdGeom

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.omnigraph.usd_values import port_type, to_literal
from treadle_ogn import GraphError, PortType

_NODE_TYPES = ("OmniGraphNode", "ComputeNode")
_PORT_NAME = re.compile(r"(inputs|outputs|state)[:_](.+)")
_FILE_INPUTS = ("inputs:codeFile",)


class Source(NamedTuple):
    """The far end of a connection: a node's prim path, `inputs` or `outputs`, and a port."""

    node: str
    side: str
    port: str


@dataclass(frozen=True)
class Feed:
    """All that may feed an input. A source is one in the scene, or a "node.output" of the new graph."""

    value: Any = None
    sources: tuple[Source | str, ...] = ()
    keyframes: tuple[tuple[float, Any], ...] = ()
    type: PortType | None = None
    is_relationship: bool = False

    @property
    def varies(self) -> bool:
        return bool(self.sources or self.keyframes)


@dataclass
class SceneNode:
    path: str
    name: str
    type: str
    version: object
    position: tuple[float, float] | None
    ports: dict[str, dict[str, Feed]]
    """By side and name."""

    @property
    def inputs(self) -> dict[str, Feed]:
        return self.ports["inputs"]


@dataclass
class Scene:
    file: Path
    fps: float
    frames: tuple[int, int] | None
    meters_per_unit: float
    prims: list[str]
    nodes: dict[str, SceneNode] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_scene(file: Path, stage: Any, problems: list[str]) -> Scene:
    """Every node of every graph, by its prim's path."""
    prims = list(stage.Traverse(Usd.TraverseInstanceProxies()))
    nodes = [prim for prim in prims if prim.GetTypeName() in _NODE_TYPES]
    if not nodes:
        cause = (
            f", and it is incomplete: {problems[0]}" if problems else "; to use its meshes, add a Read Geometry node"
        )
        raise Unfit(f"the stage has no OmniGraph nodes{cause}")
    codes_per_second = stage.GetTimeCodesPerSecond()
    fps = stage.GetFramesPerSecond() if stage.HasAuthoredMetadata("framesPerSecond") else codes_per_second
    if not (0 < fps < math.inf and 0 < codes_per_second < math.inf):
        raise Unfit("framesPerSecond and timeCodesPerSecond must be above zero and finite")
    frames_per_code = fps / codes_per_second
    unit = UsdGeom.GetStageMetersPerUnit(stage)
    shapes = [str(prim.GetPath()) for prim in prims if prim.IsA(UsdGeom.Gprim)]
    scene = Scene(file, fps, _frames(stage, frames_per_code), unit if 0 < unit < math.inf else 0.01, shapes)
    scene.notes += [f"The stage is incomplete: {problem}." for problem in problems]
    paths = {prim.GetPath() for prim in nodes}
    for prim in nodes:
        scene.nodes[str(prim.GetPath())] = _read_node(prim, paths, frames_per_code)
    return scene


def _frames(stage: Any, frames_per_code: float) -> tuple[int, int] | None:
    if not any(map(stage.HasAuthoredMetadata, ("startTimeCode", "endTimeCode"))):
        return None
    start, end = (round(code * frames_per_code, 6) for code in (stage.GetStartTimeCode(), stage.GetEndTimeCode()))
    if not (abs(start) < 2**31 - 1 and abs(end) < 2**31 - 1):
        raise Unfit(f"its frames, {start:g} to {end:g}, are out of range")
    return math.ceil(start), max(math.ceil(start), math.floor(end))


def _read_node(prim: Any, nodes: set[Any], frames_per_code: float) -> SceneNode:
    def setting(name: str) -> Any:
        return prim.GetAttribute(name).Get() if prim.HasAttribute(name) else None

    ports: dict[str, dict[str, Feed]] = {"inputs": {}, "outputs": {}, "state": {}}
    for each in prim.GetAuthoredProperties():
        if name := _PORT_NAME.fullmatch(each.GetName()):
            is_attribute = isinstance(each, Usd.Attribute)
            feed = _read_attribute(each, frames_per_code) if is_attribute else _read_relationship(each, nodes)
            ports[name[1]][name[2]] = feed
    for child in prim.GetChildren():  # A bundle output is a prim.
        if name := _PORT_NAME.fullmatch(child.GetName()):
            ports[name[1]].setdefault(name[2], Feed(is_relationship=True))
    position = None
    with suppress(TypeError, ValueError):
        x, y = map(float, setting("ui:nodegraph:node:pos"))
        position = (x, y) if math.isfinite(x + y) else None
    node_type = str(setting("node:type") or "unknown")
    return SceneNode(str(prim.GetPath()), prim.GetName(), node_type, setting("node:typeVersion"), position, ports)


def _read_attribute(attribute: Any, frames_per_code: float) -> Feed:
    kind, sources = port_type(attribute.GetTypeName()), tuple(map(_source, attribute.GetConnections()))
    is_stale = attribute.GetName().startswith("outputs:") or bool(sources and kind and kind.is_array)
    if is_stale:
        return Feed(None, sources, (), kind)
    value = attribute.Get()
    if resolved := attribute.GetCustomDataByKey("omni:graph:resolvedType"):  # A port of any type is stored as a token.
        with suppress(GraphError, TypeError, ValueError, OverflowError):
            held = attribute.GetCustomDataByKey("omni:graph:attrValue")
            return Feed(to_literal(held, PortType.parse(resolved)), sources, (), PortType.parse(resolved))
    samples = [(code * frames_per_code, to_literal(attribute.Get(code), kind)) for code in attribute.GetTimeSamples()]
    keyframes = tuple(sample for sample in samples if sample[1] is not None)
    value = keyframes[0][1] if keyframes else to_literal(value, kind)
    if isinstance(value, str) and value and (attribute.GetName() in _FILE_INPUTS or str(kind) == "path"):
        value = _anchored(value, attribute)
    return Feed(value, sources, keyframes if len(keyframes) > 1 else (), kind)


def _anchored(path: str, attribute: Any) -> str:
    """A relative path starts from the layer that holds it."""
    if re.match(r"[A-Za-z][\w+.-]*:|[/\\~]", path):
        return path
    layers = [spec.layer for spec in attribute.GetPropertyStack(Usd.TimeCode.Default()) if spec.HasInfo("default")]
    layer = (layers or [attribute.GetStage().GetRootLayer()])[0]
    return str(Path(layer.realPath or layer.identifier).parent / path.replace("\\", "/"))


def _read_relationship(relationship: Any, nodes: set[Any]) -> Feed:
    """Its targets are prims of the scene, or else the bundle ports of other nodes."""
    targets = relationship.GetTargets()
    wired = [path for path in targets if path.GetParentPath() in nodes and _PORT_NAME.fullmatch(path.name)]
    prims = [str(path) for path in targets if path not in wired]
    return Feed(prims or None, tuple(map(_source, wired)), is_relationship=True)


def _source(path: Sdf.Path) -> Source:
    name = _PORT_NAME.fullmatch(path.name)
    return Source(str(path.GetParentPath()), *((name[1], name[2]) if name else ("outputs", path.name)))
