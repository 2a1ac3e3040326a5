"""Scenarios: undoing past what the extension did between undo steps, which Blender alone would crash on."""

import bpy
from bl_ext.user_default.treadle import handlers
from support import LIFT, add, close, evaluated, go, plane, read, shown


def step():
    """In a window the handlers run after an edit's undo step, whereas a script's operator runs them first."""
    with handlers._working():
        bpy.ops.ed.undo_push()
    handlers.refresh(bpy.context.scene)


def steps_elsewhere():
    """Until one step equals the next in all else, Blender reads everything again at an undo."""
    other = bpy.data.objects.new("other", None)
    bpy.context.collection.objects.link(other)
    for other.location.x in range(3):
        step()


def check_undo_after_playback_made_a_point_cloud(folder):
    bpy.ops.treadle.add(filepath="example:embers")
    steps_elsewhere()
    assert "Treadle Points" not in bpy.data.objects["embers"].modifiers
    go(4)
    for move in (bpy.ops.ed.undo, bpy.ops.ed.undo, bpy.ops.ed.redo):
        move()
        go(5)
        modifier, _ = bpy.data.objects["embers"].modifiers
        assert [modifier.node_group] == list(bpy.data.node_groups)
        result = bpy.data.objects["embers"]
        assert len(evaluated(result).data.vertices) < len(result.data.vertices)  # The embers are a cloud now.

    if not hasattr(modifier, "properties"):
        radius = modifier.node_group.interface.items_tree["Radius"].identifier
        modifier[radius] = 0.5
        steps_elsewhere()
        bpy.ops.ed.undo()
        assert bpy.data.objects["embers"].modifiers[0][radius] == 0.5


def check_undoing_a_material_that_a_result_inherited(folder):
    for mesh in (plane().data, bpy.data.meshes.new("loose")):
        source = bpy.data.objects["Grid"]
        if not mesh.polygons:
            mesh.vertices.add(3)
            source.data = mesh
        else:
            add(folder, LIFT)
        steps_elsewhere()
        source.data.materials.append(bpy.data.materials.new("new"))
        step()
        assert list(bpy.data.objects["graph"].data.materials) == [bpy.data.materials["new"]]
        bpy.ops.ed.undo()
        go(2)
        assert not bpy.data.materials and not any(bpy.data.objects["graph"].data.materials)
    bpy.ops.ed.redo()
    assert list(bpy.data.objects["graph"].data.materials) == [bpy.data.materials["new"]]


def check_undoing_a_linked_copy_of_a_result(folder):
    plane()
    result = add(folder, LIFT)
    steps_elsewhere()
    bpy.context.collection.objects.link(result.copy())
    step()
    for move, count in ((bpy.ops.ed.undo, 1), (bpy.ops.ed.redo, 2), (bpy.ops.ed.undo, 1)):
        move()
        go(4)
        results = [each for each in bpy.data.objects if each.name.startswith("graph")]
        assert len({each.data for each in results} & set(bpy.data.meshes)) == count
        for each in results:
            close(shown(each) - read(bpy.data.objects["Grid"].data), [[0, 0, 1]] * 12)
