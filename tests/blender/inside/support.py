"""Graphs and scenes that the scenarios share."""

import time

import bpy
import numpy as np
from bl_ext.user_default.treadle import handlers, link

ADDON = "bl_ext.user_default.treadle"

# Raises its input by height * frame, and records that as `rise`.
LIFT = """
format = 2

[nodes.sheet]
type = "treadle.HostInput"
wires = { default = "grid.geometry" }

[nodes.grid]
type = "treadle.Grid"
inputs = { dims = [1, 1] }

[nodes.height]
type = "treadle.Input"
inputs = { type = "float", value = 0.25, range = [0, 9], description = "How high." }

[nodes.clock]
type = "treadle.Time"

[nodes.out]
type = "treadle.Kernel"
wires = { geometry = "sheet.geometry", height = "height.value", frame = "clock.frame" }
ports.inputs = { points = "pointf[3][]", height = "float", frame = "float" }
ports.outputs = { points = "pointf[3][]", rise = { type = "float[]", size = "launch" } }

[nodes.out.inputs]
dimSource = "points"
codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    lift = inputs.height * inputs.frame
    outputs.points[i] = inputs.points[i] + wp.vec3(0.0, lift, 0.0)
    outputs.rise[i] = lift
'''
"""

# The same, but `rise` is how far each point's normal faces up.
FACING = LIFT.replace(
    'height = "float", frame', 'normals = { type = "normalf[3][]", optional = true }, height = "float", frame'
)
FACING = FACING.replace("rise[i] = lift", "rise[i] = inputs.normals[i][1] if len(inputs.normals) else 0.0")

# Each step adds pull * seconds * (the first point of `driver`) to every point, so a frame depends on all before it.
DRIFT = """
format = 2

[nodes.sheet]
type = "treadle.HostInput"

[nodes.driver]
type = "treadle.HostInput"

[nodes.at]
type = "treadle.GetAttribute"
wires = { geometry = "driver.geometry" }

[nodes.pull]
type = "treadle.Input"
inputs = { type = "float", value = 1.0 }

[nodes.begin]
type = "treadle.SimulationBegin"
wires = { geometry = "sheet.geometry" }

[nodes.step]
type = "treadle.Kernel"
wires = { geometry = "begin.geometry", at = "at.value", pull = "pull.value", dt = "begin.deltaSeconds" }
ports.inputs = { points = "pointf[3][]", at = "pointf[3][]", pull = "float", dt = "float" }
ports.outputs = { points = "pointf[3][]" }

[nodes.step.inputs]
dimSource = "points"
codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    outputs.points[i] = inputs.points[i] + inputs.pull * inputs.dt * inputs.at[0]
'''

[nodes.out]
type = "treadle.SimulationEnd"
wires = { zone = "begin.zone", geometry = "step.geometry" }
"""


def add(folder, text, name="graph"):
    """A result of this graph, fed by the active object."""
    path = folder / f"{name}.treadle"
    path.write_text(text)
    assert bpy.ops.treadle.add(filepath=str(path)) == {"FINISHED"}
    return bpy.context.object


def select(*objects):
    """The first becomes active."""
    for each in bpy.context.view_layer.objects:
        each.select_set(False)
    for each in objects:
        each.select_set(True)
    bpy.context.view_layer.objects.active = objects[0]
    return objects[0]


def plane(**options):
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=3, y_subdivisions=2, **options)
    return bpy.context.object


def keyed_empty(*keys):
    empty = bpy.data.objects.new("driver", None)
    bpy.context.collection.objects.link(empty)
    for frame, empty.location in keys:
        empty.keyframe_insert("location", frame=frame)
    return empty


def curves_of(animated):
    action = animated.animation_data.action
    return action.fcurves if bpy.app.version < (4, 4) else action.layers[0].strips[0].channelbags[0].fcurves


def drift(folder):
    sheet, driver = plane(), keyed_empty((1, (0, 0, 1)), (12, (3, -2, 5)))
    result = add(folder, DRIFT)
    result.treadle.bindings["driver"].object = driver
    return sheet, driver, result


def drifted(sheet, driver, frame, pull=lambda frame: 1.0):
    """What DRIFT should give, from the driver's curves alone."""
    scene, curves = bpy.context.scene, curves_of(driver)
    steps = [[pull(f) * curve.evaluate(f) for curve in curves] for f in range(scene.frame_start + 1, frame + 1)]
    return read(sheet.data) + np.sum(steps, axis=0) * scene.render.fps_base / scene.render.fps


def go(frame):
    bpy.context.scene.frame_set(frame)


def evaluated(source):
    return source.evaluated_get(bpy.context.evaluated_depsgraph_get())


def read(data, name="position"):
    attribute = data.attributes[name]
    field = next(each for each in ("vector", "color", "value") if hasattr(attribute.data[0], each))
    return np.array([np.array(getattr(element, field)) for element in attribute.data])


def shown(result, name="position"):
    """What Blender would draw."""
    final = evaluated(result)
    assert not state(result).error, state(result).error
    return read(final.data, name)


def in_world(source):
    final = evaluated(source)
    matrix = np.array(final.matrix_world)
    return read(final.data) @ matrix[:3, :3].T + matrix[:3, 3]


def state(result):
    return link.links[result.session_uid]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def tick_until(condition, seconds=60):
    """Blender as a module runs no timers, so this stands in for its event loop."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(min(handlers.tick(), 0.05))


def render(path, size=(96, 72), samples=4, camera=((0, 0, 8), (0, 0, 0)), animation=False):
    scene = bpy.context.scene
    if scene.camera is None:
        scene.camera = bpy.data.objects.new("camera", bpy.data.cameras.new("camera"))
        scene.collection.objects.link(scene.camera)
        scene.camera.location, scene.camera.rotation_euler = camera
    scene.render.engine, scene.render.filepath = "CYCLES", str(path)
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.cycles.samples, scene.cycles.use_denoising = samples, False
    scene.view_settings.view_transform = "Standard"
    bpy.ops.render.render(write_still=True, animation=animation)


def pixels(path):
    image = bpy.data.images.load(str(path))
    return np.array(image.pixels).reshape(image.size[1], image.size[0], 4)[::-1, :, :3]


def glowing(attribute):
    """A material that emits an attribute."""
    material = bpy.data.materials.new(attribute)
    material.use_nodes = True
    nodes = material.node_tree.nodes
    reader = nodes.new("ShaderNodeAttribute")
    reader.attribute_name = attribute
    material.node_tree.links.new(reader.outputs["Color"], nodes["Material Output"].inputs["Surface"])
    return material
