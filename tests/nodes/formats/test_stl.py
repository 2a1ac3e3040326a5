import struct

import numpy as np
import pytest

TRIANGLE = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]


def binary(triangles, title=b"solid though binary"):
    rows = [struct.pack("<12fH", 0, 0, 1, *np.ravel(triangle), 0) for triangle in triangles]
    return title.ljust(80) + struct.pack("<I", len(rows)) + b"".join(rows)


def text(triangles):
    facet = "facet normal 0 0 1\n outer loop\n" + "  vertex {} {} {}\n" * 3 + " endloop\nendfacet\n"
    return "solid a part\n" + "".join(facet.format(*np.ravel(triangle)) for triangle in triangles) + "endsolid a part\n"


@pytest.mark.parametrize("encode", [binary, text, lambda triangles: text(triangles).upper().encode("utf-16")])
@pytest.mark.parametrize("seed", range(0, 20, 2))
def test_corners_are_welded_in_the_order_they_appear(seed, encode, read, random_mesh):
    _, points, faces = random_mesh(seed)
    geometry = read("a.stl", encode(points[faces]))
    np.testing.assert_array_equal(geometry["points"].values, points[list(dict.fromkeys(np.ravel(faces)))])
    np.testing.assert_array_equal(
        geometry["points"].values[geometry["faceVertexIndices"].values], points[np.ravel(faces)]
    )
    assert geometry["normals"].domain == "face"
    assert geometry["normals"].values.tolist() == [[0, 0, 1]] * len(faces)


def test_both_zeros_are_one_position(read):
    assert len(read("a.stl", binary([TRIANGLE, np.where(TRIANGLE, 1.0, -0.0)]))["points"].values) == 3


def test_every_cut_is_refused(refusal):
    whole = binary([TRIANGLE] * 2)
    for size in range(6, len(whole)):
        assert "cut short" in refusal("a.stl", whole[:size])
    whole = text([TRIANGLE] * 2)
    for size in range(6, whole.index("endsolid") + 7):
        assert "cut short" in refusal("a.stl", whole[:size])


@pytest.mark.parametrize(("count", "message"), [(2**32 - 1, "has 2 of its 4294967295"), (1, "the file holds 2")])
def test_a_wrong_count_is_refused(count, message, refusal):
    data = binary([TRIANGLE] * 2)
    assert message in refusal("a.stl", data[:80] + struct.pack("<I", count) + data[84:])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  vertex 1 0 0\n", "", "line 6: expected 'vertex', not 'endloop'"),
        ("vertex 1 0 0", "vertex 1 0", "line 5: expected 'vertex' and 3 numbers"),
        ("vertex 1 0 0", "vertex 1 o 0", "line 5: 'o' is not a number"),
        ("solid a part\nf", "<html>\nf", "line 1: this is not an STL file"),
    ],
)
def test_a_fault_in_text_is_named_with_its_line(old, new, message, refusal):
    assert message in refusal("a.stl", text([TRIANGLE]).replace(old, new))
