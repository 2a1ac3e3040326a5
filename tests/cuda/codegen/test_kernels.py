"""The language on each device, against NumPy, and against the CPU bit for bit."""

import ctypes
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import treadle as wp

ROOT = Path(__file__).parents[3]
WORKLOADS = runpy.run_path(str(ROOT / "benchmarks" / "workloads.py"))
GENERATED = runpy.run_path(str(ROOT / "tests" / "kernel" / "codegen" / "test_generated_kernels.py"))
INTEGERS = [wp.int8, wp.uint8, wp.int16, wp.uint16, wp.int32, wp.uint32, wp.int64, wp.uint64]
EDGES = [
    0.0,
    -0.0,
    0.5,
    -1.5,
    2.5,
    1e-42,
    127.9,
    -129.0,
    65504.0,
    3e9,
    -3e9,
    1e19,
    -1e19,
    1e38,
    np.inf,
    -np.inf,
    np.nan,
]


def reals(*shape, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def results(kernel, dim, arguments, device):
    """Each argument is a value, or NumPy data with its element type."""
    placed = [wp.array(*each, device=device) if isinstance(each, tuple) else each for each in arguments]
    wp.launch(kernel, dim, placed, device=device)
    return [each.numpy() for each in placed if isinstance(each, wp.array)]


def assert_same_bits(kernel, dim, arguments, gpu):
    for ours, theirs in zip(*(results(kernel, dim, arguments, each) for each in (gpu, "cpu")), strict=True):
        np.testing.assert_array_equal(ours, theirs)
        if ours.dtype.kind == "f":
            np.testing.assert_array_equal(np.signbit(ours) | np.isnan(ours), np.signbit(theirs) | np.isnan(theirs))


def test_arguments_of_every_size_arrive(device, kernel_of):
    @wp.struct
    class Settings:
        flag: bool
        scale: wp.float64
        into: wp.array[wp.float64]

    kernel = kernel_of(
        "a: wp.int8, b: wp.float16, c: wp.uint64, d: wp.vec3, e: wp.int16, s: Settings, m: wp.mat22d",
        """
        s.into[0], s.into[1], s.into[2] = wp.float64(a), wp.float64(b), wp.float64(c)
        s.into[3], s.into[4], s.into[5] = wp.float64(d[2]), wp.float64(e), m[1, 0]
        if s.flag:
            s.into[6] = s.scale
        """,
        Settings=Settings,
    )
    settings = Settings(True, 0.1, wp.zeros(7, wp.float64))
    wp.launch(kernel, 1, [-3, 1.5, 2**63, wp.vec3(1, 2, 3), -300, settings, wp.mat22d(1, 2, 7, 4)])
    assert settings.into.numpy().tolist() == [-3, 1.5, 2**63, 3, -300, 7, 0.1]


def test_arguments_too_large_for_a_launch_go_through_memory(device, kernel_of):
    Long = wp.types.vector(600, wp.float64)
    kernel = kernel_of("v: Long, out: wp.array[wp.float64]", "out[wp.tid()] = v[599] - v[1]", Long=Long)
    out = wp.zeros(3, wp.float64)
    wp.launch(kernel, 3, [Long(*range(600)), out])
    assert out.numpy().tolist() == [598] * 3


@pytest.mark.parametrize("shape", [(1,), (257,), (3, 100), (5, 1, 7), (2, 3, 4, 5)])
def test_each_index_gets_one_thread(device, kernel_of, shape):
    names = ", ".join("ijkm"[: len(shape)])
    number = " + ".join(f"{name} * {1000**at}" for at, name in enumerate("ijkm"[: len(shape)][:3]))
    kernel = kernel_of(f"out: wp.array{len(shape)}d[int]", f"{names} = wp.tid()\nout[{names}] += 1 + {number}")
    out = wp.zeros(shape, int)
    wp.launch(kernel, shape, [out])
    np.testing.assert_array_equal(out.numpy(), 1 + sum(x * 1000**at for at, x in enumerate(np.indices(shape)[:3])))


def test_updates_of_a_threads_own_element_stay_atomic_where_it_is_shared(device, kernel_of):
    kernel = kernel_of("a: wp.array[wp.vec2i], b: wp.array[wp.vec2i]", "i = wp.tid()\na[i] += wp.vec2i(1, 2)")
    counts = wp.zeros(5, wp.vec2i)
    wp.launch(kernel, (5, 7), [counts, counts])
    assert counts.numpy().tolist() == [[7, 14]] * 5

    kernel, counts = (
        kernel_of("a: wp.array[int], b: wp.array[int]", "i = wp.tid()\na[i] += 1\nb[i] += 10"),
        wp.zeros(5, int),
    )
    wp.launch(kernel, 4, [counts[:4], counts[1:]])
    assert counts.numpy().tolist() == [1, 11, 11, 11, 10]


@pytest.mark.parametrize(
    "dtype", [*INTEGERS[::3], wp.uint64, wp.float16, wp.float32, wp.float64], ids=lambda t: t.__name__
)
def test_atomics_lose_no_update(device, kernel_of, dtype):
    kernel = kernel_of(
        "values: wp.array[T], out: wp.array2d[T]",
        """
        i = wp.tid()
        wp.atomic_add(out, 0, i % 3, values[i])
        wp.atomic_min(out, 1, i % 3, values[i])
        wp.atomic_max(out, 2, i % 3, values[i])
        """,
        T=dtype,
    )
    values = np.random.default_rng(2).integers(1, 6, (20, 3))
    out = wp.array([[0] * 3, [9] * 3, [0] * 3], dtype)
    wp.launch(kernel, values.size, [wp.array(values.ravel(), dtype), out])
    np.testing.assert_array_equal(out.numpy(), [values.sum(0), values.min(0), values.max(0)])


def test_an_atomic_counter_hands_out_each_slot_once(device, kernel_of):
    kernel = kernel_of("count: wp.array[int], out: wp.array[int]", "out[wp.atomic_add(count, 0, 1)] = wp.tid()")
    out = wp.zeros(700, int)
    wp.launch(kernel, 700, [wp.zeros(1, int), out])
    assert sorted(out.numpy()) == list(range(700))


def test_a_lock_protects_plain_loads_and_stores(device, kernel_of):
    kernel = kernel_of(
        "lock: wp.array[int], total: wp.array[int]",
        """
        waiting = wp.tid() % 256 == 0
        while waiting:
            if wp.atomic_cas(lock, 0, 0, 1) == 0:
                total[0] = total[0] + 1
                wp.atomic_exch(lock, 0, 0)
                waiting = False
        """,
    )
    total = wp.zeros(1, int)
    wp.launch(kernel, 256 * 40, [wp.zeros(1, int), total])
    assert total.numpy()[0] == 40
    # The interpreter has no caches, so only the text can show it there.
    steps = re.findall(r"fence|(?<=\.)exch|(?<=\.sys\.global\.)cas", kernel.ptx())
    assert steps and all(steps[at : at + 3 : 2] == ["fence"] * 2 for at in range(0, len(steps), 3))


def test_printing(device, kernel_of, capfd):
    kernel = kernel_of("x: float, n: wp.int64", 'wp.printf("%d: %.2F, %lld%%\\n", 7, x, n)\nprint("done")')
    wp.launch(kernel, 1, [1.25, -(2**40)])
    wp.synchronize()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)  # The driver prints through C.
    assert capfd.readouterr().out == f"7: 1.25, {-(2**40)}%\ndone\n"


