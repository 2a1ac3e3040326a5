"""Scenarios: the Qt editor, live on a result."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import bpy
import numpy as np
from bl_ext.user_default.treadle.child import find_command
from large import deforming_sheet, expect_lifted, points, vectors
from support import ADDON, LIFT, add, close, drift, drifted, evaluated, go, shown, state, tick_until

# The treadle command, with a user at its editor who carries out each line of Python that is put in a file.
COMMAND = """#!{python}
import sys
from pathlib import Path

import numpy as np

from treadle_cli import main

if "--editor" in sys.argv:
    from treadle_ui.hosted import HostTie

    def poll(tie, poll=HostTie.poll, order=Path({order!r})):
        window = tie._window
        if order.exists() and not window.evaluator.busy:
            exec(order.read_text(), dict(globals(), window=window, session=window.session))
            order.unlink()
        return poll(tie)

    HostTie.poll = poll
sys.exit(main())
"""


@contextmanager
def user_at_editor(folder):
    """Gives `do`, and `editor_shows`, for the editor of the active object."""
    order, command, seen = folder / "order", folder / "treadle", folder / "seen.npy"
    command.write_text(COMMAND.format(python=Path(find_command("")).with_name("python"), order=str(order)))
    command.chmod(0o755)

    def do(line):
        (folder / "draft").write_text(line)
        (folder / "draft").rename(order)
        tick_until(lambda: not order.exists() or not state(bpy.context.object).editor)

    def editor_shows(expected, name="points", node="out"):
        do(f"np.save({str(seen)!r}, window.evaluator.result({node!r}).outputs['geometry'][{name!r}].numpy())")
        return np.allclose(np.load(seen)[:, [0, 2, 1]] * [1, -1, 1], expected, atol=1e-5)

    preferences = bpy.context.preferences.addons[ADDON].preferences
    preferences.command = str(command)
    try:
        yield do, editor_shows
    finally:
        preferences.command = ""


def check_the_editor_follows_a_large_deforming_input_and_has_its_normals(folder):
    with user_at_editor(folder) as (do, editor_shows):
        source = deforming_sheet()
        result = add(folder, LIFT)
        go(2)
        bpy.ops.treadle.edit()
        do("window.evaluator.watch('test', 'sheet')")  # Past it, the graph renews the normals.
        for frame in (2, 3, 4, 7, 8, 9, 5):
            go(frame)
            expect_lifted(result, source, frame)
            tick_until(lambda: editor_shows(points(result)))
            assert editor_shows(vectors(evaluated(source).data.vertex_normals), "normals", "sheet")
        do("window.close()")
        tick_until(lambda: state(result).editor is None)
        for frame in (2, 3, 4):
            go(frame)
            expect_lifted(result, source, frame)
        assert state(result).stage._readers["sheet"].normals == "withheld"


def check_edits_show_in_blender_and_the_scene_in_the_editor(folder):
    def shows(expected):
        return np.allclose(shown(result), expected, atol=1e-5)

    with user_at_editor(folder) as (do, editor_shows):
        sheet, driver, result = drift(folder)
        go(5)
        saved = (folder / "graph.treadle").read_text()
        engine = state(result).engine
        with patch.object(engine, "send_sample", wraps=engine.send_sample) as sampling:
            assert bpy.ops.treadle.edit() == {"FINISHED"}
            tick_until(lambda: editor_shows(drifted(sheet, driver, 5)))
        assert not sampling.called, "opening the editor dropped the simulated frames"
        assert editor_shows([0, 0, 1], "normals")
        do("assert not session.graph.modified")
        go(8)
        tick_until(lambda: editor_shows(drifted(sheet, driver, 8)))
        sheet.data.vertices[0].co.z = 3
        sheet.data.update()
        tick_until(lambda: editor_shows(drifted(sheet, driver, 8)))

        do("session.graph.set('pull.value', 3.0)")
        tick_until(lambda: shows(drifted(sheet, driver, 8, lambda frame: 3.0)))
        do("session.graph.set('step.codeStr', session.graph.get('step.codeStr').replace('+ inputs', '- inputs'))")
        tick_until(lambda: shows(drifted(sheet, driver, 8, lambda frame: -3.0)))
        do("session.set_frame(4)")
        tick_until(lambda: bpy.context.scene.frame_current == 4)
        assert (folder / "graph.treadle").read_text() == saved

        do("session.graph.modified = False; window.close()")  # As when the changes are discarded.
        tick_until(lambda: state(result).editor is None)
        close(shown(result), drifted(sheet, driver, 4))
        assert not state(result).notice
