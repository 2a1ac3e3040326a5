"""Gradients against central differences in doubles."""

import random

import numpy as np
import pytest

import treadle as wp

COUNT = 19
PARAMETERS = "x: wp.array[wp.float64], v: wp.array[wp.vec3d], out: wp.array[wp.float64]"
START = "i = wp.tid()\nn = x.shape[0]\na, b, p = x[i], x[n - 1 - i], v[i]\n"


def compare_with_differences(steps, seed=0, note=""):
    """`steps(x, v, out)` launches kernels. The loss is a random weighting of all three arrays as they end up."""
    rng = np.random.default_rng(seed)
    start, weights, direction = (
        [rng.uniform(0.2, 0.9, shape) for shape in (COUNT, (COUNT, 3), COUNT)] for _ in range(3)
    )

    def made(values, **options):
        return [wp.array(each, dtype=wp.vec3d if each.ndim == 2 else wp.float64, **options) for each in values]

    def loss(step):
        arrays = made([each + step * way for each, way in zip(start, direction, strict=True)])
        steps(*arrays)
        return sum((each.numpy() * weight).sum() for each, weight in zip(arrays, weights, strict=True))

    arrays = made(start, requires_grad=True)
    with wp.Tape() as tape:
        steps(*arrays)
    forward = [each.numpy().copy() for each in arrays]
    tape.backward(grads=dict(zip(arrays, made(weights), strict=True)))
    slope = sum((each.grad.numpy() * way).sum() for each, way in zip(arrays, direction, strict=True))
    assert slope == pytest.approx((loss(1e-7) - loss(-1e-7)) / 2e-7, rel=2e-6, abs=1e-6), note
    assert all(np.array_equal(each.numpy(), before) for each, before in zip(arrays, forward, strict=True))


def launching(kernel):
    return lambda *arrays: wp.launch(kernel, COUNT, arrays)


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = wp.sin(a) * wp.cos(b) + wp.tan(a * b) + wp.exp(a) * wp.log(b) + wp.log2(a) * wp.log10(b)",
        "out[i] = wp.asin(a) * wp.acos(b) + wp.atan(a) * wp.atan2(a, -b) + wp.sinh(a) * wp.cosh(b) * wp.tanh(a)",
        "out[i] = a**b + wp.cbrt(a) + (7.0 * a) % b + wp.copysign(a, -b) + wp.frac(3.0 * a)",
        "out[i] = wp.clamp(a, 0.4, b) + wp.erf(a)",
        "out[i] = wp.length(wp.cross(wp.normalize(p), v[0])) + wp.determinant(wp.inverse(wp.diag(p) + wp.skew(p)))",
        "out[i] = p[i % 3] * wp.abs(a - b) + wp.min(a, p.y) - wp.max(b, 0.5)",
        "t = a\nfor j in range(i * 3):\n    t *= x[j % n] + 0.5\nout[i] = t",
        "t = a\nfor j in range(n):\n    if x[j] > 0.85:\n        break\n"
        "    if j % 3 == 1:\n        continue\n    t = wp.sin(t * x[j]) + b\nout[i] = t",
        "while a < 40.0:\n    a, b = a * (1.0 + b), wp.sqrt(b)\nout[i] = a * b",
        "for j in range(n):\n    if x[j] > a:\n        p += v[j] * wp.exp(x[j] - a)\nout[i] = wp.dot(p, p)",
        "for j in range(i):\n    for k in range(j):\n        a += x[k] * x[j]\n    b *= wp.cos(a)\nout[i] = a + b",
        "for j in range(i + 1):\n    out[i] = a * x[j]",
        "for j in range(n):\n    out[i] = out[i] + a * x[j]",
        "out[i] = a\nout[i] = out[i] * out[i]",
        "for j in range(i):\n    if x[j] > 0.5:\n        out[i] *= x[j] + v[i].x\n    v[i][0] = wp.sin(out[i]) * 0.2",
        "out[i] *= a\nv[i] = p * p.x",
        "out[i // 4] = x[i // 4] * x[0]",
        "out[i % 4] += a * b\nwp.atomic_sub(out, 7, p.z)",
        "wp.atomic_max(out, i % 3, a * 1.3)",
        "if a > b:\n    return\nv[i][1] = a * p.y",
        "source = x if i % 2 else out\nv[i] = p * source[i]",
    ],
)
def test_one_kernel(body, kernel_of):
    compare_with_differences(launching(kernel_of(PARAMETERS, START + body)))


