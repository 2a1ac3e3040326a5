"""What is stored: each object's settings in the .blend, and the preferences outside it."""

# Blender reads its properties from annotations, which must therefore stay expressions.
# mypy: disable-error-code="valid-type, misc"

from typing import Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, EnumProperty, FloatProperty, PointerProperty, StringProperty

from .link import links

_PATH_OPTIONS = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


def _touch(self: Any, context: Any) -> None:
    self.id_data.update_tag()


def _restart_engines(self: Any, context: Any) -> None:
    for link in links.values():
        link.restart()


def _outputs(self: Any, context: Any, text: str) -> list[str]:
    link = links.get(self.id_data.session_uid)
    return link.outputs if link else []


class TreadleValue(bpy.types.PropertyGroup):
    name: StringProperty(description="An Input of the graph, whose value is a custom property of the object")


class TreadleBinding(bpy.types.PropertyGroup):
    name: StringProperty(description="A Host Input of the graph")
    object: PointerProperty(
        type=bpy.types.Object,
        name="Object",
        description="The object whose evaluated geometry this input reads. With none, the graph uses its own",
        poll=lambda self, candidate: candidate != self.id_data and not candidate.name.startswith("."),
        update=_touch,
    )
    attributes: BoolProperty(
        name="Attributes",
        description="Also send normals, UVs, vertex groups and attributes. A collider is quicker without",
        default=True,
        options=set(),
        update=_touch,
    )
    normals: BoolProperty(
        name="Normals",
        description="Send normals with the attributes. For a deforming mesh, they are most of the time that it takes",
        default=True,
        options=set(),
        update=_touch,
    )
    used: BoolProperty(description="Whether the graph still has this input", default=True, options={"HIDDEN"})


class TreadleSettings(bpy.types.PropertyGroup):
    graph: StringProperty(
        name="Graph",
        description="A .treadle file, or example:NAME",
        subtype="FILE_PATH",
        options=_PATH_OPTIONS,
        update=_touch,
    )
    enabled: BoolProperty(
        name="Live",
        description="Follow the timeline and the scene. When off, the geometry stays as it is",
        default=True,
        options=set(),
        update=_touch,
    )
    output: StringProperty(
        name="Output",
        description="The geometry to show, as node.output. Empty means the graph's result",
        search=_outputs,
        update=_touch,
    )
    up: EnumProperty(
        name="Graph's Up",
        description="The axis that the graph takes to be up, which becomes Blender's Z",
        items=[("Y", "Y", "As in Treadle's own nodes and examples"), ("Z", "Z", "Convert nothing")],
        options=set(),
        update=_touch,
    )
    inherit_materials: BoolProperty(
        name="Input's Materials",
        description="Use the materials of the first bound object that has any",
        default=True,
        options=set(),
        update=_touch,
    )
    as_points: BoolProperty(
        name="Point Cloud",
        description="Turn particles into a point cloud, which renders",
        default=True,
        options=set(),
        update=_touch,
    )
    bake_folder: StringProperty(
        name="Folder",
        description="Where the bake is kept. If empty, Bake chooses one beside the .blend",
        subtype="DIR_PATH",
        options=_PATH_OPTIONS,
        update=_touch,
    )
    use_bake: BoolProperty(
        name="Play Bake",
        description="Show the baked frames, which needs no engine. When off, the graph runs live",
        options=set(),
        update=_touch,
    )
    source: PointerProperty(type=bpy.types.Object, description="Waits to be bound to the graph's first host input")
    bindings: CollectionProperty(type=TreadleBinding)
    exposed: CollectionProperty(type=TreadleValue)


class TreadlePreferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    command: StringProperty(
        name="Command",
        description="The treadle program. Empty means to look for it",
        subtype="FILE_PATH",
        update=_restart_engines,
    )
    device: StringProperty(name="Device", description="Where kernels run: cpu, or cuda:0", default="cpu")
    timeout: FloatProperty(
        name="Timeout",
        description="Seconds that one frame may take before the engine counts as hung",
        default=60.0,
        min=0.5,
        max=86400.0,
    )

    def draw(self, context: Any) -> None:
        for name in ("command", "device", "timeout"):
            self.layout.prop(self, name)
