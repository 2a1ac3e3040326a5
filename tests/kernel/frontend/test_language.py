"""The rules of the language, each with a value worked out by hand or by Python."""

import math
from typing import Any

import numpy as np
import pytest

import treadle as wp
from treadle.ir.program import format_program

INTEGERS = [wp.int8, wp.uint8, wp.int16, wp.uint16, wp.int32, wp.uint32, wp.int64, wp.uint64]


@pytest.fixture
def outcome(kernel_of):
    """What one thread leaves in `result`. The compiler cannot see that `zero` is 0 and `one` is 1."""

    def run(body, kind=int, **names):
        out = wp.zeros(1, dtype=kind)
        lines = "\n".join(line.removeprefix(" " * 8) for line in body.strip("\n").splitlines())
        kernel = kernel_of("zero: int, one: int, out: wp.array[T]", lines + "\nout[0] = result", T=kind, **names)
        wp.launch(kernel, 1, [0, 1, out])
        return out.numpy()[0]

    return run


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-7 // 2", -4),
        ("-7 * one // 2", -4),
        ("-7 * one / 2", -3),
        ("-3 * one % 2", -1),
        ("1 / 2", 0),
        ("(one << 31) / -one", -(2**31)),
        ("(one << 31) % -one", 0),
        ("one << 33", 2),
        ("int(wp.uint8(one) << wp.uint8(9))", 2),
        ("int(float(one) * 1e20)", 2**31 - 1),
        ("int(float(one) * -1e20)", -(2**31)),
        ("int(float(zero) / 0.0)", 0),
        ("int(wp.uint8(float(-one)))", 0),
        ("(3 * one) ** 4", 81),
        ("(3 * one) ** -1", 0),
        ("int(one < 1.5) + int(wp.uint64(one) > -one) + int(wp.uint8(one) < 300)", 3),
        ("int(0 < one < 2) + int(0 < one < 1)", 1),
        ("int((one > 0) == 1)", 1),
        ("wp.vec3i(4, 5, 6)[-one]", 6),
        ("(4, 5, 6)[one]", 5),
        ("len(wp.mat33()) + out.shape[0] + out.ndim", 5),
        ("max(one, 5) + abs(-one) + min(zero, -2)", 4),
        ("wp.where(one > 0, 7, 8) + wp.select(one > 0, 10, 20)", 27),
        ("~zero", -1),
    ],
)
def test_integer_expression(expression, expected, outcome):
    assert outcome(f"result = {expression}") == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("wp.float64(wp.PI)", math.pi),
        ("wp.float64(one) * 0.1", 0.1),
        ("2 * wp.float64(one)", 2.0),
        ("wp.min(wp.float64(one), 0.1)", 0.1),
        ("wp.vec2d(0.1, 0.2)[one]", 0.2),
        ("wp.float64(-7.5 * float(one) // 2.0)", -4.0),
        ("wp.float64(0.1 * float(one))", float(np.float32(0.1))),
    ],
)
def test_a_lone_literal_adapts_at_full_precision(expression, expected, outcome):
    assert outcome(f"result = {expression}", wp.float64) == expected


@pytest.mark.parametrize(
    "body",
    [
        """
        result = 0
        for i in range(3):
            result += i
        while i < 7:
            i += 2
        result = result * 100 + i""",
        """
        result = 0
        for i in range(2):
            result += i
        for i in range(5 * one):
            result += i
        result = result * 100 + i""",
        """
        result = 0
        for i in range(4 * one):
            i += 10
            result += i""",
        """
        for i in range(9 * one):
            if i % 4 == 2:
                found = i
        result = found""",
        """
        result = 0
        for i in range(2147483640, 2147483647, 5 * one):
            result += 1
        for i in range(10, -3, -4 * one):
            result = result * 10 + i""",
        """
        result = 0
        for i in range(40):
            for j in range(i):
                if j == 5:
                    break
                if (i + j) % 3 == 0:
                    continue
                result += i * j""",
        """
        result = 0
        for i in range(12):
            for j in range(12):
                for k in range(12):
                    result = (result * 3 + i * one - j + k + 20) % 1000""",
        """
        a, b = zero, one
        while True:
            a, b = b, a + b
            if b > 100:
                break
        result = a""",
        """
        result = 0
        for step in (1, 10, 100):
            result += step * one""",
    ],
)
def test_loops_do_what_python_does(body, outcome):
    names = {"zero": 0, "one": 1}
    exec("if True:" + body, names)
    assert outcome(body) == names["result"]


@pytest.mark.parametrize("condition", ["zero", "0", "False"])
def test_a_variable_of_another_branch_reads_as_zero(condition, outcome):
    assert outcome(f"if {condition}:\n    v = wp.vec2i(3, 4)\nresult = v[1] + 1") == 1


