"""The materials that the quick set-ups come with."""

from functools import partial
from typing import Any

import bpy

from .node_trees import add_node, lay_out


def fabric() -> Any:
    return _surface("Cloth", {"Base Color": (0.5, 0.04, 0.05, 1), "Roughness": 0.8, "Sheen Weight": 0.15})


def hair() -> Any:
    """Not the hair shader, which only Cycles has."""
    return _surface("Hair", {"Base Color": (0.16, 0.06, 0.02, 1), "Roughness": 0.4, "Specular IOR Level": 0.3})


def water() -> Any:
    material = _surface(
        "Water", {"Base Color": (0.7, 0.88, 1, 1), "Roughness": 0.03, "IOR": 1.333, "Transmission Weight": 1}
    )
    material.use_raytrace_refraction = True
    return material


def fire(height: float, metres: float) -> Any:
    """For a box of air this many of the scene's units high, of which each is so many metres."""
    material = _empty("Fire")
    node = partial(add_node, material.node_tree)
    flame = node("ShaderNodeAttribute", attribute_name="flame").outputs["Fac"]
    burning = node("ShaderNodeMapRange", {"Value": flame, "From Max": 7 / (height * metres) ** 0.5})
    colors = node("ShaderNodeValToRGB", {0: burning})
    stops = colors.color_ramp.elements
    stops[0].position, stops[1].color = 0.1, (1, 0.55, 0.12, 1)
    stops.new(0.3).color = (0.25, 0.02, 0.001, 1)
    stops.new(0.6).color = (0.8, 0.17, 0.01, 1)
    inputs = {"Color": (0.15, 0.15, 0.15, 1), "Density": 25 / height}
    volume = node("ShaderNodeVolumePrincipled", inputs | {"Emission Color": colors, "Emission Strength": 40 / height})
    node("ShaderNodeOutputMaterial", {"Volume": volume})
    lay_out(material.node_tree)
    return material


def _surface(name: str, inputs: dict[str, Any]) -> Any:
    material = _empty(name)
    node = partial(add_node, material.node_tree)
    node("ShaderNodeOutputMaterial", {"Surface": node("ShaderNodeBsdfPrincipled", inputs)})
    material.diffuse_color = inputs["Base Color"]
    lay_out(material.node_tree)
    return material


def _empty(name: str) -> Any:
    material = bpy.data.materials.new(name)
    if material.node_tree is None:
        material.use_nodes = True
    material.node_tree.nodes.clear()
    return material
