import gc
import json
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treadle as wp
from treadle_ogn import Bundle, GraphError
from treadle_ogn import toolkit as kit
from treadle_ogn.geometry.adapting import adapt_gradient
from treadle_ogn.toolkit import Instances, topology_of

FACES, CURVES = [[0, 1, 2, 3], [3, 2, 4]], [[4, 5, 6], [7, 8, 9, 7]]
LISTS = {"face": FACES, "curve": CURVES}


def mixed(**attributes):
    """Two faces, two curves of which one is closed, and a loose point. An attribute is its values and its domain."""
    arrays = {"points": np.random.default_rng(0).random((11, 3), np.float32)}
    for kind, lists in LISTS.items():
        arrays[f"{kind}VertexCounts"] = np.int32(list(map(len, lists)))
        arrays[f"{kind}VertexIndices"] = np.int32(np.concatenate(lists))
    arrays |= {name: values for name, (values, _) in attributes.items()}
    return Bundle(arrays, {name: domain for name, (_, domain) in attributes.items()})


def lists_of(geometry, kind):
    counts, indices = (geometry[f"{kind}Vertex{part}"].numpy() for part in ("Counts", "Indices"))
    return [each.tolist() for each in np.split(indices, np.cumsum(counts))[:-1]]


def matrices(count, seed):
    result = np.random.default_rng(seed).normal(size=(count, 4, 4))
    result[:, 3] = 0, 0, 0, 1
    return result


def moved(points, matrix):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def test_tables_match_brute_force():
    topology = kit.topology_of(mixed())
    pairs = [(face[k - 1], face[k]) for face in FACES for k in range(len(face))]
    pairs += [(curve[k - 1], curve[k]) for curve in CURVES for k in range(1, len(curve))]
    edges = sorted({tuple(sorted(pair)) for pair in pairs})
    assert list(map(tuple, topology.edges.numpy().tolist())) == edges
    starts, members = (each.numpy() for each in topology.neighbours)
    for i in range(11):
        assert members[starts[i] : starts[i + 1]].tolist() == sorted(a + b - i for a, b in edges if i in (a, b))
    assert topology.boundary.numpy().tolist() == [0, 1, 2, 3, 4, 6]
    assert topology.curves.following.numpy().tolist() == [1, 2, 2, 4, 5, 6, 6]


def test_topology_is_shared_and_goes_with_its_arrays():
    first = mixed()
    topology = weakref.ref(kit.topology_of(first.with_attribute("points", np.ones((11, 3), np.float32))))
    assert kit.topology_of(Bundle(dict(first))) is topology()
    assert kit.triangles_of(first) is kit.triangles_of(kit.transformed(first, np.diag([2, 2, 2, 1])))
    assert kit.topology_of(first.without(*kit.STRUCTURE)) is kit.topology_of(Bundle({"points": first["points"]}))
    del first
    gc.collect()
    assert topology() is None


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("curveVertexIndices", [4, 5, 6, 7, 11, 9, 7], "curve 1 uses point 11, but there are 11 points"),
        ("curveVertexCounts", [8, -1], "curve 1 has -1 vertices"),
        ("faceVertexCounts", [4, 4], "the faces have 8 corners, but there are 7 indices"),
    ],
)
def test_a_fault_is_named_in_any_model(name, values, message):
    with pytest.raises(GraphError, match=message):
        kit.check_geometry(Bundle(instances=[Instances(mixed().with_attribute(name, values), matrices(1, 0))]))


def test_adapt_takes_means_firsts_and_masks():
    on_faces = {"heat": np.float32([2, 4]), "n": np.int32([7, 8]), "name": ["a", "b"], "on": np.array([False, True])}
    geometry = mixed(**{name: (values, "face") for name, values in on_faces.items()})
    assert kit.adapt(geometry, "heat", "point").numpy().tolist() == [2, 2, 3, 3, 4] + [0] * 6
    assert kit.adapt(geometry, "n", "point").numpy().tolist()[:5] == [7, 7, 7, 7, 8]
    assert kit.adapt(geometry, "on", "point").numpy().nonzero()[0].tolist() == [2, 3, 4]
    assert_allclose(kit.adapt(geometry, "heat", "curve").numpy(), [4 / 3, 0], rtol=1e-6)
    assert kit.adapt(geometry, "heat", "whole").numpy().tolist() == [3]
    for kind, lists in LISTS.items():
        means = [geometry["points"].numpy()[np.unique(each)].mean(axis=0) for each in lists]
        assert_allclose(kit.adapt(geometry, "points", kind).numpy(), means, rtol=1e-5)