@pytest.mark.parametrize("dtype", INTEGERS, ids=lambda t: t.__name__)
def test_integer_operations_and_casts_match_the_cpu(gpu, kernel_of, dtype):
    terms = [f"a {sign} b" for sign in ("+", "-", "*", "&", "|", "^", "<<", ">>")]
    terms += [f"a {sign} (b | T(1))" for sign in ("/", "//", "%")] + ["a / T(7)", "wp.min(a, b)", "wp.abs(a)", "~a"]
    terms += ["T(x)", "T(wp.float64(x))", "T(wp.float16(x))", "T(a < b)", "T(wp.float32(a))", "T(wp.float16(a))"]
    body = "i, j = wp.tid()\na, b, x = ints[i], ints[j], floats[j]\n"
    body += "\n".join(f"out[{at}, i, j] = {term}" for at, term in enumerate(terms))
    kernel = kernel_of("ints: wp.array[T], floats: wp.array[float], out: wp.array3d[T]", body, T=dtype)
    limits = np.iinfo(dtype._numpy_)
    ints = np.random.default_rng(3).integers(limits.min, limits.max, len(EDGES), dtype._numpy_)
    ints[:7] = limits.min, limits.max, 0, 1, 2, limits.bits, -1 if limits.min else 3
    out = np.zeros((len(terms), len(ints), len(ints)))
    assert_same_bits(kernel, out.shape[1:], [(ints, dtype), (EDGES, float), (out, dtype)], gpu)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", [wp.float16, wp.float32, wp.float64], ids=lambda t: t.__name__)