class Author:
    def __init__(self, seed):
        self.random, self.depth = random.Random(seed), 0

    def value(self, depth=2):
        if depth == 0:
            return self.random.choice(
                ["a", "b", "c", "p.y", "x[i]", "v[(i * 5) % n][2]", *(f"x[j{k}]" for k in range(self.depth))]
            )
        forms = [
            "({} + {})",
            "({} * {})",
            "wp.sin({} - {})",
            "({} / (2.0 + wp.cos({})))",
            "wp.tanh({} * {})",
            "wp.max({}, 0.3 - {})",
        ]
        return self.random.choice(forms).format(self.value(depth - 1), self.value(self.random.randrange(depth)))

    def suite(self, depth):
        lines = []
        for _ in range(self.random.randint(2, 3)):
            roll, name = self.random.random(), self.random.choice("abc")
            if depth and roll < 0.3:
                leave = self.random.choice(["break", "continue", "pass"] if self.depth else ["pass"])
                lines += [f"if {self.value(1)} > 0.55:", *self.suite(depth - 1), f"    {leave}"]
            elif depth and roll < 0.6:
                self.depth += 1
                lines += [f"for j{self.depth - 1} in range(i % 5):", *self.suite(depth - 1)]
                self.depth -= 1
            else:
                form = self.random.choice(
                    [f"{name} = wp.sin({{}})", f"{name} += 0.1 * wp.cos({{}})", "p.y = wp.cos({})", "out[i] += {}"]
                )
                lines.append(form.format(self.value()))
        return ["    " + line for line in lines]


@pytest.mark.parametrize("seed", range(8))
def test_generated_kernels(seed, kernel_of):
    body = "\n".join([START + "c = a * b\nif True:", *Author(seed).suite(2), "out[i] += a * b + c * p.y"])
    compare_with_differences(launching(kernel_of(PARAMETERS, body)), seed, body)


def test_arrays_that_later_steps_overwrite(kernel_of):
    step = kernel_of(PARAMETERS, "i = wp.tid()\nv[i] += wp.normalize(v[i]) * x[i]\nx[i] = wp.sin(x[i] * v[i].y)")
    square = kernel_of("a: wp.array[wp.float64], b: wp.array[wp.float64]", "b[wp.tid()] = a[wp.tid()] ** 2.0")

    def steps(x, v, out):
        for _ in range(3):
            wp.launch(step, COUNT, [x, v, out])
        wp.launch(square, COUNT, [x, x])
        wp.launch(square, 9, [out[1::2], x[:9]])
        wp.copy(out, x, 3, 1, 10)
        wp.launch(square, COUNT, [out, out])
        x[:4].fill_(2.0)

    compare_with_differences(steps)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for j in range(n):\n    out[n - 1 - i] *= x[j]", "may have written earlier"),
        ("out[i] = wp.atomic_add(x, 0, a)", "has no gradient"),
        ("out[int(wp.atomic_add(v, 0, wp.vec3d(1.0)).x) % n] += a", "cannot be recomputed"),
    ],
)
def test_what_cannot_be_right_is_refused(body, message, kernel_of):
    with pytest.raises(wp.CompileError, match=message) as caught:
        compare_with_differences(launching(kernel_of(PARAMETERS, START + body)))
    assert caught.value.span.line >= 6


def test_degenerate_gradients_are_finite(kernel_of):
    body = "p = v[0]\nout[0] = wp.length(p) + wp.normalize(p).x + wp.acos(1.0 + x[0]) + "
    body += "wp.where(x[0] > 0.0, wp.log(x[0]) * x[0], 0.0)"
    arrays = [wp.zeros(1, dtype=kind, requires_grad=True) for kind in (wp.float64, wp.vec3d, wp.float64)]
    with wp.Tape() as tape:
        wp.launch(kernel_of(PARAMETERS, body), 1, arrays)
    tape.backward(arrays[2])
    assert not arrays[0].grad.numpy().any() and not arrays[1].grad.numpy().any()


@wp.func
def weighted(weights: wp.array[float], i: int, x: float):
    return weights[i] * x


@wp.func_grad(weighted)
def _(weights: wp.array[float], i: int, x: float, incoming: float):
    for _ in range(i + 1):
        wp.adjoint[x] += incoming
    wp.adjoint[weights][i] += 10.0 * incoming


@wp.func
def next_place(counter: wp.array[int], places: wp.array[int], i: int):
    place = wp.atomic_add(counter, 0, 1)
    places[i] = place
    return place


@wp.func_replay(next_place)
def _(counter: wp.array[int], places: wp.array[int], i: int):
    return places[i]


@pytest.mark.parametrize("weights_have_gradient", [True, False])
def test_custom_gradients_and_replays(weights_have_gradient):
    @wp.kernel
    def pack(
        x: wp.array[float],
        weights: wp.array[float],
        counter: wp.array[int],
        places: wp.array[int],
        out: wp.array[float],
    ):
        i = wp.tid()
        if i != 1:
            out[next_place(counter, places, i)] = weighted(weights, i, x[i])

    x, out = wp.ones(4, requires_grad=True), wp.zeros(3, requires_grad=True)
    weights = wp.ones(4, requires_grad=weights_have_gradient)
    with wp.Tape() as tape:
        wp.launch(pack, 4, [x, weights, wp.zeros(1, dtype=int), wp.zeros(4, dtype=int), out])
    tape.backward(grads={out: wp.array([1, 2, 3], dtype=float)})
    assert x.grad.numpy().tolist() == [1, 0, 6, 12]
    assert not weights_have_gradient or weights.grad.numpy().tolist() == [10, 0, 20, 30]


