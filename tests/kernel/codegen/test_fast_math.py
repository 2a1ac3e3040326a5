"""`fast_math` rounds less often, gives the same bits at every width, and leaves the builtins' own rounding alone."""

import numpy as np

import treadle as wp
from treadle.runtime.launch import launch_on

A, B = np.random.default_rng(1).uniform(1, 2, (2, 203)).astype(np.float32)


def arithmetic(a: wp.array[float], b: wp.array[float], divisor: float, out: wp.array2d[float]):
    i = wp.tid()
    x, y, total = a[i], b[i], b[i]
    total -= x * x
    out[0, i], out[1, i], out[2, i] = x * y - 2.0, total, x / divisor
    out[3, i] = wp.dot(wp.vec2(3.0, y), wp.vec2(1.0, y))
    out[4, i] = wp.sin(x * 1.0e4) * wp.exp(y) * x**y


def results(kernel, processor):
    out = np.zeros((5, len(A)), np.float32)
    launch_on(processor, kernel, len(A), [A, B, 3.0, out])
    return out


def test_operators_and_algebra_are_fused_alike_at_every_width(processors):
    exact = results(wp.kernel(arithmetic), processors[0])
    a, b = A.astype(float), B.astype(float)
    expected = np.float32([a * b - 2, b - a * a, A * (np.float32(1) / np.float32(3)), 3 + b * b, exact[4]])
    assert (expected[:4] != exact[:4]).any(1).all()
    fast = wp.kernel(module_options={"fast_math": True})(arithmetic)
    for processor in processors:
        np.testing.assert_array_equal(results(fast, processor), expected)


def test_a_kernel_that_has_run_follows_its_module(processors):
    kernel, found = wp.kernel(module="fast_or_not")(arithmetic), []
    for is_fast in (False, True, False):
        wp.set_module_options({"fast_math": is_fast}, "fast_or_not")
        found.append(np.array_equal(results(kernel, processors[0])[2], A / np.float32(3)))
    assert found == [True, False, True]


def test_no_ray_slips_through_a_shared_edge():
    @wp.kernel(module_options={"fast_math": True})
    def cast(mesh: wp.uint64, along: wp.array[float], hits: wp.array[int]):
        eye, aim = wp.vec3(0.3, -0.2, 1.7), wp.vec3(0.7, 1.1, 0.3) * (along[wp.tid()] - 1.0)
        hits[wp.tid()] = int(wp.mesh_query_ray(mesh, eye, aim - eye, 9.0).result)

    corners = wp.array([[0, 0, 0], [0.7, 1.1, 0.3], [1, 0, 0], [0, 1, 0]], wp.vec3)
    mesh, hits = wp.Mesh(corners, wp.array([0, 1, 2, 1, 0, 3], int)), wp.zeros(len(A), int)
    wp.launch(cast, len(A), [mesh.id, wp.array(A), hits])
    assert hits.numpy().all()
