"""Scenarios: the Qt editor, live on a result."""

from pathlib import Path

import bpy
import numpy as np
from bl_ext.user_default.treadle.child import find_command
from support import ADDON, close, drift, drifted, go, shown, state, tick_until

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


def check_edits_show_in_blender_and_the_scene_in_the_editor(folder):
    order, command, seen = folder / "order", folder / "treadle", folder / "seen.npy"
    command.write_text(COMMAND.format(python=Path(find_command("")).with_name("python"), order=str(order)))
    command.chmod(0o755)

    def do(line):
        (folder / "draft").write_text(line)
        (folder / "draft").rename(order)
        tick_until(lambda: not order.exists() or not state(result).editor)

    def editor_shows(expected):
        do(f"np.save({str(seen)!r}, window.evaluator.result('out').outputs['geometry']['points'].numpy())")
        return np.allclose(np.load(seen)[:, [0, 2, 1]] * [1, -1, 1], expected, atol=1e-5)

    def shows(expected):
        return np.allclose(shown(result), expected, atol=1e-5)

    preferences = bpy.context.preferences.addons[ADDON].preferences
    preferences.command = str(command)
    try:
        sheet, driver, result = drift(folder)
        go(5)
        saved = (folder / "graph.treadle").read_text()
        assert bpy.ops.treadle.edit() == {"FINISHED"}
        tick_until(lambda: editor_shows(drifted(sheet, driver, 5)))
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
    finally:
        preferences.command = ""
