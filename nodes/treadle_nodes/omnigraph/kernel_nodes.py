"""omni.warp's Kernel node as ours."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from treadle_nodes.omnigraph.building import identifier, wire
from treadle_nodes.omnigraph.scene import Feed, SceneNode
from treadle_nodes.omnigraph.translation import Translation
from treadle_nodes.omnigraph.usd_values import port_type

KERNEL_TYPES = ("omni.warp.WarpKernel", "omni.warp.graph.Kernel")

_SIDES = ("inputs", "outputs")
_BUILT_IN = (
    *("execIn", "execOut", "device", "dimSource", "dimCount", "dim1", "dim2", "dim3", "dim4"),
    *("codeProvider", "codeStr", "codeFile"),
)
_LAUNCH_SHAPED = 1

Description = dict[str, Any]


def kernel(it: Translation) -> None:
    node, descriptions = it.node, _descriptions(it.node)
    if descriptions is None:
        it.note("state:userAttrDescs is not a JSON list of ports, so none is optional or sized by the launch")
    it.add("treadle.Kernel")
    it.provide_own("execOut")
    settings = {name: it.take(name) for name in _BUILT_IN if name in node.inputs}
    settings = {
        name: replace(f, value=None) if f.value == "" and name != "codeStr" else f for name, f in settings.items()
    }
    if "codeFile" in settings and isinstance(file := settings["codeFile"].value, str):
        settings["codeFile"] = replace(settings["codeFile"], value=it.builder.relative(file))
    if node.version == 1 and "dim" in node.inputs and not settings.keys() & {"dim1", "dimCount", "dimSource"}:
        settings["dim1"] = node.inputs["dim"]  # The first version's launch size.
    for side in _SIDES:
        described = {name: each for (its_side, name), each in (descriptions or {}).items() if its_side == side}
        for name in dict.fromkeys((*described, *node.ports[side])):
            if name in node.ports[side] and name not in _BUILT_IN:
                with it.builder.noting(f"{node.name}: its {side[:-1]} {name} is dropped"):
                    _add_port(it, side, name, described.get(name, {}), settings)
    it.builder.feed(node.name, settings)


def _descriptions(node: SceneNode) -> dict[tuple[str, str], Description] | None:
    """What the node remembers of its ports, by side and name. Some may be long gone."""
    with suppress(ValueError, TypeError, LookupError, RecursionError):
        listed = json.loads(node.ports["state"].get("userAttrDescs", Feed()).value or "[]")
        return {(_SIDES[each["port_type"]], str(each["base_name"])): each for each in listed}
    return None


def _add_port(it: Translation, side: Any, name: str, description: Description, settings: dict[str, Feed]) -> None:
    node, graph = it.node, it.builder.graph
    feed = it.take(name) if side == "inputs" else node.ports[side][name]
    kind = port_type(f"{description.get('data_type_name')}[]") if feed.is_relationship else feed.type
    if kind is None:
        return it.note(f"its {side[:-1]} {name} is dropped: a kernel cannot take its type")
    ours, code = identifier(name), str(settings.get("codeStr", Feed()).value or "")
    if ours == "geometry":
        ours = identifier(ours, node.ports[side])
        it.note(f"its {side[:-1]} geometry is now {ours}, also in embedded code, since a built-in port has that name")
        if code:
            code = re.sub(rf"\b({side}\s*\.\s*)geometry\b", rf"\g<1>{ours}", code)
            settings["codeStr"] = replace(settings["codeStr"], value=code)
    options: dict[str, Any] = {}
    if kind.is_array and side == "outputs" and description.get("array_shape_source") == _LAUNCH_SHAPED:
        options["size"] = "launch"
    if kind.is_array and side == "inputs" and description.get("optional"):
        options["optional"] = True
    if kind.is_array and side == "inputs" and (rank := _rank_given(it, name)) > 1:
        if re.search(rf"\binputs\s*\.\s*{ours}\s*\[[^\[\]()]*,", code):
            options["ndim"] = rank
        else:  # OmniGraph's arrays are flat on a wire, whatever the launch.
            feed = wire(it.add("treadle.Flatten", ours, array=feed), "array")
    graph.add_port(node.name, side, ours, str(kind), **options)

    # A bundle port holds one attribute, of the port's name.
    if side == "outputs":
        result = wire(node.name, ours)
        if feed.is_relationship:
            result = wire(it.add("treadle.SetAttribute", ours, name=name, value=result), "geometry")
        return it.builder.provide(node, name, result)
    if feed.is_relationship and feed.sources:
        feed = wire(it.add("treadle.GetAttribute", ours, geometry=Feed(sources=feed.sources), name=name), "value")
    if settings.get("dimSource", Feed()).value == name:
        settings["dimSource"] = replace(settings["dimSource"], value=ours)
    return it.builder.feed(node.name, {ours: replace(feed, value=None) if feed.value == [] else feed})


def _rank_given(it: Translation, name: str) -> int:
    """The rank of the array that another kernel gives to an input."""
    origin = next(it.upstream(name), None)
    if origin is None or origin.type not in KERNEL_TYPES:
        return 1
    output = getattr(it.node.inputs[name].sources[0], "port", "")
    description = (_descriptions(origin) or {}).get(("outputs", output), {})
    twin = origin.inputs.get(output, Feed()).type
    if twin and twin.is_array and description.get("array_shape_source") != _LAUNCH_SHAPED:
        return 1
    count = origin.inputs.get("dimCount", Feed())
    if origin.inputs.get("dimSource", Feed()).value not in (None, "", "explicit"):
        return 1
    return min(count.value, 4) if isinstance(count.value, int) and not count.varies else 2 if count.varies else 1
