import numpy as np
import pytest


@pytest.mark.parametrize("counts", [(1, 1, 1), (3, 1, 3), (3, 2, 3)])
@pytest.mark.parametrize("degrees", [20, 40, 60])
def test_grains_slide_on_a_ramp_as_coulomb_says(simulate, shapes, counts, degrees):
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    ramp, start = shapes.made("Grid", size=[8, 8], dims=[1, 1]), shapes.block(counts, 0.04, 0, jitter=0)["points"]
    sand = simulate(
        "Granular", {"points": start @ turn}, collider=ramp | {"points": ramp["points"] @ turn}, ground=False
    )
    slid = (sand.after(12)["points"] @ turn.T - start)[start[:, 1] < 0.04, 0].mean()
    assert slid == pytest.approx(
        max(9.81 * (sin - 0.6 * cos) * 0.5**2 / 2, 0), rel=0.2 if counts[1] > 1 else 0.05, abs=0.02
    )


@pytest.mark.parametrize("counts", [(1, 1, 1), (3, 2, 3)])
def test_a_belt_carries_grains(simulate, shapes, counts):
    def belt(frame):
        sheet = shapes.made("Grid", size=[4, 4], dims=[1, 1], center=[0.5 * (frame - 1) / 24, 0, 0])
        return sheet | {"velocities": np.tile([0.5, 0, 0], (4, 1))}

    start = shapes.block(counts, 0.04, 0, jitter=0)
    carried = simulate("Granular", start, collider=belt, ground=False).after(24)["points"] - start["points"]
    assert carried[:, 0].mean() == pytest.approx(0.5 - 0.5**2 / (2 * 0.6 * 9.81), abs=0.02)


def test_a_heap_rests_at_one_height_at_any_rate_and_distance(simulate, shapes):
    heights = []
    for fps, far in ((24, 0), (96, 0), (24, 2000)):
        sand = simulate("Granular", shapes.block((7, 14, 7), 0.042, far, jitter=0.15), groundHeight=far)
        sand.graph.set_timeline(fps=fps)
        points = sand.after(2 * fps)["points"]
        assert np.percentile(abs(sand.after(3 * fps)["points"] - points), 95) < 1e-3
        heights.append(np.percentile(points[:, 1] - far, 97))
    assert max(heights) < 1.25 * min(heights) and min(heights) > 0.12
