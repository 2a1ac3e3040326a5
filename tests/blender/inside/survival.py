"""Scenarios: files, undo, and everything that can go wrong."""

import os
import shutil
import signal
import sys
from pathlib import Path

import bpy
import numpy as np
from bl_ext.user_default.treadle import handlers, panel
from support import ADDON, LIFT, add, close, drift, drifted, evaluated, go, plane, read, shown, state, tick_until


class Drawn:
    """Stands in for a layout, which Blender makes only in a window. It checks each property, operator and icon."""

    def __init__(self, result):
        self.layout, self.object, self.lines = self, result, []
        self.scene, self.preferences, self.region, self.width = bpy.context.scene, bpy.context.preferences, self, 4000
        panel.TreadlePanel.draw(self, self)

    def row(self, **options):
        return self

    column = box = separator = row

    def label(self, text="", icon="NONE", **options):
        assert icon in bpy.types.UILayout.bl_rna.functions["label"].parameters["icon"].enum_items
        self.lines.append(text)

    def prop(self, data, name, **options):
        data.path_resolve(name)
        self.label(**{"text": name, **options})

    def operator(self, name, **options):
        self.label(**{"text": getattr(bpy.ops.treadle, name.split(".")[1]).get_rna_type().name, **options})

    def progress(self, text, factor):
        self.label(f"{text}: {factor:.0%}")

    def menu(self, name):
        self.label(getattr(bpy.types, name).bl_label)


def panel_text(result):
    return "\n".join(Drawn(result).lines)


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


def check_saving_moving_and_reopening(folder):
    (project := folder / "project").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(project / "scene.blend"))
    _, _, result = drift(project)
    result["treadle_pull"] = 2.0
    go(7)
    before, engine = shown(result), state(result).engine.process.pid
    bpy.ops.wm.save_mainfile()
    moved = shutil.move(project, folder / "moved") / "scene.blend"
    with bpy.data.libraries.load(str(shutil.copy(moved, folder))) as (stored, _):
        assert (stored.scenes, sorted(stored.objects)) == (["Scene"], ["Grid", "driver", "graph"])
    bpy.ops.wm.open_mainfile(filepath=str(moved))
    assert not is_running(engine)
    sheet, driver, result = (bpy.data.objects[name] for name in ("Grid", "driver", "graph"))
    assert np.array_equal(shown(result), before)
    go(11)
    close(shown(result), drifted(sheet, driver, 11, lambda frame: 2.0))


def check_undo_and_redo(folder):
    def expect(offset):
        close(shown(bpy.data.objects["graph"]), read(bpy.data.objects["Grid"].data) + np.array(offset))

    source = plane()
    bpy.ops.ed.undo_push()
    engine = state(result := add(folder, LIFT)).engine.process.pid
    bpy.ops.ed.undo_push()
    source.location.x, result["treadle_height"] = 2, 1.0
    expect([2, 0, 1])
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo()
    expect([0, 0, 0.25])
    bpy.ops.ed.redo()
    expect([2, 0, 1])
    go(2)
    expect([2, 0, 2])
    bpy.ops.ed.undo()
    bpy.ops.ed.undo()
    assert "graph" not in bpy.data.objects and not is_running(engine) and len(bpy.data.scenes) == 1


def check_renaming_duplicating_and_deleting(folder):
    source = plane()
    result = add(folder, LIFT)
    source.name, result.name = "other", "renamed"
    go(2)
    close(shown(result), read(source.data) + np.array([0, 0, 0.5]))

    bpy.ops.object.duplicate(linked=True)
    twin = bpy.context.object
    twin["treadle_height"] = 1.0
    go(3)
    close(shown(twin)[:, 2], 3)
    close(shown(result)[:, 2], 0.75)
    engine = state(twin).engine.process.pid
    bpy.ops.object.delete()
    go(4)
    assert not is_running(engine)

    source.select_set(True)
    bpy.ops.object.delete()
    assert len(shown(result)) == 4  # The graph's own default.
    assert "other was deleted" in panel_text(result)
    result.treadle.bindings["sheet"].object = another = plane()
    assert len(shown(result)) == 12
    bpy.data.objects.remove(another)
    go(5)
    assert len(shown(result)) == 4


