"""Code that meets attributes on other domains than its own."""

import numpy as np
import pytest

from treadle_ogn import Bundle, NodeError, make_editable


@pytest.fixture
def box(bench):
    """Its normals are on the faces, and its texture coordinates have seams."""
    return bench.engine.evaluate(bench.graph.add("treadle.Box") + ".geometry")


def test_other_elements_are_read_on_the_domain_of_their_index(bench, box):
    code = """
this.around, this.faces, this.twin = vec3(), vec3(), geo2.N[index]
for j in neighbours(geo, index):
    this.around += geo.N[j]
for j in point_faces(geo, index):
    this.faces += geo.P[j]
hit = ray(geo2, (0.1, 2, 0), (0, -1, 0))
this.top, this.stored = geo2.P[hit.face], geo.N[index % 6]
"""
    points = box["points"].numpy()
    expected = {"around": points * 2 / 3**0.5, "faces": points, "twin": points * 2 / 3**0.5, "top": [[0, 0.5, 0]] * 8}
    expected["stored"] = box["normals"].numpy()[np.arange(8) % 6]
    output = bench.add(code, box, geometry2=box)
    results = [bench.engine.evaluate(output)]
    make_editable(bench.graph, bench.name)
    for result in (*results, bench.engine.evaluate(output)):
        for name, values in expected.items():
            np.testing.assert_allclose(result[name].numpy(), values, atol=1e-6, err_msg=name)


def test_a_point_for_each_face_of_another_geometry_reads_those_faces(bench, box):
    dots = Bundle({"points": np.zeros((6, 3), np.float32)})
    assert (bench.run("P = geo2.N[index]", dots, geometry2=box)["points"].numpy() == box["normals"].numpy()).all()
    with pytest.raises(NodeError, match=r"index 6 is out of range for geo2\.normals, which has 6 faces"):
        bench.run("P = geo2.N[index]", Bundle({"points": np.zeros((7, 3), np.float32)}), geometry2=box)


def test_seams_are_never_averaged_away(bench, box):
    with pytest.raises(NodeError, match=r"(?s)line 1.*'st' differs from corner to corner.*run over the corners"):
        bench.run("uv *= 2.0", box)
    assert (bench.run("uv *= 2.0", box, over="corner")["st"].numpy() == 2 * box["st"].numpy()).all()


def test_running_over_nothing_loses_nothing(bench, sheet):
    assert (bench.run("this.mask = 1.0", sheet, over="curve")["mask"].numpy() == sheet["mask"].numpy()).all()


def test_new_points_do_not_take_the_ids_of_dead_particles(bench):
    arrays = {"points": np.zeros((2, 3), np.float32), "ids": np.int32([3, 5]), "nextId": np.int32([10])}
    result = bench.run("add_point(P)", Bundle(arrays, {"nextId": "whole"}))
    assert result["ids"].numpy().tolist() == [3, 5, 10, 11] and result["nextId"].numpy().tolist() == [12]


def test_a_kernel_node_made_from_it_gives_the_same(bench, sheet):
    code = "inputs, outputs = param.a + 1.0, 2.0\nout.x[index] += inputs * outputs\nthis.s = '''a\nb'''"
    output = bench.add(code, sheet, over="face")
    make_editable(bench.graph, bench.name)
    result = bench.engine.evaluate(output)
    assert result["x"].numpy().tolist() == [2] * 20 and result.strings("s")[0] == "a\nb"
