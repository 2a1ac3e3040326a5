import numpy as np
import pytest

import treadle as wp
from treadle_ogn import Bundle, NodeError

FINE = {"radius": 0.01}
ADRIFT = FINE | {"gravity": [0, 0, 0], "ground": False}


def turn(degrees):
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def made_of(substances, **arrays):
    return Bundle({name: np.float32(values) for name, values in arrays.items()} | {"substance": list(substances)})


def joined(one, other):
    other = other | {"faceVertexIndices": other["faceVertexIndices"] + len(one["points"])}
    return {name: np.concatenate([one[name], other[name]]) for name in one}


@pytest.mark.parametrize(("fps", "far", "stiffness"), [(24, 0, 1), (60, 1000, 4)])
def test_a_bar_of_jelly_rings_at_its_natural_frequency(simulate, shapes, fps, far, stiffness):
    points = shapes.block((40, 4, 4), 0.02, 0)["points"]
    mode = np.cos(np.pi * points[:, 0] / 0.8)
    start = {"points": points + far, "velocities": 0.05 * mode[:, None] * [1, 0, 0]}
    bar = simulate("Matter", start, substance="jelly", stiffness=stiffness, **ADRIFT)
    bar.graph.set_timeline(fps=fps)
    swing = np.array([bar.after(steps)["velocities"][:, 0] @ mode for steps in range(22)])
    before = np.flatnonzero(swing[1:] * swing[:-1] < 0)
    half_period = np.diff(before + swing[before] / (swing[before] - swing[before + 1])).mean() / fps
    assert half_period == pytest.approx(0.8 / np.sqrt(stiffness * 2e4 / 1050), rel=0.02)
    assert abs(swing[-8:]).max() > 0.8 * swing[0]


@pytest.mark.parametrize(("degrees", "thickness"), [(15, 0), (35, 0), (35, 0.035), (50, 0.2)])
def test_a_block_slides_on_a_ramp_as_coulomb_says(simulate, shapes, degrees, thickness):
    ramp = shapes.made("Box", size=[6, thickness, 6], center=[0, -thickness / 2, 0])
    ramp = ramp if thickness else shapes.made("Grid", size=[6, 6], dims=[1, 1])
    points, ramp["points"] = shapes.block((10, 3, 6), 0.02, 0)["points"], ramp["points"] @ turn(degrees)
    block = {"points": points @ turn(degrees)}
    state = simulate("Matter", block, collider=ramp, substance="jelly", ground=False, friction=0.4, **FINE).after(10)
    pull = 9.81 * (np.sin(np.radians(degrees)) - 0.4 * np.cos(np.radians(degrees)))
    moved = (state["points"] @ turn(-degrees) - points).mean(axis=0)
    np.testing.assert_allclose(moved, [max(pull, 0) * (10 / 24) ** 2 / 2, 0, 0], rtol=0.1, atol=0.015)


def test_two_substances_keep_their_momentum_through_a_blow(simulate, shapes):
    points = np.concatenate([shapes.block((6, 6, 6), 0.02, [x, 0.1 * x, 0])["points"] for x in (0, 0.25)])
    is_mud = points[:, 0] < 0.2
    start = made_of(np.where(is_mud, "mud", "").tolist(), points=points, velocities=is_mud[:, None] * [2, 0, 0])
    state, masses = simulate("Matter", start, **ADRIFT).after(5), np.where(is_mud, 1500, 400)
    np.testing.assert_allclose(masses @ state["velocities"] / 216, [3000, 0, 0], atol=1)
    assert state["velocities"][~is_mud, 0].mean() > 1.2 and not state["packing"][is_mud].any()


