import numpy as np
import pytest
from pxr import Usd

import treadle as wp

TICK = "uint inputs:execIn <- tick.tick"


@pytest.fixture(autouse=True)
def ticking(stage):
    stage.node("tick", "omni.graph.action.OnPlaybackTick")


def points(result, node, frame):
    return result.engine.evaluate(f"{node}.geometry", frame)["points"].numpy()


def test_cloth_falls_from_its_prim_onto_a_collider_and_is_written_back(stage, tmp_path):
    stage.prim("Cloth", body="", translate=(0, 100, 0))
    stage.prim("Block", "Cube", "double size = 200", translate=(0, -50, 0))
    stage.node("place", "GetPrimLocalToWorldTransform", "rel inputs:prim = </World/Cloth>")
    stage.node("block", "ReadPrimsV2", "rel inputs:prims = </World/Block>")
    stage.node(
        "grid",
        "WarpGridCreate",
        TICK,
        "int2 inputs:dims = (6, 6)",
        "matrix4d inputs:transform <- place.localToWorldTransform",
    )
    stage.node(
        "cloth",
        "WarpClothSimulate",
        *(
            "uint inputs:execIn <- grid.execOut",
            "rel inputs:cloth <- grid.mesh",
            "rel inputs:collider <- block.primsBundle",
        ),
        *(
            "float inputs:colliderContactDistance = 2",
            "float inputs:clothTriLift = 1",
            "double inputs:time <- tick.time",
        ),
    )
    stage.node(
        "changes",
        "WarpOgnBundleInspectChanges",
        "uint inputs:execIn <- cloth.execOut",
        "rel inputs:bundle <- cloth.cloth",
    )
    stage.node(
        "write",
        "WritePrimsV2",
        *(
            "uint inputs:execIn <- changes.execOut",
            "rel inputs:primsBundle <- changes.bundle",
            "rel inputs:prims = </World/Cloth>",
        ),
        *(
            "string inputs:attrNamesToExport <- changes.attrsChanged",
            "bool inputs:usdWriteBack <- changes.topologyChanged",
        ),
    )
    result = stage.imported()
    assert result.notes == ("cloth: nothing here stands for clothTriLift.",)
    assert result.graph.node("write").wires == {"execIn": ("tick.tick",), "geometry": ("cloth_end.geometry",)}
    assert np.ptp(points(result, "write", 0), axis=0).tolist() == [100, 0, 100]
    assert 100 - points(result, "write", 3)[:, 1] == pytest.approx(0.5 * 980 * (3 / 24) ** 2, rel=0.06)
    assert points(result, "write", 24)[:, 1] == pytest.approx(52, abs=0.5)
    composed = Usd.Stage.Open(str(tmp_path / "scene.out.usdc"))
    assert np.array(composed.GetAttributeAtPath("/World/Cloth.points").Get(24))[:, 1] == pytest.approx(-48, abs=0.5)
    assert list(composed.GetAttributeAtPath("/World/Cloth.faceVertexCounts").Get(24)) == [4] * 36


def test_particles_fill_a_mesh_and_fly_as_thrown(stage, tmp_path):
    stage.prim("Box", "Cube", "double size = 12", translate=(0, 200, 0))
    stage.node("box", "ReadPrimsV2", "rel inputs:prims = </World/Box>")
    stage.node("speed", "ConstantFloat", "float inputs:value = 48")
    stage.node(
        "fill",
        "WarpParticlesFromMesh",
        *("rel inputs:mesh <- box.primsBundle", "float inputs:radius = 1.5", "vector3f inputs:velocityDir = (2, 0, 0)"),
        *("float inputs:velocityAmount <- speed.inputs:value", 'token inputs:sourcePrimPath = "/World/Sand"'),
    )
    stage.node("sand", "WarpParticlesSimulate", TICK, "rel inputs:particles <- fill.particles")
    stage.node("write", "WritePrimsV2", "rel inputs:primsBundle <- sand.particles", "rel inputs:prims = </World/Sand>")
    result = stage.imported()
    start = points(result, "write", 0)
    assert (result.notes, len(start)) == ((), 27)
    np.testing.assert_allclose(points(result, "write", 6) - start, [(12, -0.5 * 980 / 16, 0)] * 27, atol=0.4)
    composed = Usd.Stage.Open(str(tmp_path / "scene.out.usdc"))
    sand = composed.GetPrimAtPath("/World/Sand")
    assert (sand.GetTypeName(), set(sand.GetAttribute("widths").Get(6))) == ("Points", {3})


def test_a_moving_ball_raises_waves_that_spread_at_their_speed(stage):
    stage.prim("Sea", body="", translate=(0, 50, 0))
    stage.prim("Ball", "Sphere", "double radius = 6", translate=".timeSamples = {0: (0, 60, 0), 4: (0, 50, 0)}")
    stage.node("ball", "ReadPrimsV2", "rel inputs:prims = </World/Ball>")
    stage.node(
        "wave",
        "WarpWaveSolve",
        *(TICK, "rel inputs:collider <- ball.primsBundle", 'token inputs:xformPrimPath = "/World/Sea"'),
        *("float2 inputs:size = (121, 60)", "float inputs:cellSize = 2", "float inputs:speed = 900"),
    )
    result = stage.imported()
    calm = points(result, "wave_end", 0)
    assert (len(calm), set(calm[:, 1])) == (61 * 31, {50})
    heights = abs(points(result, "wave_end", 24)[:, 1] - 50)
    assert abs(calm[heights > 0.1 * heights.max(), 0]).max() == pytest.approx(30 + 3, abs=6)


def test_a_field_from_a_kernel_becomes_its_surface(stage):
    stage.kernel(
        "field",
        "i, j, k = wp.tid(); outputs.data[i, j, k] = wp.length(wp.vec3(float(i - 8), float(j - 8), float(k - 8)))",
        *("int inputs:dimCount = 3", *(f"int inputs:dim{axis} = 16" for axis in "123"), "float[] outputs:data"),
    )
    stage.node(
        "mesh",
        "WarpMeshFromVolume",
        *("float[] inputs:data <- field.data", *(f"int inputs:dim{axis} = 16" for axis in "123")),
        *("float inputs:threshold = 5.5", "float3 inputs:size = (32, 16, 16)", "int inputs:maxPoints = 1000000"),
    )
    surface = points(stage.imported(), "mesh", 0)
    assert len(surface) > 300
    assert np.linalg.norm(surface / (2, 1, 1), axis=1) == pytest.approx(5.5, abs=0.05)


def test_noise_has_the_scenes_scale_speed_and_falloff(stage):
    stage.node("grid", "WarpGridCreate", "int2 inputs:dims = (4, 4)")
    stage.node(
        "noise",
        "WarpNoiseDeform",
        *("rel inputs:prims <- grid.mesh", "double inputs:time <- tick.time", "float inputs:speed = 0.6"),
        *("float inputs:cellSize = 40", "float inputs:amplitude = 7", 'token inputs:mode = "partial"'),
        *('token inputs:upAxis = "+X"', "float inputs:base = -25", "float inputs:falloff = 50"),
    )
    result = stage.imported()
    flat = points(result, "grid", 12)
    noise = [[wp.noise(wp.rand_init(0, axis), wp.vec4(*point / 40, 0.3)) for axis in range(3)] for point in flat]
    expected = flat + 7 * np.array(noise, float) * np.clip((flat[:, :1] + 25) / 50, 0, 1)
    np.testing.assert_allclose(points(result, "noise", 12), expected, atol=1e-4)
