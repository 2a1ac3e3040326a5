import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle


@pytest.mark.parametrize("drag", [2, 5000])
def test_drag_leads_to_the_terminal_velocity_in_the_wind_and_a_volume(simulate, drag):
    flow = wp.Volume.load_from_numpy(np.full((8, 8, 8, 3), [0, 0, 2], np.float32), (-8, -8, -8), 2.0)
    start = {"points": [[0.0, 0, 0]], "accelerations": [[0, 1.81, 0]]}
    air = {"air": Bundle(volumes={"velocity": flow}), "wind": [1, 0, 0], "drag": drag}
    state = simulate("Particles", start, ground=False, **air).after(12)
    terminal, gained = np.array([1, -8 / drag, 2]), -np.expm1(-drag / 2)
    np.testing.assert_allclose(state["velocities"][0], terminal * gained, rtol=1e-3)
    np.testing.assert_allclose(state["points"][0], terminal * (0.5 - gained / drag), rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("is_mesh", [False, True])
def test_a_bounce_keeps_its_share_of_the_speed_and_bouncing_ends(simulate, shapes, is_mesh):
    floor = {"collider": shapes.made("Grid"), "ground": False} if is_mesh else {}
    ball = simulate("Particles", {"points": [[0, 1.01, 0]]}, drag=0, bounce=0.6, **floor)
    assert max(ball.after(steps)["points"][0, 1] for steps in range(12, 24)) == pytest.approx(0.01 + 0.6**2, abs=0.015)
    np.testing.assert_allclose(ball.after(60)["velocities"], 0, atol=0.05)
    assert ball.after(60)["points"][0, 1] == pytest.approx(0.01, abs=1e-3)


def test_a_particle_slides_as_far_as_coulomb_says(simulate):
    state = simulate("Particles", {"points": [[0, 0.01, 0]], "velocities": [[2.0, 0, 0]]}, friction=0.5, drag=0).after(
        16
    )
    assert state["points"][0, 0] == pytest.approx(2**2 / (2 * 0.5 * 9.81), abs=0.01)


@pytest.mark.parametrize("solver", ["Particles", "Granular", "Liquid"])
def test_a_box_that_moves_from_the_first_frame_loses_nothing(simulate, shapes, solver):
    def box(frame):
        return shapes.made("Box", size=[0.16, 0.6, 0.16], center=[0.03 + 0.05 * frame, 0.3, 0.08])

    points = simulate(solver, shapes.block((8, 4, 8), 0.02, 0), collider=box, radius=0.01).after(3)["points"]
    assert abs(points[:, 0] - 0.23).max() < 0.08
