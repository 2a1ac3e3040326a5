import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import treadle as wp

STEPS = st.builds(slice, st.none() | st.integers(0, 2), st.none(), st.sampled_from([1, 2, -1]))


@wp.struct
class Holder:
    tag: wp.int8
    values: wp.array[float]


def test_making_arrays(device):
    assert wp.zeros(3).device is device
    assert wp.zeros((2, 3), wp.vec2).numpy().tolist() == [[[0, 0]] * 3] * 2
    assert wp.full(5, wp.vec3(1, 2, 3)).numpy().tolist() == [[1, 2, 3]] * 5
    assert wp.ones((3, 1), wp.int8).numpy().tolist() == [[1]] * 3
    assert wp.array([True, False]).numpy().tolist() == [True, False]
    assert wp.empty((0, 4), wp.vec3).numpy().shape == (0, 4, 3)
    assert np.asarray(wp.array([[1, 2], [3, 4]], int, order="F")).tolist() == [[1, 2], [3, 4]]
    restored = pickle.loads(pickle.dumps(wp.array([1.5, 2.5], float)))
    assert restored.device is device and restored.list() == [1.5, 2.5]


def test_an_upload_takes_the_values_at_the_call(device):
    host, uploaded = np.zeros(300, np.float32), []
    for value in range(4):
        host[:] = value
        uploaded.append(wp.array(host))
    assert [set(each.numpy()) for each in uploaded] == [{0}, {1}, {2}, {3}]


@settings(max_examples=25, deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, min_size=1, max_size=5), st.sampled_from([wp.uint8, wp.vec3h, wp.vec3, wp.mat22d]), st.data())
def test_views_are_read_filled_and_copied_as_in_numpy(device, key, dtype, data):
    key, shape = tuple(key), (4,) * len(key)
    axes = data.draw(st.permutations(range(len(key))))
    inner = range(len(key), len(key) + len(dtype._shape_))
    host = np.random.default_rng(0).integers(0, 99, shape + dtype._shape_).astype(dtype._scalar_._numpy_)
    whole = wp.array(host, dtype)
    view, expected = whole[key].transpose(axes), host[key].transpose(*axes, *inner)
    np.testing.assert_array_equal(view.numpy(), expected)
    wp.copy(view, view[::-1])
    expected[...] = expected[::-1].copy()
    view[:1].fill_(7)
    expected[:1] = 7
    view[-1:].assign(expected[-1:] + 1)
    expected[-1:] += 1
    np.testing.assert_array_equal(whole.numpy(), host)


def test_copies_between_the_host_and_a_device(device):
    there = wp.array(np.arange(10), int, device="cpu")[::2].to(device)
    back = wp.zeros(10, int, device="cpu")
    wp.copy(back[1::2], there)
    wp.copy(back, there, dest_offset=0, src_offset=4, count=1)
    assert back.numpy().tolist() == [8, 0, 0, 2, 0, 4, 0, 6, 0, 8]


def test_kernels_take_views_and_indexed_arrays(device, kernel_of):
    values = wp.array(np.arange(8), float)
    wp.launch(kernel_of("a: wp.array[float]", "a[wp.tid()] *= 10.0"), 4, [values[::-2]])
    picked = values[wp.array([0, 6], int)]
    wp.launch(kernel_of("a: wp.indexedarray[float]", "a[wp.tid()] -= 1.0"), 2, [picked])
    assert values.numpy().tolist() == [-1, 10, 2, 30, 4, 50, 5, 70]
    assert picked.numpy().tolist() == [-1, 5]


def test_arrays_of_structs_hold_arrays(device, kernel_of):
    kernel = kernel_of("h: wp.array[H], out: wp.array[float]", "i = wp.tid()\nout[i] = h[i].values[-1]", H=Holder)
    holders = wp.array([Holder(n, wp.full(n, float(n))) for n in (1, 200, 3)][::2], Holder)
    out = wp.zeros(2)
    wp.launch(kernel, 2, [holders, out])
    assert out.numpy().tolist() == [1, 3]


def test_an_array_on_the_wrong_device_is_named(gpu, kernel_of):
    kernel = kernel_of("near: wp.array[float], far: wp.array[float]", "near[0] = far[0]")
    here, there = wp.zeros(1, device="cpu"), wp.zeros(1)
    with pytest.raises(wp.LaunchError, match=f"launched on {gpu}, but near is on cpu"):
        wp.launch(kernel, 1, [here, there])
    with pytest.raises(wp.LaunchError, match=f"launched on {gpu}, but far is on cpu"):
        wp.launch(kernel, 1, [there, np.zeros(1, np.float32)])
    with pytest.raises(wp.LaunchError, match=f"launched on cpu, but far is on {gpu}"):
        wp.launch(kernel, 1, [here, there], device="cpu")
    holders = wp.array([Holder(0, there)], Holder, device="cpu")
    with pytest.raises(wp.LaunchError, match=f"an array inside h is on {gpu}"):
        wp.launch(kernel_of("h: wp.array[H]", "h[0].values[0] = 1.0", H=Holder), 1, [holders], device="cpu")