def test_float_functions_match_the_cpu(gpu, kernel_of, dtype):
    unary = "sin cos tan asin atan exp log log2 sqrt cbrt tanh floor ceil round rint trunc frac sign abs erf"
    terms = [f"wp.{name}(a)" for name in unary.split()] + [f"a {sign} b" for sign in "+-*/%"]
    terms += [f"wp.{name}(a, b)" for name in ("pow", "atan2", "min", "max")]
    body = "i, j = wp.tid()\na, b = values[i], values[j]\n"
    body += "\n".join(f"out[{at}, i, j] = {term}" for at, term in enumerate(terms))
    kernel = kernel_of("values: wp.array[T], out: wp.array3d[T]", body, T=dtype)
    values = np.concatenate([EDGES, 3 * reals(8)])
    out = np.zeros((len(terms), len(values), len(values)))
    assert_same_bits(kernel, out.shape[1:], [(values, dtype), (out, dtype)], gpu)


@pytest.mark.parametrize(
    "expression",
    [
        "wp.inverse(m) * p + wp.cross(p, m[1])",
        "wp.quat_rotate(wp.quat_slerp(wp.quat_rpy(p[0], p[1], p[2]), wp.quat_from_matrix(m), 0.3), p)",
        "wp.vec3(wp.randf(state), wp.randn(state), float(wp.randi(state, 0, 9))) + wp.sample_unit_sphere(state)",
        "wp.curlnoise(state, p) * wp.noise(state, p * 5.0)",
        "wp.svd3(m)[1]",
        "m[i % 3] * p[(i + 1) % 3]",
    ],
)
def test_the_library_matches_the_cpu(gpu, kernel_of, expression):
    kernel = kernel_of(
        "matrices: wp.array[wp.mat33], points: wp.array[wp.vec3]",
        f"i = wp.tid()\nm, p, state = matrices[i], points[i], wp.rand_init(5, i)\npoints[i] = {expression}",
    )
    assert_same_bits(kernel, 40, [(reals(40, 3, 3), wp.mat33), (reals(40, 3), wp.vec3)], gpu)


@pytest.mark.parametrize("seed", range(8))
def test_generated_kernels_match_the_cpu(gpu, seed):
    text = GENERATED["Author"](seed, plain=False).module()
    kernel = wp.hosting.load_source(text, filename="generated.py")["main"]
    values = GENERATED["arguments"](70, seed)
    arguments = [(each, wp.vec3 if each.ndim == 2 else each.dtype) if each.ndim else each for each in values]
    assert_same_bits(kernel, 70, arguments, gpu)


