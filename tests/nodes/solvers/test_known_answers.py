import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, Engine, Graph

VACUUM = {"drag": 0, "damping": 0}


def least_gap(one, other):
    distances = np.linalg.norm(one[:, None] - other, axis=2)
    return (distances + 9 * np.eye(len(one)) if one is other else distances).min()


@pytest.mark.parametrize(("solver", "inputs"), [("Cloth", VACUUM), ("Granular", {}), ("Liquid", {})])
def test_free_fall(simulate, shapes, solver, inputs):
    state = simulate(solver, shapes.made("Grid", dims=[3, 3], center=[0, 2, 0]), **inputs).after(12)
    np.testing.assert_allclose(state["points"][:, 1], 2 - 9.81 * 0.5**2 / 2, atol=0.02)
    np.testing.assert_allclose(state["velocities"][:, 1], -9.81 * 0.5, rtol=0.01)


def test_pins_follow_their_targets(simulate, shapes):
    sheet = shapes.made("Grid", dims=[4, 4], center=[0, 2, 0]) | {"pins": 1.0 * (np.arange(25) < 5)}
    moved = simulate("Cloth", sheet, targets=lambda frame: {"points": sheet["points"] + [0.05 * frame, 0, 0]}).after(5)
    np.testing.assert_allclose(moved["points"][:5], sheet["points"][:5] + np.array([0.3, 0, 0]), atol=1e-6)


def test_cloth_rides_a_rising_ball(simulate, shapes):
    def ball(frame):
        return shapes.made("Sphere", radius=0.3, center=[0, 0.3 + 0.04 * frame, 0])

    cloth = simulate("Cloth", shapes.made("Grid", dims=[20, 20], center=[0, 0.75, 0]), collider=ball, thickness=0.02)
    for steps in range(1, 16):
        offsets = cloth.after(steps)["points"] - [0, 0.34 + 0.04 * steps, 0]
        assert np.linalg.norm(offsets, axis=1).min() > 0.31
    assert offsets[220, 1] == pytest.approx(0.32, abs=0.02)


@pytest.mark.parametrize("collides", [True, False])
def test_one_layer_of_cloth_holds_up_another(simulate, shapes, collides):
    low, high = shapes.made("Grid", dims=[20, 20]), shapes.made("Grid", size=[0.5, 0.5], dims=[10, 10])
    high["points"] += [0.02, 0.2, 0.01]
    high["faceVertexIndices"] += 441
    both = {name: np.concatenate([low[name], high[name]]) for name in low} | {"pins": 1.0 * (np.arange(562) < 441)}
    heights = simulate("Cloth", both, ground=False, selfCollision=collides).after(12)["points"][441:, 1]
    assert heights.min() > 0.005 if collides else heights.max() < -0.5


def test_a_grain_slides_as_far_as_coulomb_says(simulate):
    grain = simulate("Granular", {"points": [[0, 0.02, 0]], "velocities": [[2.0, 0, 0]]}, friction=0.5).after(16)
    np.testing.assert_allclose(grain["points"], [[2**2 / (2 * 0.5 * 9.81), 0.02, 0]], atol=0.01)


def test_sand_comes_to_rest_in_a_heap(simulate, shapes):
    state = simulate("Granular", shapes.block((6, 12, 6), 0.042, 0, jitter=0.1)).after(36)
    points = state["points"]
    assert points[:, 1].min() >= 0.0199 and points[:, 1].max() > 0.1
    assert least_gap(points, points) > 0.9 * 0.04
    assert np.median(np.linalg.norm(state["velocities"], axis=1)) < 0.01


@pytest.mark.parametrize("solver", ["Granular", "Liquid", "Particles"])
def test_a_fast_thin_wall_sweeps_particles_before_it(simulate, shapes, solver):
    def wall(frame):
        sheet = shapes.made("Grid", size=[9, 9], dims=[1, 1])
        return sheet | {"points": sheet["points"][:, [1, 0, 2]] + [0.15 * frame - 0.5, 0, 0]}

    assert simulate(solver, shapes.block((3, 3, 3), 0.04, 0), collider=wall).after(6)["points"][:, 0].min() > 0.56


def test_a_pulse_travels_at_the_wave_speed(simulate, shapes):
    strip = shapes.made("Grid", size=[4, 0.04], dims=[400, 4])
    x = strip["points"][:, 0]

    def pulse(x):
        return 0.1 * np.exp(-((x / 0.15) ** 2))

    points = simulate("Wave", strip | {"heights": pulse(x)}, speed=1.2, damping=0).after(24)["points"]
    np.testing.assert_allclose(points[:, 1], (pulse(x - 1.2) + pulse(x + 1.2)) / 2, atol=0.002)