def test_sums_scans_sorts_and_runs(device):
    rng = np.random.default_rng(4)
    ints = rng.integers(-50, 50, 3000).astype(np.int32)
    assert wp.utils.array_sum(wp.array(ints, float)) == ints.sum()
    scanned = wp.empty(len(ints), int)
    wp.utils.array_scan(wp.array(ints), scanned)
    np.testing.assert_array_equal(scanned.numpy(), ints.cumsum())
    keys, order = wp.array(np.tile(ints, 2), float), wp.array(np.arange(6000), int)
    wp.utils.radix_sort_pairs(keys, order, 3000)
    np.testing.assert_array_equal(order[:3000].numpy(), np.argsort(ints, kind="stable"))
    values, lengths = wp.empty(3000, int), wp.empty(3000, int)
    count = wp.utils.runlength_encode(keys[:3000].astype(int), values, lengths)
    np.testing.assert_array_equal(
        [values[:count].numpy(), lengths[:count].numpy()], np.unique(ints, return_counts=True)
    )


def test_sorting_and_scanning_bring_nothing_to_the_host(fake):
    keys, order = (wp.array(np.arange(400)[::-1], int, device="cuda:0") for _ in range(2))
    before = fake.copied["down"]
    wp.utils.radix_sort_pairs(keys, order, 200)
    wp.utils.array_scan(keys, order)
    assert fake.copied["down"] == before
    assert order.numpy()[199] == sum(range(200, 400))


class Foreign:
    """Another library's array, which offers one protocol."""

    def __init__(self, source, *names):
        self.source = source
        vars(self).update({name: getattr(source, name) for name in names})


def test_the_cuda_array_interface_shares_memory(gpu, kernel_of):
    points = wp.array(np.arange(12).reshape(4, 3), wp.vec3)
    interface = points[::2].__cuda_array_interface__
    assert (interface["shape"], interface["strides"], interface["typestr"]) == ((2, 3), (24, 4), "<f4")
    assert (interface["data"], interface["version"]) == ((points.ptr, False), 3)
    assert interface["stream"] == wp.get_stream().cuda_stream
    assert not hasattr(points, "__array_interface__") and not hasattr(points.to("cpu"), "__cuda_array_interface__")

    foreign = Foreign(points[::2], "__cuda_array_interface__")
    wp.launch(kernel_of("p: wp.array[wp.vec3]", "p[wp.tid()] = wp.vec3(-1.0)"), 2, [foreign])
    assert points.numpy()[:, 0].tolist() == [-1, 3, -1, 9]
    assert wp.asarray(foreign, wp.vec3).ptr == points.ptr != wp.array(foreign).ptr
    assert wp.array(foreign, device="cpu").numpy().tolist() == [[-1] * 3] * 2


def test_a_consumer_waits_for_the_producers_stream(gpu):
    with wp.ScopedStream(wp.Stream()):
        foreign = Foreign(wp.full(100, 3.0), "__cuda_array_interface__")
    for _ in range(2):  # The second time, nothing but the array holds the stream.
        assert set(wp.asarray(foreign).numpy()) == {3}
        wp.synchronize()


def test_a_host_pointer_is_not_taken_for_a_gpus(gpu):
    foreign = Foreign(np.zeros(3))
    foreign.__cuda_array_interface__ = foreign.source.__array_interface__
    with pytest.raises(wp.TreadleError, match="not an address on any GPU"):
        wp.asarray(foreign)


@pytest.mark.parametrize("as_capsule", [False, True])
def test_dlpack_shares_memory_and_keeps_it_alive(device, as_capsule):
    source = wp.array(np.arange(12).reshape(4, 3), wp.vec3)[1::2]
    offered = wp.to_dlpack(source) if as_capsule else Foreign(source, "__dlpack__", "__dlpack_device__")
    shared = wp.from_dlpack(offered, wp.vec3)
    assert (shared.device, shared.ptr, shared.strides) == (device, source.ptr, (24,))
    del source, offered
    others = [wp.full(12, 99.0) for _ in range(3)]
    shared[:1].zero_()
    assert shared.numpy().tolist() == [[0, 0, 0], [9, 10, 11]] and others


def test_numpy_gets_a_gpu_array_through_dlpack_only_as_a_copy(gpu):
    values = wp.array([1, 2], int)
    assert values.__dlpack_device__() == (2, gpu.ordinal)
    with pytest.raises((RuntimeError, BufferError), match="device"):
        np.from_dlpack(values)
    assert np.from_dlpack(values, device="cpu").tolist() == [1, 2]


