"""Kernel text is parsed, not run."""

import math

import pytest

import treadle as wp

TEXT = '''
"""A docstring."""
from __future__ import annotations
import warp as wp
import math
from warp import vec3 as Point
SIDES, HALF = wp.constant(6), 1 / 2
ANGLE: float = math.tau / SIDES
UP = wp.normalize(Point(0.0, 2.0, 0.0)) * HALF
Row = wp.types.vector(length=SIDES, dtype=wp.float64)

@wp.struct
class Pair:
    low: float
    high: Point

@wp.kernel(enable_backward=False)
def compute(out: wp.array(dtype=Point)):
    out[0] = later(Pair(ANGLE, UP))

@wp.func
def later(pair: Pair, gain: float = 2.0) -> Point:
    return pair.high * gain + Point(math.cos(pair.low), 0.0, float(len(Row())))
'''


def launched(names):
    out = wp.zeros(1, dtype=wp.vec3)
    wp.launch(names["compute"], 1, [out])
    return out.numpy()[0].tolist()


@pytest.mark.parametrize("variant", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.replace("    ", "\t")])
def test_imports_constants_and_definitions_need_no_trust(variant, load):
    assert launched(load(variant)) == pytest.approx([math.cos(math.tau / 6), 1.0, 6.0])


@pytest.mark.parametrize(
    "line",
    [
        "import os",
        "from pathlib import Path",
        "open(MARK, 'w')",
        "X = [n for n in (1, 2)]",
        "X = wp.zeros(3)",
        "X = wp.array((1, 2))",
        "X = wp.vec3.__name__",
        "X = wp.frontend",
        "for n in (1, 2): pass",
        "def plain(): pass",
        "class Plain: pass",
    ],
)
def test_real_python_needs_trust(line, load, tmp_path):
    names = {"MARK": str(tmp_path / "mark")}
    with pytest.raises(wp.TrustError) as caught:
        load(f"A = 1\n{line}", names=names)
    assert caught.value.span.line == 2 and not any(tmp_path.iterdir())
    assert launched(load(f"{TEXT}\n{line}", names=names, trust=True))[1] == 1.0


def test_static_that_needs_python_needs_trust(load):
    text = "@wp.kernel\ndef compute(out: wp.array[wp.vec3]):\n    out[0] = wp.vec3(wp.static(sum(n for n in (1, 2))))"
    with pytest.raises(wp.TrustError):
        launched(load(text))
    assert launched(load(text, trust=True)) == [3, 3, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X = 9 ** 9 ** 9", "too large"),
        ("X = 1 << 10 ** 12", "too large"),
        ("X = (0,) * 10 ** 12", "too large"),
        ("X = (1, 1)\n" + "X = (X, X)\n" * 60, "too large"),
        ("X = wp.types.matrix((9999, 9999), float)", "from 1 to 4096 components"),
        ("X = 1 / 0", "division by zero"),
        ("X = Y", "Y is not defined"),
        ("X = (", "never closed"),
        ("@wp.func\ndef f(n: int):\n    while True:\n        n += 1\n    return n\nX = f(1)", "too long"),
    ],
)
def test_a_bad_constant_is_refused_with_its_line(text, message, load):
    with pytest.raises(wp.CompileError, match=message) as caught:
        load(text)
    assert caught.value.span is not None


def test_an_exception_in_trusted_text_has_its_line(load):
    with pytest.raises(wp.CompileError, match="line 2, column 1: KeyError"):
        load("import os\nos.environ['no such name']", trust=True)


KERNEL = "@wp.kernel\ndef compute(out: wp.array[wp.vec3]):\n"
SLOW_FUNCTION = "@wp.func\ndef f(n: int):\n    while n < 9000:\n        n += 1\n    return n\n"
LARGE_STRUCT = "M = wp.mat((64, 64), float)\n@wp.struct\nclass S:\n    a: M\n    b: M\n"
STATIC_LOOPS = "    for i in range(wp.static(4096)):\n        for j in range(wp.static(4096)):\n            "
DEMANDING = {
    "many slow calls": SLOW_FUNCTION + "X = f(0)\n" * 5000,
    "many large constants": "X = (0,) * 60000\n" * 5000,
    "many large structs": LARGE_STRUCT + "X = S()\n" * 5000,
    "doubling annotations": "T0 = float\n" + "".join(f"T{n + 1} = tuple[T{n}, T{n}]\n" for n in range(60)),
    "doubling tuples": KERNEL + "    t0 = 1\n" + "".join(f"    t{n + 1} = (t{n}, t{n})\n" for n in range(60)),
    "folding without end": f"{LARGE_STRUCT}{KERNEL}    m = M()\n{STATIC_LOOPS}m = m + m",
    "static without end": f"{SLOW_FUNCTION}{KERNEL}{STATIC_LOOPS}x = wp.static(f(j))",
}


@pytest.mark.parametrize("name", DEMANDING)
def test_no_text_keeps_the_compiler_busy_for_ever(name, load, monkeypatch):
    monkeypatch.setattr("treadle.runtime.loading.WORK_FOR_CONSTANTS", 100_000)
    monkeypatch.setattr("treadle.frontend.scope.WORK_FOR_A_KERNEL", 100_000)
    with pytest.raises(wp.CompileError, match=r"too long|too large") as caught:
        launched(load(DEMANDING[name]))
    assert caught.value.span is not None


@pytest.mark.parametrize(
    "line",
    ["x = wp.array(ptr=wp.uint64(8), shape=(1,), dtype=float)", "x = wp.static(wp.vec3.from_ptr(8))"],
)
def test_addresses_need_trust(line, load):
    with pytest.raises(wp.TrustError):
        launched(load(f"{KERNEL}    {line}"))


def test_the_calls_around_a_warp_program_need_no_trust(load):
    more = "wp.init()\nwp.set_module_options({'enable_backward': False})\nwp.overload(compute, [wp.array[Point]])"
    assert launched(load(TEXT + more))[1] == 1.0


def test_annotations_may_be_quoted_and_still_run_nothing(load):
    text = """
@wp.struct
class Pair:
    scale: "float"
@wp.func
def scaled(pair: "Pair", x: "wp.float32", label: "int" = 0) -> "float":
    return pair.scale * x
@wp.kernel
def test(out: "wp.array(dtype=float)"):
    out[0] = scaled(Pair(2.0), 3.0)
"""
    wp.launch(load(text)["test"], 1, [out := wp.zeros(1)])
    assert out.numpy()[0] == 6.0
    for quoted, error in [("open('x')", wp.TrustError), ("flaot", wp.CompileError), ("a b", wp.CompileError)]:
        with pytest.raises(error) as caught:
            load(text.replace("wp.float32", quoted))
        assert caught.value.span.text.startswith("def scaled")