def test_a_ball_displaces_its_volume_of_water(simulate, shapes):
    def ball(frame):
        return shapes.made("Sphere", radius=0.2, center=[0, 0.3 if frame < 3 else 0, 0])

    heights = simulate("Wave", shapes.made("Grid", dims=[60, 60]), collider=ball, splash=1, depth=20).after(2)[
        "heights"
    ]
    assert heights.sum() / 60**2 == pytest.approx(2 / 3 * np.pi * 0.2**3, rel=0.05)


def test_a_flock_steers_as_brute_force_does(simulate):
    random = np.random.default_rng(0)
    points, velocities = random.random((200, 3)), random.normal(size=(200, 3))
    free = {"minSpeed": 0, "maxSpeed": 9, "agility": 1000, "ground": False}
    state = simulate("Flock", {"points": points, "velocities": velocities}, **free).after(1)
    offsets = points - points[:, None]
    distances = (np.linalg.norm(offsets, axis=2) + np.eye(200))[..., None]
    seen = (distances < 0.25) / np.maximum((distances < 0.25).sum(axis=1, keepdims=True), 1)
    pulls = seen * (3 * (velocities - velocities[:, None]) + 6 * offsets)
    pulls -= 8 * offsets / distances * np.maximum(1 - distances / 0.12, 0)
    np.testing.assert_allclose(
        state["velocities"], velocities + (pulls.sum(axis=1) + np.array([0, 1, 0]) - points) / 24, atol=1e-4
    )


def test_a_flock_never_enters_a_collider(simulate, shapes):
    birds = shapes.block((4, 4, 4), 0.1, [0.7, 0.8, 0])
    flock = simulate("Flock", birds, collider=shapes.made("Sphere", center=[0, 1, 0]), homing=50, sight=0.02)
    nearest = min(least_gap(flock.after(steps)["points"], np.array([[0, 1, 0]])) for steps in range(30))
    assert 0.54 < nearest < 0.6


def test_smoke_loses_its_divergence_and_none_flows_into_walls(simulate, shapes):
    noise = np.random.default_rng(0).standard_normal((18, 18, 18, 3), np.float32)
    flow = Bundle({"flow": wp.array(noise, dtype=wp.vec3)}, {"flow": "whole"})
    box = {"dims": [16] * 3, "cellSize": 0.1, "center": [0, 0.8, 0], "tolerance": 1e-5}
    wall = shapes.made("Box", size=[0.38] * 3, center=[0, 0.8, 0])
    flow = simulate("Smoke", flow, collider=wall, **box).after(1)["flow"]
    divergence = sum(np.diff(flow[..., axis], axis=axis, append=0)[1:-1, 1:-1, 1:-1] for axis in range(3))
    assert flow.std() > 0.2 and abs(divergence).max() < 1e-3
    assert not flow[:, 1, :, 1].any() and not flow[7:12, 7:11, 7:11, 0].any()


def test_smoke_is_made_at_the_rate(simulate, shapes):
    box = {"dims": [12] * 3, "cellSize": 0.1, "center": [0] * 3, "ground": False}
    smoke = simulate("Smoke", {}, source=shapes.made("Box", size=[0.38] * 3), rate=24, **box)
    assert smoke.after(1)["density"].sum() == pytest.approx(4**3)


def test_smoke_goes_with_the_wind(simulate):
    def puff(centre):
        x, y, z = np.indices((42, 22, 22))
        return np.exp(-((x - centre) ** 2 + (y - 10) ** 2 + (z - 10) ** 2) / 25).astype("f4")

    calm = {"buoyancy": [0] * 3, "dissipation": 0, "ground": False}
    start = Bundle({"density": puff(15)}, {"density": "whole"})
    density = simulate("Smoke", start, dims=[40, 20, 20], cellSize=0.1, wind=[1, 0, 0], **calm).after(12)["density"]
    np.testing.assert_allclose(density[1:-1, 1:-1, 1:-1], puff(20)[1:-1, 1:-1, 1:-1], atol=0.08)


def sea(size, **inputs):
    graph = Graph()
    graph.add("treadle.Grid", inputs={"size": [size, size], "dims": [100, 100]})
    graph.add("treadle.Ocean", inputs=inputs)
    graph.connect("grid.geometry", "ocean.geometry")
    return (Engine(graph).evaluate(f"ocean.{name}").numpy().reshape(101, 101, 3) for name in ("points", "normals"))


def test_the_sea_has_the_significant_height_of_its_wind_and_true_normals():
    points, _ = sea(5000, windSpeed=10)
    assert 4 * points[..., 1].std() == pytest.approx(0.21 * 10**2 / 9.81, rel=0.05)
    points, normals = sea(2, time=3)
    crossed = np.cross(*np.gradient(points, axis=(0, 1)))[1:-1, 1:-1]
    np.testing.assert_allclose(normals[1:-1, 1:-1], crossed / np.linalg.norm(crossed, axis=2)[..., None], atol=0.01)
