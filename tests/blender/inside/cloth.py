"""Scenario: Treadle's cloth on a Blender collider, from start to render."""

import bpy
import numpy as np
from support import add, go, pixels, render, shown

CLOTH = """
format = 2
nodes.sheet = { type = "treadle.HostInput" }
nodes.collider = { type = "treadle.HostInput" }
nodes.begin = { type = "treadle.SimulationBegin", wires = { geometry = "sheet.geometry" } }
nodes.out = { type = "treadle.SimulationEnd", wires = { zone = "begin.zone", geometry = "cloth.geometry" } }

[nodes.cloth]
type = "treadle.Cloth"
wires = { geometry = "begin.geometry", deltaSeconds = "begin.deltaSeconds", collider = "collider.geometry" }
"""
RADIUS = 0.4


def checked_material():
    material = bpy.data.materials.new("checked")
    material.use_nodes = True
    nodes, link = material.node_tree.nodes, material.node_tree.links.new
    checker = nodes.new("ShaderNodeTexChecker")
    checker.inputs["Color2"].default_value, checker.inputs["Scale"].default_value = (0.7, 0.02, 0.02, 1), 10
    link(nodes.new("ShaderNodeUVMap").outputs[0], checker.inputs["Vector"])
    link(checker.outputs["Color"], nodes["Principled BSDF"].inputs["Base Color"])
    return material


def check_cloth_drapes_over_a_moving_collider(folder, size=(160, 120), samples=4):
    scene = bpy.context.scene
    bpy.ops.mesh.primitive_plane_add(size=30)
    bpy.ops.object.light_add(type="SUN", rotation=(0.7, 0.3, 0.5))
    bpy.context.object.data.energy = 2.5
    scene.world = bpy.data.worlds.new("sky")
    scene.world.color = (0.3, 0.3, 0.3)
    bpy.ops.mesh.primitive_ico_sphere_add(subdivisions=3, radius=RADIUS)
    ball = bpy.context.object
    for frame, ball.location in ((12, (0, 0, 0.4)), (30, (0.15, 0, 0.75))):
        ball.keyframe_insert("location", frame=frame)
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=32, y_subdivisions=32, size=1.8, location=(0, 0, 1))
    bpy.context.object.data.materials.append(checked_material())
    bpy.context.object.data.shade_smooth()
    result = add(folder, CLOTH)
    result.treadle.bindings["collider"].object = ball

    played = {}
    for frame in range(1, 31):
        go(frame)
        played[frame] = shown(result)
        assert np.linalg.norm(played[frame] - ball.location, axis=1).min() > 0.97 * RADIUS
    assert abs(played[30][:, 2].max() - (0.75 + RADIUS)) < 0.05 and 0 < played[30][:, 2].min() < 0.4
    for frame in (9, 22, 1):
        go(frame)
        assert np.array_equal(shown(result), played[frame])

    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "cloth.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(folder / "cloth.blend"))
    bpy.context.scene.frame_current = 30
    render(folder / "cloth.png", size, samples, camera=((0, -3.4, 1.7), (1.25, 0, 0)))
    assert np.array_equal(shown(bpy.data.objects["graph"]), played[30])
    image = pixels(folder / "cloth.png")
    red = image[..., 0] > image[..., 1] + 0.2
    assert 0.03 < red.mean() < 0.3 and red[size[1] // 3 : size[1] // 2].any()
