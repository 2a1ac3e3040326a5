"""Scenarios: geometry on its way to a graph and back."""

import os
import signal

import bpy
import numpy as np
from support import (
    FACING,
    LIFT,
    add,
    close,
    evaluated,
    glowing,
    go,
    in_world,
    pixels,
    plane,
    read,
    render,
    shown,
    state,
)

# A grid whose size follows the frame.
GROWING = """
format = 2

[nodes.out]
type = "treadle.Grid"
keyframes = { dims = [[1, [1, 1]], [9, [9, 17]]] }
"""

SPARKS = """
format = 2

[nodes.clock]
type = "treadle.Time"

[nodes.sparks]
type = "treadle.Kernel"
wires = { dim1 = "clock.frame" }
ports.outputs.points = { type = "pointf[3][]", size = "launch" }
inputs.codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.points[wp.tid()] = wp.vec3(float(wp.tid()) - 2.0, 0.0, 0.0)
'''

[nodes.one]
type = "treadle.SetAttribute"
wires = { value = "sparks.points" }
inputs = { name = "points" }

[nodes.out]
type = "treadle.Kernel"
wires = { geometry = "one.geometry" }
ports.inputs = { points = "pointf[3][]" }
ports.outputs.widths = { type = "float[]", size = "launch" }
ports.outputs.velocities = { type = "vectorf[3][]", size = "launch" }
ports.outputs.displayColor = { type = "colorf[3][]", size = "launch" }

[nodes.out.inputs]
dimSource = "points"
codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    outputs.widths[i] = 0.8
    outputs.velocities[i] = wp.vec3(0.0, 2.0, 3.0)
    outputs.displayColor[i] = wp.vec3(1.0, 0.0, 0.0)
'''
"""


def check_an_evaluated_mesh_is_deformed_and_its_source_kept(folder):
    bpy.ops.mesh.primitive_monkey_add(location=(1, 2, 3), rotation=(0.3, 0.2, 0.9), scale=(1, 1, 1))
    source = bpy.context.object
    source.scale = (1, 2, 0.5)
    source.modifiers.new("smooth", "SUBSURF").levels = 1
    before = read(source.data)
    result = add(folder, LIFT)
    for frame in (1, 7, 3):
        go(frame)
        close(shown(result), in_world(source) + np.array([0, 0, 0.25 * frame]))
        close(shown(result, "rise"), 0.25 * frame)
    final = evaluated(source).data
    assert [list(face.vertices) for face in result.data.polygons] == [list(face.vertices) for face in final.polygons]
    assert len(result.data.edges) == len(final.edges) and not result.data.validate()
    assert np.array_equal(read(source.data), before)

    source.data.vertices[0].co.x += 1
    source.data.update()
    source.location.x = -4
    close(shown(result), in_world(source) + np.array([0, 0, 0.75]))

    result.location = (0, 5, 0)  # The graph works in the result's space, so what it reads stays where it is.
    close(in_world(result), in_world(source) + np.array([0, 0, 0.75]))

    source.scale.x = -1
    centre = shown(result).mean(axis=0)
    assert sum((np.array(face.center) - centre) @ face.normal * face.area for face in result.data.polygons) > 0


def check_materials_uvs_and_attributes_come_back(folder):
    source = plane()
    mesh, random = source.data, np.random.default_rng(1)
    mesh.uv_layers[0].name = "Main UV"
    mesh.uv_layers.new(name="second")
    for name in ("red", "blue"):
        mesh.materials.append(bpy.data.materials.new(name))
    mesh.polygons[2].material_index = 1
    kinds = {"FLOAT": 1, "FLOAT_VECTOR": 3, "FLOAT_COLOR": 4, "BYTE_COLOR": 4, "QUATERNION": 4, "INT": 1, "BOOLEAN": 1}
    for (kind, width), domain in zip(kinds.items(), ["POINT", "FACE", "CORNER", "POINT"] * 2, strict=False):
        data = mesh.attributes.new(f"my {kind}", kind, domain).data
        field = next(each for each in ("vector", "color", "value") if hasattr(data[0], each))
        numbers = random.random(len(data) * width)
        data.foreach_set(field, (numbers * 2).astype(int).tolist() if kind in ("INT", "BOOLEAN") else numbers)
    source.vertex_groups.new(name="pin").add([1, 4], 0.5, "REPLACE")
    result = add(folder, LIFT)
    go(2)
    for name in ("Main UV", "second", "material_index", "sharp_face", *(f"my {kind}" for kind in kinds)):
        ours, theirs = result.data.attributes[name], mesh.attributes[name]
        assert (ours.domain, ours.data_type) == (theirs.domain, theirs.data_type), name
        close(shown(result, name), read(mesh, name))
    assert list(result.data.materials) == list(mesh.materials)
    assert result.data.uv_layers["Main UV"].active_render
    assert np.flatnonzero(shown(result, "pin") == 0.5).tolist() == [1, 4]
    assert "normals" not in result.data.attributes

    mesh.attributes.remove(mesh.attributes["my FLOAT"])
    mesh.update()
    assert "my FLOAT" not in evaluated(result).data.attributes