@pytest.mark.parametrize(
    ("name", "dim", "arguments"),
    [
        ("fall_and_bounce", 300, [(reals(300, 3), wp.vec3), (reals(300, 3), wp.vec3), 0.1]),
        ("lift_by_waves", 300, [(reals(300, 3), wp.vec3), 0.3, (reals(300, 3), wp.vec3)]),
        ("advance_heights", (19, 19), [(reals(19, 19, seed=seed), float) for seed in range(3)]),
        ("sum_gravity", 50, [(reals(50, 3), wp.vec3), (reals(50, 3), wp.vec3)]),
        ("march_rays", (4, 600), [(reals(4, 600), float)]),
        ("spread_onto_corners", 30, [(reals(30, 3), wp.vec3), (np.zeros((64, 64, 64)), float)]),
    ],
)
def test_the_benchmark_kernels_match_the_cpu(gpu, name, dim, arguments):
    assert_same_bits(WORKLOADS[name], dim, arguments, gpu)


def test_gradients_match_their_formula(device, kernel_of):
    kernel = kernel_of(
        "x: wp.array[float], weights: wp.array[float], loss: wp.array[float]",
        """
        i = wp.tid()
        power = float(1.0)
        for _ in range(i % 4):
            power *= x[i]
        loss[0] += wp.sin(x[i]) * weights[i % 2] + power
        """,
    )
    values, powers = reals(50), np.arange(50) % 4
    x, weights = (wp.array(each, float, requires_grad=True) for each in (values, [2.0, -3.0]))
    loss = wp.zeros(1, float, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 50, [x, weights, loss])
    tape.backward(loss)
    expected = np.cos(values) * np.tile([2, -3], 25) + powers * values ** (powers - 1.0)
    np.testing.assert_allclose(x.grad.numpy(), expected, atol=1e-5)
    np.testing.assert_allclose(weights.grad.numpy(), np.sin(values).reshape(25, 2).sum(0), atol=1e-5)


def test_derivative_rules_run_on_each_device(device, kernel_of):
    body = """
        u, s, v = wp.svd3(a[0])
        hit = wp.mesh_query_point_no_sign(mesh, wp.vec3(0.25, 0.25, 1.0), 9.0)
        loss[0] = (u * wp.diag(s) * wp.transpose(v))[0, 1] + hit.u
    """
    a, loss = wp.array([np.eye(3)], wp.mat33, requires_grad=True), wp.zeros(1, float, requires_grad=True)
    points = wp.array([[1, 0, 0], [0, 1, 0], [0, 0, 0]], wp.vec3, requires_grad=True)
    mesh = wp.Mesh(points, wp.array([0, 1, 2], int))
    with wp.Tape() as tape:
        wp.launch(
            kernel_of("a: wp.array[wp.mat33], mesh: wp.uint64, loss: wp.array[float]", body), 1, [a, mesh.id, loss]
        )
    tape.backward(loss)
    np.testing.assert_allclose(a.grad.numpy()[0], [[0, 1, 0], [0, 0, 0], [0, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(points.grad.numpy(), [[-0.25, 0, 1], [-0.25, 0, 0], [-0.5, 0, -1]], atol=1e-6)


def test_a_counted_loop_takes_every_pass_and_faults_at_the_same_one(device, kernel_of):
    body = """
    i, total = wp.tid(), float(0.0)
    for j in range(firsts[i], ends[i]):
        total = 0.5 * total + values[j]
    totals[i] = total
    """
    kernel = kernel_of(
        "values: wp.array[float], firsts: wp.array[int], ends: wp.array[int], totals: wp.array[float]", body
    )
    values = np.arange(1, 14, dtype=np.float32)
    spans = [(first, end) for first in (-9, -1, 0, 2) for end in range(-3, 14)]
    totals = wp.zeros(len(spans), float)
    wp.launch(
        kernel, len(spans), [wp.array(values), *(wp.array(each, int) for each in zip(*spans, strict=True)), totals]
    )
    expected = [sum(values[j] * 0.5 ** (end - 1 - j) for j in range(first, end)) for first, end in spans]
    assert np.allclose(totals.numpy(), expected, rtol=1e-6)
    with pytest.raises(wp.KernelError, match="index 13 is out of range"):
        wp.launch(kernel, 1, [wp.array(values), wp.array([0], int), wp.array([40], int), totals])
        wp.synchronize()
