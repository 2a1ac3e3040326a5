"""The same text, run by Warp and by Treadle, gives the same numbers."""

import importlib.util

import numpy as np
import pytest

import treadle

COUNT = 300
EXACT = {
    "uint32": [
        "wp.rand_init(i - 5)",
        "s",
        "wp.randu(s) ^ wp.randu(s, wp.uint32(3), wp.uint32(i + 9))",
        "wp.poisson(s, 0.03 * float(i)) + s",
        "wp.poisson(s, 10.0 + 3.0 * float(i)) + s",
    ],
    "int32": [
        "wp.randi(s) ^ wp.randi(s, -7, i + 1)",
        "wp.sample_cdf(s, cdf)",
        "wp.lower_bound(cdf, a.x) + 10 * wp.lower_bound(cdf, 1, 3, a.y)",
        "wp.bit_count(i - 100)",
        "digits(i % 7 - 3, i % 11 - 5, i % 3 + 1) + digits(i % 7 - 3, i % 11 - 5, -1 - i % 4)",
    ],
    "float32": ["wp.randf(s)", "wp.randf(s, -3.0, 5.0)"],
    "vec2": ["wp.sample_unit_square(s)", "wp.sample_triangle(s)"],
    "vec3": ["wp.sample_unit_cube(s)"],
}
CLOSE = {
    "float32": [
        "wp.randn(s) + wp.randf(s)",
        *(f"wp.noise(s, {point})" for point in ("a.x", "xy", "a", "xyzt")),
        "wp.pnoise(s, wp.abs(a.x), 2)",
        "wp.pnoise(s, wp.abs(xy), 2, 3)",
        "wp.pnoise(s, wp.abs(a), 2, 3, 1)",
        "wp.pnoise(s, wp.abs(xyzt), 2, 3, 4, 2)",
        "wp.norm_l1(a) + wp.norm_l2(a) + wp.norm_huber(a, 3.0) + wp.norm_pseudo_huber(a)",
        "wp.quat_twist_angle(wp.normalize(a), q) + 3.0 * wp.quat_twist_angle_signed(wp.normalize(a), q)",
        "wp.spatial_dot(u, v)",
    ],
    "vec2": ["wp.sample_unit_ring(s)", "wp.sample_unit_disk(s)", "wp.curlnoise(s, xy, wp.uint32(3))"],
    "vec3": [
        *(f"wp.sample_unit_{shape}{part}(s)" for shape in ("sphere", "hemisphere") for part in ("", "_surface")),
        "wp.curlnoise(s, a, wp.uint32(2), 1.5, 0.7)",
        "wp.curlnoise(s, xyzt, wp.uint32(2))",
        "wp.smooth_normalize(a, 0.5)",
        "wp.transform_point(t, b) + 2.0 * wp.transform_vector(t, b)",
        "wp.velocity_at_point(u, b) + wp.spatial_top(v) - wp.spatial_bottom(v)",
        "wp.quat_to_rpy(q)",
        *(f"wp.quat_to_euler(q, {axes})" for axes in ("0, 1, 2", "2, 1, 0", "2, 0, 2", "1, 0, 1")),
    ],
    "quat": [
        "wp.quat_rpy(a.x, a.y, a.z)",
        "wp.quat_from_euler(a, 1, 0, 2)",
        "wp.quat_slerp(q, r, 0.3)",
        "wp.quat_from_matrix(wp.quat_to_matrix(q))",
        "wp.quat_between_vectors(a, b)",
        "wp.quat_twist(wp.normalize(a), q)",
    ],
    "transform": [
        "wp.transform_inverse(t) * wp.transform(b, r)",
        "wp.lerp(t, wp.transform_identity(), 0.25) + wp.transform(p=b, q=r) * 2.0",
        "wp.transform_from_matrix(wp.transform_to_matrix(t))",
        "recomposed(wp.transform_compose(a, q, wp.abs(b) + wp.vec3(0.5)))",
    ],
    "mat33": ["wp.matrix_from_rows(a, b, a + b) - 2.0 * wp.matrix_from_cols(a, b, a + b)"],
    "mat44": ["wp.transform_compose(a, q, b)"],
    "spatial_vector": [
        "wp.spatial_cross(u, v)",
        "wp.spatial_cross_dual(u, v)",
        "wp.transform_twist(t, u)",
        "wp.transform_wrench(t, u)",
    ],
}
CASES = [(kind, text, table is EXACT) for table in (EXACT, CLOSE) for kind, texts in table.items() for text in texts]
HELPERS = """
@wp.func
def digits(start: int, stop: int, step: int):
    total = int(0)
    for each in reversed(range(start, stop, step)):
        total = total * 7 + each + 6
    return total

@wp.func
def recomposed(m: wp.mat44):
    position, rotation, scale = wp.transform_decompose(m)
    return wp.transform(position + scale, rotation)
"""
KERNEL = """
@wp.kernel(enable_backward=False)
def case{at}(points: wp.array2d(dtype=wp.vec3), turns: wp.array2d(dtype=wp.quat), cdf: wp.array(dtype=float),
             out: wp.array(dtype=wp.{kind})):
    i = wp.tid()
    s = wp.rand_init(42, i)
    a = points[0, i]
    b = points[1, i]
    q = turns[0, i]
    r = turns[1, i]
    xy = wp.vec2(a.x, a.y)
    xyzt = wp.vec4(a.x, a.y, a.z, b.x)
    t = wp.transform(a, q)
    u = wp.spatial_vector(a, b)
    v = wp.spatial_vector(b + a, a)
    out[i] = {text}
"""


def runner(library, folder):
    path = folder / f"cases_for_{library.__name__}.py"
    kernels = (KERNEL.format(at=at, kind=kind, text=text) for at, (kind, text, _) in enumerate(CASES))
    path.write_text(f"import {library.__name__} as wp\n{HELPERS}{''.join(kernels)}")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    rng = np.random.default_rng(0)
    points, turns = rng.uniform(-4, 4, (2, COUNT, 3)), rng.normal(size=(2, COUNT, 4))
    turns /= np.linalg.norm(turns, axis=2, keepdims=True)
    given = [(points, library.vec3), (turns, library.quat), ([0.1, 0.3, 0.3, 0.8, 1.0], float)]
    inputs = [library.array(data, dtype=kind, device="cpu") for data, kind in given]

    def run(at):
        out = library.zeros(COUNT, dtype=getattr(library, CASES[at][0]), device="cpu")
        library.launch(getattr(module, f"case{at}"), COUNT, [*inputs, out], device="cpu")
        return out.numpy()

    return run


@pytest.fixture(scope="module")
def runners(tmp_path_factory):
    warp, folder = pytest.importorskip("warp"), tmp_path_factory.mktemp("peers")
    warp.config.kernel_cache_dir = str(folder)
    return runner(treadle, folder), runner(warp, folder)


@pytest.mark.parametrize("at", range(len(CASES)), ids=[text for _, text, _ in CASES])
def test_same_result(at, runners):
    ours, theirs = (run(at) for run in runners)
    tolerance = 0 if CASES[at][2] else 3e-5
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