def check_normals_follow_a_scale_that_mirrors_or_flattens(folder):
    source = plane(rotation=(0.5, 0, 0))
    result = add(folder, FACING)
    for source.scale, side in (((2, 3, 0), 1), ((1e-9, 1e-9, 1e-9), 1), ((1, 2, -3), -1), ((-1, 2, 3), 1)):
        close(shown(result, "rise"), [side * np.cos(0.5)] * 12)
    source.scale = (0, 0, 0)
    close(shown(result, "rise"), [0] * 12)


def check_topology_follows_the_frame(folder):
    result = add(folder, GROWING)
    for frame in (1, 9, 5, 6):
        go(frame)
        assert len(evaluated(result).data.polygons) == frame * (2 * frame - 1), state(result).error
        assert not result.data.validate()
        assert all(face.normal.z > 0.99 for face in result.data.polygons)
    result.treadle.up = "Z"
    assert all(face.normal.y > 0.99 for face in evaluated(result).data.polygons)


def check_points_render_as_a_cloud(folder):
    result = add(folder, SPARKS)
    result.data.materials.append(glowing("displayColor"))
    bpy.context.scene.frame_start, bpy.context.scene.frame_end = 2, 5
    bpy.context.scene.frame_step = 3
    render(folder / "#", animation=True)
    for frame in (2, 5):
        red = pixels(folder / f"{frame}.png")[36, :, 0] > 0.5
        assert np.count_nonzero(np.diff(red.astype(int)) == 1) == frame
    go(4)
    close(read(result.data, "radius"), [0.4] * 4)
    close(read(result.data, "velocity"), [[0, -3, 2]] * 4)


def check_particles_beside_a_surface_become_a_cloud(folder):
    mesh = plane().data
    mesh.vertices.add(5)
    mesh.attributes.new("radius", "FLOAT", "POINT").data.foreach_set("value", [0.1] * 17)
    result = add(folder, LIFT)
    assert (len(shown(result)), len(evaluated(result).data.polygons)) == (12, 6)
    instances = bpy.context.evaluated_depsgraph_get().object_instances
    clouds = [read(each.object.data, "radius") for each in instances if each.object.type == "POINTCLOUD"]
    close(clouds, [[0.1] * 5])


def check_a_render_reads_attributes_and_hidden_inputs(folder):
    source = plane()
    source.data.materials.append(glowing("rise"))
    source.modifiers.new("twice", "ARRAY")
    source.hide_viewport = True
    result = add(folder, LIFT)
    result.treadle.bindings["sheet"].object = source
    result["treadle_height"] = 0.05
    bpy.context.scene.frame_current = 4  # Nothing has evaluated this frame, as in `blender -b -f 4`.
    render(folder / "still.png")
    image = pixels(folder / "still.png")
    srgb = 1.055 * 0.2 ** (1 / 2.4) - 0.055
    assert abs(image[36, 48, 0] - srgb) < 0.02 and abs(image[36, 85, 0] - srgb) < 0.02 and image[36, 10, 0] < 0.3


def check_a_mesh_of_the_artists_is_never_overwritten(folder):
    cube = plane()
    mesh = cube.data
    (folder / "graph.treadle").write_text(GROWING)
    cube.treadle.graph = str(folder / "graph.treadle")
    assert len(shown(cube)) == 4
    assert cube.data != mesh and len(mesh.vertices) == 12 and mesh.use_fake_user