def check_an_engine_that_dies_or_hangs_is_restarted(folder):
    sheet, driver, result = drift(folder)
    go(5)
    os.kill(state(result).engine.process.pid, signal.SIGKILL)
    go(6)
    close(shown(result), drifted(sheet, driver, 6))
    assert "killed by signal 9, and was restarted" in panel_text(result)

    preferences, engine = bpy.context.preferences.addons[ADDON].preferences, state(result).engine.process.pid
    os.kill(engine, signal.SIGSTOP)
    preferences.timeout = 0.5
    try:
        go(7)
    finally:
        preferences.property_unset("timeout")
    assert "no answer for 0.5 s" in panel_text(result) and not is_running(engine)
    assert not evaluated(result).data.vertices
    go(8)
    close(shown(result), drifted(sheet, driver, 8))


def check_slow_work_does_not_hold_up_the_interface(folder):
    plane()
    endless = LIFT.replace("    outputs.rise[i] = lift", "    while lift > 5.0:\n        outputs.rise[i] = lift")
    result = add(folder, endless)
    engine = state(result).engine
    result["treadle_height"] = 6.0
    handlers.refresh(bpy.context.scene, 0.2)
    assert "Outdated" in panel_text(result)
    result["treadle_height"] = 2.0
    tick_until(lambda: not state(result).busy)
    close(shown(result)[:, 2], 2)
    assert state(result).engine is engine and "Frame 1 in" in panel_text(result)


def check_mistakes_are_reported_and_mended(folder):
    assert "Add Graph" in panel_text(plane())
    result, graph = add(folder, LIFT), folder / "graph.treadle"
    faces = LIFT.replace("rise = {", 'faceVertexIndices = "int[]", rise = {').replace(
        "ports.inputs = {", 'ports.inputs = { faceVertexIndices = "int[]",'
    )
    mistakes = {
        "lfit": LIFT.replace("= lift", "= lfit"),
        "out of": LIFT.replace("points[i] +", "points[i + 1] +"),
        "graph.treadle": "format = [",
        "no geometry": "format = 2",
        "uses point 99": faces.replace("rise[i] = lift", "faceVertexIndices[i] = 99"),
    }
    for frame, (expected, text) in enumerate(mistakes.items(), 2):
        graph.write_text(text)
        go(frame)
        assert expected in panel_text(result), panel_text(result)
        assert not evaluated(result).data.vertices
    graph.write_text(LIFT.replace("rise", "heat"))
    tick_until(lambda: not state(result).error)
    assert len(shown(result)) == 12 and "Cycles keeps the name 'heat'" in panel_text(result)

    preferences = bpy.context.preferences.addons[ADDON].preferences
    old = folder / "old"
    old.write_text("""#!/bin/sh\necho '{"kind": "hello", "version": 0}'\nexec cat >/dev/null\n""")
    old.chmod(0o755)
    try:
        for command, expected in ((folder / "none", "TREADLE_COMMAND"), (old, "blender build"), ("false", "status 1")):
            preferences.command = str(command)
            go(1)
            assert expected in panel_text(result), panel_text(result)
    finally:
        preferences.command = ""


def check_python_runs_only_once_trusted_and_trust_is_not_saved(folder):
    plane()
    mark = folder / "ran"
    result = add(folder, LIFT.replace("@wp.kernel", f"open({str(mark)!r}, 'w').close()\nprint('hello')\n@wp.kernel"))
    assert "Trust This Graph" in panel_text(result) and not mark.exists()
    bpy.ops.treadle.trust()
    assert len(shown(result)) == 12
    mark.unlink()
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "scene.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(folder / "scene.blend"))
    assert "Trust This Graph" in panel_text(bpy.data.objects["graph"]) and not mark.exists()


def check_disabling_leaves_nothing(folder):
    descriptors = set(os.listdir("/proc/self/fd"))
    _, _, result = drift(folder)
    go(3)
    engine = state(result).engine.process.pid
    assert "memfd:treadle" in Path("/proc/self/maps").read_text()
    bpy.ops.preferences.addon_disable(module=ADDON)
    try:
        lists = [each for each in bpy.app.handlers if isinstance(each, list)]
        assert not [handler for each in lists for handler in each if handler.__module__.startswith(ADDON)]
        assert not bpy.app.timers.is_registered(handlers.tick) and not is_running(engine)
        assert "memfd:treadle" not in Path("/proc/self/maps").read_text()
        assert set(os.listdir("/proc/self/fd")) == descriptors and len(sys._current_frames()) == 1
        assert len(bpy.data.scenes) == 1 and len(bpy.data.objects) == 3 and len(result.data.vertices) == 12
    finally:
        bpy.ops.preferences.addon_enable(module=ADDON)


def start_an_engine(folder):
    bpy.ops.treadle.add(filepath="example:ripple")
    assert len(shown(bpy.context.object)) == 161 * 161
    return state(bpy.context.object).engine.process.pid
