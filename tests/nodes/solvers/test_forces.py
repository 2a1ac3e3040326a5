import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, Engine, Graph, GraphError

ADRIFT = {"gravity": [0, 0, 0], "ground": False}
WIND = {"mode": "wind", "direction": [1, 0, 0], "strength": 2.0}


@pytest.mark.parametrize(
    ("solver", "settings"),
    [
        ("Particles", ADRIFT | {"drag": 0}),
        ("Granular", ADRIFT),
        ("Liquid", ADRIFT | {"cohesion": 0}),
        ("Matter", ADRIFT),
        ("Flock", {"ground": False, "homing": 0, "minSpeed": 0, "maxSpeed": 3, "agility": 0}),
    ],
)
@pytest.mark.parametrize("drag", [3, 3000])
def test_a_wind_brings_things_to_its_speed(simulate, shapes, solver, settings, drag):
    forces = shapes.forces(WIND | {"drag": drag})
    state = simulate(solver, shapes.block((4, 4, 4), 0.042, 0), forces=forces, **settings).after(6)
    np.testing.assert_allclose(state["velocities"], [[-2 * np.expm1(-drag / 4), 0, 0]] * 64, atol=0.01)


@pytest.mark.parametrize("far", [0, 3000])
def test_a_point_orbits_an_attractor_and_turns_with_a_vortex(simulate, shapes, far):
    start, center = {"points": [[far + 1.0, 0, 0]], "velocities": [[0, 0, -np.pi]]}, [far, 0, 0]
    for field in (
        {"kind": "attractor", "strength": np.pi**2},
        {"kind": "vortex", "mode": "wind", "strength": np.pi, "drag": 1000},
    ):
        forces = shapes.forces(field | {"center": center})
        points = simulate("Particles", start, forces=forces, drag=0, **ADRIFT).after(12)["points"]
        np.testing.assert_allclose(points[0] - center, [0, 0, -1], atol=0.03)


def test_forces_add_up_and_fade_to_their_radius(simulate, shapes):
    forces = shapes.forces({"strength": 0.24, "radius": 2}, {"strength": 0.24, "direction": [0, 0, 7]})
    start = {"points": [[0.9, 0, 0], [1.5, 0, 0], [2.1, 0, 0]]}
    velocities = simulate("Particles", start, forces=forces, drag=0, **ADRIFT).after(1)["velocities"]
    np.testing.assert_allclose(100 * velocities, [[0, 1, 1], [0, 0.5, 1], [0, 0, 1]], atol=1e-3)


def test_turbulence_has_its_strength_and_no_drift(simulate, shapes):
    forces = shapes.forces({"kind": "turbulence", "mode": "wind", "strength": 0.1, "drag": 1e4})
    start = shapes.block((12, 12, 12), 0.37, 0, jitter=0.5)
    velocities = simulate("Particles", start, forces=forces, drag=0, **ADRIFT).after(1)["velocities"]
    assert np.sqrt(np.square(velocities).sum(axis=1).mean()) == pytest.approx(0.1, rel=0.1)
    assert abs(velocities.mean(axis=0)).max() < 0.01


def test_volumes_push_and_transform_turns_a_force(simulate):
    graph = Graph.from_text("""format = 2
        [nodes]
        air = { type = "treadle.HostInput" }
        up = { type = "treadle.Force", inputs = { strength = 3.0 } }
        turn = { type = "treadle.Transform", inputs = { rotate = [0, 0, -90] }, wires = { geometry = "up.forces" } }
        a = { type = "treadle.Force", inputs = { kind = "volume" }, wires = { forces = "turn.geometry", geometry = "air.geometry" } }
        b = { type = "treadle.Force", inputs = { kind = "volume", volume = "b" }, wires = { forces = "a.forces", geometry = "air.geometry" } }
    """)  # noqa: E501
    flows = {"b": [0, 0, 2], "velocity": [0, 1, 0]}
    flows = {name: np.full((8, 8, 8, 3), value, np.float32) for name, value in flows.items()}
    engine = Engine(graph)
    engine.supply("air", Bundle(volumes={k: wp.Volume.load_from_numpy(v, (-8, -8, -8), 2.0) for k, v in flows.items()}))
    state = simulate("Particles", {"points": [[0.0, 0, 0]]}, forces=engine.evaluate("b.forces"), drag=0, **ADRIFT)
    np.testing.assert_allclose(24 * state.after(1)["velocities"], [[3, 5, 10]], atol=1e-3)


@pytest.mark.parametrize("push", [4, 8])
def test_a_push_moves_sand_only_past_friction(simulate, shapes, push):
    start = shapes.block((3, 1, 3), 0.04, 0, jitter=0)
    forces = shapes.forces({"direction": [1, 0, 0], "strength": push})
    slid = simulate("Granular", start, forces=forces).after(12)["points"] - start["points"]
    assert slid[:, 0].mean() == pytest.approx(max(push - 0.6 * 9.81, 0) / 8, abs=0.02)


def test_a_wave_s_surface_rises_with_a_force(simulate, shapes):
    state = simulate("Wave", shapes.made("Grid"), forces=shapes.forces({"strength": 2.0}), damping=0).after(12)
    np.testing.assert_allclose(state["heights"], 2 * 0.5**2 / 2, rtol=0.05)


def test_smoke_leans_in_a_wind(simulate, shapes):
    source = {"points": [[-0.3, 0.5, 0]], "widths": [0.2]}
    density = simulate("Smoke", {}, source=source, forces=shapes.forces(WIND), dims=[32, 32, 16]).after(12)["density"]
    assert np.average(np.arange(34), weights=density.sum(axis=(1, 2))) * 0.04 - 0.66 > -0.25


def test_a_blast_loses_no_smoke(simulate, shapes):
    source, blast = (
        {"points": [[-1.0, 0.5, 0]], "widths": [0.2]},
        shapes.forces({"direction": [1, 0, 0], "strength": 300}),
    )
    puffs = [
        simulate("Smoke", {}, source=source, forces=each, dims=[80, 32, 32], dissipation=0) for each in ({}, blast)
    ]
    assert puffs[1].after(2)["density"].sum() == pytest.approx(puffs[0].after(2)["density"].sum(), rel=1e-3)


def test_other_geometry_is_no_force(simulate, shapes):
    with pytest.raises(GraphError, match="not a force"):
        simulate("Particles", {"points": [[0.0, 1, 0]]}, forces=shapes.made("Box")).after(1)
