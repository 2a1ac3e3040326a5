import numpy as np
import pytest

from treadle_ogn import Bundle

FREE = {"ground": False, "selfCollision": False}
WEIGHTLESS = {"gravity": [0, 0, 0], "ground": False, "drag": 0, "damping": 0}


@pytest.mark.parametrize("substeps", [1, 4])
def test_a_hosts_wall_pushes_at_its_own_speed_from_the_first_step(simulate, shapes, substeps):
    wall = shapes.made("Grid", size=[2, 2], dims=[1, 1])

    def collider(frame):
        return wall | {"points": wall["points"] + [0, (frame - 1) / 4 - 0.05, 0]}

    cloth = simulate("Cloth", shapes.made("Grid", dims=[3, 3]), collider=collider, **WEIGHTLESS)
    cloth.graph.set("begin.substeps", substeps)
    np.testing.assert_allclose(cloth.after(3)["velocities"], [[0, 6, 0]] * 16, atol=0.3)


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int64, np.float64])
def test_pins_may_be_of_any_type(simulate, shapes, kind):
    sheet = Bundle(shapes.made("Grid", dims=[1, 1]) | {"pins": np.array([1, 1, 0, 0], kind)})
    heights = simulate("Cloth", sheet, **FREE).after(2)["points"][:, 1]
    assert (heights[:2] == 0).all() and (heights[2:] < 0).all()
