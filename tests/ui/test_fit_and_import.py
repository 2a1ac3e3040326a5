import pytest
from PySide6.QtCore import Qt

BOWL = """
format = 2
[nodes.bowl]
type = "treadle.Kernel"
ports.inputs = { x = "float", y = "float" }
ports.outputs = { loss = "float" }
[nodes.bowl.inputs]
codeStr = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.loss[0] = (inputs.x - 3.0) * (inputs.x - 3.0) + 2.0 * (inputs.y + 1.0) * (inputs.y + 1.0)
'''
"""
SCENE = """#usda 1.0
def OmniGraph "Graph"
{
    def OmniGraphNode "odd"
    {
        token node:type = "studio.Odd"
    }
}
"""


def test_a_fit_is_plotted_and_stored_as_one_step(open_editor):
    user = open_editor(BOWL)
    dialog = user.window.fit
    user.menu("Fit…")
    dialog.start.click()
    assert "tick" in dialog.status.text()
    assert [dialog.vary.item(row).text() for row in range(dialog.vary.count())] == ["bowl.x", "bowl.y"]
    for row in range(2):
        dialog.vary.item(row).setCheckState(Qt.CheckState.Checked)
    dialog.start.click()
    user.wait(lambda: not dialog.busy)
    assert dialog.plot.losses[0] == 11.0, dialog.status.text()
    assert not user.graph.modified
    dialog.apply.click()
    assert (user.graph.get("bowl.x"), user.graph.get("bowl.y")) == pytest.approx((3, -1), abs=1e-3)
    user.session.undo()
    assert (user.graph.get("bowl.x"), user.graph.get("bowl.y"), user.graph.undo_label) == (0, 0, None)


def test_a_usd_stage_is_imported_and_never_overwritten(user, tmp_path):
    (tmp_path / "old.usda").write_text(SCENE)
    with user.answering(tmp_path / "old.usda", "OK") as questions:
        user.press("Ctrl+O")
    assert "odd is a placeholder for studio.Odd" in questions[-1]
    user.press("Ctrl+S")
    assert "nodes.odd" in (tmp_path / "old.treadle").read_text()
    assert (tmp_path / "old.usda").read_text() == SCENE
