"""Every everyday node gives sound geometry or a plain error, whatever it is given."""

import numpy as np
import pytest

from treadle_ogn import Bundle, GraphError, NodeError
from treadle_ogn.toolkit import Instances, check_geometry

NODES = {
    **{kind: {} for kind in ("Clean", "Connectivity", "CurvesFromEdges", "Extrude", "Group", "Piece", "Realize")},
    **{kind: {} for kind in ("Subdivide", "SurfaceDistance", "Sweep", "Weld", "MeshFromParticles")},
    "BlurAttribute": {"name": "points"},
    "Measure": {"measure": "curvature"},
    "PromoteAttribute": {"name": "points", "newName": "middle", "domain": "face", "method": "maximum"},
    "Remesh": {"length": 0.3, "iterations": 2},
    "Resample": {"length": 0.3},
}


def awkward():
    points = np.float32([[0, 0, 0], [0, 0, 1], [1, 0, 1], [1, 0, 0], [0, 1, 0], [0, -1, 1], [0, 0, 0], [5, 5, 5]])
    faces = [(0, 1, 2, 3), (0, 1, 4), (1, 0, 5), (0, 6, 1), (2, 2, 3), (2, 3), (), (0, 1, 2, 3)]
    curves = [(4,), (), (0, 6), (0, 1, 2, 0), (3, 3, 4)]
    arrays = {"points": points, "ids": np.arange(8, dtype=np.int32), "weight": np.linspace(0, 1, 8)}
    for kind, chains in (("face", faces), ("curve", curves)):
        arrays[f"{kind}VertexCounts"] = np.int32([len(each) for each in chains])
        arrays[f"{kind}VertexIndices"] = np.int32([index for each in chains for index in each])
    tangle = Bundle(
        arrays | {"name": list("abcdefgh"), "age": np.ones(5, np.float16)}, {"name": "face", "age": "curve"}
    )
    return {
        "nothing": Bundle(),
        "no points": Bundle({"points": points[:0]}),
        "cloud": Bundle({"points": points}),
        "tangle": tangle,
        "collapsed": tangle.with_attribute("points", points * 0),
        "instanced": Bundle(instances=[Instances(tangle, np.eye(4)[None])]),
        "not finite": tangle.with_attribute("points", np.where(points == -1, np.float32("nan"), points)),
    }


@pytest.mark.parametrize("kind", NODES)
def test_awkward_geometry(run, kind):
    for label, geometry in awkward().items():
        try:
            result = run(kind, geometry=geometry, **NODES[kind]).geometry
        except NodeError as error:
            assert isinstance(error.cause, GraphError) and label == "not finite", f"{label}: {error}"
        else:
            check_geometry(result)
            assert label == "not finite" or "points" not in result or np.isfinite(result["points"].numpy()).all(), label