def test_mesh_and_grid_queries(device, kernel_of):
    corners = wp.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], wp.vec3)
    mesh = wp.Mesh(corners, wp.array([0, 1, 2, 0, 2, 3], int))
    host = np.random.default_rng(5).uniform(0.1, 0.9, (60, 3)).astype(np.float32)
    points, grid = wp.array(host, wp.vec3), wp.HashGrid(8, 8, 8)
    grid.build(points, 0.3)
    kernel = kernel_of(
        "mesh: wp.uint64, grid: wp.uint64, points: wp.array[wp.vec3], out: wp.array[wp.vec2]",
        """
        p, near = points[wp.tid()], float(0.0)
        for j in wp.hash_grid_query(grid, p, 0.3):
            if wp.length(points[j] - p) < 0.3:
                near += 1.0
        out[wp.tid()] = wp.vec2(wp.mesh_query_ray(mesh, p, wp.vec3(0.0, 0.0, -1.0), 9.0).t, near)
        """,
    )
    out = wp.zeros(60, wp.vec2)
    wp.launch(kernel, 60, [mesh.id, grid.id, points, out])
    near = (np.linalg.norm(host[:, None] - host, axis=2) < 0.3).sum(1)
    np.testing.assert_allclose(out.numpy(), np.stack([host[:, 2], near], 1), rtol=1e-6)


def test_winding_numbers_tell_inside_from_outside(device, kernel_of):
    corners = wp.array(np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]), wp.vec3)
    mesh = wp.Mesh(corners, wp.array([0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3], int), support_winding_number=True)
    places, signs = np.random.default_rng(8).uniform(-0.1, 0.7, (40, 3)).astype(np.float32), wp.zeros(40)
    places[::8] *= 20
    body = "signs[wp.tid()] = wp.mesh_query_point_sign_winding_number(mesh, places[wp.tid()], 99.0).sign"
    kernel = kernel_of("mesh: wp.uint64, places: wp.array[wp.vec3], signs: wp.array[float]", body)
    wp.launch(kernel, 40, [mesh.id, wp.array(places, wp.vec3), signs])
    np.testing.assert_array_equal(signs.numpy(), np.where((places.min(1) > 0) & (places.sum(1) < 1), -1, 1))


def test_a_tree_is_the_same_on_each_device(gpu):
    lowers = np.random.default_rng(6).normal(size=(150, 3)).astype(np.float32)
    trees = [wp.Bvh(*(wp.array(x, wp.vec3, device=each) for x in (lowers, lowers + 1))) for each in (gpu, "cpu")]
    np.testing.assert_array_equal(*(tree._order.numpy() for tree in trees))


@pytest.mark.parametrize("count", [0, 1, 75])
def test_a_refitted_tree_is_the_same_on_each_device(gpu, count):
    before, after = np.random.default_rng(count).normal(size=(2, 3 * count, 3)).astype(np.float32)
    after[7::40] = np.nan
    records = []
    for device in (gpu, "cpu"):
        points, indices = wp.array(before, wp.vec3, device=device), wp.array(np.arange(3 * count), int, device=device)
        mesh, boxes = wp.Mesh(points, indices, support_winding_number=True), wp.Bvh(points[:count], points[:count])
        points.assign(after)
        mesh.refit()
        boxes.refit()
        parts = mesh._nodes, boxes._nodes, mesh._patches[1:]
        records.append(np.concatenate([each.numpy().view(np.float32) for each in parts]))
    np.testing.assert_allclose(*records, rtol=1e-5, atol=1e-6)


def test_a_volume_is_built_and_meshed(device, kernel_of):
    voxels = np.unique(np.random.default_rng(7).integers(-9, 9, (80, 3), np.int32), axis=0)
    index = wp.Volume.allocate_by_voxels(wp.array(voxels, wp.vec3i), 1.0)
    np.testing.assert_array_equal(np.unique(index.get_voxels().numpy(), axis=0), voxels)

    ramp, field = wp.Volume.load_from_numpy(np.indices((4, 4, 4), np.float32)[0]), wp.zeros((3, 3, 3))
    body = "i, j, k = wp.tid()\nout[i, j, k] = wp.volume_sample_f(v, wp.vec3(float(i) + 0.25), wp.Volume.LINEAR)"
    wp.launch(kernel_of("v: wp.uint64, out: wp.array3d[float]", body), field.shape, [ramp.id, field])
    cubes = wp.MarchingCubes(3, 3, 3)
    cubes.surface(field, 1.0)
    assert cubes.verts.numpy()[:, 0].tolist() == [0.75] * 9 and len(cubes.indices) == 24