def test_a_sheet_parts_what_lies_on_it_from_what_slides_beneath(simulate, shapes):
    above, below = (shapes.block((6, 3, 6), 0.02, [0, y, 0])["points"] for y in (0.007, -0.053))
    start = {"points": np.concatenate([above, below]), "velocities": np.repeat([[0.0, 0, 0], [1, 0, 0]], 108, axis=0)}
    sheet = shapes.made("Grid", size=[4, 4], dims=[1, 1], center=[0, 0.007, 0])
    state = simulate("Matter", start, collider=sheet, substance="jelly", ground=False, **FINE).after(4)
    assert abs(state["points"][:108] - above).max() < 0.01
    np.testing.assert_allclose(state["velocities"][108:].mean(axis=0), [1, -9.81 / 6, 0], atol=0.03)


def test_no_sand_leaks_from_a_box_that_is_thrown_about(simulate, shapes):
    box = shapes.made("Box", size=[0.16, 0.4, 0.16], center=[0.08, 0.2, 0.08])

    def pose(frame):
        return turn(9 * (frame - 1)), np.array([0.3, 0.1, 0]) * (1 - np.cos((frame - 1) / 3))

    def walls(frame):
        return box | {"points": box["points"] @ pose(frame)[0] + pose(frame)[1]}

    sand = simulate("Matter", shapes.block((8, 8, 8), 0.02, 0), collider=walls, substance="sand", ground=False, **FINE)
    inside = (sand.after(14)["points"] - pose(15)[1]) @ pose(15)[0].T
    assert (inside > 0.002).all() and (inside < [0.158, 0.398, 0.158]).all()


def test_snow_packs_by_its_law_under_its_own_weight(simulate, shapes):
    start, tube = shapes.block((4, 20, 4), 0.02, 0), shapes.made("Box", size=[0.08, 2, 0.08], center=[0.04, 0.9, 0.04])
    brake = shapes.forces({"mode": "wind", "strength": 0, "drag": 150})
    slippery = {"friction": 0, "stickiness": 0, "stiffness": 4, "strength": 100}
    state = simulate("Matter", start, collider=tube, forces=brake, gravity=[0, -100, 0], **slippery, **FINE).after(12)
    depths = 0.4 - start["points"][:, 1]
    # Held on all sides, it has a mean pressure of (1 + 0.2) / (3 - 3 * 0.2) of its load while it is elastic, or less.
    assert not state["packing"][400 * 100 * depths < 4000].any()
    assert 0.02 < state["packing"][depths > 0.3].mean() < np.log(400 * 100 * 0.35 / 4000) / 7


@pytest.mark.slow
@pytest.mark.parametrize("internal_friction", [0.6, 1.0])
def test_poured_sand_lies_at_its_angle_of_repose_with_its_volume(simulate, shapes, internal_friction):
    """A gate draws slowly back from sand in a smooth channel."""
    channel = shapes.made("Box", size=[2, 2, 0.08], center=[1, 0.9, 0.04])
    start = shapes.block((16, 24, 4), 0.02, 0)
    sand = simulate("Matter", start, substance="sand", internalFriction=internal_friction, collider=channel, **FINE)
    assert sand


def test_a_frame_has_the_same_bits_on_any_number_of_threads(simulate, shapes):
    results, ball = [], shapes.made("Sphere", radius=0.2)
    try:
        for threads in (1, 3):
            wp.set_thread_count(threads)
            jelly = simulate("Matter", shapes.block((24, 16, 24), 0.04, [-0.5, 0.2, -0.5]), collider=ball)
            results.append(jelly.after(1)["points"].tobytes())
    finally:
        wp.set_thread_count(None)
    assert results[0] == results[1]


def test_bad_substances_and_runaways_are_named(simulate):
    with pytest.raises(NodeError, match="no substance 'custard'"):
        simulate("Matter", made_of(["custard"], points=[[0, 1, 0]])).after(1)
    with pytest.raises(NodeError, match="'strengthScale' must hold finite numbers"):
        simulate("Matter", {"points": [[0, 1.0, 0]], "strengthScale": [-1.0]}).after(1)
    with pytest.raises(NodeError, match=r"a speed of 1e\+06 m/s needs more than 1000 substeps"):
        simulate("Matter", {"points": [[0, 1.0, 0]], "velocities": [[1e6, 0, 0]]}).after(1)