def test_adjoint_launches_recorded_functions_and_the_drawing(kernel_of):
    cube = kernel_of("a: wp.array[float], b: wp.array[float]", "b[wp.tid()] = a[wp.tid()] ** 3.0")
    a, b, given = wp.full(2, 2.0, requires_grad=True), wp.zeros(2, requires_grad=True), wp.zeros(2)
    wp.launch(cube, 2, [a, b], adj_inputs=[given, wp.ones(2)], adjoint=True)
    assert given.numpy().tolist() == [12, 12] and not a.grad.numpy().any()
    with wp.Tape() as tape:
        wp.launch(cube, 2, [a, b])
        tape.record_func(lambda: b.grad.fill_(0.5), [b])
    tape.backward()
    assert tape.gradients[a].numpy().tolist() == [6, 6]
    assert "array0 -> step0;\nstep0 -> array1;" in tape.visualize()
    tape.reset()
    assert not a.grad.numpy().any() and not tape.launches


def test_a_mesh_passes_gradients_to_its_points(kernel_of):
    area = kernel_of(
        "mesh: wp.uint64, out: wp.array[float]",
        "p = wp.mesh_get(mesh).points\nout[0] = 0.5 * wp.length(wp.cross(p[1] - p[0], p[2] - p[0]))",
    )
    points = wp.array([[0, 0, 0], [2, 0, 0], [0, 4, 0]], dtype=wp.vec3, requires_grad=True)
    mesh, out = wp.Mesh(points, wp.array([0, 1, 2], dtype=int)), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(area, 1, [mesh.id, out])
    tape.backward(out)
    assert points.grad.numpy().tolist() == [[-2, -1, 0], [2, 0, 0], [0, 1, 0]]


def test_slerp_between_equal_rotations_has_a_gradient(kernel_of):
    body = """
        i = wp.tid()
        start = wp.quat_identity(wp.float64)
        end = wp.quat_from_axis_angle(wp.vec3d(0.0, 1.0, 0.0), x[i])
        out[i] = wp.quat_slerp(start, end, 0.5).y
    """
    x, out = (wp.zeros(1, wp.float64, requires_grad=True) for _ in range(2))
    with wp.Tape() as tape:
        wp.launch(kernel_of("x: wp.array[wp.float64], out: wp.array[wp.float64]", body), 1, [x, out])
    tape.backward(out)
    assert x.grad.numpy()[0] == pytest.approx(0.25)  # The slope of sin(x / 4).


def test_an_array_made_from_another_passes_its_gradient_back_or_is_refused():
    x = wp.array([1.0, 2.0, 3.0, 4.0], dtype=float, requires_grad=True)
    with wp.Tape() as tape:
        made = wp.array(x[::-1], shape=(2, 2), requires_grad=True)
        with pytest.raises(wp.ArrayError, match="astype"):
            wp.array(x, dtype=wp.float64, requires_grad=True)
    tape.backward(grads={made: wp.array([[5.0, 6.0], [7.0, 8.0]], dtype=float)})
    assert made.numpy().tolist() == [[4, 3], [2, 1]]
    assert x.grad.numpy().tolist() == [8, 7, 6, 5]


@pytest.mark.parametrize(
    ("expression", "x", "slope"),
    [
        ("wp.atan2(x, wp.float16(300.0))", 300.0, 1 / 600),
        ("wp.atan2(x, wp.float16(1e-4))", 1e-4, 5000),
        ("wp.tanh(x)", 5.0, np.cosh(5.0) ** -2),
        ("x * 0.001 * 0.01 * 1000.0 * 100.0", 1000.0, 1),
        ("x * 1000.0 * 100.0 * 0.0001 * 0.0001 * 1000.0", 0.25, 1),
        ("1000.0 * (1e-4 / (x * 0.01))", 0.02, -25000),
        ("wp.float16(wp.float32(x * 0.001) * 1e6)", 1.0, 1000),
        ("twice(x * 0.001 * 0.01 * 1000.0) * 100.0", 1000.0, 2),
    ],
)
def test_the_steps_of_a_float16_gradient_may_leave_its_range(expression, x, slope, kernel_of):
    @wp.func
    def twice(x: wp.float16):
        return x + x

    @wp.func_grad(twice)
    def _(x: wp.float16, incoming: wp.float16):
        wp.adjoint[x] += incoming + incoming

    parameters = "a: wp.array[wp.float16], out: wp.array[wp.float16]"
    a, out = (wp.full(1, x, dtype=wp.float16, requires_grad=True) for _ in range(2))
    with wp.Tape() as tape:
        wp.launch(kernel_of(parameters, f"x = a[0]\nout[0] = {expression}", twice=twice), 1, [a, out])
    tape.backward(out)
    assert a.grad.numpy()[0] == pytest.approx(slope, rel=3e-3)
