"""Scenarios: meshes so large that the changes of axes fuse with the graph, which then reads shared memory itself."""

import bpy
import numpy as np
from support import DRIFT, FACING, LIFT, add, close, evaluated, go, state

SIDE = 260


def vectors(data):
    values = np.empty((len(data), 3), np.float32)
    data.foreach_get("vector", values.reshape(-1))
    return values


def points(candidate):
    final = evaluated(candidate)
    matrix = np.array(final.matrix_world)
    return vectors(final.data.attributes["position"].data) @ matrix[:3, :3].T + matrix[:3, 3]


def deforming_sheet():
    """It deforms until frame 6, rests until 10, then turns and mirrors, and deforms again from 14."""
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=SIDE - 1, y_subdivisions=SIDE - 1)
    source = bpy.context.object
    source.shape_key_add()
    key = source.shape_key_add()
    key.data.foreach_set("co", np.random.default_rng(2).random(3 * SIDE**2, np.float32))
    for frame, key.value in ((1, 0.0), (6, 0.5), (14, 0.5), (20, 0.1)):
        key.keyframe_insert("value", frame=frame)
    for frame, source.rotation_euler.x, source.scale.y in ((10, 0.0, 1.0), (13, 1.0, -2.0)):
        source.keyframe_insert("rotation_euler", frame=frame)
        source.keyframe_insert("scale", frame=frame)
    return source


def expect_lifted(result, source, frame, height=0.25):
    found = points(result)
    assert not state(result).error, state(result).error
    close(found, points(source) + np.array([0, 0, height * frame]))


def check_every_frame_is_right_in_any_order(folder):
    source = deforming_sheet()
    result = add(folder, LIFT)
    for frame in (*range(1, 19), 3, 3, 8, 7, 16, 2, 9, 8, 15):
        go(frame)
        expect_lifted(result, source, frame)
    for height in (0.5, 2.0, 1.0):  # The same sample serves again.
        result["treadle_height"] = height
        result.update_tag()
        expect_lifted(result, source, 15, height)
    for frame, result.treadle.output in ((4, "sheet.geometry"), (5, "out.geometry")):
        for each in range(frame, frame + 3):
            go(each)
            expect_lifted(result, source, each, float(frame == 5))


def check_a_result_that_was_never_stored_outlasts_its_sample(folder):
    """`out` is left out of memory, and is not run again while the source rests and later samples replace its own."""
    source = deforming_sheet()
    result = add(folder, LIFT.replace(', frame = "clock.frame"', "").replace('"points"\n', '"points"\nframe = 2.0\n'))
    for frame in (2, 3, 4, 5, 6, 7, 8, 9, 10):
        go(frame)
    state(result).writer.forget()
    go(9)
    expect_lifted(result, source, 2)


def check_a_simulation_starts_from_its_own_frames_sample(folder):
    source = deforming_sheet()
    go(1)
    start = points(source)
    result = add(folder, DRIFT)
    result.treadle.bindings["driver"].object = source
    scene, moved = bpy.context.scene, {1: np.zeros(3)}
    for frame in range(2, 9):
        go(frame)
        moved[frame] = moved[frame - 1] + points(source)[0] / scene.render.fps
        close(points(result), start + moved[frame])
    state(result).restart()
    for frame in (1, 2, 7, 3, 8):
        go(frame)
        close(points(result), start + moved[frame])


def check_a_fault_in_a_fused_kernel_names_its_node_and_passes(folder):
    source = deforming_sheet()
    result = add(folder, LIFT.replace("rise[i] = lift", "rise[i] = float(i // (int(inputs.frame) - 5))"))
    for frame in range(1, 9):
        go(frame)
        if frame == 5:
            assert "out" in state(result).error and "zero" in state(result).error, state(result).error
        else:
            expect_lifted(result, source, frame)


READ_NORMALS = """
[nodes.reader]
type = "treadle.Kernel"
wires.geometry = "out.geometry"
ports = { inputs.normals = "normalf[3][]", outputs.tangents = "vectorf[3][]" }
inputs.dimSource = "normals"
inputs.codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.tangents[wp.tid()] = inputs.normals[wp.tid()]
'''
"""


def check_a_simulation_starts_over_when_its_normals_are_first_read(folder):
    """The state carries the first frame's normals, which nothing reads until frame 5."""
    source = deforming_sheet()
    go(3)
    bpy.context.scene.frame_start = 3
    normals = vectors(evaluated(source).data.vertex_normals)
    still = DRIFT.replace("ports.outputs = { points =", "ports.outputs = { drift =").replace(
        "outputs.points", "outputs.drift"
    )
    result = add(folder, still + READ_NORMALS)
    result.treadle.bindings["driver"].object = source
    go(4)
    go(5)
    before = points(result)
    assert "normals" not in result.data.attributes
    result.treadle.output = "reader.geometry"
    close(points(result), before)
    close(vectors(result.data.attributes["tangents"].data), normals)


def check_normals_cross_only_once_a_node_reads_them(folder):
    source = deforming_sheet()
    result = add(folder, LIFT)
    go(2)
    assert state(result).stage._readers["sheet"].normals == "withheld"
    (folder / "graph.treadle").write_text(FACING)
    for frame in (3, 4, 5):
        go(frame)
        expect_lifted(result, source, frame)
        rise = np.empty(SIDE**2, np.float32)
        result.data.attributes["rise"].data.foreach_get("value", rise)
        close(rise, vectors(evaluated(source).data.vertex_normals)[:, 2])
        assert "normals" not in result.data.attributes
    (folder / "graph.treadle").write_text(
        LIFT + '[nodes.fresh]\ntype = "treadle.Normals"\nwires.geometry = "out.geometry"'
    )
    result.treadle.output = "fresh.geometry"
    go(1)
    close(vectors(result.data.attributes["normals"].data), [[0, 0, 1]] * SIDE**2)
