"""Mistakes in kernel code, found when it is compiled or when it runs."""

import numpy as np
import pytest

import treadle as wp
from treadle.hosting import make_struct
from treadle.runtime.launch import launch_on

PARAMETERS = "a: wp.array[float], n: int"


@pytest.mark.parametrize(
    ("body", "marked", "message"),
    [
        ("a[1.5] = 1.0", "a[1.5]", "an index must be an integer, not float32"),
        ("x = a[0] + n", "a[0] + n", r"float32 \+ int32 is not defined"),
        ("x = n * 0.5", "n * 0.5", r"int32 \* float32"),
        ("a[0] = n", "a[0]", "must be float32, not int32"),
        ("x = 'é' + lenght", "lenght", "lenght is not defined"),
        ("x = wp.sinn(1.0)", "wp.sinn", "did you mean sin"),
        ("x = wp.dot(wp.vec3(), wp.vec2())", "wp.dot(wp.vec3(), wp.vec2())", "vec3f and vec2f"),
        ("x = wp.cross(1.0, n)", "wp.cross(1.0, n)", r"cross\(float32, int32\) is not defined"),
        ("x = wp.vec3(1.0, 2.0)", "wp.vec3(1.0, 2.0)", "needs 3 numbers, not 2"),
        ("x = wp.vec3()[3]", "wp.vec3()[3]", "index 3 is out of range"),
        ("x = wp.vec3() * wp.vec3()", "wp.vec3() * wp.vec3()", "cw_mul"),
        ("x = 1; x = 2.0", "x", "x is int32, so it cannot be given float32"),
        ("x = 5000000000", "x", "does not fit in int32"),
        ("x = [1, 2]", "[1, 2]", "a list cannot be used"),
        ("a[0, 1] = 1.0", "a[0, 1]", "has 1 dimension"),
        ("return n", "return n", "a kernel cannot return a value"),
        ("m = wp.mat33(); wp.qr3(*(m, m, m))", "wp.qr3(*(m, m, m))", "cannot be unpacked"),
        ("del n", "del n", "'del' cannot be used"),
        ("wp.atomic_add(a, 1.0)", "wp.atomic_add(a, 1.0)", "1 index and a value"),
        ("x = wp.static(n + 1)", "n", "not known until the kernel runs"),
        ("x = wp.ones(3)", "wp.ones(3)", "cannot be called in a kernel"),
    ],
)
def test_a_compile_error_marks_its_cause(body, marked, message, kernel_of):
    with pytest.raises(wp.CompileError, match=message) as caught:
        wp.launch(kernel_of(PARAMETERS, body), 1, [wp.zeros(1), 1])
    span = caught.value.span
    assert caught.value.hint
    assert (span.file, span.line, span.text[span.column - 1 : span.end_column - 1]) == ("test.py", 3, marked)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@wp.func\ndef f(x: int):\n    return f(x)\n@wp.kernel\ndef test(n: int):\n    f(n)", "calls itself"),
        (
            "@wp.kernel\ndef test(n: int):\n    if n:\n        x = 1\n    else:\n        x = 1.0\n    n = x",
            "on one path",
        ),
        ("@wp.kernel\ndef test(n: int):\n    x = " + "-" * 2000 + "n", "nested too deeply"),
        ("@wp.kernel\ndef test(n):\n    pass", "needs a type"),
        ("@wp.kernel\ndef test(n: int):\n    for i in range(wp.static(10**9)):\n        pass", "at most 4096 passes"),
    ],
)
def test_code_that_cannot_be_compiled(text, message, load):
    with pytest.raises(wp.CompileError, match=message):
        wp.launch(load(text)["test"], 1, [1])


def test_a_read_only_struct_refuses_stores_and_names_missing_members(kernel_of):
    inputs = make_struct("Inputs", {"points": wp.array[wp.vec3]}, read_only=True)
    for store in ("inputs.points[0] = wp.vec3()", "p = inputs.points; p[0][1] += 1.0"):
        with pytest.raises(wp.CompileError, match=r"inputs\.points is read-only"):
            wp.launch(kernel_of("inputs: Inputs", store, Inputs=inputs), 1, [inputs()])
    with pytest.raises(wp.CompileError, match="did you mean points") as caught:
        wp.launch(kernel_of("inputs: Inputs", "x = inputs.point", Inputs=inputs), 1, [inputs()])
    assert caught.value.missing_member == ("Inputs", "point")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x = a[i + 2]", r"index 40 is out of range for a, whose shape is \(40,\)"),
        ("a[i + 2] = 1.0", "index 40 is"),
        ("a[i * 7] = 1.0", "index 42 is"),
        ("a[wp.min(i + 2, 45)] = 1.0", "index 40 is"),
        ("a[-3 - i] += 1.0", "index -41 is"),
        ("a[n] = 1.0", "index 40 is"),
        ("a[wp.int64(i) << 32] = 1.0", "index 4294967296 is"),
        ("a[wp.uint32(i - 1)] = 1.0", "index 4294967295 is"),
        ("a[i + 2147483640] = 1.0", "index 2147483640 is"),
        ("grid[i / 13, i % 5] = wp.vec3()", r"index \(2, 1\) is out of range for grid, whose shape is \(2, 5\)"),
        ("grid[0, 0][i] = 1.0", "component 3 is out of range for an element of grid"),
        ("x = wp.vec3()[i]", "index 3 is out of range for a vec3f"),
        ("x = n // (i - 20)", "integer division by zero"),
        ("x = i % 0", "integer division by zero"),
        ("assert i < 30, 'too {far}'", "the assertion failed: too {far}"),
        ("for j in range(0, 5, i): pass", "a step of zero"),
    ],
)
def test_a_fault_names_its_line_and_leaves_other_memory_alone(statement, message, kernel_of, processors):
    kernel = kernel_of(PARAMETERS + ", grid: wp.array2d[wp.vec3]", "i = wp.tid()\n" + statement)
    for processor in processors:
        memory = np.zeros(120, np.float32)
        with pytest.raises(wp.KernelError, match=message) as caught:
            launch_on(processor, kernel, 39, [memory[40:80], 40, wp.zeros((2, 5), dtype=wp.vec3)])
        assert caught.value.span.line == 4
        assert not memory[:40].any() and not memory[80:].any()


def test_the_first_fault_is_reported_for_any_number_of_threads(kernel_of, thread_count):
    kernel = kernel_of(PARAMETERS, "i = wp.tid()\nif i % 100000 == 99999:\n    a[i] = 1.0")
    for count in (1, 2, 5):
        thread_count(count)
        with pytest.raises(wp.KernelError, match="index 99999 is"):
            wp.launch(kernel, 4_000_000, [wp.zeros(1), 0])


def test_a_missing_array_has_no_elements(kernel_of):
    with pytest.raises(wp.KernelError, match=r"whose shape is \(0,\)"):
        wp.launch(kernel_of(PARAMETERS, "a[0] = 1.0"), 1, [None, 0])