def test_guards_protect_their_right_side(outcome):
    assert (
        outcome("result = int(one < 1 and out[one] > 0) + int(one > 0 or out[one] > 0) + (5 if one else 1 / zero)") == 6
    )


def test_static_sees_the_loop_variable_and_not_a_global(outcome):
    assert (
        outcome("result = 0\nfor i in range(3):\n    result += wp.static(i * 10 + SIZES[i])", i=7, SIZES=[1, 2, 3])
        == 36
    )


def test_vectors_are_values(outcome):
    body = "a = wp.vec3i(1, 2, 3)\nb = a\nb.x = 9\nb[one + 1] += 4\nresult = wp.vec2i(a[0] + a[2], b[0] + b[2])"
    assert outcome(body, wp.vec2i).tolist() == [4, 16]


def test_matrix_parts_by_running_index(outcome):
    body = "result = wp.mat22(1.0, 2.0, 3.0, 4.0)\nresult[one, zero] = 7.0\n"
    body += "result[zero] = result[one] * 2.0\nresult[one][-1] += 1.0"
    assert outcome(body, wp.mat22).tolist() == [[14, 8], [7, 5]]


@pytest.mark.parametrize("kind", INTEGERS)
def test_integer_operators_match_python_integers(kind, mapped):
    rng, limits = np.random.default_rng(1), np.iinfo(kind._numpy_)
    a, b = rng.integers(limits.min, limits.max, (2, 200), kind._numpy_, endpoint=True)
    b = np.where(b >> rng.integers(0, kind._bits_, 200).astype(b.dtype) == 0, 3, b >> 2 | 1).astype(b.dtype)
    a[0], b[0] = limits.min, limits.max if limits.min == 0 else -1

    def quotient(x, y):
        return abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)

    rules = [lambda x, y: x * y - x, quotient, lambda x, y: x // y, lambda x, y: x - y * quotient(x, y)]
    rules += [lambda x, y: x >> y % kind._bits_, lambda x, y: x << y % kind._bits_, min]
    expected = [[int(kind(rule(int(x), int(y)))) for rule in rules] for x, y in zip(a, b, strict=True)]
    expression = "wp.vector(a * b - a, a / b, a // b, a % b, a >> b, a << b, wp.min(a, b))"
    assert mapped(expression, wp.types.vector(7, kind), a, b).tolist() == expected


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("kind", INTEGERS)
def test_casts_to_integers_saturate(kind, source, mapped):
    limits = np.iinfo(kind._numpy_)
    with np.errstate(over="ignore"):
        x = np.array(
            [np.nan, np.inf, -np.inf, -0.9, 1.9, -1.9, 1e30, -1e30, limits.max, limits.min, 100.5], float
        ).astype(source)
    expected = [0 if np.isnan(each) else int(max(limits.min, min(limits.max, float(each)))) for each in x]
    assert mapped(f"wp.{kind.__name__}(a)", kind, x).tolist() == expected


@wp.struct
class Spring:
    rest: wp.float64
    ends: wp.vec2i
    slack: bool


@wp.struct
class Body:
    spring: Spring
    masses: wp.array(dtype=float)
    turn: wp.quat


@wp.func
def halve(x: float):
    return x / 2.0


@wp.func
def halve(x: int, extra: int = 0):
    return x / 2 + extra, x % 2


@wp.func
def twice(x: Any):
    return x + x


def test_structs_functions_and_overloads():
    @wp.kernel
    def fill(body: Body, springs: wp.array(dtype=Spring)):
        i = wp.tid()
        made = body.spring
        half, odd = halve(i, extra=100)
        made.ends = twice(wp.vec2i(half, odd))
        made.slack = odd == 1
        springs[i] = made
        springs[i].rest += wp.float64(halve(body.masses[i]) * body.turn.w)
        body.masses[i] = twice(body.masses[i])

    body, springs = Body(), wp.zeros(21, dtype=Spring)
    body.spring.rest, body.turn, body.masses = 0.1, (0, 0, 0, 2), wp.array(np.arange(21), dtype=float)
    wp.launch(fill, 21, [body, springs])
    index, result = np.arange(21), springs.numpy()
    np.testing.assert_array_equal(result["rest"], 0.1 + index)
    np.testing.assert_array_equal(result["ends"], np.stack([index // 2 + 100, index % 2], 1) * 2)
    np.testing.assert_array_equal(result["slack"], index % 2 == 1)
    np.testing.assert_array_equal(body.masses.numpy(), 2 * index)


def test_rows_of_an_array_are_arrays():
    @wp.func
    def total(row: wp.array(dtype=int)):
        result = 0
        for j in range(row.shape[0]):
            result += row[j]
        return result

    @wp.kernel
    def sums(a: wp.array2d(dtype=int), b: wp.array2d[int], out: wp.array[int]):
        i = wp.tid()
        row = a[i] if i % 3 == 0 else b[-1 - i]
        out[i] = total(row) + a[i][0]

    a, b = np.random.default_rng(0).integers(0, 99, (2, 20, 5), np.int32)
    out = wp.zeros(20, dtype=int)
    wp.launch(sums, 20, [a, b, out])
    np.testing.assert_array_equal(out.numpy(), np.where(np.arange(20) % 3 == 0, a.sum(1), b[::-1].sum(1)) + a[:, 0])


def test_plain_python_calls_follow_the_same_rules():
    assert halve(-7) == (-3, -1)
    assert twice(wp.vec2(1, 2)) == wp.vec2(2, 4)
    assert wp.mat22(1, 2, 3, 4) * wp.vec2(1, 1) * 2 == (6, 14)
    assert wp.uint8(200) + wp.uint8(100) == 44
    with pytest.raises(TypeError, match=r"sin\(vec3f\) is not defined"):
        wp.sin(wp.vec3())


def test_the_printed_program_shows_folding_and_hoisting(kernel_of):
    kernel = kernel_of(
        "a: wp.array[float], n: int", "t = 0.0\nfor j in range(n):\n    t += a[wp.tid()] * (2.0 + 3.0)\na[0] = t"
    )
    text = format_program(kernel._instance(kernel._annotations).lowered().program)
    assert text.index("load") < text.index("5.0") < text.index("loop")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a[take(c)] += 10 + take(c)", [12, 1]),
        ("a[take(c)] *= 10 + take(c)", [11, 1]),
        ("v = wp.vec2i()\nv[take(c)] -= 10 + take(c)\na[0], a[1] = v", [-11, 0]),
        ("a[take(c)] = 10 + take(c)", [1, 10]),
        ("a[0] = 10 * take(c) + take(c)", [1, 1]),
        ("s = wp.vec2ui()\nwp.randf(s[take(c)])\na[0], a[1] = c[0], int(s[1])", [1, 0]),
        ("s = wp.vec2ui()\nwp.randf(state=s[take(c)])\na[0], a[1] = c[0], int(s[0] != 0)", [1, 1]),
    ],
)
def test_each_part_is_evaluated_once_in_pythons_order(load, kernel_of, body, expected):
    take = load("@wp.func\ndef take(c: wp.array[int]):\n    return wp.atomic_add(c, 0, 1)")["take"]
    kernel = kernel_of("c: wp.array[int], a: wp.array[int]", body, take=take)
    wp.launch(kernel, 1, [wp.zeros(1, dtype=int), a := wp.ones(2, dtype=int)])
    assert a.numpy().tolist() == expected


@pytest.mark.parametrize(("depth", "bound"), [(4, 14), (9, 3), (16, 2)])
@pytest.mark.parametrize("start", ["1", "out[0]"])
def test_a_nest_of_constant_loops_takes_bounded_work(kernel_of, monkeypatch, depth, bound, start):
    monkeypatch.setattr("treadle.frontend.scope.WORK_FOR_A_KERNEL", 120_000)
    loops = "".join(f"{' ' * level}for i{level} in range({bound}):\n" for level in range(depth))
    body = f"x = {start}\n{loops}{' ' * depth}x = (3 * x + i0 + i{depth - 1}) & 0xFFFF\nout[0] = x"
    wp.launch(kernel_of("out: wp.array[int]", body), 1, [out := wp.ones(1, dtype=int)])
    exec(body, {"out": (expected := [1])})
    assert out.numpy().tolist() == expected


def test_a_vector_is_cast_to_the_number_with_its_bytes(mapped):
    pairs = np.float16([[1.5, -2.0]])
    assert mapped("wp.cast(a, wp.uint32)", wp.uint32, pairs, types=[wp.vec2h]) == pairs.view(np.uint32)[0]


def test_plain_python_gives_a_function_an_arrays_shape_but_not_its_elements():
    assert wp.func(lambda a: a.shape[1])(wp.zeros((2, 5))) == 5
    with pytest.raises(wp.CompileError, match="only be used in a launched kernel"):
        wp.func(lambda a: a[0])(wp.zeros(2))


def test_a_struct_cannot_inherit_members():
    parent = wp.struct(type("Parent", (), {"__annotations__": {"x": int}}))
    with pytest.raises(wp.CompileError, match="cannot inherit"):
        wp.struct(type("Child", (parent,), {"__annotations__": {"y": int}}))
