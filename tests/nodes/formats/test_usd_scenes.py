"""What a render would show is what is read. USD's own library is the judge wherever it has an opinion."""

from pathlib import Path

import numpy as np
import pytest
from pxr import Gf, Usd, UsdGeom, UsdSkel, UsdValidation

import treadle as wp
from treadle_nodes.formats import FileError, FrameWriter, load, save
from treadle_ogn import Bundle
from treadle_ogn.toolkit import Instances, composed, merged, realized, triangles_of

CHARACTERS = Path(__file__).parents[4] / "shared" / "data" / "characters"
TRIANGLE = """
    point3f[] points = [(0, 0, 0), (1, 0, 0), (0, 1, 0)]
    int[] faceVertexCounts = [3]
    int[] faceVertexIndices = [0, 1, 2]
"""
LEAF = Bundle({"points": np.eye(3, dtype=np.float32), "faceVertexIndices": np.int32([0, 1, 2])})


@pytest.fixture
def stage(tmp_path):
    def stage(text):
        (path := tmp_path / "a.usda").write_text("#usda 1.0\n" + text)
        return path

    return stage


def moved(x, y, z):
    return f'double3 xformOp:translate = ({x}, {y}, {z})\nuniform token[] xformOpOrder = ["xformOp:translate"]\n'


def baked_points(path, time):
    opened = Usd.Stage.Open(str(path))
    opened.SetEditTarget(opened.GetSessionLayer())
    assert UsdSkel.BakeSkinning(opened.Traverse(), Gf.Interval(time, time))
    mesh = next(UsdGeom.Mesh(prim) for prim in opened.Traverse() if prim.IsA(UsdGeom.Mesh))
    matrix = np.array(mesh.ComputeLocalToWorldTransform(time))
    return np.array(mesh.GetPointsAttr().Get(time)) @ matrix[:3, :3] + matrix[3, :3]