def check_playback_deforms_an_input_once_and_misses_no_change(folder):
    source = plane()
    source.shape_key_add()
    key = source.shape_key_add()
    key.data.foreach_set("co", np.random.default_rng(2).random(36))
    for frame, key.value, source.location.x in ((1, 0.0, 0.0), (9, 1.0, 0.0), (20, 1.0, 4.0)):
        key.keyframe_insert("value", frame=frame)
        source.keyframe_insert("location", frame=frame)
    result = add(folder, FACING)

    def play(*frames):
        for frame in frames:
            go(frame)
            close(shown(result), in_world(source) + np.array([0, 0, 0.25 * frame]))
            normals = np.array([each.vector for each in evaluated(source).data.vertex_normals])
            close(shown(result, "rise"), normals[:, 2] * result.treadle.bindings["sheet"].normals)

    def hidden_frame():
        return next(each for each in bpy.data.scenes if each != bpy.context.scene).frame_current

    play(2, 3, 4, 5, 12, 13, 2, 6)
    assert hidden_frame() == 1
    expected = shown(result)
    play(7)
    source.hide_viewport = True  # Now only the hidden scene evaluates it.
    go(5)
    go(6)
    assert hidden_frame() == 6 and np.array_equal(shown(result), expected)
    source.hide_viewport = False
    play(7, 8)

    source.data.flip_normals()  # New faces, with the same counts.
    play(4, 5)
    assert [list(face.vertices) for face in result.data.polygons] == [list(f.vertices) for f in source.data.polygons]
    source.data.attributes.new("wet", "FLOAT", "POINT").data[3].value = 2
    play(6, 7)
    assert shown(result, "wet")[3] == 2
    os.kill(state(result).engine.process.pid, signal.SIGKILL)
    play(8, 9)
    result.treadle.bindings["sheet"].normals = False
    play(3, 4)
    assert "normals" not in result.data.attributes and "wet" in result.data.attributes
    source.modifiers.new("grow", "BUILD").frame_duration = 8
    play(4, 6, 8)


def check_curves_and_deforming_inputs(folder):
    source = plane()
    source.modifiers.new("wave", "WAVE")
    result = add(folder, LIFT)
    seen = []
    for frame in (2, 9):
        go(frame)
        seen.append(in_world(source))
        close(shown(result), seen[-1] + np.array([0, 0, 0.25 * frame]))
        # What Blender derives from the points must follow them.
        ours, theirs = evaluated(result), evaluated(source)
        close([face.normal for face in ours.data.polygons], [face.normal for face in theirs.data.polygons])
        close(np.array(ours.bound_box), np.array(theirs.bound_box) + np.array([0, 0, 0.25 * frame]))
        hits = [each.ray_cast((0.1, 0.1, 9), (0, 0, -1))[1].z for each in (ours, theirs)]
        close(hits[0], hits[1] + 0.25 * frame)
    assert not np.allclose(*seen)
    source.modifiers.new("grow", "BUILD").frame_duration = 12
    for frame in (4, 10):
        go(frame)
        assert len(result.data.polygons) == len(evaluated(source).data.polygons) > 0
    bpy.ops.object.text_add()
    result.treadle.bindings["sheet"].object = text = bpy.context.object
    assert len(shown(result)) == len(evaluated(text).to_mesh().vertices) > 20


SIZED = """
format = 2
nodes.sheet = { type = "treadle.HostInput" }

[nodes.out]
type = "treadle.Kernel"
wires = { geometry = "sheet.geometry" }
ports.inputs = { points = "pointf[3][]", widths = "float[]", turn = "quatf[4][]" }
ports.outputs = { points = "pointf[3][]", widths = "float[]", orientations = "quatf[4][]" }
inputs.dimSource = "points"
inputs.codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    outputs.points[i] = inputs.points[i] + wp.quat_rotate(inputs.turn[i], wp.vec3(0.0, 0.0, 1.0))
    outputs.widths[i] = inputs.widths[i] + 1.0
    outputs.orientations[i] = wp.quat_from_axis_angle(wp.vec3(0.0, 1.0, 0.0), wp.pi / 3.0)
'''
"""


def check_the_graph_works_in_metres_and_quaternions_keep_their_meaning(folder):
    source = plane(rotation=(0, 0, np.pi / 2))
    count, half = len(source.data.vertices), np.sqrt(0.5)
    source.data.attributes.new("radius", "FLOAT", "POINT").data.foreach_set("value", [3] * count)
    source.data.attributes.new("turn", "QUATERNION", "POINT").data.foreach_set("value", [half, 0, 0, half] * count)
    result = add(folder, SIZED)
    for frame, metre in ((2, 1), (3, 100)):
        bpy.context.scene.unit_settings.scale_length = 1 / metre
        go(frame)
        # The graph's +Z is Blender's -Y, which two quarter turns about Z take to +Y.
        np.testing.assert_allclose(shown(result), in_world(source) + np.float32([0, metre, 0]), atol=1e-3)
        np.testing.assert_allclose(shown(result, "radius"), 3 + metre / 2, atol=1e-3)
        assert result.data.attributes["orientations"].data_type == "QUATERNION"
        close(shown(result, "orientations"), np.tile([np.sqrt(0.75), 0, 0, 0.5], (count, 1)))