@pytest.mark.parametrize(("name", "domain"), [("normals", "point"), ("normals", "curveVertex"), ("tint", "face")])
def test_adapts_gradient_matches_differences(name, domain):
    values, change = np.random.default_rng(1).normal(size=(2, 7, 3))
    ahead, behind = (kit.adapt(mixed(**{name: (values + h * change, "corner")}), name, domain) for h in (1e-6, -1e-6))
    weights = np.random.default_rng(2).normal(size=ahead.numpy().shape)
    gradient = adapt_gradient(mixed(**{name: (values, "corner")}), name, domain, weights)
    assert (gradient * change).sum() == pytest.approx(((ahead.numpy() - behind.numpy()) * weights).sum() / 2e-6, 1e-5)


def test_deleting_a_point_drops_faces_and_cuts_curves():
    geometry = mixed(name=(["stem", "ring"], "curve"), old=(np.arange(11), "point"))
    left = kit.deleted(geometry, "point", np.isin(np.arange(11), [4, 8]))
    old = left["old"].numpy()
    assert [old[each].tolist() for kind in LISTS for each in lists_of(left, kind)] == [[0, 1, 2, 3], [5, 6], [9, 7]]
    assert left.strings("name").tolist() == ["stem", "ring"]
    left = kit.deleted(geometry, "curve", np.array([True, False]))
    assert left["old"].numpy().tolist() == [0, 1, 2, 3, 4, 7, 8, 9, 10] and lists_of(left, "curve") == [[5, 6, 7, 5]]


def test_nested_instances_are_realized_as_their_transforms_compose():
    leaf, inner, outer = mixed(ids=(np.arange(11), "point")), matrices(2, 1), matrices(3, 2)
    twig = Bundle(instances=[Instances(leaf, inner, Bundle({"name": ["left", "right"]}))])
    tree, (last,) = Bundle(instances=[Instances(twig, outer)]), matrices(1, 3)
    real, whole = kit.realized(kit.transformed(tree, last)), [last @ a @ b for a in outer for b in inner]
    expected = np.concatenate([moved(leaf["points"].numpy(), each) for each in whole])
    assert_allclose(real["points"].numpy(), expected, atol=1e-4)
    assert real.strings("name")[::11].tolist() == ["left", "right"] * 3 and len(set(real["ids"].numpy())) == 66
    assert lists_of(real, "curve")[-1] == [62, 63, 64, 62] and not real.instances
    mirrored = [face[1] % 11 == 3 for face in lists_of(real, "face")[::2]]
    assert mirrored == [np.linalg.det(each) < 0 for each in whole]


def test_too_many_instances_are_refused_at_once():
    geometry = mixed()
    for _ in range(40):
        geometry = Bundle(instances=[Instances(geometry, matrices(2, 0))] * 2)
    with pytest.raises(GraphError, match="the limit is"):
        kit.realized(geometry)
    assert len(kit.flatten(geometry)[0]["models"]) == 40


@wp.kernel
def sample(distance: wp.uint64, velocity: wp.uint64, point: wp.vec3, found: wp.array[wp.vec4]):
    flow = wp.volume_sample_v(velocity, wp.volume_world_to_index(velocity, point), wp.Volume.LINEAR)
    found[0] = wp.vec4(flow, wp.volume_sample_f(distance, wp.volume_world_to_index(distance, point), wp.Volume.LINEAR))


def test_volumes_move_with_their_values():
    places = np.indices((8, 8, 8), np.float32).transpose(1, 2, 3, 0) / 2
    fields = {"distance": places[..., 0], "velocity": places}
    cloud = Bundle(volumes={name: wp.Volume.load_from_numpy(each, voxel_size=0.5) for name, each in fields.items()})
    matrix = np.array([[0, -2, 0, 5], [2, 0, 0, 0], [0, 0, 2, 1], [0, 0, 0, 1.0]])
    volumes = kit.realized(cloud.with_components([Instances(cloud, [matrix])])).volumes
    found, point = wp.zeros(1, wp.vec4), wp.vec3(*moved(np.array([1.2, 0.7, 2.0]), matrix))
    wp.launch(sample, 1, [volumes["distance_2"].id, volumes["velocity_2"].id, point, found])
    assert_allclose(found.numpy()[0], [-1.4, 2.4, 4.0, 2.4], rtol=1e-5)
    assert volumes["distance"] is cloud.volumes["distance"]


def test_merging_joins_curves_and_strings():
    hair = Bundle(
        {"points": np.zeros((4, 3), np.float32), "curveVertexCounts": [2, 2], "name": ["a"]}, {"name": "whole"}
    )
    both = kit.merged([mixed(name=(["b", "é"], "curve")), hair])
    assert lists_of(both, "curve") == [*CURVES, [11, 12], [13, 14]] and lists_of(both, "face") == FACES
    assert both.strings("name").tolist() == ["b", "é", "a", "a"]
    with pytest.raises(GraphError, match="holds strings in one part and uint64"):
        kit.merged([hair, Bundle({"name": np.uint64([1])})])