@pytest.mark.skipif(not CHARACTERS.is_dir(), reason="needs the shared characters")
@pytest.mark.parametrize("name", ["RiggedFigure", "RiggedSimple"])
def test_characters_match_usd_skel(name):
    path = CHARACTERS / f"{name}.usdz"
    opened = Usd.Stage.Open(str(path))
    animation = next(prim for prim in opened.Traverse() if prim.IsA(UsdSkel.Animation))
    times, rate = animation.GetAttribute("rotations").GetTimeSamples(), opened.GetTimeCodesPerSecond()
    found = []
    for time in (times[0], times[len(times) // 2], times[-1]):
        frame = time / rate * opened.GetFramesPerSecond()
        found.append(load(path, frame=frame, convert=False)["points"].numpy())
        np.testing.assert_allclose(found[-1], baked_points(path, time), atol=1e-5 * abs(found[-1]).max())
    assert not np.allclose(found[0], found[1])


def test_blend_shapes_come_before_skinning(stage):
    one = "((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1))"
    path = stage(f"""def SkelRoot "Rig" {{
        def Skeleton "Bones" (prepend apiSchemas = ["SkelBindingAPI"]) {{
            {moved(0, 0, 7)}
            uniform token[] joints = ["root"]
            uniform matrix4d[] bindTransforms = [{one}]
            uniform matrix4d[] restTransforms = [{one}]
            rel skel:animationSource = </Rig/Move>
        }}
        def SkelAnimation "Move" {{
            uniform token[] joints = ["root"]
            uniform token[] blendShapes = ["other", "smile"]
            float[] blendShapeWeights.timeSamples = {{1: [1, 0], 3: [1, 1]}}
            half3[] scales = [(1, 1, 1)]
            quatf[] rotations = [(0.70710678, 0, 0, 0.70710678)]
            float3[] translations = [(0, 0, 0)]
        }}
        def Mesh "Skin" (prepend apiSchemas = ["SkelBindingAPI"]) {{
            {TRIANGLE}{moved(9, 9, 9)}
            rel skel:skeleton = </Rig/Bones>
            int[] primvars:skel:jointIndices = [0]
            float[] primvars:skel:jointWeights = [1]
            uniform token[] skel:blendShapes = ["smile"]
            rel skel:blendShapeTargets = </Rig/Skin/Smile>
            def BlendShape "Smile" {{
                uniform vector3f[] offsets = [(2, 0, 0)]
                uniform int[] pointIndices = [1]
            }}
        }}
    }}""")
    np.testing.assert_allclose(load(path, frame=2)["points"].numpy(), [[0, 0, 7], [0, 2, 7], [-1, 0, 7]], atol=1e-6)


@pytest.mark.parametrize("frame", [1, 1.5])
def test_an_instancer_places_its_copies_as_usd_does(frame, stage):
    path = stage(f"""class "Kit" {{\n{moved(50, 0, 0)}
        def Mesh "A" {{{TRIANGLE}{moved(0, 0, 1)}}}
        def Xform "B" {{\ndef Mesh "M" {{{TRIANGLE}}}\n}}
    }}
    def PointInstancer "Field" {{\n{moved(0, 3, 0)}
        rel prototypes = [</Kit/A>, </Kit/B>]
        int[] protoIndices = [1, 0, 0, 1]
        int64[] invisibleIds = [3]
        point3f[] positions.timeSamples = {{1: [(0,0,0), (1,0,0), (2,0,0), (3,0,0)], 2: [(9,9,9), (9,9,9), (9,9,9), (9,9,9)]}}
        vector3f[] velocities.timeSamples = {{1: [(0,24,0), (0,0,0), (48,0,0), (0,0,0)], 2: [(0,0,0), (0,0,0), (0,0,0), (0,0,0)]}}
        quath[] orientations.timeSamples = {{1: [(1,0,0,0), (0,1,0,0), (.5,.5,.5,.5), (1,0,0,0)], 2: [(1,0,0,0), (1,0,0,0), (1,0,0,0), (1,0,0,0)]}}
        vector3f[] angularVelocities.timeSamples = {{1: [(0,900,0), (0,0,0), (90,0,700), (0,0,0)], 2: [(0,0,0), (0,0,0), (0,0,0), (0,0,0)]}}
        float3[] scales = [(1,2,3), (1,1,1), (2,1,1), (1,1,1)]
        float[] primvars:age = [5, 6, 7, 8] (interpolation = "vertex")
    }}""")  # noqa: E501
    opened = Usd.Stage.Open(str(path))
    matrices = UsdGeom.PointInstancer.Get(opened, "/Field").ComputeInstanceTransformsAtTime(frame, frame)
    expected = [matrices[at].Transform(Gf.Vec3d(*p)) for at in (1, 2, 0) for p in [(0, 0, 0), (1, 0, 0), (0, 1, 0)]]
    geometry = load(path, frame=frame)
    assert [each.attributes["age"].numpy().tolist() for each in geometry.instances] == [[6, 7], [5]]
    np.testing.assert_allclose(realized(geometry)["points"].numpy(), np.add(expected, [0, 3, 0]), atol=3e-3)


def test_a_prototype_that_holds_itself_is_refused(stage):
    text = (
        'def PointInstancer "I" {\nrel prototypes = </I>\nint[] protoIndices = [0]\npoint3f[] positions = [(0,0,0)]\n}'
    )
    with pytest.raises(FileError, match="holds itself"):
        load(stage(text))


@pytest.mark.parametrize("axis", "XYZ")
@pytest.mark.parametrize(
    ("kind", "volume"),
    [("Cube", 8), ("Sphere", 4.19), ("Cylinder", 6.28), ("Cone", 2.09), ("Capsule", 1.31), ("Plane", 0)],
)
def test_shapes_have_their_extent_and_volume(kind, volume, axis, stage):
    sides = "double width = 3\n" * (kind == "Plane")
    path = stage(f'def {kind} "S" {{\nuniform token axis = "{axis}"\n{sides}}}')
    geometry, opened = load(path), Usd.Stage.Open(str(path))
    points = geometry["points"].numpy()
    extent = UsdGeom.Boundable.ComputeExtentFromPlugins(UsdGeom.Boundable.Get(opened, "/S"), 0)
    np.testing.assert_allclose([points.min(0), points.max(0)], extent, atol=1e-6)
    assert np.linalg.det(points[triangles_of(geometry).points.numpy()]).sum() / 6 == pytest.approx(volume, rel=0.03)


@pytest.mark.parametrize(
    ("kind", "settings", "xs"),
    [
        ("Basis", 'token type = "linear"\ntoken wrap = "periodic"', [0, 1, 4, 9, 0]),
        ("Basis", 'token basis = "catmullRom"', [1, 4]),
        ("Basis", 'token basis = "catmullRom"\ntoken wrap = "pinned"', [0, 1, 4, 9]),
        ("Basis", 'token basis = "bspline"\ntoken wrap = "pinned"', [0, 4 / 3, 13 / 3, 9]),
        ("Basis", 'token basis = "bspline"\ntoken wrap = "periodic"', [4 / 3, 13 / 3, 20 / 3, 5 / 3, 4 / 3]),
        ("Basis", "", [3 * t + 6 * t * t for t in np.linspace(0, 1, 7)]),
        (
            "Nurbs",
            "int[] order = [4, 4]\ndouble[] knots = [0,0,0,0,1,1,1,1, 0,0,0,0,5,5,5,5]",
            [3 * t + 6 * t * t for t in np.linspace(0, 1, 7)],
        ),
    ],
)
def test_curves_become_points_that_lie_on_them(kind, settings, xs, stage):
    points = [(x, y, 0) for y in (0, 1) for x in (0, 1, 4, 9)]
    text = f"point3f[] points = {points}\nint[] curveVertexCounts = [4, 4]\nfloat[] widths = [0, 1, 4, 9, 0, 1, 4, 9]"
    geometry = load(stage(f'def {kind}Curves "C" {{\n{text}\n{settings}\n}}'))
    vertices = geometry["curveVertexIndices"].numpy()
    assert geometry["curveVertexCounts"].numpy().tolist() == [len(xs)] * 2
    np.testing.assert_allclose(geometry["points"].numpy()[vertices], [(x, y, 0) for y in (0, 1) for x in xs], atol=1e-6)
    np.testing.assert_allclose(geometry["widths"].numpy()[vertices], xs * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("lost", "is_material"),
    [
        ('def "Library" (references = @gone.usd@) {\n}', True),
        ('def "Library" {\ndef "Red" (payload = @gone.usd@) {\n}\n}', True),
        ('def Scope "mtl" (references = @gone.usd@) {\n}', True),
        ("(subLayers = [@./looks/gone.usd@])", True),
        ('def "Chair" (references = @/show/Looks/gone.usd@) {\n}', False),
        ('def "Chair" (references = @gone.usd@) {\n}', False),
        ("(subLayers = [@./gone.usd@])", False),
    ],
)
def test_only_lost_materials_are_passed_over_whatever_folder_the_stage_is_in(tmp_path, lost, is_material):
    (path := tmp_path / "materials" / "a.usda").parent.mkdir()
    path.write_text(f'#usda 1.0\n{lost}\ndef Mesh "Body" {{{TRIANGLE}rel material:binding = </Library/Red>\n}}')
    with pytest.warns(UserWarning, match="gone") if is_material else pytest.raises(FileError, match="gone"):
        assert len(load(path)["points"]) == 3


@pytest.mark.filterwarnings("ignore:.*only materials")
def test_names_materials_holes_purposes_and_typed_primvars(stage):
    geometry = load(
        stage(f"""def Scope "Looks" (references = @./gone.mtlx@</MaterialX/Materials>) {{\n}}
        def Mesh "Pane" (prepend apiSchemas = ["MaterialBindingAPI"]) {{
            {TRIANGLE.replace("[3]", "[3, 3, 3]").replace("[0, 1, 2]", str([0, 1, 2] * 3))}{moved(0, 0, 5)}
            int[] holeIndices = [0]
            point3f[] primvars:rest = [(1, 1, 1)]
            rel material:binding = </Looks/Oak>
            def GeomSubset "Glass" {{\nuniform token familyName = "materialBind"\nint[] indices = [2]\n}}
        }}
        def Xform "Rough" {{
            uniform token purpose = "proxy"
            def Mesh "Fine" {{{TRIANGLE}uniform token purpose = "render"\n}}
            def Mesh "Stand" {{{TRIANGLE}}}
        }}""")
    )
    assert geometry.strings("name").tolist() == ["Pane", "Pane", "Fine"]
    assert geometry.strings("path").tolist() == ["/Pane", "/Pane", "/Rough/Fine"]
    assert geometry.strings("material").tolist() == ["Oak", "Glass", ""]
    assert geometry["rest"].numpy()[0].tolist() == [1, 1, 6]


def test_between_frames_other_points_are_never_blended(stage):
    points = "point3f[] points.timeSamples = {120: [(0, 0, 0)], 240: [(8, 0, 0)]}\n"
    for extra, x in (
        ("", 4),
        ("int64[] ids.timeSamples = {120: [0], 240: [1]}", 0),
        ("vector3f[] velocities.timeSamples = {120: [(2, 0, 0)], 240: [(2, 0, 0)]}", 1),
    ):
        path = stage(f'(\ntimeCodesPerSecond = 120\n)\ndef Points "P" {{\n{points}{extra}\n}}')
        assert [load(path, frame=frame)["points"].numpy()[0, 0] for frame in (36, 99)] == [x, 8]
        assert load(path, frame=45, fps=30)["points"].numpy()[0, 0] == x


@pytest.mark.parametrize("suffix", [".usda", ".usdc"])
def test_a_whole_shot_is_valid_and_reads_back(suffix, tmp_path):
    def shot(frame):
        drops = {"points": np.float32([[5, frame, 0], [6, 0, 0]]), "widths": np.float32([0.1, 0.2])}
        hair = {"points": np.float32([[0, 0, 0], [0, frame, 0]]), "curveVertexCounts": np.int32([2])}
        places = composed(np.float32([[frame, 0, 0]]), np.float32([[0.6, 0, 0, 0.8]]), np.float32([[1, 2, 3]]))
        smoke = wp.Volume.load_from_numpy(np.full((2, 2, 2), frame, np.float32), (1, 2, 3), 0.5)
        rest = Bundle(instances=[Instances(LEAF, places, Bundle({"tag": ["x"]}))], volumes={"density": smoke})
        return merged([LEAF, Bundle(drops), Bundle(hair), rest]).with_attribute("velocities", np.ones((7, 3), "f"))

    path = tmp_path / f"a{suffix}"
    save(path, shot(9))
    with FrameWriter(path) as writer:
        for frame in (1, 2, 3):
            writer.write(shot(frame), frame)
    assert len(list(tmp_path.glob("*.volumes/*"))) == 3
    opened = Usd.Stage.Open(str(path))
    kinds = [each.GetTypeName() for each in opened.GetDefaultPrim().GetChildren()]
    assert kinds == ["Mesh", "Points", "BasisCurves", "PointInstancer", "Volume"]
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert [each.GetMessage() for each in UsdValidation.ValidationContext(validators).Validate(opened)] == []
    held = UsdGeom.Mesh.Get(opened, "/Geometry/Surface").ComputePointsAtTime(2.5, 2)
    np.testing.assert_allclose(held, np.eye(3) + 0.5 / 24, atol=1e-6)
    back, given = load(path, frame=2), shot(2)
    assert set(back) == set(given)
    for name in given:
        np.testing.assert_allclose(realized(back)[name].numpy(), realized(given)[name].numpy(), atol=1e-6)
    assert back.instances[0].attributes.strings("tag").tolist() == ["x"]
    assert back.volumes["density"].get_grid_info()[5:] == given.volumes["density"].get_grid_info()[5:]
    assert back.volumes["density"]._grid.leaves["values"].max() == 2
