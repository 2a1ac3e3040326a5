"""Scenario: one shot from the quick set-ups, through a bake and another session, to a render."""

import shutil
from pathlib import Path

import bpy
import numpy as np
from baking import no_engine
from components import drawn
from support import go, in_world, pixels, render, select, shown, state

LAST = 10


def skinned(rig):
    """The active mesh follows the hips below the waist, and the chest above it."""
    skin = bpy.context.object
    bpy.ops.object.transform_apply()
    hips, chest = (skin.vertex_groups.new(name=name) for name in ("hips", "chest"))
    for vertex in skin.data.vertices:
        share = float(np.clip((vertex.co.z - 0.8) / 0.4, 0, 1))
        hips.add([vertex.index], 1 - share, "REPLACE")
        chest.add([vertex.index], share, "REPLACE")
    skin.parent = skin.modifiers.new("skin", "ARMATURE").object = rig
    skin.data.shade_smooth()
    return skin


def group(mesh, name, holds):
    mesh.vertex_groups.new(name=name).add([each.index for each in mesh.data.vertices if holds(each.co)], 1, "REPLACE")


def figure():
    """A body with a head, and a skirt, which step aside and lean."""
    bpy.ops.object.armature_add(enter_editmode=True)
    rig = bpy.context.object
    hips, chest = rig.data.edit_bones[0], rig.data.edit_bones.new("chest")
    hips.name, chest.head, chest.tail, chest.parent = "hips", (0, 0, 1), (0, 0, 1.5), hips
    bpy.ops.object.mode_set(mode="OBJECT")
    rig.pose.bones["chest"].rotation_mode = "XYZ"
    for frame, rig.location.x, rig.pose.bones["chest"].rotation_euler.z in ((1, 0, 0), (14, 0.3, -0.35)):
        rig.keyframe_insert("location", frame=frame)
        rig.pose.bones["chest"].keyframe_insert("rotation_euler", frame=frame)
    bpy.ops.mesh.primitive_uv_sphere_add(segments=12, ring_count=10, location=(0, 0, 0.72), scale=(0.16, 0.16, 0.72))
    trunk = bpy.context.object
    bpy.ops.mesh.primitive_uv_sphere_add(segments=12, ring_count=8, radius=0.13, location=(0, 0, 1.52))
    select(bpy.context.object, trunk)
    bpy.ops.object.join()
    body = skinned(rig)
    group(body, "hair", lambda at: at.z > 1.56)
    bpy.ops.mesh.primitive_cone_add(vertices=16, radius1=0.42, radius2=0.19, depth=0.5, end_fill_type="NOTHING")
    bpy.context.object.location.z = 0.6
    skirt = skinned(rig)
    group(skirt, "pins", lambda at: at.z > 0.8)
    return body, skirt


def quick(kind, *objects, **settings):
    select(*objects)
    assert bpy.ops.treadle.quick(kind=kind) == {"FINISHED"}
    result = bpy.context.object
    assert not state(result).error, state(result).error
    for name, value in settings.items():
        assert f"treadle_{name}" in result
        result[f"treadle_{name}"] = value
    return result


def check_a_figure_with_cloth_and_hair_a_splash_and_a_fire(folder, size=(120, 72), samples=4, rough=True):
    scene = bpy.context.scene
    scene.frame_end, scene.world = LAST, bpy.data.worlds.new("sky")
    scene.world.color = (0.15, 0.15, 0.15)
    bpy.ops.mesh.primitive_plane_add(size=30, location=(0, 0, -0.01))
    bpy.ops.object.light_add(type="SUN", rotation=(0.9, 0.3, 0.2))
    bpy.context.object.data.energy = 1.5
    body, skirt = figure()
    bpy.ops.mesh.primitive_ico_sphere_add(radius=0.22, location=(-1.2, 0, 0.5))
    drop = bpy.context.object
    bpy.ops.mesh.primitive_ico_sphere_add(radius=0.15, location=(1.4, 0, 0.15))
    coal = bpy.context.object
    results = [
        quick("CLOTH", skirt, body, **{"subdivisions": 2} if rough else {}),
        quick("HAIR", body, **{"guides": 20, "count": 1500, "width": 0.004} if rough else {}),
        quick("LIQUID", drop, **{"spacing": 0.04} if rough else {}),
        quick("FIRE", coal, **{"resolution": 24} if rough else {}),
    ]
    (project := folder / "project").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(project / "shot.blend"))
    for result in results:
        assert not state(result).error and Path(bpy.path.abspath(result.treadle.graph)).parent == project / "treadle"
        select(result)
        assert bpy.ops.treadle.bake() == {"FINISHED"}
    names = [each.name for each in (body, skirt, *results)]
    bpy.ops.wm.save_mainfile()

    with no_engine():
        bpy.ops.wm.open_mainfile(filepath=str(shutil.move(project, folder / "farm") / "shot.blend"))
        bpy.context.scene.frame_current = LAST
        render(folder / "shot.png", size, samples, camera=((0.1, -5.2, 1.6), (1.42, 0, 0)))
        go(LAST)
        body, skirt, cloth, hair, liquid, fire = (bpy.data.objects[name] for name in names)
        waist = in_world(skirt)[in_world(skirt)[:, 2] > 0.8]
        assert waist[:, 0].mean() > 0.2 and np.linalg.norm(waist[:, None] - shown(cloth), axis=2).min(1).max() < 1e-3
        assert np.ptp(shown(cloth)[:, 1]) < 0.75, "the skirt has not fallen"
        roots, head = drawn(hair, "CURVES")[0][::8], in_world(body)[: 12 * 7 + 2].mean(axis=0)
        assert head[0] > 0.3 and np.allclose(np.linalg.norm(roots - head, axis=1), 0.127, atol=0.005)
        assert shown(liquid)[:, 2].min() < 0.03 and np.ptp(shown(liquid)[:, 0]) > 0.5
        assert {"density", "flame"} <= drawn(fire, "VOLUME")[0].keys()
    red, green, blue = pixels(folder / "shot.png").transpose(2, 0, 1)
    left, middle, right = (slice(size[0] * k // 3, size[0] * (k + 1) // 3) for k in range(3))
    top, bottom = slice(size[1] // 3), slice(size[1] // 2, None)
    assert (red > green + 0.2)[bottom, middle].mean() > 0.05, "the cloth"
    assert (red > 1.4 * blue)[top].mean() > 0.003, "the hair"
    assert (blue > red + 0.05)[:, left].mean() > 0.01, "the water"
    assert ((red > 0.9) & (blue < 0.7))[:, right].mean() > 0.01, "the flames"
