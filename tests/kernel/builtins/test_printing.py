import pytest

import treadle as wp


@pytest.fixture
def printed(kernel_of, capfd):
    def run(body, threads=1):
        wp.launch(kernel_of("n: int, a: wp.array2d[float]", body), threads, [-3, wp.zeros((2, 5))])
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("print(n, wp.uint8(n), wp.uint64(n), wp.float16(1.5))", "-3 253 18446744073709551613 1.5\n"),
        ("wp.print(n < 0)\nprint(n > 0)\nprint()", "True\nFalse\n\n"),
        ('print("100% \\"é\\" %n %s\\\\")', '100% "é" %n %s\\\n'),
        ("print(wp.vec2i(1, n))\nprint(wp.mat22(1.5, 2.0, 3.0, 4.0))", "1 -3 \n1.5 2 \n3 4 \n"),
        ("print(wp.transform_identity(), wp.complex64(1.0, -2.0))", "(0 0 0) (0 0 0 1) (1-2j)\n"),
        ("print(a, a.shape)", "array2d[float32] of shape (2, 5) (2, 5)\n"),
        ("print(wp.vector(n, length=70))", "-3 " * 70 + "\n"),
        ('wp.printf("%5.2f|%-4d|%s|%x|%c|%%", 1.0, n, "%d", 255, 65)', " 1.00|-3  |%d|ff|A|%"),
        ('wp.printf("%d %lld %f %u", wp.int64(n) << 40, n, n, n)', "-3298534883328 -3 -3.000000 4294967293"),
        ("wp.expect_eq(n, -3)\nwp.expect_neq(n, 3)\nwp.expect_near(wp.vec2(1.0), wp.vec2(1.05), 0.1)", ""),
    ],
)
def test_output(body, text, printed):
    assert printed(body) == text


def test_only_the_threads_that_reach_it_print(printed):
    assert printed("if wp.tid() % 10 == 3:\n    print(wp.tid())", 30).split() == ["3", "13", "23"]


@pytest.mark.parametrize("call", ["expect_eq(n, 4)", "expect_near(float(n), 4.0, 6.9)"])
def test_a_failed_expectation_names_its_line_and_values(call, printed):
    text = printed(f"wp.{call}")
    assert "test.py, line 3" in text
    assert text.split()[-4:] == ["Expected:", "4", "Actual:", "-3"]


@pytest.mark.parametrize(
    "arguments",
    [
        '"%n", n',
        '"%s", n',
        '"%d"',
        '"%*d", n, n',
        '"%p", n',
        '"%", n',
        '"%1$d", n',
        '"%99999999d", n',
        '"%d", 1.5',
        '"%f", a',
        "n",
    ],
)
def test_a_format_that_does_not_fit_is_a_compile_error(arguments, printed):
    with pytest.raises(wp.CompileError) as caught:
        printed(f"wp.printf({arguments})")
    assert caught.value.span.line == 3


def test_plain_python_prints_the_same(capsys):
    wp.printf("%lld %.1f %%ll\n", 2**40, 0.25)
    assert capsys.readouterr().out == "1099511627776 0.2 %ll\n"