def test_merged_ids_are_distinct_and_hold_still():
    def part(ids, next_id):
        return Bundle({"ids": np.int32(ids), "nextId": np.int32([next_id])}, {"nextId": "whole"})

    early, late = (kit.merged([part(ids, n), part([3, 4], 5)])["ids"].numpy() for ids, n in (([3], 5), ([8, 9], 10)))
    assert len(set(early)) == 3 and early[-2:].tolist() == late[-2:].tolist()
    assert kit.merged([part([0, 2], 3), part([1], 3)])["ids"].numpy().tolist() == [0, 2, 1]


def test_flattening_keeps_every_component():
    turns = wp.array(np.eye(4, dtype=np.float32)[:2], dtype=wp.quat)
    model = mixed(name=(["a", ""], "face"), turn=(turns, "curve"), image=(wp.ones((2, 3, 4)), "whole"))
    volume = wp.Volume.load_from_numpy(np.ones((2, 2, 2), np.float32))
    groups = [Instances(model, matrices(2, 0), Bundle({"tag": ["x", "y"]})), Instances(model, matrices(1, 1))]
    layout, arrays = kit.flatten(model.with_components(groups, {"density": volume}))
    back = kit.unflatten(json.loads(json.dumps(layout)), {key: each.copy() for key, each in arrays.items()})
    assert back.instances[0].model is back.instances[1].model
    assert back.instances[0].attributes.strings("tag").tolist() == ["x", "y"]
    assert_array_equal(back.instances[1].transforms.numpy(), groups[1].transforms.numpy())
    assert_array_equal(back.volumes["density"].array().numpy(), volume.array().numpy())
    for each in (back, back.instances[0].model):
        assert each.strings("name").tolist() == ["a", ""]
        for name, array in model.items():
            assert (each[name].dtype, each.domain(name)) == (array.dtype, model.domain(name))
            assert_array_equal(each[name].numpy(), array.numpy())
    with pytest.raises(GraphError, match="damaged"):
        kit.unflatten(layout, {})


def test_renewed_normals_keep_sharp_edges_sharp_and_smooth_ones_smooth():
    points = np.float32([[0, 0, 0], [0, 0, 1], [1, 0, 0], [-1, 0, 0]])
    for second, corner in (([0, 1, 0], [0.38268, 0.92388, 0]), ([1, 0, 0], [0, 1, 0])):
        normals = np.float32([[0, 1, 0]] * 3 + [second] * 3)
        hinge = Bundle(
            {"points": points, "faceVertexIndices": [0, 1, 2, 1, 0, 3], "normals": normals}, {"normals": "corner"}
        )
        folded = np.float32([*points[:3], [-(0.5**0.5), 0.5**0.5, 0]])
        assert_allclose(kit.deformed(kit.deformed(hinge, 2 * points), folded)["normals"].numpy()[0], corner, atol=1e-4)


def test_a_corner_with_no_angle_has_its_faces_normal():
    points = np.float32([[0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 0, 0]])
    quad = Bundle({"points": points, "faceVertexCounts": [4], "faceVertexIndices": [0, 1, 2, 3]})
    assert kit.normals_of(quad).numpy().tolist() == [[0, 1, 0]] * 4


def test_neighbours_and_boundaries_of_a_tangle_are_those_of_plain_loops():
    rng = np.random.default_rng(3)
    faces = [rng.integers(0, 90, size) for size in rng.integers(0, 6, 60)] + [[0, k, k + 1] for k in range(100, 400)]
    curves = [rng.integers(60, 130, size) for size in rng.integers(0, 5, 30)]
    arrays = {"points": np.zeros((410, 3), np.float32)}
    for kind, chains in (("face", faces), ("curve", curves)):
        arrays[f"{kind}VertexCounts"] = np.int32([len(each) for each in chains])
        arrays[f"{kind}VertexIndices"] = np.int32(np.concatenate(chains))
    sides = [{a, b} for face in faces for a, b in zip(face, np.roll(face, 1), strict=True) if a != b]
    edges = sides + [{a, b} for curve in curves for a, b in zip(curve[:-1], curve[1:].tolist(), strict=True) if a != b]
    around = [sorted({x for edge in edges if point in edge for x in edge} - {point}) for point in range(410)]
    topology = topology_of(Bundle(arrays))
    starts, members = (each.numpy() for each in topology.neighbours)
    assert [each.tolist() for each in np.split(members, starts[1:-1])] == around
    rim = {x for edge in sides if sides.count(edge) == 1 for x in edge} | {
        i for i, x in enumerate(around) if len(x) == 1
    }
    assert topology.boundary.numpy().tolist() == sorted(rim)
