import subprocess
import sys

import numpy as np
import pytest
from pxr import Usd, UsdGeom

import treadle as wp
from treadle_nodes.formats import FileError, FrameWriter, load, save
from treadle_ogn import Bundle

POINTS = np.eye(3, dtype=np.float32)
TRIANGLE = {"points": POINTS, "faceVertexCounts": np.int32([3]), "faceVertexIndices": np.int32([0, 1, 2])}


@pytest.fixture(params=[".usdc", ".usda"])
def path(request, tmp_path):
    return tmp_path / f"a{request.param}"


def write(path, frames, first=1):
    with FrameWriter(path, fps=30) as writer:
        for frame, arrays in enumerate(frames, first):
            writer.write(Bundle(arrays), frame)
    return Usd.Stage.Open(str(path))


def test_usd_plays_the_frames_and_what_never_changes_is_stored_once(path):
    lifts = [0, 0, 0, 1, 2, 2]
    stage = write(path, [TRIANGLE | {"points": POINTS + lift, "heat": POINTS[0] * lift} for lift in lifts], first=-2)
    mesh = UsdGeom.Mesh(stage.GetDefaultPrim())
    assert (stage.GetStartTimeCode(), stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (-2, 3, 30)
    assert mesh.GetSubdivisionSchemeAttr().Get() == "none"
    assert mesh.GetFaceVertexIndicesAttr().GetNumTimeSamples() == 0
    assert list(mesh.GetFaceVertexIndicesAttr().Get()) == [0, 1, 2]
    heat = UsdGeom.PrimvarsAPI(mesh).GetPrimvar("heat")
    assert heat.GetInterpolation() == "vertex"
    for frame, lift in enumerate(lifts, -2):
        np.testing.assert_array_equal(mesh.GetPointsAttr().Get(frame), POINTS + lift)
        np.testing.assert_array_equal(mesh.GetExtentAttr().Get(frame), [[lift] * 3, [lift + 1] * 3])
        assert list(heat.Get(frame)) == [lift, 0, 0]


def test_counts_may_change_and_attributes_come_and_go(path):
    frames = [{"points": POINTS[:0]}, {"points": POINTS[:2], "age": np.int32([5, 6])}, TRIANGLE]
    stage = write(path, frames)
    mesh, cloud = stage.GetDefaultPrim().GetChildren()
    assert (mesh.GetTypeName(), cloud.GetTypeName()) == ("Mesh", "Points")
    assert [len(cloud.GetAttribute("points").Get(frame)) for frame in (1, 2, 3)] == [0, 2, 0]
    assert [len(mesh.GetAttribute("faceVertexCounts").Get(frame)) for frame in (1, 2, 3)] == [0, 0, 1]
    assert [cloud.GetAttribute("primvars:age").Get(frame) for frame in (1, 2, 3)] == [None, [5, 6], None]


def test_a_cloud_is_a_points_prim_whose_extent_includes_its_widths(path):
    stage = write(path, [{"points": POINTS + lift, "widths": np.float32([1, 2, 1])} for lift in (0, 1)])
    cloud = UsdGeom.Points(stage.GetDefaultPrim())
    assert cloud
    assert not cloud.GetPrim().HasAttribute("faceVertexCounts")
    assert list(cloud.GetWidthsAttr().Get()) == [1, 2, 1]
    np.testing.assert_array_equal(cloud.GetExtentAttr().Get(1), [[-1] * 3, [2] * 3])


def test_every_kind_of_element_keeps_its_numbers(path):
    kinds = [wp.bool, wp.int8, wp.uint8, wp.uint16, wp.uint32, wp.int64, wp.uint64, wp.float16, wp.vec2i, wp.vec3h]
    kinds += [wp.vec4d, wp.vec3ub, wp.quat, wp.mat33, wp.mat44d, wp.types.vector(7, wp.float32)]
    numbers = [
        np.arange(3 * np.prod(kind._shape_)).reshape(3, *kind._shape_).astype(kind._scalar_._numpy_) for kind in kinds
    ]
    arrays = {f"a{i}": wp.array(numbers[i], dtype=kind) for i, kind in enumerate(kinds)}
    save(path, Bundle(TRIANGLE | arrays))
    loaded = load(path)
    for name, expected in zip(arrays, numbers, strict=True):
        np.testing.assert_array_equal(loaded[name].numpy(), expected)


def test_a_change_of_type_is_refused(path):
    with pytest.raises(FileError, match="'age' changes its type or domain at frame 2"):
        write(path, [TRIANGLE | {"age": np.zeros(3, dtype)} for dtype in (np.int32, np.float32)])
    assert not list(path.parent.iterdir())


def test_marks_give_a_stage_for_each_frame(path):
    with FrameWriter(path.with_stem("a##")) as writer:
        for frame in (1, 2):
            writer.write(POINTS * frame, frame)
    assert [load(path.with_stem(stem))["points"].numpy().max() for stem in ("a01", "a02")] == [1, 2]


GROWTH = """
import re, sys, numpy as np, treadle_nodes.formats as formats
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
points = np.zeros((int(sys.argv[2]), 3), np.float32)
with formats.FrameWriter(sys.argv[1]) as writer:
    for frame in range(100):
        writer.write(points + frame, frame)
        if frame == 20:
            early = peak()
print((peak() - early) * 1024 / (80 * points.nbytes))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_frames(path):
    points = "100000" if path.suffix == ".usdc" else "20000"
    share_kept = subprocess.check_output([sys.executable, "-c", GROWTH, path, points])
    path.unlink()
    assert float(share_kept) < 0.3
