import numpy as np
import pytest
from pxr import Usd, UsdGeom

import treadle as wp

TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0, 2, 0]], np.float32)
HERE, UNTURNED = (0, 0, 0), wp.quat_identity()


def bounds(stage, path, time):
    box = UsdGeom.BBoxCache(time, ["default"]).ComputeWorldBound(stage.GetPrimAtPath(path)).ComputeAlignedRange()
    return np.round([box.GetMin(), box.GetMax()], 4).tolist()


def test_shapes_lie_where_they_were_put_at_each_frame(tmp_path):
    asset = wp.render.UsdRenderer(tmp_path / "asset.usda")
    asset.render_box("box", (1, 0, 0), UNTURNED, (1, 1, 1))
    asset.save()
    renderer, quarter = wp.render.UsdRenderer(tmp_path / "shot.usdc", fps=10, scaling=2), (0, 0, 0.5**0.5, 0.5**0.5)
    renderer.register_body("body")
    for frame in (1, 2):
        renderer.begin_frame(frame / 10)
        renderer.render_box("box", (frame, 0, 0), quarter, (1, 2, 3), parent_body="body", color=(1, 0, 0))
        renderer.render_mesh("mesh", wp.array(frame * TRIANGLE, dtype=wp.vec3), [0, 1, 2], colors=TRIANGLE)
        renderer.render_points("points", TRIANGLE[: frame + 1], [0.5, 1, 2][: frame + 1], colors=(0, 1, 0))
        renderer.render_capsule("capsule", HERE, UNTURNED, 1, frame, up_axis=0)
        renderer.render_arrow("arrow", HERE, UNTURNED, 0.5, 4)
        renderer.render_line_strip("line", TRIANGLE, radius=0.5)
        renderer.render_ground(3, plane=(0, 0, 2, -2))
        ball = renderer.render_sphere("ball", HERE, UNTURNED, 2, is_template=True)
        renderer.add_shape_instance("copy", ball, None, (0, frame, 0), UNTURNED)
        renderer.render_ref("asset", str(tmp_path / "asset.usda"), (0, 0, frame), UNTURNED, (1, 1, 1))
        renderer.end_frame()
    renderer.save()
    stage = Usd.Stage.Open(str(tmp_path / "shot.usdc"))
    assert (stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (2, 10)
    assert bounds(stage, "/root/body/box", 1) == [[-2, -2, -6], [6, 2, 6]]
    expected = {
        "mesh": [[0, 0, 0], [4, 8, 0]],
        "points": [[-4, -2, -4], [4, 8, 4]],
        "capsule": [[-6, -2, -2], [6, 2, 2]],
        "arrow": [[-2, 0, -2], [2, 10, 2]],
        "line": [[-1, -1, -1], [3, 5, 1]],
        "ground": [[-6, -6, 2], [6, 6, 2]],
        "copy": [[-4, 0, -4], [4, 8, 4]],
        "asset": [[0, -2, 2], [4, 2, 6]],
    }
    assert {name: bounds(stage, f"/root/{name}", 2) for name in expected} == expected
    colours = UsdGeom.Mesh(stage.GetPrimAtPath("/root/mesh")).GetDisplayColorPrimvar()
    assert (colours.GetInterpolation(), np.array(colours.Get(2)).tolist()) == ("vertex", TRIANGLE.tolist())


def test_bad_input_is_refused():
    renderer = wp.render.UsdRenderer(Usd.Stage.CreateInMemory())
    with pytest.raises(ValueError, match="each from 0 to 2"):
        renderer.render_mesh("mesh", TRIANGLE, [0, 1, 3])
    with pytest.raises(ValueError, match="one colour or 3, not 2"):
        renderer.render_points("points", TRIANGLE, 1.0, colors=TRIANGLE[:2])
    with pytest.raises(AttributeError, match="only Warp's USD renderer"):
        wp.render.OpenGLRenderer()
